import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, Sim, resources
from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.disruption_budget import DISRUPTION_BUDGET
from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP


@pytest.fixture
def sim():
    return Sim(config("pdb"))


def evicted(sim, seconds=1):
    sim.run(seconds)
    return sorted(sim.evicted)


def test_nobody_is_evicted_for_a_gang_that_still_could_not_start(sim):
    sim.add_nodes(2, gpus=4)
    sim.start("low", ["n0"], gpus=4)
    sim.start("top", ["n1"], gpus=4, priority=9)
    sim.submit("middle", 2, gpus=4, priority=5)
    assert evicted(sim) == evicted(sim, 3600) == []


def test_evicting_a_pod_also_removes_its_repulsion(sim):
    sim.add_nodes(1, gpus=8)
    sim.start("low", ["n0"], gpus=8, labels={"tier": "batch"})
    term = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"tier": "batch"}},
    }
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    sim.submit("high", gpus=8, priority=1, spec={"affinity": affinity})
    assert evicted(sim) == ["low-0"]
    assert "high-0" not in sim.run(10)
    assert sim.get(POD, "high-0")["status"]["nominatedNodeName"] == "n0"
    assert sim.let_victims_go() == {"high-0": "n0"}


def test_a_hard_topology_limit_picks_one_victim_beside_the_idle_node(sim):
    sim.add_nodes(4, gpus=8)
    for rack, nodes in (("r0", ["n0", "n1"]), ("r1", ["n2", "n3"])):
        members = [{"type": "Node", "selector": {"exactMatch": {"name": n}}} for n in nodes]
        sim.put(HYPER_NODE, rack, spec={"tier": 1, "members": members})
    sim.start("old", ["n1"], gpus=8, age=100)
    sim.start("young", ["n2"], gpus=8, age=10)
    topology = {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}
    sim.submit("high", 2, gpus=8, priority=1, group=topology)
    assert evicted(sim) == ["young-0"]
    sim.let_victims_go()
    assert set(sim.bound("high").values()) == {"n2", "n3"}


def test_lower_priority_beats_one_gang_and_one_gang_beats_less_lost_work(sim):
    sim.add_nodes(3, gpus=8)
    for name in "ab":
        sim.start(name, ["n0"], gpus=4, age=1)
    sim.start("one", ["n1"], gpus=8, age=1000)
    sim.start("dearer", ["n2"], gpus=8, priority=1)
    sim.submit("first", gpus=8, priority=5)
    assert evicted(sim) == ["one-0"]
    sim.submit("second", gpus=8, priority=5)
    assert evicted(sim) == ["a-0", "b-0", "one-0"]


def test_lost_work_runs_from_the_last_checkpoint(sim):
    sim.add_nodes(2, gpus=8)
    saved = {keys.LAST_CHECKPOINT: rfc3339(sim.now - 5)}
    sim.start("saved", ["n0"], gpus=8, age=9000, annotations=saved)
    sim.start("unsaved", ["n1"], gpus=8, age=60, annotations={keys.LAST_CHECKPOINT: "soon"})
    sim.submit("high", gpus=8, priority=1)
    assert evicted(sim) == ["saved-0"]


@pytest.mark.parametrize(
    ("minimum", "arguments", "victims"),
    [
        (2, "{}", 2),
        (3, "{}", 4),
        (2, "{trimSurplus: false}", 4),
        (3, "{allowWholeBundle: false}", 0),
    ],
)
def test_a_gang_loses_surplus_pods_or_all(minimum, arguments, victims):
    sim = Sim(config(actions="gangpreempt", arguments=arguments))
    sim.start("low", sim.add_nodes(4, gpus=8), minimum=minimum, gpus=8)
    sim.submit("high", 2, gpus=8, priority=1)
    assert len(evicted(sim)) == victims


@pytest.mark.parametrize(
    "shield",
    [
        {"annotations": {keys.PREEMPTABLE: "false"}},
        {"labels": {keys.PREEMPTABLE: "nonsense"}},
        {"spec": {"priorityClassName": "system-cluster-critical"}},
    ],
    ids=str,
)
def test_one_protected_member_saves_its_gang(sim, shield):
    sim.add_nodes(2, gpus=8)
    sim.start("low", ["n0"], minimum=2, gpus=8)
    sim.add_pod("low-1", group="low", node="n1", gpus=1, **shield)
    sim.submit("high", gpus=8, priority=1)
    assert evicted(sim) == []


