import pytest

from tests.unit.support.sim import GPU
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD, PodObject
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.quantity import MAX_AMOUNT, format_amount, parse_amount
from volcano_py.api.requests import effective_requests
from volcano_py.cluster.audit import drifts, recount


def container(cpu, name="main", **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **fields}


def sidecar(cpu):
    return container(cpu, "side", restartPolicy="Always")


def resized(cpu, *conditions):
    actual = {"name": "main", "resources": {"requests": {"cpu": cpu}}}
    return {"containerStatuses": [actual], "conditions": conditions}


def pod_level(cpu):
    return {"resources": {"requests": {"cpu": cpu}}}


INFEASIBLE = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
REQUESTS = {
    "init container": ({"initContainers": [container(6)]}, {}, 6),
    "sidecar and overhead": ({"initContainers": [sidecar(2)], "overhead": {"cpu": 1}}, {}, 5),
    "init after a sidecar": ({"initContainers": [sidecar(2), container(3)]}, {}, 5),
    "init before a sidecar": ({"initContainers": [container(3), sidecar(2)]}, {}, 4),
    "pod level": ({"resources": {"requests": {"cpu": 7}}, "overhead": {"cpu": 1}}, {}, 8),
    "limit only": ({"containers": [{"resources": {"limits": {"cpu": 3}}}]}, {}, 3),
    "shrinking": ({}, resized(5), 5),
    "growing": ({}, resized(1), 2),
    "growth refused": ({}, resized(1, INFEASIBLE), 1),
    "pod shrinking": (pod_level(2), pod_level(16), 16),
    "pod growing": (pod_level(8), pod_level(4), 8),
    "pod growth allocated": (pod_level(2), pod_level(4) | {"allocatedResources": {"cpu": 6}}, 6),
    "pod growth refused": (pod_level(999), pod_level(4) | {"conditions": [INFEASIBLE]}, 4),
}


@pytest.mark.parametrize(("spec", "status", "cpus"), REQUESTS.values(), ids=REQUESTS)
def test_effective_request(spec, status, cpus):
    spec = {"nodeName": "n", "containers": [container(2)]} | spec
    pod = PodObject.model_validate({"metadata": {}, "spec": spec, "status": status})
    assert effective_requests(pod.spec, pod.status) == {"cpu": 1000 * cpus}


@pytest.mark.parametrize("case", ["init container", "sidecar and overhead"])
def test_a_running_pod_fills_its_node_by_its_effective_request(sim, case):
    sim.add_node("n", cpu=8)
    sim.add_pod("first", node="n", cpu=2, spec=REQUESTS[case][0])
    sim.add_pod("too-large", cpu=4)
    assert "too-large" not in sim.run()
    sim.add_pod("small", cpu=2)
    assert "small" in sim.run()


@pytest.mark.parametrize("restart", [False, True])
def test_a_node_that_lost_gpus_under_a_pod_is_still_full(sim, restart):
    sim.add_node("n", gpus=8)
    sim.add_pod("holder", gpus=8)
    sim.run()
    sim.patch(NODE, "n", status={"allocatable": {GPU: "6"}})
    sim.patch(NODE, "n", metadata={"labels": {"edited": "yes"}})
    if restart:
        sim.restart()
    sim.add_pod("late", gpus=1)
    sim.add_pod("cpu-only", cpu=1)
    assert sim.run().keys() == {"holder", "cpu-only"}
    sim.delete(POD, "holder")
    assert "late" in sim.run()


def test_a_terminating_pod_keeps_its_room(sim):
    sim.add_node("n", gpus=8)
    (old,) = sim.add_gang("old", 1, gpus=8)
    sim.run()
    sim.terminate(old)
    sim.delete(POD_GROUP, "old")
    sim.add_pod("new", gpus=8)
    assert "new" not in sim.run(600)
    sim.delete(POD, old)
    assert sim.run() == {"new": "n"}


@pytest.mark.parametrize("node_first", [True, False])
def test_a_node_that_comes_back_remembers_its_pods(sim, node_first):
    if node_first:
        sim.add_node("n", cpu=8)
    sim.add_pod("foreign", node="n", cpu=6, foreign=True)
    sim.run()
    if node_first:
        sim.delete(NODE, "n")
        sim.run()
    sim.add_node("n", cpu=8)
    sim.add_pod("late", cpu=4)
    sim.add_pod("small", cpu=2)
    assert sim.run().keys() == {"foreign", "small"}


@pytest.mark.parametrize("name", ["ephemeral-storage", "example.com/widget", "cpu"])
@pytest.mark.parametrize("limit", ["100P", "1000E", "1e400"])
def test_a_huge_capability_is_no_limit(sim, name, limit):
    sim.add_queue("big", capability={name: limit})
    sim.add_node("n", **{name: "100Gi"})
    sim.add_pod("pod", queue="big", **{name: "1Gi"})
    assert sim.run() == {"pod": "n"}


def test_huge_requests_do_not_wrap_around_to_free_room(sim):
    sim.add_node("n")
    for index in range(5):
        sim.add_pod(f"giant-{index}", node="n", foreign=True, memory="8Ei")
    sim.add_pod("small", memory="1Mi")
    assert "small" not in sim.run()


def test_the_pod_limit_holds_for_pods_that_request_nothing(sim):
    sim.add_node("n", pods=2)
    sim.add_gang("free", 3, minimum=1)
    assert len(sim.run()) == 2
    assert "1 at their pod limit" in str(sim.refusal("free-2"))


def test_a_namesake_replaces_a_pod_whose_deletion_was_never_seen(sim):
    sim.add_node("n", gpus=8)
    sim.add_pod("pod", node="n", gpus=8)
    sim.add_pod("pod", gpus=8)
    assert sim.run() == {"pod": "n"}


def test_a_recount_finds_and_mends_drifted_totals(sim):
    sim.add_node("n", gpus=8)
    sim.add_gang("job", 2, gpus=2)
    sim.run()
    sim.cluster.nodes.by_name["n"].used[GPU] = 8
    sim.gang("job").queue.allocated[GPU] = 1
    assert {drift.total for drift in drifts(sim.cluster)} == {"node/n used", "queue/default"}
    recount(sim.cluster)
    sim.add_pod("late", gpus=4)
    assert "late" in sim.run()


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("cpu", "100m", 100),
        ("cpu", "0.1", 100),
        ("cpu", "1n", 1),
        ("cpu", 2, 2000),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "128M", 128_000_000),
        ("memory", "1e3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "0M", 0),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "1e999999999", MAX_AMOUNT),
        pytest.param("memory", "1" * 5000, MAX_AMOUNT, id="long"),
        pytest.param("memory", "0" * 5000 + "7", 7, id="padded"),
        pytest.param("cpu", "0." + "0" * 5000 + "1", 1, id="tiny"),
    ],
)
def test_quantities_are_exact(resource, text, amount):
    assert parse_amount(resource, text) == amount
    assert parse_amount(resource, format_amount(resource, amount)) == amount


@pytest.mark.parametrize("text", ["", "Gi", "1GB", "1 Gi", "1,5"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_amount("memory", text)


def test_room_that_another_scheduler_preempted_for_is_not_ours(sim):
    sim.add_node("n", gpus=8)
    sim.add_pod("urgent", foreign=True, gpus=8)
    sim.patch(POD, "urgent", status={"nominatedNodeName": "n"})
    sim.add_pod("replacement", gpus=8)
    assert not sim.run()
    sim.patch(POD, "urgent", status={"nominatedNodeName": None})
    assert sim.run() == {"replacement": "n"}
