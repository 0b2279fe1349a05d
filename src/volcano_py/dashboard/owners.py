"""The little that the dashboard keeps of a Job, Volcano's or Kubernetes' own."""

from collections.abc import Collection
from typing import NamedTuple

from pydantic import Field

from volcano_py.api.attempt import Attempt
from volcano_py.api.base import Json, Metadata, Model, Object
from volcano_py.api.builtin import WorkloadStatus
from volcano_py.api.foreign_jobs import result_of
from volcano_py.api.job import JOB, Job
from volcano_py.api.job_status import FINISHED, JobState
from volcano_py.api.keys import QUEUE_NAME
from volcano_py.api.kinds import Kind
from volcano_py.api.namespace_queue import queue_identity
from volcano_py.api.queue import DEFAULT_QUEUE
from volcano_py.explanation.answer import Answer
from volcano_py.explanation.groupless import ANSWERS


class _PodSpec(Model):
    scheduler_name: str = ""


class _Template(Model):
    spec: _PodSpec = Field(default_factory=_PodSpec)


class _BatchJobSpec(Model):
    suspend: bool = False
    template: _Template = Field(default_factory=_Template)


class _BatchJob(Object):
    spec: _BatchJobSpec = Field(default_factory=_BatchJobSpec)
    status: WorkloadStatus = Field(default_factory=WorkloadStatus)


BATCH_JOB = Kind("batch/v1", "Job", "jobs", _BatchJob)
"""With the fields that the scheduler's own model of it leaves out."""
_ANSWERS = {kind.api_version: answer for kind, answer in ANSWERS.items()}


class Owner(NamedTuple):
    api_version: str
    uid: str
    created: float
    queue: str
    state: str | None
    """Suspended, Aborted, or how it ended. None if its state is that of its gang."""
    answer: Answer
    """What `explain` says of it while it has no gang."""
    attempts: tuple[Attempt, ...] = ()
    job_state: JobState | None = None
    """A Volcano Job's own record, which says whether the API server refuses its pods."""


def owner_of(seen: Job | _BatchJob, scheduler_names: Collection[str]) -> Owner | None:
    """None for another scheduler's Job."""
    metadata = seen.metadata
    if isinstance(seen, Job):
        recorded = seen.status.state
        body = {"status": {"state": recorded.wire()}}
        queue = queue_identity(metadata.namespace, seen.spec.queue_name)
        owner = _owner(JOB.api_version, metadata, queue, _state_of(recorded), body)
        return owner._replace(attempts=seen.status.attempts or (), job_state=recorded)
    if seen.spec.template.spec.scheduler_name not in scheduler_names:
        return None
    body = seen.wire()
    state = result_of(body) or ("Suspended" if seen.spec.suspend else None)
    queue = queue_identity(metadata.namespace, metadata.annotations.get(QUEUE_NAME, DEFAULT_QUEUE))
    return _owner(BATCH_JOB.api_version, metadata, queue, state, body)


def _state_of(state: JobState) -> str | None:
    """As in `job list`, Aborted means by one of the Job's own policies."""
    if state.phase in ("Aborting", "Aborted"):
        return "Suspended" if state.suspended else "Aborted"
    return state.phase if state.phase in FINISHED else None


def _owner(version: str, metadata: Metadata, queue: str, state: str | None, body: Json) -> Owner:
    named = {"metadata": {"namespace": metadata.namespace, "name": metadata.name}}
    answer = _ANSWERS[version](body | named)
    return Owner(version, metadata.uid, metadata.created, queue, state, answer)
