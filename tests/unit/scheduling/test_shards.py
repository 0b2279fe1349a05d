"""The batch scheduler's core inside a shard, a node selector, or a share of the queues."""

import pytest

from tests.unit.support.sim import GPU, Sim
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.cluster.audit import drifts
from volcano_py.scheduling.config import DEFAULT_CONFIG
from volcano_py.scheduling.shard_demand import shard_demand

EVICTING = DEFAULT_CONFIG.replace("backfill", "backfill, preempt, reclaim")


def set_shard(sim, *nodes, queues=None, soft=False):
    sim.scheduler.set_shard(frozenset(nodes), queues and frozenset(queues), soft=soft)


def demand_of(sim, closed=(), after=-1):
    steps = shard_demand(sim.scheduler, sim.now, lambda since: set(closed if since > after else ()))
    try:
        while True:
            assert next(steps) is None
    except StopIteration as end:
        assert not list(drifts(sim.cluster))
        return end.value


def test_hard_mode_uses_the_shard_alone_and_soft_mode_uses_it_first():
    sim = Sim()
    sim.add_nodes(2, gpus=2)
    set_shard(sim, "n1")
    for name in "abc":
        sim.add_pod(name, gpus=1)
    assert sim.run() == {"a": "n1", "b": "n1"}
    assert "1 outside the scheduler's shard" in str(sim.refusal("c"))

    sim.finish("a")
    set_shard(sim, "n1", soft=True)
    sim.add_pod("d", gpus=1)
    assert sorted(sim.run()[name] for name in "cd") == ["n0", "n1"]


def test_a_node_selector_takes_the_nodes_that_match_any_pair():
    sim = Sim()
    sim.scheduler.set_node_selector((("pool", "a"), ("zone", "z")))
    for name, labels in ("a", {"pool": "a"}), ("b", {"pool": "b"}), ("z", {"zone": "z"}):
        sim.add_node(name, labels, gpus=1)
        sim.add_pod(f"for-{name}", gpus=1)
    assert sorted(sim.run().values()) == ["a", "z"]


def test_an_instance_admits_groups_without_pods_and_leaves_alone_those_of_others():
    sim = Sim()
    sim.scheduler.set_node_selector((("pool", "a"),))
    sim.add_node("a", {"pool": "a"})
    sim.add_group("empty", 1)
    sim.add_gang("theirs", 1, cpu=1, foreign=True)
    sim.run()
    assert sim.get(POD_GROUP, "empty")["status"]["phase"] == "Inqueue"
    assert not sim.cluster.ownership.reports_on(sim.gang("theirs"))

    sim.add_pod("at-last", group="empty", cpu=1)
    assert "at-last" in sim.run()


def test_shard_demand_names_few_nodes_that_would_do_and_changes_nothing():
    sim = Sim()
    sim.add_node("own", gpus=8)
    sim.add_node("no-gpus")
    sim.add_node("tainted", gpus=8, spec={"taints": [{"key": "k", "effect": "NoSchedule"}]})
    sim.add_nodes(4, gpus=8)
    sim.add_pod("resident", gpus=4, node="n1", foreign=True)
    set_shard(sim, "own")
    sim.add_gang("train", 12, gpus=1)
    sim.add_pod("nowhere", gpus=9)
    assert set(sim.run()) == {"resident"}
    refusal = sim.refusal("train-0")

    found = demand_of(sim, closed={"n0"})
    assert (found.nodes, found.waiting[GPU]) == ({"own", "n2"}, 21)
    assert sim.refusal("train-0") is refusal
    assert not sim.scheduler.unfinished


def test_a_pod_that_fits_nowhere_does_not_lend_its_age_to_younger_work():
    sim = Sim()
    sim.add_nodes(3, gpus=8)
    set_shard(sim)
    sim.add_pod("too-large", gpus=9)
    sim.run()
    sim.now += 100
    sim.add_pod("young", gpus=8)
    sim.run()
    found = demand_of(sim, closed={"n0", "n1"}, after=sim.now - 50)
    assert found.since == pytest.approx(sim.now, abs=10)
    assert found.nodes == {"n2"}


def test_work_that_waits_for_quota_asks_for_no_nodes():
    sim = Sim()
    sim.add_nodes(3, gpus=8)
    sim.add_queue("small", capability={GPU: "16"})
    set_shard(sim, "n0")
    sim.add_gang("elastic", 3, minimum=1, queue="small", gpus=8)
    sim.run()
    assert demand_of(sim).nodes == {"n1"}


def test_a_gang_larger_than_the_shard_asks_even_for_busy_nodes():
    sim = Sim()
    for node in sim.add_nodes(4, gpus=8):
        sim.add_pod(f"on-{node}", gpus=1, node=node, foreign=True)
    set_shard(sim, "n3")
    sim.add_gang("large", 3, gpus=8)
    sim.run()
    assert demand_of(sim).nodes == {"n0", "n1", "n3"}
    assert not demand_of(sim, closed={"n0", "n1"}).nodes


def test_replicas_divide_whole_top_level_queues_unless_root_has_a_capability():
    sim = Sim()
    for number in range(12):
        sim.add_queue(f"top{number}")
        sim.add_queue(f"leaf{number}", parent=f"top{number}")
    sim.run()
    of_a, of_b = (sim.cluster.ownership.share_of(name, "ab") for name in "ab")
    assert of_a and of_b and len(of_a) + len(of_b) == len(of_a | of_b) == 26
    assert all((f"top{n}" in of_a) == (f"leaf{n}" in of_a) for n in range(12))

    sim.patch(QUEUE, "root", spec={"capability": {GPU: "8"}})
    sim.run()
    assert [len(sim.cluster.ownership.share_of(name, "ab")) for name in "ab"] == [26, 0]


def test_a_replica_counts_the_gangs_of_other_queues_but_serves_them_only_once_they_are_its_own():
    sim = Sim()
    sim.add_nodes(1, gpus=8)
    sim.add_queue("theirs")
    set_shard(sim, "n0", queues={"default"})
    sim.add_gang("ours", 2, gpus=1)
    sim.add_gang("other", 2, gpus=1, queue="theirs")
    assert set(sim.run()) == {"ours-0", "ours-1"}
    assert sim.gang("other").queue.demand[GPU] == 2
    assert not sim.cluster.ownership.reports_on(sim.gang("other"))

    set_shard(sim, "n0", queues={"default", "theirs"})
    assert len(sim.run()) == 4


def test_a_replica_reclaims_only_inside_its_shard_and_so_first_asks_for_the_victims_node():
    sim = Sim(EVICTING)
    sim.add_queue("theirs")
    for node in sim.add_nodes(2, gpus=8):
        sim.add_pod(f"on-{node}", gpus=8, node=node, queue="theirs", owner=True)
    set_shard(sim, queues={"default"})
    sim.add_gang("entitled", 1, gpus=8)
    sim.run(seconds=2)
    assert not sim.evicted
    assert demand_of(sim, closed={"n0"}).nodes == {"n1"}

    set_shard(sim, "n1", queues={"default"})
    sim.run(seconds=2)
    assert sim.evicted == ["on-n1"]
