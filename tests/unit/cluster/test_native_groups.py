"""Kubernetes' own PodGroup, on objects written from the types of scheduling.k8s.io/v1beta1."""

import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, Sim, topology_sim
from volcano_py.api.native_group import NATIVE_GROUP
from volcano_py.cluster.refusal import Cause

RACK = "topology.kubernetes.io/rack"
IN_ONE_RACK = {"topology": [{"key": RACK}]}


def add_group(sim, name, minimum=None, **spec):
    policy = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
    reference = {"workloadName": "training", "templateName": "workers"}
    usual = {"workloadRef": reference, "disruptionMode": {"single": {}}, "priority": 0}
    sim.put(NATIVE_GROUP, name, spec={"schedulingPolicy": policy, **usual, **spec}, status={})


def add_pods(sim, name, count, **each):
    member = {"spec": {"schedulingGroup": {"podGroupName": name}}, "owner": True}
    return [sim.add_pod(f"{name}-{n}", **member, **(each or {"gpus": 1})) for n in range(count)]


def test_a_gang_waits_for_its_group_its_members_and_room_for_all():
    sim = Sim()
    sim.add_nodes(1, gpus=2)
    add_pods(sim, "g", 3)
    assert sim.run() == {}
    assert str(sim.refusal("g-0")) == "waiting for PodGroup g"

    add_group(sim, "g", 4)
    assert sim.run() == {}
    add_group(sim, "g", 3)
    assert sim.run() == {}
    sim.add_node("more", gpus=1)
    assert len(sim.run()) == 3


def test_pods_under_the_basic_policy_start_one_by_one():
    sim = Sim()
    sim.add_nodes(1, gpus=2)
    add_group(sim, "g")
    add_pods(sim, "g", 3)
    assert len(sim.run()) == 2


def test_the_queue_of_the_pods_must_have_quota_for_the_whole_minimum():
    sim = Sim()
    sim.add_nodes(1, gpus=8)
    sim.add_queue("small", capability={GPU: "2"})
    add_group(sim, "g", 3)
    add_pods(sim, "g", 3, gpus=1, queue="small")
    assert sim.run() == {}
    assert (sim.refusal("g-0").scope, sim.refusal("g-0").needed) == ("queue/small", 3)


@pytest.mark.parametrize(("mode", "victims"), [("single", 1), ("all", 4)])
def test_the_disruption_mode_says_whether_surplus_pods_may_go_alone(mode, victims):
    sim = Sim(config())
    sim.add_nodes(1, gpus=4)
    add_group(sim, "low", 2, disruptionMode={mode: {}})
    add_pods(sim, "low", 4)
    sim.run()
    add_group(sim, "urgent", 1, priority=9)
    add_pods(sim, "urgent", 1)
    sim.run()
    assert len(sim.evicted) == victims


@pytest.mark.parametrize("spec", [{"preemptionPolicy": "Never"}, {"priority": 2_000_000_000}])
def test_a_group_evicts_nobody_if_it_says_so_or_claims_a_system_priority(spec):
    sim = Sim(config())
    sim.add_nodes(1, gpus=1)
    sim.start("low", ["n0"], gpus=1)
    add_group(sim, "g", 1, **{"priority": 9} | spec)
    add_pods(sim, "g", 1)
    sim.run()
    assert sim.evicted == []


def test_a_topology_key_is_a_hard_limit_and_never_lifted_for_want_of_its_tier():
    sim = topology_sim()
    nodes = sim.add_nodes(5, cpu=4)
    add_group(sim, "g", 3, schedulingConstraints=IN_ONE_RACK)
    add_pods(sim, "g", 3, cpu=4)
    assert sim.run() == {}
    assert RACK in str(sim.refusal("g-0"))

    sim.add_hypernode("small", 1, nodes[:2], tierName=RACK)
    sim.add_hypernode("large", 1, nodes[2:], tierName=RACK)
    assert set(sim.run().values()) == set(nodes[2:])


@pytest.mark.parametrize("order", [("child", "plain"), ("plain", "child")])
def test_a_child_of_a_composite_group_waits_and_holds_up_no_other(order):
    sim = Sim()
    for name in order:
        add_group(sim, name, 2, parentCompositePodGroupName="tree" if name == "child" else "")
        add_pods(sim, name, 2)
    sim.run()
    sim.add_nodes(1, gpus=4)
    assert set(sim.run()) == {"plain-0", "plain-1"}
    assert sim.refusal("child-0").cause is Cause.UNSUPPORTED
    assert "CompositePodGroup" in str(sim.refusal("child-0"))


def test_the_condition_tells_of_the_wait_and_then_stays_true():
    def publish():
        gang, source = sim.gang("g"), sim.cluster.gangs.other_apis[NATIVE_GROUP]
        if patch := source.status_patch(gang, gang.other_group.object, gang.refusal, sim.now):
            sim.patch(NATIVE_GROUP, "g", status=patch)
        return patch and patch["conditions"]

    sim = Sim()
    add_group(sim, "g", 2)
    theirs = {"type": "Other", "status": "True", "reason": "R", "observedGeneration": 3}
    sim.patch(NATIVE_GROUP, "g", status={"conditions": [theirs]})
    add_pods(sim, "g", 2)
    sim.run()
    other, ours = publish()
    assert other == theirs
    assert (ours["type"], ours["status"]) == ("PodGroupInitiallyScheduled", "False")
    assert (ours["reason"], ours["message"]) == ("Unschedulable", str(sim.refusal("g-0")))
    sim.run()
    assert publish() is None

    sim.add_nodes(1, gpus=2)
    sim.run()
    assert publish()[1]["status"] == "True"
    sim.remove_pod("g-0", "g-1")
    add_pods(sim, "g", 2, gpus=8)
    sim.restart()
    sim.run()
    assert sim.refusal("g-0")
    assert publish() is None
