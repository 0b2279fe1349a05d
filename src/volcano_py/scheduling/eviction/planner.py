"""Finds the best set of victims for a preemptor, and evicts nothing.

Plans compare by their highest victim level, then by whether they stop no gang, one or several, and
then by their price, which is mostly lost work.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from volcano_py.cluster.arrays import Rows, Scores
from volcano_py.cluster.holds import Purpose, Seat
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.selection import VictimSelection, node_prices
from volcano_py.scheduling.eviction.victims import VictimFilter, Victims
from volcano_py.scheduling.framework.hooks import DomainLimit
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session

_MAX_LEVELS = 8
_MAX_SINGLE_GANGS = 16
_MAX_RETRIES = 12
_SMALL_PLAN = 8
_SEVERAL = 2


class Eviction(NamedTuple):
    """A plan that makes room: the victims, and the seats that the preemptor then gets."""

    rank: tuple[int, int, float]
    """The highest level, how many gangs it stops (2 for several), and the price."""
    victims: dict[Pod, int]
    """With their entries in the victim table. Empty if the pods that leave anyway are enough."""
    seats: tuple[Seat, ...]
    destinations: Mapping[Pod, str] = {}
    """If the victims are moved, the nodes of their replacements."""
    grounds: Mapping[Pod, tuple[str, str]] = {}
    """The action and the reason to give a victim, if not those of the action that planned it."""

    @classmethod
    def of_nobody(cls, seats: tuple[Seat, ...]) -> "Eviction":
        return cls((-1, 0, 0.0), {}, seats)


class Planner:
    """Searches for eviction plans.

    It remembers what was hopeless, so call `forget` whenever the cache has changed.
    """

    def __init__(self, session: Session, earlier: Mapping[Pod, int] = {}) -> None:
        """`earlier` are the victims, with their entries, that an open trial has evicted."""
        self._session = session
        self.earlier = earlier
        self._victim_table = session.victim_table
        self.forget()

    def forget(self) -> None:
        self._victim_table.refresh(self._session.now)
        self._hopeless: set[Hashable] = set()
        self._rooms: dict[Hashable, tuple[Rows, Scores]] = {}

    def may_help(self, preemptor: Preemptor, victim_filter: VictimFilter) -> bool:
        """A quick bound that holds for the cache as it stands. False only if no plan exists."""
        setting = "bound", victim_filter.key
        if setting not in self._rooms:
            with Trial(self._session.cluster) as trial:
                trial.borrow_reservations()
                self._room(victim_filter, setting)
        entries, room = self._rooms[setting]
        return bool(len(entries)) and preemptor.may_fit(room)

    def plan(self, preemptor: Preemptor, victim_filter: VictimFilter) -> Steps[Eviction | None]:
        holders = self._session.reservations_open_to(preemptor.gang)
        own = self._session.cluster.holds.by_gang.get(preemptor.gang)
        if own and own.purpose in (Purpose.REPAIR, Purpose.PROVISIONING):
            holders.append(preemptor.gang)
        setting = victim_filter.key, *holders
        if (setting, preemptor.key) in self._hopeless:
            return None
        if self.earlier:
            victim_filter = victim_filter.after(self.earlier)
        best = None
        with Trial(self._session.cluster) as trial:
            for holder in holders:
                trial.borrow_hold(holder)
            entries, room = self._room(victim_filter, setting)
            if len(entries) and preemptor.may_fit(room):
                self._lost = self._victim_table.prices(self._session.now) + victim_filter.surcharge
                best = yield from self._search(
                    preemptor, victim_filter, self._victim_table.by_node(entries)
                )
        if best is None:
            self._hopeless.add((setting, preemptor.key))
        return best

    def _room(self, victim_filter: VictimFilter, setting: Hashable) -> tuple[Rows, Scores]:
        if setting not in self._rooms:
            entries = np.flatnonzero(victim_filter.candidates & (self._victim_table["row"] >= 0))
            self._rooms[setting] = entries, self._victim_table.room_without(entries)
        return self._rooms[setting]

    def _search(
        self, preemptor: Preemptor, victim_filter: VictimFilter, entries: Rows
    ) -> Steps[Eviction | None]:
        """Allow victims of ever higher levels, and give the best plan at the first that has one."""
        free = self._session.cluster.nodes.free.astype(np.float64)
        if preemptor.may_fit(free) and (seats := (yield from preemptor.prove(None))):
            return Eviction.of_nobody(seats)
        levels = np.unique(victim_filter.levels[entries]).tolist()
        tried = 0
        for level in levels:
            allowed = entries[victim_filter.levels[entries] <= level]
            domains = preemptor.domains(self._victim_table.room_without(allowed))
            tried += bool(domains)
            if tried >= _MAX_LEVELS and level != levels[-1]:
                continue
            plans = []
            for within in self._cheapest(preemptor, domains, allowed)[
                : self._most_domains(victim_filter)
            ]:
                if plan := (yield from self._best_in(preemptor, victim_filter, allowed, within)):
                    plans.append(plan)
            if plans:
                return min(plans, key=lambda plan: plan.rank)
        return None

    def _most_domains(self, victim_filter: VictimFilter) -> int:
        limits = (p.most_eviction_domains() for p in self._session.policy.having(DomainLimit))
        return max(1, min([victim_filter.max_domains, *limits]))

    def _cheapest(
        self, preemptor: Preemptor, domains: list[Rows | None], entries: Rows
    ) -> list[Rows | None]:
        if len(domains) < 2:
            return domains
        shape, count = preemptor.easiest[0]
        prices = node_prices(preemptor, self._victim_table, shape, entries, self._lost)

        def price(rows: Rows | None) -> float:
            cheapest = np.sort(prices if rows is None else prices[rows])[:count]
            return float(cheapest[np.isfinite(cheapest)].sum())

        return sorted(domains, key=price)

    def _best_in(
        self, preemptor: Preemptor, victim_filter: VictimFilter, entries: Rows, within: Rows | None
    ) -> Steps[Eviction | None]:
        """Try trimming alone, then any victims, and then each gang that might do by itself."""
        if victim_filter.any_plan:
            return (yield from self._attempt(preemptor, victim_filter, entries, within))
        if not victim_filter.one_gang_first:
            return (yield from self._improved(preemptor, victim_filter, entries, within))
        elastic = entries[self._victim_table["elastic"][entries]]
        trimming = replace(victim_filter, whole_gangs=False)
        if trimmed := (yield from self._improved(preemptor, trimming, elastic, within)):
            return trimmed
        best = yield from self._improved(preemptor, victim_filter, entries, within)
        for least, members in self._single_gangs(preemptor, entries, within):
            if best and best.rank[1] < _SEVERAL and best.rank[2] <= least:
                break
            plan = yield from self._improved(preemptor, victim_filter, members, within)
            if plan and (not best or plan.rank < best.rank):
                best = plan
        return best

    def _improved(
        self, preemptor: Preemptor, victim_filter: VictimFilter, entries: Rows, within: Rows | None
    ) -> Steps[Eviction | None]:
        """Find a plan and, while it is small, see whether doing without one victim is cheaper."""
        victim_table = self._victim_table
        best = yield from self._attempt(preemptor, victim_filter, entries, within)
        untried = list(best.victims.values()) if best else []
        for _ in range(_MAX_RETRIES):
            if not best or not untried or len(best.victims) > _SMALL_PLAN:
                break
            entry = max(
                untried, key=lambda entry: (self._lost[entry], victim_table["tiebreak"][entry])
            )
            mates = victim_table["gang"][entries] == victim_table["gang"][entry]
            without = entries[entries != entry if victim_table["elastic"][entry] else ~mates]
            untried = np.intersect1d(untried, without).astype(int).tolist()
            plan = yield from self._attempt(preemptor, victim_filter, without, within)
            if plan and plan.rank < best.rank:
                best, entries, untried = plan, without, list(plan.victims.values())
        return best

    def _attempt(
        self, preemptor: Preemptor, victim_filter: VictimFilter, entries: Rows, within: Rows | None
    ) -> Steps[Eviction | None]:
        session, victim_table = self._session, self._victim_table
        if not len(entries) or not preemptor.may_fit(victim_table.room_without(entries), within):
            return None
        with Trial(session.cluster) as trial:
            victims = Victims(trial, session.policy, victim_table, victim_filter)
            selection = VictimSelection(preemptor, victim_table, victims, within, self._lost)
            if not (yield from selection.clear(entries)):
                return None
            yield from selection.prune(victim_filter.levels)
            stops = len(victims.stopped) if victim_filter.one_gang_first else 0
            if 0 < stops <= _SMALL_PLAN and len(
                elastic := entries[victim_table["elastic"][entries]]
            ):
                while (yield from selection.trim_instead(elastic)):
                    yield from selection.prune(victim_filter.levels)
                stops = len(victims.stopped)
            taken = list(victims.pods.values())
            level = int(max(victim_filter.levels[taken], default=-1))
            rank = (level, min(stops, _SEVERAL), float(self._lost[taken].sum()))
            return Eviction(rank, dict(victims.pods), selection.seats)

    def _single_gangs(
        self, preemptor: Preemptor, entries: Rows, within: Rows | None
    ) -> list[tuple[float, Rows]]:
        """The gangs whose room alone may be enough, with the least that each could lose."""
        victim_table, free = self._victim_table, self._session.cluster.nodes.free.astype(np.float64)
        gangs, size = victim_table["gang"][entries], len(victim_table.members)
        enough = preemptor.may_fit_by_gang(free, entries, 1, within)
        least = np.bincount(gangs, self._lost[entries], size)
        elastic = entries[victim_table["elastic"][entries]]
        np.minimum.at(least, victim_table["gang"][elastic], self._lost[elastic])
        able = np.unique(gangs[enough[gangs]])
        cheapest = able[
            np.lexsort((victim_table.gang_order(able), least[able]))[:_MAX_SINGLE_GANGS]
        ]
        return [(float(least[gang]), entries[gangs == gang]) for gang in cheapest]
