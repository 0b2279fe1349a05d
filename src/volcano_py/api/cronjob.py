"""CronJob: makes a Job at each time that a schedule names. Such a time is a slot."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from volcano_py.api.base import Count, Json, Model, Object, Timestamp, rules, stored
from volcano_py.api.job import MAX_NAME_LENGTH, Job
from volcano_py.api.kinds import AGE, Column, Definition, Kind

SCHEDULED_AT = "volcano.sh/cronjob-scheduled-timestamp"
"""An annotation on a CronJob's Job: its slot."""

_MAX_NAME_LENGTH = MAX_NAME_LENGTH - 11  # As in Kubernetes, which leaves this much for the suffix.
_CLOCK_SKEW_SECONDS = 60


class TemplateMetadata(Model):
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    name: str = Field("", description="Not used.")
    namespace: str = Field("", description="Not used.")
    finalizers: tuple[str, ...] = Field((), description="Not used.")


class CronJobTemplate(Model):
    metadata: TemplateMetadata = Field(default_factory=TemplateMetadata)
    spec: Json = Field(default_factory=dict, description="A Job's spec.")


class CronJobSpec(Model):
    schedule: str = Field(description="Five cron fields, a name such as @daily, or @every 90m.")
    time_zone: str | None = Field(None, description="An IANA name. If unset, UTC.")
    starting_deadline_seconds: int | None = Field(
        None, ge=0, description="A slot that cannot start within this time is skipped."
    )
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = stored(
        "Allow", description="What a slot does while an earlier Job has not finished."
    )
    suspend: bool = stored(False, description="Makes no new Jobs. Those that exist go on.")
    successful_jobs_history_limit: Count = stored(3, description="Completed Jobs to keep.")
    failed_jobs_history_limit: Count = stored(1, description="Failed and Terminated Jobs to keep.")
    job_template: CronJobTemplate


class JobReference(Model):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    field_path: str = ""


class CronJobStatus(Model):
    active: tuple[JobReference, ...] = Field((), description="The Jobs that have not finished.")
    last_schedule_time: Timestamp | None = Field(None, description="The last slot that started.")
    last_successful_time: Timestamp | None = Field(None, description="When a Job last completed.")
    reason: str = Field("", description="Set while the latest slot has not started.")
    message: str = ""


class CronJob(Object):
    """Makes a Job at each time that a schedule names."""

    model_config = rules(
        (
            f"size(self.metadata.name) <= {_MAX_NAME_LENGTH}",
            f"a CronJob's name must be no more than {_MAX_NAME_LENGTH} characters",
        )
    )

    spec: CronJobSpec
    status: CronJobStatus = Field(default_factory=CronJobStatus)

    @property
    def done_until(self) -> float:
        """By the status, no slot up to this time may start any more."""
        last = self.status.last_schedule_time
        return datetime.fromisoformat(last).timestamp() if last else self.metadata.created

    def job_name(self, slot: float) -> str:
        """Volcano's rule, so that neither a crash nor a takeover makes a second Job for a slot."""
        return f"{self.metadata.name}-{int(slot // 60)}"

    def has_recorded_end(self, job: Job) -> bool:
        """Whether the status would still be right if this finished Job were deleted."""
        listed = any(each.uid == job.metadata.uid for each in self.status.active)
        return not listed and (slot_of(job) or 0) <= self.done_until


def slot_of(job: Job) -> float | None:
    """None for a Job that someone made by hand. No true slot lies after its Job's creation."""
    try:
        slot = datetime.fromisoformat(job.metadata.annotations.get(SCHEDULED_AT, "")).timestamp()
    except (ValueError, OverflowError):
        return None
    return slot // 1 if slot <= job.metadata.created + _CLOCK_SKEW_SECONDS else None


CRON_JOB = Kind(
    "batch.volcano.sh/v1alpha1",
    "CronJob",
    "cronjobs",
    CronJob,
    optional=True,
    definition=Definition(
        short_names=("cronvcjob", "cronvj"),
        columns=(
            Column("SCHEDULE", ".spec.schedule"),
            Column("TIMEZONE", ".spec.timeZone"),
            Column("SUSPEND", ".spec.suspend", "boolean"),
            Column("LAST SCHEDULE", ".status.lastScheduleTime", "date"),
            Column("REASON", ".status.reason"),
            AGE,
        ),
    ),
)
