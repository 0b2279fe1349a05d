"""The plugin's arguments: a daily window for each zone."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from volcano_py.plugin import Arguments, Period, gathered

_BY_ZONE = "tdm.revocable-zone.<zone>"
_CLOCK = r"\s*([01]?\d|2[0-3]):([0-5]\d)\s*"
_DAY_MINUTES = 24 * 60


class DailyWindow(NamedTuple):
    """In minutes of the day. One that does not end after it starts runs over midnight."""

    start: int
    end: int

    @classmethod
    def parse(cls, text: object) -> Self:
        if not (found := re.fullmatch(f"{_CLOCK}-{_CLOCK}", str(text))):
            raise ValueError("should be a daily window such as 10:00-21:00")
        start, end = (60 * int(found[hour]) + int(found[hour + 1]) for hour in (1, 3))
        # There is no 24:00, so 00:00-23:59 is how people write the whole day.
        return cls(start, 0 if end == _DAY_MINUTES - 1 else end)

    def holds(self, minute: int) -> bool:
        length = (self.end - self.start) % _DAY_MINUTES or _DAY_MINUTES
        return (minute - self.start) % _DAY_MINUTES < length


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("should be a time zone such as Europe/Berlin") from None
    return name


class TdmArguments(Arguments):
    windows: dict[str, Annotated[DailyWindow, BeforeValidator(DailyWindow.parse)]] = Field(
        {},
        alias=_BY_ZONE,
        description="When the zone's nodes take pods, such as `10:00-21:00`.",
    )
    period: Period = Field(
        "1m", alias="tdm.evict.period", description="The time between rounds of eviction."
    )
    time_zone: Annotated[str, AfterValidator(_known_zone)] = Field(
        "", alias="tdm.timeZone", description="That of the windows, such as Asia/Tokyo; else UTC."
    )

    @model_validator(mode="before")
    @classmethod
    def _gather_windows(cls, given: Any) -> Any:
        return gathered(given, _BY_ZONE)

    def open_at(self, time: float) -> frozenset[str]:
        local = datetime.fromtimestamp(time, ZoneInfo(self.time_zone) if self.time_zone else UTC)
        minute = 60 * local.hour + local.minute
        return frozenset(zone for zone, window in self.windows.items() if window.holds(minute))
