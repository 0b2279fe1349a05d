"""Which actions a Job's policies call for.

An event is read from the state of things, never from a watch, so none is lost or counted twice.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from math import ceil

from volcano_py.api.base import rfc3339
from volcano_py.api.duration import parse_duration
from volcano_py.api.job import Job, Policy
from volcano_py.api.job_status import Action, Event, Scope, Timer
from volcano_py.controllers.job.observed import (
    Member,
    Observed,
    Slot,
    current_pods,
    has_slot,
    recorded_slots,
)

_LONGEST_TIMEOUT_SECONDS = 100 * 365 * 86400  # Keeps the due date one that can be written.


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

    @property
    def needs_timer(self) -> bool:
        """A pending pod carries its own clock: its creation time."""
        return self.timed and self.event != "PodPending"

    def timer(self) -> Timer:
        due = rfc3339(self.due)
        return Timer(
            event=self.event, action=self.action, due=due, task=self.task, index=self.index
        )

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
            start = self.index - self.index % size
            return Scope(task=task.name, start=start, stop=start + size)
        return Scope(task=task.name, start=0, stop=task.replicas)


def triggers(job: Job, seen: Observed, now: float) -> list[Trigger]:
    """All that are due or still wait for their timeout."""
    pods = current_pods(job, seen)
    found: dict[tuple[Event, str, int | None], Trigger] = {}
    for occurrence in _occurrences(job, seen, pods, now):
        policy = _matching_policy(job, occurrence)
        if policy and policy.action != "ResumeJob":  # A Job that raises events is not aborted.
            wait = min(parse_duration(policy.timeout or "0"), _LONGEST_TIMEOUT_SECONDS)
            since = min(occurrence.since, now)  # A node's clock may be ahead of ours.
            key = occurrence.event, occurrence.task, occurrence.index
            due = ceil(since + wait) if wait else since
            found[key] = Trigger(policy.action, *key, due, timed=wait > 0)
    for timer in job.status.ledger.timers:
        key = timer.event, timer.task, timer.index
        if key in found or _awaits_replacement(job, timer, pods):
            due = datetime.fromisoformat(timer.due).timestamp()
            found[key] = Trigger(timer.action, *key, due, timed=True)
    return sorted(found.values(), key=lambda t: (t.task, t.index or 0, t.event))


def _awaits_replacement(job: Job, timer: Timer, pods: Mapping[Slot, Member]) -> bool:
    """A lost pod's timer runs until another pod of its name has started."""
    if timer.index is None or not has_slot(job, slot := Slot(timer.task, timer.index)):
        return False
    return slot not in pods or pods[slot].phase == "Pending"


def _occurrences(
    job: Job, seen: Observed, pods: Mapping[Slot, Member], now: float
) -> Iterator[Occurrence]:
    for slot in recorded_slots(job) - seen.pods.keys():
        yield Occurrence("PodEvicted", now, *slot)
    by_task: dict[str, list[Member]] = defaultdict(list)
    for slot, pod in pods.items():
        by_task[slot.task].append(pod)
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


def _matching_policy(job: Job, occurrence: Occurrence) -> Policy | None:
    task = job.spec.tasks_by_name.get(occurrence.task)
    for policy in (*(task.policies if task else ()), *job.spec.policies):
        if occurrence.event == "PodPending" and not parse_duration(policy.timeout or "0"):
            continue  # Every pod starts out pending.
        if policy.exit_code in occurrence.exit_codes or policy.all_events & {occurrence.event, "*"}:
            return policy
    return None
