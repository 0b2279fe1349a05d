"""The two things that a resource can bring to the operator: a controller and admission rules."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic

from volcano_py.api.kinds import Kind, T
from volcano_py.controllers.workqueue import WorkQueue
from volcano_py.kube.context import Context
from volcano_py.kube.faults import report_fault
from volcano_py.kube.involved import InvolvedObject


class Controller(ABC):
    """Subscribes to watches when it is built, and reconciles only once they are synced."""

    name: ClassVar[str]
    workers: ClassVar[int] = 4

    def __init__(self, context: Context) -> None:
        self.context = context
        self.queue = WorkQueue(self.name, self.exists, self._report)

    def exists(self, key: str) -> bool:
        """False if nothing is left under this key, so that a standby may forget it."""
        return True

    def subject(self, key: str) -> InvolvedObject | None:
        """The object under this key, which gets an Event if reconciling it raises."""
        return None

    def _report(self, key: str, error: Exception) -> None:
        subject = self.subject(key) or f"{self.name} {key}"
        report_fault("reconcile", subject, error, self.context.events)

    async def run(self) -> None:
        await self.queue.run(self.reconcile, self.workers)

    @abstractmethod
    async def reconcile(self, key: str) -> None:
        """Move one object toward its desired state. An exception brings a retry."""


class Validator(ABC, Generic[T]):
    """The rules of one kind that its schema cannot hold. Served by the webhook role."""

    kind: Kind[T]

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    async def problems(self, old: T | None, new: T | None) -> list[str]:
        """Say what is wrong with a create (no `old`), an update or a delete (no `new`)."""

    def warnings(self, new: T) -> list[str]:
        """What the author of a new object with no problems should know. kubectl prints these."""
        return []
