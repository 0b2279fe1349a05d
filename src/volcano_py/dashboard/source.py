"""The dashboard's copy of the cluster, which all viewers share."""

import asyncio
import time
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from volcano_py.api.base import Object
from volcano_py.api.devices import RESOURCE_CLAIM_TEMPLATE
from volcano_py.api.job import JOB, Job
from volcano_py.api.keys import GROUP_NAME
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.pod import POD, PodObject
from volcano_py.cluster.cache import Cluster
from volcano_py.dashboard.owners import BATCH_JOB, Owner, owner_of
from volcano_py.errors import UserError
from volcano_py.explanation.rehearsal import MAX_PODS_PLAYED
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.watches import Watches
from volcano_py.simulation.snapshot import Snapshot

_HEARTBEAT_SECONDS = 2
_PATIENCE_SECONDS = 5
_SETTINGS_SECONDS = 30

ReadSettings = Callable[[], Awaitable[Snapshot]]
"""Gives the scheduler's config and feature gates, as a snapshot with no objects."""


@dataclass(frozen=True)
class _CachedSnapshot(Snapshot):
    """A snapshot whose cache is filled already, so that no object is read a second time."""

    cache: Cluster | None = None

    def cluster(self) -> Cluster:
        assert self.cache
        return self.cache


class WatchedCluster:
    """The scheduler's cache, on which no session ever runs, and the objects that a dry run reads.

    Pods that have a node are most of a cluster, so their objects are kept compressed.
    """

    def __init__(self, settings: Snapshot, name: str, client: Client | None = None) -> None:
        """With no client, `settings` is a whole snapshot, and nothing ever changes."""
        self.settings = replace(settings, objects=())
        self.name, self.client = name, client
        self.cluster = Cluster(settings.scheduler_names, settings.feature_gates)
        self.settings.configure(self.cluster)
        self.objects: dict[tuple[Kind[Any], str], Object] = {}
        self._packed_pods: dict[str, bytes] = {}
        self.owners: dict[str, Owner] = {}
        """The Jobs, by kind and key. A suspended one has no gang, and is known only from here."""
        self.revision = 0
        self.synced = client is None
        self.trouble: str | None = None
        """Why the copy may be out of date."""
        for change in settings.objects:
            try:
                self.apply(change)
            except ValueError as error:  # Only the API server has checked a core kind's amounts.
                raise UserError(f"{change.kind.name} {change.key}: {error}") from error

    @property
    def now(self) -> float:
        return time.time() if self.client else self.settings.taken

    def owner(self, uid: str) -> Owner | None:
        return next((owner for owner in self.owners.values() if owner.uid == uid), None)

    def snapshot(self) -> Snapshot:
        """For a child process only: in a large cluster, a session on it changes this very cache.

        A rehearsal of a smaller one also plays the future through, on caches that it fills anew.
        """
        settings, now = self.settings, self.now
        self.cluster.settle(now)
        objects = [Change(kind, key, seen) for (kind, key), seen in self.objects.items()]
        names, gates = settings.scheduler_names, settings.feature_gates
        if len(self.cluster.pods) > MAX_PODS_PLAYED:
            # No object says how long a gang has been idle, so `explain` counts from now as well.
            for gang in self.cluster.gangs:
                gang.admission.restart_idle_time(now)
            return _CachedSnapshot(now, objects, settings.config_text, names, gates, self.cluster)
        for key, packed in self._packed_pods.items():
            objects.append(Change(POD, key, PodObject.model_validate_json(zlib.decompress(packed))))
        return replace(settings, taken=now, objects=objects)

    def watch(self, client: Client) -> Watches:
        watches = Watches(client)
        for kind in (*self.cluster.handlers, RESOURCE_CLAIM_TEMPLATE):
            watches.subscribe(kind, self.apply)
        watches.subscribe(JOB, self._apply_job)
        watches.subscribe(BATCH_JOB, self._apply_job)
        return watches

    async def follow(self, client: Client, watches: Watches, read_settings: ReadSettings) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watches.run())
            tasks.create_task(self._check_connection(client, watches))
            tasks.create_task(self._follow_settings(read_settings))
            await watches.synced()
            await self._keep_settled()

    async def _keep_settled(self) -> None:
        """Also while nobody looks, since settling is what lets deleted gangs go."""
        while True:
            self.cluster.settle(self.now)
            self.cluster.faults.unreported.clear()  # The scheduler reports them.
            self.synced = True
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def _check_connection(self, client: Client, watches: Watches) -> None:
        """A watch is silent both when nothing happens and when its server has gone."""
        while True:
            try:
                await asyncio.wait_for(client.get("/version"), _PATIENCE_SECONDS)
                stuck = watches.stuck()
                self.trouble = f"there is no news of {stuck[0]}" if stuck else None
            except TimeoutError:
                self.trouble = "the API server does not answer"
            except ApiError as error:
                self.trouble = str(error)
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def _follow_settings(self, read_settings: ReadSettings) -> None:
        while True:
            await asyncio.sleep(_SETTINGS_SECONDS)
            try:
                text = (await read_settings()).config_text
            except UserError:  # Like the scheduler, keep the last config that worked.
                continue
            if text != self.settings.config_text:
                self.settings = replace(self.settings, config_text=text)
                self.settings.configure(self.cluster)
                self.revision += 1

    def apply(self, change: Change[Any]) -> None:
        self.revision += 1
        if change.kind in self.cluster.handlers:
            self.cluster.apply(change)
        kind, key, seen = change.kind, change.key, change.object
        self.objects.pop((kind, key), None)
        if kind is POD:
            self._packed_pods.pop(key, None)
        if seen and self._is_always_read(seen):
            self.objects[kind, key] = seen
        elif seen and key in self.cluster.pods:
            text = seen.model_dump_json(by_alias=True, exclude_unset=True, exclude_none=True)
            self._packed_pods[key] = zlib.compress(text.encode(), level=1)

    def _is_always_read(self, seen: Object) -> bool:
        """Of the pods, those that a rehearsal may bind, and those that name the wrong scheduler."""
        if not isinstance(seen, PodObject):
            return True
        if seen.spec.scheduler_name in self.cluster.scheduler_names:
            return not seen.spec.node_name
        return GROUP_NAME in seen.metadata.annotations

    def _apply_job(self, change: Change[Any]) -> None:
        self.revision += 1
        identity, seen = f"{change.kind}/{change.key}", change.object
        self.owners.pop(identity, None)
        if seen and (owner := owner_of(seen, self.cluster.scheduler_names)):
            self.owners[identity] = owner
        # What-if makes the pods of a Job that a change would admit, and needs its templates.
        if isinstance(seen, Job) and seen.status.state.phase == "Pending":
            self.objects[JOB, change.key] = seen
        else:
            self.objects.pop((change.kind, change.key), None)
