"""The CronJob controller: carries out the plan, stores the status, and trims the history."""

from volcano_py.api.base import Json
from volcano_py.api.cronjob import CRON_JOB, CronJob
from volcano_py.api.job import Job
from volcano_py.controllers.cronjob import plan
from volcano_py.controllers.job.owners import RETRY_SECONDS, JobOwnerController, store_status
from volcano_py.controllers.job.quota import exceeded_quota
from volcano_py.controllers.job.requests import Blocked, refusal_as

_LONGEST_SLEEP_SECONDS = 600  # Timers do not follow the wall clock when that is set.


class CronJobController(JobOwnerController[CronJob]):
    name = "cronjob"
    owner_kind = CRON_JOB

    async def advance(self, owner: CronJob, now: float) -> None:
        key, jobs = owner.metadata.key, self.watched_jobs(owner)
        listed = {reference.name for reference in owner.status.active}
        watched = {job.metadata.name for job in plan.unfinished(jobs.values())}
        await self.confirm(owner, jobs, listed ^ watched)

        started, replaced, obstacle, wake_at = plan.plan_slot(owner, jobs.values(), now)
        if wake_at is not None:
            self.queue.add_after(key, min(wake_at - now, _LONGEST_SLEEP_SECONDS))
        if started is not None and owner.job_name(started) not in jobs:
            try:
                await self._start(owner, started, replaced, jobs)
            except Blocked as blocked:
                started, obstacle = None, blocked.obstacle
                self.queue.add_after(key, RETRY_SECONDS)

        status = plan.next_status(owner, jobs.values(), started, obstacle)
        await store_status(self.context.client, CRON_JOB, owner, owner.status, status)
        if status.reason and status.message != owner.status.message:
            self.context.events.warning(self.involved(owner), status.reason, status.message)
        for job in plan.beyond_history(owner, jobs.values()):
            await self.delete_job(job)

    async def _start(
        self, cron_job: CronJob, slot: float, replaced: tuple[Job, ...], jobs: dict[str, Job]
    ) -> None:
        """Keeps `jobs` in step. No Job is deleted for a successor that would be refused."""
        manifest = plan.build_job(cron_job, slot)
        if replaced:
            await self._rehearse(cron_job, manifest)
        for job in replaced:
            with refusal_as("FailedDelete"):
                await self.delete_job(job)
            del jobs[job.metadata.name]
            message = f"deleted the Job {job.metadata.name}, which had not finished"
            self.context.events.normal(self.involved(cron_job), "ReplaceConcurrent", message)
        jobs[cron_job.job_name(slot)] = await self.create_job(cron_job, manifest)

    async def _rehearse(self, cron_job: CronJob, manifest: Json) -> None:
        """A full ResourceQuota is no obstacle, since the Job to be replaced holds a part of it."""
        try:
            await self.create_job(cron_job, manifest, dry_run=True)
        except Blocked as blocked:
            if exceeded_quota(blocked.obstacle) is None:
                raise
