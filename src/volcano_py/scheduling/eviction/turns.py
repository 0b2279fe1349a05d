"""Gives each preemptor its turn at the planner, for every action that makes room."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Protocol

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.refusal import Cause
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.nomination import (
    awaits_leaving,
    check_again,
    departure,
    evict_for,
    free_at,
    leaving_pods,
    look_past_leaving,
    review_nominations,
)
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.memory.preemptors import may_evict
from volcano_py.scheduling.ordering.gang_queue import GangQueue
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session

_CURABLE = (Cause.NODES, Cause.QUOTA, Cause.SHARE)
_PATIENCE_SECONDS = 120
"""How long a preemptor waits for terminating pods, if evicting others would be quicker."""


class EvictionStrategy(Protocol):
    """How one action makes room."""

    def may_help(self, planner: Planner, preemptor: Preemptor) -> bool:
        """Quickly, from the gang's queue, priority, refusal and amounts alone."""

    def plan(self, planner: Planner, preemptor: Preemptor) -> Steps[Eviction | None]:
        """What it gives is carried out."""

    def why(self, gang: Gang) -> str: ...

    def forget(self) -> None:
        """The cache has changed, and with it the victim table's entries."""


def make_room(session: Session, action: str, strategy: EvictionStrategy) -> Steps[None]:
    """Plan and carry out evictions for `session.preemptors`, in the order of their queues."""
    cluster = session.cluster
    with Trial(cluster) as future:
        look_past_leaving(session, future)
        displaced = review_nominations(session, session.preemptors)
        planner = Planner(session)
        strategy.forget()
        hopeful = yield from _hopeful(session, partial(strategy.may_help, planner), displaced)
        if not hopeful:
            return
        gang_queue = GangQueue(session, hopeful)
        for gang in gang_queue:
            followers = list(islice(cluster.scheduling_queue.equivalent_to(gang), 1, 2))
            with isolating(cluster, gang):
                for preemptor in preemptors_of(session, gang):
                    # Room that was freed for it may still do, and must then be held again.
                    seats = (yield from preemptor.prove(None)) if gang in displaced else None
                    eviction = (
                        Eviction.of_nobody(seats)
                        if seats
                        else (yield from _soonest(future, planner, strategy, preemptor))
                    )
                    if eviction is None:
                        break
                    if not (
                        eviction.victims
                        or gang in displaced
                        or cluster.holds.of(gang, Purpose.NOMINATION)
                        # Unless it is held, that room would be counted for the next gang too.
                        or awaits_leaving(session, gang, eviction.seats)
                    ):
                        check_again(session, gang)
                        break
                    why = strategy.why(gang)
                    yield evict_for(session, future, preemptor, eviction, action, why)
                    planner.forget()
                    strategy.forget()
                    if followers:
                        gang_queue.put_back(followers.pop())
            yield None


def _soonest(
    future: Trial, planner: Planner, strategy: EvictionStrategy, preemptor: Preemptor
) -> Steps[Eviction | None]:
    """The best plan, unless it waits long for a terminating pod and another plan need not."""
    session, limit = preemptor.session, preemptor.session.now + _PATIENCE_SECONDS
    best = yield from strategy.plan(planner, preemptor)
    if best is None:
        return None
    slow = [pod for pod in leaving_pods(session) if departure(pod, session.now) > limit]
    if {pod.node for pod in slow}.isdisjoint(seat.node for seat in best.seats):
        return best
    for pod in slow:
        future.spare(pod)
    try:
        planner.forget()
        other = yield from strategy.plan(planner, preemptor)
    finally:
        for pod in slow:
            future.evict(pod)
    planner.forget()
    if other is None:
        return best
    other_at = max((departure(pod, session.now) for pod in other.victims), default=session.now)
    return other if other_at + _PATIENCE_SECONDS < free_at(session, best) else best


def _hopeful(
    session: Session, may_help: Callable[[Preemptor], bool], displaced: set[Gang]
) -> Steps[list[Gang]]:
    """The preemptors that the quick bound does not rule out. It is asked once for each class."""
    cluster, hopeful = session.cluster, []
    moving = cluster.holds.for_moves  # Their room is on the way.
    verdicts: dict[Gang, bool] = {}
    holds = cluster.holds.by_gang
    # No bound is asked for these, since it would count their own room as taken.
    holders = displaced.union(
        g for g, hold in holds.items() if hold.purpose is not Purpose.RESERVATION
    )
    for gang in session.preemptors:
        refusal = gang.refusal
        if not (gang.admitted and refusal and refusal.cause in _CURABLE) or gang.key in moving:
            continue
        if session.is_paused(gang):
            continue
        with isolating(cluster, gang):
            kind = cluster.scheduling_queue.first_like(gang)
            if gang not in holders and kind not in verdicts:
                if (preemptor := next(preemptors_of(session, gang), None)) is None:
                    continue
                verdicts[kind] = may_help(preemptor)
            if (gang in holders or verdicts[kind]) and may_evict(gang):
                hopeful.append(gang)
        yield None
    return hopeful


def preemptors_of(session: Session, gang: Gang) -> Iterator[Preemptor]:
    """Its minimum, or once that is met, each surplus pod that has no room coming to it."""
    hold = session.cluster.holds.of(gang, Purpose.NOMINATION)
    seated = {seat.pod for seat in hold.seats} if hold else set()
    if not gang.ready:
        if not seated and (pods := session.placeable(gang)):
            preemptor = Preemptor(session, gang, pods)
            if not preemptor.demand.missing_members():
                yield preemptor
        return
    for pod in session.placeable(gang):
        subgroup = gang.subgroups.of(pod) if gang.spec.subgroups else None
        if pod.key not in seated and not (subgroup and subgroup.short):
            yield Preemptor(session, gang, [pod])
