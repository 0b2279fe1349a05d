"""An attempt: one run of a gang in one place. Jobs and PodGroups keep their last ones."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, TypeAlias

from pydantic import Field

from volcano_py.api.base import Count, Model, Timestamp

LOG_VERSION = 1
"""Of the record that is logged for each finished attempt."""
MAX_ATTEMPTS = 10
MAX_NODES = 16
MAX_MESSAGE_LENGTH = 512
_MAX_NUMBER = 2**31 - 1

EVICTED_BY = "volcano.sh/EvictedBy"
"""A condition on a pod that we evict. Its reason is the action, and its message the preemptor."""
TIME_LIMIT_ACTION = "timelimit"
"""That condition's reason when the pod's gang has reached its time limit."""


class EndReason(StrEnum):
    """Why an attempt ended."""

    COMPLETED = "Completed"
    FAILED = "Failed"
    DELETED = "Deleted"
    EVICTED = "Evicted"
    MOVED = "Moved"
    RELEASED = "Released"
    DRAINED = "Drained"
    NODE_LOST = "NodeLost"
    TIME_LIMIT = "TimeLimit"
    UNKNOWN = "Unknown"


class Attempt(Model):
    """One run of a gang in one place."""

    number: Count = Field(1, description="Counts from 1, also when earlier ones are dropped.")
    waiting_since: Timestamp | None = Field(None, description="When it began to wait for room.")
    started_at: Timestamp = Field(description="When its first pod was bound.")
    ended_at: Timestamp | None = Field(None, description="Unset while it runs.")
    queue: str = ""
    pods: Count = Field(0, description="The most that ran at once.")
    accelerators: float = Field(0, description="The most that it held at once.")
    node_count: Count = 0
    nodes: tuple[str, ...] = Field((), description=f"The first {MAX_NODES} by name.")
    reason: str = Field(
        "", description=f"Why it ended, or lost some pods: one of {', '.join(EndReason)}."
    )
    message: str = Field("", description="The details, such as the rule behind an eviction.")
    action: str = Field("", description="The scheduler's action that evicted it.")
    preemptor: str = Field("", description="The job that got its room.")
    time_limit_seconds: int | None = Field(None, description="Its time limit, if it had one.")


Attempts: TypeAlias = Annotated[
    tuple[Attempt, ...] | None,
    Field(description=f"Its last {MAX_ATTEMPTS} runs, oldest first. The scheduler writes them."),
]


def with_attempts(stored: Iterable[Attempt], news: Iterable[Attempt]) -> tuple[Attempt, ...]:
    """Add attempts to a history, or bring them up to date in it. Order and repeats do not matter.

    An attempt is known by the second in which it started.
    """
    by_start = {old.started_at: old for old in stored}
    first_number = min((old.number for old in by_start.values()), default=1)
    for new in news:
        if (old := by_start.get(new.started_at)) is None:
            if first_number == 1 or new.started_at > min(by_start):  # Else it was dropped.
                by_start[new.started_at] = new
        elif old.ended_at is None or (new.ended_at and old.reason == EndReason.UNKNOWN):
            by_start[new.started_at] = new.model_copy(update={"waiting_since": old.waiting_since})
    starts = sorted(by_start)
    history = [
        _in_place(by_start[start], min(first_number + index, _MAX_NUMBER), starts[index + 1 :])
        for index, start in enumerate(starts)
    ]
    return tuple(history[-MAX_ATTEMPTS:])


def _in_place(attempt: Attempt, number: int, later_starts: list[str]) -> Attempt:
    """An attempt that is still open when the next begins has ended while no scheduler ran."""
    changes: dict[str, object] = {"number": number}
    if later_starts and not attempt.ended_at:
        changes["ended_at"] = later_starts[0]
        if not attempt.reason:
            changes |= {"reason": EndReason.UNKNOWN.value, "message": "no scheduler saw it end"}
    return attempt.model_copy(update=changes)
