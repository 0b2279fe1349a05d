"""What the cluster shows of one Job."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from volcano_py.api import keys
from volcano_py.api.command import Command
from volcano_py.api.job import Job
from volcano_py.api.pod import PodObject
from volcano_py.api.podgroup import PodGroup
from volcano_py.cluster.pod import integer


class Slot(NamedTuple):
    """A place for one pod."""

    task: str
    number: int


@dataclass(frozen=True, slots=True)
class Member:
    """The little that the lifecycle needs of a pod. A bind does not change it."""

    name: str
    uid: str
    job_uid: str
    slot: Slot
    version: int = 0
    """The Job's version when the pod was made."""
    dismissed: bool = False
    """Volcano was about to delete it."""
    phase: str = "Pending"
    found_node_full: bool = False
    terminating: bool = False
    ready: bool = False
    restarts: int = 0
    exit_codes: frozenset[int] = frozenset()
    created: float = 0.0
    finished: float | None = None

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def member_of(pod: PodObject, job_name: str, job_uid: str) -> Member | None:
    """None for a pod that names the Job as its owner but that the Job did not make."""
    metadata, status = pod.metadata, pod.status
    task, _, number = metadata.name.removeprefix(f"{job_name}-").rpartition("-")
    version = integer(metadata.annotations.get(keys.JOB_VERSION), -1)
    if not number.isdecimal() or version < 0:
        return None
    containers = (*status.init_container_statuses, *status.container_statuses)
    # A sidecar is killed when the pod ends, so its exit code says nothing about the work.
    sidecars = {c.name for c in pod.spec.init_containers if c.is_sidecar}
    ends = [
        c.state.terminated
        for c in containers
        if c.state and c.state.terminated and c.name not in sidecars
    ]
    return Member(
        name=metadata.name,
        uid=metadata.uid,
        job_uid=job_uid,
        slot=Slot(task, int(number)),
        version=version,
        dismissed=keys.OUT_OF_SYNC in metadata.annotations,
        phase=status.phase,
        found_node_full=status.found_node_full,
        terminating=metadata.deletion_timestamp is not None,
        ready=status.phase == "Running" and all(c.ready for c in status.container_statuses),
        restarts=sum(c.restart_count for c in containers),
        exit_codes=frozenset(end.exit_code for end in ends),
        created=metadata.created,
        finished=max((e.finished_at.timestamp() for e in ends if e.finished_at), default=None),
    )


class Obstacle(NamedTuple):
    """Why work on a Job does not go on, as its status and Events say it."""

    reason: str
    message: str


@dataclass(frozen=True)
class Observed:
    pods: Mapping[Slot, Member] = field(default_factory=dict)
    held_by_namesake: frozenset[Slot] = frozenset()
    """Slots whose name a pod of an earlier Job still has."""
    group: PodGroup | None = None
    command: Command | None = None
    """The oldest that waits."""
    plugin_objects_removed: bool = False
    obstacle: Obstacle | None = None


def current_pods(job: Job, seen: Observed) -> dict[Slot, Member]:
    """The pods that make up this attempt. Only they raise events and decide the phase.

    Volcano lets a pod of an older version run on, so a Job that we take over may have some.
    """
    return {
        slot: pod
        for slot, pod in seen.pods.items()
        if not pod.terminating and not pod.dismissed and has_slot(job, slot)
        if not gets_another_try(job, pod)
    }


def gets_another_try(job: Job, pod: Member) -> bool:
    """A pod that lost a race for its node is replaced, unless a policy answers its failure."""
    if not pod.found_node_full:
        return False
    task = job.spec.tasks_by_name.get(pod.slot.task)
    policies = (*(task.policies if task else ()), *job.spec.policies)
    return not any(policy.all_events & {"PodFailed", "*"} for policy in policies)


def has_slot(job: Job, slot: Slot) -> bool:
    task = job.spec.tasks_by_name.get(slot.task)
    return task is not None and slot.number < task.replicas


def recorded_slots(job: Job) -> set[Slot]:
    """The slots that the ledger knows to have had a pod, less any since scaled away."""
    return {
        Slot(task.name, number)
        for task in job.spec.tasks
        for number in numbers_in(job.status.ledger.pods.get(task.name, ""), below=task.replicas)
    }


def ranges_by_task(slots: Iterable[Slot]) -> dict[str, str]:
    numbers: dict[str, list[int]] = defaultdict(list)
    for slot in slots:
        numbers[slot.task].append(slot.number)
    return {task: as_ranges(found) for task, found in numbers.items()}


def as_ranges(numbers: Iterable[int]) -> str:
    """Spell indexes for the ledger, as in "0-6,8"."""
    spans = []
    for _, run in groupby(enumerate(sorted(numbers)), lambda at: at[1] - at[0]):
        first, *rest = (number for _, number in run)
        spans.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ",".join(spans)


def numbers_in(ranges: str, below: int) -> Iterator[int]:
    for span in filter(None, ranges.split(",")):
        first, _, last = span.partition("-")
        yield from range(int(first), min(int(last or first) + 1, below))
