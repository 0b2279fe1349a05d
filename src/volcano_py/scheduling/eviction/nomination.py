"""Carries out an eviction plan, and holds the freed room for its preemptor until it binds."""

import math
from collections import deque
from collections.abc import Iterable

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Hold, Purpose, Seat
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.moves import evict
from volcano_py.scheduling.eviction.planner import Eviction
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.memory.victim_table import RETRY_SECONDS
from volcano_py.scheduling.placement.gang import place_minimum, place_surplus
from volcano_py.scheduling.plan import Bind, Evict, Plan, Steps
from volcano_py.scheduling.session import Session

# A pod this far past its grace period is stuck, and nobody should wait for its room.
_STUCK_SECONDS = 60
_CHECK_SECONDS = 30


def look_past_leaving(session: Session, trial: Trial) -> None:
    """Make the cache show the room as it will be once the terminating pods have gone."""
    trial.look_ahead()
    for pod in leaving_pods(session):
        trial.evict(pod)


def evict_for(
    session: Session, trial: Trial, preemptor: Preemptor, eviction: Eviction, action: str, why: str
) -> Plan:
    """Evict the plan's victims and hold their room for the preemptor.

    `trial` is the one given to `look_past_leaving`. The victims are taken off their nodes in it.
    """
    cluster, gang, victims = session.cluster, preemptor.gang, eviction.victims
    evictions: list[Evict] = []
    for pod in sorted(victims, key=lambda pod: pod.key):
        its_action, reason = eviction.grounds.get(pod, (action, why))
        message = f"evicted for {preemptor.name}: {reason}"
        evictions += evict(session, [pod], eviction.destinations, its_action, message)
    if victims and not eviction.destinations:
        losers = frozenset(pod.member.gang_key for pod in victims if pod.member)
        session.backoff.evicting.note_eviction(gang.key, losers, session.now, started=gang.ready)
    cluster.scheduling_queue.set_alarm(gang, session.now + RETRY_SECONDS)
    for pod in victims:
        trial.evict(cluster.pods[pod.key])
    seats, awaited = eviction.seats, frozenset(pod.key for pod in victims)
    if old := cluster.holds.of(gang, Purpose.NOMINATION):
        seats, awaited = old.seats + seats, old.awaited | awaited
    _hold(session, gang, seats, awaited)
    if not awaited:  # Nobody was evicted for it, so a restart may as well forget the hold.
        return Plan(gang.key)
    return Plan(
        gang.key,
        evictions=tuple(each._replace(preemptor=gang.title) for each in evictions),
        nominations=tuple(
            Bind(seat.pod, gang.pending[seat.pod].uid, seat.node) for seat in eviction.seats
        ),
    )


def seat_nominees(session: Session) -> Steps[None]:
    """Bind the gangs that pods were evicted for, even where room has since been reserved.

    Otherwise their victims would have gone for nothing.
    """
    cluster, holds = session.cluster, session.cluster.holds
    for hold in holds.having(Purpose.NOMINATION) if holds.having(Purpose.RESERVATION) else ():
        gang = hold.gang
        if gang not in cluster.scheduling_queue.active or gang.retry_at > session.now:
            continue
        if not gang.admitted or session.obstacle(gang):
            continue
        rows, seated = holds.rows(hold), {seat.pod for seat in hold.seats}
        with isolating(cluster, gang), Trial(cluster) as trial:
            trial.borrow_reservations()
            placement = session.placement(trial, gang, borrowing=True)
            pods = [pod for pod in session.placeable(gang) if pod.key in seated]
            if not gang.ready and (yield from place_minimum(placement, pods, rows)):
                continue
            rest = deque(pod for pod in pods if pod.key in gang.pending)
            while rest:
                yield from place_surplus(placement, rest, rows)
            if trial.placed:
                yield session.commit(trial, gang)


