"""Tells a gang that may not evict yet when it will start: its PodGroup's `expectedStartTime`.

It waits either for its notice period to end, or for its victims' protection, such as a queue's
minRuntime. Its victims' grace period comes on top.
"""

import math
from itertools import chain, islice

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Hold, Purpose
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.nomination import look_past_leaving
from volcano_py.scheduling.eviction.notice import Among, GivesNotice, notice_ends
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor, waiting_since
from volcano_py.scheduling.eviction.turns import preemptors_of
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session

_MAX_TOLD_OF_A_CLASS = 64
_MAX_PLAYED_THROUGH = 32


def promise_starts(session: Session, strategy: GivesNotice) -> Steps[None]:
    """Call after `make_room`, for the gangs that the strategy found no victims for."""
    if not strategy.unserved:
        return
    protected = session.victim_table["evictable_later"].any()
    if not (protected or strategy.gives_notice):
        return
    waiting = session.cluster.scheduling_queue
    parked = (gang for gang in strategy.unserved if gang in waiting.unschedulable)
    firsts = [gang for gang in parked if waiting.first_like(gang) is gang]
    with Trial(session.cluster) as future:
        look_past_leaving(session, future)
        promises = _Promises(session, strategy, future)
        for gang in sorted(firsts, key=session.policy.gang_sort_key):
            preemptor = strategy.unserved[gang]
            if session.now < (ends := notice_ends(preemptor, strategy.arguments)) < math.inf:
                waiting.set_alarm(gang, ends)
            promise = promises.after_protection if protected else promises.after_notice
            with isolating(session.cluster, gang):
                yield from promise(preemptor)
            yield None


def publish_promises(session: Session) -> None:
    """Call once every action has run. A promise that none of them has renewed is withdrawn."""
    waiting, promises = session.cluster.scheduling_queue, session.promises
    firsts = (gang for gang in session.preemptors if gang.promised_start)
    # A class may have thousands of gangs, and while it has a promise only its front is told.
    told = (
        islice(waiting.equivalent_to(first), _MAX_TOLD_OF_A_CLASS if first in promises else None)
        for first in firsts
    )
    for gang in [*promises, *chain.from_iterable(told)]:
        if gang.promised_start != promises.get(gang):
            gang.promised_start = promises.get(gang)
            session.cluster.gangs.unreported[gang] = None


class _Promises:
    """Each public method promises starts to the equivalence class that a preemptor is first in."""

    def __init__(self, session: Session, strategy: GivesNotice, future: Trial) -> None:
        self._session = session
        self._strategy = strategy
        self._future = future
        self._victims: dict[Pod, int] = {}
        """Those that earlier promises rest on. `future` has evicted them."""
        self._free_at: dict[str, float] = {}
        """By node, when those victims will have left it."""
        self._played = 0
        self._planner = Planner(session, self._victims)
        strategy.forget()

    def after_notice(self, first: Preemptor) -> Steps[None]:
        """If no victim is protected, each gang starts when its own notice ends.

        So one search serves the whole class, and need not be repeated while its promise stands.
        """
        session, strategy = self._session, self._strategy
        if not strategy.may_promise(first, first.gang):
            return
        start, ends = first.gang.promised_start or 0, notice_ends(first, strategy.arguments)
        longest_grace = session.victim_table["grace"].max(initial=0)
        if not (session.now < start and ends <= start <= ends + longest_grace):
            eviction = yield from strategy.plan_among(self._planner, first, Among.EVENTUAL)
            start = self._start_after(first, eviction) if eviction else 0
        equals = session.cluster.scheduling_queue.equivalent_to(first.gang)
        for gang in islice(equals, _MAX_TOLD_OF_A_CLASS):
            if start <= session.now or not strategy.promise(first, gang):
                break
            self._promise(gang, start + max(waiting_since(gang) - first.since, 0))

    def after_protection(self, first: Preemptor) -> Steps[None]:
        """Each victim's protection ends at its own time, so the evictions are played through.

        If two gangs wait for victims that may go at 10:00 and 10:30, the second is told 10:30.
        """
        session = self._session
        equals = session.cluster.scheduling_queue.equivalent_to(first.gang)
        for gang in list(islice(equals, max(_MAX_PLAYED_THROUGH - self._played, 1))):
            self._played += 1
            preemptor = first if gang is first.gang else next(preemptors_of(session, gang), None)
            if preemptor is None:
                return
            plan = yield from self._strategy.plan_among(self._planner, preemptor, Among.EVENTUAL)
            if not plan or (start := self._start_after(preemptor, plan)) <= session.now:
                return
            self._promise(gang, start)
            self._play(gang, plan, start)

    def _start_after(self, preemptor: Preemptor, eviction: Eviction) -> float:
        """0 if the plan rests on no victim, neither its own nor one of an earlier promise."""
        start = max(self._free_at.get(seat.node, 0) for seat in eviction.seats)
        if not eviction.victims:
            return start
        grace = max(pod.grace for pod in eviction.victims)
        return max(start, self._strategy.evicts_at(preemptor, eviction) + grace)

    def _play(self, gang: Gang, eviction: Eviction, start: float) -> None:
        """Evict the victims in `future`, and give the gang their room there."""
        for pod in eviction.victims:
            self._future.evict(pod, self._session.cluster.gangs.of(pod))
            self._free_at[pod.node] = max(start, self._free_at.get(pod.node, 0))
        self._victims.update(eviction.victims)
        self._future.borrow_hold(gang)
        self._future.hold(Hold(gang, eviction.seats, Purpose.NOMINATION, gang.queue))
        self._planner.forget()
        self._strategy.forget()

    def _promise(self, gang: Gang, start: float) -> None:
        promises = self._session.promises
        promises[gang] = min(start, promises.get(gang, math.inf))
