"""A session costs what has changed, whatever waits, and pauses often. Work is counted in calls."""

import pytest

from benchmarks.rig.untidy_cluster import UntidyCluster
from benchmarks.untidy import Core, changes
from tests.unit.support.history import PRESET
from tests.unit.support.sim import GPU, Sim
from tests.unit.support.work import counting, next_session
from volcano_py.api.node import NODE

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


def test_a_pod_that_ends_wakes_no_size_that_it_cannot_help():
    def end_a_pod(sim):
        sim.add_pod("cron", node="n0", foreign=True, cpu="10m")
        sim.run()
        sim.remove_pod("cron")

    sim = _full_cluster(4)
    alone = _after(end_a_pod, sim)
    for number in range(300):
        sim.add_pod(f"waits-{number}", cpu=f"{1000 + number}m", gpus=8)
    sim.run()
    assert _after(end_a_pod, sim).calls < 3 * alone.calls
