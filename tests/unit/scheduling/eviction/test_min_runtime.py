"""A queue's minRuntime holds as it is now, and the starts that are promised around it are true."""

from random import Random

import pytest

from tests.unit.scheduling.eviction.test_loans import GRACE, HOUR, promised
from tests.unit.support.history import PRESET
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api.base import read_time, rfc3339

EITHER_ACTION = pytest.mark.parametrize("urgent", [{"queue": "shielded"}, {"queue": "owner"}])


def shielded(ages, min_runtime="30m", text=PRESET):
    """One gang of 8 GPUs for each age fills the cluster, all of which `owner` deserves."""
    sim = Sim(text)
    sim.allot("shielded", deserved=0, minRuntime=min_runtime)
    sim.allot("owner", deserved=8 * len(ages))
    for node, age in zip(sim.add_nodes(len(ages), gpus=8), ages, strict=True):
        sim.start(f"aged{age}", [node], queue="shielded", gpus=8, age=age)
    return sim


@EITHER_ACTION
@pytest.mark.parametrize("sizes", [[8], [8, 8], [8, 7], [4, 4, 8]])
def test_each_gang_starts_when_it_was_promised(urgent, sizes):
    sim, names = shielded([100, 1200, 700]), [f"g{number}" for number in range(len(sizes))]
    for name, gpus in zip(names, sizes, strict=True):
        sim.submit(name, gpus=gpus, priority=9, **urgent)
    sim.run()
    promises, starts = {name: promised(sim, name) for name in names}, {}
    for seconds in (600, 500 - GRACE):
        sim.run(seconds)
        sim.run(GRACE)
        sim.replace_terminating(recreate=False)
        starts = {pod[:2]: rfc3339(sim.now) for pod in sim.run() if pod[0] == "g"} | starts
    assert starts == promises


def test_a_notice_that_ends_before_any_cheap_victim_may_go_sets_the_start():
    sim = shielded([100, 5 * HOUR], min_runtime="2h")
    sim.submit("due", queue="owner", gpus=8)
    sim.run()
    assert promised(sim, "due") == rfc3339(sim.now + HOUR + GRACE)


@pytest.mark.parametrize("text", [PRESET, config()])
@pytest.mark.parametrize(("edited", "wait"), [("40m", 2400), ("10m", 600)])
def test_an_edit_moves_the_promise_and_the_eviction(text, edited, wait):
    sim = shielded([0], text=text)
    sim.submit("urgent", queue="shielded", gpus=8, priority=9)
    sim.run()
    sim.allot("shielded", deserved=0, minRuntime=edited)
    sim.run(2)
    assert promised(sim, "urgent") == rfc3339(sim.now - 2 + wait + GRACE)
    sim.run(wait - 3)
    assert not sim.evicted
    sim.run(1)
    assert sim.evicted


def test_a_promise_follows_the_notice_once_min_runtime_is_removed():
    sim = shielded([2 * HOUR], min_runtime="9h")
    sim.submit("due", queue="owner", gpus=8)
    sim.run()
    assert promised(sim, "due") == rfc3339(sim.now + 7 * HOUR + GRACE)
    sim.allot("shielded", deserved=0)
    sim.run(2)
    assert promised(sim, "due") == rfc3339(sim.now - 2 + HOUR + GRACE)


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(3, 60))]
)
def test_no_gang_starts_later_than_promised_whatever_it_must_evict(seed):
    pick, sim = Random(seed).choice, Sim(PRESET)
    for queue, deserved in (("owner", 32), ("borrower", 16)):
        sim.allot(queue, deserved=deserved, minRuntime=pick(["0s", "20m", "2h"]))
    for number, node in enumerate(sim.add_nodes(6, gpus=8)):
        options = {"queue": pick(["owner", "borrower"]), "age": pick([60, 900, 3000, 9000])}
        sim.start(f"old{number}", pick([[node], [node, node]]), gpus=4, minimum=1, **options)
    names = [f"new{number}" for number in range(pick([1, 2]))]
    for name in names:
        sim.submit(name, pick([1, 2, 3]), queue="owner", gpus=8, priority=pick([0, 9]))
    sim.run()
    promises = {name: read_time(promised(sim, name)) for name in names if promised(sim, name)}
    while promises := {name: at for name, at in promises.items() if not sim.bound(name)}:
        assert sim.now < min(promises.values())
        leaving = [pod.leaves_by for pod in sim.cluster.leaving.values()]
        sim.now = min(*promises.values(), *leaving, max(sim.scheduler.next_wakeup, sim.now + 1))
        if leaving and sim.now >= min(leaving):
            sim.replace_terminating(recreate=False)
        sim.run()
