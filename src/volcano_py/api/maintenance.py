"""A node's maintenance windows, as its annotation spells them: START/END, separated by commas."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from volcano_py.api.base import rfc3339

MAX_WINDOWS = 64
_EXAMPLE = "2030-01-31T08:00:00Z"
_SHOWN_LENGTH = 64


class Window(NamedTuple):
    start: float
    end: float

    @classmethod
    def checked(cls, start: float, end: float) -> "Window":
        if end <= start:
            raise ValueError(f"its end {rfc3339(end)} is not after its start {rfc3339(start)}")
        return cls(start, end)

    def __str__(self) -> str:
        return f"{rfc3339(self.start)}/{rfc3339(self.end)}"


def parse_windows(text: str) -> list[Window]:
    """In order of their starts. A ValueError says what is wrong."""
    parts = [part for part in map(str.strip, text.split(",", MAX_WINDOWS)) if part]
    if len(parts) > MAX_WINDOWS:
        raise ValueError(f"it has more than {MAX_WINDOWS} windows")
    return sorted(map(_window, parts))


def format_windows(windows: Iterable[Window]) -> str:
    return ",".join(map(str, sorted(set(windows))))


def parse_time(text: str) -> float:
    """In whole seconds. The zone is required, since a wrong guess would be hours off."""
    shown = repr(text[:_SHOWN_LENGTH])
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError(f"{shown} is not a time such as {_EXAMPLE}") from None
    if moment.tzinfo is None:
        raise ValueError(f"{shown} has no time zone; end it with Z or an offset such as +02:00")
    if not 1970 <= moment.year < 3000:
        raise ValueError(f"{shown} is not between 1970 and 2999")
    return moment.timestamp() // 1


def _window(text: str) -> Window:
    start, slash, end = text.partition("/")
    if not slash:
        raise ValueError(f"{text[:_SHOWN_LENGTH]!r} is not START/END, with times like {_EXAMPLE}")
    return Window.checked(parse_time(start), parse_time(end))
