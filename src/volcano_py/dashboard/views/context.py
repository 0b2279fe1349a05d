"""What every view is made from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from volcano_py.api.base import Json
from volcano_py.dashboard.access.sight import Sight
from volcano_py.dashboard.picture import NodeFacts, Picture, Work
from volcano_py.dashboard.questions import Forecast
from volcano_py.errors import UserError

SERIES_COLOURED = 7
"""How many queues or teams get a colour and a letter of their own."""
OTHERS = "(others)"
"""The key of all the rest, which no name can equal."""


class NotFound(UserError):
    """Also raised for what is hidden, so that a user cannot find out whether it exists."""


class Forbidden(UserError):
    pass


@dataclass(frozen=True)
class ViewContext:
    picture: Picture
    forecast: Forecast
    sight: Sight
    query: Mapping[str, str]

    def own_work(self) -> Iterator[Work]:
        return (work for work in self.picture.work.values() if self.sight.sees(work.namespace))

    def find(self, identity: str) -> Work:
        work = self.picture.work.get(identity)
        if work is None or not self.sight.sees(work.namespace):
            raise NotFound("there is no such job, or you may not see it")
        return work

    def row(self, work: Work) -> Json:
        """One of the user's own jobs."""
        expected = self.forecast.expected.get(work.gang_key) if work.state == "Waiting" else None
        fields = ("id", "namespace", "name", "kind", "state", "queue", "created", "priority")
        counts = ("placed", "size", "uses", "wants")
        return {field: getattr(work, field) for field in (*fields, *counts)} | {
            "reason": self.sight.masked(work.reason),
            "expectedStart": expected and expected.start,
            "reserved": bool(expected and expected.reserved),
        }

    def states(self, node: NodeFacts) -> dict[str, float]:
        """Its GPUs by state. Held room is reserved only once it is idle."""
        if node.health == "unhealthy":
            return {"unhealthy": node.total}
        used = min(node.used, node.total)
        if node.health == "cordoned":
            return {"used": used, "cordoned": node.total - used}
        reserved = min(self.forecast.held.get(node.name, 0), node.total - used)
        return {"used": used, "reserved": reserved, "idle": node.total - used - reserved}

    def number(self, name: str, default: int, most: int) -> int:
        text = self.query.get(name) or str(default)
        if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= most):
            raise UserError(f"{name} should be a whole number from 1 to {most}")
        return int(text)


def add(totals: dict[str, float], amounts: Mapping[str, float]) -> None:
    for name, amount in amounts.items():
        if amount:
            totals[name] = totals.get(name, 0) + amount
