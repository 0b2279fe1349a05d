"""The part of a Pod that the schedulers and controllers read."""

from datetime import datetime
from typing import Annotated, Any, TypeVar

from pydantic import Field

from volcano_py.api.base import Model, Object
from volcano_py.api.kinds import Kind
from volcano_py.api.outage import NODE_DOWN, NODE_LOST
from volcano_py.api.selectors import LabelSelector, NodeSelector, NodeSelectorTerm

_T = TypeVar("_T")
Required = Annotated[_T, Field(alias="requiredDuringSchedulingIgnoredDuringExecution")]
Preferred = Annotated[_T, Field(alias="preferredDuringSchedulingIgnoredDuringExecution")]


class Requirements(Model):
    requests: dict[str, str | int] = Field(default_factory=dict)
    limits: dict[str, str | int] = Field(default_factory=dict)


class ContainerPort(Model):
    host_port: int = 0
    host_ip: str = Field("", alias="hostIP")
    protocol: str = "TCP"


class Container(Model):
    name: str = ""
    image: str = ""
    resources: Requirements | None = None
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        """Meaningful on an init container: it keeps running beside the main ones."""
        return self.restart_policy == "Always"


class PodToleration(Model):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class PreferredNodeTerm(Model):
    weight: int
    preference: NodeSelectorTerm


class NodeAffinity(Model):
    required: Required[NodeSelector | None] = None
    preferred: Preferred[tuple[PreferredNodeTerm, ...]] = ()


class PodAffinityTerm(Model):
    # The API server has already merged matchLabelKeys and mismatchLabelKeys into the selector.
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class PreferredPodTerm(Model):
    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Model):
    required: Required[tuple[PodAffinityTerm, ...]] = ()
    preferred: Preferred[tuple[PreferredPodTerm, ...]] = ()


class Affinity(Model):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Model):
    max_skew: int
    topology_key: str
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class ClaimSource(Model):
    claim_name: str


class Volume(Model):
    name: str
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: dict[str, Any] | None = None
    iscsi: Model | None = None
    rbd: Model | None = None
    gce_persistent_disk: Model | None = None
    aws_elastic_block_store: Model | None = None
    azure_disk: Model | None = None
    cinder: Model | None = None
    portworx_volume: Model | None = None

    @property
    def is_inline_disk(self) -> bool:
        """Whether it names a disk that has rules on sharing or attaching, with no claim between."""
        return bool(
            self.iscsi
            or self.rbd
            or self.gce_persistent_disk
            or self.aws_elastic_block_store
            or self.azure_disk
            or self.cinder
            or self.portworx_volume
        )


class Named(Model):
    name: str


class PodClaim(Named):
    resource_claim_name: str | None = None


class SchedulingGroup(Model):
    pod_group_name: str = ""


class PodSpec(Model):
    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int | None = None
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    overhead: dict[str, str | int] | None = None
    resources: Requirements | None = None
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[PodToleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()


class PodCondition(Model):
    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class Termination(Model):
    exit_code: int = 0
    finished_at: datetime | None = None


class ContainerWait(Model):
    reason: str = ""


class ContainerState(Model):
    waiting: ContainerWait | None = None
    terminated: Termination | None = None


class ContainerStatus(Model):
    name: str
    ready: bool = False
    restart_count: int = 0
    state: ContainerState | None = None
    resources: Requirements | None = None
    allocated_resources: dict[str, str | int] | None = None


class RequestMapping(Model):
    resource_name: str


class ExtendedClaimStatus(Model):
    """Names the claim that a scheduler made for the pod's extended resources."""

    resource_claim_name: str
    request_mappings: tuple[RequestMapping, ...] = ()


class PodStatus(Model):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: tuple[PodCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    extended_resource_claim_status: ExtendedClaimStatus | None = None
    resources: Requirements | None = None
    allocated_resources: dict[str, str | int] | None = None

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def found_node_full(self) -> bool:
        """Whether its kubelet rejected the pod for lack of room, as after a race of schedulers."""
        return self.phase == "Failed" and (
            self.reason.startswith("OutOf")
            or (self.reason == "UnexpectedAdmissionError" and "devices unavailable" in self.message)
        )

    @property
    def node_down(self) -> PodCondition | None:
        """The condition that the scheduler puts on a pod while the pod's node is down."""
        return self.condition(NODE_DOWN)

    @property
    def lost(self) -> bool:
        """Whether its node has been down so long that the pod no longer counts as a member."""
        return (down := self.condition(NODE_DOWN)) is not None and down.reason == NODE_LOST

    def condition(self, type_: str) -> PodCondition | None:
        for condition in self.conditions:
            if condition.type == type_:
                return condition
        return None


class PodObject(Object):
    spec: PodSpec
    status: PodStatus = Field(default_factory=PodStatus)


POD = Kind("v1", "Pod", "pods", PodObject)
