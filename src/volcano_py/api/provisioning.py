"""Cluster Autoscaler's ProvisioningRequest, and the annotations that autoscalers read on pods."""

from datetime import datetime

from pydantic import Field

from volcano_py.api.base import Model, Object
from volcano_py.api.kinds import Kind

ATOMIC_SCALE_UP = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
MAX_POD_SETS = 32
REQUEST_PREFIX = "volcano-gang-"
"""The names of the requests that we make begin with this."""

CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
"""Cluster Autoscaler buys no node for a pod with this annotation, as the request stands for it."""
CLASS_NAME = "autoscaling.x-k8s.io/provisioning-class-name"
NO_SCALE_DOWN = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}

REQUESTED_BY = "scheduling.volcano.sh/requested-by"
"""A label on the requests and templates that we make. Its value is the scheduler's name."""
REQUESTED_FOR = "scheduling.volcano.sh/requested-for"
"""An annotation on them, with the name of the gang."""


class RequestCondition(Model):
    type: str
    status: str
    last_transition_time: datetime | None = None


class RequestStatus(Model):
    conditions: tuple[RequestCondition, ...] | None = None


class ProvisioningRequest(Object):
    status: RequestStatus = Field(default_factory=RequestStatus)

    @property
    def provisioned_at(self) -> float | None:
        """When the nodes were asked of the cloud. They join the cluster some minutes later."""
        if not (condition := self._condition("Provisioned", "True")):
            return None
        changed = condition.last_transition_time
        return changed.timestamp() if changed else self.metadata.created

    @property
    def out_of_stock(self) -> bool:
        """This is not final: the autoscaler tries again."""
        return bool(self._condition("Provisioned", "False"))

    @property
    def failed(self) -> bool:
        """An expired booking is no failure, since slow nodes may still be on their way."""
        return any(self._condition(type_, "True") for type_ in ("Failed", "CapacityRevoked"))

    def _condition(self, type_: str, status: str) -> RequestCondition | None:
        conditions = self.status.conditions or ()
        return next((c for c in conditions if (c.type, c.status) == (type_, status)), None)


PROVISIONING_REQUEST = Kind(
    "autoscaling.x-k8s.io/v1",
    "ProvisioningRequest",
    "provisioningrequests",
    ProvisioningRequest,
    optional=True,
)
