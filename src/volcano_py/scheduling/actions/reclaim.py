"""Evicts work that other queues have borrowed, for refused gangs that are entitled to it."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from volcano_py.api.quantity import Resources, accelerators
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.actions.allocate import BackfillArguments
from volcano_py.scheduling.eviction.notice import Among, EvictionArguments, GivesNotice
from volcano_py.scheduling.eviction.over_budget import OverBudget
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.turns import make_room
from volcano_py.scheduling.eviction.victims import VictimFilter
from volcano_py.scheduling.framework.hooks import QueueShares
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session

RECLAIM_ACTIONS = ("reclaim", "gangreclaim")


class ReclaimArguments(BackfillArguments, EvictionArguments):
    pass


class Entitlement(NamedTuple):
    """One ground on which a gang may take room back."""

    request: Resources
    """What its queue is entitled to: all that it asks for, or its accelerators as one model."""
    not_on: tuple[str, ...] = ()
    """The models whose nodes this ground does not cover."""


def entitlements_of(
    cluster: Cluster, shares: QueueShares, gang: Gang, request: Resources
) -> list[Entitlement]:
    """A queue that has a share of a model takes that model back on the strength of it alone."""
    claims = [Entitlement(request)]
    if cluster.models.masks and (count := accelerators(request)):
        own = tuple(model for model in cluster.models.masks if model in shares.deserved(gang.queue))
        claims = [
            *(Entitlement({model: count}) for model in cluster.models.masks),
            Entitlement(request, own),
        ]
    return [claim for claim in claims if shares.may_reclaim(gang, claim.request)]


def reclaim(session: Session, action: str) -> Steps[None]:
    if session.preemptors and session.cluster.queues.any_spent:
        yield from make_room(session, action, over_budget := OverBudget(session, action))
        yield from over_budget.promise_starts()
    if session.preemptors and (strategy := reclaiming(session, action)):
        yield from make_room(session, action, strategy)
        yield from strategy.promise_starts()


def reclaiming(session: Session, action: str) -> "Reclaiming | None":
    """None if no plugin says what queues deserve."""
    shares = next(iter(session.policy.having(QueueShares, "enableReclaimable")), None)
    return Reclaiming(session, action, shares) if shares else None


class Reclaiming(GivesNotice):
    """The EvictionStrategy whose victims are in queues that are over their share.

    `may_help` asks whether any queue has borrowed enough, which one answer settles for all gangs.
    """

    def __init__(self, session: Session, action: str, shares: QueueShares) -> None:
        super().__init__(session, action)
        self._shares = shares
        self._promised: dict[Queue, Resources] = {}

    def forget(self) -> None:
        self._known: dict[Hashable, tuple[list[Queue], VictimFilter | None]] = {}

    def why(self, gang: Gang) -> str:
        return f"{gang.queue.scope} takes back what it is entitled to"

    def may_help(self, planner: Planner, preemptor: Preemptor) -> bool:
        for claim in self._claims(preemptor):
            _, victim_filter = self._borrowers(None, claim, Among.EVENTUAL)
            if victim_filter and planner.may_help(preemptor, victim_filter):
                return True
        return False

    def may_promise(self, preemptor: Preemptor, gang: Gang) -> bool:
        return self._promised_with(preemptor, gang) is not None

    def note_promise(self, preemptor: Preemptor, gang: Gang) -> None:
        self._promised.setdefault(gang.queue, {}).update(self._promised_with(preemptor, gang) or {})

    def _promised_with(self, preemptor: Preemptor, gang: Gang) -> Resources | None:
        """What its queue's gangs would have been promised in all. None if that is too much."""
        promised = self._promised.get(gang.queue, {})
        for claim in self._claims(preemptor):
            together = {name: q + promised.get(name, 0) for name, q in claim.request.items()}
            if self._shares.may_reclaim(gang, together):
                return together
        return None

    def plan_among(
        self, planner: Planner, preemptor: Preemptor, among: Among
    ) -> Steps[Eviction | None]:
        gang = preemptor.gang
        for claim in self._claims(preemptor):
            if victim_filter := self._borrowers(gang.queue, claim, among)[1]:
                yields = partial(self._yields, gang.queue, claim.request)
                if eviction := (
                    yield from planner.plan(preemptor, replace(victim_filter, yields=yields))
                ):
                    return eviction._replace(grounds=(self._action, self.why(gang)))
        return None

    def _yields(self, queue: Queue, request: Resources, victim: Gang, freed: Resources) -> bool:
        return self._shares.may_give_up(victim.queue, freed, queue, request)

    def _claims(self, preemptor: Preemptor) -> list[Entitlement]:
        request = preemptor.demand.least_charge()
        return entitlements_of(self._session.cluster, self._shares, preemptor.gang, request)

    def _borrowers(
        self, queue: Queue | None, claim: Entitlement, among: Among
    ) -> tuple[list[Queue], VictimFilter | None]:
        """Those that may have to yield what is claimed to the queue or, with None, to any."""
        names = frozenset(claim.request)
        if (key := (self._action, queue, names, claim.not_on, among)) not in self._known:
            shares, token = self._shares, dict.fromkeys(names, 1)
            if queue is None:
                found = [q for q in self._with_victims(among) if shares.may_have_borrowed(q, token)]
            else:
                others = (q for q in self._borrowers(None, claim, among)[0] if q is not queue)
                found = [q for q in others if shares.may_give_up(q, token, queue)]
            victim_filter = self._victim_filter(key, found, claim, among) if found else None
            self._known[key] = found, victim_filter
        return self._known[key]

    def _with_victims(self, among: Among) -> list[Queue]:
        victim_table = self._session.victim_table
        numbers = set(victim_table["queue"][self._evictable(among)].tolist())
        return [queue for queue, number in victim_table.queues.items() if number in numbers]

    def _victim_filter(
        self, key: Hashable, borrowers: list[Queue], claim: Entitlement, among: Among
    ) -> VictimFilter | None:
        victim_table = self._session.victim_table
        yielding, precedence = np.zeros((2, len(victim_table.queues)), np.int64)
        numbers = [victim_table.queues[queue] for queue in borrowers]
        yielding[numbers], precedence[numbers] = 1, [queue.anchor.priority for queue in borrowers]
        candidates = self._evictable(among) & (yielding[victim_table["queue"]] > 0)
        for model in claim.not_on:
            candidates &= ~self._session.cluster.models.masks[model][victim_table["row"]]
        # A queue of higher priority is reclaimed last, whatever its gangs' priorities.
        levels = (precedence[victim_table["queue"]] << 32) + victim_table["priority"] + 2**31
        return self._within_limits(VictimFilter(key, candidates, levels), among)
