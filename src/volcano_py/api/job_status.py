"""A Job's status, which is also all that its controller remembers."""

from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import Field

from volcano_py.api.attempt import Attempts
from volcano_py.api.base import Count, Model, Timestamp, stored

JobPhase: TypeAlias = Literal[
    "Pending",
    "Running",
    "Restarting",
    "Aborting",
    "Aborted",
    "Terminating",
    "Terminated",
    "Completing",
    "Completed",
    "Failed",
]
Action: TypeAlias = Literal[
    "AbortJob",
    "ResumeJob",
    "RestartJob",
    "RestartTask",
    "RestartPartition",
    "RestartPod",
    "TerminateJob",
    "CompleteJob",
]
Event: TypeAlias = Literal[
    "*",
    "PodFailed",
    "PodEvicted",
    "PodPending",
    "TaskCompleted",
    "TaskFailed",
    "Unknown",
    "JobUpdated",
]
IndexRanges: TypeAlias = Annotated[str, Field(pattern=r"^[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*$")]

ACTIVE: tuple[JobPhase, ...] = ("Pending", "Running")
FINISHED: tuple[JobPhase, ...] = ("Completed", "Failed", "Terminated")


class JobState(Model):
    phase: JobPhase = stored("Pending")
    reason: str = ""
    message: str = ""
    last_transition_time: Timestamp | None = None

    @property
    def suspended(self) -> bool:
        """Whether a Command aborted the Job. A policy that does leaves its event as the reason."""
        return self.phase in ("Aborting", "Aborted") and self.reason not in get_args(Event)


class JobCondition(Model):
    status: JobPhase
    last_transition_time: Timestamp | None = None


class TaskCounts(Model):
    phase: dict[str, int] = Field(default_factory=dict)


class Timer(Model):
    """A policy's action that waits for its timeout."""

    event: Event
    action: Action
    due: Timestamp
    task: str = ""
    indexes: IndexRanges | None = Field(None, description="Of the pods that raised the event.")


class Scope(Model):
    """The pods of a task with an index from `start` up to, but without, `stop`."""

    task: str
    start: Count
    stop: Count

    def covers(self, task: str, index: int) -> bool:
        return task == self.task and self.start <= index < self.stop


class Ledger(Model):
    """The controller's own notes, which let it go on after a restart. Not for clients."""

    pods: dict[str, IndexRanges] = Field(
        default_factory=dict, description="Indexes seen, by task. A missing one was evicted."
    )
    succeeded: dict[str, IndexRanges] = Field(
        default_factory=dict, description="Indexes that are done, even if their pods are deleted."
    )
    disrupted: dict[str, IndexRanges] = Field(
        default_factory=dict, description="Indexes lost to a disruption and not yet started again."
    )
    excused_retries: Count = Field(0, description="Restarts that are not held against maxRetry.")
    timers: tuple[Timer, ...] = ()
    restarting: Scope | None = Field(None, description="What a partial restart replaces.")
    last_command: str = Field("", description="The UID of the Command last taken.")


class JobStatus(Model):
    state: JobState = Field(default_factory=JobState)
    min_available: Count = 0
    pending: Count = 0
    running: Count = 0
    succeeded: Count = 0
    failed: Count = 0
    terminating: Count = 0
    unknown: Count = 0
    task_status_count: dict[str, TaskCounts] = Field(default_factory=dict)
    version: Count = Field(0, description="Rises each time that the whole Job is stopped.")
    retry_count: Count = 0
    running_duration: str = Field("", description="From creation to the last change of phase.")
    controlled_resources: dict[str, str] = Field(default_factory=dict)
    conditions: tuple[JobCondition, ...] = ()
    attempts: Attempts = None
    ledger: Ledger = Field(default_factory=Ledger)

    @property
    def retries_spent(self) -> int:
        """The restarts that count toward maxRetry: those that no disruption caused."""
        return self.retry_count - self.ledger.excused_retries
