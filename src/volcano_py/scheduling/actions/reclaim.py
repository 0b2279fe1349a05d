"""Evicts work that other queues have borrowed, for refused gangs that are entitled to it."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.actions.allocate import BackfillArguments
from volcano_py.scheduling.eviction.notice import Among, EvictionArguments, GivesNotice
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


def reclaim(session: Session, action: str) -> Steps[None]:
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
        request = preemptor.demand.least_charge()
        if not self._shares.may_reclaim(preemptor.gang, request):
            return False
        _, victim_filter = self._borrowers(None, frozenset(request), Among.EVENTUAL)
        return victim_filter is not None and planner.may_help(preemptor, victim_filter)

    def may_promise(self, preemptor: Preemptor, gang: Gang) -> bool:
        together = dict(self._promised.get(gang.queue, {}))
        add_to(together, preemptor.demand.least_charge())
        if within_share := self._shares.may_reclaim(gang, together):
            self._promised[gang.queue] = together
        return within_share

    def plan_among(
        self, planner: Planner, preemptor: Preemptor, among: Among
    ) -> Steps[Eviction | None]:
        shares, gang, request = self._shares, preemptor.gang, preemptor.demand.least_charge()
        if not shares.may_reclaim(gang, request):
            return None
        if not (victim_filter := self._borrowers(gang.queue, frozenset(request), among)[1]):
            return None

        def yields(victim: Gang, freed: Resources) -> bool:
            return shares.may_give_up(victim.queue, freed, gang.queue, request)

        eviction = yield from planner.plan(preemptor, replace(victim_filter, yields=yields))
        return eviction and eviction._replace(grounds=(self._action, self.why(gang)))

    def _borrowers(
        self, queue: Queue | None, names: frozenset[str], among: Among
    ) -> tuple[list[Queue], VictimFilter | None]:
        """Those that may have to yield these resources to the queue or, with None, to any."""
        if (key := (self._action, queue, names, among)) not in self._known:
            shares, token = self._shares, dict.fromkeys(names, 1)
            if queue is None:
                found = [q for q in self._with_victims(among) if shares.may_have_borrowed(q, token)]
            else:
                others = (q for q in self._borrowers(None, names, among)[0] if q is not queue)
                found = [q for q in others if shares.may_give_up(q, token, queue)]
            self._known[key] = found, self._victim_filter(key, found, among) if found else None
        return self._known[key]

    def _with_victims(self, among: Among) -> list[Queue]:
        victim_table = self._session.victim_table
        numbers = set(victim_table["queue"][self._evictable(among)].tolist())
        return [queue for queue, number in victim_table.queues.items() if number in numbers]

    def _victim_filter(
        self, key: Hashable, borrowers: list[Queue], among: Among
    ) -> VictimFilter | None:
        victim_table = self._session.victim_table
        yielding, precedence = np.zeros((2, len(victim_table.queues)), np.int64)
        numbers = [victim_table.queues[queue] for queue in borrowers]
        yielding[numbers], precedence[numbers] = 1, [queue.anchor.priority for queue in borrowers]
        candidates = self._evictable(among) & (yielding[victim_table["queue"]] > 0)
        # A queue of higher priority is reclaimed last, whatever its gangs' priorities.
        levels = (precedence[victim_table["queue"]] << 32) + victim_table["priority"] + 2**31
        return self._within_limits(VictimFilter(key, candidates, levels), among)
