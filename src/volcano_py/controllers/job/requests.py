"""The requests that create and delete what a Job owns. Each is safe to repeat."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from http import HTTPStatus
from typing import TypeVar

from volcano_py import metrics
from volcano_py.api.base import Json, Metadata, Object, object_key
from volcano_py.api.job import JOB, Job
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP, PodGroup
from volcano_py.api.storage import VOLUME_CLAIM
from volcano_py.controllers.job.group import group_patch
from volcano_py.controllers.job.observed import JobPod, Obstacle, Slot
from volcano_py.controllers.job.plugins import load_plugins, plugins_to_remove
from volcano_py.controllers.job.plugins.base import Companion
from volcano_py.controllers.job.pod_index import PodIndex, owning_job
from volcano_py.controllers.job.pods import build_pod, claim_name, owned_metadata
from volcano_py.kube.client import JSON_PATCH, ApiError, Client, ignoring

# Jobs take turns, so that one gang can be bound while the next is created.
_JOBS_AT_ONCE = 2
_POD_WRITES_PER_JOB = 32

_T = TypeVar("_T")


class Blocked(Exception):
    """Work cannot go on for a cause that the Job's owner should hear of."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.obstacle = Obstacle(reason, message)


@contextlib.contextmanager
def refusal_as(reason: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.transient:
            raise
        raise Blocked(reason, str(error)) from error


class Requests:
    """Writes the pods, the PodGroup, the claims and the plugins' objects of Jobs."""

    def __init__(self, client: Client, pod_index: PodIndex) -> None:
        self._client = client
        self._pod_index = pod_index
        self._turn = asyncio.Semaphore(_JOBS_AT_ONCE)

    async def create_pods(self, job: Job, slots: Sequence[Slot], group: str) -> None:
        plugins = load_plugins(job)

        async def create(slot: Slot) -> None:
            pod = build_pod(job, job.spec.tasks_by_name[slot.task], slot.number, group, plugins)
            with self._expecting(job, pod["metadata"]["name"], deletion=False):
                body = {"apiVersion": POD.api_version, "kind": POD.name, **pod}
                await self._client.request("POST", POD.path(job.metadata.namespace), body)
            metrics.POD_CREATION_LATENCY.observe(1000 * max(time.time() - job.metadata.created, 0))

        with refusal_as("FailedCreate"):
            await self._write_all(create, slots)

    async def delete_pods(self, job: Job, pods: Sequence[JobPod]) -> None:
        async def delete(pod: JobPod) -> None:
            # One that has left since the decision would never show the event that we wait for.
            if self._pod_index.stands(object_key(job.metadata.namespace, pod.name), pod.uid):
                with self._expecting(job, pod.name, deletion=True):
                    await self._client.delete(POD.path(job.metadata.namespace, pod.name), pod.uid)

        with refusal_as("FailedDelete"):
            await self._write_all(delete, pods)

    async def _write_all(self, write: Callable[[_T], Awaitable[None]], items: Sequence[_T]) -> None:
        """The first goes alone, so that a Job that is refused costs one request and no turn."""
        waiting = deque(items)
        failures: list[Exception] = []

        async def work() -> None:
            try:
                while waiting and not failures:
                    await write(waiting.popleft())
            except Exception as error:  # The writes in flight must end before anyone hears of it.
                failures.append(error)

        if waiting:
            await write(waiting.popleft())
        if waiting:
            async with self._turn:
                await asyncio.gather(*(work() for _ in range(_POD_WRITES_PER_JOB)))
        if failures:
            raise failures[0]

    @contextlib.contextmanager
    def _expecting(self, job: Job, pod_name: str, *, deletion: bool) -> Iterator[None]:
        keys = job.metadata.key, object_key(job.metadata.namespace, pod_name)
        self._pod_index.expect(*keys, deletion=deletion)
        try:
            yield
        except ApiError:
            self._pod_index.withdraw(*keys)
            raise

    async def keep_group(self, wanted: Json, actual: PodGroup | None) -> None:
        """After a conflict or a deletion, the group's watch event brings the next try."""
        with refusal_as("PodGroupError"), ignoring(HTTPStatus.CONFLICT):
            if actual is None:
                await self._client.create(POD_GROUP, wanted)
            elif patch := group_patch(wanted, actual):
                with ignoring(HTTPStatus.NOT_FOUND):
                    path = POD_GROUP.path_of(actual.metadata.key)
                    await self._client.patch(path, patch, JSON_PATCH)

    async def patch_group(self, group: PodGroup, patch: Json) -> None:
        with refusal_as("PodGroupError"), ignoring(HTTPStatus.NOT_FOUND):
            await self._client.patch(POD_GROUP.path_of(group.metadata.key), patch)

    async def keep_claims(self, job: Job) -> None:
        names = []
        with refusal_as("PVCError"):
            for position, volume in enumerate(job.spec.volumes):
                name = claim_name(job, volume)
                if not await self._client.find(VOLUME_CLAIM.path(job.metadata.namespace, name)):
                    if volume.volume_claim is None:
                        raise Blocked("PVCError", f"the PersistentVolumeClaim {name} is missing")
                    claim = {"metadata": owned_metadata(job, name), "spec": volume.volume_claim}
                    await self._client.create(VOLUME_CLAIM, claim)
                if not volume.volume_claim_name:
                    path = f"/spec/volumes/{position}/volumeClaimName"
                    names.append({"op": "add", "path": path, "value": name})
        if names:
            path = JOB.path_of(job.metadata.key)
            await self._client.patch(path, [unchanged(job), *names], JSON_PATCH)

    async def keep_companions(self, job: Job) -> None:
        with refusal_as("PluginError"):
            for plugin in load_plugins(job):
                for companion in plugin.companions():
                    await self._keep(job, companion)

    async def _keep(self, job: Job, companion: Companion) -> None:
        kind, name, content_from = companion
        path = kind.path(job.metadata.namespace, name)
        stored = await self._client.find(path)
        data = stored.get("data", {}) if stored else {}
        content = await asyncio.to_thread(content_from, data)  # It may have a key to generate.
        if stored is None:
            await self._client.create(kind, {"metadata": owned_metadata(job, name), **content})
            return
        owner = owning_job(Metadata(**stored["metadata"]))
        ours = owner is not None and owner.uid == job.metadata.uid
        # Users may bring their own Service or NetworkPolicy, but we overwrite nobody's data.
        if not ours and (owner or "data" in content):
            whose = "an earlier or another Job" if owner else "someone else"
            raise Blocked("PluginError", f"the {kind.name} {name} belongs to {whose}")
        if content.get("data", data) != data:
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            with ignoring(HTTPStatus.NOT_FOUND):
                await self._client.patch(path, {"metadata": version, **content})

    async def delete_companions(self, job: Job) -> None:
        with refusal_as("PluginError"):
            for plugin in plugins_to_remove(job):
                for kind, name, _ in plugin.companions():
                    path = kind.path(job.metadata.namespace, name)
                    if stored := await self._client.find(path):
                        metadata = Metadata(**stored["metadata"])
                        if (owner := metadata.controller) and owner.uid == job.metadata.uid:
                            await self._client.delete(path, metadata.uid)


def unchanged(seen: Object) -> Json:
    """The step of a JSON patch that makes it a conflict if the object has moved on."""
    version = seen.metadata.resource_version
    return {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
