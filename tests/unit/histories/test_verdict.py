"""A few histories pass, and each kind of planted bug gives its failure and a short story."""

import pytest

from tests.histories.events import FullHistory
from tests.histories.shrinking import shrink
from tests.histories.verdict import judge
from tests.unit.support.history import NODES
from volcano_py.cluster.pods.pod import State
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.plan import Plan
from volcano_py.scheduling.scheduler import Scheduler
from volcano_py.scheduling.session import Session

SEEDS = [0, 1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 300))]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_history_has_no_failure(seed):
    failure = judge(seed, range(14))
    assert not failure, "\n".join([*failure.story, failure.details])


def test_a_move_may_use_devices_that_a_later_reservation_holds():
    assert judge(5254, [1, 3, 6, 7, 8]) is None


def test_reserved_room_is_offered_again_when_its_holders_share_shrinks():
    assert judge(6597, [0, 1, 2, 3, 4, 6, 8, 13]) is None


def test_nodes_are_asked_for_a_gang_that_was_refused_in_a_session_that_was_cut_short():
    assert judge(6676, [5, 6, 10, 11]) is None


@pytest.mark.parametrize(("seed", "steps"), [(7549, [0, 1, 2, 3, 4, 11]), (8623, range(1, 13))])
def test_reservations_do_not_take_turns_at_evicting_a_gang_that_checkpoints(seed, steps):
    assert judge(seed, steps) is None


def test_a_victim_that_comes_back_with_an_anti_affinity_is_not_evicted_for_ever():
    assert judge(138, [0, 1, 2, 5, 8, 9]) is None


class OneAfterTheOther(FullHistory):
    """Two gangs that each need all nodes, with nothing else going on."""

    def take_step(self, number):
        for name in ("first", "second"):
            self.gangs[name] = self.sim.submit(name, len(NODES), gpus=8)

    def _add_queue(self, name):
        self.sim.add_queue(name)


def verdict():
    failure = judge(0, [0], OneAfterTheOther)
    return failure and failure.kind


def after_each_session(monkeypatch, extra):
    session = Scheduler.session

    def with_extra(self, now):
        yield from session(self, now)
        yield from extra(self, now) or ()

    monkeypatch.setattr(Scheduler, "session", with_extra)


def test_two_gangs_pass_with_no_bug():
    assert verdict() is None


def test_an_error_is_a_failure(monkeypatch):
    after_each_session(monkeypatch, lambda scheduler, now: 1 / 0)
    assert verdict().startswith("ZeroDivisionError in test_verdict.py")


def test_drift_is_a_failure(monkeypatch):
    def miscount(scheduler, now):
        scheduler.cluster.queues.root.allocated["cpu"] = 1

    after_each_session(monkeypatch, miscount)
    assert verdict().startswith("AssertionError in sim.py")


def test_an_eviction_loop_is_a_failure(monkeypatch):
    def evict_all(scheduler, now):
        session, pods = scheduler.open(now), scheduler.cluster.pods.values()
        if running := [pod for pod in pods if pod.state is State.RUNNING]:
            yield Plan("", evictions=tuple(session.evict(pod, "whim", "") for pod in running))

    after_each_session(monkeypatch, evict_all)
    assert verdict() == "eviction loop"


def test_a_gang_that_is_refused_for_ever_starves(monkeypatch):
    def refuse_once_it_has_waited(session, gang):
        return gang.refusal and Refusal(Cause.ERROR, "it has waited before")

    monkeypatch.setattr(Session, "obstacle", refuse_once_it_has_waited)
    assert verdict() == "starvation"


def test_a_gang_that_sleeps_though_it_fits_is_a_failure(monkeypatch):
    refusals = [Refusal(Cause.ERROR, "not now")] * 2
    monkeypatch.setattr(Session, "obstacle", lambda *_: refusals.pop() if refusals else None)
    assert verdict() == "missed wake-up"


def test_a_wait_with_no_reason_is_a_failure(monkeypatch):
    def forget_reasons(scheduler, now):
        for each in (*scheduler.cluster.gangs, *scheduler.cluster.pods.values()):
            each.refusal = None

    after_each_session(monkeypatch, forget_reasons)
    assert verdict() == "silent wait"


def test_shrinking_keeps_only_the_steps_that_the_failure_needs():
    assert shrink(range(40), lambda steps: {3, 17, 18} <= set(steps)) == [3, 17, 18]
