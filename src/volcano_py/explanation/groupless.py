"""Answers for a Job of which the scheduler sees nothing, from the Job's own fields."""

from collections.abc import Callable, Collection
from typing import Any

from volcano_py.api.base import Json
from volcano_py.api.foreign_jobs import BATCH_JOB
from volcano_py.api.job import JOB
from volcano_py.api.job_status import FINISHED, JobState
from volcano_py.api.keys import AGENT_SCHEDULER_NAMES
from volcano_py.api.kinds import Kind
from volcano_py.errors import UserError
from volcano_py.explanation.answer import Answer

SUSPENDED = "it is suspended"
"""How the reason of a suspended Job begins."""


def _volcano_job(job: Json) -> Answer:
    state = job.get("status", {}).get("state", {})
    phase = state.get("phase", "Pending")
    reason = ": ".join(filter(None, (f"it is {phase}, with no PodGroup", state.get("message"))))
    if phase in FINISHED:
        return _answer(job, reason, None)
    if JobState.model_validate(state).suspended:
        return _suspended(job, state.get("message"))
    if phase in ("Aborting", "Aborted"):
        return _answer(job, reason, f"`volcano-py job resume {_target(job)}`")
    return _answer(job, reason, f"see `volcano-py job describe {_target(job)}`")


def check_scheduler(batch_job: Json, scheduler_names: Collection[str]) -> None:
    scheduler = batch_job["spec"]["template"]["spec"].get("schedulerName")
    if scheduler not in (*scheduler_names, *AGENT_SCHEDULER_NAMES):
        name = batch_job["metadata"]["name"]
        raise UserError(f"Job {name} has the schedulerName {scheduler!r}, which is not ours")


def _batch_job(job: Json) -> Answer:
    for condition in job.get("status", {}).get("conditions", ()):
        if condition["type"] in ("Complete", "Failed") and condition["status"] == "True":
            return _answer(job, f"it is {condition['type']}", None)
    if job["spec"].get("suspend"):
        return _suspended(job, None)
    return _answer(job, "no pod of it was found", f"see `kubectl describe job {_target(job)}`")


def _suspended(job: Json, why: str | None) -> Answer:
    reason = f"{SUSPENDED}: {why}" if why else SUSPENDED
    return _answer(job, reason, f"`volcano-py job resume {_target(job)}`")


def _target(job: Json) -> str:
    return f"{job['metadata']['name']} -n {job['metadata']['namespace']}"


def _answer(job: Json, reason: str, remedy: str | None) -> Answer:
    return Answer(
        kind=JOB.name,
        namespace=job["metadata"]["namespace"],
        name=job["metadata"]["name"],
        verdict="Waits" if remedy else "Ended",
        reason=reason,
        remedy=remedy,
    )


ANSWERS: dict[Kind[Any], Callable[[Json], Answer]] = {JOB: _volcano_job, BATCH_JOB: _batch_job}
