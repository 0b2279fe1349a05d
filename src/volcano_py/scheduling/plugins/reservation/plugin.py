"""The plugin `reservation`."""

import math

from volcano_py.api.quantity import accelerators
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.supplies.devices.gpus import asked_parts
from volcano_py.scheduling.plugins.reservation.arguments import ReservationArguments
from volcano_py.scheduling.plugins.reservation.base import HoldsRoom


class ReservationPlugin(HoldsRoom[ReservationArguments]):
    """Has room held for a gang that has waited too long, so that smaller work cannot starve it."""

    name = "reservation"
    arguments_model = ReservationArguments

    def overdue_at(self, gang: Gang) -> float:
        pods = gang.active_pods() if gang.active and gang.ready else gang.pending.values()
        if least := self.arguments.min_accelerators:
            asked = sum(accelerators(pod.shape.request) for pod in pods)
            claimed = sum(sum(asked_parts(self.cluster.devices, pod)) for pod in pods if pod.costs)
            if max(asked + claimed, accelerators(gang.spec.min_resources)) < least:
                return math.inf
        return gang.spec.created + self.arguments.wait
