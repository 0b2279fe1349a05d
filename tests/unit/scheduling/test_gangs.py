import itertools

import pytest

from tests.unit.support.sim import GPU, OWNER, resources
from volcano_py.api import keys
from volcano_py.api.builtin import NAMESPACE, PRIORITY_CLASS, WORKLOADS
from volcano_py.api.coscheduling import COSCHEDULING_GROUP, COSCHEDULING_LABEL
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cluster.refusal import Cause


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))), ids=str)
def test_half_a_gang_never_starts(sim, order):
    sim.add_nodes(1, gpus=8)
    sim.add_pod("foreign", node="n1", gpus=8, foreign=True)
    steps = [
        lambda: sim.add_group("job", 2),
        lambda: sim.add_pod("job-0", group="job", gpus=8),
        lambda: sim.add_pod("job-1", group="job", gpus=8),
        lambda: sim.add_nodes(1, gpus=8),
    ]
    for step in order:
        steps[step]()
        assert sim.run(1).keys() == {"foreign"}
    sim.delete(POD, "foreign")
    assert sim.run() == {"job-0": "n0", "job-1": "n1"}


def test_pods_may_come_before_their_group(sim):
    sim.add_nodes(1)
    for name in "ab":
        sim.add_pod(name, group="job", cpu=1)
    assert not sim.run()
    assert str(sim.refusal("a")) == "waiting for PodGroup job"
    sim.add_group("job", 3)
    assert not sim.run()
    assert str(sim.refusal("a")) == "waiting for 1 more of the gang's pods"
    sim.add_pod("c", group="job", cpu=1)
    assert len(sim.run()) == 3
    assert list(sim.cluster.gangs.by_key) == ["team/job"]


def test_a_gang_that_is_finishing_is_left_alone(sim):
    sim.add_nodes(1)
    first, *others = sim.add_gang("job", 4, cpu=1, owner=True)
    sim.run()
    sim.finish(first)
    sim.run(3600)
    sim.restart()
    sim.run(3600)
    assert (sim.gang("job").phase, sim.evicted) == ("Running", [])
    sim.finish(*others)
    sim.run()
    assert sim.gang("job").phase == "Completed"


def test_a_completed_group_takes_new_pods_and_holds_no_quota(sim):
    sim.add_nodes(1)
    (step,) = sim.add_gang("flow", 1, cpu=1, group={"minResources": {"cpu": 1}})
    sim.run()
    sim.finish(step)
    sim.run()
    sim.delete(POD, step)
    sim.run()
    assert (sim.gang("flow").phase, sim.cluster.queues.root.committed) == ("Completed", {})
    sim.add_pod("next", group="flow", cpu=1)
    assert "next" in sim.run()
    assert sim.gang("flow").phase == "Running"


def test_pods_that_request_nothing_are_still_a_gang(sim):
    sim.add_node("small", pods=2)
    sim.add_gang("job", 3)
    assert not sim.run()
    sim.add_node("other", pods=1)
    assert len(sim.run()) == 3


def test_every_role_gets_its_minimum(sim):
    sim.add_nodes(1, gpus=3)
    sim.add_group("job", 3, minTaskMember={"ps": 1, "worker": 1})
    for index in range(3):
        sim.add_pod(f"worker-{index}", group="job", role="worker", gpus=1)
    assert not sim.run()
    assert sim.refusal("worker-0").cause is Cause.ROLE_MEMBERS
    sim.add_pod("ps-9", group="job", role="ps", gpus=1)
    assert sim.run().keys() == {"worker-0", "worker-1", "ps-9"}


def test_role_minimums_above_min_member_are_ignored(sim):
    sim.add_nodes(1)
    sim.add_gang("job", 1, cpu=1, group={"minTaskMember": {"absent": 2}})
    assert sim.run()


def test_surplus_pods_wait_behind_another_gangs_minimum(sim):
    sim.add_nodes(1, gpus=5)
    sim.add_gang("a", 5, minimum=2, gpus=1)
    sim.add_gang("b", 2, gpus=1)
    assert sim.run().keys() == {"a-0", "a-1", "a-2", "b-0", "b-1"}


def test_priority_orders_gangs_and_pods(sim):
    sim.add_nodes(1, gpus=1)
    sim.put(PRIORITY_CLASS, "high", value=10)
    sim.add_gang("a", 1, gpus=1)
    sim.add_gang("b", 2, minimum=1, gpus=1, group={"priorityClassName": "high"})
    sim.patch(POD, "b-1", metadata={"annotations": {keys.TASK_PRIORITY: "5"}})
    assert sim.run().keys() == {"b-1"}


