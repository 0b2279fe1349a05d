import math

from pydantic import Field

from volcano_py.api import keys
from volcano_py.api.duration import Duration
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.scheduling.eviction.progress import seconds
from volcano_py.scheduling.framework.hooks import Arguments, Plugin, Rank

_KEY = keys.SLA_WAITING_TIME


class SlaArguments(Arguments):
    waiting_time: Duration | None = Field(None, alias=_KEY)


class Sla(Plugin[SlaArguments]):
    """The earliest deadline goes first, and a gang past its deadline has room held for it."""

    name = "sla"
    arguments_model = SlaArguments

    def overdue_at(self, gang: Gang) -> float:
        annotations = gang.spec.annotations
        own = seconds(annotations.get(_KEY) or annotations.get(f"volcano.sh/{_KEY}"))
        return gang.spec.created + (own if own < math.inf else seconds(self.arguments.waiting_time))

    def gang_rank(self, gang: Gang) -> Rank:
        return self.overdue_at(gang)
