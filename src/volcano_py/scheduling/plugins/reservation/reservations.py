"""Holds draining room for gangs that have waited too long, and lends it out meanwhile."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np

from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Hold, Purpose
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Cause
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.actions.enqueue import admit_to_make_room
from volcano_py.scheduling.eviction.nomination import (
    evict_for,
    look_past_leaving,
    review_nominations,
)
from volcano_py.scheduling.eviction.planner import Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.start_estimate import StartEstimate
from volcano_py.scheduling.eviction.victims import VictimFilter
from volcano_py.scheduling.framework.checkpoints import SMALLER
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.framework.progress import longest_run_time, worth
from volcano_py.scheduling.framework.shares import dominant_share
from volcano_py.scheduling.framework.spent_budgets import only_borrows
from volcano_py.scheduling.memory.preemptors import may_evict
from volcano_py.scheduling.memory.victim_table import VictimTable
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.plugins.reservation.arguments import ReservationArguments
from volcano_py.scheduling.session import Session

_MAX_RESERVATIONS = 8
_MAX_CONSIDERED = 32
_REVIEW_SECONDS = 600
_GIANT_SHARE = 0.5
_MAX_DELAY_SECONDS = 2 * 86400


class Reservations:
    """The line of overdue gangs, and the holds of those at its front.

    The holds are planned anew, most urgent first, when the line or its prospects change.
    """

    def __init__(self) -> None:
        self.arguments = ReservationArguments()
        self._overdue: dict[Gang, float] = {}
        self._giants: WeakKeyDictionary[Gang, float] = WeakKeyDictionary()
        """The gangs that need most of the cluster, each with its place in line as a time.

        Emptying the cluster is dear, so they go one after another. All others wait while one runs,
        so a gang of 10 hours stands in line as if it had come 10 hours later.
        """
        self._held_since: dict[Gang, float] = {}
        self._asked: dict[Gang, object] = {}
        """What each overdue gang last asked for."""
        self._requests: dict[Gang, Resources] = {}
        self._over_quota: list[Gang] = []
        self._offered_on: dict[Gang, object] = {}
        """For each holder, what decided who may use its room in the last session."""
        self._planned_for: object = None
        self._planned_at = -math.inf
        self._awaited: set[Pod] = set()
        self._considered: set[Gang] = set()
        self._cut: tuple[int, bool, float, str] | None = None

    def before_allocating(self, session: Session, *, room_freed: bool) -> Steps[None]:
        """Plan again if need be, so that freed room is held before others take it."""
        holds = session.cluster.holds.having(Purpose.RESERVATION)
        if self._overdue and (
            self._planned_for != _setting(session)
            or any(self._planned_at < hold.lend_until <= session.now for hold in holds)
            or (room_freed and (self._forget_served() or self._outdated(session)))
        ):
            yield from self._plan(session)
        self._offer_again(session, room_freed=room_freed)

    def _offer_again(self, session: Session, *, room_freed: bool) -> None:
        """Wake the gangs to which held room may have opened, although none of it was freed.

        It opens to gangs that checkpoint when its holder may evict again. Room held beyond a
        queue's share opens to a gang that comes within a stated share: because the share has
        grown, or because work of its queue has ended.
        """
        holds, shares = session.cluster.holds, session.policy.shares
        stated = shares if session.cluster.queues.any_stated_share else None
        before, self._offered_on = self._offered_on, {}
        for hold in holds.having(Purpose.RESERVATION):
            if (request := self._requests.get(hold.gang)) is None:
                continue
            owed = None
            if stated and not stated.may_reclaim(hold.gang, request):
                waiting = (q for q in session.cluster.queues if q.gang_count and q.has_stated_share)
                owed = {queue: dict(stated.deserved(queue)) for queue in waiting}
            terms = self._offered_on[hold.gang] = session.is_paused(hold.gang), owed
            if terms != before.get(hold.gang, (False, None)) or (owed and room_freed):
                holds.notify_freed(hold)

    def after_allocating(self, session: Session) -> Steps[None]:
        """Put the refused gangs that are overdue in line, and evict what is in their held room."""
        changed = False
        # A gang that has lost pods since it was refused is judged at its next try.
        for gang in [g for g in session.refused if not session.cluster.gangs.is_touched(g)]:
            with isolating(session.cluster, gang):
                time = min(deadline.overdue_at(gang) for deadline in session.policy.deadlines)
                if time > session.now:
                    changed |= self._forget([gang] if gang in self._overdue else [])
                    if math.isfinite(time):
                        session.cluster.scheduling_queue.set_alarm(gang, time)
                elif _lacks_room(gang) and (gang.admitted or admit_to_make_room(session, gang)):
                    pods = {(pod.uid, pod.shape) for pod in gang.pending.values()}
                    asked = gang.spec, gang.learned_run_time, pods
                    if asked != self._asked.get(gang):
                        self._size_up(session, gang)
                    self._overdue[gang] = time
                    changed |= asked != self._asked.get(gang) and self._in_reach(gang)
                    self._asked[gang] = asked
        changed |= self._forget_served()
        holds = session.cluster.holds.having(Purpose.RESERVATION)
        changed |= any(hold.gang not in self._overdue for hold in holds)
        if changed:
            yield from self._plan(session)
        yield from self._evict_borrowers(session)

    def _size_up(self, session: Session, gang: Gang) -> None:
        """Record what the gang asks for, and whether that makes it one of the `_giants`."""
        request = Preemptor(session, gang, session.placeable(gang)).demand.least_charge()
        self._requests[gang] = request
        if dominant_share(request, session.cluster.nodes.total) > _GIANT_SHARE:
            delay = min(longest_run_time(gang, gang.pending.values()), _MAX_DELAY_SECONDS)
            self._giants[gang] = min(
                deadline.overdue_at(gang)
                + (delay if getattr(deadline, "arguments", None) is self.arguments else 0)
                for deadline in session.policy.deadlines
            )
        else:
            self._giants.pop(gang, None)

    def _forget_served(self) -> bool:
        return self._forget([g for g in self._overdue if not (g.admitted and _lacks_room(g))])

    def _forget(self, served: list[Gang]) -> bool:
        """Take gangs out of the line, and say whether that leaves the last plan out of date."""
        for gang in served:
            del self._overdue[gang], self._asked[gang], self._requests[gang]
        return any(gang in self._considered for gang in served)

    def _place_in_line(self, gang: Gang) -> tuple[int, bool, float, str]:
        turn = self._giants.get(gang, self._overdue[gang])
        return -gang.spec.priority, gang not in self._giants, turn, gang.key

    def _in_reach(self, gang: Gang) -> bool:
        """Whether the gang is ahead of the place at which `maxShare` ended the last plan."""
        return (
            self._cut is None or gang in self._considered or self._place_in_line(gang) < self._cut
        )

    def _outdated(self, session: Session) -> bool:
        """Whether to plan again. Most pods that end free too little, or too far from held room."""
        cluster, now = session.cluster, session.now
        holds = cluster.holds.having(Purpose.RESERVATION)
        return (
            not 0 < len(holds) == len(cluster.holds)
            or now >= self._planned_at + _REVIEW_SECONDS
            or self._awaited != _in_held_room(session)
            or any(
                gang in self._overdue and not _is_over_quota(session, gang, self._requests[gang])
                for gang in self._over_quota
            )
            or any(map(session.finder.fits, {seat.shape for h in holds for seat in h.seats}))
        )

    def _plan(self, session: Session) -> Steps[None]:
        cluster, holds = session.cluster, session.cluster.holds
        self._forget_served()
        session.victim_table.refresh(session.now)
        old = {hold.gang: hold for hold in holds.having(Purpose.RESERVATION)}
        overruns = {
            gang: self._overruns(session, old[gang]) for gang in old if gang in self._overdue
        }
        new: list[Hold] = []
        held: Resources = {}
        with Trial(cluster) as future:
            look_past_leaving(session, future)
            review_nominations(
                session, [g for g in self._overdue if g in cluster.scheduling_queue.unschedulable]
            )
            for gang in old:
                future.borrow_hold(gang)
            line = sorted(self._overdue, key=self._place_in_line)
            self._considered, self._cut = set(old), None
            for gang in islice(self._within_quota(session, line), _MAX_CONSIDERED):
                self._considered.add(gang)
                with isolating(cluster, gang):
                    preemptor = Preemptor(session, gang, session.placeable(gang))
                    if preemptor.demand.missing_members():
                        continue
                    wanted = dict(held)
                    add_to(wanted, preemptor.demand.least_charge())
                    if (
                        new
                        and dominant_share(wanted, cluster.nodes.total) > self.arguments.max_share
                    ):
                        self._cut = self._place_in_line(gang)
                        break
                    evictable = self._giving_way(session, gang) | overruns.get(gang, False)
                    patient = session.now < gang.spec.created + self.arguments.trust_learned
                    estimate = StartEstimate(preemptor, evictable, learned=patient)
                    if hold := (yield from estimate.hold(len(new))):
                        future.hold(hold)
                        new.append(hold)
                        held = wanted
                if len(new) == _MAX_RESERVATIONS:
                    break
        # In whole seconds, as the start times of pods are.
        self._held_since = {h.gang: self._held_since.get(h.gang, session.now // 1) for h in new}
        for gang in [gang for gang in old if gang not in self._held_since]:
            holds.drop(gang)
            cluster.gangs.note(gang)
        for hold in new:
            if hold != old.get(hold.gang):
                holds.put(hold)
                cluster.gangs.note(hold.gang)
                holds.notify_freed(hold)  # Short work may now borrow it.
            if (overrun := hold.lend_until + self.arguments.grace) > session.now:
                cluster.scheduling_queue.set_alarm(hold.gang, overrun)
        self._planned_at, self._planned_for = session.now, _setting(session)
        self._awaited = _in_held_room(session)

    def _within_quota(self, session: Session, line: list[Gang]) -> Iterator[Gang]:
        """Yield the gangs that have quota and no hold. Those over quota go in `_over_quota`."""
        self._over_quota = []
        for gang in line:
            if _is_over_quota(session, gang, self._requests[gang]):
                self._over_quota.append(gang)
            elif gang not in session.cluster.holds.by_gang:
                yield gang

    def _overruns(self, session: Session, hold: Hold) -> Mask:
        """The gangs that came into the held room on the strength of an estimate, and broke it."""
        victim_table = session.victim_table
        if not (self.arguments.evict_overruns and may_evict(hold.gang)):
            return np.zeros(len(victim_table.members), bool)
        since = self._held_since.get(hold.gang, math.inf)
        late: Mask = (victim_table["ends"] <= session.now) & (victim_table["started"] >= since)
        if not late.any():
            return late
        late &= np.isin(victim_table["row"], session.cluster.holds.rows(hold))
        late &= _not_above(victim_table, hold.gang)
        guilty: Mask = victim_table["evictable"] & np.isin(
            victim_table["gang"], victim_table["gang"][late]
        )
        return guilty

    def _giving_way(self, session: Session, gang: Gang) -> Mask:
        """The entries of smaller gangs that checkpoint, which an overdue gang need not wait for."""
        table = session.victim_table
        willing: Mask = table["checkpoints"] & table["evictable"]
        if not (willing.any() and may_evict(gang)):
            return np.zeros_like(willing)
        willing &= table.gang_worths() < worth(self._requests[gang]) * SMALLER
        willing &= _not_above(table, gang)
        pauses = session.backoff.spared
        for key in pauses.paused(session.now):
            spared, until = session.cluster.gangs.by_key.get(key), pauses.until(key)
            if spared and willing[entries := table.entries_of(spared)].any():
                willing[entries] = False
                session.cluster.scheduling_queue.set_alarm(gang, until)
        return willing

    def _evict_borrowers(self, session: Session) -> Steps[None]:
        for hold in session.cluster.holds.having(Purpose.RESERVATION):
            gang, victim_table = hold.gang, session.victim_table
            if gang not in session.preemptors or gang not in self._overdue:
                continue
            victim_table.refresh(session.now)
            late = self._giving_way(session, gang)
            late &= not session.is_paused(gang)
            if session.now >= hold.lend_until + self.arguments.grace:
                late |= self._overruns(session, hold)
            if not late.any():
                continue
            with isolating(session.cluster, gang), Trial(session.cluster) as future:
                look_past_leaving(session, future)
                victim_filter = VictimFilter(
                    gang, late, victim_table["priority"], partial(_keeps_guarantees, gang)
                )
                preemptor = Preemptor(session, gang, session.placeable(gang))
                eviction = yield from Planner(session).plan(preemptor, victim_filter)
                if eviction and eviction.victims:
                    why = "this pod outlasted its estimate in room that was reserved"
                    if victim_table["checkpoints"][list(eviction.victims.values())].all():
                        why = "that gang is overdue, and this one checkpoints on termination"
                    for key in {pod.member.gang_key for pod in eviction.victims if pod.member}:
                        session.backoff.spared.strike(key, session.now)
                    yield evict_for(session, future, preemptor, eviction, "reservation", why)


def _not_above(table: VictimTable, gang: Gang) -> Mask:
    """The entries that do not outrank the gang.

    In its own fifo queue, equals do: once evicted they are ahead in line, and take the room again.
    """
    priorities, own = table["priority"], gang.spec.priority
    if not gang.queue.fifo:
        return priorities <= own
    in_line = table["queue"] == table.queues.get(gang.queue, -1)
    return np.where(in_line, priorities < own, priorities <= own)


def _setting(session: Session) -> object:
    return session.cluster.nodes.edits, session.cluster.queues.revision


def _in_held_room(session: Session) -> set[Pod]:
    nodes, holds = session.cluster.nodes, session.cluster.holds.having(Purpose.RESERVATION)
    names = {seat.node for hold in holds for seat in hold.seats}
    return {pod for name in names for pod in nodes.by_name[name].pods.values()}


def _keeps_guarantees(preemptor: Gang, victim: Gang, freed: Resources) -> bool:
    return all(
        queue.keeps_guarantee(freed)
        for queue in victim.queue.lineage
        if queue not in preemptor.queue.lineage and queue.anchor is queue
    )


def _lacks_room(gang: Gang) -> bool:
    """Whether holding room could help the gang.

    One that was refused for quota counts too, since the quota may have been freed since.
    """
    if only_borrows(gang):
        return False
    refusal = gang.refusal
    if refusal is None:
        return gang.ours and gang.admitted and bool(gang.pending) and not gang.ready
    over_quota = gang.admitted and refusal.cause in (Cause.QUOTA, Cause.SHARE) and refusal.resource
    return bool(refusal.cause is Cause.NODES or over_quota) and not (gang.pending and gang.ready)


def _is_over_quota(session: Session, gang: Gang, request: Resources) -> bool:
    policy = session.policy
    return bool(
        gang.queue.over_capability(request) or policy.over_quota(gang, request, borrowing=True)
    )
