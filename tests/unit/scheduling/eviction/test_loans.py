"""Under the preset, a queue gets what it deserves, and can call in what it has lent."""

from random import Random

import pytest

from tests.unit.support.history import PRESET, all_features
from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, Sim
from volcano_py.api.base import rfc3339
from volcano_py.api.podgroup import POD_GROUP

HOUR, GRACE = 3600, 30


def nodes(first, count):
    return [f"n{number}" for number in range(first, first + count)]


def losers(sim):
    return {name.rpartition("-")[0] for name in sim.evicted}


def promised(sim, name):
    return sim.get(POD_GROUP, name)["status"].get("expectedStartTime")


def lender_and_borrower(preset=PRESET, *, minimum=None, **borrower):
    """`owner` runs 16 GPUs and deserves 32. `borrower` runs the other 48 and deserves 16."""
    sim = Sim(preset)
    sim.add_nodes(8, gpus=8)
    sim.allot("owner", deserved=32)
    sim.allot("borrower", deserved=16, **borrower)
    sim.start("pretrain", nodes(0, 2), queue="owner", gpus=8, age=5 * HOUR)
    sim.start("loan", nodes(2, 6), queue="borrower", gpus=8, age=HOUR // 2, minimum=minimum)
    return sim


@pytest.mark.parametrize("cpu", [1, 8])
def test_busy_queues_get_what_they_deserve_and_weights_divide_the_rest(cpu):
    sim = Sim(PRESET)
    sim.add_nodes(4, gpus=8)
    specs = {"a": {"deserved": 16}, "b": {"deserved": 8}, "c": {"weight": 3}, "d": {}}
    for name, spec in specs.items():
        sim.allot(name, **spec)
        sim.submit_to(name, 20, cpu=cpu)
    assert sim.gpus(*specs) == [16, 8, 6, 2]


def test_deserved_holds_through_the_hierarchy():
    sim = Sim(PRESET)
    sim.add_nodes(2, gpus=8)
    sim.allot("research", deserved=8)
    sim.allot("vision", parent="research", deserved=6)
    sim.allot("speech", parent="research")
    sim.allot("product")
    sim.allot("search", parent="product", deserved=6)
    sim.allot("other")
    leaves = ["vision", "speech", "search", "other"]
    for name in leaves:
        sim.submit_to(name, 10)
    assert sim.gpus(*leaves) == [6, 2, 6, 2]


def test_queues_that_deserve_more_than_there_is_fall_short_in_proportion():
    sim = Sim(PRESET)
    sim.add_nodes(1, gpus=12)
    for name, deserved in (("a", 16), ("b", 8)):
        sim.allot(name, deserved=deserved)
        sim.submit_to(name, 16)
    assert sim.gpus("a", "b") == [8, 4]


@pytest.mark.parametrize("order", ["preempt, reclaim", "reclaim, preempt"])
def test_an_urgent_gang_takes_back_a_loan_before_it_hurts_its_own_queue(order):
    sim = lender_and_borrower(PRESET.replace("preempt, reclaim", order))
    sim.submit("urgent", 2, queue="owner", gpus=8, priority=100)
    sim.run()
    assert losers(sim) == {"loan"}
    assert {each.action for plan in sim.plans for each in plan.evictions} == {"reclaim"}
    assert "urgent-1" in sim.let_victims_go()


def test_it_preempts_its_own_queue_if_the_loan_cannot_be_called_in():
    sim = lender_and_borrower(reclaimable=False)
    sim.submit("urgent", 2, queue="owner", gpus=8, priority=100)
    sim.run()
    sim.run(24 * HOUR)
    assert losers(sim) == {"pretrain"}


@pytest.mark.parametrize("restart", [False, True])
def test_lost_work_earns_a_notice_period_whose_end_the_owner_is_told(restart):
    sim = lender_and_borrower()
    for name in ("first", "second", "beyond"):
        sim.submit(name, 1, queue="owner", gpus=8)
        sim.run(1)
    start = sim.gang("first").spec.created + HOUR + GRACE
    assert [promised(sim, name) for name in ("first", "second", "beyond")] == [
        rfc3339(start),
        rfc3339(start + 1),
        None,
    ]
    if restart:
        sim.restart()
    sim.run(start - GRACE - 1 - sim.now)
    assert not sim.evicted
    assert sim.scheduler.next_wakeup <= start - GRACE
    sim.run(1)
    assert losers(sim) == {"loan"}
    assert "first-0" in sim.let_victims_go()
    assert promised(sim, "first") is None


def test_a_promise_is_withdrawn_with_the_share_that_it_rested_on():
    sim = lender_and_borrower()
    sim.submit("more", 2, queue="owner", gpus=8)
    sim.run()
    assert promised(sim, "more")
    sim.allot("owner", deserved=16)
    sim.run(1)
    assert promised(sim, "more") is None


def test_a_share_by_weight_alone_is_called_in_after_30_days():
    sim = lender_and_borrower()
    sim.allot("owner")
    sim.submit("more", 2, queue="owner", gpus=8)
    sim.run()
    assert promised(sim, "more") == rfc3339(sim.now + 30 * 24 * HOUR + GRACE)
    sim.run(30 * 24 * HOUR)
    assert losers(sim) == {"loan"}


def test_priority_evicts_costly_work_only_after_its_own_notice():
    sim = Sim(PRESET)
    sim.start("costly", sim.add_nodes(1, gpus=8), gpus=8, age=2 * HOUR)
    sim.submit("urgent", gpus=8, priority=100)
    sim.run()
    assert (sim.evicted, promised(sim, "urgent")) == ([], rfc3339(sim.now + 12 * HOUR + GRACE))
    sim.run(12 * HOUR)
    assert sim.evicted == ["costly-0"]


def test_without_a_notice_period_lost_work_shields_for_good():
    sim = lender_and_borrower(PRESET.replace("8, noticeSeconds: 3600", "8"))
    sim.submit("more", 2, queue="owner", gpus=8)
    sim.run(100 * HOUR)
    assert (sim.evicted, promised(sim, "more")) == ([], None)


@pytest.mark.parametrize(("size", "trimmed"), [(1, 1), (2, 0)])
def test_trimming_is_priced_by_the_pods_that_go(size, trimmed):
    """Each pod has 4 GPU-hours and a second to lose, and the limit is 8."""
    sim = lender_and_borrower(minimum=1)
    sim.submit("more", size, queue="owner", gpus=8)
    sim.run()
    assert len(sim.evicted) == trimmed


@pytest.mark.parametrize("queue", ["child", "other"])
def test_a_minimum_run_time_is_inherited_and_holds_against_both_actions(queue):
    sim = Sim(config())
    sim.add_nodes(2, gpus=8)
    sim.add_queue("parent", minRuntime="10m")
    sim.add_queue("child", parent="parent")
    sim.add_queue("other")
    sim.start("young", nodes(0, 2), queue="child", gpus=8, age=100)
    sim.submit("urgent", 1, queue=queue, gpus=8, priority=9)
    sim.run()
    assert promised(sim, "urgent") == rfc3339(sim.now + 500 + GRACE)
    sim.run(499)
    assert not sim.evicted
    sim.run(1)
    assert losers(sim) == {"young"}
    sim.let_victims_go()
    assert sim.queue(queue).allocated[GPU] == 8


QUICK_SEEDS = (0, 1, 2, 3, 69)
"""The last needs a large victim and then a small one, from a queue that is by then at its share."""


@pytest.mark.parametrize(
    "seed", [s if s in QUICK_SEEDS else pytest.param(s, marks=pytest.mark.long) for s in range(100)]
)
def test_a_queue_below_its_share_gets_it_within_the_stated_time(seed):
    pick, sim = Random(seed).choice, Sim(all_features())
    sim.add_nodes(4, gpus=8)
    sim.add_node("odd", spec=pick([{"unschedulable": True}, {}]), gpus=8)
    sim.allot("owner", deserved=16)
    for name in "ab":
        sim.allot(name, **pick([{}, {"deserved": 8}, {"weight": 5}, {"minRuntime": "30m"}]))
    for number in range(8):
        size = pick([1, 2, 4])
        options = {"queue": pick("ab"), "minimum": pick([1, size]), "priority": pick([0, 9])}
        sim.submit(f"g{number}", size, gpus=pick([2, 4, 8]), **options)
    sim.run()
    sim.run(pick([10, 9 * HOUR]))
    sim.submit("due", pick([1, 2]), queue="owner", gpus=pick([4, 8]))
    deadline = sim.now + HOUR + GRACE
    while "due-0" not in sim.run():
        assert sim.now < deadline
        leaving = [pod.leaves_by for pod in sim.cluster.leaving.values()]
        sim.now = min(deadline, *leaving, max(sim.scheduler.next_wakeup, sim.now + 1))
        if leaving and sim.now >= min(leaving):
            sim.replace_terminating()


def half_lent(preset, own):
    """`owner` deserves 32 GPUs and runs `own` nodes. `borrower` deserves 32 and runs the rest."""
    sim = Sim(preset)
    sim.allot("owner", deserved=32)
    sim.allot("borrower", deserved=32)
    for number, node in enumerate(sim.add_nodes(8, gpus=8)):
        name, queue = (f"own{number}", "owner") if number < own else (f"loan{number}", "borrower")
        sim.start(name, [node], queue=queue, gpus=8, group={"minResources": {GPU: "8"}})
    return sim


@pytest.mark.parametrize("sharing", ["proportion", "capacity"])
@pytest.mark.parametrize(("own", "size"), [(2, 4), (1, 4), (3, 2), (3, 3)])
def test_an_urgent_gang_preempts_only_what_it_cannot_reclaim(sharing, own, size):
    sim = half_lent(PRESET.replace("name: proportion", f"name: {sharing}"), own)
    sim.add_pod("notebook", queue="owner", node="n0", cpu=1)
    sim.submit("urgent", size, queue="owner", gpus=8, priority=100)
    sim.run()
    (plan,) = (plan for plan in sim.plans if plan.evictions)
    told = sorted((each.pod.rstrip("0123456789-"), each.action) for each in plan.evictions)
    lent = 4 - own
    assert told == [("team/loan", "reclaim")] * lent + [("team/own", "preempt")] * (size - lent)
    sim.let_victims_go(recreate=True)
    sim.run(2 * HOUR)
    assert (len(sim.bound("urgent")), len(sim.evicted)) == (size, size)


def test_a_job_that_needs_both_is_admitted_so_that_it_gets_pods():
    sim = half_lent(PRESET, own=1)
    sim.submit("urgent", 0, minimum=4, queue="owner", priority=1, group={"minResources": {GPU: 32}})
    sim.run()
    assert sim.gang("urgent").admitted


def test_a_gang_that_is_larger_than_its_queues_share_and_its_own_work_evicts_nobody():
    sim = half_lent(PRESET, own=2)
    sim.submit("urgent", 5, queue="owner", gpus=8, priority=100)
    sim.run()
    sim.run(24 * HOUR)
    assert not sim.evicted


def test_a_node_that_cannot_be_cleared_does_not_use_up_what_a_borrower_owes():
    """`borrower` owes 5 GPUs. That clears n1, with two pods, but not the cheaper n0."""
    sim = Sim(PRESET)
    sim.add_nodes(3, gpus=8)
    sim.allot("owner", deserved=8)
    sim.allot("borrower", deserved=11)
    sim.allot("other", deserved=5, reclaimable=False)
    sim.start("fixed", ["n2"], queue="other", gpus=8)
    for number in range(8):
        sim.start(f"small{number}", ["n0"], queue="borrower", gpus=1, age=10)
    for name in ("first", "second"):
        sim.start(name, ["n1"], queue="borrower", gpus=4, age=600)
    sim.submit("train", queue="owner", gpus=8)
    sim.run()
    assert losers(sim) == {"first", "second"}


@pytest.mark.parametrize("promise", ["parent", "guarantee"])
def test_promised_gpus_come_with_their_cpus_and_keep_them(promise):
    sim = Sim(PRESET)
    sim.allot("heavy", weight=3)
    for node in sim.add_nodes(4, gpus=8):
        sim.start(f"loan-{node}", [node], queue="heavy", gpus=8, cpu=48)
    sim.allot("parent", deserved=24)
    sim.allot("owner", **{"parent": "parent"} if promise == "parent" else {"guarantee": 24})
    sim.submit("due", 3, queue="owner", gpus=8, cpu=48)
    sim.run()
    assert len(sim.let_victims_go().keys() & {"due-0", "due-1", "due-2"}) == 3
    sim.submit("plain", queue="heavy", cpu=30)
    sim.run(200 * HOUR)
    sim.run(200 * HOUR)
    assert "due" not in losers(sim)


def test_a_gang_that_has_run_and_lost_its_pods_gives_the_whole_notice_again():
    sim = lender_and_borrower()
    sim.run(48 * HOUR)
    sim.terminate("pretrain-0", "pretrain-1")
    sim.replace_terminating()
    sim.start("second-loan", nodes(0, 2), queue="borrower", gpus=8, age=HOUR)
    sim.run()
    assert (sim.evicted, promised(sim, "pretrain")) == ([], rfc3339(sim.now + HOUR + GRACE))
    sim.run(HOUR)
    assert losers(sim) == {"second-loan"}


@pytest.mark.parametrize(
    ("waited", "others", "shielded"),
    [(2 * HOUR, 28, True), (HOUR // 2, 28, False), (2 * HOUR, 3, False)],
    ids=["overdue", "not overdue", "too large"],
)
def test_a_gang_that_nodes_were_drained_for_is_not_cheap_in_its_first_minutes(
    waited, others, shielded
):
    sim = Sim(PRESET)
    sim.add_nodes(2 + others, gpus=8)
    sim.allot("owner", deserved=8)
    sim.allot("borrower", deserved=8)
    sim.allot("third", deserved=8 * others)
    for node in nodes(2, others):
        sim.start(f"other-{node}", [node], queue="third", gpus=8)
    sim.start("earlier", ["n0"], queue="owner", gpus=8)
    sim.submit("large", 2, queue="borrower", gpus=8)
    sim.run()
    sim.run(waited)
    sim.remove("earlier-0")
    assert {"large-0", "large-1"} <= sim.run().keys()

    sim.submit("small", queue="owner", gpus=1)
    sim.run(60)
    assert losers(sim) == (set() if shielded else {"large"})
    sim.run(HOUR)
    assert losers(sim) == {"large"}


def test_a_gang_that_restarts_without_a_wait_is_as_cheap_as_a_new_one():
    sim = Sim(PRESET)
    sim.start("fixed", sim.add_nodes(26, gpus=8)[2:], gpus=8, priority=9)
    pods = sim.submit("low", 2, gpus=8)
    sim.run()
    sim.run(24 * HOUR)
    sim.terminate(*pods)
    assert "low-0" in sim.let_victims_go(recreate=True)

    sim.submit("urgent", gpus=8, priority=5)
    sim.run(5)

    assert losers(sim) == {"low"}
