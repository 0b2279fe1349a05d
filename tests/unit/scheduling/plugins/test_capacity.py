import pytest

from tests.unit.support.sim import GPU, queue_sim
from volcano_py.api.queue import QUEUE
from volcano_py.cluster.refusal import Cause
from volcano_py.controllers.queue.status import complaint
from volcano_py.errors import UserError
from volcano_py.scheduling.config import parse_config


def test_capacity_and_proportion_cannot_both_be_listed():
    with pytest.raises(UserError, match="conflict"):
        parse_config("actions: allocate\ntiers: [plugins: [name: proportion, name: capacity]]")


def test_queues_are_served_in_step_with_what_they_deserve():
    sim = queue_sim()
    for name, deserved in (("a", 6), ("b", 2)):
        sim.allot(name, deserved=deserved)
        sim.submit_to(name, 12)
    assert sim.gpus("a", "b") == [6, 2]


def test_a_queue_borrows_what_is_idle_up_to_its_capability():
    sim = queue_sim()
    sim.allot("a", deserved=2, capability=7)
    sim.allot("b", deserved=6)
    sim.submit_to("a", 12)
    assert sim.gpus("a") == [7]


def test_queues_that_deserve_nothing_come_last_and_split_the_rest():
    sim = queue_sim()
    sim.allot("z", deserved=4)
    sim.submit_to("z", 4)
    for name in "ab":
        sim.allot(name)
        sim.submit_to(name, 12)
    assert sim.gpus("z", "a", "b") == [4, 2, 2]


@pytest.mark.parametrize("sharing", ["capacity", "proportion"])
@pytest.mark.parametrize("nested", [False, True])
def test_borrowers_together_leave_an_idle_guarantee_alone(sharing, nested):
    sim = queue_sim(sharing, nested=nested)
    sim.allot("owner", deserved=2, guarantee=2)
    for name in "ab":
        sim.allot(name)
        sim.submit_to(name, 8)
    assert sim.gpus("a", "b") == [3, 3]
    sim.submit_to("owner", 2)
    assert sim.gpus("owner") == [2]


def test_a_childs_guarantee_is_withheld_from_its_sibling_in_a_full_cluster():
    sim = queue_sim(nested=True)
    sim.allot("org", deserved=4, guarantee=4)
    sim.allot("owner", parent="org", deserved=3, guarantee=3)
    sim.allot("sibling", parent="org")
    sim.submit_to("default", 8)
    assert sim.gpus("default") == [4]
    sim.submit_to("sibling", 4)
    assert sim.gpus("sibling") == [1]


@pytest.mark.parametrize("nested", [False, True])
def test_a_leafs_priority_counts_across_branches(nested):
    sim = queue_sim(nested=nested)
    sim.allot("org")
    sim.allot("urgent", parent="org", priority=5)
    sim.allot("a", deserved=8)
    sim.submit_to("a", 8)
    sim.submit_to("urgent", 8)
    assert sim.gpus("urgent", "a") == [8, 0]


def test_leaves_compare_by_the_branches_below_their_common_ancestor():
    sim = queue_sim(nested=True, gpus=13)
    for name, parent, deserved, held in (
        ("p", "root", 10, 0),
        ("q", "root", 10, 0),
        ("p1", "p", 2, 0),
        ("p2", "p", 8, 8),
        ("q1", "q", 4, 4),
    ):
        sim.allot(name, parent=parent, deserved=deserved)
        sim.hold(name, held)
    sim.run()
    assert sim.shares.queue_rank(sim.queue("q1")) < sim.shares.queue_rank(sim.queue("p1"))
    sim.submit_to("p1")
    sim.submit_to("q1")
    assert sim.gpus("p1", "q1") == [0, 5]


def test_a_capability_above_the_cluster_or_the_parent_harms_nobody():
    sim = queue_sim(nested=True, gpus=16)
    sim.allot("x", capability=32)
    sim.allot("child", parent="x", capability=64)
    sim.allot("other")
    sim.submit_to("other")
    sim.submit_to("child")
    assert sim.gpus("other", "child") == [1, 1]
    assert complaint(sim.queue("x"), has_groups=False) == ""
    assert "above the 32 of queue/x" in complaint(sim.queue("child"), has_groups=True)


