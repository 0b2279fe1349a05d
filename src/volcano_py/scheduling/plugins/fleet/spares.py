"""The plugin `spares`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from volcano_py.api import keys
from volcano_py.cluster.arrays import Counts, Mask, Rows, Scores
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pending.hints import ClusterEvent
from volcano_py.cluster.pods.pod import ACTIVE, Pod, integer
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.refusal import Cause
from volcano_py.cluster.scope.node_scope import named
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.nomination import (
    evict_for,
    look_past_leaving,
    review_nominations,
)
from volcano_py.scheduling.eviction.planner import Planner
from volcano_py.scheduling.eviction.turns import preemptors_of
from volcano_py.scheduling.eviction.victims import VictimFilter
from volcano_py.scheduling.framework import progress
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.hooks import Verdicts
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.plugins.fleet.changed_answers import answers_changed_for
from volcano_py.scheduling.plugins.fleet.spare_domains import SpareDomains
from volcano_py.scheduling.plugins.fleet.work import (
    AVOID_POINTS,
    commonest_shape,
    is_cheap_to_evict,
)
from volcano_py.scheduling.session import Session

_RESTART_SECONDS = 300
"""How long a gang keeps its spares while none of its pods is placed."""
_ROOMY_POINTS = 1e6


class SparesArguments(Arguments):
    most: int = Field(
        8,
        ge=0,
        alias="spares.maxPerGang",
        description="The most spares of one gang. It never has more than nodes of its own.",
    )


class _Guest(NamedTuple):
    """A pod's traits: all that decides whose spares it may use."""

    gang: str
    """Set only if its own gang has spares."""
    priority: int
    evictable: bool
    cheap: bool

    def yields_to(self, owner: Gang) -> bool:
        """Whether it may be evicted once the owner needs its spare."""
        if self.gang == owner.key or self.priority > owner.spec.priority:
            return False
        return self.cheap or (self.evictable and self.priority < owner.spec.priority)

    def may_use_spares_of(self, owner: Gang) -> bool:
        outranks = self.priority > owner.spec.priority
        return self.gang == owner.key or outranks or self.yields_to(owner)


