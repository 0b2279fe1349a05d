"""Evicts work that other queues have borrowed, for refused gangs that are entitled to it."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
from pydantic import Field

from volcano_py.api.quantity import Resources
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.actions.allocate import BackfillArguments
from volcano_py.scheduling.actions.shuffle import ShuffleArguments
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.turns import make_room
from volcano_py.scheduling.eviction.victims import VictimFilter
from volcano_py.scheduling.framework.hooks import QueueShares
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session


class ReclaimArguments(BackfillArguments, ShuffleArguments):
    max_domains: int = Field(
        8,
        ge=1,
        alias="maxDomains",
        description="How many HyperNodes are searched for a gang with a network topology.",
    )
    whole_gangs: bool = Field(
        True,
        alias="allowWholeBundle",
        description="Whether a whole gang may be evicted, and not only its surplus pods.",
    )
    trim_surplus: bool = Field(
        True,
        alias="trimSurplus",
        description="Whether an elastic gang may lose some pods and run on.",
    )


def reclaim(session: Session, action: str) -> Steps[None]:
    if session.preemptors and (strategy := reclaiming(session, action)):
        yield from make_room(session, action, strategy)


def reclaiming(session: Session, action: str) -> "Reclaiming | None":
    """None if no plugin says what queues deserve."""
    shares = next(iter(session.policy.having(QueueShares, "enableReclaimable")), None)
    return Reclaiming(session, action, shares) if shares else None


class Reclaiming:
    """The EvictionStrategy whose victims are in queues that are over their share.

    `may_help` asks whether any queue has borrowed enough, which one answer settles for all gangs.
    """

    def __init__(self, session: Session, action: str, shares: QueueShares) -> None:
        self._session = session
        self._action = action
        self._shares = shares
        self.forget()

    def forget(self) -> None:
        self._known: dict[Hashable, tuple[list[Queue], VictimFilter | None]] = {}

    def why(self, gang: Gang) -> str:
        return f"{gang.queue.scope} takes back what it is entitled to"

    def may_help(self, planner: Planner, preemptor: Preemptor) -> bool:
        request = preemptor.demand.least_charge()
        if not self._shares.may_reclaim(preemptor.gang, request):
            return False
        _, victim_filter = self._lenders(None, frozenset(request))
        return victim_filter is not None and planner.may_help(preemptor, victim_filter)

    def plan(self, planner: Planner, preemptor: Preemptor) -> Steps[Eviction | None]:
        shares, queue, request = (
            self._shares,
            preemptor.gang.queue,
            preemptor.demand.least_charge(),
        )
        if not shares.may_reclaim(preemptor.gang, request):
            return None
        if not (victim_filter := self._lenders(queue, frozenset(request))[1]):
            return None

        def yields(victim: Gang, freed: Resources) -> bool:
            return shares.may_give_up(victim.queue, freed, queue, request)

        return (yield from planner.plan(preemptor, replace(victim_filter, yields=yields)))

    def _lenders(
        self, queue: Queue | None, names: frozenset[str]
    ) -> tuple[list[Queue], VictimFilter | None]:
        """Those that may have to yield these resources to the queue or, with None, to any."""
        if (key := (self._action, queue, names)) not in self._known:
            shares, token = self._shares, dict.fromkeys(names, 1)
            if queue is None:
                lenders = [q for q in self._with_victims() if shares.may_have_borrowed(q, token)]
            else:
                others = (q for q in self._lenders(None, names)[0] if q is not queue)
                lenders = [q for q in others if shares.may_give_up(q, token, queue)]
            self._known[key] = lenders, self._victim_filter(key, lenders) if lenders else None
        return self._known[key]

    def _with_victims(self) -> list[Queue]:
        session, victim_table = self._session, self._session.victim_table
        cheap = victim_table.losing_at_most(
            session.arguments[self._action].max_lost_hours, session.now
        )
        numbers = set(victim_table["queue"][victim_table["evictable"] & cheap].tolist())
        return [queue for queue, number in victim_table.queues.items() if number in numbers]

    def _victim_filter(self, key: Hashable, lenders: list[Queue]) -> VictimFilter | None:
        session, victim_table = self._session, self._session.victim_table
        yielding, precedence = np.zeros((2, len(victim_table.queues)), np.int64)
        numbers = [victim_table.queues[queue] for queue in lenders]
        yielding[numbers], precedence[numbers] = 1, [queue.anchor.priority for queue in lenders]
        candidates = victim_table["evictable"] & (yielding[victim_table["queue"]] > 0)
        # A queue of higher priority is reclaimed last, whatever its gangs' priorities.
        levels = (precedence[victim_table["queue"]] << 32) + victim_table["priority"] + 2**31
        return within_limits(
            session, VictimFilter(key, candidates, levels), session.arguments[self._action]
        )


def within_limits(
    session: Session, victim_filter: VictimFilter, arguments: ReclaimArguments
) -> VictimFilter | None:
    if not victim_filter.candidates.any():
        return None
    cheap = session.victim_table.losing_at_most(arguments.max_lost_hours, session.now)
    return replace(
        victim_filter,
        candidates=victim_filter.candidates & cheap,
        whole_gangs=arguments.whole_gangs,
        trims=lambda gang: arguments.trim_surplus,
        max_domains=arguments.max_domains,
    )
