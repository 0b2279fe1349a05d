"""Evicts work that other queues have borrowed, for refused gangs that are entitled to it."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from volcano_py.api.quantity import Resources, accelerators
from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.actions.allocate import BackfillArguments
from volcano_py.scheduling.eviction.notice import Among, EvictionArguments, GivesNotice
from volcano_py.scheduling.eviction.over_budget import OverBudget
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.promises import promise_starts
from volcano_py.scheduling.eviction.turns import make_room
from volcano_py.scheduling.eviction.victims import VictimFilter
from volcano_py.scheduling.framework.hooks import QueueShares
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session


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
    """The grounds on which the gang may reclaim what it asks for.

    A queue that deserves 8 H100s may take those back even if it is over its share of GPUs.
    """
    grounds = _grounds(cluster, shares, gang, request)
    return [ground for ground in grounds if shares.may_reclaim(gang, ground.request)]


def _grounds(
    cluster: Cluster, shares: QueueShares, gang: Gang, request: Resources
) -> list[Entitlement]:
    """Those that it could claim on, whether or not its queue has that much left."""
    models = cluster.models.masks
    if not (models and (count := accelerators(request))):
        return [Entitlement(request)]
    own = tuple(model for model in models if model in shares.deserved(gang.queue))
    return [*(Entitlement({model: count}) for model in models), Entitlement(request, own)]


def reclaim(session: Session, action: str) -> Steps[None]:
    if session.preemptors and session.cluster.queues.any_spent:
        yield from make_room(session, action, over_budget := OverBudget(session, action))
        yield from promise_starts(session, over_budget)
    if session.preemptors and (strategy := reclaiming(session, action)):
        yield from make_room(session, action, strategy)
        yield from promise_starts(session, strategy)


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
        for ground in self._entitlements(preemptor):
            _, victim_filter = self._borrowers(None, ground, Among.EVENTUAL)
            if victim_filter and planner.may_help(preemptor, victim_filter):
                return True
        return False

    def may_promise(self, preemptor: Preemptor, gang: Gang) -> bool:
        return self._promised_with(preemptor, gang) is not None

    def promise(self, preemptor: Preemptor, gang: Gang) -> bool:
        if together := self._promised_with(preemptor, gang):
            self._promised.setdefault(gang.queue, {}).update(together)
        return bool(together)

    def _promised_with(self, preemptor: Preemptor, gang: Gang) -> Resources | None:
        """What its queue's gangs would have been promised in all. None if that is too much."""
        promised, cluster = self._promised.get(gang.queue, {}), self._session.cluster
        for ground in _grounds(cluster, self._shares, gang, preemptor.demand.least_charge()):
            together = {name: q + promised.get(name, 0) for name, q in ground.request.items()}
            if self._shares.may_reclaim(gang, together):
                return together
        return None

    def plan_among(
        self, planner: Planner, preemptor: Preemptor, among: Among
    ) -> Steps[Eviction | None]:
        gang = preemptor.gang
        for ground in self._entitlements(preemptor):
            if victim_filter := self._borrowers(gang.queue, ground, among)[1]:
                yields = partial(self._yields, gang.queue, ground.request)
                victim_filter = replace(victim_filter, yields=yields)
                if plan := (yield from self._search(planner, preemptor, victim_filter, among)):
                    grounds = self._action, self.why(gang)
                    return plan._replace(grounds=dict.fromkeys(plan.victims, grounds))
        return None

    def is_entitled(self, preemptor: Preemptor) -> bool:
        return bool(self._entitlements(preemptor))

    def borrowed(self, gang: Gang, request: Resources) -> Mask | None:
        """The entries in other queues that may have borrowed some of this. None if none has."""
        victim_table = self._session.victim_table
        _, anyone = self._borrowers(None, Entitlement(request), Among.EVENTUAL)
        if anyone is None:
            return None
        own = victim_table["queue"] == victim_table.queues.get(gang.queue, -1)
        others: Mask = anyone.candidates & ~own
        return others if others.any() else None

    def _yields(self, queue: Queue, request: Resources, victim: Gang, freed: Resources) -> bool:
        return self._shares.may_give_up(victim.queue, freed, queue, request)

    def _entitlements(self, preemptor: Preemptor) -> list[Entitlement]:
        request = preemptor.demand.least_charge()
        return entitlements_of(self._session.cluster, self._shares, preemptor.gang, request)

    def _borrowers(
        self, queue: Queue | None, ground: Entitlement, among: Among
    ) -> tuple[list[Queue], VictimFilter | None]:
        """Those that may have to yield what is claimed to the queue or, with None, to any."""
        names = frozenset(ground.request)
        if (key := (self._action, queue, names, ground.not_on, among)) not in self._known:
            shares, token = self._shares, dict.fromkeys(names, 1)
            if queue is None:
                found = [q for q in self._with_victims(among) if shares.may_have_borrowed(q, token)]
            else:
                others = (q for q in self._borrowers(None, ground, among)[0] if q is not queue)
                found = [q for q in others if shares.may_give_up(q, token, queue)]
            victim_filter = self._victim_filter(key, found, ground, among) if found else None
            self._known[key] = found, victim_filter
        return self._known[key]

    def _with_victims(self, among: Among) -> list[Queue]:
        victim_table = self._session.victim_table
        numbers = set(victim_table["queue"][self._evictable(among)].tolist())
        return [queue for queue, number in victim_table.queues.items() if number in numbers]

    def _victim_filter(
        self, key: Hashable, borrowers: list[Queue], ground: Entitlement, among: Among
    ) -> VictimFilter | None:
        victim_table = self._session.victim_table
        yielding, precedence = np.zeros((2, len(victim_table.queues)), np.int64)
        numbers = [victim_table.queues[queue] for queue in borrowers]
        yielding[numbers], precedence[numbers] = 1, [queue.anchor.priority for queue in borrowers]
        candidates = self._evictable(among) & (yielding[victim_table["queue"]] > 0)
        for model in ground.not_on:
            candidates &= ~self._session.cluster.models.masks[model][victim_table["row"]]
        # A queue of higher priority is reclaimed last, whatever its gangs' priorities.
        levels = (precedence[victim_table["queue"]] << 32) + victim_table["priority"] + 2**31
        return self._within_limits(VictimFilter(key, candidates, levels), among)