def test_other_schedulers_pods_and_other_queues_are_not_preempted():
    sim = Sim(config(actions="preempt"))
    sim.add_nodes(2, gpus=8)
    sim.add_queue("other")
    sim.add_pod("foreign", node="n0", gpus=8, foreign=True)
    sim.start("elsewhere", ["n1"], gpus=8, queue="other")
    sim.submit("high", gpus=8, priority=1)
    assert evicted(sim) == []


@pytest.mark.parametrize(
    ("never", "arguments", "victims"),
    [("high", "{}", []), ("low", "{}", ["low-0"]), ("low", "{shieldNeverPreempting: true}", [])],
)
def test_preemption_policy_never(never, arguments, victims):
    sim = Sim(config(arguments=arguments))
    specs = {"low": {}, "high": {}, never: {"preemptionPolicy": "Never"}}
    sim.start("low", sim.add_nodes(1, gpus=8), gpus=8, spec=specs["low"])
    sim.submit("high", gpus=8, priority=1, spec=specs["high"])
    assert evicted(sim) == victims


def test_a_budget_holds_across_plans_while_its_status_lags(sim):
    for node in sim.add_nodes(3, gpus=8):
        sim.start(f"web-{node}", [node], gpus=8)
    status = {"disruptionsAllowed": 1, "currentHealthy": 3}
    sim.put(DISRUPTION_BUDGET, "all", spec={"selector": {}}, status=status)
    sim.submit("a-pair", 2, gpus=8, priority=1)
    assert evicted(sim) == []
    for name in "bc":
        sim.submit(name, gpus=8, priority=1)
    assert len(evicted(sim)) == 1
    sim.patch(DISRUPTION_BUDGET, "all", status={"currentHealthy": 2})
    assert len(evicted(sim)) == 2


@pytest.mark.parametrize("restart", [False, True])
def test_freed_room_is_held_while_other_victims_linger(sim, restart):
    for node in sim.add_nodes(2, gpus=8):
        sim.start(f"low-{node}", [node], gpus=8)
    sim.submit("high", 2, gpus=8, priority=1)
    sim.run()
    sim.delete(POD, "low-n0-0")
    sim.submit("rival", gpus=1, priority=1)
    if restart:
        sim.restart()
    assert sim.run(5).keys() == {"low-n1-0"}
    assert sim.let_victims_go().keys() == {"high-0", "high-1"}
    assert len(sim.evicted) == 2


def test_room_that_is_coming_anyway_costs_no_eviction_unless_it_is_stuck(sim):
    sim.add_nodes(2, gpus=8)
    sim.start("low", ["n0"], gpus=8)
    sim.terminate(*sim.start("leaving", ["n1"], gpus=8))
    sim.submit("high", gpus=8, priority=1)
    assert evicted(sim) == []
    assert "nominatedNodeName" not in sim.get(POD, "high-0")["status"]
    assert evicted(sim, 120) == ["low-0"]


def test_a_plan_lapses_when_its_node_goes(sim):
    for node in sim.add_nodes(2, gpus=8):
        sim.start(node, [node], gpus=8)
    sim.submit("high", gpus=8, priority=1)
    assert evicted(sim) == ["n0-0"]
    sim.delete(NODE, "n0")
    assert evicted(sim) == ["n0-0", "n1-0"]
    assert sim.let_victims_go() == {"high-0": "n1"}


def test_quota_that_was_won_is_not_lost_to_the_victims_replacement(sim):
    sim.add_node("gpu", {"pool": "fast"}, gpus=8)
    sim.add_node("spare", gpus=8)
    sim.add_queue("q", capability=resources(gpus=8))
    sim.start("low", ["gpu"], gpus=8, queue="q")
    fast, asks = {"nodeSelector": {"pool": "fast"}}, {"minResources": {GPU: 8}}
    sim.submit("high", gpus=8, priority=1, queue="q", spec=fast, group=asks)
    assert evicted(sim) == ["low-0"]
    sim.add_pod("low-1", group="low", gpus=8)
    assert "low-1" not in sim.run(1)
    assert sim.let_victims_go() == {"high-0": "gpu"}


@pytest.mark.parametrize("deleted", [True, False])
def test_a_victims_quota_is_free_only_once_its_deletion_shows(sim, deleted):
    sim.add_nodes(2, gpus=8)
    sim.add_queue("q", capability=resources(gpus=8))
    sim.start("low", ["n0"], gpus=8, queue="q")
    sim.submit("high", gpus=4, priority=1, queue="q")
    sim.submit("bystander", gpus=4, priority=-1, queue="q")
    plans = [plan for _ in range(3) for plan in sim.scheduler.session(sim.now) if plan]
    (victim,) = (eviction for plan in plans for eviction in plan.evictions)
    assert not any(plan.binds for plan in plans)

    if deleted:
        sim.terminate("low-0")
    else:
        sim.cluster.eviction_failed(victim.pod, victim.uid)
    assert set(sim.run()) == {"low-0", *["high-0", "bystander-0"] * deleted}
    assert not sim.cluster.gangs.by_key["team/low"].queue.evicting


