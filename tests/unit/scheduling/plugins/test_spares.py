"""Spare nodes lie in their gang's domain, and are lent out until a member needs one."""

import pytest

from tests.unit.support.fleet import CHECKPOINTS
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from tests.unit.support.topology import hard, partition_policy
from volcano_py.api import keys


def with_spares(asked, size=4, racks=(4, 7)):
    sim = Sim(config("spares", "node-health", "network-topology-aware", actions=""))
    for number, width in enumerate(racks):
        sim.add_hypernode(f"rack{number}", 1, sim.add_nodes(width, gpus=8))
    sim.submit("train", size, gpus=8, priority=5, group={"networkTopology": hard(1)})
    sim.annotate_group("train", {keys.SPARE_NODES: str(asked)})
    sim.run()
    return sim


def spares(sim):
    return set().union(*sim.plugin("spares").spares.values())


def test_the_gang_passes_over_a_tight_domain_for_one_that_has_room_for_its_spares():
    sim = with_spares(3)
    assert sim.domain_of("train") == "rack1"
    assert spares(sim) == sim.nodes_under("rack1") - set(sim.bound().values())
    assert with_spares(0).domain_of("train") == "rack0"


@pytest.mark.parametrize(("asked", "given"), [("100", 2), ("-1", 0), ("many", 0)])
def test_a_gang_gets_no_more_spares_than_it_has_nodes(asked, given):
    assert len(spares(with_spares(asked, size=2, racks=[9]))) == given


@pytest.mark.parametrize(
    ("options", "lent"),
    [
        ({"priority": 5}, False),
        ({"priority": 0, "annotations": {keys.PREEMPTABLE: "false"}}, False),
        ({"priority": 0, "owner": None}, False),
        ({"priority": 0}, True),
        ({"priority": 5, "annotations": CHECKPOINTS}, True),
        ({"priority": 9}, True),
    ],
)
def test_who_may_use_a_spare(options, lent):
    sim = with_spares(1, racks=[5])
    sim.submit("other", gpus=8, **options)
    assert ("other-0" in sim.run()) == lent
    assert lent or "1 kept as spares of team/train" in str(sim.refusal("other-0"))


def test_three_nodes_that_fail_at_once_are_replaced_from_lent_spares():
    sim = with_spares(3)
    kept = spares(sim)
    sim.submit("elsewhere", 4, gpus=8, priority=5)
    sim.run()
    sim.add_queue("others")
    for name in "abc":
        sim.submit(name, gpus=8, queue="others", annotations=CHECKPOINTS)
    assert len(sim.run()) == 11

    sim.break_node(*(sim.bound()[f"train-{index}"] for index in range(3)))
    sim.run()
    sim.let_victims_go(recreate=True)
    assert sim.evicted == ["train-0", "train-1", "train-2", "a-0", "b-0", "c-0"]
    bound = sim.let_victims_go(recreate=True)
    assert {bound[f"train-{index}"] for index in range(3)} == kept


def test_each_partition_with_a_hard_limit_gets_a_spare_in_its_own_domain():
    sim = Sim(config("spares", "node-health", actions=""))
    for number, width in enumerate([1, 4, 4]):
        sim.add_hypernode(f"rack{number}", 1, sim.add_nodes(width, gpus=8))
    sim.add_job("train", 6, partitions=partition_policy(3, hard(1)), gpus=8)
    sim.annotate_group("train", {keys.SPARE_NODES: "2"})
    sim.run()
    assert sorted(sim.covering([name])[1] for name in spares(sim)) == ["rack1", "rack2"]


def test_a_partition_takes_back_the_spare_in_its_domain():
    sim = Sim(config("spares", "node-health", actions=""))
    for number, width in enumerate([5, 3]):
        sim.add_hypernode(f"rack{number}", 1, sim.add_nodes(width, gpus=8))
    sim.add_job("train", 4, partitions=partition_policy(2, hard(1)), gpus=8)
    for index in range(4):
        sim.start_pod(f"train-{index}", ["n0", "n1", "n5", "n6"][index])
    sim.annotate_group("train", {keys.SPARE_NODES: "2"})
    sim.run()
    assert spares(sim) == {"n2", "n7"}
    sim.start("guest", ["n7"], gpus=8, annotations=CHECKPOINTS)

    sim.break_node("n5")
    sim.run()
    sim.let_victims_go(recreate=True)
    assert sim.evicted == ["train-2", "guest-0"]
    assert sim.let_victims_go(recreate=True)["train-2"] == "n7"


def test_a_spare_that_fails_or_is_taken_is_replaced():
    sim = with_spares(1, racks=[7])
    assert spares(sim) == {"n4"}
    sim.break_node("n4")
    sim.run()
    assert spares(sim) == {"n5"}
    sim.submit(
        "urgent", gpus=8, priority=9, spec={"nodeSelector": {"kubernetes.io/hostname": "n5"}}
    )
    sim.run()
    assert spares(sim) == {"n6"}


def test_spares_outlast_a_restart_of_the_scheduler_and_end_with_their_gang():
    sim = with_spares(1, racks=[5])
    sim.submit("other", gpus=8, priority=5)
    sim.run()
    sim.restart()
    assert "other-0" not in sim.run()
    sim.finish(*sim.bound())
    assert "other-0" in sim.run()
    assert not spares(sim)
