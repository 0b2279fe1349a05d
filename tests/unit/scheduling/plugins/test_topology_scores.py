"""The plugin network-topology-aware. Its weight is 10 here, so a full score is 1,000."""

import numpy as np
import pytest

from tests.unit.support.sim import topology_sim
from tests.unit.support.topology import PACKING, SOFT, hard, partition_policy
from volcano_py.errors import UserError
from volcano_py.scheduling.config import parse_config


def scores(sim, pod):
    sim.cluster.settle(sim.now)
    plugin = sim.scheduler.policy.plugins["network-topology-aware"]
    given = plugin.score_by_neighbours(sim.cluster.pods[f"team/{pod}"], np.zeros(8))
    return None if given is None else given.round().tolist()


def half_used_binary_tree(config=PACKING):
    sim = topology_sim(config)
    sim.add_tree(2, 2, 2)
    sim.fill("node0", "node2", "node4")
    sim.add_job("job", 2)
    return sim


def test_closeness_falls_with_each_tier_between_a_node_and_the_gang():
    sim = topology_sim()
    sim.add_tree(2, 2, 2)
    sim.add_job("job", 1, SOFT)
    assert scores(sim, "job-0") == [0] * 8
    sim.add_member("job", 1, node="node0")
    assert scores(sim, "job-0") == [2000, 2000, 667, 667, 333, 333, 333, 333]


def test_a_gang_that_needs_a_spine_uses_as_few_racks_as_it_can():
    sim = topology_sim()
    sim.add_tree(3, 4)
    sim.add_job("job", 6, hard(2))
    racks = {sim.covering([node])[1] for node in sim.run().values()}
    assert len(racks) == 2


@pytest.mark.parametrize("used", ["s0", "s1"])
def test_partitions_fill_the_rack_in_use_and_leave_the_other_empty(used):
    sim = topology_sim()
    sim.add_tree(12, 2)
    sim.fill(*sorted(sim.nodes_under(used))[:4])
    sim.add_job("job", 8, partitions=partition_policy(4, hard(1)))
    sim.run()
    assert sim.domain_of("job", range(8)) == used


def test_ordinary_pods_fill_the_gaps_in_the_fullest_domains():
    sim = half_used_binary_tree()
    assert scores(sim, "job-0")[1::2] == [737, 737, 669, 500]
    sim.run()
    assert set(sim.bound("job").values()) == {"node1", "node3"}


def test_the_second_ordinary_pod_follows_the_first_into_its_rack():
    sim = topology_sim()
    for number in range(8):
        sim.add_node(f"node{number}", cpu=4)
    sim.add_hypernode("even", 1, [f"node{number}" for number in range(0, 8, 2)])
    sim.add_hypernode("odd", 1, [f"node{number}" for number in range(1, 8, 2)])
    sim.add_job("job", 2)
    sim.run()
    assert sim.domain_of("job") == "even"


def test_a_node_outside_every_hypernode_is_not_the_favourite():
    sim = half_used_binary_tree()
    sim.add_node("loner", cpu=4)
    assert "loner" not in sim.run().values()


def test_no_fading_leaves_only_the_lowest_tier():
    sim = half_used_binary_tree(PACKING.replace("fading: 0.8", "fading: 0"))
    assert scores(sim, "job-0")[1::2] == [1000, 1000, 1000, 500]


def test_resources_count_by_their_weights():
    sim = topology_sim(PACKING.replace("fading: 0.8", "fading: 0"))
    sim.add_tree(4, 2, gpus=2)
    sim.fill("node0", gpus=2)
    sim.add_pod("pod", cpu=4, gpus=2)
    assert scores(sim, "pod")[::4] == [round(1000 * (5 / 4 + 2 / 2) / 7), 250]


@pytest.mark.parametrize("change", [("weight: 10", "weight: 0"), ("enable: true", "enable: false")])
def test_packing_can_be_turned_off(change):
    assert scores(half_used_binary_tree(PACKING.replace(*change)), "job-0") is None


@pytest.mark.parametrize("supernode", [False, True])
def test_a_flat_fabric_is_not_scored(supernode):
    sim = topology_sim()
    nodes = sim.add_nodes(8)
    if supernode:
        sim.add_hypernode("supernode", 1, nodes)
    sim.add_job("job", 1)
    assert scores(sim, "job-0") is None


def test_a_negative_argument_is_refused_by_name():
    with pytest.raises(UserError, match=r"normal-pod\.fading: should be greater"):
        parse_config(PACKING.replace("fading: 0.8", "fading: -1"))


def test_a_gang_goes_where_its_pods_would_have_gone_one_by_one():
    placements = []
    for minimum in (12, 0):
        sim = half_used_binary_tree()
        sim.add_job("wide", 12, minimum=minimum, cpu="700m", memory="9Gi")
        placements.append(sim.run())
    assert len(placements[0]) == 17
    assert placements[0] == placements[1]
