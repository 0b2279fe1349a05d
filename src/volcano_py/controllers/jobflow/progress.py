"""How far a JobFlow has come, from its status and its Jobs. Nothing here sends a request.

The records in the status decide, and not the Jobs that exist: a TTL may have deleted those.
"""

from collections.abc import Mapping

from volcano_py.api.base import rfc3339
from volcano_py.api.job import Job
from volcano_py.api.job_status import FINISHED
from volcano_py.api.jobflow import (
    FlowState,
    JobFlow,
    JobFlowStatus,
    PhaseSpan,
    Step,
    StepCondition,
    StepRecord,
)
from volcano_py.controllers.job.observed import Obstacle

_SPANS_KEPT = 6
_SUSPENDED = ("Aborting", "Aborted")
_UNKNOWN = ("Restarting", *_SUSPENDED, "")
"""What Volcano lists in unKnowJobs. It lists a Job that is Completing or Terminating nowhere."""


def due_steps(flow: JobFlow, status: JobFlowStatus) -> list[Step]:
    """Those that have never had a Job, and whose targets have all completed."""
    if has_ended(status):
        return []
    started, completed = status.records, set(status.completed_jobs)
    return [
        step
        for name, step in flow.spec.steps.items()
        if flow.job_name(name) not in started
        and completed.issuperset(map(flow.job_name, step.depends_on.targets))
    ]


def has_ended(status: JobFlowStatus) -> bool:
    return status.state.phase in ("Succeed", "Failed")


def next_status(
    flow: JobFlow, jobs: Mapping[str, Job], now: float, obstacle: Obstacle | None = None
) -> JobFlowStatus:
    """`jobs` must have each Job that exists and that the status shows as unfinished."""
    records, conditions = flow.status.records, dict(flow.status.conditions)
    for name in [*records, *sorted(jobs.keys() - records.keys())]:
        record = records.get(name, StepRecord(name=name))
        if record.state in FINISHED:
            continue
        if job := jobs.get(name):
            records[name], conditions[name] = _updated(record, job, now), _condition(job)
        else:
            records[name] = _in_phase(record, "Terminated", rfc3339(now))
            conditions[name] = StepCondition(phase="Terminated", create_time=record.start_timestamp)

    def named(*phases: str) -> tuple[str, ...]:
        return tuple(name for name, record in records.items() if record.state in phases)

    return JobFlowStatus(
        state=flow.status.state
        if has_ended(flow.status)
        else _state(flow, records, jobs, obstacle),
        pending_jobs=named("Pending"),
        running_jobs=named("Running"),
        completed_jobs=named("Completed"),
        failed_jobs=named("Failed"),
        terminated_jobs=named("Terminated"),
        un_know_jobs=named(*_UNKNOWN),
        job_status_list=tuple(records.values()),
        conditions=conditions,
    )


def _state(
    flow: JobFlow,
    records: Mapping[str, StepRecord],
    jobs: Mapping[str, Job],
    obstacle: Obstacle | None,
) -> FlowState:
    """A step that was taken out of the spec keeps its record, and counts for nothing."""
    names = map(flow.job_name, flow.spec.steps)
    phases = {name: records[name].state for name in names if name in records}
    for name, phase in phases.items():
        if phase in ("Failed", "Terminated"):
            return _failure(name, phase, jobs.get(name))
        if phase in _SUSPENDED and not obstacle:
            obstacle = Obstacle("StepSuspended", f"the Job {name} waits to be resumed")
    if not flow.spec.steps:
        return FlowState(phase="Pending", reason="NoSteps", message="spec.flows is empty")
    if list(phases.values()).count("Completed") == len(flow.spec.steps):
        return FlowState(phase="Succeed")
    begun = flow.status.state.phase == "Running" or {"Running", "Completed"} & {*phases.values()}
    reason, message = obstacle or ("", "")
    return FlowState(phase="Running" if begun else "Pending", reason=reason, message=message)


def _failure(name: str, phase: str, job: Job | None) -> FlowState:
    if job is None and phase == "Terminated":
        message = f"the Job {name} is gone, and had not completed"
        return FlowState(phase="Failed", reason="StepDeleted", message=message)
    cause = f": {job.status.state.message}" if job and job.status.state.message else ""
    return FlowState(
        phase="Failed", reason="StepFailed", message=f"the Job {name} is {phase}{cause}"
    )


def _updated(record: StepRecord, job: Job, now: float) -> StepRecord:
    state = job.status.state
    facts = {
        "start_timestamp": rfc3339(job.metadata.created),
        "restart_count": job.status.retry_count,
    }
    since = state.last_transition_time or rfc3339(now)
    return _in_phase(record.model_copy(update=facts), state.phase, since)


def _in_phase(record: StepRecord, phase: str, since: str) -> StepRecord:
    if record.state == phase:
        return record
    spans = [
        span.model_copy(update={"end_timestamp": span.end_timestamp or since})
        for span in record.running_histories
    ]
    spans.append(PhaseSpan(state=phase, start_timestamp=since))
    changes = {
        "state": phase,
        "end_timestamp": since if phase in FINISHED else None,
        "running_histories": tuple(spans[-_SPANS_KEPT:]),
    }
    return record.model_copy(update=changes)


def _condition(job: Job) -> StepCondition:
    return StepCondition(
        phase=job.status.state.phase,
        create_time=rfc3339(job.metadata.created),
        running_duration=job.status.running_duration,
        task_status_count=job.status.task_status_count,
    )
