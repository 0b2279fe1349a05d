"""What the cluster shows of one Job."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from volcano_py.api import keys
from volcano_py.api.attempt import EVICTED_BY, TIME_LIMIT_ACTION
from volcano_py.api.command import Command
from volcano_py.api.job import Job
from volcano_py.api.pod import PodCondition, PodObject
from volcano_py.api.podgroup import PodGroup
from volcano_py.cluster.pods.pod import integer


class Slot(NamedTuple):
    """A place for one pod."""

    task: str
    number: int


@dataclass(frozen=True, slots=True)
class JobPod:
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
    gates: tuple[str, ...] = ()
    """The scheduling gates that hold it back."""
    disrupted: bool = False
    """It has the condition DisruptionTarget, as after a preemption or a drain."""
    timed_out: str = ""
    """What the scheduler said, if it evicted the pod at its time limit."""
    lost: bool = False
    """The scheduler has given up on its node."""
    node_down: str = ""
    """What the scheduler says of the pod while its node is down."""
    leaving_since: float | None = None
    succeeded_first: bool = False
    """It had succeeded before it began to leave. An exit code 0 on SIGTERM is no success."""
    leaves_by: float | None = None
    """When the grace period of its deletion ends."""
    node: str = ""
    """Known only while it is being deleted."""

    @property
    def leaving(self) -> bool:
        return self.terminating or self.disrupted or self.lost

    @property
    def succeeded(self) -> bool:
        return self.phase == "Succeeded" and (self.succeeded_first or not self.leaving)

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def member_of(pod: PodObject, job_name: str, job_uid: str) -> JobPod | None:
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
    finished = max((e.finished_at.timestamp() for e in ends if e.finished_at), default=None)
    disruption = status.condition("DisruptionTarget")
    disruption = disruption if disruption and disruption.status == "True" else None
    deleted = metadata.deletion_timestamp
    leaving_since = _leaving_since(pod, disruption)
    return JobPod(
        name=metadata.name,
        uid=metadata.uid,
        job_uid=job_uid,
        slot=Slot(task, int(number)),
        version=version,
        dismissed=keys.OUT_OF_SYNC in metadata.annotations,
        phase=status.phase,
        found_node_full=status.found_node_full,
        terminating=deleted is not None,
        ready=status.phase == "Running" and all(c.ready for c in status.container_statuses),
        restarts=sum(c.restart_count for c in containers),
        exit_codes=frozenset(end.exit_code for end in ends),
        created=metadata.created,
        finished=finished,
        gates=tuple(gate.name for gate in pod.spec.scheduling_gates),
        disrupted=disruption is not None,
        timed_out=disruption.message if disruption and _is_timed_out(pod) else "",
        lost=status.lost,
        node_down=status.node_down.message if status.node_down else "",
        leaving_since=leaving_since,
        succeeded_first=bool(finished and leaving_since and finished < leaving_since),
        leaves_by=deleted.timestamp() if deleted else None,
        node=pod.spec.node_name if deleted else "",
    )


def _is_timed_out(pod: PodObject) -> bool:
    evicted = pod.status.condition(EVICTED_BY)
    return evicted is not None and evicted.reason == TIME_LIMIT_ACTION


def _leaving_since(pod: PodObject, disruption: PodCondition | None) -> float | None:
    """When its deletion or its disruption began, whichever came first."""
    times = []
    if deleted := pod.metadata.deletion_timestamp:
        times.append(deleted.timestamp() - (pod.metadata.deletion_grace_period_seconds or 0))
    if disruption and disruption.last_transition_time:
        with contextlib.suppress(ValueError):
            times.append(datetime.fromisoformat(disruption.last_transition_time).timestamp())
    return min(times, default=None)


class Obstacle(NamedTuple):
    """Why work on a Job does not go on, as its status and Events say it."""

    reason: str
    message: str


@dataclass(frozen=True)
class Observed:
    pods: Mapping[Slot, JobPod] = field(default_factory=dict)
    departed: Mapping[Slot, JobPod] = field(default_factory=dict)
    """The last that was seen of pods that have just gone. A restart of ours loses these."""
    held_by_namesake: Mapping[Slot, JobPod] = field(default_factory=dict)
    """Pods of an earlier Job, which still have the names of these slots."""
    group: PodGroup | None = None
    command: Command | None = None
    """The oldest that waits."""
    plugin_objects_removed: bool = False
    obstacle: Obstacle | None = None
    over_quota: bool = False
    """The obstacle is a ResourceQuota that refused a pod."""


def current_pods(job: Job, seen: Observed) -> dict[Slot, JobPod]:
    """The pods that make up this attempt. Only they raise events and decide the phase.

    Volcano lets a pod of an older version run on, so a Job that we take over may have some.
    A pod that succeeded stays among them after it is deleted.
    """
    standing = {
        slot: pod
        for slot, pod in seen.pods.items()
        if not pod.leaving and not pod.dismissed and has_slot(job, slot)
        if not gets_another_try(job, pod)
    }
    return deleted_successes(job, seen) | standing


def deleted_successes(job: Job, seen: Observed) -> dict[Slot, JobPod]:
    """The pods that succeeded and are now gone or leaving, as when their node is scaled away."""
    version, created = job.status.version, job.metadata.created
    found = {
        slot: JobPod("", "", job.metadata.uid, slot, version, phase="Succeeded", finished=created)
        for slot in slots_in(job, job.status.ledger.succeeded)
        if slot not in seen.pods or seen.pods[slot].leaving
    }
    gone = (pod for slot, pod in seen.departed.items() if slot not in seen.pods)
    leaving = (pod for pod in seen.pods.values() if pod.leaving)
    if fresh := [pod for pod in (*gone, *leaving) if pod.succeeded]:
        recorded = recorded_slots(job)  # A restart takes its pods off the record, done or not.
        found |= {pod.slot: pod for pod in fresh if pod.slot in recorded}
    return found


def evictions(job: Job, seen: Observed, pods: Mapping[Slot, JobPod]) -> dict[Slot, JobPod | None]:
    """The pods that others took or are taking away; None for one that went while we were down.

    Our own deletions are not among them, since the ledger forgets a pod before we delete it.
    """
    found: dict[Slot, JobPod | None] = {}
    for slot in recorded_slots(job) - pods.keys():
        pod = seen.pods.get(slot) or seen.departed.get(slot)
        if pod and pod.leaving:
            found[slot] = pod
        elif slot not in seen.pods:
            found[slot] = None
    for slot, pod in seen.pods.items():
        marked = pod.leaving and not pod.terminating and pod.version >= job.status.version
        if marked and slot not in pods and has_slot(job, slot):
            found[slot] = pod
    return found


def gets_another_try(job: Job, pod: JobPod) -> bool:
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
    return slots_in(job, job.status.ledger.pods)


def slots_in(job: Job, ranges: Mapping[str, str]) -> set[Slot]:
    """The reverse of `ranges_by_task`, less any slots since scaled away."""
    return {
        Slot(task.name, number)
        for task in job.spec.tasks
        for number in numbers_in(ranges.get(task.name, ""), below=task.replicas)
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
