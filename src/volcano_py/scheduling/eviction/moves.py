"""Moves: a pod is evicted only once its replacement has a place, which is then held for it."""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from volcano_py.api.quantity import PODS
from volcano_py.cluster.arrays import Rows
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import MoveHold, Seat
from volcano_py.cluster.pods.pod import NONE, Pod, State
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.framework.progress import worth
from volcano_py.scheduling.placement.gang import place_minimum, place_surplus
from volcano_py.scheduling.placement.pods import Placement
from volcano_py.scheduling.plan import Evict, Steps
from volcano_py.scheduling.session import Session, unsupported

_MAX_HOLD_SECONDS = 600
_RECREATE_SECONDS = 60


def find_destinations(
    session: Session, victims: Collection[Pod], within: Rows | None = None
) -> Steps[dict[Pod, str] | Gang]:
    """Place a copy of each victim, or give the gang that finds no room.

    Call in a trial that has taken the victims out of their gangs.
    """
    cluster, gangs = session.cluster, session.cluster.gangs.by_key
    copies = {pod: replace(pod, state=State.PENDING, node="", grants=NONE) for pod in victims}
    by_gang: dict[Gang, list[Pod]] = {}
    for copy in sorted(copies.values(), key=lambda pod: (-worth(pod.shape.request), pod.key)):
        assert copy.member
        gang = gangs[copy.member.gang_key]
        by_gang.setdefault(gang, []).append(copy)
        gang.add(copy)
    try:
        with Trial(cluster) as trial:
            for gang, pods in by_gang.items():
                for copy in pods:
                    session.policy.assign_traits(gang, copy)
                if any(map(unsupported, pods)):
                    return gang
                placement = Placement(cluster, session.policy, session.finder, trial, gang, True)
                if not gang.ready and (yield from place_minimum(placement, pods, within)):
                    return gang
                rest = deque(pod for pod in pods if pod.state is State.PENDING)
                while rest:
                    if (yield from place_surplus(placement, rest, within)):
                        return gang
            return {pod: copy.node for pod, copy in copies.items()}
    except Exception as error:
        cluster.faults.set_aside(gang, error)
        return gang
    finally:
        for gang, pods in by_gang.items():
            for copy in pods:
                gang.remove(copy)


def evict(
    session: Session, pods: Collection[Pod], destinations: Mapping[Pod, str], action: str, why: str
) -> tuple[Evict, ...]:
    """Evict the pods, and hold the destinations of those that have one."""
    evictions = []
    for pod in sorted(pods, key=lambda pod: pod.key):
        message = why
        if node := destinations.get(pod):
            _hold_destination(session, pod, node)
            message += f"; its replacement has room on {node}"
        session.victim_table.note_eviction(pod, session.now)
        evictions.append(session.evict(pod, action, message))
    return tuple(evictions)


def keep_empty(session: Session, row: int, leaving: Collection[Pod]) -> None:
    """Hold a whole node until these pods have left it, or bin packing would fill it again."""
    nodes = session.cluster.nodes
    name, places = nodes.rows[row].name, int(nodes.allocatable[nodes.resources[PODS], row])
    seat = Seat(name, Shape({PODS: places}, (), None, (), (), ()), "")
    awaited = frozenset(pod.key for pod in leaving)
    session.cluster.holds.put_move(
        MoveHold(name, (seat,), session.now + _MAX_HOLD_SECONDS, awaited)
    )


def seat_replacements(session: Session) -> Steps[None]:
    """Bind the replacements of moved pods where room is held for them, ahead of other work."""
    cluster = session.cluster
    for key in list(cluster.holds.for_moves):
        gang = cluster.gangs.by_key.get(key)
        if (
            gang
            and gang.pending
            and (gang in cluster.scheduling_queue.active or gang in session.refused)
        ):
            with isolating(cluster, gang):
                yield from _seat(session, gang)
        _review(session, cluster.holds.for_moves[key], gang.active if gang else 0)


def drop_move_hold(cluster: Cluster, hold: MoveHold) -> None:
    cluster.holds.lift_move(hold.key)
    cluster.holds.notify_freed(hold)
    if hold.queue:
        cluster.queues.leave(hold.queue)


def _hold_destination(session: Session, pod: Pod, node: str) -> None:
    cluster, gang = session.cluster, session.cluster.gangs.of(pod)
    assert gang
    replacement = replace(pod)
    session.policy.assign_traits(gang, replacement)
    seats: tuple[Seat, ...] = (Seat(node, replacement.shape, pod.key),)
    awaited, expiry = frozenset([pod.key]), session.now + _MAX_HOLD_SECONDS
    if old := cluster.holds.for_moves.get(gang.key):
        seats, awaited = old.seats + seats, old.awaited | awaited
        queue, wanted = old.queue, old.wanted
    else:  # Joining keeps the queue's record for as long as the hold is charged to it.
        queue, wanted = cluster.queues.join(gang.namespace, gang.spec.queue), gang.active
    cluster.holds.put_move(MoveHold(gang.key, seats, expiry, awaited, queue, wanted))


def _seat(session: Session, gang: Gang) -> Steps[None]:
    cluster, hold = session.cluster, session.cluster.holds.for_moves[gang.key]
    if session.obstacle(gang) or gang.retry_at > session.now:
        return
    if not gang.admitted:  # It was running a moment ago.
        cluster.gangs.admit(gang, session.now)
        cluster.scheduling_queue.wake(gang)
    seats, rows = list(hold.seats), cluster.holds.rows(hold)
    row_of = {seat.node: cluster.nodes.by_name[seat.node].row for seat in seats}
    with Trial(cluster) as trial:
        trial.borrow_move_hold(gang.key)
        # No reservation that was made since may come between the pods and their room.
        trial.borrow_reservations()
        placement, pods = session.placement(trial, gang, borrowing=True), session.placeable(gang)
        if not gang.ready and (yield from place_minimum(placement, pods, rows)):
            return
        for pod in trial.placed:
            _use(seats, pod)
        for pod in pods:
            own = {row_of[seat.node] for seat in seats if seat.shape is pod.shape} - {-1}
            if own and pod.state is State.PENDING:
                before, mates = len(trial.placed), [p for p in pods if p.state is State.PENDING]
                line = deque([pod, *(mate for mate in mates if mate is not pod)])
                yield from place_surplus(placement, line, np.array(sorted(own), np.intp))
                for placed in trial.placed[before:]:
                    _use(seats, placed)
        if not trial.placed:
            return
        plan = session.commit(trial, gang)
    cluster.holds.put_move(replace(hold, seats=tuple(seats)))
    yield plan


def _use(seats: list[Seat], pod: Pod) -> None:
    if seats:
        seats.remove(max(seats, key=lambda seat: (seat.shape is pod.shape, seat.node == pod.node)))


def _review(session: Session, hold: MoveHold, active: int) -> None:
    """Give up the seats that no replacement needs. `active` is how many pods the gang runs now."""
    cluster, now, give_up_at = session.cluster, session.now, hold.give_up_at
    if give_up_at is None and cluster.leaving.keys().isdisjoint(hold.awaited):
        give_up_at = now + (_RECREATE_SECONDS if hold.wanted else 0)
    # Replacements that found other room first need theirs no longer.
    seats = hold.seats[: max(hold.wanted - active, 0)] if hold.wanted else hold.seats
    if not seats or now >= min(hold.expiry, give_up_at or hold.expiry):
        drop_move_hold(cluster, hold)
    elif (seats, give_up_at) != (hold.seats, hold.give_up_at):
        cluster.holds.put_move(replace(hold, seats=seats, give_up_at=give_up_at))
