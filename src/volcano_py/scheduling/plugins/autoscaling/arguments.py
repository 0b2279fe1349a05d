"""The arguments of `autoscaling`."""

from pydantic import Field

from volcano_py.api.base import VALID_NAME
from volcano_py.api.provisioning import ATOMIC_SCALE_UP
from volcano_py.scheduling.framework.arguments import Arguments, Number, Period


class AutoscalingArguments(Arguments):
    requests: bool = Field(
        True,
        alias="autoscaling.provisioningRequests",
        description="Whether a gang gets a ProvisioningRequest, where the cluster serves them.",
    )
    class_name: str = Field(
        ATOMIC_SCALE_UP,
        pattern=VALID_NAME.pattern,
        max_length=253,
        alias="autoscaling.provisioningClassName",
        description="The class of those requests.",
    )
    topology_keys: dict[int, str] = Field(
        {},
        alias="autoscaling.topologyKeys",
        description="By tier, the node label that names a domain. Else a tier's name is tried.",
    )
    timeout: Period = Field(
        "30m",
        alias="autoscaling.timeout",
        description="How long quota and room are kept for a gang whose nodes do not come.",
    )
    retry_after: Period = Field(
        "10m", alias="autoscaling.retryAfter", description="The pause before it asks again."
    )
    preempt_after: Number = Field(
        0,
        alias="autoscaling.preemptAfterSeconds",
        description="How long a gang waits for new nodes before it may evict anyone.",
    )
    protect: bool = Field(
        True,
        alias="autoscaling.protectRunningGangs",
        description="Whether the pods of running gangs are annotated against scale-down.",
    )
