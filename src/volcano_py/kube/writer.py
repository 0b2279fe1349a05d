"""Shares the API server between writes: binds first, then status, then Events."""

import asyncio
import contextlib
import logging
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from http import HTTPStatus
from typing import TypeAlias

from volcano_py import metrics
from volcano_py.kube.client import ApiError
from volcano_py.kube.faults import report_fault

Write: TypeAlias = Callable[[], Awaitable[object]]

_POLL_SECONDS = 0.05
# The API server spends as much on one status of a custom resource as on several binds.
_TRICKLE_SECONDS = 0.25
_FIRST_BACKOFF_SECONDS = 0.2
_MAX_BACKOFF_SECONDS = 10.0
_MAX_EVENTS = 100_000

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Entry:
    write: Write
    backoff: float = _FIRST_BACKOFF_SECONDS


class Lane:
    """Writes in arrival order, one at a time per key. A newer write replaces an unsent one.

    Transient failures are retried until they pass, and errors in our own code a few times.
    While a lane `behind` is busy, this one only trickles.
    """

    def __init__(
        self, name: str, workers: int, behind: tuple["Lane", ...] = (), limit: int | None = None
    ) -> None:
        self.name = name
        self._workers = workers
        self._behind = behind
        self._limit = limit
        self._trickle = _TRICKLE_SECONDS * len(behind) ** 2  # The further back, the slower.
        self._ready: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._ahead: deque[Hashable] = deque()
        self._in_flight: dict[Hashable, _Entry | None] = {}  # The value is its successor.
        self._cancelled: set[Hashable] = set()
        self._backing_off: dict[Hashable, _Entry] = {}
        self._has_work = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()
        self._succeeded = metrics.WRITES.labels(name, "ok")
        metrics.WRITE_BACKLOG.labels(name).set_function(self.__len__)

    def __len__(self) -> int:
        return len(self._ready) + len(self._in_flight) + len(self._backing_off)

    @property
    def unsent(self) -> int:
        """Without those that wait to be retried, which must not hold up other work."""
        return len(self._ready) + len(self._in_flight)

    def submit(self, key: Hashable, write: Write, *, ahead: bool = False) -> None:
        """`ahead` is for the rest of a job that has had its turn in the line already."""
        self._backing_off.pop(key, None)
        self._enqueue(key, _Entry(write))
        if ahead:
            self._ahead.append(key)
        if self._limit and len(self._ready) > self._limit:
            self._ready.popitem(last=False)
            metrics.WRITES.labels(self.name, "dropped").inc()

    def cancel(self, key: Hashable) -> None:
        """Forget a write. One that is in flight may still land, but is not tried again."""
        self._ready.pop(key, None)
        self._backing_off.pop(key, None)
        if key in self._in_flight:
            self._in_flight[key] = None
            self._cancelled.add(key)
        self._note_if_idle()

    def cancel_all(self) -> None:
        for key in [*self._ready, *self._backing_off, *self._in_flight]:
            self.cancel(key)

    def untried(self, key: Hashable) -> bool:
        """Whether the write still waits for its first attempt."""
        return key in self._ready and self._ready[key].backoff == _FIRST_BACKOFF_SECONDS

    async def drained(self) -> None:
        while len(self):
            await asyncio.sleep(_POLL_SECONDS)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for number in range(self._workers):
                tasks.create_task(self._work(trickles=number == 0))

    def _enqueue(self, key: Hashable, entry: _Entry) -> None:
        if key in self._in_flight:
            self._in_flight[key] = entry
        else:
            self._ready[key] = entry
            self._idle.clear()
            self._has_work.set()

    def _note_if_idle(self) -> None:
        if not self._ready and not self._in_flight:
            self._idle.set()

    async def _work(self, *, trickles: bool) -> None:
        while True:
            while not self._ready:
                self._has_work.clear()
                await self._has_work.wait()
            if any(not lane._idle.is_set() for lane in self._behind):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._trickle if trickles else None):
                        while busy := [lane for lane in self._behind if not lane._idle.is_set()]:
                            await busy[0]._idle.wait()
            if self._ready:
                await self._send(*self._next())

    def _next(self) -> tuple[Hashable, _Entry]:
        while self._ahead:
            if entry := self._ready.pop(key := self._ahead.popleft(), None):
                return key, entry
        return self._ready.popitem(last=False)

    async def _send(self, key: Hashable, entry: _Entry) -> None:
        self._in_flight[key] = None
        retry, pause = False, entry.backoff
        try:
            await entry.write()
            self._succeeded.inc()
        except ApiError as error:
            retry, pause = error.transient, max(pause, error.retry_after)
            # These two mean that the object moved on, and its watch event brings the next write.
            stale = error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
            metrics.WRITES.labels(self.name, "stale" if stale else "error").inc()
            if not stale and entry.backoff == _FIRST_BACKOFF_SECONDS:
                log.warning("%s write failed%s: %s", self.name, ", retrying" * retry, error)
        except Exception as error:  # The other writes must go on.
            retry = entry.backoff < _MAX_BACKOFF_SECONDS
            metrics.WRITES.labels(self.name, "error").inc()
            report_fault("write", f"{key} in the {self.name} lane", error)
        if key in self._cancelled:
            self._cancelled.remove(key)
            retry = False
        if successor := self._in_flight.pop(key):
            self._enqueue(key, successor)
        elif retry:
            self._backing_off[key] = entry
            asyncio.get_running_loop().call_later(pause, self._retry, key, entry)
            entry.backoff = min(2 * entry.backoff, _MAX_BACKOFF_SECONDS)
        self._note_if_idle()

    def _retry(self, key: Hashable, entry: _Entry) -> None:
        if self._backing_off.get(key) is entry:
            self._enqueue(key, self._backing_off.pop(key))


class Writer:
    """Sessions bound the bind lane, and status has one write per object; Events have a limit."""

    def __init__(self) -> None:
        self.binds = Lane("bind", workers=64)
        self.status = Lane("status", workers=16, behind=(self.binds,))
        self.events = Lane("event", 16, behind=(self.binds, self.status), limit=_MAX_EVENTS)
        self.lanes = (self.binds, self.status, self.events)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for lane in self.lanes:
                tasks.create_task(lane.run())
