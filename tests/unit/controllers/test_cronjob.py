"""A CronJob's decisions, on a virtual clock."""

import random
from datetime import datetime

import pytest

from tests.job_manifests import cron_job
from volcano_py.api.base import rfc3339
from volcano_py.api.cronjob import SCHEDULED_AT, CronJob
from volcano_py.api.job import Job
from volcano_py.api.job_status import FINISHED, JobState, JobStatus
from volcano_py.controllers.cronjob import plan

MINUTE = 30_000_000
CREATED = MINUTE * 60 + 10


class World:
    """Does what the plan asks for. Jobs are known by the minutes from the start to their slots."""

    def __init__(self, **spec):
        manifest = cron_job(**spec)
        manifest["metadata"] |= {"creationTimestamp": rfc3339(CREATED)}
        self.cron_job = CronJob.model_validate(manifest)
        self.now, self.jobs, self.made = CREATED, {}, []

    @property
    def status(self):
        return self.cron_job.status

    @property
    def active(self):
        return [minute_of(reference.name) for reference in self.status.active]

    def edit(self, **spec):
        spec = self.cron_job.spec.model_copy(update=spec)
        self.cron_job = self.cron_job.model_copy(update={"spec": spec})

    def reconcile(self, *, crash=False):
        """With `crash`, the process dies before it stores the status."""
        step = plan.plan_slot(self.cron_job, self.jobs.values(), self.now)
        for job in step.replaced:
            del self.jobs[minute_of(job.metadata.name)]
        if step.start and minute_of(name := self.cron_job.job_name(step.start)) not in self.jobs:
            manifest = plan.build_job(self.cron_job, step.start)
            manifest["metadata"] |= {"uid": name, "creationTimestamp": rfc3339(self.now)}
            self.jobs[minute_of(name)] = Job.model_validate(manifest)
            self.made.append(minute_of(name))
        if not crash:
            status = plan.next_status(self.cron_job, self.jobs.values(), step.start, step.obstacle)
            self.cron_job = self.cron_job.model_copy(update={"status": status})
            for job in plan.beyond_history(self.cron_job, self.jobs.values()):
                del self.jobs[minute_of(job.metadata.name)]
        return step.wake_at

    def wait(self, minutes):
        """Reconcile only when the plan asks to be woken."""
        end = self.now + 60 * minutes
        while (wake_at := self.reconcile()) and wake_at <= end:
            self.now = wake_at
        self.now = end

    def enter(self, minute, phase):
        state = JobState(phase=phase, last_transition_time=rfc3339(self.now))
        self.jobs[minute] = self.jobs[minute].model_copy(update={"status": JobStatus(state=state)})


def minute_of(name):
    return int(name.removeprefix("nightly-")) - MINUTE


def test_each_slot_gets_a_job_with_its_time_and_the_templates_metadata():
    world = World(timeZone="Asia/Kolkata")
    world.cron_job.spec.job_template.metadata.labels["team"] = "vision"
    world.wait(3)

    assert world.made == world.active == [1, 2, 3]
    assert world.status.last_schedule_time == rfc3339((MINUTE + 3) * 60)
    metadata = world.jobs[1].metadata
    assert metadata.labels == {"team": "vision"}
    assert metadata.annotations[SCHEDULED_AT].endswith("+05:30")
    assert datetime.fromisoformat(metadata.annotations[SCHEDULED_AT]).timestamp() == CREATED + 50


def test_a_suspended_one_starts_nothing_and_then_only_the_latest_slot():
    world = World(suspend=True)
    world.wait(120)
    assert (world.made, world.status.last_schedule_time) == ([], None)

    world.edit(suspend=False)
    world.reconcile()
    assert world.made == [120]


@pytest.mark.parametrize(("phase", "words"), [("Running", "to finish"), ("Aborted", "resumed")])
def test_forbid_keeps_one_job_and_starts_the_waiting_slot_when_that_ends(phase, words):
    world = World(concurrencyPolicy="Forbid")
    world.wait(1)
    world.enter(1, phase)
    world.wait(4)
    assert world.made == world.active == [1]
    assert world.status.reason == "ForbidConcurrent"
    assert words in world.status.message

    world.enter(1, "Completed")
    world.reconcile()
    assert (world.active, world.status.reason) == ([5], "")
    assert world.status.last_successful_time == rfc3339(world.now)


def test_a_slot_that_waits_past_its_deadline_is_skipped_and_says_so():
    world = World(schedule="*/10 * * * *", concurrencyPolicy="Forbid", startingDeadlineSeconds=60)
    world.wait(22)
    assert world.status.reason == "MissedSchedule"
    world.enter(10, "Failed")
    world.wait(10)
    assert (world.made, world.status.reason) == ([10, 30], "")


def test_replace_deletes_the_unfinished_job_and_keeps_a_finished_one():
    world = World(concurrencyPolicy="Replace")
    world.wait(1)
    world.enter(1, "Completed")
    world.wait(3)
    assert (world.made, list(world.jobs), world.active) == ([1, 2, 3, 4], [1, 4], [4])


def test_the_history_keeps_the_newest_of_each_outcome():
    world = World(successfulJobsHistoryLimit=2)
    for minute, phase in enumerate([*["Completed", "Failed"] * 3, "Terminated", "Running"], 1):
        world.wait(1)
        world.enter(minute, phase)
    world.reconcile()
    assert (list(world.jobs), world.active) == ([3, 5, 7, 8], [8])

    world.edit(successful_jobs_history_limit=0, failed_jobs_history_limit=0)
    world.wait(0)
    world.wait(0)
    assert list(world.jobs) == [8]
    assert world.status.last_successful_time == rfc3339(CREATED + 5 * 60)


def test_an_interval_below_a_minute_makes_one_job_a_minute():
    world = World(schedule="@every 10s", successfulJobsHistoryLimit=0)
    for _ in range(18):
        world.wait(1 / 6)
        for minute in world.jobs:
            world.enter(minute, "Completed")
    assert world.made == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("schedule", "reason"), [("x", "InvalidSchedule"), ("0 0 30 2 *", "NeverDue")]
)
def test_a_schedule_without_slots_says_so(schedule, reason):
    world = World(schedule=schedule)
    assert world.reconcile() is None
    assert world.status.reason == reason


def test_a_job_with_a_slot_in_the_future_holds_up_nothing():
    world = World()
    world.wait(1)
    world.jobs[1].metadata.annotations[SCHEDULED_AT] = "9999-01-01T00:00:00Z"
    world.wait(1)
    assert world.made == [1, 2]


@pytest.mark.parametrize("policy", ["Allow", "Forbid", "Replace"])
@pytest.mark.parametrize("schedule", ["* * * * *", "@every 45s"])
def test_no_crash_runs_a_slot_twice_although_finished_jobs_go_at_once(policy, schedule):
    world, chance = World(schedule=schedule, concurrencyPolicy=policy), random.Random(0)
    for _ in range(400):
        world.now += chance.choice([0, 1, 20, 70])
        world.reconcile(crash=chance.random() < 0.6)
        assert policy == "Allow" or len(plan.unfinished(world.jobs.values())) <= 1
        for minute, job in list(world.jobs.items()):
            if job.status.state.phase not in FINISHED and chance.random() < 0.5:
                world.enter(minute, "Completed")
            job = world.jobs[minute]
            if job.status.state.phase in FINISHED and world.cron_job.has_recorded_end(job):
                del world.jobs[minute]  # As its TTL would.
    assert len(world.made) == len(set(world.made)) > 50
