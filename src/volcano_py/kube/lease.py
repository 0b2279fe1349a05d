"""Leader election on a Kubernetes Lease.

No two clocks are compared. A standby takes over once it has seen the Lease stand still for its
whole duration. The leader stops writing two thirds of that duration after it sent its last good
renewal, which leaves the last third for the writes on their way.
"""

import asyncio
import contextlib
import logging
import math
import secrets
import socket
import time
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from http import HTTPStatus

from volcano_py.api.base import Json, Object
from volcano_py.api.kinds import Kind
from volcano_py.errors import UserError
from volcano_py.kube.client import JSON_PATCH, ApiError, Client

LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases", Object)

_POLL_SECONDS = 0.1
_TRUSTED_PART = 2 / 3
_RENEWALS_PER_TERM = 5
# Unlike the monotonic clock, this one also runs while the machine is suspended.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

log = logging.getLogger(__name__)


def _now() -> float:
    return time.clock_gettime(_CLOCK)


class Lease:
    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        seconds: int,
        labels: Mapping[str, str] = {},
    ) -> None:
        self._client = client
        self._metadata = {"namespace": namespace, "name": name, "labels": dict(labels)}
        self._name = f"{namespace}/{name}"
        self._path = LEASE.path_of(self._name)
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._seconds = seconds
        self._term = _TRUSTED_PART * seconds
        self._trusted_until = -math.inf
        self.acquired = False

    @property
    def held(self) -> bool:
        return _now() < self._trusted_until

    async def acquire(self, *, wait: bool = True) -> bool:
        """Without `wait`, give up if another holds it."""
        seen: Json | None = None
        free_at = 0.0
        while True:
            stored = None
            try:
                async with asyncio.timeout(self._term / 2):
                    stored = await self._client.find(self._path)
                    if stored and not wait and self._patience(stored):
                        return False
                    # A deleted Lease keeps its deadline: its holder may not know yet.
                    if stored and stored != seen:
                        self._announce(stored, seen)
                        seen, free_at = stored, _now() + self._patience(stored)
                    if _now() >= free_at:
                        await self._take(stored)
                        return True
            except TimeoutError:
                log.warning("no answer about the Lease %s", self._name)
            except ApiError as error:
                # Another took it first, or the sharding controller deleted it once it had ended.
                deleted = error.status == HTTPStatus.NOT_FOUND and stored is not None
                if not (error.transient or error.status == HTTPStatus.CONFLICT or deleted):
                    raise UserError(f"cannot use the Lease {self._name}: {error}") from error
            await asyncio.sleep(_POLL_SECONDS)

    async def keep(self) -> None:
        """Renew for ever. Raises once the Lease can no longer be relied on."""
        interval = self._term / _RENEWALS_PER_TERM
        pause, cause = interval, "this process was paused"
        while True:
            await asyncio.sleep(pause)
            if (left := self._trusted_until - (sent := _now())) <= 0:
                break
            try:
                async with asyncio.timeout(min(left, 2 * interval)):
                    await self._amend("renewTime", micro_time())
            except TimeoutError:
                pause, cause = 0, "the API server did not answer in time"
            except ApiError as error:
                pause, cause = _POLL_SECONDS, str(error)
                if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_ENTITY):
                    cause = "it was deleted or taken over"
                    break
            else:
                pause, cause = interval, "this process was paused"
                if not self.held:
                    break
                self._trusted_until = sent + self._term
        self._trusted_until = -math.inf
        raise UserError(f"lost the Lease {self._name}: {cause}")

    async def release(self) -> None:
        """Let a standby take over at once. If this fails, it waits for the Lease to expire."""
        self._trusted_until = -math.inf
        # A standby tries too, since it may have been stopped just as it took the Lease.
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                await self._amend("holderIdentity", "")
            log.info("released the Lease %s", self._name)

    def _patience(self, stored: Json) -> float:
        if holder(stored) in ("", self._identity):
            return 0
        return float(stored["spec"].get("leaseDurationSeconds") or self._seconds)

    def _announce(self, stored: Json, before: Json | None) -> None:
        if self._patience(stored) and holder(stored) != (before and holder(before)):
            log.info("standing by: %s holds the Lease %s", holder(stored), self._name)

    async def _take(self, stored: Json | None) -> None:
        sent, stamp = _now(), micro_time()
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": self._seconds,
            "acquireTime": stamp,
            "renewTime": stamp,
            "leaseTransitions": stored["spec"].get("leaseTransitions", 0) + 1 if stored else 0,
        }
        if stored:
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            await self._client.patch(self._path, {"metadata": version, "spec": spec})
        else:
            await self._client.create(LEASE, {"metadata": self._metadata, "spec": spec})
        self.acquired, self._trusted_until = True, sent + self._term
        log.info("acquired the Lease %s", self._name)

    async def _amend(self, field: str, value: str) -> None:
        """Needs no version, so a renewal whose answer was lost does not spoil the next."""
        patch = [
            {"op": "test", "path": "/spec/holderIdentity", "value": self._identity},
            {"op": "replace", "path": f"/spec/{field}", "value": value},
        ]
        await self._client.patch(self._path, patch, JSON_PATCH)


def may_write(leases: Collection[Lease]) -> bool:
    """Whether a process leads in some role, and still does in each that it has begun."""
    states = [lease.held for lease in leases if lease.acquired]
    return bool(states) and all(states)


def holder(stored: Json) -> str:
    return str(stored["spec"].get("holderIdentity") or "")


def micro_time() -> str:
    """Now, as Kubernetes' MicroTime."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


async def readable_leases(client: Client) -> list[Json]:
    """Empty for a user who may not list them. The nodes' thousands are left out."""
    try:
        return await client.items(LEASE, fieldSelector="metadata.namespace!=kube-node-lease")
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return []
