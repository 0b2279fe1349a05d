"""What the objects should say about a gang. Pure functions from the cache to API fields."""

import math

from volcano_py.api import keys
from volcano_py.api.base import Json, rfc3339, split_key
from volcano_py.api.duration import format_duration
from volcano_py.api.pod import PodCondition
from volcano_py.api.podgroup import PodGroupCondition, PodGroupStatus
from volcano_py.api.provisioning import CONSUMES, REQUEST_PREFIX
from volcano_py.api.quantity import format_resources
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Hold, expected_start
from volcano_py.cluster.pods.pod import Membership, Pod, State
from volcano_py.cluster.refusal import Cause, Refusal

_READY = "tasks in gang are ready to be scheduled"

# Autoscalers buy nodes for the reason Unschedulable, so only a lack of nodes may use it.
_POD_REASONS = {
    Cause.NODES: "Unschedulable",
    Cause.QUOTA: "QueueLimit",
    Cause.SHARE: "QueueLimit",
    Cause.QUEUE: "QueueUnavailable",
    Cause.MEMBERS: "Schedulable",
    Cause.ROLE_MEMBERS: "Schedulable",
    Cause.UNSUPPORTED: "Unsupported",
    Cause.ERROR: "SchedulerError",
}
_GROUP_REASONS = _POD_REASONS | {
    Cause.NODES: "NotEnoughResources",
    Cause.QUOTA: "NotEnoughResources",
    Cause.SHARE: "NotEnoughResources",
    Cause.MEMBERS: "NotEnoughTasks",
    Cause.ROLE_MEMBERS: "NotEnoughPodsOfTask",
}


def pod_reason(pod: Pod, refusal: Refusal) -> str:
    """A pod that our ProvisioningRequest stands for does not say Unschedulable.

    Cluster Autoscaler gives the free room to such pods before it looks at their request. For a
    gang of 4 beside 3 free nodes, it would then buy 4 nodes in place of 1.
    """
    cause = Cause.NODES if refusal.more_nodes_help else refusal.cause
    if cause is Cause.NODES and pod.annotations.get(CONSUMES, "").startswith(REQUEST_PREFIX):
        return "AwaitingNodes"
    return _POD_REASONS[cause]


def pod_condition(pod: Pod, refusal: Refusal, now: float) -> PodCondition:
    old = pod.condition
    since = old.last_transition_time if old and old.status == "False" else None
    return PodCondition(
        type="PodScheduled",
        status="False",
        reason=pod_reason(pod, refusal),
        message=str(refusal),
        last_transition_time=since or rfc3339(now),
    )


def group_status(
    gang: Gang, refusal: Refusal | None, old: PodGroupStatus, now: float, hold: Hold | None = None
) -> PodGroupStatus:
    """Conditions appear when they first hold, and turn False when they stop."""
    phase = gang.phase
    # Failed pods that are kept still count toward the phase.
    scheduled = phase in ("Running", "Completed") and not (
        gang.pending and not (gang.started and gang.intact)
    )
    successes = gang.successes.stored() if gang.successes else ()
    conditions = {condition.type: condition for condition in old.conditions}

    def put(type_: str, holds: bool, reason: str = "", message: str = "") -> None:
        before = conditions.get(type_)
        if before is None and not holds:
            return
        fields = {"status": str(holds), "reason": reason, "message": message}
        if before is None or before.status != str(holds):
            stamp = rfc3339(now)
            fields |= {"last_transition_time": stamp, "transition_id": stamp}
        conditions[type_] = (before or PodGroupCondition(type=type_)).model_copy(update=fields)

    put("Scheduled", scheduled, _READY if scheduled else "")
    if scheduled or gang.refusal is None:
        put("Unschedulable", False)
    elif refusal:
        put("Unschedulable", True, _GROUP_REASONS[refusal.cause], group_message(gang, refusal))
    start, learned = expected_start(gang, hold), gang.learned_run_time
    return PodGroupStatus(
        phase=phase,
        running=gang.counts[State.RUNNING],
        succeeded=gang.succeeded,
        succeeded_pods=successes if successes or old.succeeded_pods is not None else None,
        failed=gang.counts[State.FAILED],
        # Until the API server shows the binds, a crash would still leave the gang half started.
        started_min_member=old.started_min_member
        if gang.counts[State.BINDING]
        else gang.met_minimum,
        expected_start_time=rfc3339(start) if start else None,
        expected_start_learned=bool(
            hold and hold.learned and start and start == hold.expected_start
        )
        or None,
        learned_run_time=format_duration(learned) if learned < math.inf else None,
        conditions=tuple(conditions.values()),
    )


def same_to_volcano(one: PodGroupStatus, other: PodGroupStatus) -> bool:
    """Whether the two differ only in fields that Volcano's PodGroup does not have."""
    shared = ("phase", "running", "succeeded", "failed", "conditions")
    return all(getattr(one, name) == getattr(other, name) for name in shared)


def group_message(gang: Gang, refusal: Refusal) -> str:
    if not gang.admitted:
        return str(refusal)
    short = max(gang.spec.min_member - gang.started, len(gang.pending), 1)
    return f"{short}/{max(len(gang.pods), short)} tasks in gang unschedulable: {refusal}"


def automatic_group(gang: Gang, member: Membership) -> Json:
    """The PodGroup object for pods that are grouped by their controller."""
    spec, (namespace, name) = gang.spec, split_key(gang.key)
    usage = {key: amount * spec.min_member for key, amount in (member.quota_usage or {}).items()}
    wanted: Json = {
        "minMember": spec.min_member,
        "minResources": format_resources(usage),
        "queue": spec.queue,
        "priorityClassName": member.class_name,
    }
    if spec.topology:
        wanted["networkTopology"] = spec.topology.wire()
    owners = [member.controller.wire() | {"blockOwnerDeletion": False}] if member.controller else []
    metadata = {"namespace": namespace, "name": name, "annotations": dict(spec.annotations)}
    return {"metadata": metadata | {"ownerReferences": owners}, "spec": wanted}


def group_annotation(gang: Gang, uid: str) -> Json:
    return {"metadata": {"uid": uid, "annotations": {keys.GROUP_NAME: split_key(gang.key)[1]}}}
