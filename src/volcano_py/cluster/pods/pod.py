"""The cache's record of a pod."""

import hashlib
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from volcano_py.api.base import OwnerReference
from volcano_py.api.extended_resources import LimitRequest
from volcano_py.api.pod import PodCondition
from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.pods.affinity import Relations
from volcano_py.cluster.pods.need import Need
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.pods.stall import Stall
from volcano_py.cluster.queues.shared_cost import SharedCost
from volcano_py.cluster.refusal import Refusal

NONE: Mapping[Any, Any] = MappingProxyType({})
DEFAULT_GRACE_SECONDS = 30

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
    grace: int = DEFAULT_GRACE_SECONDS
    """How long it may take to go, once it is evicted."""


@dataclass(eq=False, slots=True)
class Pod:
    """What the cache keeps of a pod, whichever scheduler it names."""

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
    annotations: Mapping[str, str] = field(default_factory=lambda: NONE)
    """Only of our own pods."""
    version: str = ""
    condition: PodCondition | None = None
    """PodScheduled, as last seen while the pod was pending."""
    annotated: bool = False
    """Whether the object has the annotation that names its PodGroup."""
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
    needs: Mapping[Need["Pod"], Any] = field(default_factory=lambda: NONE)
    """What it needs besides its node's resources. Empty for most pods."""
    grants: Mapping[Need["Pod"], Any] = field(default_factory=lambda: NONE)
    """What it was given for each need when we placed it."""
    costs: tuple[SharedCost, ...] = ()
    """What its queue pays for it besides its request."""
    model_charge: Mapping[str, int] = field(default_factory=lambda: NONE)
    """Its accelerators under the key of its node's model, if a queue names that model."""
    limits: tuple[LimitRequest, ...] = ()
    """While it waits: its extended resources, for the nodes where DRA devices serve them."""

    @property
    def name(self) -> str:
        return self.key[len(self.namespace) + 1 :]

    @property
    def role(self) -> str:
        return self.member.role if self.member else ""

    @property
    def priority(self) -> int:
        """Orders the pods within its gang."""
        return self.member.priority if self.member else 0

    @property
    def priority_class_name(self) -> str:
        return self.member.class_name if self.member else ""

    @property
    def running(self) -> bool:
        """False again once its deletion has begun."""
        return self.state is State.RUNNING

    @property
    def finished(self) -> bool:
        return self.state in (State.SUCCEEDED, State.FAILED)

    @property
    def grace(self) -> int:
        return self.member.grace if self.member else DEFAULT_GRACE_SECONDS

    def catch_up(self, seen: "Pod") -> None:
        """Take from a newer record all that `same_for_placement` leaves out, state aside."""
        self.version, self.condition, self.annotated = seen.version, seen.condition, seen.annotated
        self.evicted, self.nominated = seen.evicted, seen.nominated
        self.started, self.leaves_by = seen.started, seen.leaves_by
        self.node_down, self.stall, self.annotations = seen.node_down, seen.stall, seen.annotations

    def same_for_placement(self, other: "Pod") -> bool:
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


def total_charge(pods: Collection[Pod]) -> Resources:
    """Their requests, and once each of the costs that they may share."""
    total: Resources = {}
    for pod in pods:
        add_to(total, pod.shape.request)
        add_to(total, pod.model_charge)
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
