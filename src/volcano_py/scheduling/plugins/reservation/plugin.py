import math

from pydantic import Field

from volcano_py.api.quantity import accelerators
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.supplies.devices.gpus import asked_parts
from volcano_py.scheduling.framework.hooks import Arguments, Number, Plugin


class ReservationArguments(Arguments):
    wait: Number = Field(600, alias="reservation.waitSeconds")
    min_accelerators: Number = Field(0, alias="reservation.minAccelerators")
    max_share: Number = Field(0.25, le=1, alias="reservation.maxShare")
    evict_overruns: bool = Field(True, alias="reservation.evictOverruns")
    grace: Number = Field(60, alias="reservation.overrunGraceSeconds")


class ReservationPlugin(Plugin[ReservationArguments]):
    """Has room held for a gang that has waited too long, so that smaller work cannot starve it."""

    name = "reservation"
    arguments_model = ReservationArguments

    def overdue_at(self, gang: Gang) -> float:
        pods = gang.pending.values()
        if least := self.arguments.min_accelerators:
            asked = sum(accelerators(pod.shape.request) for pod in pods)
            claimed = sum(sum(asked_parts(self.cluster.devices, pod)) for pod in pods if pod.costs)
            if max(asked + claimed, accelerators(gang.spec.min_resources)) < least:
                return math.inf
        return gang.spec.created + self.arguments.wait
