"""Writes what kube-scheduler writes on a ResourceClaim, and takes it back."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from itertools import chain
from weakref import WeakValueDictionary

from volcano_py.api.base import Json
from volcano_py.api.devices import FINALIZER, RESOURCE_CLAIM, Consumer, ResourceClaim
from volcano_py.cluster.supplies.devices.claim import Assignment
from volcano_py.cluster.supplies.devices.supply import ClaimWrite
from volcano_py.kube.client import JSON_PATCH, ApiError, Client
from volcano_py.runtime.binding import claim_protobuf
from volcano_py.runtime.binding.commits import Preparer
from volcano_py.runtime.tasks.base import BackgroundTask
from volcano_py.scheduling.scheduler import Scheduler

_ATTEMPTS = 5
_SWEEP_SECONDS = 1


@dataclass
class _Line:
    """The writes to one claim, which would void each other if they went at once."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    unwritten: dict[tuple[Consumer, ...], Assignment] = field(default_factory=dict)


class ClaimPreparer(Preparer[ClaimWrite]):
    """Every write names the version that it builds on, so it overwrites no one else's."""

    handles = ClaimWrite

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._lines: WeakValueDictionary[str, _Line] = WeakValueDictionary()

    async def write(self, planned: ClaimWrite) -> None:
        """Whoever has the turn also writes the pods that wait for the same allocation."""
        line, own = self._line(planned), planned.consumers
        line.unwritten[own] = planned.assignment
        try:
            async with line.turn:
                if own in line.unwritten:
                    same = planned.assignment.same
                    alike = [pods for pods, theirs in line.unwritten.items() if same(theirs)]
                    await self._write(planned._replace(consumers=tuple(chain(*alike))))
                    for pods in alike:
                        line.unwritten.pop(pods, None)
        finally:
            line.unwritten.pop(own, None)

    async def undo(self, planned: ClaimWrite) -> None:
        line = self._line(planned)
        async with line.turn:
            await self._undo(planned)

    def _line(self, planned: ClaimWrite) -> _Line:
        return self._lines.setdefault(planned.claim.metadata.uid, _Line())

    async def _write(self, planned: ClaimWrite) -> None:
        claim: ResourceClaim | None = planned.claim
        for _ in range(_ATTEMPTS):
            if claim is None or claim.metadata.deletion_timestamp:
                raise _lost(planned, "was deleted")
            try:
                return await self._reserve(planned, claim)
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
            claim = await self._read(planned)
        raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, f"{planned.key} keeps changing")

    async def _undo(self, planned: ClaimWrite) -> None:
        for _ in range(_ATTEMPTS):
            try:
                if claim := await self._read(planned):
                    await release(self.client, planned._replace(claim=claim))
                return
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
        raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, f"{planned.key} keeps changing")

    async def _reserve(self, planned: ClaimWrite, claim: ResourceClaim) -> None:
        metadata, allocation = claim.metadata, claim.status.allocation
        version, present = metadata.resource_version, claim.status.reserved_for
        consumers = list(dict.fromkeys((*present, *planned.consumers)))
        if allocation and planned.assignment.same(Assignment.of(allocation)):
            if len(consumers) > len(present):
                await _set_status(self.client, planned.key, version, consumers)
        elif allocation or not planned.ours:
            raise _lost(planned, "no longer has the devices that its pod was placed for")
        else:
            if FINALIZER not in metadata.finalizers:
                finalizers = [*metadata.finalizers, FINALIZER]
                version = await _set_finalizers(self.client, planned.key, version, finalizers)
            # A merge patch would drop the nulls in a driver's parameters.
            values = {
                "/metadata/resourceVersion": version,
                "/status/allocation": planned.assignment.allocation.wire(),
                "/status/reservedFor": [each.wire() for each in consumers],
            }
            steps = [{"op": "add", "path": path, "value": value} for path, value in values.items()]
            await self.client.patch(
                RESOURCE_CLAIM.path_of(planned.key, "status"), steps, JSON_PATCH
            )

    async def _read(self, planned: ClaimWrite) -> ResourceClaim | None:
        seen = await self.client.find(RESOURCE_CLAIM.path_of(planned.key))
        same = seen and seen["metadata"]["uid"] == planned.claim.metadata.uid
        return ResourceClaim.model_validate(seen) if same else None


class ClaimSweeper(BackgroundTask):
    """Frees the devices of pods that wait after all: their bind failed, or a process died."""

    name = "claim sweeper"

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            self.post(self._sweep)

    def _sweep(self, scheduler: Scheduler) -> None:
        scheduler.cluster.settle(time.time())
        for planned in scheduler.cluster.devices.abandoned():
            write = partial(self._release, planned)
            self.context.writer.binds.submit(("release", planned.key), write)

    async def _release(self, planned: ClaimWrite) -> None:
        """Its pods wait for the claim to change, so a refused write must be tried again."""
        try:
            await release(self.context.client, planned)
        except ApiError as error:
            if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from error


async def release(client: Client, planned: ClaimWrite) -> None:
    """Remove its consumers and, if it is ours and none is left, the allocation."""
    claim = planned.claim
    version, present = claim.metadata.resource_version, claim.status.reserved_for
    staying = [each for each in present if each not in planned.consumers]
    ends = planned.ours and not staying
    if len(staying) < len(present):
        ending = {"allocation": None, "devices": None} if ends else {}
        version = await _set_status(client, planned.key, version, staying, **ending)
    elif claim.status.allocation:
        return
    if ends and FINALIZER in claim.metadata.finalizers:
        others = [each for each in claim.metadata.finalizers if each != FINALIZER]
        await _set_finalizers(client, planned.key, version, others)


async def _set_finalizers(client: Client, key: str, version: str, names: list[str]) -> str:
    path, patch = RESOURCE_CLAIM.path_of(key), {"metadata": {"finalizers": names}}
    return await _write(client, path, version, patch, claim_protobuf.finalizers(names))


async def _set_status(
    client: Client, key: str, version: str, consumers: list[Consumer], **others: object
) -> str:
    patch = {"status": {"reservedFor": [each.wire() for each in consumers], **others}}
    change = None if others else claim_protobuf.consumers(consumers)
    return await _write(client, RESOURCE_CLAIM.path_of(key, "status"), version, patch, change)


async def _write(
    client: Client, path: str, version: str, patch: Json, change: claim_protobuf.FieldEdit | None
) -> str:
    """Send the patch or, if that is found invalid, the same `change`. Give the new version."""
    metadata = {**patch.get("metadata", {}), "resourceVersion": version}
    try:
        written = await client.patch(path, patch | {"metadata": metadata})
    except ApiError as error:
        if change is None or error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
            raise
        return await claim_protobuf.rewrite(client, path, version, change)
    return str(written["metadata"]["resourceVersion"])


def _lost(planned: ClaimWrite, what: str) -> ApiError:
    return ApiError(HTTPStatus.GONE, f"ResourceClaim {planned.key} {what}")
