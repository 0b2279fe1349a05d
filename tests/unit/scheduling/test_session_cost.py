"""A session costs what has changed, whatever waits, and pauses often. Work is counted in calls."""

from functools import partial

import pytest

from benchmarks.rig.untidy_cluster import UntidyCluster
from benchmarks.untidy import Core, changes
from tests.storage_manifests import RWX, mounting
from tests.unit.support.history import PRESET
from tests.unit.support.sim import GPU, Sim
from tests.unit.support.work import counting, next_session
from volcano_py.api.node import NODE
from volcano_py.sandbox import devices
from volcano_py.testing import NAMESPACE

MOST_CALLS_IN_A_STEP = 100_000
"""About 30 ms."""
APART = {
    "affinity": {
        "podAntiAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {
                    "topologyKey": "kubernetes.io/hostname",
                    "labelSelector": {"matchLabels": {"job": "u"}},
                }
            ]
        }
    }
}
_PORT = {"ports": [{"hostPort": 29500}], "resources": {"requests": {GPU: "4"}}}
ON_A_PORT = {"containers": [{"name": "main", **_PORT}]}


def _cost_of_each_change(*, backlog):
    world = UntidyCluster(100)
    core, costs = Core(world, PRESET, backlog=backlog), {}
    with counting() as work:
        core.meter, core.longest_step = lambda: work.calls, 0
        for name, change in changes(world, core).items():
            for _ in range(4):
                core.now += 1
                change()
                costs[name] = costs.get(name, 0) + core.work()
    return costs, core.longest_step


def test_an_unrelated_change_costs_little_more_with_a_backlog_than_without():
    full, longest_step = _cost_of_each_change(backlog=True)
    empty, _ = _cost_of_each_change(backlog=False)
    assert {name: cost / empty[name] for name, cost in full.items() if cost > 3 * empty[name]} == {}
    assert longest_step < MOST_CALLS_IN_A_STEP


def _full_cluster(nodes):
    sim = Sim(PRESET)
    for node in sim.add_nodes(nodes, gpus=8):
        for number in range(8):
            sim.add_pod(f"{node}-{number}", node=node, gpus=1, cpu=1 + number % 5, owner=True)
    sim.run()
    return sim


def _after(change, sim):
    sim.now += 2
    change(sim)
    work = next_session(sim)
    assert not sim.scheduler.unfinished
    return work


def _relabel(sim):
    sim.patch(NODE, "n0", metadata={"labels": {"checked": str(sim.now)}})


def _land_a_stranger(sim):
    sim.add_pod(f"cron-{sim.now}", namespace="kube-system", node="n0", foreign=True, cpu="10m")


@pytest.mark.parametrize("change", [_relabel, _land_a_stranger])
@pytest.mark.parametrize("rule", [APART, ON_A_PORT], ids=["anti-affinity", "host port"])
def test_a_gang_that_no_eviction_can_help_is_not_planned_again(rule, change):
    sim = _full_cluster(16)
    alone = _after(change, sim)
    sim.add_gang("u", 17, priority=100, gpus=4, labels={"job": "u"}, spec=rule)
    assert next_session(sim).longest_step < MOST_CALLS_IN_A_STEP
    sim.run(2)
    assert not sim.evicted
    assert _after(change, sim).calls < 3 * alone.calls


def _end_a_pod(sim, **pod):
    sim.add_pod("cron", node="n0", cpu="10m", **{"foreign": True} | pod)
    sim.run()
    sim.now += 2
    sim.remove_pod("cron")


def test_a_pod_that_ends_wakes_no_size_that_it_cannot_help():
    sim = _full_cluster(4)
    alone = _after(_end_a_pod, sim)
    for number in range(300):
        sim.add_pod(f"waits-{number}", cpu=f"{1000 + number}m", gpus=8)
    sim.run()
    assert _after(_end_a_pod, sim).calls < 3 * alone.calls


def test_gangs_with_volumes_that_wait_for_gpus_sleep_while_other_pods_with_volumes_end():
    sim = _full_cluster(4)
    sim.add_bound("logs", mode=RWX)
    end_a_pod = partial(_end_a_pod, spec=mounting("logs"))
    alone = _after(end_a_pod, sim)
    for number in range(100):
        sim.add_bound(f"data-{number}", mode=RWX)
        sim.add_gang(f"waits-{number}", 2, gpus=4, spec=mounting(f"data-{number}"))
    sim.run()
    sim.run(120)
    assert _after(end_a_pod, sim).calls < 3 * alone.calls


@pytest.mark.parametrize("foreign", [True, False])
def test_pods_that_wait_for_devices_sleep_while_pods_without_any_end(foreign):
    sim = Sim(PRESET)
    sim.add(devices.device_class())
    sim.add_gpu_nodes(2, 1)
    for number in range(2):
        sim.add_claiming_pod(f"runs-{number}")
    assert len(sim.run()) == 2
    end_a_pod = partial(_end_a_pod, foreign=foreign)
    alone = _after(end_a_pod, sim)
    for number in range(100):
        sim.add_claiming_pod(f"waits-{number}")
    sim.run()
    sim.run(120)
    assert _after(end_a_pod, sim).calls < 3 * alone.calls
    sim.remove("runs-0")
    assert sum(name.startswith("waits") for name in sim.run()) == 1


def test_new_devices_wake_only_the_gangs_that_claim_some():
    sim = Sim(PRESET)
    sim.add(devices.device_class())
    (node,) = sim.add_gpu_nodes(1, 1)
    for number in range(2):
        sim.add_claiming_pod(f"claims-{number}")
    for number in range(20):
        sim.add_pod(f"plain-{number}", cpu=1000 + number)
    assert len(sim.run()) == 1
    sim.add(devices.gpu_slice(node, 2))
    sim.scheduler.open(sim.now)
    assert [gang.title for gang in sim.cluster.scheduling_queue.active] == [f"{NAMESPACE}/claims-1"]
    assert len(sim.run()) == 2
