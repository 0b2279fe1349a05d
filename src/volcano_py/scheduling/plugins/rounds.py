"""Says when the next round of periodic work is due."""

from volcano_py.api.duration import parse_duration


class Rounds:
    """The first round comes a whole period after the start, so a crash loop moves no pod."""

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
