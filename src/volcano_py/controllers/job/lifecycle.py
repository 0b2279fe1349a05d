"""A Job's state machine: from its stored status and what is observed, its next status."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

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
from volcano_py.controllers.job.observed import (
    Member,
    Observed,
    Obstacle,
    Slot,
    current_pods,
    gets_another_try,
    ranges_by_task,
    recorded_slots,
)
from volcano_py.controllers.job.policies import Trigger, as_timers, stored_triggers, triggers
from volcano_py.controllers.job.work import controlled_resources, doomed_pods, out_of_retries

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


@dataclass(frozen=True)
class Step:
    status: JobStatus
    wake_at: float | None = None
    """When to look again even if nothing changes."""


def advance(job: Job, seen: Observed, now: float) -> Step:
    """Change phase at most once, so that every phase is stored before its work begins."""
    status = _counted(job, seen)
    if not status.state.last_transition_time:
        status = _enter(job, status, status.state.phase, now)
    job = _with(job, status=status)
    phase = status.state.phase
    if phase == "Restarting" and out_of_retries(job):
        message = f"retryCount reached maxRetry, {job.spec.retry_limit}: {status.state.message}"
        return Step(_enter(job, status, "Failed", now, "MaxRetryReached", message))
    if seen.command:
        return Step(_commanded(job, seen, now))
    if phase in ACTIVE:
        return _while_active(job, seen, now)
    if phase == "Restarting" and _cleared_for_restart(job, seen):
        status = _with(status, ledger=_with(status.ledger, restarting=None))
        return Step(_enter(job, status, "Pending", now))
    if phase in _ONCE_STOPPED and all(p.ended and not p.terminating for p in seen.pods.values()):
        state = status.state
        return Step(_enter(job, status, _ONCE_STOPPED[phase], now, state.reason, state.message))
    return Step(status, expiry(job))


def expiry(job: Job) -> float | None:
    """When a finished Job is to be deleted."""
    state, ttl = job.status.state, job.spec.ttl_seconds_after_finished
    if ttl is None or state.phase not in FINISHED or not state.last_transition_time:
        return None
    return datetime.fromisoformat(state.last_transition_time).timestamp() + ttl


def _commanded(job: Job, seen: Observed, now: float) -> JobStatus:
    assert seen.command
    command, status = seen.command, job.status
    status = _with(status, ledger=_with(status.ledger, last_command=command.metadata.uid))
    if status.state.phase not in COMMAND_PHASES.get(command.action, ()):
        return status
    message = command.message or f"{command.action} by Command {command.metadata.name}"
    return _act(job, status, command.action, None, now, command.reason or "CommandIssued", message)


def _while_active(job: Job, seen: Observed, now: float) -> Step:
    pods = current_pods(job, seen)
    waiting = triggers(job, seen, pods, now)
    status = _with(job.status, ledger=_ledger(job, seen, pods, waiting))
    pending = sum(pod.phase == "Pending" for pod in pods.values())
    started = sum(pod.phase == "Running" or pod.ended for pod in pods.values())
    running = status.state.phase == "Running"
    # Even an empty gang waits for its PodGroup, which is made only for a valid Job.
    if not running and started >= job.spec.minimum and (pods or seen.group):
        return Step(_enter(job, status, "Running", now))

    # Much may have happened while we were down. What came first decides, as it would have then.
    first = min((t for t in waiting if t.due <= now), key=_precedence, default=None)
    success = _success(job, pods, now) if running else None
    if success and (first is None or success < _precedence(first)):
        return Step(_enter(job, _stopped(status), "Completed", now))
    if first:
        cause = first.event, first.describe(job)
        return Step(_act(job, status, first.action, first.scope(job), now, *cause))
    if running and not waiting and _all_ended(job, pods):
        message = _shortfall(job, pods)
        return Step(_enter(job, _stopped(status), "Failed", now, "TooFewSucceeded", message))
    if running and pending > job.spec.replicas - job.spec.minimum:
        return Step(_enter(job, status, "Pending", now))

    reason, message = seen.obstacle or (None if running else _why_pending(job, seen)) or ("", "")
    status = _with(status, state=_with(status.state, reason=reason, message=message))
    return Step(status, min((trigger.due for trigger in waiting), default=None))


def _ledger(job: Job, seen: Observed, pods: Mapping[Slot, Member], due: list[Trigger]) -> Ledger:
    """A slot stays recorded until its pod is gone and the policy for that has been applied."""
    unanswered = {(t.task, t.index) for t in due if t.event == "PodEvicted" and not t.timed}
    kept = {slot for slot in recorded_slots(job) if slot in seen.pods or slot in unanswered}
    kept -= {slot for slot, pod in seen.pods.items() if gets_another_try(job, pod)}
    kept.update(slot for slot, pod in pods.items() if pod.version >= job.status.version)
    return _with(job.status.ledger, pods=ranges_by_task(kept), timers=as_timers(due))


def _precedence(trigger: Trigger) -> tuple[float, int]:
    """Within one second, take a failure to be the result of the work being done."""
    return trigger.due, 0 if trigger.event == "TaskCompleted" else 2


def _success(job: Job, pods: Mapping[Slot, Member], now: float) -> tuple[float, int] | None:
    """Since when the Job counts as complete, in the terms of `_precedence`."""
    ends = sorted(min(p.finished or now, now) for p in pods.values() if p.phase == "Succeeded")
    if job.spec.min_success and len(ends) >= job.spec.min_success:
        return ends[job.spec.min_success - 1], 1
    if _all_ended(job, pods) and not _shortfall(job, pods):
        return max(min(pod.finished or now, now) for pod in pods.values()), 3
    return None


def _all_ended(job: Job, pods: Mapping[Slot, Member]) -> bool:
    return 0 < job.spec.replicas == sum(pod.ended for pod in pods.values())


def _shortfall(job: Job, pods: Mapping[Slot, Member]) -> str:
    spec = job.spec
    succeeded = Counter(slot.task for slot, pod in pods.items() if pod.phase == "Succeeded")
    needed = max(spec.minimum, spec.min_success or 0)
    if succeeded.total() < needed:
        return f"{succeeded.total()} of the {needed} pods needed succeeded"
    for task in spec.tasks if spec.minimum >= spec.task_minimums else ():
        if succeeded[task.name] < task.minimum:
            return f"{succeeded[task.name]} of the {task.minimum} needed in {task.name} succeeded"
    return ""


def _why_pending(job: Job, seen: Observed) -> Obstacle | None:
    undelayed = sum(t.replicas for t in job.spec.tasks if not (t.depends_on and t.depends_on.name))
    if job.spec.minimum > undelayed:
        return Obstacle(
            "PodGroupPending",
            f"the gang of {job.spec.minimum} counts pods that dependsOn delays, so it cannot "
            f"start; set minAvailable to {undelayed} or less",
        )
    if seen.held_by_namesake:
        return Obstacle("FailedCreate", "pods of an earlier Job of this name are not gone yet")
    for condition in seen.group.status.conditions if seen.group else ():
        if condition.type == "Unschedulable" and condition.status == "True":
            return Obstacle("PodGroupPending", condition.message)
    return None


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
    if scope is None or status.retry_count >= job.spec.retry_limit:
        return _enter(job, _stopped(status), "Restarting", now, reason, message)
    job = _with(job, status=status)
    ledger = _with(
        status.ledger,
        restarting=scope,
        pods=ranges_by_task(slot for slot in recorded_slots(job) if not scope.covers(*slot)),
        timers=as_timers(t for t in stored_triggers(job) if not scope.covers(t.task, t.index or 0)),
    )
    return _enter(job, _with(status, ledger=ledger), "Restarting", now, reason, message)


def _stopped(status: JobStatus) -> JobStatus:
    """The ledger forgets every pod at once, so that deleting them raises no event."""
    ledger = Ledger(last_command=status.ledger.last_command)
    return _with(status, version=status.version + 1, ledger=ledger)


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
    by_task: dict[str, Counter[str]] = defaultdict(Counter)
    for slot, pod in seen.pods.items():
        if not pod.terminating:
            by_task[slot.task][pod.phase] += 1
    total = sum(by_task.values(), Counter[str]())
    return _with(
        job.status,
        min_available=min(job.spec.minimum, MAX_REPLICAS),  # Even an invalid Job gets a status.
        pending=total["Pending"],
        running=total["Running"],
        succeeded=total["Succeeded"],
        failed=total["Failed"],
        unknown=total["Unknown"],
        terminating=len(seen.pods) - total.total(),
        task_status_count={task: TaskCounts(phase=counts) for task, counts in by_task.items()},
        controlled_resources=controlled_resources(job, seen),
    )


def _with(model: _M, **changes: Any) -> _M:
    return model.model_copy(update=changes)
