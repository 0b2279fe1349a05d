"""GPU-hours by day, and by queue, namespace or model."""

from datetime import date, timedelta

from volcano_py.accounting.records import Reading
from volcano_py.accounting.spreadsheet import as_csv
from volcano_py.accounting.usage import DIMENSIONS, Dimension, totals
from volcano_py.api.base import Json
from volcano_py.api.budget import day_of
from volcano_py.api.usage_record import USAGE_RECORD
from volcano_py.dashboard.access.users import Right, User
from volcano_py.dashboard.memory import Memory
from volcano_py.dashboard.views.context import OTHERS, SERIES_COLOURED, ViewContext, add
from volcano_py.errors import UserError
from volcano_py.kube.client import Client
from volcano_py.kube.usage import fetch_usage

_PERIODS = (7, 30, 90, 365)
_GROUPINGS: tuple[Dimension, ...] = ("queue", "namespace", "model")


class SharedUsage:
    """Read with the dashboard's own rights, once for all viewers, and cut down for each."""

    def __init__(self, client: Client | None) -> None:
        self._client = client
        self._readings = Memory[Reading]()

    async def read(self, user: User, context: ViewContext) -> Reading:
        client, days = self._client, _days(context)
        if client is None:
            return Reading([], [])
        reading = await self._readings.get(
            (days[0], days[-1]), lambda: fetch_usage(client, days[0], days[-1])
        )
        if context.sight.everything and await user.may(Right("list", USAGE_RECORD)):
            return reading
        seen = filter(context.sight.sees, {each.account.namespace for each in reading.usage})
        own = {name for name in seen if await user.may(Right("list", USAGE_RECORD, name))}
        return Reading([each for each in reading.usage if each.account.namespace in own], [])


def usage(context: ViewContext, reading: Reading) -> Json:
    wanted = context.query.get("by") or _GROUPINGS[0]
    if (by := next((name for name in _GROUPINGS if name == wanted), None)) is None:
        raise UserError(f"usage can be grouped by {', '.join(_GROUPINGS)}")
    rows = sorted(totals(reading.usage, [by]), key=lambda total: -total.hours.accelerator)
    coloured = [row.group[by] for row in rows[:SERIES_COLOURED] if row.hours.accelerator]
    days: dict[str, dict[str, float]] = {str(day): {} for day in _days(context)}
    for group, hours in totals(reading.usage, ["day", by]):
        name = group[by] if group[by] in coloured else OTHERS
        add(days.get(group["day"], {}), {name: hours.accelerator})
    return {
        "by": by,
        "coloured": coloured,
        "days": [{"day": day, "parts": parts} for day, parts in days.items()],
        "rows": [row.wire() for row in rows],
        "problems": reading.problems,
    }


def usage_csv(reading: Reading) -> str:
    return as_csv(totals(reading.usage, DIMENSIONS), DIMENSIONS)


def _days(context: ViewContext) -> list[date]:
    if (length := context.number("days", 30, max(_PERIODS))) not in _PERIODS:
        raise UserError(f"days should be one of {', '.join(map(str, _PERIODS))}")
    today = day_of(context.picture.now)
    return [today - timedelta(days=ago) for ago in reversed(range(length))]
