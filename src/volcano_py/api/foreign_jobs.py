"""Jobs of other controllers than ours, and the fields by which they are suspended and end."""

from functools import reduce
from typing import Any, Literal, NamedTuple

from volcano_py.api.base import Json, Metadata, Object, OwnerReference
from volcano_py.api.builtin import WORKLOADS
from volcano_py.api.kinds import Kind

BATCH_JOB = next(kind for kind in WORKLOADS if kind.name == "Job")

_SUCCESSES = {"Complete", "Completed", "Succeeded"}


class ForeignJobKind(NamedTuple):
    kind: Kind[Any]
    suspend_in: tuple[str, ...] = ("spec",)
    """The path to the object that has the field `suspend`."""

    def is_suspended(self, job: Json) -> bool:
        return bool(reduce(lambda at, key: at.get(key) or {}, self.suspend_in, job).get("suspend"))

    def suspension(self, suspended: bool) -> Json:
        """The merge patch that suspends or resumes such a job."""
        patch: Json = {"suspend": suspended}
        for key in reversed(self.suspend_in):
            patch = {key: patch}
        return patch


def result_of(job: Json) -> Literal["Completed", "Failed"] | None:
    """How a job of one of these kinds has ended, if it has."""
    status = job.get("status") or {}
    holding = {c.get("type") for c in status.get("conditions") or () if c.get("status") == "True"}
    # A RayJob has no conditions, and its deployment is Complete however its program ended.
    if (deployment := status.get("jobDeploymentStatus")) in ("Complete", "Failed"):
        holding = {deployment if status.get("jobStatus") == "SUCCEEDED" else "Failed"}
    return "Failed" if "Failed" in holding else "Completed" if holding & _SUCCESSES else None


def _custom(api_version: str, name: str) -> Kind[Object]:
    return Kind(api_version, name, f"{name.lower()}s", Object, optional=True)


_RUN_POLICY = ("spec", "runPolicy")
FOREIGN_JOBS = {
    (each.kind.group, each.kind.name): each
    for each in (
        ForeignJobKind(BATCH_JOB),
        ForeignJobKind(_custom("jobset.x-k8s.io/v1alpha2", "JobSet")),
        ForeignJobKind(_custom("trainer.kubeflow.org/v1alpha1", "TrainJob")),
        ForeignJobKind(_custom("ray.io/v1", "RayJob")),
        ForeignJobKind(_custom("ray.io/v1", "RayCluster")),
        ForeignJobKind(_custom("kubeflow.org/v2beta1", "MPIJob"), _RUN_POLICY),
        *(
            ForeignJobKind(_custom("kubeflow.org/v1", name), _RUN_POLICY)
            for name in ("PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob")
        ),
    )
}
"""By API group and kind."""


def replacing_owner(kind: str, metadata: Metadata) -> OwnerReference | None:
    """The controller that would undo a change to this workload, and so must be changed instead.

    A Deployment or a JobSet replaces what it owns, but a CronJob's Jobs stand alone.
    """
    if (owner := metadata.controller) is None:
        return None
    is_job = (owner.api_version.rpartition("/")[0], owner.kind) in FOREIGN_JOBS
    return owner if is_job or kind == "ReplicaSet" else None
