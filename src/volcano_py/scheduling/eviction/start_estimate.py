"""Finds the room that will be free soonest or, without estimates, is emptiest now."""

import math
from bisect import bisect_left
from functools import reduce

import numpy as np

from volcano_py.cluster.arrays import Mask, Rows, Scores
from volcano_py.cluster.holds import Hold, Purpose, Seat
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.plan import Steps

# Later than any real time, so that pods with no estimate are waited for last.
_UNKNOWN = 1e12


class StartEstimate:
    """Chooses the room to reserve for a gang, going by when the running pods should end."""

    def __init__(
        self, preemptor: Preemptor, overruns: Mask | bool, *, learned: bool = True
    ) -> None:
        """`overruns` are the entries that count as ended, since they may be evicted.

        Without `learned`, only the run times that were stated count.
        """
        self._preemptor = preemptor
        self._victim_table = victim_table = preemptor.session.victim_table
        now, rows = preemptor.session.now, victim_table["row"]
        ends = victim_table.expected_ends(now) if learned else victim_table["ends"]
        self._learned = ends < victim_table["ends"]
        ends = np.where(overruns & victim_table["checkpoints"], 0, ends)
        known = np.isfinite(ends) & ((ends > now) | overruns)
        draining = (rows >= 0) & (known | ~victim_table["serves_for_ever"])
        draining[victim_table.entries_of(preemptor.gang)] = False
        self._entries = victim_table.by_node(np.flatnonzero(draining))
        rows, known = rows[self._entries], known[self._entries]
        worth = victim_table["worth"][self._entries] * ~known
        unavoidable = self._unavoidable(worth)
        load = np.bincount(rows, worth * ~unavoidable)
        turns = np.where(unavoidable, 0, 1 + np.argsort(np.argsort(load, kind="stable"))[rows])
        self._ends: Scores = np.where(known, ends[self._entries], _UNKNOWN + turns)

    def _unavoidable(self, worth: Scores) -> Mask:
        """The entries of the largest gangs that leave the preemptor no room even if all others end.

        The preemptor must wait for these gangs anyway, and each frees all its nodes at one moment.
        So to hold those nodes leaves none idle.
        """
        if not worth.any():
            return np.zeros(len(worth), bool)
        gangs = self._victim_table["gang"][self._entries]
        room = self._victim_table.room_without(self._entries)
        sizes = np.bincount(gangs, worth)
        largest = np.flatnonzero(sizes)
        largest = largest[np.lexsort((self._victim_table.gang_order(largest), -sizes[largest]))]
        may_stay = self._preemptor.may_fit_by_gang(room, self._entries, -1)[largest]
        return np.isin(gangs, largest[~np.logical_or.accumulate(may_stay)])

    def hold(self, position: int) -> Steps[Hold | None]:
        preemptor, times = self._preemptor, [-math.inf, *np.unique(self._ends).tolist()]
        index = bisect_left(times, True, key=lambda time: bool(preemptor.domains(self._room(time))))
        step = 1
        while index < len(times):
            room = self._room(times[index])
            for within in preemptor.domains(room)[:2]:
                for rows in self._shortlists(room, times[index], within):
                    if seats := (yield from self._prove(times[index], rows, within)):
                        return self._hold_of(seats, times[index], position)
            # Room alone was not enough, so look further ahead in growing steps.
            index = len(times) if index == len(times) - 1 else min(index + step, len(times) - 1)
            step *= 2
        return None

    def _room(self, time: float) -> Scores:
        return self._victim_table.room_without(self._entries[self._ends <= time])

    def _shortlists(self, room: Scores, time: float, within: Rows | None) -> list[Rows | None]:
        """The row sets to try: just enough nodes for the preemptor, and then all.

        With estimates, the nodes that empty last are chosen, since they lie idle the shortest.
        Of those that empty at once, the ones that plugins prefer are chosen.
        """
        preemptor, gone = self._preemptor, self._ends <= time
        slots = np.max([preemptor.slots(shape, room) for shape in preemptor.shapes], axis=0)
        drained = np.zeros(len(slots))
        np.maximum.at(drained, self._victim_table["row"][self._entries[gone]], self._ends[gone])
        rows = np.flatnonzero(slots) if within is None else within[slots[within] > 0]
        turn = -drained if time <= _UNKNOWN else drained
        preference = reduce(np.maximum, map(preemptor.session.finder.preference, preemptor.shapes))
        rows = rows[np.lexsort((-preference[rows], turn[rows]))]
        enough = np.searchsorted(slots[rows].cumsum(), preemptor.demand.needed) + 1
        return [np.sort(rows[:enough]), None]

    def _prove(
        self, time: float, rows: Rows | None, within: Rows | None
    ) -> Steps[tuple[Seat, ...] | None]:
        victim_table, gone = self._victim_table, self._entries[self._ends <= time]
        with Trial(self._preemptor.session.cluster) as trial:
            for entry in gone if rows is None else gone[np.isin(victim_table["row"][gone], rows)]:
                trial.evict(victim_table.member(entry)[1])
                yield None
            return (yield from self._preemptor.prove(within if rows is None else rows))

    def _hold_of(self, seats: tuple[Seat, ...], time: float, position: int) -> Hold:
        nodes = self._preemptor.session.cluster.nodes
        rows = [nodes.by_name[seat.node].row for seat in seats]
        leaving = np.isin(self._victim_table["row"][self._entries], rows) & (self._ends <= time)
        awaited = self._ends[leaving]
        lend_until = float(awaited[awaited < _UNKNOWN].max(initial=0))
        return Hold(
            self._preemptor.gang,
            seats,
            Purpose.RESERVATION,
            position=position,
            lend_until=lend_until,
            expected_start=lend_until if lend_until and time < _UNKNOWN else None,
            learned=bool(self._learned[self._entries[leaving]].any()),
        )
