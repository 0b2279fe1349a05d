"""Job: tasks of pods that run as one gang, and what to do when some of them end."""

from functools import cached_property
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, field_validator

from volcano_py.api.base import STORED_DEFAULT, Count, Json, Model, Name, Object, rules, stored
from volcano_py.api.duration import Duration
from volcano_py.api.job_status import Action, Event, JobStatus
from volcano_py.api.keys import BATCH_SCHEDULER_NAMES
from volcano_py.api.kinds import AGE, Column, Definition, Kind
from volcano_py.api.podgroup import MAX_SUBGROUP_POLICIES, NetworkTopology
from volcano_py.api.queue import DEFAULT_QUEUE

MAX_NAME_LENGTH = 63
GENERATED_CLAIM = "-pvc-[0-9a-z]{12}$"
_DEFAULT_MAX_RETRY = 3
MAX_REPLICAS = 100_000
TOO_MANY_REPLICAS = f"a Job may have at most {MAX_REPLICAS:,} replicas in all; split it"

# The API server prices a CEL rule by the largest list that it could meet.
_MAX_TASKS = MAX_SUBGROUP_POLICIES  # Each task may bring one.
_MAX_ENTRIES = 64

TaskName: TypeAlias = Annotated[
    str, Field(max_length=MAX_NAME_LENGTH, pattern=r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$")
]
# YAML reads a bare `svc:` as null, and without a default the API server would drop the plugin.
Arguments: TypeAlias = Annotated[
    tuple[str, ...], Field(json_schema_extra={STORED_DEFAULT: True, "default": []})
]


class LifecyclePolicy(Model):
    """Takes an action on an event or an exit code."""

    model_config = rules(
        (
            "has(self.exitCode) != (has(self.event) || has(self.events) && size(self.events) > 0)",
            "a policy needs either events or an exitCode, not both",
        ),
        ("!has(self.exitCode) || self.exitCode != 0", "0 is not a valid exitCode"),
    )

    action: Action
    event: Event | None = None
    events: tuple[Event, ...] = Field((), max_length=_MAX_ENTRIES)
    exit_code: int | None = Field(None, description="Of any container of a failed pod.")
    timeout: Duration | None = Field(None, description="Act only if the cause lasts this long.")

    @property
    def all_events(self) -> frozenset[Event]:
        return frozenset((*self.events, self.event) if self.event else self.events)


Policies: TypeAlias = Annotated[tuple[LifecyclePolicy, ...], Field(max_length=_MAX_ENTRIES)]


class DependsOn(Model):
    """Delays a task's pods until other tasks have their minimum ready or succeeded."""

    name: tuple[str, ...] = ()
    iteration: Literal["any", "all"] = "all"


class PartitionPolicy(Model):
    """Splits a task into equal gangs."""

    total_partitions: Count = Field(ge=1)
    partition_size: Count = Field(ge=1)
    min_partitions: Count = stored(0, description="Partitions that the Job needs to start.")
    network_topology: NetworkTopology | None = None

    def partition_of(self, index: int) -> int:
        """The number of the partition that has the task's pod of this index."""
        return index // self.partition_size


class Task(Model):
    """Pods made from one template."""

    model_config = rules(
        (
            "!has(self.minAvailable) || self.minAvailable <= self.replicas",
            "a task's minAvailable must not exceed its replicas",
        ),
        (
            "!has(self.partitionPolicy) || self.replicas =="
            " self.partitionPolicy.totalPartitions * self.partitionPolicy.partitionSize",
            "replicas must equal totalPartitions * partitionSize",
        ),
        (
            "!has(self.partitionPolicy) ||"
            " self.partitionPolicy.minPartitions <= self.partitionPolicy.totalPartitions",
            "minPartitions must not exceed totalPartitions",
        ),
        (
            "!has(self.partitionPolicy) || !has(self.minAvailable) ||"
            " self.partitionPolicy.minPartitions == 0 || self.minAvailable =="
            " self.partitionPolicy.minPartitions * self.partitionPolicy.partitionSize",
            "minAvailable must equal minPartitions * partitionSize",
        ),
    )

    name: TaskName = Field("", description="If empty, default<position>.")
    replicas: Count = stored(0)
    min_available: Count | None = Field(None, description="If unset, all replicas.")
    template: Json = Field(default_factory=dict, description="A pod template.")
    policies: Policies = Field((), description="Tried before the Job's.")
    max_retry: Count = stored(
        _DEFAULT_MAX_RETRY, description="Container restarts that raise TaskFailed. 0 means 3."
    )
    topology_policy: Literal["", "none", "best-effort", "restricted", "single-numa-node"] = ""
    depends_on: DependsOn | None = None
    partition_policy: PartitionPolicy | None = None

    @property
    def minimum(self) -> int:
        if self.min_available is not None:
            return self.min_available
        if (partitions := self.partition_policy) and partitions.min_partitions:
            return partitions.min_partitions * partitions.partition_size
        return self.replicas

    @property
    def retry_limit(self) -> int:
        return self.max_retry or _DEFAULT_MAX_RETRY


class JobVolume(Model):
    """A claim that every pod mounts."""

    model_config = rules(
        (
            "has(self.volumeClaimName) && self.volumeClaimName != '' ? !has(self.volumeClaim) ||"
            f" self.volumeClaimName.matches('{GENERATED_CLAIM}') : has(self.volumeClaim)",
            "a volume needs either volumeClaimName or volumeClaim, not both",
        )
    )

    mount_path: str = Field(pattern="^[^:]+$", max_length=4096)
    volume_claim_name: Name = Field(
        "",
        pattern=r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$",
        description="An existing claim, or the one generated.",
    )
    volume_claim: Json | None = Field(None, description="The spec of a claim to create.")


def _unchanged(field: str) -> tuple[str, str]:
    return f"self.{field} == oldSelf.{field}", f"{field} cannot change"


class JobSpec(Model):
    model_config = rules(
        (
            "!has(self.minAvailable) || self.minAvailable <= self.tasks.map(t, t.replicas).sum()"
            " || has(self.derivedMinAvailable) && self.derivedMinAvailable == self.minAvailable",
            "minAvailable must not exceed the total of replicas",
        ),
        (f"self.tasks.map(t, t.replicas).sum() <= {MAX_REPLICAS}", TOO_MANY_REPLICAS),
        _unchanged("schedulerName"),
        ("size(self.tasks) == size(oldSelf.tasks)", "tasks cannot be added or removed"),
    )

    tasks: tuple[Task, ...] = Field(min_length=1, max_length=_MAX_TASKS)
    scheduler_name: str = stored(BATCH_SCHEDULER_NAMES[0], max_length=MAX_NAME_LENGTH)
    queue: Name = stored(DEFAULT_QUEUE, description="The queue that pays for the Job.")
    min_available: Count = Field(0, description="The gang's size. 0: the sum of task minimums.")
    derived_min_available: Count = Field(
        0, description="Set by the controller. While it equals minAvailable, both follow the tasks."
    )
    min_success: Count | None = Field(None, ge=1, description="Successes that complete the Job.")
    max_retry: Count = stored(
        _DEFAULT_MAX_RETRY, description="Restarts that fail the Job, disruptions aside. 0 means 3."
    )
    ttl_seconds_after_finished: Count | None = None
    priority_class_name: Name = ""
    running_estimate: Duration | None = Field(None, description="How long it will run.")
    network_topology: NetworkTopology | None = None
    plugins: dict[str, Arguments] = Field(
        default_factory=dict, description="Arguments, such as --port=2222, by plugin name."
    )
    volumes: tuple[JobVolume, ...] = Field((), max_length=_MAX_ENTRIES)
    policies: Policies = ()

    @field_validator("tasks")
    @classmethod
    def _named(cls, tasks: tuple[Task, ...]) -> tuple[Task, ...]:
        return tuple(
            task if task.name else task.model_copy(update={"name": f"default{position}"})
            for position, task in enumerate(tasks)
        )

    @cached_property
    def tasks_by_name(self) -> dict[str, Task]:
        return {task.name: task for task in self.tasks}

    @property
    def replicas(self) -> int:
        return sum(task.replicas for task in self.tasks)

    @property
    def task_minimums(self) -> int:
        return sum(task.minimum for task in self.tasks)

    @property
    def minimum(self) -> int:
        return self.task_minimums if self.derives_minimum else self.min_available

    @property
    def derives_minimum(self) -> bool:
        """Whether the author left minAvailable out, although the controller may have set it."""
        return self.min_available in (0, self.derived_min_available)

    @property
    def retry_limit(self) -> int:
        return self.max_retry or _DEFAULT_MAX_RETRY

    @property
    def queue_name(self) -> str:
        return self.queue or DEFAULT_QUEUE


class Job(Object):
    """Tasks of pods that run as one gang."""

    model_config = rules(
        (
            f"size(self.metadata.name) <= {MAX_NAME_LENGTH}",
            f"a Job's name must be no more than {MAX_NAME_LENGTH} characters",
        ),
        (
            "self.spec.queue == oldSelf.spec.queue || !has(oldSelf.status)"
            " || !has(oldSelf.status.state) || oldSelf.status.state.phase == 'Aborted'"
            " || oldSelf.status.state.phase == 'Pending'"
            " && (!has(oldSelf.status.running) || oldSelf.status.running == 0)",
            "queue cannot change unless the Job waits or is suspended",
        ),
    )

    spec: JobSpec
    # Clients such as TorchX fail on a Job with no phase, even one that we have yet to see.
    status: JobStatus = Field(
        default_factory=JobStatus,
        json_schema_extra={STORED_DEFAULT: True, "default": {"state": {"phase": "Pending"}}},
    )

    @property
    def waits(self) -> bool:
        """Whether it is pending or suspended, with no pod running."""
        return self.status.state.phase in ("Pending", "Aborted") and not self.status.running

    def pod_name(self, task: str, index: int) -> str:
        return f"{self.metadata.name}-{task}-{index}"


JOB = Kind(
    "batch.volcano.sh/v1alpha1",
    "Job",
    "jobs",
    Job,
    definition=Definition(
        short_names=("vcjob", "vj"),
        columns=(
            Column("STATUS", ".status.state.phase"),
            Column("minAvailable", ".status.minAvailable", "integer"),
            Column("RUNNINGS", ".status.running", "integer"),
            AGE,
            Column("QUEUE", ".spec.queue", wide_only=True),
        ),
    ),
)
