"""Kubernetes' own PodGroup, which a cluster serves from 1.37 with the gate GenericWorkload."""

from pydantic import Field

from volcano_py.api.base import Model, Object
from volcano_py.api.kinds import Kind

INITIALLY_SCHEDULED = "PodGroupInitiallyScheduled"


class GangPolicy(Model):
    min_count: int = 1


class SchedulingPolicy(Model):
    gang: GangPolicy | None = None
    """None under the policy `basic`, where each pod starts by itself."""


class TopologyConstraint(Model):
    key: str


class SchedulingConstraints(Model):
    topology: tuple[TopologyConstraint, ...] = ()


class DisruptionMode(Model):
    all: Model | None = None


class NativeGroupSpec(Model):
    scheduling_policy: SchedulingPolicy = Field(default_factory=SchedulingPolicy)
    scheduling_constraints: SchedulingConstraints = Field(default_factory=SchedulingConstraints)
    disruption_mode: DisruptionMode = Field(default_factory=DisruptionMode)
    parent_composite_pod_group_name: str = ""
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str = ""


class NativeCondition(Model):
    """All its fields, since a patch of the list writes back those of others."""

    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None
    observed_generation: int | None = None


class NativeGroupStatus(Model):
    conditions: tuple[NativeCondition, ...] = ()


class NativeGroup(Object):
    spec: NativeGroupSpec = Field(default_factory=NativeGroupSpec)
    status: NativeGroupStatus = Field(default_factory=NativeGroupStatus)


NATIVE_GROUP = Kind(
    "scheduling.k8s.io/v1beta1", "PodGroup", "podgroups", NativeGroup, optional=True
)
