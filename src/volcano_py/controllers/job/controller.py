"""The Job controller: observe, store the next status, then do what that status calls for."""

import logging
import time
from dataclasses import dataclass, field
from http import HTTPStatus

from volcano_py.api.base import Json, object_key
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.command import Command
from volcano_py.api.job import JOB, Job
from volcano_py.api.job_status import ACTIVE, FINISHED, JobStatus
from volcano_py.api.podgroup import POD_GROUP, PodGroup
from volcano_py.controllers.base import Controller
from volcano_py.controllers.job import work
from volcano_py.controllers.job.admission import own_problems, template_problems
from volcano_py.controllers.job.collected import collected_patch
from volcano_py.controllers.job.commands import Commands
from volcano_py.controllers.job.events import announce, count_end, forget_ends, subject_of
from volcano_py.controllers.job.group import build_group, group_name
from volcano_py.controllers.job.lifecycle import advance, expiry
from volcano_py.controllers.job.minimums import min_available_patch
from volcano_py.controllers.job.observed import Observed, Obstacle, current_pods, recorded_slots
from volcano_py.controllers.job.owners import owner_needs
from volcano_py.controllers.job.plugins import skipped_arguments
from volcano_py.controllers.job.pod_index import PodIndex, owning_job
from volcano_py.controllers.job.quota import Pause, QuotaRetries, exceeded_quota
from volcano_py.controllers.job.requests import (
    Blocked,
    Requests,
    refusal_as,
    unchanged,
)
from volcano_py.controllers.queue.admission import QueueRules
from volcano_py.kube.client import JSON_PATCH, ApiError
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.kube.watches import Store

_GATHER_SECONDS = 0.05  # Pods of a gang change together, and one status write can tell of all.
_GATHER_SECONDS_PER_POD = 0.0002  # A look at a Job costs in step with its size, so take fewer.
_PODS_PER_TURN = 500  # Between turns a large Job answers Commands and lets other Jobs in.
_FIRST_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 5.0
_OWNER_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass
class _Notes:
    """What saves requests. Losing it changes no outcome."""

    job: Job
    """The newest that we know: our own write can be ahead of the watch."""
    checked: tuple[int, dict[str, str], dict[str, str]] | None = None
    """The generation, labels and annotations that `problems` and `group` follow from."""
    problems: str = ""
    group: Json | None = None
    equipped: tuple[int, int] | None = None
    """The generation and version for which claims and plugin objects were last put right."""
    stripped_version: int | None = None
    minimum_refused: int | None = None
    """The generation at which the API server refused to have minAvailable filled in."""
    obstacle: Obstacle | None = None
    retry_seconds: float = _FIRST_RETRY_SECONDS
    quota_pause: Pause = field(default_factory=Pause)


