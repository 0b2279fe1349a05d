"""I/O on behalf of plugins, which do none themselves."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, TypeAlias

from volcano_py.kube.context import Context
from volcano_py.scheduling.scheduler import Scheduler

Callback: TypeAlias = Callable[[Scheduler], None]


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
    async def run(self) -> None: ...
