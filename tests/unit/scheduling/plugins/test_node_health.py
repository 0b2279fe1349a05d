"""Faulty nodes are emptied, and are on probation once they are back."""

import time

import pytest

from tests.unit.support.fleet import lasting
from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, Sim
from tests.unit.support.topology import hard
from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.disruption_budget import DISRUPTION_BUDGET
from volcano_py.api.node import NODE
from volcano_py.api.outage import UNREACHABLE

DAY = 86400


def cluster(*plugins, nodes=4):
    sim = Sim(config(*plugins or ["node-health"]))
    sim.add_nodes(nodes, gpus=8)
    return sim


def messages(sim):
    return {eviction.message for plan in sim.plans for eviction in plan.evictions}


def test_only_the_member_on_a_faulty_node_moves_and_its_owner_is_told():
    sim = cluster()
    sim.start("train", ["n0", "n1"], gpus=8, annotations={keys.PREEMPTABLE: "false"})
    sim.run()
    sim.break_node("n0")
    sim.run()
    cause = "evicted since node n0 has the condition GpuMemWatch (DoubleBitError)"
    assert (sim.evicted, messages(sim)) == (["train-0"], {cause})
    assert [n.message for n in sim.plugin("node-health").evacuation.unreported] == [cause]
    assert sim.let_victims_go(recreate=True) == {"train-0": "n2", "train-1": "n1"}


def test_an_unfit_node_takes_no_accelerator_work_until_it_is_mended():
    sim = cluster(nodes=1)
    sim.break_node("n0", condition="KernelDeadlock")
    sim.add_pod("train", gpus=1, spec={"tolerations": [{"operator": "Exists"}]})
    sim.add_pod("logs", cpu=1)
    diagnostic = {"tolerations": [{"key": "volcano.sh/unfit", "operator": "Exists"}]}
    sim.add_pod("burn-in", gpus=1, owner=True, spec=diagnostic)
    assert sim.run().keys() == {"logs", "burn-in"}
    assert "1 unfit for accelerator work" in str(sim.refusal("train"))
    sim.mend_node("n0")
    assert "train" in sim.run()
    assert not sim.evicted


@pytest.mark.parametrize(
    ("key", "evicted"), [("example.com/bad-link", ["a-0"]), ("example.com/other", [])]
)
def test_a_listed_taint_is_a_fault_whatever_its_effect(key, evicted):
    sim = cluster(("node-health", "{node-health.taints: 'x, example.com/bad-link'}"))
    sim.start("a", ["n0"], gpus=8)
    sim.patch(NODE, "n0", spec={"taints": [{"key": key, "effect": "PreferNoSchedule"}]})
    sim.run()
    assert sim.evicted == evicted


def test_a_lost_gpu_is_a_fault_but_a_restart_of_the_device_plugin_is_not():
    sim = cluster()
    sim.start("a", ["n0", "n1"], gpus=8)
    sim.patch(NODE, "n0", status={"allocatable": {GPU: "7"}})
    sim.patch(NODE, "n1", status={"allocatable": {GPU: "0"}})
    sim.run()
    sim.run(30)
    sim.patch(NODE, "n1", status={"allocatable": {GPU: "8"}})
    sim.run()
    assert (sim.evicted, sim.scheduler.next_wakeup) == ([], sim.now + 30)
    sim.run(30)
    assert messages(sim) == {"evicted since node n0 offers 7 nvidia.com/gpu, where pods ran on 8"}
    sim.let_victims_go(recreate=True)
    assert list(sim.plugin("node-health").unfit) == ["n0"]


@pytest.mark.parametrize("signal", ["condition", "lost GPUs"])
def test_a_faulty_monitor_empties_no_more_than_the_cap(signal):
    sim = cluster(nodes=40)
    for number in range(40):
        sim.start(f"job{number}", [f"n{number}"], gpus=8)
        if signal == "condition":
            sim.break_node(f"n{number}")
        else:
            sim.patch(NODE, f"n{number}", status={"allocatable": {GPU: "0"}})
    for _ in range(3):
        sim.run(1000)
        sim.let_victims_go(recreate=True)
        sim.configure(config("node-health"))
    if signal == "condition":
        sim.restart()
        sim.run(100)
    assert len(sim.evicted) == 4


def test_pods_outlast_a_slow_upgrade_of_the_device_plugin_but_not_its_loss():
    sim = cluster()
    sim.start("a", ["n0", "n1"], gpus=8)
    for name in ("n0", "n1"):
        sim.patch(NODE, name, status={"allocatable": {GPU: "0"}})
    sim.run()
    sim.run(600)
    sim.patch(NODE, "n1", status={"allocatable": {GPU: "8"}})
    sim.run()
    assert (sim.evicted, sim.scheduler.next_wakeup) == ([], sim.now + 300)
    sim.run(300)
    assert sim.evicted == ["a-0"]


def test_faulty_nodes_without_accelerators_do_not_use_up_the_cap():
    sim = cluster()
    sim.start("a", ["n0"], gpus=8)
    for name in ("cpu0", "cpu1", "cpu2"):
        sim.add_node(name)
        sim.break_node(name, condition="ReadonlyFilesystem")
    sim.run(60)
    sim.break_node("n0")
    sim.run()
    assert sim.evicted == ["a-0"]


