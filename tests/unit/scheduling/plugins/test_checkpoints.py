"""Gangs that checkpoint on termination are cheap to evict, and may use reserved room."""

import pytest

from tests.unit.support.fleet import CHECKPOINTS
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api import keys

RESERVING = config(("reservation", "{reservation.waitSeconds: 60}"))


def with_reservation():
    sim = Sim(RESERVING)
    sim.add_nodes(2, gpus=8)
    sim.start("resident", ["n0"], gpus=8)
    sim.submit("large", 2, gpus=8)
    sim.run(61)
    assert sim.cluster.holds.by_gang
    return sim


def test_it_is_the_victim_of_choice_however_long_it_has_run():
    sim = Sim(config())
    sim.add_nodes(2, gpus=8)
    sim.start("plain", ["n0"], gpus=8, age=600)
    sim.start("saving", ["n1"], gpus=8, age=86400, annotations=CHECKPOINTS)
    sim.submit("urgent", gpus=8, priority=9)
    sim.run()
    assert sim.evicted == ["saving-0"]


def test_it_uses_reserved_room_with_no_estimate_until_the_holder_can_start():
    sim = with_reservation()
    sim.submit("plain", gpus=8)
    sim.submit("saving", gpus=8, annotations=CHECKPOINTS)
    assert sim.run().keys() == {"resident-0", "saving-0"}
    sim.run(7200)
    assert not sim.evicted

    sim.finish("resident-0")
    sim.run(2)
    assert sim.evicted == ["saving-0"]
    assert {"large-0", "large-1"} <= sim.let_victims_go(recreate=True).keys()


@pytest.mark.parametrize(
    "options",
    [
        {"annotations": CHECKPOINTS | {keys.PREEMPTABLE: "false"}},
        {"annotations": CHECKPOINTS, "owner": None},
        {"annotations": {keys.CHECKPOINTS_ON_TERMINATION: "false"}},
    ],
)
def test_a_promise_that_no_eviction_could_call_in_earns_nothing(options):
    sim = with_reservation()
    sim.submit("other", gpus=8, **options)
    assert "other-0" not in sim.run()


def test_gangs_of_one_size_do_not_evict_each_other():
    sim = Sim(RESERVING)
    sim.add_nodes(2, gpus=8)
    sim.start("first", ["n0", "n1"], gpus=8, annotations=CHECKPOINTS)
    sim.submit("second", 2, gpus=8, annotations=CHECKPOINTS)
    sim.run(61)
    sim.run(3600)
    assert not sim.evicted


def test_an_overdue_gang_does_not_wait_for_smaller_ones_that_checkpoint():
    sim = Sim(RESERVING)
    sim.add_nodes(2, gpus=8)
    sim.start("small", ["n0"], gpus=8, annotations=CHECKPOINTS)
    sim.submit("large", 2, gpus=8)
    sim.run(59)
    assert not sim.evicted
    sim.run(2)
    assert sim.evicted == ["small-0"]


def test_a_gang_that_gave_way_three_times_is_spared_for_an_hour_and_borrows_nothing():
    sim = Sim(RESERVING)
    sim.add_nodes(2, gpus=8)
    sim.start("small", ["n0"], gpus=8, annotations=CHECKPOINTS)
    for turn in range(3):
        large = sim.submit(f"large{turn}", 2, gpus=8)
        sim.run(61)
        sim.let_victims_go(recreate=True)
        sim.finish(*large)
        assert "small-0" in sim.run()
    sim.submit("last", 2, gpus=8)
    sim.run(3500)
    assert sim.evicted == ["small-0"] * 3
    sim.run(101)
    assert sim.evicted == ["small-0"] * 4

    sim.start("resident", ["n1"], gpus=8)  # Behind the scheduler's back, so `last` must wait on.
    sim.let_victims_go(recreate=True)
    assert "small-0" not in sim.run(60)
    assert "small-0" in sim.run(7200)


def test_in_a_fifo_queue_nobody_is_evicted_who_would_then_be_ahead_in_line():
    sim = Sim(RESERVING)
    sim.add_nodes(1, gpus=8)
    sim.add_queue("line", dequeueStrategy="fifo")
    sim.start("small", ["n0"], gpus=2, queue="line", age=600, annotations=CHECKPOINTS)
    sim.submit("large", gpus=8, queue="line")
    sim.run(61)
    sim.run(3600)
    assert not sim.evicted
    sim.finish("small-0")
    assert "large-0" in sim.run()


def paused_for_an_hour(sim, name):
    evicting = sim.scheduler.open(sim.now).backoff.evicting
    for _ in range(3):
        evicting.strike(f"team/{name}", sim.now)


@pytest.mark.parametrize("actions", ["", "preempt", "preempt, reclaim"])
def test_an_overdue_gang_evicts_as_soon_as_its_pause_ends(actions):
    sim = Sim(config(("reservation", "{reservation.waitSeconds: 60}"), actions=actions))
    sim.add_nodes(2, gpus=8)
    sim.start("small", ["n0"], gpus=8, annotations=CHECKPOINTS)
    paused_for_an_hour(sim, "large")
    sim.submit("large", 2, gpus=8)
    for _ in range(12):
        assert sim.evicted == []
        sim.run(300)
    assert sim.evicted == ["small-0"]


def test_room_is_not_lent_while_its_holder_could_not_take_it_back():
    sim = Sim(RESERVING)
    sim.add_nodes(2, gpus=8)
    sim.start("resident", ["n0"], gpus=8)
    paused_for_an_hour(sim, "large")
    sim.submit("large", 2, gpus=8)
    sim.run(61)
    sim.submit("small", gpus=8, annotations=CHECKPOINTS)
    assert "small-0" not in sim.run(3500)
    assert "small-0" in sim.run(40)
