"""Mends gangs that are left below their minimum, before anything else is served.

Kubernetes has no atomic bind of several pods, so a crash, a failed bind or a lost node can leave
a gang half started. It gets the first pick of the room, keeps what it finds, and if it cannot be
made whole in time, gives back what it has.
"""

from volcano_py.cluster.gang import Gang
from volcano_py.cluster.holds import Hold, Purpose, Seat
from volcano_py.cluster.pod import State
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.actions.allocate import try_minimum
from volcano_py.scheduling.gang_placement import place_what_fits
from volcano_py.scheduling.plan import Plan, Steps
from volcano_py.scheduling.session import Session

_MAX_DOUBLINGS = 5
_RECHECK_SECONDS = 60


def repair(session: Session) -> Steps[None]:
    cluster = session.cluster
    for hold in cluster.holds.having(Purpose.REPAIR):
        if not hold.gang.broken or session.obstacle(hold.gang):
            cluster.holds.drop(hold.gang)
    broken = [g for g in cluster.waiting.awake if g.broken_since is not None and g.broken]
    for gang in sorted(broken, key=session.policy.gang_key):
        if session.obstacle(gang) or gang.broken_since is None:
            continue
        since = gang.broken_since
        if refusal := (yield from try_minimum(session, gang, borrowing=True)):
            session.refuse(gang, refusal)
            yield from _hold_or_release(session, gang, since)


def _hold_or_release(session: Session, gang: Gang, since: float) -> Steps[None]:
    if session.cluster.holds.of(gang, Purpose.NOMINATION):
        return  # Its room is on the way.
    patience = session.arguments["allocate"].gang_repair_seconds
    if session.now < since + patience:
        with Trial(session.cluster) as trial:
            placement = session.placement(trial, gang, borrowing=True)
            yield from place_what_fits(placement, session.placeable(gang))
            seats = tuple(Seat(pod.node, pod.shape, pod.key) for pod in trial.placed)
        if seats:
            session.cluster.holds.put(
                Hold(gang, seats, Purpose.REPAIR, gang.queue, since + patience)
            )
        else:
            session.cluster.holds.drop(gang)
    # A gang that keeps breaking waits longer each time, so that it does not churn.
    deadline = since + patience * 2 ** min(gang.releases, _MAX_DOUBLINGS)
    if session.now < deadline:
        session.cluster.waiting.set_alarm(gang, deadline)
    elif plan := _release(session, gang):
        yield plan


def _release(session: Session, gang: Gang) -> Plan | None:
    members, policy = gang.stranded(), session.policy
    protected = any(policy.protects(gang, pod) for pod in members)
    if gang.counts[State.BINDING] or protected or not policy.may_disrupt(members):
        session.cluster.waiting.set_alarm(gang, session.now + _RECHECK_SECONDS)
        return None
    # Nothing would bring back a pod that has no owner.
    victims = [pod for pod in members if pod.member and pod.member.controller]
    if not victims:
        return None
    message = f"its gang stayed below its minimum and was released: {gang.refusal}"
    gang.releases += 1
    return Plan(gang.key, evictions=tuple(session.evict(p, "release", message) for p in victims))