class JobController(Controller):
    name = "job"
    workers = 8

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        watches = context.watches
        self._notes: dict[str, _Notes] = {}
        self._jobs = Store(watches, JOB, self._on_job)
        self._groups = Store(watches, POD_GROUP, self._on_group, _is_of_a_job)
        self._commands = Commands(context, self.queue.add)
        self._priority_classes = Store(watches, PRIORITY_CLASS)
        self._queue_rules = QueueRules(context)
        self._pod_index = PodIndex(watches, self._gather, self._go_on)
        self._requests = Requests(context.client, self._pod_index)
        self._quota_retries = QuotaRetries(context.client, self._requests)

    def exists(self, key: str) -> bool:
        return key in self._jobs or self._commands.wait_for(key)

    def subject(self, key: str) -> InvolvedObject | None:
        return subject_of(self._jobs[key]) if key in self._jobs else None

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        # Answering the echo of a status write at once would lead to the next, without a pause.
        same_spec = old and new and old.metadata.generation == new.metadata.generation
        for job in filter(None, (old, new)):
            (self._gather if same_spec else self.queue.add)(job.metadata.key)
        if old and not (new and new.metadata.uid == old.metadata.uid):
            forget_ends(old)

    def _on_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        same_phase = old and new and old.status.phase == new.status.phase
        for group in filter(None, (old, new)):
            if owner := group.metadata.controller:
                key = object_key(group.metadata.namespace, owner.name)
                (self._gather if same_phase else self.queue.add)(key)

    def _gather(self, key: str) -> None:
        size = len(self._pod_index.members(key))
        self.queue.add_after(key, _GATHER_SECONDS + size * _GATHER_SECONDS_PER_POD)

    def _go_on(self, key: str) -> None:
        self.queue.add_after(key, _GATHER_SECONDS)

    async def reconcile(self, key: str) -> None:
        lags = self._pod_index.lags(key)
        notes = self._notes_on(key)
        command = await self._commands.next_for(key, notes.job if notes else None)
        if notes is None or notes.job.metadata.deletion_timestamp:
            return
        if lags:
            self.queue.add_after(key, 1)
            return
        await self._publish_minimum(notes)
        seen = self._observe(notes, command)
        now = time.time()
        step = advance(notes.job, seen, now)
        if not await self._store(notes, step.status, command):
            return
        self._pod_index.follow_departures(key, keep=recorded_slots(notes.job))
        if step.wake_at is not None:
            self.queue.add_after(key, step.wake_at - now)
        if (expires := expiry(notes.job)) is not None and expires <= now:
            if not await owner_needs(self.context.client, notes.job):
                await self.context.client.delete(JOB.path_of(key), notes.job.metadata.uid)
                return
            self.queue.add_after(key, _OWNER_RETRY_SECONDS)
        obstacle = None
        try:
            await self._work(notes, seen)
            notes.retry_seconds = _FIRST_RETRY_SECONDS
        except Blocked as blocked:
            obstacle = blocked.obstacle
            self.queue.add_after(key, notes.retry_seconds)
            notes.retry_seconds = min(2 * notes.retry_seconds, _MAX_RETRY_SECONDS)
        if obstacle != notes.obstacle:
            notes.obstacle = obstacle
            self.queue.add_after(key, _GATHER_SECONDS)
            # In the other phases, the status is taken up by the cause of the stop.
            if obstacle and notes.job.status.state.phase not in ACTIVE:
                self.context.events.warning(subject_of(notes.job), *obstacle)

    async def _publish_minimum(self, notes: _Notes) -> None:
        """Only clients need the number, so the Job runs even if someone's webhook refuses it."""
        job, spec = notes.job, min_available_patch(notes.job.spec)
        finished = job.status.state.phase in FINISHED
        if not spec or finished or notes.minimum_refused == job.metadata.generation:
            return
        patch = {"metadata": {"resourceVersion": job.metadata.resource_version}, "spec": spec}
        try:
            stored = await self.context.client.patch(JOB.path_of(job.metadata.key), patch)
            notes.job = Job.model_validate(stored)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                log.warning("cannot set minAvailable of Job %s: %s", job.metadata.key, error)
                notes.minimum_refused = None if error.transient else job.metadata.generation

    def _notes_on(self, key: str) -> _Notes | None:
        job, notes = self._jobs.get(key), self._notes.pop(key, None)
        if job is None:
            self._pod_index.forget_departures(key)
            return None
        if notes is None or notes.job.metadata.uid != job.metadata.uid:
            notes = _Notes(job)
        elif int(job.metadata.resource_version) > int(notes.job.metadata.resource_version):
            notes.job = job
        self._notes[key] = notes
        return notes

    def _observe(self, notes: _Notes, command: Command | None) -> Observed:
        metadata = notes.job.metadata
        members, departed = (
            self._pod_index.members(metadata.key),
            self._pod_index.departed(metadata.key),
        )
        names = (group_name(notes.job), metadata.name)  # Old Volcano releases used the second.
        groups = filter(None, (self._groups.get(object_key(metadata.namespace, n)) for n in names))
        ours = (g for g in groups if (o := g.metadata.controller) and o.uid == metadata.uid)
        return Observed(
            pods={pod.slot: pod for pod in members if pod.job_uid == metadata.uid},
            departed={pod.slot: pod for pod in departed if pod.job_uid == metadata.uid},
            held_by_namesake={pod.slot: pod for pod in members if pod.job_uid != metadata.uid},
            group=next(ours, None),
            command=command,
            plugin_objects_removed=notes.stripped_version == notes.job.status.version,
            obstacle=notes.obstacle,
            over_quota=exceeded_quota(notes.obstacle) is not None,
        )

    async def _store(self, notes: _Notes, status: JobStatus, command: Command | None) -> bool:
        """False if the Job has moved on, so that the decision is void."""
        job = notes.job
        if (value := _wire(status)) == _wire(job.status):
            return True
        patch = [unchanged(job), {"op": "add", "path": "/status", "value": value}]
        try:
            path = JOB.path_of(job.metadata.key, "status")
            notes.job = Job.model_validate(await self.context.client.patch(path, patch, JSON_PATCH))
        except ApiError as error:
            if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                await self._read_again(notes)
                return False
            if not error.transient:
                self.context.events.warning(subject_of(job), "JobStatusError", str(error))
            raise
        announce(self.context.events, job, status, command)
        if status.state.phase != job.status.state.phase:
            count_end(notes.job)
            self.queue.add(job.metadata.key)
        return True

    async def _read_again(self, notes: _Notes) -> None:
        """The watch will not do: once etcd is restored, the highest version is the wrong one."""
        key, uid = notes.job.metadata.key, notes.job.metadata.uid
        live = await self.context.client.find(JOB.path_of(key))
        if live and live["metadata"]["uid"] == uid:
            notes.job = Job.model_validate(live)
            self.queue.add(key)

    async def _work(self, notes: _Notes, seen: Observed) -> None:
        job, requests = notes.job, self._requests
        await requests.delete_pods(job, work.doomed_pods(job, seen)[:_PODS_PER_TURN])
        if not work.holds_resources(job):
            await self._release(notes, seen.group)
            return
        group = await self._checked_group(notes, started=seen.group is not None)
        if seen.group is None:
            refusal = await self._queue_rules.problem(job.metadata.namespace, job.spec.queue_name)
            if refusal:
                raise Blocked("PodGroupPending", refusal)
        vacant = work.vacancies(job, seen)
        if any(vacant) or notes.equipped != (job.metadata.generation, job.status.version):
            await requests.keep_claims(job)
            await requests.keep_companions(job)
            notes.equipped = job.metadata.generation, job.status.version
        await requests.keep_group(group, seen.group)
        if seen.group:
            if patch := collected_patch(job, seen, seen.group):
                await requests.patch_group(seen.group, patch)
            await self._fill(notes, seen, vacant, seen.group.metadata.name)

    async def _fill(
        self, notes: _Notes, seen: Observed, vacant: work.Vacancies, group: str
    ) -> None:
        job, refusal = notes.job, seen.obstacle
        if refusal and work.must_yield_quota(job, seen, current_pods(job, seen)):
            unbound_and_leaving = any(p.terminating and not p.node for p in seen.pods.values())
            if unbound_and_leaving or work.doomed_pods(job, seen):
                raise Blocked(*refusal)  # It is still giving its pods back.
            pause = notes.quota_pause
            await self._quota_retries.create_minimum(job, vacant.minimum, group, refusal, pause)
            notes.quota_pause = Pause()
            return
        minimum = vacant.minimum[:_PODS_PER_TURN]
        for slots in filter(None, (minimum, vacant.surplus[: _PODS_PER_TURN - len(minimum)])):
            await self._requests.create_pods(job, slots, group)

    async def _checked_group(self, notes: _Notes, *, started: bool) -> Json:
        """The PodGroup that the Job should have, unless the Job is invalid."""
        job = notes.job
        given = job.metadata.generation, job.metadata.labels, job.metadata.annotations
        if notes.checked != given:
            problems = own_problems(job)
            if not problems and not started:
                problems = await template_problems(self.context.client, job, job.spec.tasks)
            if not (problems or notes.group) and (skipped := skipped_arguments(job)):
                self.context.events.warning(subject_of(job), "UnknownArgument", "; ".join(skipped))
            notes.problems = "; ".join(problems)
            notes.group = None if problems else build_group(job, self._priority_of)
            notes.checked = given
        if notes.group is None:
            raise Blocked("InvalidSpec", notes.problems)
        return notes.group

    async def _release(self, notes: _Notes, group: PodGroup | None) -> None:
        job = notes.job
        if any(name.startswith(work.PLUGIN_PREFIX) for name in job.status.controlled_resources):
            await self._requests.delete_companions(job)
            notes.stripped_version = job.status.version
            self.queue.add(job.metadata.key)
        if group:
            with refusal_as("PodGroupError"):
                path = POD_GROUP.path_of(group.metadata.key)
                await self.context.client.delete(path, group.metadata.uid)

    def _priority_of(self, class_name: str) -> int:
        found = self._priority_classes.get(class_name)
        return found.value if found else 0


def _is_of_a_job(group: PodGroup) -> bool:
    return owning_job(group.metadata) is not None


def _wire(status: JobStatus) -> Json:
    return status.model_dump(mode="json", by_alias=True, exclude_none=True)
