"""Which queue may take resources back from which. Evicting is the planner's part."""

import pytest

from tests.unit.support.sim import GPU, queue_sim
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.scheduling.actions import ACTIONS, Action
from volcano_py.scheduling.framework.arguments import Arguments

both_plugins = pytest.mark.parametrize("sharing", ["capacity", "proportion"])


@pytest.fixture
def reclaiming(monkeypatch):
    """Actions that list reclaim, with one that evicts nothing, to see admission alone."""
    monkeypatch.setitem(ACTIONS, "reclaim", Action(lambda session: iter(()), Arguments))
    return "enqueue, allocate, reclaim"


def lent_out(sharing, parents=("root", "root"), **options):
    """Queues a and b are each entitled to half of 8 GPUs, and a holds them all."""
    sim = queue_sim(sharing, nested=True, **options)
    for name, parent in zip("ab", parents, strict=True):
        if parent != "root":
            sim.allot(parent, capability=8, deserved=4 * parents.count(parent))
        sim.allot(name, parent=parent, deserved=4)
    sim.hold("a", 8)
    return sim


@both_plugins
@pytest.mark.parametrize("parents", [("root", "root"), ("p", "q"), ("p", "p")])
def test_entitled_work_is_admitted_to_a_cluster_full_of_borrowed_work(sharing, parents, reclaiming):
    sim = lent_out(sharing, parents, actions=reclaiming)
    for name in ("first", "second"):
        sim.add_group(name, 4, queue="b", minResources={GPU: 4})
    sim.run()
    assert [sim.gang(name).phase for name in ("first", "second")] == ["Inqueue", "Pending"]


@both_plugins
def test_without_reclaim_it_waits_for_room(sharing):
    sim = lent_out(sharing)
    sim.add_group("job", 4, queue="b", minResources={GPU: 4})
    sim.run()
    assert sim.gang("job").phase == "Pending"


def test_work_is_admitted_once_a_rival_stops_wanting_the_share(reclaiming):
    sim = lent_out("proportion", actions=reclaiming)
    sim.add_group("rival", 8, minResources={GPU: 8})
    sim.add_group("job", 4, queue="b", minResources={GPU: 4})
    sim.run()
    assert sim.gang("job").phase == "Pending"
    sim.delete(POD_GROUP, "rival")
    sim.run()
    assert sim.gang("job").phase == "Inqueue"


@both_plugins
def test_a_queue_takes_back_its_share_and_no_more(sharing):
    sim = lent_out(sharing)
    sim.submit_to("b", 6)
    assert [sim.may_reclaim("b", gpus) for gpus in (4, 5)] == [True, False]
    assert not sim.may_reclaim("a", 1)
    assert sim.may_give_up("a", "b")
    assert not sim.may_give_up("a", "a")
    sim.finish(*list(sim.bound())[:4])
    assert sim.gpus("a", "b") == [4, 4]
    assert not sim.may_give_up("a", "b")


def two_queues(**victim):
    sim = queue_sim()
    sim.allot("victim", **victim)
    sim.allot("claimant", deserved=4)
    sim.hold("victim", 6)
    return sim


@pytest.mark.parametrize(
    ("victim", "freed", "yields"),
    [
        ({}, 1, True),
        ({"deserved": {"cpu": 8}}, 1, True),
        ({"reclaimable": False}, 1, False),
        ({"deserved": 4, "guarantee": 4}, 2, True),
        ({"deserved": 4, "guarantee": 4}, 3, False),
        ({"deserved": {GPU: 4, "cpu": 8}, "guarantee": {"cpu": 8}}, 1, True),
    ],
)
def test_what_a_victims_queue_gives_up(victim, freed, yields):
    assert two_queues(**victim).may_give_up("victim", "claimant", {GPU: freed}) is yields


def test_two_queues_over_on_one_resource_do_not_trade_it_for_ever():
    sim = queue_sim()
    for name in "ab":
        sim.allot(name, deserved={GPU: 2, "cpu": 32})
        sim.hold(name, 4, cpu=1)
    pod = {GPU: 1, "cpu": 1000}
    assert not sim.may_give_up("a", "b", pod, pod)


def family(level):
    sim = queue_sim(nested=True, gpus=16, arguments=f"{{ancestorReclaimLevel: {level}}}")
    for name, parent, deserved in (
        ("p", "root", 8),
        ("q", "root", 4),
        ("p1", "p", 1),
        ("p2", "p", 1),
        ("q1", "q", 1),
    ):
        sim.allot(name, parent=parent, deserved=deserved)
    for name in ("p1", "p2", "q1"):
        sim.hold(name, 2)
    return sim


def test_a_claimant_uses_its_parents_unused_share_only_if_told_to():
    assert [family(level).may_reclaim("p1", 1) for level in (0, 1)] == [False, True]


def test_the_victims_parent_must_then_be_over_its_share_too():
    sim = family(1)
    assert not sim.may_give_up("q1", "p1")
    sim.hold("q1", 3)
    assert sim.may_give_up("q1", "p1")


def test_a_shared_parents_share_gives_no_right_over_a_sibling():
    assert not family(1).may_give_up("p2", "p1")
