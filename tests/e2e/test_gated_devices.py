"""The DRA features that Kubernetes 1.34 has behind gates, put to us and to kube-scheduler."""

from random import Random

import pytest

from tests.e2e.harness import GPU, KUBE_SCHEDULER, eventually, gang, node, pod
from tests.e2e.harness.accounts import Accounts
from tests.e2e.test_devices import OWN, assert_nothing_is_given_twice, refuse, statuses
from volcano_py.api.extended_resources import CLASS_PREFIX
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.devices import (
    DRIVER,
    claim,
    device_class,
    gpu,
    gpu_slice,
    partitioned_slice,
    request,
    resource_slice,
    using,
)
from volcano_py.sandbox.manifests import VOLCANO_PY

GATES = ("DRAExtendedResource", "DRAPartitionableDevices", "DRADeviceTaints")
SCHEDULERS = (VOLCANO_PY, KUBE_SCHEDULER)


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(feature_gates=dict.fromkeys(GATES, True)) as started:
        started.start_cluster()
        yield started


@pytest.fixture(scope="module")
def stored_kinds(sandbox):
    return sandbox.api.discover()


@pytest.fixture(scope="module")
def accounts(sandbox):
    return Accounts(sandbox)


def pinned(name, scheduler, host=None, **options):
    here = {"kubernetes.io/hostname": host or name}
    return pod(name, scheduler=scheduler, cpu=1, nodeSelector=here, **options)


def partition_case(random):
    """The devices, what a resident has claimed of them, and the requests in question."""

    def cut():
        return request(random.choice([1, 1, 2]), f"{OWN}.slices == {random.choice([1, 1, 2, 4])}")

    start, size = random.choice([(0, 1), (3, 1), (2, 2), (0, 4)])
    spec = partitioned_slice("", random.choice([1, 2]))["spec"]
    taken = f"gpu-0-{size}-at-{start}"
    for each in spec["devices"]:
        each["attributes"]["taken"] = {"bool": each["name"] == taken}
    requests = [cut() for _ in range(random.choice([1, 2]))]
    return spec["devices"], {"sharedCounters": spec["sharedCounters"]}, requests


def taint_case(random):
    """No taint is NoExecute, or Kubernetes might evict a pod before its outcome is read."""

    def taint():
        return {"key": random.choice("ab"), "value": random.choice("xy"), "effect": "NoSchedule"}

    def tolerant():
        effect = random.choice([{}, {}, {"effect": "NoSchedule"}, {"effect": "NoExecute"}])
        key = {"key": random.choice("ab")}
        exists = {"operator": "Exists"}
        toleration = random.choice([exists, key | exists, key | {"value": "x"}]) | effect
        return request(random.choice([1, 2, 2])) | {"tolerations": [toleration]}

    gpus = [gpu(n, taken=False) | {"taints": [taint()]} for n in range(1, 3)]
    requests = [random.choice([tolerant(), tolerant(), [tolerant(), tolerant()]])]
    return [gpu(0, taken=True), *gpus], {}, requests


def ask_about_partitions_and_taints(cluster):
    """Each case has a node for each scheduler, on which the other one has placed a resident."""
    random, residents, questions = Random(0), [], []
    cases = [make(random) for make in (partition_case, taint_case) for _ in range(12)]
    for number, (devices, spec, requests) in enumerate(cases):
        for asker, other in (SCHEDULERS, SCHEDULERS[::-1]):
            name = f"{asker}-{number}"
            residents += [node(name), resource_slice(name, devices, **spec)]
            residents.append(claim(f"on-{name}", request(1, f"{OWN}.taken")))
            residents.append(pinned(f"on-{name}", other, name, **using(f"on-{name}")))
            questions += [claim(name, *requests), pinned(name, asker, **using(name))]
    cluster.create_all(each for each in residents if each["kind"] != "Pod")
    cluster.create_all(each for each in residents if each["kind"] == "Pod")
    eventually(lambda: len(cluster.bound()), 2 * len(cases))
    cluster.create_all(questions)

    def answers():
        pods = cluster.pods()
        ours, theirs = ([outcome(pods[f"{s}-{n}"]) for n in range(len(cases))] for s in SCHEDULERS)
        assert ours == theirs
        return ours

    return eventually(answers)


