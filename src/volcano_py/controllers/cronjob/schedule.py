"""The times that a CronJob's schedule names, in seconds since the epoch.

Volcano reads the dialect of robfig/cron and cronsim reads Debian's, so a schedule is respelt first.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from volcano_py.api.duration import parse_duration
from volcano_py.errors import UserError, suggest

_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_EVERY = "@every "
_FIELDS = ("minute", "hour", "day of the month", "month", "day of the week")
_MAX_LENGTH = 1000
_MAX_INTERVAL_SECONDS = 100 * 365 * 86400
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


class Schedule(ABC):
    """`since` is the last slot that started, or else the CronJob's creation."""

    @abstractmethod
    def latest(self, since: float, now: float) -> float | None:
        """The last slot after `since` that has come. Its cost is the same for any gap."""

    @abstractmethod
    def upcoming(self, since: float, now: float) -> float | None:
        """The first slot after both times, or None for a date such as 31 February."""


@dataclass(frozen=True)
class _Interval(Schedule):
    seconds: int

    def latest(self, since: float, now: float) -> float | None:
        slot = self.upcoming(since, now) - self.seconds
        return slot if slot > since else None

    def upcoming(self, since: float, now: float) -> float:
        return since + (max(now - since, 0) // self.seconds + 1) * self.seconds


@dataclass(frozen=True)
class _Calendar(Schedule):
    expression: str
    zone: tzinfo

    def latest(self, since: float, now: float) -> float | None:
        # In the hour that is repeated, a search backward passes over a slot, so go forward again.
        earlier = next(self._slots(now, reverse=True), None)
        start = max(since, earlier.timestamp() - 1 if earlier else now)
        found = None
        while (slot := self.upcoming(start, start)) is not None and slot <= now:
            found = start = slot
        return found

    def upcoming(self, since: float, now: float) -> float | None:
        start = max(since, now)
        return next((s.timestamp() for s in self._slots(start) if s.timestamp() > start), None)

    def _slots(self, start: float, *, reverse: bool = False) -> CronSim:
        return CronSim(self.expression, datetime.fromtimestamp(start // 1, self.zone), reverse)


class _Never(Schedule):
    def latest(self, since: float, now: float) -> None:
        return None

    def upcoming(self, since: float, now: float) -> None:
        return None


def parse_schedule(text: str, time_zone: str | None) -> Schedule:
    """Raises a UserError that names the field at fault."""
    zone, text = parse_zone(time_zone), text.strip()
    if len(text) > _MAX_LENGTH:
        raise UserError(f"schedule is longer than {_MAX_LENGTH:,} characters")
    if "TZ" in text:
        raise UserError("schedule should not contain TZ or CRON_TZ; set timeZone instead")
    try:
        if text.startswith(_EVERY):
            return _interval(text.removeprefix(_EVERY).strip())
        if text.startswith("@") and text not in _NAMED:
            raise ValueError(f"unknown name {text[:40]!r}; {suggest(text, [*_NAMED, '@every 1h'])}")
        return _calendar(_NAMED.get(text, text).split(), zone)
    except ValueError as error:
        raise UserError(f"schedule is not a valid cron expression: {error}") from error


def parse_zone(name: str | None) -> tzinfo:
    if name is None:
        return UTC
    if name not in _zone_names():
        hint = "give an IANA name such as Europe/Berlin, or leave it out for UTC"
        raise UserError(f"unknown timeZone {name[:40]!r}; {hint}")
    return ZoneInfo(name)


@cache
def _zone_names() -> set[str]:
    return available_timezones() - {"localtime"}  # That one differs from host to host.


def _interval(duration: str) -> Schedule:
    if (seconds := parse_duration(duration)) > _MAX_INTERVAL_SECONDS:
        raise ValueError("the interval is longer than 100 years")
    return _Interval(max(int(seconds), 1))


def _calendar(fields: list[str], zone: tzinfo) -> Schedule:
    if len(fields) != len(_FIELDS):
        raise ValueError(f"it has {len(fields)} fields, and needs 5: {', '.join(_FIELDS)}")
    respelt = [_respelt(field, position) for position, field in enumerate(fields)]
    for position, field in enumerate(respelt):
        alone = [field if other == position else "*" for other in range(len(_FIELDS))]
        if not _is_valid(alone):
            raise ValueError(f"{fields[position][:40]!r} is no {_FIELDS[position]}")
    # Fields that are valid alone and not together name a day that no month has. Volcano takes
    # that, and people use it for a CronJob that must never start.
    return _Calendar(" ".join(respelt), zone) if _is_valid(respelt) else _Never()


def _is_valid(fields: list[str]) -> bool:
    try:
        CronSim(" ".join(fields), _ANY_TIME)
    except CronSimError:
        return False
    return True


def _respelt(field: str, position: int) -> str:
    """Write a field so that cronsim reads it as Volcano does.

    A day must match both day fields if one of them is unrestricted, and else either. To Volcano
    `*/2` is a restriction and `*,5` is none, where cronsim goes by the first character. Also,
    Volcano's week ends at 6 and cronsim's at 7, so `1/2` would take in Sunday.
    """
    terms = [term for term in field.replace("?", "*").split(",") if term]
    if {"*", "*/1"} & set(terms):
        return ",".join(["*", *terms])
    days = {2: ("1", "31"), 4: ("0", "6")}.get(position)
    return ",".join(_with_both_ends(term, *days) if days else term for term in terms)


def _with_both_ends(term: str, first: str, last: str) -> str:
    start, slash, step = term.partition("/")
    if not slash or "-" in start:
        return term
    return f"{first if start == '*' else start}-{last}/{step}"
