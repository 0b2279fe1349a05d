"""Mends gangs that are left below their minimum, before anything else is served.

Kubernetes has no atomic bind of several pods, so a crash, a failed bind or a lost node can leave
a gang half started. It gets the first pick of the room, keeps what it finds, and if it cannot be
made whole in time, gives back what it has. The first pick is only for as much as it lost.
"""

from volcano_py.api.quantity import excess
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.repair_limit import RepairLimit
from volcano_py.cluster.holds import Hold, Purpose, Seat
from volcano_py.cluster.pods.pod import State
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.actions.allocate import try_minimum
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.placement.gang import place_minimum, place_what_fits
from volcano_py.scheduling.plan import Plan, Steps
from volcano_py.scheduling.session import Session

_MAX_DOUBLINGS = 5
_RECHECK_SECONDS = 60


def repair(session: Session) -> Steps[None]:
    cluster = session.cluster
    for hold in cluster.holds.having(Purpose.REPAIR):
        if not hold.gang.broken or session.obstacle(hold.gang):
            cluster.holds.drop(hold.gang)
    broken = [g for g in cluster.scheduling_queue.active if g.broken_since is not None and g.broken]
    for gang in sorted(broken, key=session.policy.gang_sort_key):
        if session.obstacle(gang) or gang.broken_since is None:
            continue
        since = gang.broken_since
        with isolating(cluster, gang):
            while gang.broken and (yield from _repair_part(session, gang, since)):
                pass  # Torn subgroups are mended one at a time.


def _repair_part(session: Session, gang: Gang, since: float) -> Steps[bool]:
    """Give whether pods were bound."""
    with Trial(session.cluster) as trial:
        placement = session.placement(trial, gang, borrowing=True)
        enough = len(gang.pending) >= gang.spec.min_member - gang.started
        fits = enough and not (yield from place_minimum(placement, session.placeable(gang)))
        goes_first = _within_limit(session, gang, since)
    if fits and not goes_first and gang.retry_at <= session.now:
        # It takes its turn in `allocate`. If others leave it no room, a later look releases it.
        if session.cluster.holds.of(gang, Purpose.REPAIR):
            session.cluster.holds.drop(gang)
        session.cluster.scheduling_queue.set_alarm(gang, session.now + _RECHECK_SECONDS)
        return False
    if refusal := (yield from try_minimum(session, gang, borrowing=True)):
        session.refuse(gang, refusal)
        yield from _hold_or_release(session, gang, since)
    return refusal is None


def _within_limit(session: Session, gang: Gang, since: float) -> bool:
    """Whether the gang, as a trial has placed it, only takes back what it lost a while ago."""
    if (limit := gang.repair_limit) is None:
        return False
    absent_for = 0 if limit.short_since is None else since - limit.short_since
    patience = session.arguments["allocate"].gang_repair_seconds
    return absent_for <= patience and not excess(gang.allocated, limit.amounts)


def _hold_or_release(session: Session, gang: Gang, since: float) -> Steps[None]:
    if session.cluster.holds.of(gang, Purpose.NOMINATION):
        return  # Its room is on the way.
    patience = session.arguments["allocate"].gang_repair_seconds
    if session.now < since + patience:
        with Trial(session.cluster) as trial:
            placement = session.placement(trial, gang, borrowing=True)
            yield from place_what_fits(placement, session.placeable(gang))
            seats = tuple(Seat(pod.node, pod.shape, pod.key) for pod in trial.placed)
            deserved = _within_limit(session, gang, since)
        if seats and deserved:
            session.cluster.holds.put(
                Hold(gang, seats, Purpose.REPAIR, gang.queue, since + patience)
            )
        elif session.cluster.holds.of(gang, Purpose.REPAIR):
            session.cluster.holds.drop(gang)
    # A gang that keeps breaking waits longer each time, so that it does not churn.
    deadline = since + patience * 2 ** min(gang.releases, _MAX_DOUBLINGS)
    if session.now < deadline:
        session.cluster.scheduling_queue.set_alarm(gang, deadline)
    elif plan := _release(session, gang):
        yield plan
    elif not gang.counts[State.BINDING]:
        gang.repair_limit = RepairLimit({})  # Or a gang that is never released goes first for ever.


def _release(session: Session, gang: Gang) -> Plan | None:
    members, policy = gang.stranded(), session.policy
    protected = any(policy.protects(gang, pod) for pod in members)
    if gang.counts[State.BINDING] or protected or not policy.may_disrupt(members):
        session.cluster.scheduling_queue.set_alarm(gang, session.now + _RECHECK_SECONDS)
        return None
    # Nothing would bring back a pod that has no owner.
    victims = [pod for pod in members if pod.member and pod.member.controller]
    if not victims:
        return None
    message = f"its gang stayed below its minimum and was released: {gang.refusal}"
    gang.releases += 1
    return Plan(gang.key, evictions=tuple(session.evict(p, "release", message) for p in victims))
