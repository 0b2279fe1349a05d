"""Pods take a whole node. The binary tree has racks s0-s3, spines s4 and s5, and s6 on top."""

import pytest

from tests.unit.support.sim import GPU, OWNER, topology_sim
from tests.unit.support.topology import NO_PLUGINS, PACKING, SOFT, hard, partition_policy
from volcano_py.api import keys
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cluster.refusal import Cause
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.placement.gang import candidate_domains, place_minimum

BINARY, TWO_RACKS = (2, 2, 2), (4, 2)


@pytest.fixture(params=[PACKING, NO_PLUGINS], ids=["with the plugin", "with no plugins"])
def sim(request):
    return topology_sim(request.param)


@pytest.mark.parametrize(("size", "domain"), [(2, "s0"), (3, "s4"), (4, "s4"), (5, "s6")])
@pytest.mark.parametrize("topology", [hard(3), SOFT, {"mode": "hard"}])
def test_a_gang_takes_the_lowest_tier_that_holds_it(sim, topology, size, domain):
    sim.add_tree(*BINARY)
    sim.add_job("job", size, topology)
    assert len(sim.run()) == size
    assert sim.domain_of("job") == domain


def test_a_gang_of_four_fills_the_one_free_spine(sim):
    sim.add_tree(*BINARY)
    sim.fill("node0")
    sim.add_job("job", 4, hard(2))
    sim.run()
    assert (len(sim.bound("job")), sim.domain_of("job")) == (4, "s5")


@pytest.mark.parametrize("topology", [hard(2), {"highestTierName": "level2"}])
def test_a_hard_limit_keeps_a_larger_gang_pending_with_numbers(sim, topology):
    sim.add_tree(*BINARY)
    sim.fill("node0")
    sim.add_job("job", 5, topology)
    assert not sim.run().keys() - {"on-node0"}
    assert str(sim.refusal("job-0")) == (
        "must fit in one tier-2 HyperNode, and s5 is closest: "
        "needs 20 cpu, hypernode/s5 has 16 left"
    )
    assert not sim.refusal("job-0").eviction_helps


def test_free_gpus_in_different_racks_do_not_add_up_until_one_rack_has_them(sim):
    sim.add_tree(*TWO_RACKS, gpus=4)
    sim.fill("node0", "node1", "node4", gpus=4)
    sim.add_job("job", 4, hard(1), gpus=4)
    sim.run()
    refusal = sim.refusal("job-0")
    assert (refusal.scope, refusal.resource) == ("hypernode/s1", GPU)
    assert (refusal.needed, refusal.available, refusal.eviction_helps) == (16, 12, True)
    sim.delete(POD, "on-node4")
    sim.run()
    assert sim.domain_of("job") == "s1"


def test_room_that_is_scattered_over_a_racks_nodes_is_named_as_the_cause(sim):
    sim.add_tree(*TWO_RACKS)
    sim.fill(*(f"node{n}" for n in range(1, 8)), cpu=1)
    sim.add_job("job", 2, hard(1))
    sim.run()
    assert str(sim.refusal("job-0")) == (
        "must fit in one tier-1 HyperNode, and s0 is closest: "
        "only 1 of the 2 pods needed fit; 1/4 nodes are available: 3 short of cpu"
    )


def test_replicas_beyond_the_limit_wait_although_nodes_are_idle(sim):
    sim.add_tree(*TWO_RACKS)
    sim.add_job("job", 8, hard(1), minimum=4)
    assert set(sim.run()) == {f"job-{index}" for index in range(4)}
    assert sim.domain_of("job") == "s0"
    assert "s0 is closest" in str(sim.refusal("job-4"))


@pytest.mark.parametrize("minimum", [0, 1, 2])
def test_a_domain_that_holds_every_replica_beats_a_fuller_one(sim, minimum):
    sim.add_tree(*TWO_RACKS)
    sim.fill("node0", "node1")
    sim.add_job("job", 4, hard(1), minimum=minimum)
    sim.run()
    assert len(sim.bound("job")) == 4


