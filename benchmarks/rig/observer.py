"""Times the arrival of objects, at little cost to the cores that it shares with its subject."""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable
from typing import Self

import aiohttp

from volcano_py.errors import UserError
from volcano_py.sandbox.api import AnyKind, Api
from volcano_py.sandbox.process import Process

STALL_SECONDS = 60

_METADATA_ONLY = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_ADDED = b"\x0a\x05ADDED"  # How the protobuf of such a watch event begins.


class IncompleteRunError(UserError):
    """A run that does not count."""


class Arrivals:
    """Notes when each object comes to match a field selector. It decodes none of them."""

    def __init__(
        self, api: Api, kind: AnyKind, fields: str, labels: str = "", names: str = ""
    ) -> None:
        """With `names`, a pattern that finds an object's name, `by_name` is filled too."""
        self.times: list[float] = []
        self.by_name: dict[str, float] = {}
        self._names = re.compile(names.encode()) if names else None
        self._api = api
        self._url = api.client.credentials.server + api.kind(kind).path()
        self._params = {"watch": "true", "fieldSelector": fields, "labelSelector": labels}

    def __len__(self) -> int:
        return len(self.times)

    def __enter__(self) -> Self:
        self._api.run(self._open())
        return self

    def __exit__(self, *_: object) -> None:
        self._api.run(self._close())

    async def _open(self) -> None:
        self._session = self._api.client.credentials.session()
        self._task = asyncio.create_task(self._follow(await self._watch()))

    async def _close(self) -> None:
        self._task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._task
        await self._session.close()

    async def _watch(self) -> aiohttp.ClientResponse:
        return await self._session.get(
            self._url,
            params=self._params,
            headers={"Accept": _METADATA_ONLY},
            timeout=aiohttp.ClientTimeout(),
            raise_for_status=True,
        )

    async def _follow(self, response: aiohttp.ClientResponse) -> None:
        while True:
            seen = 0
            with contextlib.suppress(asyncio.IncompleteReadError), contextlib.closing(response):
                while True:
                    size = int.from_bytes(await response.content.readexactly(4))
                    event = await response.content.readexactly(size)
                    seen += event.startswith(_ADDED)
                    if self._names and (name := self._names.search(event)):
                        self.by_name.setdefault(name[0].decode(), time.monotonic())
                    if seen > len(self.times):
                        self.times.append(time.monotonic())
            # The server drops a watch that lags. A new one begins with all that exists.
            response = await self._watch()


def wait_for(
    count: Callable[[], int], total: int, what: str, subject: Process, pause: float = 0.05
) -> None:
    """Wait until `count()` reaches `total`, for as long as it grows and the subject lives."""
    best, grew = 0, time.monotonic()
    while (seen := count()) < total:
        subject.check()
        if seen > best:
            best, grew = seen, time.monotonic()
        if time.monotonic() - grew > STALL_SECONDS:
            raise IncompleteRunError(f"only {seen:,} of {total:,} {what} arrived")
        time.sleep(pause)
