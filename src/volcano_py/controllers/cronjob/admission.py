"""Refuses a CronJob that could never start a Job, so that its author hears of it at once."""

import time

from volcano_py.api.cronjob import CRON_JOB, CronJob
from volcano_py.controllers.base import Validator
from volcano_py.controllers.cronjob.plan import build_job
from volcano_py.controllers.cronjob.schedule import parse_schedule
from volcano_py.controllers.job.embedded import embedded_job_problems
from volcano_py.errors import UserError

_DAY_SECONDS = 86400


class CronJobValidator(Validator[CronJob]):
    kind = CRON_JOB

    async def problems(self, old: CronJob | None, new: CronJob | None) -> list[str]:
        """Only what changes is judged, so a CronJob that is stored broken can be suspended."""
        if new is None:
            return []
        spec = new.spec
        try:
            if not old or (old.spec.schedule, old.spec.time_zone) != (
                spec.schedule,
                spec.time_zone,
            ):
                parse_schedule(spec.schedule, spec.time_zone)
            if old and old.spec.job_template == spec.job_template:
                return []
            job = build_job(new, time.time() + _DAY_SECONDS)  # No Job has this name yet.
        except UserError as error:
            return [str(error)]
        problems = await embedded_job_problems(
            self.context.client, new.metadata.namespace, job, judge_pods=True
        )
        return [f"jobTemplate: {problem}" for problem in problems]