def test_a_controllers_gang_chooses_its_domain_once_its_pods_stop_coming(sim):
    sim.add_tree(*TWO_RACKS)
    sim.fill("node0", "node1")
    spec = {"minMember": 2, "networkTopology": hard(1)}
    sim.put(POD_GROUP, "job", metadata={"ownerReferences": [OWNER | {"uid": "o"}]}, spec=spec)
    for index in range(4):
        sim.add_member("job", index)
        sim.run(0.9)
        assert not sim.bound("job")
    sim.run(1)
    assert len(sim.bound("job")) == 4
    sim.delete(POD, "job-3")
    sim.run()
    sim.add_member("job", 3)
    assert "job-3" in sim.run(), "a replacement does not wait"


def test_the_minimum_starts_under_an_ancestor_that_holds_the_rest(sim):
    sim.add_tree(*BINARY)
    sim.fill("node2")
    sim.add_job("job", 4, hard(2), minimum=2)
    sim.run()
    assert len(sim.bound("job")) == 4


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("topology", [hard(1), hard(3), SOFT])
def test_a_replacement_returns_to_its_domain(sim, topology, restart):
    sim.add_tree(*BINARY)
    sim.fill("node0", "node2", "node4")
    sim.add_job("job", 2, topology)
    sim.run()
    sim.delete(POD, "job-1")
    sim.add_member("job", 1)
    if restart:
        sim.restart()
    sim.run()
    assert sim.domain_of("job") == "s3"


def test_a_gang_whose_rack_lost_a_node_is_released_and_starts_in_another(sim):
    sim.add_tree(2, 2)
    sim.add_job("job", 2, hard(1))
    sim.delete(NODE, sim.run()["job-1"])
    sim.delete(POD, "job-1")
    sim.add_member("job", 1)
    assert set(sim.run()) == {"job-0"}
    sim.run(301)
    assert sim.evicted == ["job-0"]
    sim.add_member("job", 0)
    sim.run()
    assert sim.domain_of("job") == "s1"


def test_a_broken_gang_holds_room_only_in_its_own_domain(sim):
    sim.add_tree(3, 2)
    sim.add_group("job", 3, networkTopology=hard(1))
    sim.add_member("job", 0, node="node3")
    sim.fill("node4")
    sim.add_member("job", 1)
    sim.add_member("job", 2)
    sim.run()
    assert [seat.node for seat in sim.cluster.holds.by_gang[sim.gang("job")].seats] == ["node5"]


def test_pods_that_request_nothing_obey_the_limit_too(sim):
    sim.add_tree(2, 2, pods=1)
    sim.add_job("job", 4, hard(1), minimum=1, cpu=None)
    assert len(sim.run()) == 2


@pytest.mark.parametrize(("mode", "placed"), [("hard", 2), ("soft", 3)])
def test_plain_pods_take_their_constraint_from_annotations(sim, mode, placed):
    sim.add_tree(2, 2)
    owner = {"apiVersion": "x/v1", "kind": "X", "name": "x", "uid": "x", "controller": True}
    notes = {keys.TOPOLOGY_MODE: mode, keys.TOPOLOGY_HIGHEST_TIER: "1"}
    for index in range(3):
        sim.add_pod(f"web-{index}", owner=owner, annotations=notes, cpu=4)
    sim.run()
    assert len(sim.run(1)) == placed
    assert sim.domain_of("web", [0, 1]) == "s0"


def test_without_hypernodes_soft_gangs_run_and_hard_ones_wait_for_the_first(sim):
    nodes = sim.add_nodes(4, cpu=4)
    sim.add_job("soft", 2, SOFT)
    sim.add_job("hard", 2, hard(1))
    assert set(sim.run()) == {"soft-0", "soft-1"}
    assert "the cluster has none" in str(sim.refusal("hard-0"))
    sim.add_hypernode("supernode", 1, nodes)
    assert len(sim.run()) == 4


