"""Places admitted gangs: `allocate` those that ask for resources, `backfill` the rest."""

from collections import deque

from pydantic import Field

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.models import DEFAULT_MODEL_LABEL
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.actions.enqueue import limit_idle_quota
from volcano_py.scheduling.framework.arguments import Arguments, Number, ignored
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.framework.spent_budgets import only_borrows
from volcano_py.scheduling.ordering.gang_queue import GangQueue
from volcano_py.scheduling.placement.demand import Demand
from volcano_py.scheduling.placement.gang import place_minimum, place_surplus
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session, unsupported


class BackfillArguments(Arguments):
    predicate_error_cache: bool = ignored(
        True, "predicateErrorCacheEnable", "filters are always cached"
    )


class AllocateArguments(BackfillArguments):
    gang_repair_seconds: Number = Field(
        300,
        alias="gangRepairSeconds",
        description="How long a gang may stay below its minimum before its other pods are deleted.",
    )
    gang_ready_seconds: Number = Field(
        0,
        alias="gangReadySeconds",
        description="How long a bound gang may stay unready before it is released; 0 is for ever.",
    )
    node_lost_seconds: Number = Field(
        60,
        alias="nodeLostSeconds",
        description="How long after a node's NoExecute taint its pods count as lost.",
    )
    node_lost_enable: bool = Field(
        True, alias="nodeLostEnable", description="Whether pods on lost nodes are deleted."
    )
    model_label: str = Field(
        DEFAULT_MODEL_LABEL,
        min_length=1,
        alias="acceleratorModelLabel",
        description="The node label whose value is MODEL in a quota for accelerator/MODEL.",
    )
    candidates: int = ignored(3, "candidateNodeCount", "every node is scored")


def allocate(session: Session) -> Steps[None]:
    """Serve the admitted gangs that ask for resources. Those over their budget come last."""
    gangs = []
    for gang in [gang for gang in session.cluster.scheduling_queue.active if gang.admitted]:
        if not gang.pending:
            limit_idle_quota(session, gang)
            session.cluster.scheduling_queue.forget(gang)
        elif not all(pod.shape.request_free for pod in gang.pending.values()):
            gangs.append(gang)
        elif "backfill" not in session.actions:
            detail = "pods that request nothing need the backfill action"
            session.refuse(gang, Refusal(Cause.UNSUPPORTED, detail))
    over_budget = dict.fromkeys(filter(only_borrows, gangs))
    yield from _serve(session, [gang for gang in gangs if gang not in over_budget])
    yield from _serve(session, list(over_budget))


def backfill(session: Session) -> Steps[None]:
    """Serve the admitted gangs whose pods all request nothing."""
    gangs = [
        gang
        for gang in session.cluster.scheduling_queue.active
        if gang.admitted
        and gang.pending
        and all(pod.shape.request_free for pod in gang.pending.values())
    ]
    yield from _serve(session, gangs)


def try_minimum(session: Session, gang: Gang, *, borrowing: bool) -> Steps[Refusal | None]:
    """Bind an unready gang's minimum, or say why not."""
    if gang.retry_at > session.now:
        return _backing_off(session, gang)
    # A large gang comes here as each of its pods is created, so count before sorting them.
    if len(gang.pending) < gang.spec.min_member - gang.started:
        return Demand.minimum_of(gang, list(gang.pending.values())).missing_members()
    # The held nodes go first, since the gang is known to fit there.
    hold = session.cluster.holds.by_gang.get(gang)
    held = session.cluster.holds.rows(hold) if hold else None
    with Trial(session.cluster) as trial:
        placement = session.placement(trial, gang, borrowing=borrowing)
        pods = session.placeable(gang)
        refusal = yield from place_minimum(placement, pods, held)
        if refusal and held is not None:
            refusal = yield from place_minimum(placement, pods)
        if refusal is None:
            yield session.commit(trial, gang)
        elif refusal.cause in (Cause.MEMBERS, Cause.ROLE_MEMBERS):
            return _first_unsupported(gang) or refusal
        return refusal


def _serve(session: Session, gangs: list[Gang]) -> Steps[None]:
    """Every queue gets its share before any borrows what is then still idle."""
    for borrowing in (False, True):
        if not gangs:
            return
        gang_queue, gangs = GangQueue(session, gangs), []
        surplus: dict[Gang, deque[Pod]] = {}
        for gang in gang_queue:
            with isolating(session.cluster, gang):
                refusal = session.obstacle(gang)
                if not refusal and not gang.ready:
                    refusal = yield from try_minimum(session, gang, borrowing=borrowing)
                elif not refusal and gang.retry_at > session.now:
                    refusal = _backing_off(session, gang)
                elif not refusal:
                    if gang not in surplus:
                        surplus[gang] = deque(session.placeable(gang))
                    yield from _add_surplus(session, gang, surplus[gang], borrowing=borrowing)
                if not gang.pending:
                    continue
                if not refusal and surplus.get(gang, True):
                    gang_queue.put_back(gang)
                    continue
                reasons = [refusal] if refusal else _reasons(gang)
                if not borrowing and any(reason.cause is Cause.SHARE for reason in reasons):
                    gangs.append(gang)
                else:
                    limit_idle_quota(session, gang)
                    session.refuse(gang, reasons[0], per_pod=not refusal)
            yield None


def _add_surplus(session: Session, gang: Gang, pods: deque[Pod], *, borrowing: bool) -> Steps[None]:
    """Bind the next surplus pod that fits, and note on those before it why they do not."""
    hopeless: dict[Shape, Refusal | None] = {}
    while pods:
        pod = pods[0]
        if pod.shape in hopeless:
            pods.popleft().refusal = hopeless[pod.shape]
            continue
        with Trial(session.cluster) as trial:
            placement = session.placement(trial, gang, borrowing=borrowing)
            if (yield from place_surplus(placement, pods)) is None:
                yield session.commit(trial, gang)
                return
            # If no node has room for the shape, the other pods of that shape need no try. Subgroups
            # are left out, since each may be tied to another domain.
            if not gang.spec.subgroups and not session.finder.fits(pod.shape):
                hopeless[pod.shape] = pod.refusal
        yield None


def _backing_off(session: Session, gang: Gang) -> Refusal:
    session.cluster.scheduling_queue.set_alarm(gang, gang.retry_at)
    return gang.refusal or Refusal(Cause.ERROR, "a bind failed and will be retried")


def _reasons(gang: Gang) -> list[Refusal]:
    pods = sorted(gang.pending.values(), key=lambda pod: pod.key)
    return [reason for pod in pods if (reason := unsupported(pod) or pod.refusal)]


def _first_unsupported(gang: Gang) -> Refusal | None:
    return next(filter(None, map(unsupported, gang.pending.values())), None)
