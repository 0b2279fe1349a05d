"""I/O on behalf of plugins, which do none themselves."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeAlias, TypeVar

from volcano_py.api.kinds import Change
from volcano_py.cluster.cache import Cluster
from volcano_py.kube.context import Context
from volcano_py.scheduling.scheduler import Scheduler

_T = TypeVar("_T")

Callback: TypeAlias = Callable[[Scheduler], Iterator[None] | None]
"""One that may take long is a generator, and yields wherever the loop may pause it."""


class CacheObserver(ABC):
    """A background task that also follows the cache, from the first list on and on standbys too.

    It may read the cache in these methods, and must be quick.
    """

    @abstractmethod
    def attach(self, cluster: Cluster) -> None:
        """Runs once, before the cache is filled."""

    @abstractmethod
    def observe(self, change: Change[Any]) -> None:
        """The cache has just taken this change."""

    @abstractmethod
    def settled(self, known_until: float) -> Iterator[None]:
        """The cache has settled every change that had come by that time."""


class BackgroundTask(ABC):
    """The batch role runs every named subclass in this package.

    It touches the scheduler only through `post`, whose callbacks run between sessions.
    """

    name: ClassVar[str]

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        self.context = context
        self.post = post

    async def prepare(self, scheduler: Scheduler) -> None:  # noqa: B027
        """Runs before the first session, and so may use the scheduler directly."""

    @abstractmethod
    async def run(self) -> None:
        """Runs for as long as this replica schedules, and is then cancelled."""

    async def post_every(self, seconds: float, callback: Callback) -> None:
        """Post the callback now, and again after each pause, until cancelled."""
        while True:
            self.post(callback)
            await asyncio.sleep(seconds)

    async def ask(self, callback: Callable[[Scheduler], _T]) -> _T:
        """Post the callback, and give its result once it has run."""
        answer: asyncio.Future[_T] = asyncio.get_running_loop().create_future()

        def run(scheduler: Scheduler) -> None:
            if not answer.cancelled():
                answer.set_result(callback(scheduler))

        self.post(run)
        return await answer