def test_a_blocked_gang_blocks_no_other(sim):
    sim.add_nodes(2, gpus=5)
    sim.add_gang("a", 3, gpus=3)
    sim.add_gang("b", 2, gpus=3)
    assert sim.run().keys() == {"b-0", "b-1"}
    assert str(sim.refusal("a-0")).startswith("only 2 of the 3 pods needed fit")


def test_gated_pods_hold_their_gang_back(sim):
    sim.add_nodes(1)
    sim.add_gang("job", 2, cpu=1)
    sim.patch(POD, "job-1", spec={"schedulingGates": [{"name": "wait"}]})
    assert not sim.run()
    sim.patch(POD, "job-1", spec={"schedulingGates": []})
    assert len(sim.run()) == 2


@pytest.mark.parametrize("kind", WORKLOADS, ids=str)
def test_one_annotation_makes_a_workloads_pods_a_gang(sim, kind):
    sim.add_nodes(1, gpus=3)
    owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": "w", "uid": "w"}
    for index in range(2):
        sim.add_pod(f"w-{index}", gpus=2, owner=owner | {"controller": True})
    assert not sim.run()
    assert str(sim.refusal("w-0")) == f"waiting for {kind.name} w"
    sim.put(kind, "w", metadata={"uid": "w", "annotations": {keys.GROUP_MIN_MEMBER: "2"}})
    assert not sim.run()
    assert sim.gang("podgroup-w").spec.min_resources[GPU] == 4
    sim.add_nodes(1, gpus=3)
    assert len(sim.run()) == 2


def test_a_namespace_can_name_the_queue_of_its_pods(sim):
    sim.add_nodes(1, gpus=8)
    sim.add_queue("small", capability=resources(gpus=1))
    sim.put(NAMESPACE, "team", metadata={"annotations": {keys.QUEUE_NAME: "small"}})
    for name in "ab":
        sim.add_pod(name, gpus=1)
    assert len(sim.run()) == 1


def test_a_scheduler_plugins_group_is_a_gang(sim):
    sim.add_nodes(1, gpus=1)
    sim.put(COSCHEDULING_GROUP, "job", spec={"minMember": 2})
    for name in "ab":
        sim.add_pod(name, gpus=1, labels={COSCHEDULING_LABEL: "job"})
    assert not sim.run()
    sim.add_nodes(1, gpus=1)
    assert len(sim.run()) == 2


def test_a_group_that_is_recreated_is_admitted_anew(sim):
    sim.add_nodes(1, gpus=8)
    sim.add_group("job", 1, minResources=resources(gpus=8))
    sim.run()
    assert sim.get(POD_GROUP, "job")["status"]["phase"] == "Inqueue"
    sim.add_group("job", 1, minResources=resources(gpus=16))
    sim.run()
    assert sim.gang("job").phase == "Pending"


def test_an_oversized_pod_does_not_block_the_others_of_its_controller(sim):
    sim.add_nodes(1, gpus=8)
    sim.add_pod("a", gpus=16, owner=OWNER | {"uid": "flow"})
    sim.add_pod("b", cpu=1, owner=OWNER | {"uid": "flow"})
    assert sim.run().keys() == {"b"}


def test_a_new_pod_corrects_the_queue_of_its_automatic_group(sim):
    sim.add_nodes(1)
    owner = OWNER | {"uid": "db"}
    sim.put(POD_GROUP, "podgroup-db", metadata={"ownerReferences": [owner]}, spec={"queue": "typo"})
    sim.add_pod("db-0", cpu=1, queue="default", owner=owner)
    assert sim.run()


def test_a_gang_whose_pods_failed_says_why_their_replacements_wait(sim):
    sim.add_nodes(1, gpus=8)
    sim.add_gang("job", 1, gpus=8)
    sim.finish(*sim.run(), phase="Failed")
    sim.add_pod("retry", group="job", gpus=9)
    sim.run()
    conditions = sim.get(POD_GROUP, "job")["status"]["conditions"]
    assert {c["type"]: c["status"] for c in conditions} == {
        "Scheduled": "False",
        "Unschedulable": "True",
    }


def test_freeing_another_resource_wakes_no_waiting_gang(sim):
    sim.add_nodes(1, gpus=1)
    sim.add_pod("filler", node="n0", gpus=1)
    sim.add_pod("foreign", node="n0", cpu=1, foreign=True)
    sim.add_pod("waiting", gpus=1)
    sim.run()
    asked = sim.refusal("waiting")
    sim.delete(POD, "foreign")
    sim.run()
    assert sim.refusal("waiting") is asked
