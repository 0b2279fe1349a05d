"""Which actions a Job's policies call for.

An event is read from the state of things, never from a watch, so none is lost or counted twice.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from math import ceil

from volcano_py.api.base import rfc3339
from volcano_py.api.duration import parse_duration
from volcano_py.api.job import Job, LifecyclePolicy
from volcano_py.api.job_status import Action, Event, Scope, Timer
from volcano_py.controllers.job.observed import (
    JobPod,
    Observed,
    Slot,
    as_ranges,
    evictions,
    numbers_in,
)

_LONGEST_TIMEOUT_SECONDS = 100 * 365 * 86400  # Keeps the due date one that can be written.
_MAX_TIMERS = 1000  # About 120 kB, of the 1.5 MB that etcd takes for the whole Job.


@dataclass(frozen=True)
class Occurrence:
    event: Event
    since: float
    task: str = ""
    index: int | None = None
    exit_codes: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Trigger:
    """An action that a policy takes at `due`."""

    action: Action
    event: Event
    task: str
    index: int | None
    due: float
    timed: bool

    def describe(self, job: Job) -> str:
        if self.index is not None:
            subject = f"pod {job.pod_name(self.task, self.index)}"
        else:
            subject = f"task {self.task}" if self.task else "the PodGroup"
        return f"{self.action} on {self.event} of {subject}"

    def scope(self, job: Job) -> Scope | None:
        """The pods that it acts on; None for all. An event that names no pod widens the action."""
        task = job.spec.tasks_by_name.get(self.task)
        if task is None or self.action.endswith("Job"):
            return None
        if self.index is not None and self.action == "RestartPod":
            return Scope(task=task.name, start=self.index, stop=self.index + 1)
        if self.index is not None and self.action == "RestartPartition" and task.partition_policy:
            size = task.partition_policy.partition_size
            start = task.partition_policy.partition_of(self.index) * size
            return Scope(task=task.name, start=start, stop=start + size)
        return Scope(task=task.name, start=0, stop=task.replicas)


def triggers(job: Job, seen: Observed, pods: Mapping[Slot, JobPod], now: float) -> list[Trigger]:
    """All that are due or still wait for their timeout. `pods` are the current ones."""
    if not job.spec.policies and not any(task.policies for task in job.spec.tasks):
        return []
    found: dict[tuple[Event, str, int | None], Trigger] = {}
    for occurrence in _occurrences(job, seen, pods, now):
        policy = _matching_policy(job, occurrence)
        if policy and policy.action != "ResumeJob":  # A Job that raises events is not aborted.
            wait = min(parse_duration(policy.timeout or "0"), _LONGEST_TIMEOUT_SECONDS)
            since = min(occurrence.since, now)  # A node's clock may be ahead of ours.
            key = occurrence.event, occurrence.task, occurrence.index
            due = ceil(since + wait) if wait else since
            found[key] = Trigger(policy.action, *key, due, timed=wait > 0)
    for stored in stored_triggers(job):
        key = stored.event, stored.task, stored.index
        if key in found or _awaits_replacement(stored, pods):
            found[key] = stored
    return sorted(found.values(), key=lambda t: (t.task, t.index or 0, t.event))


def as_timers(waiting: Iterable[Trigger]) -> tuple[Timer, ...]:
    """The earliest timeouts, for the ledger. Pods that are due in the same second share one."""
    indexes: dict[tuple[float, str, Event, Action], list[int]] = defaultdict(list)
    for trigger in waiting:
        # A pending pod carries its own clock: its creation time.
        if trigger.timed and trigger.event != "PodPending":
            shared = indexes[trigger.due, trigger.task, trigger.event, trigger.action]
            if trigger.index is not None:
                shared.append(trigger.index)
    return tuple(
        Timer(event=event, action=action, due=rfc3339(due), task=task, indexes=as_ranges(i) or None)
        for (due, task, event, action), i in sorted(indexes.items())[:_MAX_TIMERS]
    )


def stored_triggers(job: Job) -> Iterator[Trigger]:
    """The reverse of `as_timers`, less any pods since scaled away."""
    for timer in job.status.ledger.timers:
        due = datetime.fromisoformat(timer.due).timestamp()
        task = job.spec.tasks_by_name.get(timer.task)
        replicas = task.replicas if task else 0
        for index in numbers_in(timer.indexes, below=replicas) if timer.indexes else (None,):
            yield Trigger(timer.action, timer.event, timer.task, index, due, timed=True)


def _awaits_replacement(trigger: Trigger, pods: Mapping[Slot, JobPod]) -> bool:
    """A lost pod's timer runs until another pod of its name has started."""
    if trigger.index is None:
        return False
    pod = pods.get(Slot(trigger.task, trigger.index))
    return pod is None or pod.phase == "Pending"


def _occurrences(
    job: Job, seen: Observed, pods: Mapping[Slot, JobPod], now: float
) -> Iterator[Occurrence]:
    for slot, evicted in evictions(job, seen, pods).items():
        yield Occurrence("PodEvicted", (evicted and evicted.leaving_since) or now, *slot)
    by_task: dict[str, list[JobPod]] = defaultdict(list)
    for slot, pod in pods.items():
        by_task[slot.task].append(pod)
        if pod.version < job.status.version:
            continue
        if pod.phase == "Failed":
            yield Occurrence("PodFailed", pod.finished or now, *slot, pod.exit_codes)
        elif pod.phase == "Pending":
            yield Occurrence("PodPending", pod.created, *slot)
    for name, members in by_task.items():
        task = job.spec.tasks_by_name[name]
        if sum(pod.phase == "Succeeded" for pod in members) == task.replicas:
            yield Occurrence("TaskCompleted", max(pod.finished or now for pod in members), name)
        if sum(pod.restarts for pod in members if not pod.ended) >= task.retry_limit:
            yield Occurrence("TaskFailed", now, name)
    if seen.group and seen.group.status.phase == "Unknown":
        yield Occurrence("Unknown", now)


def _matching_policy(job: Job, occurrence: Occurrence) -> LifecyclePolicy | None:
    task = job.spec.tasks_by_name.get(occurrence.task)
    for policy in (*(task.policies if task else ()), *job.spec.policies):
        if occurrence.event == "PodPending" and not parse_duration(policy.timeout or "0"):
            continue  # Every pod starts out pending.
        if policy.exit_code in occurrence.exit_codes or policy.all_events & {occurrence.event, "*"}:
            return policy
    return None
