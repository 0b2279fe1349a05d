"""The PodGroup of kubernetes-sigs/scheduler-plugins, which Kubeflow's operators may create."""

from pydantic import Field

from volcano_py.api.base import Model, Object
from volcano_py.api.kinds import Kind
from volcano_py.api.quantity import ResourceList

COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"


class CoschedulingSpec(Model):
    min_member: int = 0
    min_resources: ResourceList = Field(default_factory=dict)


class CoschedulingStatus(Model):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0


class CoschedulingGroup(Object):
    spec: CoschedulingSpec = Field(default_factory=CoschedulingSpec)
    status: CoschedulingStatus = Field(default_factory=CoschedulingStatus)


COSCHEDULING_GROUP = Kind(
    "scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups", CoschedulingGroup, optional=True
)