def test_an_unknown_tier_name_waits_and_asks_for_no_nodes(sim):
    sim.add_tree(2, 2)
    sim.add_job("job", 1, {"highestTierName": "rack"})
    sim.add_job("parts", 1, partitions=partition_policy(1, {"highestTierName": "rack"}))
    assert not sim.run()
    for pod in ("job-0", "parts-0"):
        assert sim.refusal(pod).cause is Cause.UNSUPPORTED
        assert "'rack' (known: level1, level2)" in str(sim.refusal(pod))
    sim.patch(HYPER_NODE, "s0", spec={"tierName": "rack"})
    assert len(sim.run()) == 2


def test_a_deleted_hypernode_does_not_lift_the_limit_of_the_gang_in_it(sim):
    sim.add_tree(2, 2)
    sim.add_job("job", 1, hard(1))
    sim.run()
    sim.delete(HYPER_NODE, "s0")
    sim.add_member("job", 1)
    assert set(sim.run()) == {"job-0"}
    assert "none holds the pods already placed" in str(sim.refusal("job-1"))


def test_a_second_parent_stops_only_the_gang_that_needs_the_contested_rack(sim):
    sim.checks_limits = False
    sim.add_tree(*BINARY)
    sim.add_hypernode("intruder", 2, children=["s0"])
    sim.add_job("first", 4, hard(2))
    sim.add_job("second", 4, hard(2))
    sim.add_job("small", 1, hard(1))
    sim.run()
    assert (sim.domain_of("first"), len(sim.bound("small"))) == ("s5", 1)
    assert "HyperNode intruder and 2 more are not ready" in str(sim.refusal("second-0"))
    sim.delete(HYPER_NODE, "intruder")
    sim.delete(POD, "small-0")
    assert len(sim.run()) == 8


def test_a_gang_over_its_queues_capability_is_told_so_and_not_about_racks(sim):
    sim.add_tree(*TWO_RACKS)
    sim.add_queue("default", capability={"cpu": "8"})
    sim.add_job("job", 4, hard(1))
    sim.run()
    assert sim.refusal("job-0").cause is Cause.QUOTA


def test_candidate_domains_ignore_load_and_each_confines_the_placement(sim):
    sim.add_tree(*BINARY)
    sim.fill("node0", "node1")
    sim.delete(NODE, "node7")
    for name, topology in (("hard", hard(2)), ("soft", SOFT), ("plain", None)):
        sim.add_job(name, 2, topology)
    cluster, scheduler = sim.cluster, sim.scheduler
    cluster.settle(sim.now)
    session = scheduler.open(sim.now)
    for plugin in scheduler.policy.plugins.values():
        plugin.open_session(sim.now)

    def outcomes(name):
        gang, found = sim.gang(name), []
        with Trial(cluster) as trial:
            placement = session.placement(trial, gang, borrowing=True)
            for rows in candidate_domains(placement, session.placeable(gang)):
                list(place_minimum(placement, session.placeable(gang), rows))
                taken = "".join(sorted(pod.node[-1] for pod in trial.placed))
                found.append((None if rows is None else "".join(map(str, rows)), taken))
                trial.roll_back(0)
        return found

    limited = [("23", "23"), ("45", "45"), ("01", ""), ("0123", "23"), ("456", "45")]
    assert outcomes("hard") == limited
    assert outcomes("soft") == [*limited, (None, "23")]
    assert [rows for rows, _ in outcomes("plain")] == [None]


@pytest.mark.parametrize("minimum", [0, 1, 2])
def test_preemption_evicts_only_in_the_rack_that_the_gang_will_use(minimum):
    text = PACKING.replace("allocate,", "allocate, preempt,")
    sim = topology_sim(text.replace("name: gang", "{name: gang, enableJobStarving: false}"))
    sim.add_tree(2, 2)
    for number in range(4):
        sim.add_pod(f"low-{number}", node=f"node{number}", cpu=4, owner=True)
    sim.put(PRIORITY_CLASS, "high", value=100)
    sim.add_group("job", minimum, networkTopology=hard(1), priorityClassName="high")
    for index in range(4):
        sim.add_member("job", index)
    for _ in range(3):
        sim.run()
        for victim in sim.pods().keys() & sim.evicted:
            sim.delete(POD, victim)
    assert (len(sim.evicted), len(sim.bound("job"))) == (2, 2)