def test_replicas_leave_as_fast_as_their_budget_allows():
    sim = cluster("node-health", "pdb")
    for name in ("web-0", "web-1"):
        sim.add_pod(name, node="n0", gpus=1, labels={"app": "web"}, owner=True)
    selector = {"matchLabels": {"app": "web"}}
    status = {"disruptionsAllowed": 1, "currentHealthy": 2}
    sim.put(DISRUPTION_BUDGET, "web", spec={"selector": selector}, status=status)
    sim.break_node("n0")
    sim.run()
    sim.run(60)
    assert sim.evicted == ["web-0"]


def test_a_node_beyond_the_cap_is_the_last_choice():
    sim = cluster(("node-health", "{node-health.maxShare: 0, node-health.minCap: 0}"), nodes=2)
    sim.break_node("n0")
    sim.add_pod("first", gpus=8)
    sim.add_pod("second", gpus=8)
    assert sim.run() == {"first": "n1", "second": "n0"}


def test_a_budget_delays_the_eviction_and_a_pod_with_no_owner_stays():
    sim = cluster("node-health", "pdb")
    sim.start("served", ["n0"], gpus=4, labels={"app": "web"})
    sim.add_pod("bare", node="n0", gpus=4)
    selector = {"matchLabels": {"app": "web"}}
    sim.put(DISRUPTION_BUDGET, "web", spec={"selector": selector}, status={"disruptionsAllowed": 0})
    sim.break_node("n0")
    sim.run()
    assert not sim.evicted
    sim.delete(DISRUPTION_BUDGET, "web")
    sim.run(30)
    assert sim.evicted == ["served-0"]


def on_probation(*names, plugins=()):
    sim = cluster(("probation", "{probation.minAccelerators: 16}"), "node-health", *plugins)
    for name in names:
        sim.break_node(name)
        sim.run(60)
        sim.mend_node(name)
        sim.run(3600)
    return sim


def save(sim):
    for name, value in sim.plugin("probation").unsaved().items():
        sim.annotate_node(name, keys.REPAIRED_AT, value)
    sim.run()
    assert not sim.plugin("probation").unsaved()


def nodes_of(sim, name, size, **options):
    sim.submit(name, size, gpus=8, **options)
    sim.run()
    return set(sim.bound(name).values())


def test_a_large_gang_takes_proven_nodes_and_then_the_one_repaired_longest_ago():
    assert nodes_of(on_probation("n1", "n0"), "large", 2) == {"n2", "n3"}
    assert nodes_of(on_probation("n1", "n0"), "large", 3) == {"n1", "n2", "n3"}


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize("group", [{}, {"networkTopology": hard(1)}], ids=["anywhere", "in a rack"])
def test_probation_counts_in_the_choice_of_a_domain_and_of_reserved_room(group, waits):
    reservation = "reservation", "{reservation.waitSeconds: 60}"
    sim = on_probation("n0", plugins=[reservation, "network-topology-aware"])
    sim.add_hypernode("rack0", 1, ["n0", "n1"])
    sim.add_hypernode("rack1", 1, ["n2", "n3"])
    earlier = sim.start("earlier", ["n0", "n1", "n2", "n3"], gpus=8) if waits else []
    sim.submit("large", 2, gpus=8, group=group)
    sim.run(120)
    assert bool(sim.cluster.holds.by_gang) == waits
    sim.finish(*earlier)
    sim.run()
    nodes = set(sim.bound("large").values())
    assert len(nodes) == 2
    assert "n0" not in nodes


def test_small_and_short_work_go_to_nodes_on_probation():
    assert nodes_of(on_probation("n3"), "small", 1) == {"n3"}
    assert nodes_of(on_probation("n2", "n3"), "short", 2, annotations=lasting("1h")) == {"n2", "n3"}


def test_probation_survives_a_restart_and_ends_after_30_days():
    sim = on_probation("n0")
    save(sim)
    sim.restart()
    sim.run(29 * DAY)
    assert nodes_of(sim, "early", 2) == {"n1", "n2"}
    sim.finish("early-0", "early-1")
    sim.run(DAY)
    assert nodes_of(sim, "late", 2) == {"n0", "n1"}


@pytest.mark.parametrize("meanwhile", ["the scheduler is down", "the node is replaced"])
def test_a_repair_counts_though_nobody_saw_it_end(meanwhile):
    sim = on_probation()
    sim.patch(NODE, "n0", spec={"taints": [{"key": UNREACHABLE, "effect": "NoExecute"}]})
    sim.run()
    save(sim)
    if meanwhile == "the scheduler is down":
        sim.patch(NODE, "n0", spec={"taints": []})
        sim.restart()
    else:
        sim.delete(NODE, "n0")
        sim.run(DAY)
        sim.add_node("n0", gpus=8)
    sim.run(100)
    assert sim.plugin("probation").unsaved() == {"n0": rfc3339(sim.now)}


def test_removing_the_annotation_ends_a_probation():
    sim = on_probation("n0")
    save(sim)
    sim.annotate_node("n0", keys.REPAIRED_AT, None)
    assert nodes_of(sim, "large", 2) == {"n0", "n1"}


def test_a_repair_time_without_a_zone_is_utc_wherever_the_scheduler_runs(monkeypatch):
    sim = on_probation()
    sim.annotate_node("n0", keys.REPAIRED_AT, rfc3339(sim.now).removesuffix("Z"))
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        sim.run()
    time.tzset()
    assert sim.plugin("probation").repaired == {"n0": sim.now}