def outcome(found):
    """Raises until the pod has been bound, or refused for its devices."""
    if "nodeName" in found["spec"]:
        return True
    message = found["status"]["conditions"][0]["message"]
    assert "devices" in message or "cannot allocate all claims" in message, message
    return False


def claim_for_limits(cluster, name):
    """What a scheduler wrote for the pod's limits, without the names that it chose."""
    status = cluster.get("pod", name)["status"]["extendedResourceClaimStatus"]
    found = cluster.get("resourceclaim", status["resourceClaimName"])
    metadata, allocation = found["metadata"], found["status"]["allocation"]
    (owner,), (consumer,) = metadata["ownerReferences"], found["status"]["reservedFor"]
    assert (owner["name"], owner["controller"], consumer["name"]) == (name, True, name)
    results = [each | {"device": "any"} for each in allocation["devices"].pop("results")]
    unordered = [*status["requestMappings"], *found["spec"]["devices"]["requests"], *results]
    written = [metadata["annotations"], metadata["finalizers"], allocation]
    return str([*written, *sorted(unordered, key=str)]).replace(name, "NAME")


def test_limits_partitions_and_taints_are_met_as_under_kube_scheduler(
    cluster, operator, kube_scheduler
):
    other_class = device_class("other", extendedResourceName="example.com/gpu")
    cluster.create(device_class(extendedResourceName=GPU), other_class)
    for name in SCHEDULERS:
        cluster.create(node(name), gpu_slice(name, 4), node(f"plugin-{name}", gpus=1))
        two = pinned(name, name, gpus=2)
        (main,) = two["spec"]["containers"]
        second = {"limits": {"example.com/gpu": "1"}}
        two["spec"]["containers"].append(main | {"name": "second", "resources": second})
        cluster.create(two, pinned(f"plugin-{name}", name, gpus=1))
    eventually(lambda: len(cluster.running()), 4)
    assert claim_for_limits(cluster, VOLCANO_PY) == claim_for_limits(cluster, KUBE_SCHEDULER)
    assert len(statuses(cluster)) == 2

    # Each is refused the devices that the other scheduler gave out. Ours gets them once free.
    for name, other in (SCHEDULERS, SCHEDULERS[::-1]):
        cluster.create(pinned(f"after-{name}", other, name, gpus=2))
        eventually(lambda name=name: cluster.condition("pod", f"after-{name}", "PodScheduled"))
    assert len(cluster.bound()) == 4
    cluster.delete("pod", KUBE_SCHEDULER, wait=True)  # In 1.34, a finished pod keeps its claim.
    eventually(lambda: f"after-{KUBE_SCHEDULER}" in cluster.running())
    for name in cluster.pods():
        cluster.delete("pod", name, wait=True)

    fitted = ask_about_partitions_and_taints(cluster)
    assert set(fitted[:12]) == set(fitted[12:]) == {True, False}
    assert_nothing_is_given_twice(cluster)
    assert "ERROR" not in operator.log


def test_a_kill_between_making_a_claim_and_binding_leaves_one_claim_for_each_pod(
    cluster, start_operator
):
    cluster.create(device_class(extendedResourceName=GPU), node("n"), gpu_slice("n", 5))
    group, *pods = gang("job", 2, gpus=2)
    for each in pods:
        each["spec"]["initContainers"] = [each["spec"]["containers"][0] | {"name": "init"}]
    cluster.create(group, pods)
    cluster.add_pod("probe", scheduler="none")

    def probe():
        binding = {"metadata": {"name": "probe"}, "target": {"name": "n"}}
        path = cluster.path("pod", "probe", subresource="binding")
        cluster.api.request("POST", path, binding, params={"dryRun": "All"})

    refuse(cluster, "pods/binding", "CREATE", ["probe", "job-0", "job-1"], probe)
    operator = start_operator()
    eventually(lambda: len(statuses(cluster)), 2)
    operator.kill()
    cluster.delete("validatingadmissionpolicybinding", "refusal")
    operator.start()

    eventually(cluster.running, {"job-0", "job-1"})
    assert len(statuses(cluster)) == 2
    assert "'containerName': 'init'" in claim_for_limits(cluster, "job-0")

    cluster.add_pod("by-class", resources={CLASS_PREFIX + DRIVER: 1})
    eventually(lambda: "by-class" in cluster.running())
    assert "ERROR" not in operator.log
    assert_nothing_is_given_twice(cluster)
