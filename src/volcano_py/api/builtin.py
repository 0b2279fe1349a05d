"""Built-in kinds of which we read only a field or two."""

from pydantic import Field

from volcano_py.api.base import Model, Object
from volcano_py.api.kinds import Kind


class PriorityClass(Object):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class WorkloadSpec(Model):
    replicas: int | None = None
    active_deadline_seconds: int | None = None


class WorkloadCondition(Model):
    type: str = ""
    status: str = ""


class WorkloadStatus(Model):
    """Only a Job has successes, or an end."""

    succeeded: int = 0
    conditions: tuple[WorkloadCondition, ...] | None = None

    @property
    def ended(self) -> bool:
        holding = (each.type for each in self.conditions or () if each.status == "True")
        return not {"Complete", "Failed"}.isdisjoint(holding)


class Workload(Object):
    """A built-in controller of pods. Its annotations can make those pods a gang."""

    spec: WorkloadSpec = Field(default_factory=WorkloadSpec)
    status: WorkloadStatus = Field(default_factory=WorkloadStatus)


NAMESPACE = Kind("v1", "Namespace", "namespaces", Object, namespaced=False)
EVENT = Kind("v1", "Event", "events", Object)
PRIORITY_CLASS = Kind(
    "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", PriorityClass, namespaced=False
)
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", Object)
ACCESS_REVIEW = Kind(
    "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", Object, False
)
WORKLOADS = (
    Kind("batch/v1", "Job", "jobs", Workload),
    Kind("apps/v1", "ReplicaSet", "replicasets", Workload),
    Kind("apps/v1", "StatefulSet", "statefulsets", Workload),
    Kind("apps/v1", "DaemonSet", "daemonsets", Workload),
)
