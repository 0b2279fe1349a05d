"""One pass over the waiting work: what the actions share, and how they record a decision."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.pending.hints import ClusterEvent, Hint
from volcano_py.cluster.pods.pod import Pod, State
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.supplies.base import delays
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.framework.checkpoints import gives_way, may_take_back
from volcano_py.scheduling.framework.hinting import (
    SHORTAGES,
    admission_hints,
    need_hints,
    neighbour_hints,
    room_hints,
    shortfall,
)
from volcano_py.scheduling.framework.policy import Policy
from volcano_py.scheduling.framework.progress import longest_run_time
from volcano_py.scheduling.framework.spent_budgets import awaited_budget
from volcano_py.scheduling.framework.time_limit import time_limit_refusal
from volcano_py.scheduling.memory.backoff import Backoff
from volcano_py.scheduling.memory.retries import Retries
from volcano_py.scheduling.memory.victim_table import VictimTable
from volcano_py.scheduling.placement.demand import Demand
from volcano_py.scheduling.placement.node_scores import NodeFinder
from volcano_py.scheduling.placement.pods import Placement
from volcano_py.scheduling.plan import Bind, Evict, Plan, Steps


@dataclass
class Session:
    """One pass over the waiting gangs, at one instant. Each action is a function of this.

    An action ends a gang's turn with `commit` or `refuse`.
    """

    cluster: Cluster
    policy: Policy
    finder: NodeFinder
    actions: tuple[str, ...]
    arguments: Mapping[str, Any]
    """By action."""
    now: float
    victim_table: VictimTable
    backoff: Backoff
    retries: Retries
    refused: dict[Gang, Refusal] = field(default_factory=dict)
    preemptors: list[Gang] = field(default_factory=list)
    """The refused gangs that eviction might help. Set once all that fits has been placed."""
    promises: dict[Gang, float] = field(default_factory=dict)
    """When each of those starts at the latest, if it waits for its victims' protection to end."""

    def reservations_open_to(self, gang: Gang) -> list[Gang]:
        """The gangs whose reserved room this gang may use.

        That is so if it has a higher priority, would end before the room is needed, has an earlier
        reservation itself, checkpoints and so can be evicted again, or is owed the room.
        """
        holds = self.cluster.holds
        if not (reservations := holds.having(Purpose.RESERVATION)):
            return []
        own = holds.of(gang, Purpose.RESERVATION)
        ends = self.now + longest_run_time(gang, gang.pending.values())
        evictable = gives_way(gang) and self.backoff.spared.until(gang.key) <= self.now
        return [
            hold.gang
            for hold in reservations
            if gang.spec.priority > hold.gang.spec.priority
            or ends <= hold.lend_until
            or (own and own.position <= hold.position)
            or (evictable and may_take_back(hold, gang) and not self.is_paused(hold.gang))
            or self._is_owed(gang, hold.gang)
        ]

    def is_paused(self, gang: Gang) -> bool:
        """Whether the back-off keeps the gang from evicting. If so, it is woken when that ends."""
        if (until := self.backoff.evicting.until(gang.key)) > self.now:
            self.cluster.scheduling_queue.set_alarm(gang, until)
        return until > self.now

    def _is_owed(self, gang: Gang, holder: Gang) -> bool:
        """Whether the gang is within its queue's stated share and the holder is beyond its own."""
        shares = self.policy.shares
        if not shares or holder.queue is gang.queue or not gang.queue.has_stated_share:
            return False

        def within_share(each: Gang) -> bool:
            pods = list(each.pending.values())
            demand = Demand(pods, 1) if each.ready else Demand.minimum_of(each, pods)
            return shares.may_reclaim(each, demand.least_charge())

        return within_share(gang) and not within_share(holder)

    def may_borrow(self, gang: Gang) -> bool:
        """Whether some held room may be open to a gang of this unschedulable one's class."""
        holders, priority = self.cluster.holds.by_gang, gang.spec.priority
        return (
            gang.key in self.cluster.holds.for_moves
            or any(holder is gang or priority > holder.spec.priority for holder in holders)
            or self.cluster.scheduling_queue.ends_within(gang, self.lendable(math.inf))
            or gives_way(gang)
            or any(self._is_owed(gang, holder) for holder in holders)
        )

    def lendable(self, run_time: float) -> float:
        """The longest time for which reserved room is lent that is still below `run_time`.

        If a gang of 3 hours was refused and room is lent for 2 hours, gangs of up to 2 hours are
        still worth a try.
        """
        windows = (hold.lend_until - self.now for hold in self.cluster.holds.by_gang.values())
        return max((window for window in windows if window < run_time), default=0)

    def placement(self, trial: Trial, gang: Gang, *, borrowing: bool) -> Placement:
        """Begin a try, with the held room that the gang may use counted as free."""
        if self.cluster.holds.by_gang:
            holders = self.reservations_open_to(gang)
            trial.lift_hold(gang)
            for holder in holders:
                trial.borrow_hold(holder)
        return Placement(self.cluster, self.policy, self.finder, trial, gang, borrowing)

    def placeable(self, gang: Gang) -> list[Pod]:
        """The pending pods in order, without those that no node could take."""
        pods = [pod for pod in gang.pending.values() if not unsupported(pod)]
        return sorted(pods, key=self.policy.pod_sort_key) if len(pods) > 1 else pods

    def obstacle(self, gang: Gang) -> Refusal | None:
        """Say why the gang is not worth placing, whatever room there is."""
        if fault := self.cluster.faults.refusal(gang):
            return fault
        if gang.spec.missing:
            return Refusal(Cause.MEMBERS, f"waiting for {gang.spec.missing}")
        if gang.spec.unsupported:
            detail = f"volcano-py does not schedule groups with {gang.spec.unsupported}"
            return Refusal(Cause.UNSUPPORTED, detail)
        if retry := self.retries.awaited(gang, self.now):
            return Refusal(Cause.ERROR, retry.reason)
        if refusal := gang.queue.refusal(gang.namespace) or time_limit_refusal(gang):
            return refusal
        if gang.queue.spent and (
            budget := awaited_budget(self.cluster, gang, self.finder.eligible)
        ):
            return Refusal(Cause.QUEUE, str(budget), f"queue/{budget.queue}")
        return None

    def commit(self, trial: Trial, gang: Gang) -> Plan:
        """Keep what the trial placed, and give the plan that binds it."""
        plan = self._plan(gang, trial.placed)  # First, so that an error in it undoes the trial.
        trial.keep()
        if (hold := trial.lifted) and hold.purpose is Purpose.NOMINATION:
            seats = tuple(seat for seat in hold.seats if seat.pod in gang.pending)
            if seats:
                self.cluster.holds.put(replace(hold, seats=seats))
        gang.promised_start = None
        if gang.ready:
            self.backoff.evicting.note_start(gang.key)
        if not gang.pending:
            gang.refusal = None
            self.cluster.scheduling_queue.forget(gang)
        self.cluster.gangs.account(gang, self.now)
        return plan

    def _plan(self, gang: Gang, placed: list[Pod]) -> Plan:
        binds = tuple(map(_bind, placed))
        queue = gang.spec.queue if self.cluster.has_queues else ""
        needy = [pod for pod in placed if pod.needs]
        if not needy:
            return Plan(gang.key, binds, queue=queue)
        preparations = [
            preparation
            for supply in self.cluster.supplies
            for preparation in supply.preparations([pod for pod in needy if supply in pod.needs])
        ]
        return Plan(
            gang.key,
            binds,
            preparations=tuple(preparations),
            delayed=any(delays(needy)),
            leads=_leads(gang, placed),
            queue=queue,
        )

    def evict(self, pod: Pod, action: str, message: str) -> Evict:
        gang = self.cluster.gangs.of(pod)
        group = (gang.key, gang.group.metadata.uid) if gang and gang.group else None
        self.cluster.evicting(pod)
        return Evict(pod.key, pod.uid, message, action, group)

    def refuse(self, gang: Gang, refusal: Refusal, *, per_pod: bool = False) -> None:
        """Park the gang with this reason. With `per_pod`, its pods keep their own reasons."""
        refusal = _naming_absent_members(gang, refusal)
        if retry := self.retries.awaited(gang, self.now):
            self.cluster.scheduling_queue.set_alarm(gang, retry.at)
        if (spared_until := self.backoff.spared.until(gang.key)) > self.now:
            self.cluster.scheduling_queue.set_alarm(gang, spared_until)
        for budget in gang.queue.spent:
            self.cluster.scheduling_queue.set_alarm(gang, budget.until)
        for pod in gang.pending.values():
            pod.refusal = unsupported(pod) or (per_pod and pod.refusal) or refusal
        if refusal.cause not in SHORTAGES:
            gang.promised_start = None
        if per_pod or refusal != gang.refusal:
            self.cluster.gangs.unreported[gang] = None
        gang.refusal = self.refused[gang] = refusal
        self.cluster.scheduling_queue.park(
            gang,
            self._hints(gang, refusal),
            self._class_of(gang, refusal),
            longest_run_time(gang, gang.pending.values()),
            shortfall(gang, refusal, self.policy),
        )

    def _class_of(self, gang: Gang, refusal: Refusal) -> Hashable | None:
        """The key of the equivalence class to park the gang in. None parks it alone."""
        pauses = self.backoff.evicting.until(gang.key), self.backoff.spared.until(gang.key)
        pausing = max(gang.retry_at, *pauses) > self.now
        if refusal.cause not in SHORTAGES or pausing or gang.queue.fifo:
            return None
        return self.policy.equivalence.gang_key(gang), refusal.cause, refusal.scope

    def _hints(self, gang: Gang, refusal: Refusal) -> Iterable[Hint]:
        """What could end its wait, besides a change to itself or to its queue."""
        if refusal.cause is Cause.QUEUE and any(budget.model for budget in gang.queue.spent):
            yield ClusterEvent.NODES  # One of another model may come.
        if not gang.admitted:
            if refusal.cause in SHORTAGES:
                yield from admission_hints(gang, refusal, self.policy)
            return
        pods = gang.pending.values()
        # Whether it could ever fit, and which domains it may use, are not matters of free room.
        constrained = gang.spec.topology or gang.spec.subgroups
        if gang.inqueue or (constrained and (gang.active or not refusal.eviction_helps)):
            yield ClusterEvent.NODES
        refusals = [refusal, *(pod.refusal for pod in pods if pod.refusal)]
        shortages = [each for each in dict.fromkeys(refusals) if each.cause in SHORTAGES]
        if needy := [pod for pod in pods if pod.needs]:
            yield from (topic for pod in needy for need in pod.needs for topic in need.topics(pod))
            if not shortages:
                yield ClusterEvent.NODES
            elif not self._lacks_plain_room(gang):
                yield from need_hints(gang, self.policy)
        if shortages:
            yield from room_hints(gang, shortages, self.policy)
            # Where no shape has room, the neighbours cannot matter until one has.
            rules = list(neighbour_hints(gang, self.policy))
            if rules and self._has_room(gang, {pod.shape for pod in pods}):
                yield from rules

    def _has_room(self, gang: Gang, shapes: Iterable[Shape]) -> bool:
        """For any of the shapes."""
        with self._held_room_open_to(gang):
            return any(map(self.finder.fits, shapes))

    def _lacks_plain_room(self, gang: Gang) -> bool:
        """Whether it would not fit even without volumes, so that only more room can help."""
        if gang.needs_devices:
            return False
        shapes = Counter(pod.shape for pod in gang.pending.values())
        rows = np.arange(len(self.cluster.nodes))
        with self._held_room_open_to(gang):
            room = sum(min(n, int(self.finder.slots(s, rows).sum())) for s, n in shapes.items())
        return room < max(gang.spec.min_member - gang.started, 1)

    @contextmanager
    def _held_room_open_to(self, gang: Gang) -> Iterator[None]:
        with Trial(self.cluster) as trial:
            for holder in (gang, *self.reservations_open_to(gang)):
                trial.borrow_hold(holder)
            yield


