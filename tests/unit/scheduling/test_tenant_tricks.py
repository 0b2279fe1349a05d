"""What a user writes on pods and PodGroups gets them ahead of nobody."""

import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import OWNER, Sim, resources
from volcano_py.api import keys
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.resource_quota import RESOURCE_QUOTA
from volcano_py.scheduling.config import DEFAULT_CONFIG

CRITICAL = {"priorityClassName": "system-node-critical", "priority": 2_000_001_000}


@pytest.fixture
def full():
    """Production work fills the only node."""
    sim = Sim(config())
    sim.add_nodes(1, gpus=8)
    sim.put(PRIORITY_CLASS, CRITICAL["priorityClassName"], value=CRITICAL["priority"])
    sim.start("production", ["n0"], priority=10, gpus=8)
    return sim


@pytest.mark.parametrize(("pods", "evicted"), [({}, []), (CRITICAL, ["production-0"])])
def test_a_system_class_counts_only_if_the_pods_have_it(full, pods, evicted):
    full.add_gang("mine", 1, gpus=8, spec=pods, group={"priorityClassName": "system-node-critical"})
    full.run()
    assert full.evicted == evicted


def test_one_critical_pod_does_not_lift_the_others_of_its_owner(full):
    full.add_pod("a", owner=OWNER | {"uid": "o"}, cpu="1m", spec=CRITICAL)
    full.add_pod("b", owner=OWNER | {"uid": "o"}, gpus=8)
    assert "a" in full.run()
    assert not full.evicted


@pytest.mark.parametrize(("rationed", "evicted"), [("p99", []), ("other", ["production-0"])])
def test_a_class_that_a_quota_rations_counts_only_if_the_pods_have_it(full, rationed, evicted):
    full.submit("mine", priority=99, gpus=8)
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": [rationed]}
    full.put(RESOURCE_QUOTA, "rations", spec={"scopeSelector": {"matchExpressions": [scope]}})
    full.run()
    assert full.evicted == evicted
    full.delete(RESOURCE_QUOTA, "rations")
    full.run()
    assert full.evicted == ["production-0"]


def test_a_groups_class_that_never_preempts_evicts_nobody(full):
    full.put(PRIORITY_CLASS, "p99", value=99, preemptionPolicy="Never")
    full.submit("mine", priority=99, gpus=8)
    full.run()
    assert not full.evicted


def next_served(sim, restart=False):
    """Who gets the GPUs of `busy`, for which urgent work has been waiting."""
    sim.add_pod("urgent", gpus=8, spec={"priority": 1000})
    sim.run()
    if restart:
        sim.restart()
    before = sim.run().keys()
    sim.delete(POD, "busy")
    return sim.run().keys() - before


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("trick", ["swap", "swap for a spare", "new role", "bound by hand"])
def test_a_gang_is_not_repaired_with_more_than_it_lost(sim, trick, restart):
    sim.add_nodes(1, gpus=8)
    sim.add_pod("busy", node="n0", gpus=8)
    sim.run()
    sim.add_group("low", 2)
    sim.add_pod("low-0", group="low", cpu="1m", node="n0" if trick == "bound by hand" else None)
    if trick != "bound by hand":
        sim.add_pod("low-1", group="low", cpu="1m")
    sim.run()
    if trick == "swap":
        sim.delete(POD, "low-1")
    sim.add_pod("large", group="low", role="large", gpus=8)
    sim.run()
    if trick == "swap for a spare":
        sim.delete(POD, "low-1")
    if trick == "new role":
        sim.patch(POD_GROUP, "low", spec={"minTaskMember": {"large": 1}})
    assert next_served(sim, restart) == {"urgent"}
    sim.delete(POD, "urgent")
    assert "large" in sim.run()


@pytest.mark.parametrize(
    ("absent", "pending", "winner"), [(10, 10, "back"), (86400, 0, "urgent"), (0, 86400, "urgent")]
)
def test_a_loss_gives_the_first_pick_only_for_a_while(sim, absent, pending, winner):
    sim.add_nodes(1, gpus=8)
    sim.add_group("low", 2)
    sim.add_pod("launcher", group="low", cpu="1m")
    sim.add_pod("worker", group="low", gpus=8)
    sim.run()
    sim.delete(POD, "worker")
    sim.add_pod("busy", node="n0", gpus=8)
    sim.run()
    sim.run(absent)
    sim.add_pod("back", group="low", gpus=8)
    sim.run()
    sim.run(pending)
    assert next_served(sim) == {winner}


def test_a_crash_between_its_first_binds_leaves_a_mixed_gang_the_first_pick(sim):
    sim.add_nodes(1, gpus=8)
    sim.add_group("job", 2)
    sim.add_pod("launcher", group="job", cpu=1, node="n0")
    sim.add_pod("worker", group="job", gpus=8)
    sim.add_pod("urgent", gpus=8, spec={"priority": 1000})
    sim.restart()
    assert sim.run().keys() == {"launcher", "worker"}


def hog(sim, queue):
    sim.add_gang("hog", 1, queue=queue, cpu="1m", group={"minResources": resources(gpus=32)})
    assert sim.run()


def submit_four(sim, queue):
    for n in range(4):
        sim.add_gang(f"job{n}", 1, queue=queue, gpus=8, group={"minResources": resources(gpus=8)})


@pytest.mark.parametrize("sharing", ["proportion", "capacity"])
@pytest.mark.parametrize("limit", [{}, {"capability": resources(gpus=32)}], ids=["", "capped"])
@pytest.mark.parametrize("restart", [False, True])
def test_unused_min_resources_keep_other_queues_off_no_more_than_a_share(sharing, limit, restart):
    sim = Sim(DEFAULT_CONFIG.replace("proportion", sharing))
    sim.add_nodes(4, gpus=8)
    sim.add_queue("root", **limit)
    sim.add_queue("greedy", **limit)
    hog(sim, "greedy")
    if restart:
        sim.restart()
    submit_four(sim, "default")
    sim.run()
    assert len(sim.bound("job")) == 2


@pytest.mark.parametrize(
    ("limit", "started"), [({}, 4), ({"capability": resources(gpus=32)}, 0)], ids=["", "capped"]
)
def test_a_driver_has_ten_minutes_in_its_own_queue_and_keeps_its_capability(sim, limit, started):
    sim.add_nodes(4, gpus=8)
    sim.add_queue("spark", **limit)
    hog(sim, "spark")
    submit_four(sim, "spark")
    assert sim.run(599).keys() == {"hog-0"}
    sim.run(1)
    assert len(sim.bound("job")) == started


@pytest.mark.parametrize(("preemptable", "lent"), [("true", True), ("false", False)])
def test_reserved_room_is_not_lent_on_an_estimate_that_cannot_be_enforced(preemptable, lent):
    sim = Sim(config("reservation"))
    sim.add_nodes(1, gpus=8)
    sim.start("resident", ["n0"], gpus=4, annotations={keys.RUNNING_ESTIMATE: "2h"})
    sim.submit("large", gpus=8)
    sim.run(600)
    sim.run(600)
    notes = {keys.RUNNING_ESTIMATE: "1m", keys.PREEMPTABLE: preemptable}
    sim.submit("short", gpus=4, annotations=notes)
    assert ("short-0" in sim.run()) == lent
