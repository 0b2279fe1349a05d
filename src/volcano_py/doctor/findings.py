"""What a check has found."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    """A setting that has no effect."""
    WARNING = "warning"
    ERROR = "error"


class Finding(NamedTuple):
    level: Level
    message: str
    remedy: str = ""
    objects: tuple[str, ...] = ()
    """Those that it is about, each as `Kind namespace/name`."""


def about(objects: Iterable[str], level: Level, message: str, remedy: str) -> Iterator[Finding]:
    """One finding for all the objects, or none if there are none."""
    if names := tuple(sorted(objects)):
        yield Finding(level, message, remedy, names)
