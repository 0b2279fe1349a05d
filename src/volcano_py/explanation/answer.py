"""What `explain` says about one gang. Its JSON is a promise, so fields are only ever added."""

from typing import Literal, TypeAlias

from pydantic import Field

from volcano_py.api.base import Model

Verdict: TypeAlias = Literal["Waits", "Starts", "StartsAfterEvictions", "Placed", "Ended"]


class Victim(Model):
    pod: str
    node: str
    reason: str


class Blocker(Model):
    """Running work that is in a waiting gang's way."""

    name: str
    """Its gang's, or the pod's own if that is another scheduler's."""
    pods: list[str]
    queue: str | None = None
    borrowed: bool = False
    """Whether its queue is over its share, and the waiting gang's is within its own."""
    shield: str | None = None
    """The rule that keeps it from being evicted, although it borrows or has a lower priority."""


class Answer(Model):
    kind: str
    namespace: str
    name: str
    verdict: Verdict
    reason: str | None = None
    recorded_reason: str | None = None
    """What the running scheduler wrote, if that is something else."""
    needs: dict[str, str] | None = None
    queue: str | None = None
    position: int | None = None
    """From 1, among `waiting` gangs of the queue."""
    waiting: int | None = None
    ahead: list[str] | None = None
    expected_start: str | None = None
    expected_start_learned: bool | None = None
    """True if that time rests on learned run times."""
    learned_run_time: str | None = None
    reserved: bool = False
    """Whether room is held for it. If not, others may come first and delay the start."""
    remedy: str | None = None
    placements: dict[str, str] = Field(default_factory=dict)
    """The node of each pod."""
    evictions: list[Victim] = Field(default_factory=list)
    blockers: list[Blocker] = Field(default_factory=list)
    """If all of these ended it would fit now, and it needs every one of them to."""
    rivals: list[str] = Field(default_factory=list)
    """The waiting gangs that would take that room first."""
    warnings: list[str] = Field(default_factory=list)


def few(names: list[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
