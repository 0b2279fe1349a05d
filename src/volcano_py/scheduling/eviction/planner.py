"""Finds the best set of victims for a claim, and evicts nothing.

Plans compare by their highest victim level, then one victim gang before several, then lost work.
"""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from volcano_py.cluster.holds import Purpose, Seat
from volcano_py.cluster.nodes import Rows, Scores
from volcano_py.cluster.pod import Pod
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.claim import Claim
from volcano_py.scheduling.eviction.clearing import Clearing, node_prices
from volcano_py.scheduling.eviction.victims import Grounds, Victims
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session

_MAX_LEVELS = 8
_MAX_SINGLE_GANGS = 16
_MAX_RETRIES = 12
_SMALL_PLAN = 8


class Eviction(NamedTuple):
    rank: tuple[int, bool, float]
    victims: dict[Pod, int]
    """With their entries in the ledger. Empty if the pods that are leaving anyway are enough."""
    seats: tuple[Seat, ...]
    destinations: Mapping[Pod, str] = {}
    """If the victims are moved, the nodes of their replacements."""

    @classmethod
    def of_nobody(cls, seats: tuple[Seat, ...]) -> "Eviction":
        return cls((-1, False, 0.0), {}, seats)


class Planner:
    """Remembers what was hopeless, so call `forget` whenever the cache has changed."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._ledger = session.ledger
        self.forget()

    def forget(self) -> None:
        self._ledger.refresh(self._session.now)
        self._hopeless: set[Hashable] = set()
        self._rooms: dict[Hashable, tuple[Rows, Scores]] = {}

    def may_help(self, claim: Claim, grounds: Grounds) -> bool:
        """A quick bound that holds for the cache as it stands. False only if no plan exists."""
        cluster, setting = self._session.cluster, ("bound", grounds.key)
        if setting not in self._rooms:
            with Trial(cluster) as trial:
                for reservation in cluster.holds.having(Purpose.RESERVATION):
                    trial.borrow_hold(reservation.gang)
                self._room(grounds, setting)
        entries, room = self._rooms[setting]
        return bool(len(entries)) and claim.may_fit(room)

    def plan(self, claim: Claim, grounds: Grounds) -> Steps[Eviction | None]:
        holders = self._session.reservations_open_to(claim.gang)
        if self._session.cluster.holds.of(claim.gang, Purpose.REPAIR):
            holders.append(claim.gang)
        setting, likeness = (grounds.key, *holders), claim.likeness
        if (setting, likeness) in self._hopeless:
            return None
        best = None
        with Trial(self._session.cluster) as trial:
            for holder in holders:
                trial.borrow_hold(holder)
            entries, room = self._room(grounds, setting)
            if len(entries) and claim.may_fit(room):
                self._lost = self._ledger.lost_work(self._session.now) + grounds.surcharge
                best = yield from self._search(claim, grounds, entries)
        if best is None and likeness is not None:
            self._hopeless.add((setting, likeness))
        return best

    def _room(self, grounds: Grounds, setting: Hashable) -> tuple[Rows, Scores]:
        if setting not in self._rooms:
            entries = np.flatnonzero(grounds.candidates & (self._ledger["row"] >= 0))
            self._rooms[setting] = entries, self._ledger.room_without(entries)
        return self._rooms[setting]

    def _search(self, claim: Claim, grounds: Grounds, entries: Rows) -> Steps[Eviction | None]:
        free = self._session.cluster.nodes.free.astype(np.float64)
        if claim.may_fit(free) and (seats := (yield from claim.prove(None))):
            return Eviction.of_nobody(seats)
        levels = np.unique(grounds.levels[entries]).tolist()
        tried = 0
        for level in levels:
            allowed = entries[grounds.levels[entries] <= level]
            domains = claim.domains(self._ledger.room_without(allowed))
            tried += bool(domains)
            if tried >= _MAX_LEVELS and level != levels[-1]:
                continue
            plans = []
            for within in self._cheapest(claim, domains, allowed)[: self._most_domains(grounds)]:
                if plan := (yield from self._best_in(claim, grounds, allowed, within)):
                    plans.append(plan)
            if plans:
                return min(plans, key=lambda plan: plan.rank)
        return None

    def _most_domains(self, grounds: Grounds) -> int:
        plugin = self._session.policy.plugins.get("network-topology-aware")
        limit = plugin.arguments.max_eviction_domains if plugin else grounds.max_domains
        return max(1, min(limit, grounds.max_domains))

    def _cheapest(
        self, claim: Claim, domains: list[Rows | None], entries: Rows
    ) -> list[Rows | None]:
        if len(domains) < 2:
            return domains
        shape, count = claim.easiest[0]
        prices = node_prices(claim, self._ledger, shape, entries, self._lost)

        def price(rows: Rows | None) -> float:
            cheapest = np.sort(prices if rows is None else prices[rows])[:count]
            return float(cheapest[np.isfinite(cheapest)].sum())

        return sorted(domains, key=price)

    def _best_in(
        self, claim: Claim, grounds: Grounds, entries: Rows, within: Rows | None
    ) -> Steps[Eviction | None]:
        best = yield from self._improved(claim, grounds, entries, within)
        for least, members in self._single_gangs(claim, entries, within) * grounds.one_gang_first:
            if best and not best.rank[1] and best.rank[2] <= least:
                break
            plan = yield from self._improved(claim, grounds, members, within)
            if plan and (not best or plan.rank < best.rank):
                best = plan
        return best

    def _improved(
        self, claim: Claim, grounds: Grounds, entries: Rows, within: Rows | None
    ) -> Steps[Eviction | None]:
        """Find a plan and, while it is small, see whether doing without one victim is cheaper."""
        ledger = self._ledger
        best = yield from self._attempt(claim, grounds, entries, within)
        untried = list(best.victims.values()) if best else []
        for _ in range(_MAX_RETRIES):
            if not best or not untried or len(best.victims) > _SMALL_PLAN:
                break
            entry = max(untried, key=lambda entry: self._lost[entry])
            mates = ledger["gang"][entries] == ledger["gang"][entry]
            without = entries[entries != entry if ledger["elastic"][entry] else ~mates]
            untried = np.intersect1d(untried, without).astype(int).tolist()
            plan = yield from self._attempt(claim, grounds, without, within)
            if plan and plan.rank < best.rank:
                best, entries, untried = plan, without, list(plan.victims.values())
        return best

    def _attempt(
        self, claim: Claim, grounds: Grounds, entries: Rows, within: Rows | None
    ) -> Steps[Eviction | None]:
        session, ledger = self._session, self._ledger
        if not len(entries) or not claim.may_fit(ledger.room_without(entries), within):
            return None
        with Trial(session.cluster) as trial:
            victims = Victims(trial, session.policy, ledger, grounds)
            clearing = Clearing(claim, ledger, victims, within, self._lost)
            if not (yield from clearing.clear(entries)):
                return None
            yield from clearing.prune(grounds.levels)
            taken = list(victims.pods.values())
            several = grounds.one_gang_first and len(victims.by_gang) > 1
            level = int(max(grounds.levels[taken], default=-1))
            rank = (level, several, float(self._lost[taken].sum()))
            return Eviction(rank, dict(victims.pods), clearing.seats)

    def _single_gangs(
        self, claim: Claim, entries: Rows, within: Rows | None
    ) -> list[tuple[float, Rows]]:
        """The gangs whose room alone may be enough, with the least that each could lose."""
        ledger, free = self._ledger, self._session.cluster.nodes.free.astype(np.float64)
        gangs, size = ledger["gang"][entries], len(ledger.members)
        enough = claim.may_fit_by_gang(free, entries, 1, within)
        least = np.bincount(gangs, self._lost[entries], size)
        elastic = entries[ledger["elastic"][entries]]
        np.minimum.at(least, ledger["gang"][elastic], self._lost[elastic])
        able = np.unique(gangs[enough[gangs]])
        cheapest = able[np.argsort(least[able], kind="stable")[:_MAX_SINGLE_GANGS]]
        return [(float(least[gang]), entries[gangs == gang]) for gang in cheapest]
