"""On generated storage, the real kube-scheduler and our core judge pods pinned to one node each.

What kube-scheduler accepts stays, so later pods meet used volumes and fuller nodes.
"""

from random import Random

import pytest

from tests import storage_manifests as make
from tests.e2e.harness import KUBE_SCHEDULER, eventually, node, pod
from tests.storage_manifests import HOST, RWO, RWOP, RWX, ZONE
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.storage import SELECTED_NODE, VOLUME, VOLUME_CLAIM
from volcano_py.cluster.cache import Cluster
from volcano_py.scheduling.config import DEFAULT_CONFIG, parse_config
from volcano_py.scheduling.scheduler import Scheduler
from volcano_py.scheduling.session import unsupported

HOSTS = [f"node-{index}" for index in range(5)]
BOUND = [f"bound-{index}" for index in range(10)]
QUESTIONS = 40


def somewhere(random):
    zone = random.choice("ab")
    return random.choice([{"host": random.choice(HOSTS)}, {"zone": zone}, {"zone": zone}, {}])


def random_storage(random):
    for host in HOSTS:
        yield node(host, labels=random.choice([{ZONE: "a"}, {ZONE: "b"}, {ZONE: "b"}, {}]))
        if random.random() < 0.7:
            yield make.attach_limit(host, random.randint(1, 6))
        if random.random() < 0.8:
            largest = random.choice([{}, {"maximumVolumeSize": "2Gi"}])
            yield make.capacity("made", host, random.randint(1, 4), **largest)
    yield make.driver_with_capacity()
    yield make.storage_class("made")
    yield make.storage_class("zonal", "other.example.com", zones=random.choice("ab"))
    yield make.storage_class("local", make.NO_PROVISIONER)
    yield make.storage_class("prompt", mode="Immediate")
    for name in BOUND:
        mode = random.choice([RWO, RWX, RWOP])
        labelled = {"labels": {ZONE: random.choice(["a", "b", "a__b"])}}
        yield make.volume(name, mode=mode, **random.choice([somewhere(random), labelled]))
        yield make.claim(name, mode=mode, volumeName=name)
    yield make.attachment(random.choice(BOUND), random.choice(HOSTS))
    for index in range(24):
        yield make.volume(
            f"free-{index}",
            random.choice(["local", "local", "zonal"]),
            random.randint(1, 4),
            random.choice([RWO, RWO, RWO, RWX]),
            labels={"speed": random.choice(["fast", "slow"])},
            volumeMode=random.choice(["Block", *["Filesystem"] * 5]),
            csi={"driver": "other.example.com", "volumeHandle": f"free-{index}"},
            **somewhere(random),
        )


def random_question(random, name):
    """Give a pod, and the unbound claims that are its alone."""
    names, own = random.sample(BOUND, random.choice([0, 0, 1, 1, 2])), []
    for index in range(random.choice([0, 0, 1]) if names else random.choice([1, 1, 2])):
        class_name = random.choice([*["local"] * 5, *["made", "zonal"] * 3, "prompt", "absent"])
        spec = random.choice([{"selector": {"matchLabels": {"speed": "fast"}}}, {}, {}, {}])
        own.append(make.claim(f"{name}-{index}", class_name, random.randint(1, 3), **spec))
    names += [claim["metadata"]["name"] for claim in own]
    pin = {HOST: random.choice(HOSTS)}
    return pod(name, scheduler=KUBE_SCHEDULER, nodeSelector=pin, **make.mounting(*names)), own


def feed(cache, kind, items):
    for seen in map(kind.model.model_validate, items):
        cache.apply(Change(kind, seen.metadata.key, seen))
    cache.settle(0)


def our_core(cluster):
    cache = Cluster([KUBE_SCHEDULER])
    (volumes,) = (supply for supply in cache.supplies if supply.name == "volumes")
    for kind in (NODE, *volumes.handlers):
        feed(cache, kind, cluster.list(kind))
    return Scheduler(cache, parse_config(DEFAULT_CONFIG))


def our_answer(cluster, core, asked):
    """Give None, or the sizes of the free volumes that its claims get."""
    feed(core.cluster, POD, [asked])
    record = core.cluster.pods[f"{cluster.namespace}/{asked['metadata']['name']}"]
    if unsupported(record) or (row := core.finder.best(record)) is None:
        return None
    (volumes,) = record.needs
    return sizes(cluster, [choice.volume for choice in volumes.choose(record, row)])


def their_answer(cluster, name, own):
    """kube-scheduler's writes to the claims tell a second sooner than its bind does."""
    scheduled = [c["status"] for c in cluster.get("pod", name)["status"].get("conditions", ())]
    if scheduled == ["False"]:
        return [None]
    claims = [cluster.get("pvc", claim["metadata"]["name"]) for claim in own]
    assert own or scheduled
    for claim in claims:
        selected = SELECTED_NODE in claim["metadata"].get("annotations", {})
        assert selected or claim["status"]["phase"] == "Bound"
    return [sizes(cluster, [claim["spec"].get("volumeName") for claim in claims])]


def sizes(cluster, volumes):
    """kube-scheduler picks at random among volumes of one size."""
    return sorted(cluster.get("pv", v)["spec"]["capacity"]["storage"] if v else "" for v in volumes)


@pytest.mark.parametrize(
    "seed",
    # With seed 3, kube-scheduler refuses some pod under each of the rules.
    [pytest.param(seed, marks=() if seed == 3 else pytest.mark.long) for seed in range(8)],
)
def test_both_accept_the_same_pods_with_the_same_volumes(cluster, request, seed):
    random = Random(seed)
    questions = [random_question(random, f"pod-{number}") for number in range(QUESTIONS)]
    storage = [*random_storage(random), *(claim for _, own in questions for claim in own)]

    def count(kind, phase):
        return sum(item["status"]["phase"] == phase for item in cluster.list(kind))

    # The controller takes 15 s to return to a claim whose volume it had not yet seen.
    cluster.create_all(each for each in storage if each["kind"] != VOLUME_CLAIM.name)
    eventually(lambda: count("pv", "Pending"), 0)
    cluster.create_all(each for each in storage if each["kind"] == VOLUME_CLAIM.name)
    eventually(lambda: count("pvc", "Bound"), len(BOUND))
    request.getfixturevalue("kube_scheduler")  # Started now, so that it has seen all of that.
    core, accepted = our_core(cluster), 0
    for asked, own in questions:
        name = asked["metadata"]["name"]
        asked["metadata"] |= {"namespace": cluster.namespace, "uid": name}
        ours = our_answer(cluster, core, asked)
        cluster.create(asked | {"metadata": {"name": name}})
        (theirs,) = eventually(lambda name=name, own=own: their_answer(cluster, name, own))
        assert ours == theirs, (asked["spec"], own, cluster.get("pod", name)["status"])
        if theirs is None:
            cluster.delete("pod", name, gracePeriodSeconds=0)
        else:
            asked["spec"]["nodeName"] = asked["spec"]["nodeSelector"][HOST]
            feed(core.cluster, POD, [asked])
            for kind in (VOLUME_CLAIM, VOLUME) if own else ():
                feed(core.cluster, kind, cluster.list(kind))
            accepted += 1
    assert 5 < accepted < QUESTIONS - 5, "the cases are too one-sided to show much"
