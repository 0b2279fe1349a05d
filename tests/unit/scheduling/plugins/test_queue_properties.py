"""Random trees and workloads, against plain references."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.support.queues import config
from tests.unit.support.sim import GPU, queue_sim
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.resource_quota import RESOURCE_QUOTA
from volcano_py.scheduling.framework.shares import water_level

randoms = st.randoms(use_true_random=True)


def poured(total, claims):
    """Max-min by its definition: keep giving a drop to whoever has least for its weight."""
    shares, drop = [floor for _, floor, _ in claims], 1 / 64
    while sum(shares) + drop <= total:
        thirsty = [i for i, (_, _, ceiling) in enumerate(claims) if shares[i] < ceiling]
        if not thirsty:
            break
        shares[min(thirsty, key=lambda i: shares[i] / claims[i][0])] += drop
    return shares


claim = st.tuples(st.integers(1, 4), st.integers(0, 4), st.integers(0, 12))


@given(st.integers(0, 30), st.lists(claim, min_size=1, max_size=6))
def test_water_filling_is_max_min_fair(total, claims):
    level = water_level(total, *zip(*claims, strict=True))
    shares = [max(floor, min(level * weight, ceiling)) for weight, floor, ceiling in claims]
    assert shares == pytest.approx(poured(total, claims), abs=0.07)
    assert sum(shares) <= max(total, sum(floor for _, floor, _ in claims)) + 1e-9


class Tree:
    """Up to seven queues in a random tree, with one-GPU pods waiting in its leaves."""

    def __init__(self, random, sharing):
        self.total = random.randrange(1, 20)
        self.sim = queue_sim(sharing, nested=True, gpus=self.total)
        self.children, self.weights, self.limits, self.wants = {"root": []}, {}, {}, {}
        for name in "abcdefg"[: random.randrange(1, 8)]:
            parent = random.choice(["root", *self.children])
            self.children[parent].append(name)
            self.children[name], self.weights[name] = [], random.randrange(1, 4)
            limit = random.choice([None, None, random.randrange(8)])
            self.limits[name] = math.inf if limit is None else limit
            spec = {"weight": self.weights[name], "deserved": random.choice([None, 2])}
            self.sim.allot(name, parent=parent, capability=limit, **spec)
        for name in [name for name, below in self.children.items() if not below]:
            self.wants[name] = random.randrange(10)
            self.sim.submit_to(name, self.wants[name])
        self.sim.run()

    def usable(self, name):
        below = sum(map(self.usable, self.children[name]))
        return min(self.wants.get(name, below), self.limits.get(name, self.total))

    def shares(self, parent, total):
        names = self.children[parent]
        parts = poured(total, [(self.weights[name], 0, self.usable(name)) for name in names])
        for name, part in zip(names, parts, strict=True):
            yield name, part
            yield from self.shares(name, part)


@settings(max_examples=50)
@given(randoms)
def test_each_parents_share_is_divided_by_weighted_max_min(random):
    tree = Tree(random, "proportion")
    sim = tree.sim
    deserved = {name: sim.shares.deserved(sim.queue(name)).get(GPU, 0) for name in tree.weights}
    assert deserved == pytest.approx(dict(tree.shares("root", tree.total)), abs=0.1)
    for parent, names in tree.children.items():
        assert sum(deserved[name] for name in names) <= deserved.get(parent, tree.total) + 1e-9
    for name in tree.wants:
        assert sim.gpus(name)[0] >= int(deserved[name] + 1e-9)


@settings(max_examples=50)
@given(randoms, st.sampled_from(["capacity", "proportion"]))
def test_no_gpu_idles_while_an_uncapped_queue_has_a_pod(random, sharing):
    tree = Tree(random, sharing)
    assert tree.sim.gpus("root") == [tree.usable("root")]


def random_event(sim, random):
    namespace, number = random.choice("ab"), random.randrange(5)
    queue = random.choice(["x", "y", "z", "namespace/n"])
    pod, group = f"{namespace}/p{random.randrange(8)}", f"{namespace}/g{number}"
    match random.choice("ppppgggqnfddxr"):
        case "p":
            member = {"group": random.choice([None, f"g{number}"]), "queue": queue}
            sim.add_pod(pod[2:], namespace=namespace, gpus=random.randrange(4), **member)
        case "g":
            minimum = {"minResources": {GPU: random.randrange(5)}, "queue": queue}
            sim.add_group(group[2:], random.randrange(3), namespace, **minimum)
        case "q" | "n" as kind:
            deserved = random.randrange(4)
            sim.allot(
                random.choice("xyz") if kind == "q" else f"{namespace}/n",
                parent=random.choice(["root", "org"]) if kind == "q" else "cluster/x",
                deserved=deserved,
                guarantee=random.choice([0, 0, deserved]),
                capability=random.choice([None, deserved + 2]),
                dequeueStrategy=random.choice(["fifo", "traverse"]),
                allowedNamespaces=["*"],
            )
        case "f" if pod in sim.bound():
            sim.finish(pod)
        case "d" if (POD, pod) in sim.objects:
            sim.delete(POD, pod)
        case "x" if (POD_GROUP, group) in sim.objects:
            sim.delete(POD_GROUP, group)
        case "r":
            hard = {f"requests.{GPU}": random.randrange(9)}
            sim.put(RESOURCE_QUOTA, "cap", namespace, spec={"hard": hard})


def decided(sim):
    return sim.run(), {gang.key for gang in sim.cluster.gangs if gang.admitted}


def check_wake_ups(random):
    sharing = random.choice(["capacity", "proportion"])
    strict = sharing == "proportion" and random.random() < 0.5
    arguments = "{proportion.lendIdle: false}" if strict else "{}"
    gate = "{name: fairshare, arguments: {fairshare.enableEnqueueGate: true}}"
    voters = random.choice(["", "{name: resourcequota}, ", f"{gate}, "])
    text = config(sharing, nested=random.random() < 0.7, arguments=arguments)
    sim = queue_sim(sharing)
    sim.configure(text.replace("{name: priority}", voters + "{name: priority}"))
    for name in ("org", "x", "y", "z"):
        sim.allot(name, capability=6, allowedNamespaces=["*"])
    for _ in range(80):
        random_event(sim, random)
        sim.run(random.choice([0, 1, 100]))
        before = decided(sim)  # The operator's timer brings another session, too.
        sim.cluster.scheduling_queue.wake_all()
        assert decided(sim) == before


@settings(max_examples=12)
@given(randoms)
def test_no_gang_sleeps_through_a_change_in_what_its_queue_may_have(random):
    check_wake_ups(random)


@pytest.mark.long
@pytest.mark.timeout(1200)
@settings(max_examples=300)
@given(randoms)
def test_no_gang_sleeps_through_a_change_in_many_more_runs(random):
    check_wake_ups(random)
