"""What a CronJob should do now, from its status and its Jobs. Nothing here sends a request."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from volcano_py.api.base import Json, rfc3339
from volcano_py.api.cronjob import SCHEDULED_AT, CronJob, CronJobStatus, JobReference, slot_of
from volcano_py.api.job import JOB, Job
from volcano_py.api.job_status import FINISHED
from volcano_py.controllers.cronjob.schedule import parse_schedule, parse_zone
from volcano_py.controllers.job.observed import Obstacle
from volcano_py.errors import UserError


class SlotPlan(NamedTuple):
    start: float | None = None
    """The slot that is to have a Job now."""
    replaced: tuple[Job, ...] = ()
    """The Jobs to delete first."""
    obstacle: Obstacle | None = None
    wake_at: float | None = None


def plan_slot(cron_job: CronJob, jobs: Collection[Job], now: float) -> SlotPlan:
    """Of the slots that have come since the last Job, only the latest may start."""
    spec = cron_job.spec
    try:
        schedule = parse_schedule(spec.schedule, spec.time_zone)
    except UserError as error:
        return SlotPlan(obstacle=Obstacle("InvalidSchedule", str(error)))
    if spec.suspend:
        return SlotPlan()
    last = _last_slot(cron_job, jobs)
    since = cron_job.metadata.created if last is None else last
    slot, wake_at = schedule.latest(since, now), schedule.upcoming(since, now)
    if slot is None and wake_at is None:
        return SlotPlan(obstacle=Obstacle("NeverDue", f"no date matches {spec.schedule[:80]!r}"))
    # Slots of one minute, as with `@every 10s`, have one name and so one Job.
    if slot is None or (last is not None and cron_job.job_name(slot) == cron_job.job_name(last)):
        return SlotPlan(wake_at=wake_at)
    if any(job.metadata.name == cron_job.job_name(slot) for job in jobs):
        return SlotPlan(slot, wake_at=wake_at)  # It has started, and only the status lacks it.
    if (deadline := spec.starting_deadline_seconds) is not None and int(now - slot) > deadline:
        message = f"the slot {rfc3339(slot)} is skipped: it did not start within {deadline} s"
        return SlotPlan(obstacle=Obstacle("MissedSchedule", message), wake_at=wake_at)
    active = unfinished(jobs)
    if active and spec.concurrency_policy == "Forbid":
        name, phase = active[0].metadata.name, active[0].status.state.phase
        waits_for = "to be resumed or deleted" if phase == "Aborted" else "to finish"
        message = f"the slot {rfc3339(slot)} waits for the Job {name} {waits_for}"
        if deadline is not None:
            wake_at = min(wake_at or float("inf"), slot + deadline + 1)
        return SlotPlan(obstacle=Obstacle("ForbidConcurrent", message), wake_at=wake_at)
    replaced = tuple(active) if spec.concurrency_policy == "Replace" else ()
    return SlotPlan(slot, replaced, wake_at=wake_at)


def build_job(cron_job: CronJob, slot: float) -> Json:
    template = cron_job.spec.job_template
    local = datetime.fromtimestamp(slot, parse_zone(cron_job.spec.time_zone))
    stamp = local.isoformat(timespec="seconds").replace("+00:00", "Z")
    metadata = {
        "name": cron_job.job_name(slot),
        "labels": template.metadata.labels,
        "annotations": template.metadata.annotations | {SCHEDULED_AT: stamp},
    }
    return {"metadata": metadata, "spec": template.spec}


def next_status(
    cron_job: CronJob, jobs: Collection[Job], started: float | None, obstacle: Obstacle | None
) -> CronJobStatus:
    last = _last_slot(cron_job, jobs) if started is None else started
    completed = (job.status.state for job in jobs if job.status.state.phase == "Completed")
    successes = [cron_job.status.last_successful_time, *(s.last_transition_time for s in completed)]
    reason, message = obstacle or ("", "")
    return CronJobStatus(
        active=tuple(map(_reference, unfinished(jobs))),
        last_schedule_time=None if last is None else rfc3339(last),
        last_successful_time=max(filter(None, successes), key=datetime.fromisoformat, default=None),
        reason=reason,
        message=message,
    )


def beyond_history(cron_job: CronJob, jobs: Collection[Job]) -> list[Job]:
    """The finished Jobs to delete: all but the newest few that completed, and that did not."""
    finished = [job for job in _standing(jobs) if job.status.state.phase in FINISHED][::-1]
    completed = [job for job in finished if job.status.state.phase == "Completed"]
    failed = [job for job in finished if job.status.state.phase != "Completed"]
    spec = cron_job.spec
    return (
        completed[spec.successful_jobs_history_limit :] + failed[spec.failed_jobs_history_limit :]
    )


def unfinished(jobs: Iterable[Job]) -> list[Job]:
    """A suspended Job is among them, as in Volcano, since it may be resumed."""
    return [job for job in _standing(jobs) if job.status.state.phase not in FINISHED]


def _standing(jobs: Iterable[Job]) -> list[Job]:
    """Those that nobody has deleted, oldest first."""
    standing = (job for job in jobs if not job.metadata.deletion_timestamp)
    return sorted(standing, key=lambda job: (job.metadata.created, job.metadata.name))


def _last_slot(cron_job: CronJob, jobs: Iterable[Job]) -> float | None:
    """The last that has started. After a crash, a Job can show one that the status lacks."""
    recorded = cron_job.done_until if cron_job.status.last_schedule_time else None
    later = (slot for slot in map(slot_of, jobs) if slot and slot > cron_job.done_until)
    return max(later, default=recorded)


def _reference(job: Job) -> JobReference:
    return JobReference(
        api_version=JOB.api_version,
        kind=JOB.name,
        namespace=job.metadata.namespace,
        name=job.metadata.name,
        uid=job.metadata.uid,
    )
