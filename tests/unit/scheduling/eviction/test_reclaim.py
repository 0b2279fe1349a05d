import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, Sim, resources
from volcano_py.api.pod import POD

HIERARCHY = "capacity, enableHierarchy: true"


def test_a_queue_takes_back_its_share_and_no_more():
    sim = Sim(config(sharing="capacity"))
    sim.add_nodes(1, gpus=8)
    for queue in "ab":
        sim.add_queue(queue, deserved=resources(gpus=4))
    for index in range(8):
        sim.start(f"a{index}", ["n0"], gpus=1, queue="a")
    for index in range(6):
        sim.submit(f"b{index}", gpus=1, queue="b")
    sim.run()
    sim.let_victims_go(recreate=True)
    sim.run(3600)
    assert (len(sim.evicted), len(sim.bound("a")), len(sim.bound("b"))) == (4, 4, 4)


def test_reclaim_does_not_go_round_in_circles():
    sim = Sim(config(sharing="capacity"))
    sim.add_nodes(1, cpu=8)
    sim.add_queue("a", deserved={"cpu": 3})
    sim.add_queue("b", deserved={"cpu": 5})
    sim.start("a", ["n0"], cpu=4, queue="a")
    sim.start("b-small", ["n0"], cpu=1, queue="b")
    sim.submit("b-large", cpu=4, queue="b")
    sim.run()
    for _ in range(5):
        assert sim.let_victims_go(recreate=True).keys() == {"b-small-0", "b-large-0"}
    assert sim.evicted == ["a-0"]


@pytest.mark.parametrize("sharing", ["proportion", "capacity", HIERARCHY])
def test_a_full_cluster_admits_work_that_may_reclaim(sharing):
    sim = Sim(config(sharing=sharing))
    sim.add_nodes(1, gpus=8)
    for queue in "ab":
        parent = f"org-{queue}" if sharing == HIERARCHY else "root"
        sim.add_queue(f"org-{queue}", deserved=resources(gpus=4))
        sim.add_queue(queue, deserved=resources(gpus=4), parent=parent)
    sim.start("a", ["n0"] * 8, minimum=1, gpus=1, queue="a")
    sim.add_group("b", 4, queue="b", minResources={GPU: 4})
    sim.run()
    assert (sim.gang("b").phase, sim.evicted) == ("Inqueue", [])
    for index in range(4):
        sim.add_pod(f"b-{index}", group="b", gpus=1)
    sim.run(1)
    sim.let_victims_go(recreate=True)
    assert (len(sim.evicted), len(sim.bound("a")), len(sim.bound("b"))) == (4, 4, 4)


@pytest.mark.parametrize(
    "lender",
    [{"reclaimable": False}, {"guarantee": {"resource": {GPU: 2}}, "deserved": {GPU: 2}}],
    ids=["not reclaimable", "the whole gang would breach its guarantee"],
)
def test_a_queue_can_be_out_of_reach(lender):
    sim = Sim(config(sharing="capacity"))
    sim.add_nodes(1, gpus=8)
    sim.add_queue("a", **lender)
    sim.add_queue("b", deserved=resources(gpus=4))
    sim.start("a", ["n0"] * 2, gpus=4, queue="a")
    sim.submit("b", gpus=4, queue="b")
    sim.run()
    assert not sim.evicted


def test_priority_does_not_shield_borrowed_room_but_a_queues_priority_orders_it():
    sim = Sim(config(sharing="capacity"))
    sim.add_nodes(2, gpus=8)
    sim.add_queue("favoured", priority=5)
    sim.add_queue("plain")
    sim.add_queue("b", deserved=resources(gpus=8))
    sim.start("favoured", ["n0"], gpus=8, queue="favoured")
    sim.start("plain", ["n1"], gpus=8, queue="plain", priority=9)
    sim.submit("b", gpus=8, queue="b")
    sim.run()
    assert sim.evicted == ["plain-0"]


def test_a_gang_with_more_than_the_limit_to_lose_is_not_reclaimed():
    for minutes, victims in ((29, ["borrower-0", "borrower-1"]), (31, [])):
        sim = Sim(config(actions="reclaim", arguments="{maxLostHours: 8}"))
        sim.add_queue("other")
        sim.start("borrower", sim.add_nodes(2, gpus=8), gpus=8, age=60 * minutes)
        sim.submit("owner", gpus=8, queue="other")
        sim.run()
        assert sim.evicted == victims


def test_a_sleeping_gang_reclaims_once_another_queue_wants_less():
    sim = Sim(config())
    sim.add_nodes(1, gpus=12)
    for queue in "abc":
        sim.add_queue(queue)
    for index in range(12):
        sim.start(f"a{index}", ["n0"], gpus=1, queue="a")
    sim.submit("b", gpus=6, queue="b")
    (withdrawn,) = sim.submit("c", gpus=6, queue="c")
    sim.run()
    sim.run(60)
    assert not sim.evicted
    sim.delete(POD, withdrawn)
    sim.run(2)
    assert len(sim.evicted) == 6
    assert "b-0" in sim.let_victims_go()
