"""The cache's record of a pod."""

import hashlib
import math
import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from volcano_py.api import keys
from volcano_py.api.base import OwnerReference
from volcano_py.api.coscheduling import COSCHEDULING_LABEL
from volcano_py.api.pod import PodCondition, PodObject, PodSpec
from volcano_py.api.quantity import Resources, add_to
from volcano_py.api.requests import quota_usage
from volcano_py.cluster.pods.affinity import Relations, relations_of
from volcano_py.cluster.pods.shape import Shape, shape_of
from volcano_py.cluster.pods.stall import Stall, stall_of
from volcano_py.cluster.refusal import Refusal

if TYPE_CHECKING:
    from volcano_py.cluster.queues.shared_cost import SharedCost
    from volcano_py.cluster.supplies.base import Supply

NONE: Mapping[Any, Any] = MappingProxyType({})

_MAX_NAME_LENGTH = 253
_OBJECT_NAME = re.compile(r"[a-z0-9]+(?:(?:-+|\.)[a-z0-9]+)*")


class State(IntEnum):
    GATED = 0
    PENDING = 1
    BINDING = 2
    """We have placed it, and the API server has not yet shown it bound."""
    BOUND = 3
    RUNNING = 4
    TERMINATING = 5
    SUCCEEDED = 6
    FAILED = 7


ACTIVE = frozenset([State.BINDING, State.BOUND, State.RUNNING])
"""Charged to the queue. A terminating pod is not, although it still fills its node."""
ON_NODE = ACTIVE | {State.TERMINATING}
STARTED = ACTIVE | {State.SUCCEEDED}
"""Counts toward the gang's minimum."""
DEMANDING = ACTIVE | {State.PENDING}


class Membership(NamedTuple):
    """What we read only from our own pods."""

    gang_key: str
    automatic: bool
    """It named no group, so it is grouped by its controller."""
    role: str
    priority: int
    """Orders the pods within the gang."""
    class_name: str
    class_priority: int
    may_preempt: bool
    deadline: float
    controller: OwnerReference | None
    annotations: Mapping[str, str]
    """Only Volcano's."""
    quota_usage: Resources | None
    """Only where an automatic PodGroup needs it."""
    unsupported: str


@dataclass(eq=False, slots=True)
class Pod:
    key: str
    namespace: str
    uid: str
    created: float
    labels: Mapping[str, str]
    shape: Shape
    relations: Relations | None
    member: Membership | None
    """None for another scheduler's pod."""
    state: State
    node: str
    version: str = ""
    condition: PodCondition | None = None
    """PodScheduled, as last seen while the pod was pending."""
    annotated: bool = False
    """Whether the object names its group."""
    refusal: Refusal | None = None
    evicted: bool = False
    nominated: str = ""
    started: float | None = None
    leaves_by: float = math.inf
    """When a terminating pod's grace period ends."""
    node_down: PodCondition | None = None
    """Says what the pod waits for while its node is down."""
    stall: Stall | None = None
    """Set while one of our pods is bound but not working."""
    needs: "Mapping[Supply, Any]" = field(default_factory=lambda: NONE)
    """What it needs besides its node's resources. Empty for most pods."""
    grants: "Mapping[Supply, Any]" = field(default_factory=lambda: NONE)
    """What it was given for each need when we placed it."""
    costs: "tuple[SharedCost, ...]" = ()
    """What its queue pays for it besides its request."""

    @property
    def name(self) -> str:
        return self.key[len(self.namespace) + 1 :]

    @property
    def role(self) -> str:
        return self.member.role if self.member else ""

    def catch_up(self, seen: "Pod") -> None:
        """Take from a newer record all that `same_claim` leaves out, state aside."""
        self.version, self.condition, self.annotated = seen.version, seen.condition, seen.annotated
        self.evicted, self.nominated = seen.evicted, seen.nominated
        self.started, self.leaves_by = seen.started, seen.leaves_by
        self.node_down, self.stall = seen.node_down, seen.stall

    def same_claim(self, other: "Pod") -> bool:
        """Whether the two differ in nothing that placement reads, state aside."""
        return (
            self.uid == other.uid
            and self.node == other.node
            and self.shape is other.shape
            and self.relations == other.relations
            and self.needs == other.needs
            and self.labels == other.labels
            and self.member == other.member
        )


def pod_record(
    pod: PodObject, scheduler_names: Collection[str], supplies: "Iterable[Supply]" = ()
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
    )


def total_charge(pods: Collection[Pod]) -> Resources:
    """Their requests, and once each of the costs that they may share."""
    total: Resources = {}
    for pod in pods:
        add_to(total, pod.shape.request)
    for cost in dict.fromkeys(cost for pod in pods for cost in pod.costs):
        add_to(total, cost.amounts)
    return total


def automatic_group_name(uid: str) -> str:
    """The API server takes any text as an owner's UID. One that makes no valid name is hashed."""
    name = f"podgroup-{uid}"
    if len(name) <= _MAX_NAME_LENGTH and _OBJECT_NAME.fullmatch(name):
        return name
    return f"podgroup-{hashlib.sha256(uid.encode()).hexdigest()[:32]}"


def integer(text: str | None, default: int) -> int:
    """Read an annotation that should be a 32-bit integer."""
    try:
        number = default if text is None else int(text)
    except ValueError:
        return default
    return number if abs(number) < 2**31 else default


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


def _needs(pod: PodObject, supplies: "Iterable[Supply]") -> "Mapping[Supply, Hashable]":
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
    group = (
        metadata.annotations.get(keys.GROUP_NAME)
        or metadata.labels.get(COSCHEDULING_LABEL)
        or own_group
    )
    automatic = group == own_group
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
        unsupported=_unsupported(spec),
    )


@lru_cache(maxsize=1024)
def _shared_owner(owner: OwnerReference) -> OwnerReference:
    return owner


@lru_cache(maxsize=1024)
def _shared(amounts: tuple[tuple[str, int], ...]) -> Resources:
    return dict(amounts)


def _unsupported(spec: PodSpec) -> str:
    for volume in spec.volumes:
        if volume.is_inline_disk:
            return f"inline disks, such as its volume {volume.name}; use a PersistentVolumeClaim"
    return ""
