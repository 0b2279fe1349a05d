"""Caches change no decision, and an error at any point of a session leaves the cache right."""

import contextlib
import sys
from random import Random

import pytest

from tests.unit.support.history import NODES, History, all_features
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.cluster.audit import drifts, recount
from volcano_py.scheduling.placement.node_scores import NodeFinder

STEPS = 40
SEEDS = [1, 2, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(3, 100))]


@pytest.fixture(autouse=True)
def _no_throttle(monkeypatch):
    """Otherwise an eviction may come a second later in one history than in the other."""
    monkeypatch.setattr("volcano_py.scheduling.memory.preemptors._RECHECK_SECONDS", 0)
    monkeypatch.setattr("volcano_py.cluster.cache._SHORT_BACKLOG", 0)


class Eager(Sim):
    """Lets no change of its own wait for the next instant."""

    def run(self, seconds=0):
        super().run(seconds)
        while True:
            decided = len(self.plans)
            if super().run() is not None and len(self.plans) == decided:
                return self.bound()


class WithoutShortcuts(Eager):
    """Tries every gang by itself in every session, and keeps no score or victim from the last."""

    def restart(self):
        super().restart()
        scheduler, session = self.scheduler, self.scheduler.session

        def afresh(now):
            scheduler.policy.equivalence.opaque_gangs = True
            scheduler.finder = NodeFinder(scheduler.cluster, scheduler.policy)
            scheduler.finder.best_for_run = lambda pods, within: []
            scheduler._victim_table.set_policy(scheduler.policy)
            scheduler.cluster.nodes.stale = True
            scheduler.cluster.scheduling_queue.wake_all()
            return session(now)

        scheduler.session = afresh


def assert_same_plans(first, second, disturb=lambda: None):
    for _ in range(STEPS):
        disturb()
        assert first.step() == second.step(), "\n".join([*first.story, second.story[-1]])
    assert first.sim.plans


@pytest.mark.parametrize("seed", SEEDS)
def test_the_plans_are_the_same_with_caches_parking_and_equivalence_off(seed):
    assert_same_plans(History(seed, sim_type=Eager), History(seed, sim_type=WithoutShortcuts))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_reload_the_same_shard_or_a_recount_changes_no_plan(seed):
    calm, disturbed = (History(seed, sim_type=Eager) for _ in range(2))
    sim, random = disturbed.sim, Random(seed)

    def set_shard(each=sim):
        each.scheduler.set_shard(frozenset(NODES[1:]), None, soft=False)

    disturbances = [lambda: sim.configure(all_features()), lambda: recount(sim.cluster), list]
    if seed % 2:
        set_shard(calm.sim)
        set_shard()
        disturbances.append(set_shard)
    assert_same_plans(calm, disturbed, lambda: random.choice(disturbances)())


class Planted(Exception):
    pass


@contextlib.contextmanager
def raising_at(call):
    """Make one call of a function of `scheduling/` fail, by its number."""

    def trace(frame, event, _):
        nonlocal call
        name = frame.f_code.co_filename
        if "volcano_py/scheduling/" in name and frame.f_lasti <= 2:  # Not a generator resuming.
            call -= 1
            if call == 0:
                raise Planted

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(None)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_error_at_any_point_of_a_session_leaves_the_cache_equal_to_a_recount(seed):
    history, random, set_aside = History(seed), Random(seed), 0
    sim = history.sim
    sim.expects_faults = True
    for turn in range(100):
        if turn >= 25 and set_aside:  # With some seeds, it takes longer until an error hits a gang.
            break
        history.submit()
        sim.cluster.settle(sim.now)
        plans = []
        try:
            with raising_at(random.randrange(1, 500)):
                plans.extend(filter(None, sim.scheduler.session(sim.now)))
        except Planted:  # It belonged to no gang, so the process ends.
            sim.restart()
            plans = []
        set_aside += bool(sim.cluster.faults.unreported)
        sim.cluster.faults.unreported.clear()
        sim._after_session(plans)
        assert not list(drifts(sim.cluster))
        history.step()
    assert set_aside


@pytest.mark.parametrize("sim_type", [Eager, WithoutShortcuts])
def test_a_victim_gets_no_reservation_in_the_session_that_evicts_it(sim_type):
    """Its surplus pod is refused in that session only if it is not parked."""
    sim = sim_type(config(("reservation", "{reservation.waitSeconds: 0}")))
    sim.add_nodes(2, gpus=8)
    sim.start("fixed", ["n1"], gpus=8, priority=9)
    sim.start_pod(sim.submit("elastic", 2, minimum=1, gpus=8)[0], "n0")
    sim.run()
    sim.submit("urgent", gpus=8, priority=9)
    assert any(plan and plan.evictions for plan in list(sim.scheduler.session(sim.now)))
    assert sim.gang("elastic") not in sim.cluster.holds.by_gang
