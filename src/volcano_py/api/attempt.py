"""An attempt: one run of a gang in one place. Jobs and PodGroups keep their last ones."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, TypeAlias

from pydantic import Field

from volcano_py.api.base import Count, Model, Timestamp

MAX_ATTEMPTS = 10
MAX_NODES = 16
MAX_MESSAGE_LENGTH = 512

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
    """Add attempts to a history, or bring them up to date in it. Doing so twice changes nothing."""
    history = list(stored)
    for new in news:
        same = next((i for i, old in enumerate(history) if _is_same_run(old, new)), None)
        if same is not None:
            if history[same].ended_at is None:
                history[same] = new.model_copy(update={"number": history[same].number})
        elif not history or new.started_at >= history[-1].started_at:
            history = [_superseded(old, new) for old in history]
            number = min(history[-1].number + 1, 2**31 - 1) if history else 1
            history.append(new.model_copy(update={"number": number}))
    return tuple(history[-MAX_ATTEMPTS:])


def _is_same_run(old: Attempt, new: Attempt) -> bool:
    return (old.started_at, old.waiting_since) == (new.started_at, new.waiting_since)


def _superseded(old: Attempt, new: Attempt) -> Attempt:
    """An attempt that is still open when the next begins has ended while no scheduler ran."""
    if old.ended_at:
        return old
    ending = {"ended_at": new.started_at}
    if not old.reason:
        ending |= {"reason": EndReason.UNKNOWN.value, "message": "no scheduler saw it end"}
    return old.model_copy(update=ending)
