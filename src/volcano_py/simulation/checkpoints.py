"""How much of its work a simulated job keeps when it is stopped."""

from typing import NamedTuple


class CheckpointModel(NamedTuple):
    """The same for all jobs. By default there are no checkpoints, and a job starts over."""

    interval: float = 0
    """A job saves after each so many seconds of an attempt. 0 is never."""
    on_termination: bool = False
    """It also saves when it is evicted, and says so. A fault gives it no time for that."""
    restart: float = 120
    """The seconds of work that it costs to resume from a checkpoint."""

    def kept(self, ran: float, *, warned: bool) -> float:
        if not (warned and self.on_termination):
            ran = ran // self.interval * self.interval if self.interval else 0
        return max(ran - self.restart, 0) // 1
