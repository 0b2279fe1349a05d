"""Moves pods so that free accelerators come to lie together."""

from collections.abc import Hashable, Mapping

import numpy as np

from volcano_py.api.quantity import Resources, accelerators
from volcano_py.cluster.arrays import Mask, Scores
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.nodes.usable import schedulable
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Cause
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.movable import (
    MOVE_COST,
    accelerators_in_use,
    movable,
    movable_victims,
    not_idle,
)
from volcano_py.scheduling.eviction.moves import evict, find_destinations, keep_empty
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.victims import Victims
from volcano_py.scheduling.plan import Plan, Steps
from volcano_py.scheduling.plugins.defrag.budget import MoveBudget
from volcano_py.scheduling.session import Session

_MAX_PLANS = 8
_MAX_NODES_TRIED = 32


class Defragmentation:
    """The EvictionStrategy for gangs that wait, and a round that empties nodes."""

    def __init__(self, session: Session, budget: MoveBudget) -> None:
        self._session = session
        self._budget = budget
        self.forget()

    def empty_nodes(self) -> Steps[None]:
        """Every plan leaves one node fewer in use, so these moves cannot go round in circles."""
        session = self._session
        nodes = self._session.cluster.nodes
        victim_table = self._session.victim_table
        tried = np.zeros(len(nodes), bool)
        rows: list[int] | None = None
        for _ in range(_MAX_NODES_TRIED):
            if rows is None:
                victim_table.refresh(session.now)
                allowed = movable(session, self._budget.moves_left, not_idle(nodes))
                rows = self._emptiable(allowed, tried)
            if not rows:
                return
            tried[row := rows.pop()] = True
            why = f"moved to empty node {nodes.rows[row].name}"
            moves = yield from self._clear(row, allowed)
            if moves and self._budget.permits(moves, why):
                keep_empty(session, row, [pod for pod in moves if pod.node == nodes.rows[row].name])
                yield Plan("", evictions=evict(session, moves, moves, "shuffle", why))
                rows = None
            yield None

    def forget(self) -> None:
        self._movable: dict[Gang | None, Mask] = {}
        self._hopeless: set[Hashable] = set()
        self._free = _spare(self._session.cluster.nodes).sum(axis=1)
        self._best_room: Scores | None = None

    def plan(self, planner: Planner, preemptor: Preemptor) -> Steps[Eviction | None]:
        session, budget, gang = self._session, self._budget, preemptor.gang
        if not self.may_help(planner, preemptor):
            return None
        waited = max(pod.created for pod in preemptor.pods) + budget.arguments.wait
        if (due := max(waited, 0 if budget.moves_left else budget.refills_at)) > session.now:
            session.cluster.scheduling_queue.set_alarm(gang, due)
            return None
        # Equivalent gangs may still differ in the held room that is open to them.
        case, eviction = (preemptor.key, *session.reservations_open_to(gang)), None
        if case not in self._hopeless:
            eviction = yield from self._search(planner, preemptor)
        if eviction and not eviction.victims:
            return eviction
        if eviction and budget.permits(eviction.destinations, f"moved for {preemptor.name}"):
            return eviction
        self._hopeless.add(case)
        if budget.refills_at > session.now:
            session.cluster.scheduling_queue.set_alarm(gang, budget.refills_at)
        return None

    def why(self, gang: Gang) -> str:
        return "enough accelerators are free, but not together"

    def may_help(self, planner: Planner, preemptor: Preemptor) -> bool:
        gang, request = preemptor.gang, preemptor.demand.least_request()
        if not (gang.refusal and gang.refusal.cause is Cause.NODES and accelerators(request)):
            return False
        # The room of its own hold counts as used, so a holder is judged only in the search.
        return gang in self._session.cluster.holds.by_gang or self._covers(self._free, request)

    def _covers(self, free: Scores, request: Resources) -> bool:
        amounts, columns = free.tolist(), self._session.cluster.nodes.resources
        return all(name in columns and q <= amounts[columns[name]] for name, q in request.items())

    def _fits_at_best(self, preemptor: Preemptor) -> bool:
        """With no room held. One bound serves all preemptors, and rules out most."""
        session = self._session
        if self._best_room is None:
            with Trial(session.cluster) as trial:
                trial.borrow_all_holds()
                self._best_room = self._room_without(movable(session, self._budget.moves_left))
        return preemptor.may_fit(self._best_room)

    def _room_without(self, candidates: Mask) -> Scores:
        victim_table = self._session.victim_table
        entries = np.flatnonzero(candidates & (victim_table["row"] >= 0))
        return victim_table.room_without(entries, at_most=self._budget.moves_left)

    def _candidates(self, preemptor: Preemptor) -> Mask | None:
        """What may move for it, or None if too little is free, since moves free nothing."""
        session, cluster, gang = self._session, self._session.cluster, preemptor.gang
        victim_table, request = session.victim_table, preemptor.demand.least_request()
        holder = gang if gang in cluster.holds.by_gang else None
        lenders = [lender for lender in session.reservations_open_to(gang) if lender is not gang]
        with Trial(cluster) as trial:
            # A hold may hide the very room that its holder's victims can move to.
            trial.borrow_hold(gang)
            spare = _spare(cluster.nodes)
            if not (lenders or self._covers(spare.sum(axis=1), request)):
                return None
            if not self._fits_at_best(preemptor):
                return None
            if holder not in self._movable:
                self._movable[holder] = movable(session, self._budget.moves_left)
            candidates: Mask = self._movable[holder] & (
                victim_table["priority"] <= gang.spec.priority
            )
            if not candidates.any():
                return None
            # Room that others hold is no place for victims, so it counts only under a seat.
            for lender in lenders:
                trial.borrow_hold(lender)
            if not preemptor.may_fit(room := self._room_without(candidates)):
                return None
            seats = np.any([preemptor.slots(shape, room) for shape in preemptor.shapes], axis=0)
            lent = np.sort((_spare(cluster.nodes) - spare) * seats)[:, -preemptor.demand.needed :]
        return candidates if self._covers(spare.sum(axis=1) + lent.sum(axis=1), request) else None

    def _search(self, planner: Planner, preemptor: Preemptor) -> Steps[Eviction | None]:
        """Plan as for preemption, and again without any gang that would find no new place."""
        session, victim_table, gang = self._session, self._session.victim_table, preemptor.gang
        if (candidates := self._candidates(preemptor)) is None:
            return None
        setting = gang in session.cluster.holds.by_gang and gang, gang.spec.priority
        stranded: list[int] = []
        for _ in range(_MAX_PLANS):
            victim_filter = movable_victims(session, candidates, (setting, *stranded))
            eviction = yield from planner.plan(preemptor, victim_filter)
            if eviction is None or not eviction.victims:
                return eviction
            if len(eviction.victims) > self._budget.moves_left:
                return None
            found = yield from self._destinations(preemptor, eviction)
            if not isinstance(found, Gang):
                return eviction._replace(destinations=found)
            stranded += [e for e in eviction.victims.values() if victim_table.member(e)[0] is found]
            candidates[stranded] = False
        return None

    def _destinations(
        self, preemptor: Preemptor, eviction: Eviction
    ) -> Steps[dict[Pod, str] | Gang]:
        session, cluster, gang = self._session, self._session.cluster, preemptor.gang
        holders = session.reservations_open_to(gang)  # Ask before its own hold is lifted.
        with Trial(cluster) as trial:
            if not cluster.holds.of(gang, Purpose.NOMINATION):
                trial.borrow_hold(gang)
            for pod in eviction.victims:
                trial.evict(pod, cluster.gangs.of(pod))
            # The seats may lie in reserved room, which is open to this gang but not to its victims.
            with Trial(cluster) as loan:
                for holder in holders:
                    loan.borrow_hold(holder)
                for seat in eviction.seats:
                    trial.place(gang, gang.pending[seat.pod], cluster.nodes.by_name[seat.node].row)
            return (yield from find_destinations(session, eviction.victims))

    def _emptiable(self, allowed: Mask, tried: Mask) -> list[int]:
        """The nodes on which only movable pods use accelerators, the cheapest last."""
        nodes, victim_table = self._session.cluster.nodes, self._session.victim_table
        held = victim_table.requests[:, nodes.accelerator_columns].sum(axis=1)
        entries = victim_table.by_node(
            np.flatnonzero(allowed & (held > 0) & (victim_table["row"] >= 0))
        )
        rows = victim_table["row"][entries]
        lost = victim_table.lost_work(self._session.now)[entries]
        going = np.where(victim_table["independent"][entries], 1, victim_table["size"][entries])
        used = accelerators_in_use(nodes)
        able = ~tried & (used > 0) & (np.bincount(rows, held[entries], len(nodes)) == used)
        able &= np.bincount(rows, minlength=len(nodes)) <= self._budget.moves_left
        prices = np.bincount(rows, (lost + MOVE_COST) * going, len(nodes))
        return [row for row in np.argsort(prices, kind="stable").tolist()[::-1] if able[row]]

    def _clear(self, row: int, allowed: Mask) -> Steps[Mapping[Pod, str]]:
        session = self._session
        nodes = self._session.cluster.nodes
        victim_table = self._session.victim_table
        open_nodes = not_idle(nodes)
        open_nodes[row] = False
        here = victim_table.by_node(np.flatnonzero(allowed & (victim_table["row"] == row))).tolist()
        with Trial(session.cluster) as trial:
            victims = Victims(
                trial, session.policy, victim_table, movable_victims(session, allowed)
            )
            for entry in here:
                if accelerators(victim_table.member(entry)[1].shape.request) and not victims.take(
                    entry
                ):
                    return {}
            found = yield from find_destinations(session, victims.pods, np.flatnonzero(open_nodes))
        return {} if isinstance(found, Gang) else found


def _spare(nodes: Nodes) -> Scores:
    """Resource by node. A reservation overdraws its nodes, and one that is down takes no pod."""
    spare: Scores = np.maximum(nodes.free, 0, dtype=np.float64) * schedulable(nodes)
    return spare
