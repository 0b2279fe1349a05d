"""Requests to the API server, with every failure reported as one type."""

import asyncio
import json
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, Self

import aiohttp
from aiohttp.abc import AbstractStreamWriter

from volcano_py.api.base import VALID_NAME, Json
from volcano_py.api.kinds import Kind
from volcano_py.errors import UserError
from volcano_py.kube.credentials import Credentials
from volcano_py.kube.decoding import decode

JSON = "application/json"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
PAGE_SIZE = 500

_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=20)
_THROTTLED_ATTEMPTS = 5
_MAX_RETRY_AFTER_SECONDS = 30
_SERVER_START_SECONDS = 30


class ApiError(UserError):
    """`status` is the HTTP status, or 0 if no answer came and the outcome is unknown."""

    def __init__(self, status: int, message: str, retry_after: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        """The seconds that the server asked us to wait."""

    @property
    def transient(self) -> bool:
        """Whether the same request may work later."""
        return self.status in (0, 401, 408, 429) or self.status >= 500


@contextmanager
def ignoring(status: HTTPStatus) -> Iterator[None]:
    """Pass over one kind of refusal, such as the conflict when an object exists already."""
    try:
        yield
    except ApiError as error:
        if error.status != status:
            raise


class _ForbiddenForNow(ApiError):
    """An API server that has just started forbids everything until it has read its RBAC rules."""

    @property
    def transient(self) -> bool:
        return True


class _LeaderGuard(ConnectionAbortedError):
    """Stops a write before its body is sent, since this process no longer leads."""


class _GuardedBody(aiohttp.BytesPayload):
    """Asks at the last moment, since a process can be paused while it connects."""

    def __init__(self, data: bytes, may_write: Callable[[], bool]) -> None:
        super().__init__(data)
        self._may_write = may_write

    async def write_with_length(
        self, writer: AbstractStreamWriter, content_length: int | None
    ) -> None:
        if not self._may_write():
            raise _LeaderGuard
        await super().write_with_length(writer, content_length)


class Client:
    """Sends requests and streams watches. Every failure is an ApiError."""

    def __init__(
        self, credentials: Credentials, may_write: Callable[[], bool] | None = None
    ) -> None:
        """While `may_write` says no, every write but a dry run fails unsent."""
        self.credentials = credentials
        self._may_write = may_write
        self._unreachable_at = -math.inf
        self._requests = credentials.session()
        # A watch must not inherit a pooled connection that a load balancer has forgotten.
        self._streams = credentials.session(keep_alive=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._requests.close()
        await self._streams.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
        accept: str = "*/*",
    ) -> bytes:
        """Send one request. Only a 429 is retried here, since it alone is known to do nothing."""
        data = None if body is None else self._encoded(body, "dryRun" in (params or ()))
        attempts = _THROTTLED_ATTEMPTS
        while True:
            try:
                async with self._requests.request(
                    method,
                    self.credentials.server + path,
                    data=data,
                    params=params,
                    headers={"Content-Type": content_type, "Accept": accept},
                    timeout=_REQUEST_TIMEOUT,
                ) as response:
                    answer = await response.read()
            except (aiohttp.ClientError, OSError) as error:
                if isinstance(error.__cause__, _LeaderGuard):
                    raise ApiError(0, "this process does not lead, so it may not write") from error
                raise self._unreachable(error) from error
            if response.ok:
                return answer
            attempts -= 1
            refusal = _refusal(response, answer)
            lately_down = time.monotonic() - self._unreachable_at < _SERVER_START_SECONDS
            if response.status == HTTPStatus.FORBIDDEN and lately_down:
                raise _ForbiddenForNow(response.status, str(refusal))
            if response.status != HTTPStatus.TOO_MANY_REQUESTS or not attempts:
                raise refusal
            await asyncio.sleep(refusal.retry_after or 1)

    async def get(self, path: str, **params: str) -> Json:
        return _decoded(await self.request("GET", path, params=params))

    async def find(self, path: str) -> Json | None:
        """Get an object, or None if there is none."""
        try:
            return await self.get(path)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def look_up(self, kind: Kind[Any], key: str) -> Json | None:
        """As `find`, for a key that is free text. No quoting keeps a slash out of a path."""
        parts = key.split("/")
        if len(parts) != 1 + kind.namespaced or not all(map(VALID_NAME.fullmatch, parts)):
            return None
        return await self.find(kind.path_of(key))

    async def items(self, kind: Kind[Any], namespace: str = "", **params: str) -> list[Json]:
        """List whole objects, page by page."""
        found: list[Json] = []
        while True:
            page = await self.get(kind.path(namespace), limit=str(PAGE_SIZE), **params)
            found += page["items"] or ()
            params["continue"] = page["metadata"].get("continue", "")
            if not params["continue"]:
                return found
            params.pop("resourceVersion", None)  # The token names the version from here on.

    async def create(self, kind: Kind[Any], body: Json, **params: str) -> Json:
        path = kind.path(body["metadata"].get("namespace", ""))
        typed = {"apiVersion": kind.api_version, "kind": kind.name, **body}
        return _decoded(await self.request("POST", path, typed, params=params))

    async def patch(self, path: str, patch: object, content_type: str = MERGE_PATCH) -> Json:
        return _decoded(await self.request("PATCH", path, patch, content_type=content_type))

    async def delete(self, path: str, uid: str = "", **options: object) -> bool:
        """Delete an object, and never its namesake if `uid` is given. False: it was not there."""
        if uid:
            options["preconditions"] = {"uid": uid}
        try:
            await self.request("DELETE", path, options)
        except ApiError as error:
            if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                return False
            raise
        return True

    async def stream(
        self, path: str, params: Mapping[str, str], seconds: float | None, *, text: bool = False
    ) -> AsyncGenerator[list[bytes]]:
        """Yield a response's lines as they come, and fail if it outlasts `seconds`.

        With `text`, a last line that lacks its newline is a line too, and not a broken event.
        """
        timeout, pool = aiohttp.ClientTimeout(total=seconds), self._requests.connector
        try:
            url = self.credentials.server + path
            async with self._streams.get(url, params=params, timeout=timeout) as response:
                if not response.ok:
                    raise _refusal(response, await response.read())
                async for lines in lines_of(response.content, text=text):
                    yield lines
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error, TimeoutError) and pool and pool is self._requests.connector:
                # Whatever silenced this connection has probably silenced the pooled ones too.
                # Only the pool is closed: a request that has begun but is not sent yet would
                # fail an assertion of aiohttp's on a closed session.
                self._requests = self.credentials.session()
                await pool.close()
            raise self._unreachable(error) from error

    def _encoded(self, body: object, dry_run: bool) -> bytes | _GuardedBody:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return _GuardedBody(data, self._may_write) if self._may_write and not dry_run else data

    def _unreachable(self, error: Exception) -> ApiError:
        self._unreachable_at = time.monotonic()
        cause = getattr(error, "os_error", None) or str(error) or "no answer in time"
        return ApiError(0, f"cannot reach the API server at {self.credentials.server}: {cause}")


async def lines_of(
    content: aiohttp.StreamReader, *, text: bool = False
) -> AsyncIterator[list[bytes]]:
    # aiohttp's own line reader refuses lines as long as a large object.
    partial = b""
    async for chunk in content.iter_any():
        *lines, partial = (partial + chunk).split(b"\n")
        yield lines
    if text and partial:
        yield [partial]


def _decoded(answer: bytes) -> Json:
    try:
        decoded: Json = decode(answer)
    except ValueError as error:
        raise ApiError(0, f"the API server's answer is not JSON: {answer[:80]!r}") from error
    return decoded


def _refusal(response: aiohttp.ClientResponse, answer: bytes) -> ApiError:
    status, delay = response.status, response.headers.get("Retry-After", "")
    try:
        message = decode(answer)["message"]
    except (ValueError, KeyError, TypeError):
        message = f"HTTP {status}: {answer[:200].decode(errors='replace').strip()}"
    seconds = min(int(delay), _MAX_RETRY_AFTER_SECONDS) if delay.isdecimal() else 0
    return ApiError(status, message, seconds)
