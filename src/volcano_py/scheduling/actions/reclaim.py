"""Evicts work that other queues have borrowed, for refused gangs that are entitled to it."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from volcano_py.api.quantity import Resources
from volcano_py.cluster.gang import Gang
from volcano_py.cluster.queues import Queue
from volcano_py.scheduling.actions.allocate import BackfillArguments
from volcano_py.scheduling.actions.shuffle import ShuffleArguments
from volcano_py.scheduling.eviction.claim import Claim
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.turns import make_room
from volcano_py.scheduling.eviction.victims import Grounds
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session
from volcano_py.scheduling.sharing import Sharing


class ReclaimArguments(BackfillArguments, ShuffleArguments):
    max_domains: int = Field(8, ge=1, alias="maxDomains")
    whole_gangs: bool = Field(True, alias="allowWholeBundle")
    trim_surplus: bool = Field(True, alias="trimSurplus")


def reclaim(session: Session, action: str) -> Steps[None]:
    sharing = next(iter(session.policy.having(Sharing, "enableReclaimable")), None)
    if sharing is not None and session.claimants:
        yield from make_room(session, action, _Reclaiming(session, action, sharing))


class _Reclaiming:
    """A Tactic. Its bound is the same for all queues, so few claimants ask each lender in turn."""

    def __init__(self, session: Session, action: str, sharing: Sharing[Any]) -> None:
        self._session = session
        self._action = action
        self._sharing = sharing
        self.forget()

    def forget(self) -> None:
        self._known: dict[Hashable, tuple[list[Queue], Grounds | None]] = {}

    def why(self, gang: Gang) -> str:
        return f"{gang.queue.scope} takes back what it is entitled to"

    def may_help(self, planner: Planner, claim: Claim) -> bool:
        request = claim.demand.least_charge()
        if not self._sharing.may_reclaim(claim.gang, request):
            return False
        _, grounds = self._lenders(None, frozenset(request))
        return grounds is not None and planner.may_help(claim, grounds)

    def plan(self, planner: Planner, claim: Claim) -> Steps[Eviction | None]:
        sharing, queue, request = self._sharing, claim.gang.queue, claim.demand.least_charge()
        if not sharing.may_reclaim(claim.gang, request):
            return None
        if not (grounds := self._lenders(queue, frozenset(request))[1]):
            return None

        def yields(victim: Gang, freed: Resources) -> bool:
            return sharing.may_give_up(victim.queue, freed, queue, request)

        return (yield from planner.plan(claim, replace(grounds, yields=yields)))

    def _lenders(
        self, queue: Queue | None, names: frozenset[str]
    ) -> tuple[list[Queue], Grounds | None]:
        """Those that may have to yield these resources to the queue or, with None, to any."""
        if (key := (self._action, queue, names)) not in self._known:
            sharing, token = self._sharing, dict.fromkeys(names, 1)
            if queue is None:
                lenders = [q for q in self._with_victims() if sharing.may_have_borrowed(q, token)]
            else:
                others = (q for q in self._lenders(None, names)[0] if q is not queue)
                lenders = [q for q in others if sharing.may_give_up(q, token, queue)]
            self._known[key] = lenders, self._grounds(key, lenders) if lenders else None
        return self._known[key]

    def _with_victims(self) -> list[Queue]:
        session, ledger = self._session, self._session.ledger
        cheap = ledger.losing_at_most(session.arguments[self._action].max_lost_hours, session.now)
        numbers = set(ledger["queue"][ledger["evictable"] & cheap].tolist())
        return [queue for queue, number in ledger.queues.items() if number in numbers]

    def _grounds(self, key: Hashable, lenders: list[Queue]) -> Grounds | None:
        session, ledger = self._session, self._session.ledger
        yielding, precedence = np.zeros((2, len(ledger.queues)), np.int64)
        numbers = [ledger.queues[queue] for queue in lenders]
        yielding[numbers], precedence[numbers] = 1, [queue.anchor.priority for queue in lenders]
        candidates = ledger["evictable"] & (yielding[ledger["queue"]] > 0)
        # A queue of higher priority is reclaimed last, whatever its gangs' priorities.
        levels = (precedence[ledger["queue"]] << 32) + ledger["priority"] + 2**31
        return within_limits(
            session, Grounds(key, candidates, levels), session.arguments[self._action]
        )


def within_limits(
    session: Session, grounds: Grounds, arguments: ReclaimArguments
) -> Grounds | None:
    if not grounds.candidates.any():
        return None
    cheap = session.ledger.losing_at_most(arguments.max_lost_hours, session.now)
    return replace(
        grounds,
        candidates=grounds.candidates & cheap,
        whole_gangs=arguments.whole_gangs,
        trims=lambda gang: arguments.trim_surplus,
        max_domains=arguments.max_domains,
    )
