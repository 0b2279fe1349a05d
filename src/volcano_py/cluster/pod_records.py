"""Reads a pod's object into the cache's record of it."""

import math
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import lru_cache

from volcano_py.api import keys
from volcano_py.api.base import OwnerReference
from volcano_py.api.duration import parse_duration
from volcano_py.api.extended_resources import limit_requests
from volcano_py.api.pod import PodObject, PodSpec
from volcano_py.api.quantity import Resources
from volcano_py.api.requests import quota_usage
from volcano_py.cluster.gangs.sources import named_group
from volcano_py.cluster.pods.affinity import relations_of
from volcano_py.cluster.pods.need import Need
from volcano_py.cluster.pods.pod import (
    ACTIVE,
    DEFAULT_GRACE_SECONDS,
    NONE,
    ON_NODE,
    Membership,
    Pod,
    State,
    automatic_group_name,
    integer,
)
from volcano_py.cluster.pods.shape import shape_of
from volcano_py.cluster.pods.stall import stall_of
from volcano_py.cluster.supplies.base import Supply

_MAX_ANNOTATION_LENGTH = 4096
_MAX_GRACE_SECONDS = 10**9  # Much more would give an expected start that is no date.


def pod_record(
    pod: PodObject, scheduler_names: Collection[str], supplies: Iterable[Supply] = ()
) -> Pod | None:
    """Give None for a pod that can affect no decision."""
    metadata, spec = pod.metadata, pod.spec
    ours = spec.scheduler_name in scheduler_names
    state, node = _state(pod), spec.node_name
    if state is State.PENDING and not ours and pod.status.nominated_node_name:
        # Its scheduler has evicted for it, and will bind it the moment that the room is free.
        state, node = State.BOUND, pod.status.nominated_node_name
    if state is None or not (ours or state in ON_NODE):
        return None
    pending = state is State.PENDING
    return Pod(
        key=metadata.key,
        namespace=metadata.namespace,
        uid=metadata.uid,
        created=metadata.created,
        labels=metadata.labels or NONE,
        annotations=_short(metadata.annotations) if ours else NONE,
        shape=shape_of(spec, pod.status),
        relations=relations_of(pod),
        member=_membership(pod) if ours else None,
        state=state,
        node=node,
        version=metadata.resource_version if pending else "",
        condition=pod.status.condition("PodScheduled") if pending else None,
        annotated=keys.GROUP_NAME in metadata.annotations,
        nominated=pod.status.nominated_node_name if pending else "",
        started=started.timestamp() if (started := pod.status.start_time) else None,
        leaves_by=leaves.timestamp() if (leaves := metadata.deletion_timestamp) else math.inf,
        node_down=pod.status.node_down if node else None,
        stall=stall_of(pod.status) if ours and state in ACTIVE else None,
        needs=_needs(pod, supplies),
        grants=NONE,
        limits=limit_requests(spec) if pending else (),
    )


def _short(annotations: Mapping[str, str]) -> Mapping[str, str]:
    """Some tools keep a whole manifest in an annotation."""
    return {k: v for k, v in annotations.items() if len(v) <= _MAX_ANNOTATION_LENGTH} or NONE


def _state(pod: PodObject) -> State | None:
    phase, deleted = pod.status.phase, pod.metadata.deletion_timestamp is not None
    if phase in ("Succeeded", "Failed"):
        return None if deleted else State[phase.upper()]
    if deleted:
        return State.TERMINATING if pod.spec.node_name else None
    if pod.spec.node_name:
        if pod.status.lost:
            return State.TERMINATING  # It keeps its room, but is of no use to its gang.
        return State.RUNNING if phase == "Running" else State.BOUND
    return State.GATED if pod.spec.scheduling_gates else State.PENDING


def _needs(pod: PodObject, supplies: Iterable[Supply]) -> Mapping[Need[Pod], Hashable]:
    needs = NONE
    for supply in supplies:
        if (need := supply.read(pod)) is not None:
            needs = {**needs, supply: need}
    return needs


def _membership(pod: PodObject) -> Membership:
    metadata, spec = pod.metadata, pod.spec
    annotations = {k: v for k, v in metadata.annotations.items() if "volcano.sh/" in k}
    controller = metadata.controller
    own_group = automatic_group_name(controller.uid if controller else metadata.uid)
    group = named_group(pod) or own_group
    automatic = group == own_group
    grace = spec.termination_grace_period_seconds
    return Membership(
        gang_key=f"{metadata.namespace}/{group}",
        automatic=automatic,
        role=annotations.get(keys.TASK_SPEC) or metadata.labels.get(keys.TASK_SPEC, ""),
        priority=integer(annotations.get(keys.TASK_PRIORITY), spec.priority),
        class_name=spec.priority_class_name,
        class_priority=spec.priority,
        may_preempt=spec.preemption_policy != "Never",
        deadline=spec.active_deadline_seconds or math.inf,
        controller=_shared_owner(controller) if controller else None,
        annotations=annotations or NONE,
        quota_usage=_shared(tuple(quota_usage(spec).items())) if automatic and controller else None,
        unsupported=_unsupported(spec, annotations),
        grace=DEFAULT_GRACE_SECONDS if grace is None else min(grace, _MAX_GRACE_SECONDS),
    )


@lru_cache(maxsize=1024)
def _shared_owner(owner: OwnerReference) -> OwnerReference:
    return owner


@lru_cache(maxsize=1024)
def _shared(amounts: tuple[tuple[str, int], ...]) -> Resources:
    return dict(amounts)


def _unsupported(spec: PodSpec, annotations: Mapping[str, str]) -> str:
    for volume in spec.volumes:
        if volume.is_inline_disk:
            return f"inline disks, such as its volume {volume.name}; use a PersistentVolumeClaim"
    if keys.MAX_RUN_TIME in annotations:
        try:
            parse_duration(annotations[keys.MAX_RUN_TIME])
        except ValueError as error:
            return f"an unreadable {keys.MAX_RUN_TIME}: {error}"
    return ""