def restore_nominations(session: Session) -> None:
    """Rebuild the holds that an earlier process left in `nominatedNodeName`."""
    cluster = session.cluster
    for gang in (gang for gang in cluster.gangs if gang.ours and gang not in cluster.holds.by_gang):
        pods = sorted(
            p for p in gang.pending.items() if cluster.node_scope.reaches([p[1].nominated])
        )
        if seats := tuple(Seat(p.nominated, p.shape, key) for key, p in pods if p.nominated):
            _hold(session, gang, seats, frozenset(session.cluster.leaving))


def review_nominations(session: Session, gangs: Iterable[Gang]) -> set[Gang]:
    """Drop the nominations of these gangs if their victims have gone or their room is lost.

    Call in a trial after `look_past_leaving`. Gives the gangs whose room was lost while their
    victims were still leaving, so that they can be given a new plan.
    """
    cluster, displaced = session.cluster, set[Gang]()
    if not (nominees := [gang for gang in gangs if cluster.holds.of(gang, Purpose.NOMINATION)]):
        return displaced
    with Trial(cluster) as trial:
        # A reservation overdraws its nodes by design, which must not void a plan beside it.
        trial.borrow_reservations()
        for gang in nominees:
            if not (hold := cluster.holds.of(gang, Purpose.NOMINATION)):
                continue
            if _awaits_someone(session, hold):
                if all(_stands(session, gang, seat) for seat in hold.seats):
                    check_again(session, gang)
                    continue
                displaced.add(gang)
            cluster.holds.drop(gang)
            cluster.gangs.note(gang)
    return displaced


def free_at(session: Session, eviction: Eviction) -> float:
    """When the plan's victims, and the pods that are leaving its nodes already, will have gone."""
    now, nodes = session.now, {seat.node for seat in eviction.seats}
    leaving = [pod for pod in leaving_pods(session) if pod.node in nodes]
    return max((departure(pod, now) for pod in (*eviction.victims, *leaving)), default=now)


def leaving_pods(session: Session) -> list[Pod]:
    """The terminating pods that are not stuck."""
    return [pod for pod in session.cluster.leaving.values() if _on_its_way(session, pod)]


def departure(pod: Pod, now: float) -> float:
    """When it will have gone. Until its deletion shows, its whole grace period lies ahead."""
    return pod.leaves_by if pod.leaves_by < math.inf else now + pod.grace


def awaits_leaving(session: Session, gang: Gang, seats: tuple[Seat, ...]) -> bool:
    return _awaits_someone(session, Hold(gang, seats, Purpose.NOMINATION))


def check_again(session: Session, gang: Gang) -> None:
    """Have the gang looked at again soon, since no event says that a terminating pod is stuck."""
    # On a fixed beat, so that alarms set at different times coincide instead of piling up.
    session.cluster.scheduling_queue.set_alarm(
        gang, (session.now // _CHECK_SECONDS + 1) * _CHECK_SECONDS
    )


def _hold(session: Session, gang: Gang, seats: tuple[Seat, ...], awaited: frozenset[str]) -> None:
    session.cluster.holds.put(Hold(gang, seats, Purpose.NOMINATION, gang.queue, awaited=awaited))
    check_again(session, gang)
    session.cluster.gangs.note(gang)


def _on_its_way(session: Session, pod: Pod) -> bool:
    return session.now < pod.leaves_by + _STUCK_SECONDS


def _awaits_someone(session: Session, hold: Hold) -> bool:
    nodes = {seat.node for seat in hold.seats}
    if any(seat.shape.devices for seat in hold.seats) and (
        session.cluster.devices.claims.draining_on(nodes)
    ):
        return True
    return any(
        (key in hold.awaited or pod.node in nodes) and _on_its_way(session, pod)
        for key, pod in session.cluster.leaving.items()
    )


def _stands(session: Session, gang: Gang, seat: Seat) -> bool:
    """Whether the seat is still usable: its pod waits, and its node allows it and has room."""
    nodes = session.cluster.nodes
    row = nodes.by_name[seat.node].row
    if seat.pod not in gang.pending or row < 0 or not session.finder.eligible(seat.shape)[row]:
        return False
    return all(nodes.free[nodes.resources[name], row] >= 0 for name in seat.shape.request)
