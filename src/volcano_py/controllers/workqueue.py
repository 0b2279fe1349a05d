"""The keyed queue that gives every controller its retries and deadlines."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from volcano_py.kube.client import ApiError
from volcano_py.kube.faults import report_fault

_FIRST_BACKOFF_SECONDS = 0.05
_MAX_BACKOFF_SECONDS = 15.0

log = logging.getLogger(__name__)


class WorkQueue:
    """A key waits at most once and is never worked on twice at the same time."""

    def __init__(
        self,
        name: str,
        exists: Callable[[str], bool] = lambda key: True,
        on_fault: Callable[[str, Exception], object] | None = None,
    ) -> None:
        """Until it runs, it keeps only keys that `exists`, since a standby may wait for months."""
        self._name = name
        self._exists = exists
        self._on_fault = on_fault or self._report
        self._early: dict[str, None] | None = {}
        self._ready: asyncio.Queue[str] = asyncio.Queue()
        self._wanted: set[str] = set()
        self._working: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._backoff: dict[str, float] = {}

    def add(self, key: str) -> None:
        if self._early is not None:
            self._early[key] = None
            if not self._exists(key):
                del self._early[key]
        elif key not in self._wanted:
            self._wanted.add(key)
            if key not in self._working:
                self._ready.put_nowait(key)

    def add_after(self, key: str, seconds: float) -> None:
        """Of two deadlines for one key, the earlier stands."""
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + seconds:
                return
            timer.cancel()
        self._timers[key] = loop.call_later(max(seconds, 0.001), self._on_deadline, key)

    async def run(self, reconcile: Callable[[str], Awaitable[None]], workers: int) -> None:
        early, self._early = self._early, None
        for key in early or ():
            self.add(key)
        async with asyncio.TaskGroup() as tasks:
            for _ in range(workers):
                tasks.create_task(self._work(reconcile))

    def _on_deadline(self, key: str) -> None:
        del self._timers[key]
        self.add(key)

    async def _work(self, reconcile: Callable[[str], Awaitable[None]]) -> None:
        while True:
            key = await self._ready.get()
            self._wanted.remove(key)
            self._working.add(key)
            try:
                await reconcile(key)
                self._backoff.pop(key, None)
            except ApiError as error:
                level = logging.DEBUG if error.status == HTTPStatus.CONFLICT else logging.WARNING
                log.log(level, "%s %s will be retried: %s", self._name, key, error)
                self._back_off(key, error.retry_after)
            except Exception as error:  # One odd object must not stop the others.
                self._on_fault(key, error)
                self._back_off(key)
            self._working.remove(key)
            if key in self._wanted:
                self._ready.put_nowait(key)
            await asyncio.sleep(0)  # A run of keys that need no request must not hog the loop.

    def _report(self, key: str, error: Exception) -> None:
        report_fault("reconcile", f"{self._name} {key}", error)

    def _back_off(self, key: str, at_least: float = 0) -> None:
        seconds = self._backoff.get(key, _FIRST_BACKOFF_SECONDS)
        self._backoff[key] = min(2 * seconds, _MAX_BACKOFF_SECONDS)
        self.add_after(key, max(seconds, at_least))
