"""A new config or shard gives away no held room, and a shard asks only for nodes it can use."""

import pytest

from tests.unit.scheduling.test_shards import demand_of
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api.disruption_budget import DISRUPTION_BUDGET

RESERVING = config(("reservation", "{reservation.waitSeconds: 60}"))


def shard(sim, *nodes):
    sim.scheduler.set_shard(frozenset(nodes), None, soft=False)


@pytest.mark.parametrize(
    "disturb",
    [
        lambda sim, step: sim.configure(RESERVING),
        lambda sim, step: sim.configure(RESERVING.replace("60", f"{30 + step}")),
        lambda sim, step: shard(sim, "n0", f"unrelated-{step}"),
    ],
)
def test_reserved_room_outlasts_a_change_just_as_room_is_freed(disturb):
    sim = Sim(RESERVING)
    sim.add_nodes(1, gpus=4)
    for number in range(4):
        sim.start(f"old{number}", ["n0"], gpus=1)
    sim.submit("large", gpus=4)
    sim.run()
    sim.run(61)
    for step in range(4):
        sim.submit(f"small{step}", gpus=1)
        sim.finish(f"old{step}-0")
        disturb(sim, step)
        sim.run(1)
    assert sim.bound("large") == {"large-0": "n0"}


def test_reserved_room_is_given_up_with_its_plugin():
    sim = Sim(RESERVING)
    sim.add_nodes(1, gpus=4)
    sim.start("old", ["n0"], gpus=1)
    sim.submit("large", gpus=4)
    sim.run(61)
    sim.submit("small", gpus=1)
    assert "small-0" not in sim.run()
    sim.configure(config())
    assert "small-0" in sim.run()


def test_a_reload_keeps_the_back_off_of_a_gang_that_evicts_in_circles():
    sim = Sim(config())
    sim.add_nodes(1, gpus=8)
    backoff = sim.scheduler.open(sim.now).backoff
    for _ in range(3):
        backoff.evicting.note_eviction(
            "team/urgent", frozenset(["team/low"]), sim.now, started=False
        )
        backoff.evicting.note_eviction(
            "team/low", frozenset(["team/urgent"]), sim.now, started=False
        )
    sim.configure(config())
    sim.start("low", ["n0"], gpus=8)
    sim.submit("urgent", priority=9, gpus=8)
    sim.run(3000)
    assert not sim.evicted
    sim.run(600)
    assert sim.evicted == ["low-0"]


@pytest.mark.parametrize(
    ("shield", "nodes"), [("", {"n1"}), ("lost work", {"n0"}), ("budget", {"n0"})]
)
def test_a_shard_asks_for_no_node_that_it_may_not_clear(shield, nodes):
    limit = "{maxLostHours: 1}" if shield == "lost work" else "{}"
    sim = Sim(config("pdb", arguments=limit))
    sim.add_nodes(2, gpus=8)
    shard(sim, "n0")
    sim.start("peer", ["n0"], priority=9, gpus=8)
    sim.start("low", ["n1"], gpus=8, age=3600, labels={"app": "low"})
    if shield == "budget":
        sim.put(DISRUPTION_BUDGET, "low", spec={"selector": {"matchLabels": {"app": "low"}}})
    sim.submit("urgent", priority=9, gpus=8)
    sim.run()
    assert demand_of(sim).nodes == nodes


def test_a_pod_that_anti_affinity_bars_hides_no_other_from_the_shards_demand():
    sim = Sim(config(actions="").replace("enqueue, ", ""))
    sim.add_nodes(2, gpus=8)
    shard(sim, "n0")
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "x"}}}
    repels = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    sim.add_pod("full", node="n0", foreign=True, gpus=8)
    sim.add_pod("repels", node="n1", foreign=True, spec={"affinity": repels})
    sim.add_pod("barred", labels={"app": "x"}, gpus=8)
    sim.add_pod("free", gpus=8)
    sim.run()
    assert "n1" in demand_of(sim).nodes
