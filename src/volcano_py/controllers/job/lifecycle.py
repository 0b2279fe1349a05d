"""A Job's state machine: from its stored status and what is observed, its next status."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from volcano_py.api.attempt import EndReason
from volcano_py.api.base import Model, rfc3339
from volcano_py.api.job import MAX_REPLICAS, Job
from volcano_py.api.job_status import (
    ACTIVE,
    FINISHED,
    JobCondition,
    JobPhase,
    JobState,
    JobStatus,
    Ledger,
    Scope,
    TaskCounts,
)
from volcano_py.controllers.job.minimums import by_task, delayed_tasks
from volcano_py.controllers.job.observed import (
    JobPod,
    Observed,
    Slot,
    current_pods,
    deleted_successes,
    evictions,
    ranges_by_task,
    slots_in,
)
from volcano_py.controllers.job.policies import Trigger, as_timers, stored_triggers, triggers
from volcano_py.controllers.job.reasons import next_overdue, why_stopping, why_waiting
from volcano_py.controllers.job.time_limit import why_timed_out
from volcano_py.controllers.job.work import (
    controlled_resources,
    doomed_pods,
    out_of_retries,
    withdrawn_pods,
)

_M = TypeVar("_M", bound=Model)

_STOPS: dict[str, JobPhase] = {
    "AbortJob": "Aborting",
    "TerminateJob": "Terminating",
    "CompleteJob": "Completing",
}
_ONCE_STOPPED: dict[JobPhase, JobPhase] = {
    "Aborting": "Aborted",
    "Terminating": "Terminated",
    "Completing": "Completed",
}
COMMAND_PHASES: dict[str, tuple[JobPhase, ...]] = {
    **dict.fromkeys(_STOPS, (*ACTIVE, "Restarting")),
    "RestartJob": ACTIVE,
    "ResumeJob": ("Aborting", "Aborted"),
}
"""The phases in which each Command has an effect."""
_FAILURES = ("PodFailed", "TaskFailed", "Unknown")
"""The events that the loss of one pod can bring about among its peers."""
_HELD_UP = ". Held up: "
"""In the message of a Job that is stopping, it parts the cause from what delays the stop."""


@dataclass(frozen=True)
class Transition:
    status: JobStatus
    wake_at: float | None = None
    """When to look again even if nothing changes."""


def advance(job: Job, seen: Observed, now: float) -> Transition:
    """Change phase at most once, so that every phase is stored before its work begins."""
    status = _counted(job, seen)
    if not status.state.last_transition_time:
        status = _enter(job, status, status.state.phase, now)
    phase = status.state.phase
    if phase not in ACTIVE:
        status = _saying(status, status.state.reason, status.state.message.partition(_HELD_UP)[0])
    job = _with(job, status=status)
    if phase == "Restarting" and out_of_retries(job):
        message = f"retryCount reached maxRetry, {job.spec.retry_limit}: {status.state.message}"
        return Transition(_enter(job, status, "Failed", now, "MaxRetryReached", message))
    if seen.command:
        return Transition(_commanded(job, seen, now))
    if phase in ACTIVE and (why := why_timed_out(job, seen)):
        return Transition(_act(job, status, "TerminateJob", None, now, EndReason.TIME_LIMIT, why))
    if phase in ACTIVE:
        return _while_active(job, seen, now)
    if scope := status.ledger.restarting:  # The other pods go on, and some may succeed.
        done = (slot for slot, pod in current_pods(job, seen).items() if pod.succeeded)
        status = _noting(status, succeeded=ranges_by_task(s for s in done if not scope.covers(*s)))
    if phase == "Restarting" and _cleared_for_restart(job, seen):
        status = _noting(status, restarting=None)
        return Transition(_enter(job, status, "Pending", now))
    if phase in _ONCE_STOPPED and all(p.ended and not p.terminating for p in seen.pods.values()):
        state = status.state
        return Transition(
            _enter(job, status, _ONCE_STOPPED[phase], now, state.reason, state.message)
        )
    if phase == "Restarting" or phase in _ONCE_STOPPED:
        if delay := why_stopping(seen, now):
            status = _saying(status, status.state.reason, status.state.message + _HELD_UP + delay)
        return Transition(status, next_overdue(seen, now))
    return Transition(status, expiry(job))


def expiry(job: Job) -> float | None:
    """When a finished Job is to be deleted."""
    state, ttl = job.status.state, job.spec.ttl_seconds_after_finished
    if ttl is None or state.phase not in FINISHED or not state.last_transition_time:
        return None
    return datetime.fromisoformat(state.last_transition_time).timestamp() + ttl


def _commanded(job: Job, seen: Observed, now: float) -> JobStatus:
    assert seen.command
    command, status = seen.command, job.status
    status = _noting(status, last_command=command.metadata.uid)
    if status.state.phase not in COMMAND_PHASES.get(command.action, ()):
        return status
    message = command.message or f"{command.action} by Command {command.metadata.name}"
    return _act(job, status, command.action, None, now, command.reason or "CommandIssued", message)


def _while_active(job: Job, seen: Observed, now: float) -> Transition:
    pods = current_pods(job, seen)
    waiting = triggers(job, seen, pods, now)
    evicted = evictions(job, seen, pods)
    status = _with(job.status, ledger=_ledger(job, seen, pods, evicted, waiting))
    job = _with(job, status=status)
    pending = sum(pod.phase == "Pending" for pod in pods.values())
    started = sum(pod.phase == "Running" or pod.ended for pod in pods.values())
    running = status.state.phase == "Running"
    # Even an empty gang waits for its PodGroup, which is made only for a valid Job.
    if not running and started >= job.spec.minimum and (pods or seen.group):
        return Transition(_enter(job, status, "Running", now))

    # Much may have happened while we were down. What came first decides, as it would have then.
    first = _first([trigger for trigger in waiting if trigger.due <= now], evicted)
    success = _success(job, pods, now)
    if success and (first is None or success < _precedence(first)):
        return Transition(_enter(job, _stopped(status), "Completed", now))
    if first:
        if first.action not in _STOPS and _follows_disruption(job, first, pods):
            status = _noting(status, excused_retries=status.ledger.excused_retries + 1)
        cause = first.event, first.describe(job)
        return Transition(_act(job, status, first.action, first.scope(job), now, *cause))
    if not waiting and (failure := _dead_end(job, pods)):
        return Transition(_enter(job, _stopped(status), "Failed", now, *failure))
    if running and pending > job.spec.replicas - job.spec.minimum:
        return Transition(_enter(job, status, "Pending", now))

    status = _saying(status, *(why_waiting(job, seen, pods, now) or ("", "")))
    alarms = [*(trigger.due for trigger in waiting), next_overdue(seen, now)]
    return Transition(status, min(filter(None, alarms), default=None))


def _ledger(
    job: Job,
    seen: Observed,
    pods: Mapping[Slot, JobPod],
    evicted: Mapping[Slot, JobPod | None],
    due: list[Trigger],
) -> Ledger:
    """An evicted slot stays recorded until its policy has been applied or its timer has started."""
    unanswered = {(t.task, t.index) for t in due if t.event == "PodEvicted" and not t.timed}
    recorded = {slot for slot in evicted if slot in unanswered}
    recorded.update(slot for slot, pod in pods.items() if pod.version >= job.status.version)
    disrupted = slots_in(job, job.status.ledger.disrupted)
    # A pod that went unseen gets the benefit of the doubt, since a failed Job cannot be undone.
    disrupted.update(s for s, pod in evicted.items() if not pod or pod.disrupted or pod.lost)
    disrupted -= {slot for slot, pod in pods.items() if pod.phase != "Pending"}
    return _with(
        job.status.ledger,
        pods=ranges_by_task(recorded - withdrawn_pods(job, seen, pods)),
        succeeded=ranges_by_task(slot for slot, pod in pods.items() if pod.succeeded),
        disrupted=ranges_by_task(disrupted),
        timers=as_timers(due),
    )


def _first(due: list[Trigger], evicted: Mapping[Slot, JobPod | None]) -> Trigger | None:
    """An eviction whose time is unknown is taken to be the cause of a failure, not its sequel."""
    first = min(due, key=_precedence, default=None)
    if first is None or first.event not in _FAILURES:
        return first
    undated = {slot for slot, pod in evicted.items() if not (pod and pod.leaving_since)}
    return next((t for t in due if t.event == "PodEvicted" and (t.task, t.index) in undated), first)


def _precedence(trigger: Trigger) -> tuple[float, int]:
    """Within one second, take a failure to be the result of the work being done, or an eviction."""
    return trigger.due, {"TaskCompleted": 0, "PodEvicted": 2}.get(trigger.event, 3)


def _follows_disruption(job: Job, trigger: Trigger, pods: Mapping[Slot, JobPod]) -> bool:
    """Whether it answers a disruption, or a failure in a gang that one has left too small."""
    disrupted = slots_in(job, job.status.ledger.disrupted)
    if trigger.event == "PodEvicted":
        return (trigger.task, trigger.index) in disrupted
    down = sum(bool(pod.node_down) for pod in pods.values())
    started = sum(pod.phase != "Pending" for pod in pods.values())
    too_small = started - down < job.spec.minimum
    return trigger.event in _FAILURES and bool(disrupted or down) and too_small


def _dead_end(job: Job, pods: Mapping[Slot, JobPod]) -> tuple[str, str] | None:
    """The reason and message of the failure, if every pod has ended and no other can be made."""
    if not pods or not all(pod.ended for pod in pods.values()):
        return None
    present = by_task(pods.values())
    unfilled = [task.name for task in job.spec.tasks if present[task.name] < task.replicas]
    if not unfilled:
        return "TooFewSucceeded", _shortfall(job, pods)
    delayed = delayed_tasks(job.spec, by_task(pod for pod in pods.values() if pod.succeeded))
    if all(name in delayed for name in unfilled):
        message = f"task {unfilled[0]} can never start: too few pods that it depends on succeeded"
        return "DependencyFailed", message
    return None


def _success(job: Job, pods: Mapping[Slot, JobPod], now: float) -> tuple[float, int] | None:
    """Since when the Job counts as complete, in the terms of `_precedence`."""
    ends = sorted(min(p.finished or now, now) for p in pods.values() if p.phase == "Succeeded")
    if job.spec.min_success and len(ends) >= job.spec.min_success:
        return ends[job.spec.min_success - 1], 1
    if _all_ended(job, pods) and not _shortfall(job, pods):
        return max(min(pod.finished or now, now) for pod in pods.values()), 4
    return None


def _all_ended(job: Job, pods: Mapping[Slot, JobPod]) -> bool:
    return 0 < job.spec.replicas == sum(pod.ended for pod in pods.values())


def _shortfall(job: Job, pods: Mapping[Slot, JobPod]) -> str:
    spec = job.spec
    succeeded = Counter(slot.task for slot, pod in pods.items() if pod.phase == "Succeeded")
    needed = max(spec.minimum, spec.min_success or 0)
    if succeeded.total() < needed:
        return f"{succeeded.total()} of the {needed} pods needed succeeded"
    for task in spec.tasks if spec.minimum >= spec.task_minimums else ():
        if succeeded[task.name] < task.minimum:
            return f"{succeeded[task.name]} of the {task.minimum} needed in {task.name} succeeded"
    return ""


def _act(
    job: Job,
    status: JobStatus,
    action: str,
    scope: Scope | None,
    now: float,
    reason: str,
    message: str,
) -> JobStatus:
    if action in _STOPS:
        return _enter(job, _stopped(status), _STOPS[action], now, reason, message)
    if action != "ResumeJob":
        status = _with(status, retry_count=status.retry_count + 1)
    if out_of_retries(_with(job, status=status)):
        return _enter(job, _stopped(status), "Restarting", now, reason, message)
    if scope is None:
        status = _noting(_stopped(status), succeeded={})
        return _enter(job, status, "Restarting", now, reason, message)
    job = _with(job, status=status)

    def outside_scope(ranges: Mapping[str, str]) -> dict[str, str]:
        return ranges_by_task(slot for slot in slots_in(job, ranges) if not scope.covers(*slot))

    status = _noting(
        status,
        restarting=scope,
        pods=outside_scope(status.ledger.pods),
        succeeded=outside_scope(status.ledger.succeeded),
        disrupted=outside_scope(status.ledger.disrupted),
        timers=as_timers(t for t in stored_triggers(job) if not scope.covers(t.task, t.index or 0)),
    )
    return _enter(job, status, "Restarting", now, reason, message)


def _stopped(status: JobStatus) -> JobStatus:
    """The ledger forgets every pod at once, so that deleting them raises no event."""
    status = _noting(status, pods={}, disrupted={}, timers=(), restarting=None)
    return _with(status, version=status.version + 1)


def _cleared_for_restart(job: Job, seen: Observed) -> bool:
    if doomed_pods(job, seen) or (seen.group and not job.status.ledger.restarting):
        return False
    return job.spec.replicas - job.status.terminating >= job.spec.minimum


def _enter(
    job: Job, status: JobStatus, phase: JobPhase, now: float, reason: str = "", message: str = ""
) -> JobStatus:
    stamp = rfc3339(now)
    earlier = (condition for condition in status.conditions if condition.status != phase)
    minutes, seconds = divmod(max(0, int(now - job.metadata.created)), 60)
    hours, minutes = divmod(minutes, 60)
    return _with(
        status,
        state=JobState(phase=phase, reason=reason, message=message, last_transition_time=stamp),
        conditions=(*earlier, JobCondition(status=phase, last_transition_time=stamp)),
        running_duration=f"{hours}h{minutes}m{seconds}s".removeprefix("0h").removeprefix("0m"),
    )


def _counted(job: Job, seen: Observed) -> JobStatus:
    phases: dict[str, Counter[str]] = defaultdict(Counter)
    # A victim that exits with 0 is replaced, so it counts as terminating even before its deletion.
    standing = {
        slot: pod
        for slot, pod in seen.pods.items()
        if not pod.terminating and (pod.succeeded or pod.phase != "Succeeded")
    }
    for slot, pod in (standing | deleted_successes(job, seen)).items():
        phases[slot.task][pod.phase] += 1
    total = sum(phases.values(), Counter[str]())
    return _with(
        job.status,
        min_available=min(job.spec.minimum, MAX_REPLICAS),  # Even an invalid Job gets a status.
        pending=total["Pending"],
        running=total["Running"],
        succeeded=total["Succeeded"],
        failed=total["Failed"],
        unknown=total["Unknown"],
        terminating=len(seen.pods) - len(standing),
        task_status_count={task: TaskCounts(phase=counts) for task, counts in phases.items()},
        controlled_resources=controlled_resources(job, seen),
    )


def _saying(status: JobStatus, reason: str, message: str) -> JobStatus:
    return _with(status, state=_with(status.state, reason=reason, message=message))


def _noting(status: JobStatus, **entries: Any) -> JobStatus:
    return _with(status, ledger=_with(status.ledger, **entries))


def _with(model: _M, **changes: Any) -> _M:
    return model.model_copy(update=changes)