class Spares(Plugin[SparesArguments]):
    """Keeps nodes in a running gang's domain for its replacements, and lends them out meanwhile."""

    name = "spares"
    arguments_model = SparesArguments
    replaceable = True

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.spares: dict[Gang, frozenset[str]] = {}
        """The nodes of each gang, as the filters have them."""
        self._chosen: dict[Gang, frozenset[str]] = {}
        """The same from the next session on, since no filter may change within one."""
        self._owners: dict[Gang, float | None] = {}
        """The running gangs that ask for spares. For one that has stopped, since when."""
        self._unsettled: set[Gang] = set()
        """The owners that have changed since their spares were chosen."""
        self._short: set[Gang] = set()
        """The owners with a spare that a replacement could not use yet."""
        self._edits_seen: int | None = None
        self.cluster.gangs.followers[Spares] = self._note
        for gang in self.cluster.gangs:
            self._note(gang)

    def inherit(self, previous: Self) -> None:
        self.spares, self._chosen = previous.spares, previous._chosen
        self._owners |= previous._owners

    def open_session(self, now: float) -> None:
        if self.spares != self._chosen:
            changed = self.spares.items() ^ self._chosen.items()
            self.spares = dict(self._chosen)
            answers_changed_for(self, {n for _, names in changed for n in names}, self.pod_traits)

    # Who may use a spare

    def pod_traits(self, gang: Gang, pod: Pod) -> _Guest | None:
        exempt = not self.spares or progress.tied_to_a_node(pod)
        return None if exempt else self._guest(gang, pod)

    def filter_nodes(self, shape: Shape) -> Verdicts:
        guest = self.traits_of(shape)
        for owner, names in self.spares.items() if guest else ():
            if not guest.may_use_spares_of(owner):
                yield f"kept as spares of {owner.title}", ~named(self.cluster.nodes, names)

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores | None:
        """Others use a spare only if nothing else fits, since they may be evicted from it."""
        if not (guest := self.traits_of(shape)):
            return None
        others = [names for owner, names in self.spares.items() if owner.key != guest.gang]
        return np.where(named(self.cluster.nodes, frozenset().union(*others)), -AVOID_POINTS / 4, 0)

    def score_domains_for(
        self, gang: Gang, pods: Sequence[Pod], slots: Callable[[Shape], Counts], allowed: Mask
    ) -> Scores | None:
        """A gang that starts prefers a domain in which its limit leaves room for its spares."""
        if gang.active or not (wanted := self._wanted(gang)):
            return None
        shape, count = commonest_shape(pods)
        tree = self.cluster.topology.tree
        within_limit = np.where(allowed, tree.totals(slots(shape)), 0)[tree.ancestors].max(axis=0)
        points: Scores = _ROOMY_POINTS * np.clip(within_limit - count, 0, wanted)
        return points

    def _guest(self, gang: Gang, pod: Pod) -> _Guest:
        return _Guest(
            gang.key if gang in self.spares else "",
            gang.spec.priority,
            progress.is_recreated(pod) and not progress.opts_out_of_eviction(gang, pod),
            is_cheap_to_evict(gang, pod),
        )

    # Choosing spares, and taking them back

    def before_allocating(self, session: Session, *, room_freed: bool) -> Steps[None]:
        """Room that was just freed may make a better spare than one that is still busy."""
        if room_freed:
            self._unsettled |= self._short
        if self._edits_seen is None and self._owners:
            # A new leader must know the spares before it gives away any room.
            yield from self.after_allocating(session)
            self.open_session(session.now)
            self.cluster.settle(session.now)

    def after_allocating(self, session: Session) -> Steps[None]:
        if self._edits_seen != self.cluster.nodes.edits:
            self._edits_seen = self.cluster.nodes.edits
            self._unsettled |= self._owners.keys()
        for gang in sorted(self._owners, key=session.policy.gang_sort_key):
            with isolating(self.cluster, gang):
                if gang in session.refused or gang in session.preemptors:
                    yield from self._take_back(session, gang)
                if self._has_ended(gang, session.now):
                    del self._owners[gang]
                    self._unsettled.discard(gang)
                    self._short.discard(gang)
                    self._chosen.pop(gang, None)
                elif gang.active and gang.ready and self._is_due(gang):
                    self._choose(session, gang)
        if self._chosen != self.spares:
            self.cluster.scheduling_queue.notify(ClusterEvent.ROOM)  # So that a session follows.

    def _wanted(self, gang: Gang) -> int:
        asked = integer(gang.spec.annotations.get(keys.SPARE_NODES), 0)
        return max(0, min(asked, self.arguments.most))

    def _note(self, gang: Gang) -> None:
        if keys.SPARE_NODES in gang.spec.annotations and gang.active:
            self._owners[gang] = None
            self._unsettled.add(gang)

    def _has_ended(self, gang: Gang, now: float) -> bool:
        gone = self.cluster.gangs.by_key.get(gang.key) is not gang
        if gone or not (gang.ours and self._wanted(gang)):
            return True
        if gang.active:
            return False
        stopped = self._owners[gang] = self._owners[gang] or now
        if gang.phase == "Completed" or now >= stopped + _RESTART_SECONDS:
            return True
        self.wake_at(gang, stopped + _RESTART_SECONDS)
        return False

    def _is_due(self, gang: Gang) -> bool:
        """Whether it has changed, or work of a higher priority has just taken one of its spares."""
        if gang in self._unsettled:
            return True
        nodes = (self.cluster.nodes.by_name[name] for name in self._chosen.get(gang, ()))
        guests = (self.cluster.gangs.of(pod) for node in nodes for pod in node.pods.values())
        return gang not in self._short and any(
            guest and guest.spec.priority > gang.spec.priority for guest in guests
        )

    def _choose(self, session: Session, gang: Gang) -> None:
        """Nodes that a replacement could use at once come first, and then the nearest."""
        nodes = self.cluster.nodes
        placed = [pod for pod in gang.pods.values() if pod.state in ACTIVE]
        own = frozenset(pod.node for pod in placed)
        replacement = replace(max(placed, key=lambda p: (progress.worth(p.shape.request), p.key)))
        session.policy.assign_traits(gang, replacement)
        shape = replacement.shape
        others = (names for owner, names in self._chosen.items() if owner is not gang)
        candidates = session.finder.eligible(shape) & ~named(nodes, own.union(*others))
        columns, amounts = session.finder.asked(shape)
        candidates &= (nodes.allocatable[columns] >= amounts).all(axis=0)

        domains = SpareDomains(self.cluster.topology, gang)
        rows = np.flatnonzero(candidates & np.isfinite(domains.distance))

        session.victim_table.refresh(session.now)
        room = session.victim_table.room_without(np.flatnonzero(self._lent(session, gang, rows)))
        busy = np.logical_or.reduce(room[columns][:, rows] < amounts)
        lent = (nodes.free[columns][:, rows] < amounts).any(axis=0)
        new = ~named(nodes, self._chosen.get(gang, frozenset()))[rows]
        ranked = np.lexsort((lent, domains.distance[rows], new, busy))
        best = ranked[domains.in_turns(rows[ranked])][: min(self._wanted(gang), len(own))]
        self._chosen[gang] = frozenset(nodes.rows[row].name for row in rows[best])
        self._unsettled.discard(gang)
        self._short.discard(gang)
        if busy[best].any():
            self._short.add(gang)

    def _lent(self, session: Session, owner: Gang, rows: Rows) -> Mask:
        """The entries of the gangs that have a pod on these rows and must yield to the owner."""
        table = session.victim_table
        cheap = table["checkpoints"] | (table["serves_for_ever"] & table["independent"])
        priority = owner.spec.priority
        yields: Mask = table["evictable"] & (table["priority"] < priority + cheap)
        yields[table.entries_of(owner)] = False
        there = np.isin(table["row"], rows)
        with_mates: Mask = there | (
            ~table["independent"] & np.isin(table["gang"], table["gang"][there])
        )
        return with_mates & yields

    def _take_back(self, session: Session, gang: Gang) -> Steps[None]:
        names, refusal = self.spares.get(gang), gang.refusal
        if not names or gang.ready or not refusal or refusal.cause is not Cause.NODES:
            return
        if session.is_paused(gang):
            return
        with Trial(self.cluster) as future:
            look_past_leaving(session, future)
            review_nominations(session, [gang])
            planner = Planner(session)
            lent = self._lent(session, gang, np.flatnonzero(named(self.cluster.nodes, names)))
            borrowers = VictimFilter((self.name, gang), lent, session.victim_table["priority"])
            for preemptor in preemptors_of(session, gang):
                eviction = yield from planner.plan(preemptor, borrowers)
                if eviction and eviction.victims:
                    why = "this pod had borrowed one of its spare nodes"
                    yield evict_for(session, future, preemptor, eviction, self.name, why)