def test_a_gang_with_no_pods_yet_is_admitted_if_it_could_preempt(sim):
    sim.start("low", sim.add_nodes(1, gpus=8), gpus=8, group={"minResources": {GPU: 8}})
    for name, priority in (("peer", 0), ("high", 1)):
        sim.submit(name, 0, minimum=1, priority=priority, group={"minResources": {GPU: 8}})
    assert evicted(sim) == []
    assert [sim.gang(name).phase for name in ("peer", "high")] == ["Pending", "Inqueue"]


def test_surplus_pods_preempt_together(sim):
    sim.configure(config().replace("name: gang", "name: gang, enableJobStarving: false"))
    sim.add_nodes(1, gpus=4)
    sim.start("low", ["n0"] * 3, minimum=1, gpus=1)
    sim.submit("high", 3, minimum=1, gpus=1, priority=1)
    assert len(evicted(sim)) == 2
    sim.let_victims_go(recreate=True)
    assert len(sim.bound("high")) == 3


def test_a_pod_that_cannot_be_deleted_is_not_tried_again_at_once(sim):
    sim.start("low", sim.add_nodes(1, gpus=8), gpus=8)
    sim.submit("high", gpus=8, priority=1)
    (plan,) = filter(None, sim.scheduler.session(sim.now))
    sim.cluster.eviction_failed(*plan.evictions[0][:2])
    assert evicted(sim, 5) == evicted(sim, 590) == []
    assert evicted(sim, 5) == ["low-0"]


def test_a_stuck_pod_is_noticed_in_a_quiet_cluster(sim):
    sim.add_nodes(2, gpus=8)
    sim.start("low", ["n0"], gpus=8)
    sim.terminate(*sim.start("leaving", ["n1"], gpus=8))
    sim.submit("high", gpus=8, priority=1)
    for _ in range(4):
        assert evicted(sim, 2) == []
    assert evicted(sim, 120) == ["low-0"]


def test_pods_that_are_not_ready_do_not_stretch_a_budget(sim):
    for node in sim.add_nodes(4, gpus=8):
        sim.start(f"web-{node}", [node], gpus=8)
    status = {"disruptionsAllowed": 1, "currentHealthy": 2}
    sim.put(DISRUPTION_BUDGET, "all", spec={"selector": {}}, status=status)
    for name in "ab":
        sim.submit(name, gpus=8, priority=1)
    assert sum(len(plan.evictions) for plan in sim.scheduler.session(sim.now) if plan) == 1


def test_room_stays_held_when_a_nominated_pod_is_replaced(sim):
    for node in sim.add_nodes(2, gpus=8):
        sim.start(f"low-{node}", [node], gpus=8)
    sim.submit("high", 2, gpus=8, priority=1)
    sim.run()
    sim.delete(POD, "high-1")
    sim.add_pod("high-2", group="high", gpus=8)
    sim.run(2)
    sim.delete(POD, "low-n0-0")
    sim.submit("rival", gpus=1, priority=1)
    assert sim.run(2).keys() == {"low-n1-0"}


def test_victims_are_found_after_nodes_come_and_go(sim):
    sim.add_node("m", gpus=8)
    sim.start("low", ["z"], gpus=8)
    sim.start("top", ["m"], gpus=8, priority=9)
    sim.submit("high", gpus=8, priority=1)
    assert evicted(sim) == []
    sim.add_node("a", gpus=1)
    sim.add_node("z", gpus=8)
    assert evicted(sim) == ["low-0"]


def test_a_job_that_is_submitted_again_under_its_name_preempts_as_promptly_as_the_first_time():
    sim = Sim(config())
    sim.add_nodes(1, gpus=8)
    sim.start("low", ["n0"], gpus=8)
    for _ in range(6):
        (pod,) = sim.submit("urgent", gpus=8, priority=9)
        sim.run()
        assert pod in sim.let_victims_go(recreate=True)
        sim.run(900)
        sim.remove_pod(pod)
        sim.delete(POD_GROUP, "urgent")
        assert "low-0" in sim.run(900)
