"""The Kubernetes Events and the metrics that tell of a Job's course."""

from volcano_py import metrics
from volcano_py.api.command import Command
from volcano_py.api.job import JOB, Job
from volcano_py.api.job_status import ACTIVE, JobStatus
from volcano_py.controllers.job.lifecycle import COMMAND_PHASES
from volcano_py.kube.events import Events
from volcano_py.kube.involved import InvolvedObject

_ENDS = {"Completed": metrics.JOBS_COMPLETED, "Failed": metrics.JOBS_FAILED}


def subject_of(job: Job) -> InvolvedObject:
    return InvolvedObject(JOB, job.metadata.key, job.metadata.uid)


def announce(events: Events, before: Job, status: JobStatus, command: Command | None) -> None:
    """Tell of a status that has just been stored."""
    subject = subject_of(before)
    old, new = before.status.state, status.state
    if command and status.ledger.last_command == command.metadata.uid:
        if command.action not in COMMAND_PHASES:
            known = ", ".join(COMMAND_PHASES)
            text = f"ignored {command.action!r}: a Command for a Job takes {known}"
            events.warning(subject, "CommandIssued", text)
        elif new.phase == old.phase:
            text = f"ignored {command.action}: the Job is {old.phase}"
            events.warning(subject, "CommandIssued", text)
        else:
            events.normal(subject, "CommandIssued", f"{command.action}: now {new.phase}")
    elif new.phase == old.phase:
        if new.reason and new.message != old.message:
            events.warning(subject, new.reason, new.message)
    elif new.phase == "Failed":
        events.warning(subject, new.reason, new.message)
    elif old.phase in ACTIVE and new.message:
        events.normal(subject, "ExecuteAction", new.message)


def count_end(job: Job) -> None:
    """Call when a Job has entered a new phase."""
    if series := _ENDS.get(job.status.state.phase):
        series.labels(job.metadata.key, job.spec.queue_name).inc()


def forget_ends(job: Job) -> None:
    """A Job's series go with it, or they would pile up for as long as the process lives."""
    for series in _ENDS.values():
        series.remove(job.metadata.key, job.spec.queue_name)