def test_a_capability_holds_against_a_larger_guarantee_that_no_webhook_refused():
    sim = queue_sim()
    sim.allot("q", capability=2, deserved=4, guarantee=4)
    sim.submit_to("q", 4)
    assert sim.gpus("q") == [2]
    assert "above the capability" in complaint(sim.queue("q"), has_groups=True)


@pytest.mark.parametrize("sharing", ["capacity", "proportion"])
def test_a_broken_queue_stops_only_its_subtree_and_says_why(sharing):
    sim = queue_sim(sharing, nested=True)
    parents = {"x": "y", "y": "x", "looped": "x", "orphan": "gone", "org": "", "leaf": "org"}
    for name, parent in (parents | {"shut": "", "below": "shut"}).items():
        sim.allot(name, parent=parent)
    sim.patch(QUEUE, "shut", status={"state": "Closed"})
    reasons = {
        "looped": "is under a cycle of parents",
        "orphan": "has no ancestor gone",
        "org": "is a parent queue, and only leaves take work",
        "root": "is a parent queue, and only leaves take work",
        "below": "is under queue/shut, which is Closed",
    }
    pods = {name: sim.submit_to(name)[0] for name in (*reasons, "leaf", "default")}
    assert sim.gpus("leaf", "default", "root") == [1, 1, 2]
    for name, reason in reasons.items():
        assert str(sim.refusal(pods[name])) == f"queue/{name} {reason}"


def test_admission_blames_the_nodes_only_if_more_nodes_would_help():
    sim = queue_sim(nested=True)
    sim.allot("org", capability=4, deserved=3, guarantee=3)
    sim.allot("owner", parent="org", deserved=3, guarantee=3)
    sim.allot("sibling", parent="org")
    (capped,), (large,) = sim.submit_to("sibling", gpus=2), sim.submit_to("default", gpus=6)
    sim.run()
    assert [sim.refusal(pod).cause for pod in (capped, large)] == [Cause.QUOTA, Cause.NODES]


@pytest.mark.parametrize("sharing", ["capacity", "proportion"])
def test_devices_that_no_node_lists_are_limited_by_capability_alone(sharing):
    sim = queue_sim(sharing, nested=True)
    sim.allot("q", capability={"deviceclass/gpu.example.com": 4})
    for name in "ab":
        sim.add_group(name, 1, queue="q", minResources={"deviceclass/gpu.example.com": 3})
    sim.run()
    assert [sim.gang(name).phase for name in "ab"] == ["Inqueue", "Pending"]


def line_up(strategy, *, admission):
    sim = queue_sim()
    sim.allot("q", dequeueStrategy=strategy)
    resident = sim.hold("default", 4)
    for name, size in (("large", 6), ("small", 1)):
        sim.run(1)
        group = {"minResources": {GPU: size}} if admission else {}
        sim.add_gang(name, size, queue="q", gpus=1, group=group)
    sim.run()
    return sim, resident


@pytest.mark.parametrize("admission", [False, True])
def test_traverse_skips_a_blocked_gang(admission):
    sim, _ = line_up("traverse", admission=admission)
    assert sim.bound("small")


@pytest.mark.parametrize("admission", [False, True])
def test_fifo_waits_for_a_blocked_gang(admission):
    sim, resident = line_up("fifo", admission=admission)
    assert str(sim.refusal("small-0")) == "queue/q is fifo, and team/large is ahead"
    sim.finish(resident[0])
    assert sim.gpus("q") == [0]
    sim.finish(*resident[1:3])
    assert sim.gpus("q") == [7]


def test_a_fifo_line_moves_up_when_its_head_is_deleted():
    sim = queue_sim()
    sim.allot("q", dequeueStrategy="fifo")
    (head,) = sim.submit_to("q", gpus=9)
    sim.submit_to("q", 2)
    assert sim.gpus("q") == [0]
    sim.terminate(head)
    assert sim.gpus("q") == [2]


def test_a_gang_gives_up_its_quota_when_an_older_one_gets_ahead_of_it():
    sim = queue_sim()
    sim.allot("q", dequeueStrategy="fifo")
    sim.hold("default", 8)
    sim.add_group("older", 1, queue="q")
    sim.run(1)
    sim.submit_to("q")
    sim.run()
    assert sim.queue("q").inqueue
    sim.add_pod("older-0", group="older", gpus=1)
    sim.run()
    assert not sim.queue("q").inqueue
