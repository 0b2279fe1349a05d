"""Admits gangs to their queues, which lets their controllers create the pods."""

from collections import Counter

from pydantic import Field

from volcano_py.cluster.gangs.admission import Lapse
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.refusal import Refusal
from volcano_py.scheduling.framework.action_names import RECLAIM_ACTIONS
from volcano_py.scheduling.framework.arguments import Arguments, Number
from volcano_py.scheduling.ordering.gang_queue import GangQueue
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session


class EnqueueArguments(Arguments):
    admission_hold_seconds: Number = Field(
        60,
        alias="admissionHoldSeconds",
        description="How long quota stays set aside for an admitted gang that places no pod.",
    )
    queue_from_namespace: bool = Field(
        False,
        alias="queueFromNamespace",
        description="Whether a Namespace's queue-name annotation also takes the Jobs and PodGroups"
        " that would go to the queue `default`.",
    )


def enqueue(session: Session) -> Steps[None]:
    """Admit the waiting gangs in order, as far as their queues and the plugins allow."""
    session.cluster.gangs.deciding = True
    session.cluster.gangs.unused_minimums.update(session.cluster.nodes.capacity, session.now)
    gangs = [gang for gang in session.cluster.scheduling_queue.active if not gang.admitted]
    for gang in GangQueue(session, gangs, admitting=True) if gangs else ():
        _decide(session, gang, session.obstacle(gang) or admission_refusal(session, gang))
        yield None


def admit_all(session: Session) -> Steps[None]:
    """Stands in for `enqueue` in a config that does not list it."""
    session.cluster.gangs.deciding = True
    for gang in [gang for gang in session.cluster.scheduling_queue.active if not gang.admitted]:
        _decide(session, gang, session.obstacle(gang))
        yield None


def admit_to_make_room(session: Session, gang: Gang) -> bool:
    """Admit a gang although there is no room, so that it gets pods for which room can be made.

    Gives False if something keeps it out that no eviction would cure.
    """
    request = gang.spec.min_resources
    limits = [queue.capability for queue in gang.queue.lineage]
    too_large = any(request.get(name, 0) > most for each in limits for name, most in each.items())
    if (
        too_large
        or session.obstacle(gang)
        or session.policy.admission_refusal(gang, with_eviction=True)
    ):
        return False
    _decide(session, gang, None)
    session.cluster.scheduling_queue.wake(gang)
    return True


def limit_idle_quota(session: Session, gang: Gang) -> None:
    """Keep a gang that cannot start from shutting the others out of its queue for long."""
    idle_since = gang.admission.idle_since
    if idle_since is None or not gang.admission.sets_quota_aside or not gang.inqueue:
        return
    deadline = idle_since + session.arguments["enqueue"].admission_hold_seconds
    if session.now >= deadline or _never_fits(session, gang):
        session.cluster.gangs.release_quota(gang, Lapse.IDLE, session.now)
    else:
        session.cluster.scheduling_queue.set_alarm(gang, deadline)


def admission_refusal(session: Session, gang: Gang) -> Refusal | None:
    over = gang.queue.over_capability(gang.spec.min_resources, admitting=True)
    refusal = over or session.policy.admission_refusal(gang)
    if refusal and refusal.eviction_helps and _may_reclaim(session, gang):
        return session.policy.admission_refusal(gang, with_eviction=True)
    return refusal


def _may_reclaim(session: Session, gang: Gang) -> bool:
    """Whether it may reclaim. If so it is admitted, though borrowed work fills the cluster."""
    shares = session.policy.shares
    reclaims = any(name in RECLAIM_ACTIONS for name in session.actions)
    return reclaims and bool(shares and shares.entitled(gang))


def _decide(session: Session, gang: Gang, refusal: Refusal | None) -> None:
    if refusal:
        session.refuse(gang, refusal)
    else:
        session.cluster.gangs.admit(gang, session.now)


def _never_fits(session: Session, gang: Gang) -> bool:
    """Whether the gang's pods are all there and even empty nodes would not hold enough of them."""
    needed = max(gang.spec.min_member - gang.started, 1)
    if len(gang.pending) < needed:
        return False
    shapes = Counter(pod.shape for pod in gang.pending.values())
    return sum(min(n, session.finder.most_ever(shape)) for shape, n in shapes.items()) < needed
