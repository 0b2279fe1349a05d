"""What the controllers of CronJobs and JobFlows share. Both kinds own Jobs.

An owner creates a Job and then notes it in its status. Two rules keep a crash between these
requests from running the Job twice: its name is fixed in advance, and its TTL waits until the
owner has recorded its end.
"""

import time
from abc import abstractmethod
from collections.abc import Collection
from http import HTTPStatus
from typing import Any, Generic

from volcano_py.api.base import Json, Model, Object, object_key
from volcano_py.api.cronjob import CRON_JOB
from volcano_py.api.job import JOB, Job
from volcano_py.api.jobflow import JOB_FLOW
from volcano_py.api.kinds import Kind, T
from volcano_py.controllers.base import Controller
from volcano_py.controllers.job.requests import Blocked, refusal_as, unchanged
from volcano_py.kube.client import JSON_PATCH, ApiError, Client
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.kube.watches import Store

RETRY_SECONDS = 10.0
"""How long an owner waits after the API server has refused its Job."""
_OWNER_KINDS: tuple[Kind[Any], ...] = (CRON_JOB, JOB_FLOW)
_GATHER_SECONDS = 2.0  # A Job's counts change with each of its pods, and are in no hurry.


class JobOwnerController(Controller, Generic[T]):
    """Reads the owner afresh for each decision, since a stale status would start a Job again."""

    owner_kind: Kind[T]

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.owners = Store(context.watches, self.owner_kind, self._on_owner)
        self._jobs: dict[str, dict[str, Job]] = {}
        """By the owner's UID, and then by name."""
        Store(context.watches, JOB, self._on_job, self._has_owner)

    @abstractmethod
    async def advance(self, owner: T, now: float) -> None:
        """Start what is due, store the status, and delete the Jobs that are not kept."""

    async def reconcile(self, key: str) -> None:
        if key in self.owners and (owner := await _read(self.context.client, self.owner_kind, key)):
            await self.advance(owner, time.time())

    def exists(self, key: str) -> bool:
        return key in self.owners

    def subject(self, key: str) -> InvolvedObject | None:
        return self.involved(self.owners[key]) if key in self.owners else None

    def involved(self, owner: T) -> InvolvedObject:
        return InvolvedObject(self.owner_kind, owner.metadata.key, owner.metadata.uid)

    def _has_owner(self, job: Job) -> bool:
        return _is_controlled_by(job, self.owner_kind)

    def _on_owner(self, old: T | None, new: T | None) -> None:
        for owner in filter(None, (old, new)):
            self.queue.add(owner.metadata.key)

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        same_phase = old and new and old.status.state.phase == new.status.state.phase
        for job in filter(None, (old, new)):
            owner = job.metadata.controller
            assert owner
            jobs = self._jobs.setdefault(owner.uid, {})
            if job is new:
                jobs[job.metadata.name] = job
            else:
                del jobs[job.metadata.name]
            if not jobs:
                del self._jobs[owner.uid]
            key = object_key(job.metadata.namespace, owner.name)
            if same_phase:
                self.queue.add_after(key, _GATHER_SECONDS)
            else:
                self.queue.add(key)

    def watched_jobs(self, owner: T) -> dict[str, Job]:
        """By name. The watch may lag behind what was just created or deleted."""
        jobs = self._jobs.get(owner.metadata.uid, {})
        return {n: j for n, j in jobs.items() if j.metadata.namespace == owner.metadata.namespace}

    async def confirm(self, owner: T, jobs: dict[str, Job], doubted: Collection[str]) -> None:
        """Put `jobs` right for the names on which the watch and the status disagree."""
        for name in doubted:
            jobs.pop(name, None)
            key = object_key(owner.metadata.namespace, name)
            raw = await self.context.client.look_up(JOB, key)
            if raw and _belongs_to(job := Job.model_validate(raw), owner):
                jobs[name] = job

    async def create_job(self, owner: T, manifest: Json, *, dry_run: bool = False) -> Job:
        """Give the owner's Job of this name, which may be there already. Raises Blocked."""
        client, name = self.context.client, manifest["metadata"]["name"]
        reference = self.owner_kind.as_controller(owner.metadata.name, owner.metadata.uid)
        metadata = manifest["metadata"] | {
            "namespace": owner.metadata.namespace,
            "ownerReferences": [reference | {"blockOwnerDeletion": True}],
        }
        options = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        with refusal_as("FailedCreate"):
            try:
                raw = await client.create(JOB, manifest | {"metadata": metadata}, **options)
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
                return await self._namesake(owner, name)
        if not dry_run:
            message = f"created the Job {name}"
            self.context.events.normal(self.involved(owner), "SuccessfulCreate", message)
        return Job.model_validate(raw)

    async def _namesake(self, owner: T, name: str) -> Job:
        raw = await self.context.client.get(JOB.path(owner.metadata.namespace, name))
        if not _belongs_to(Object.model_validate(raw), owner):
            kind = self.owner_kind.name
            raise Blocked("NameTaken", f"the Job {name} exists, and is not this {kind}'s")
        return Job.model_validate(raw)

    async def delete_job(self, job: Job) -> None:
        await self.context.client.delete(JOB.path_of(job.metadata.key), job.metadata.uid)


async def store_status(client: Client, kind: Kind[T], owner: T, old: Model, new: Model) -> None:
    """Raises a conflict, which brings a retry, if the owner has changed since it was read."""
    if (value := _wire(new)) != _wire(old):
        patch = [unchanged(owner), {"op": "add", "path": "/status", "value": value}]
        await client.patch(kind.path_of(owner.metadata.key, "status"), patch, JSON_PATCH)


async def owner_needs(client: Client, job: Job) -> bool:
    """Whether a CronJob or a JobFlow has yet to record the end of this finished Job."""
    for kind in _OWNER_KINDS:
        if (reference := job.metadata.controller) and _is_controlled_by(job, kind):
            owner = await _read(client, kind, object_key(job.metadata.namespace, reference.name))
            if owner and _belongs_to(job, owner):
                return not owner.has_recorded_end(job)
    return False


async def _read(client: Client, kind: Kind[T], key: str) -> T | None:
    """None also for one that is being deleted."""
    raw = await client.look_up(kind, key)
    live = raw and "deletionTimestamp" not in raw["metadata"]
    return kind.model.model_validate(raw) if live else None


def _is_controlled_by(job: Job, kind: Kind[T]) -> bool:
    owner = job.metadata.controller
    return owner is not None and (owner.api_version, owner.kind) == (kind.api_version, kind.name)


def _belongs_to(job: Object, owner: Object) -> bool:
    reference = job.metadata.controller
    return reference is not None and reference.uid == owner.metadata.uid


def _wire(status: Model) -> Json:
    return status.model_dump(mode="json", by_alias=True, exclude_defaults=True)
