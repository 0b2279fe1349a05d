"""The beat of work that is done on a period."""

from typing import Annotated, TypeAlias

from pydantic import AfterValidator

from volcano_py.api.duration import Duration, parse_duration


def _sensible(text: str) -> str:
    if not 1 <= parse_duration(text) <= 365 * 86400:
        raise ValueError("should be between 1s and 8760h")
    return text


Period: TypeAlias = Annotated[Duration, AfterValidator(_sensible)]


class Rounds:
    """The first comes a whole period after the start, so a crash loop moves nothing."""

    def __init__(self, period: str) -> None:
        self.seconds = parse_duration(period)
        self.last: float | None = None

    def due(self, now: float) -> bool:
        """True once per period."""
        if self.last is None:
            self.last = now
        if due := now >= self.last + self.seconds:
            self.last = now
        return due