@runtime_checkable
class AroundAllocation(Protocol):
    """A plugin's hook for holding room."""

    def before_allocating(self, session: Session, *, room_freed: bool) -> Steps[None]:
        """Runs before any waiting gang can take the room that has just been freed."""

    def after_allocating(self, session: Session) -> Steps[None]:
        """Runs last, when `session.refused` is complete."""


@runtime_checkable
class Evacuator(Protocol):
    """A plugin's hook for evicting pods from nodes that they must leave."""

    def evacuate(self, session: Session) -> Steps[None]: ...


@runtime_checkable
class EvictionDelay(Protocol):
    """A plugin's hook for keeping a gang from evicting, as while it waits for new nodes."""

    def evicts_after(self, gang: Gang) -> float:
        """The time before which no room is made for this refused gang."""


@runtime_checkable
class Mover(Protocol):
    """A plugin's hook for moving running pods, which the action `shuffle` calls."""

    def move(self, session: Session) -> Steps[None]: ...


def _bind(pod: Pod) -> Bind:
    annotations = [pair for supply in pod.needs for pair in supply.annotations(pod)]
    return Bind(pod.key, pod.uid, pod.node, tuple(annotations))


def _naming_absent_members(gang: Gang, refusal: Refusal) -> Refusal:
    """A missing member may be gated, or one that a dead node keeps from being replaced."""
    if refusal.cause not in (Cause.MEMBERS, Cause.ROLE_MEMBERS):
        return refusal
    if gates := gang.gates_refusal():
        return replace(refusal, detail=f"{refusal.detail}; {gates}")
    if gang.counts[State.TERMINATING]:
        waits = (pod.node_down.message for pod in gang.pods.values() if pod.node_down)
        if message := min(waits, default=""):
            return replace(refusal, detail=f"{refusal.detail}; {message}")
    return refusal


def _leads(gang: Gang, placed: list[Pod]) -> bool:
    """Whether the gang's later pods may start only if the pods just placed do."""
    spec, role = gang.spec, placed[0].role
    return (
        len(placed) > 1
        or bool(spec.subgroups)
        or 1 < gang.started <= spec.min_member
        or gang.started_by_role.get(role, 0) <= spec.min_by_role.get(role, -1)
    )


def unsupported(pod: Pod) -> Refusal | None:
    """Say why no node could take the pod: we cannot evaluate a need, or a supply bars it."""
    if pod.member and pod.member.unsupported:
        detail = f"volcano-py does not schedule pods with {pod.member.unsupported}"
        return Refusal(Cause.UNSUPPORTED, detail)
    for supply in pod.needs:
        if refusal := supply.obstacle(pod):
            return refusal
    return None
