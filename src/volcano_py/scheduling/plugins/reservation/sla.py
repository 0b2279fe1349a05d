"""The plugin `sla`."""

import math

from pydantic import Field

from volcano_py.api import keys
from volcano_py.api.duration import Duration
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.framework.hooks import Rank
from volcano_py.scheduling.framework.progress import seconds
from volcano_py.scheduling.plugins.reservation.base import HoldsRoom

_KEY = keys.SLA_WAITING_TIME


class SlaArguments(Arguments):
    waiting_time: Duration | None = Field(
        None, alias=_KEY, description="How long a gang may wait, unless its annotation says."
    )


class Sla(HoldsRoom[SlaArguments]):
    """The earliest deadline goes first, and a gang past its deadline has room held for it."""

    name = "sla"
    arguments_model = SlaArguments

    def overdue_at(self, gang: Gang) -> float:
        return gang.spec.created + self.gang_traits(gang)

    def gang_traits(self, gang: Gang) -> float:
        """How long the gang may wait."""
        annotations = gang.spec.annotations
        own = seconds(annotations.get(_KEY) or annotations.get(f"volcano.sh/{_KEY}"))
        return own if own < math.inf else seconds(self.arguments.waiting_time)

    def gang_rank(self, gang: Gang) -> Rank:
        return self.overdue_at(gang)
