"""Keeps a mirror current, for as long as the process lives."""

import asyncio
import contextlib
import logging
import time
from http import HTTPStatus
from typing import Generic

from pydantic import BaseModel, ValidationError

from volcano_py import metrics
from volcano_py.api.base import Json
from volcano_py.api.kinds import Kind, T
from volcano_py.errors import UserError
from volcano_py.kube.client import PAGE_SIZE, ApiError, Client
from volcano_py.kube.decoding import decode
from volcano_py.kube.discovery import list_page
from volcano_py.kube.mirror import Mirror

_FIRST_BACKOFF_SECONDS = 0.2
_MAX_BACKOFF_SECONDS = 3.0
_QUIET_SECONDS = 0.15
_SHORTEST_WATCH_SECONDS = 0.5

log = logging.getLogger(__name__)


class _Event(BaseModel, Generic[T]):
    type: str
    object: T


class Informer(Generic[T]):
    """Lists, then watches. It spends a thirtieth of the CPU per event that kopf does."""

    def __init__(self, kind: Kind[T], client: Client, timeout: int) -> None:
        self.kind = kind
        self.mirror = Mirror(kind, client)
        self.synced = asyncio.Event()
        self.first_version = 0
        """That of the first list. Nothing that was deleted before it has been seen."""
        self._client = client
        self._timeout = timeout
        self._event_model: type[_Event[T]] = _Event[kind.model]  # type: ignore[name-defined]
        self._version = ""
        self._heard = time.monotonic()
        self._errors = metrics.WATCH_ERRORS.labels(str(kind))

    @property
    def version(self) -> int:
        """How far the watch has got."""
        return int(self._version or 0)

    @property
    def stuck(self) -> bool:
        """A working watch ends every `timeout` seconds, and that counts as hearing from it."""
        return self.synced.is_set() and time.monotonic() - self._heard > 4 * self._timeout

    async def check(self) -> None:
        """Raise a UserError if the kind is missing or forbidden, which no retry would cure."""
        try:
            await list_page(self._client, self.kind, "", {"limit": "1"})
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND and not self.kind.optional:
                raise UserError(
                    f"the cluster has no {self.kind}; install the CRDs with "
                    "`volcano-py crds | kubectl apply --server-side -f -`"
                ) from error
            if error.status == HTTPStatus.FORBIDDEN:
                raise ApiError(error.status, f"missing permission: {error}") from error

    async def catch_up(self) -> None:
        """A watch can lag without a sign, but a list is consistent."""
        began = time.monotonic()
        while True:
            try:
                by_watch = len(self.mirror) > PAGE_SIZE and await self._watch_reaches_the_present()
                if not by_watch:
                    await self.mirror.relist()
                means, seconds = "watch" if by_watch else "list", time.monotonic() - began
                log.debug("caught up with %s by %s in %.2f s", self.kind, means, seconds)
                return
            except ApiError as error:
                if error.status == HTTPStatus.NOT_FOUND and self.kind.optional:
                    return
                log.warning("list of %s failed and will be retried: %s", self.kind, error)
                await asyncio.sleep(error.retry_after or 1)

    async def run(self) -> None:
        backoff = _FIRST_BACKOFF_SECONDS
        while True:
            try:
                if not self._version:
                    await self._list()
                await self._follow()
                backoff = _FIRST_BACKOFF_SECONDS
            except ApiError as error:
                if error.status == HTTPStatus.NOT_FOUND and self.kind.optional:
                    self.mirror.clear()
                    self._version = ""
                    self._mark_synced()
                    await asyncio.sleep(self._timeout)
                    continue
                self._on_failure(error)
                await asyncio.sleep(max(backoff, error.retry_after))
                backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)

    async def _watch_reaches_the_present(self) -> bool:
        """Events come in order, so one as new as a consistent list shows that none is missing.

        That spares a busy kind its long list. False once the watch is quiet, which shows nothing.
        """
        reached = self.version
        page = await self._client.get(self.kind.path(), limit="1")
        present = int(page["metadata"]["resourceVersion"])
        if present < reached:  # etcd was restored from a backup.
            return False
        advanced_at = time.monotonic()
        while (version := self.version) < present:
            if version > reached:
                reached, advanced_at = version, time.monotonic()
            elif time.monotonic() - advanced_at > _QUIET_SECONDS:
                return False
            await asyncio.sleep(_QUIET_SECONDS / 10)
        return True

    def _on_failure(self, error: ApiError) -> None:
        # A 504 says that our version is ahead of the server's, which waiting may never cure.
        if error.status in (HTTPStatus.GONE, HTTPStatus.NOT_FOUND, HTTPStatus.GATEWAY_TIMEOUT):
            self._version = ""
        if error.status != HTTPStatus.GONE:
            self._errors.inc()
            log.warning("watch of %s failed and will resume: %s", self.kind, error)

    def _mark_synced(self) -> None:
        self._heard = time.monotonic()
        self.synced.set()

    async def _list(self) -> None:
        # A list that works does not show that watching does, so only the first one counts.
        self._version = str(await self.mirror.relist())
        if not self.synced.is_set():
            self.first_version = self.version
            self._mark_synced()

    async def _follow(self) -> None:
        params = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(self._timeout),
        }
        # The server ends the watch on time. If it does not, the connection is dead.
        stream = self._client.stream(self.kind.path(), params, 1.25 * self._timeout + 1)
        began, version = time.monotonic(), self._version
        async with contextlib.aclosing(stream):
            async for lines in stream:
                for line in lines:
                    self._take(line)
                self._heard = time.monotonic()
        # As a server that shuts down ends it. To ask again without a pause would be a hot loop.
        if self._version == version and time.monotonic() - began < _SHORTEST_WATCH_SECONDS:
            raise ApiError(0, "it ended at once")
        self._heard = time.monotonic()

    def _take(self, line: bytes) -> None:
        with contextlib.suppress(ValidationError):
            event = self._event_model.model_validate_json(line)
            if event.type in ("ADDED", "MODIFIED", "DELETED"):
                self.mirror.observe(event.object, deleted=event.type == "DELETED")
                self._version = event.object.metadata.resource_version
                return
        try:
            raw = decode(line)
            type_, seen = raw["type"], raw["object"]
            if type_ == "ERROR":
                raise ApiError(seen.get("code", 500), seen.get("message", ""))
            version = str(int(seen["metadata"]["resourceVersion"]))
        except (ValueError, LookupError, TypeError) as error:
            raise ApiError(0, f"unreadable watch event: {line[:80]!r}") from error
        if type_ != "BOOKMARK":
            self.mirror.observe_raw(seen, deleted=type_ == "DELETED")
        self._version = version


class RelayedInformer(Informer[T]):
    """Is handed its watch events by kopf, which reports no first sync and can lose deletions.

    Lists supply both: one at the start, one whenever kopf lists again, and one on a timer.
    """

    def __init__(self, kind: Kind[T], client: Client, timeout: int) -> None:
        super().__init__(kind, client, timeout)
        self._relisted = asyncio.Event()

    def relay(self, event_type: str | None, raw: Json) -> None:
        if event_type is None:
            self._relisted.set()
        self.mirror.observe_raw(raw, deleted=event_type == "DELETED")

    async def _follow(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._relisted.wait(), self._timeout)
            await asyncio.sleep(1)  # One list for all the events of kopf's.
        self._relisted.clear()
        await self.mirror.relist()
        self._heard = time.monotonic()
