"""Wakes gangs that were refused over something that sends no Signal."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from itertools import islice
from typing import TYPE_CHECKING, Generic, TypeVar
from weakref import WeakSet

if TYPE_CHECKING:
    from volcano_py.cluster.gangs.gang import Gang
    from volcano_py.cluster.pending.queue import SchedulingQueue

K = TypeVar("K", bound=Hashable)
S = TypeVar("S")


class Vigil(Generic[K, S]):
    """Each gang waits on a subject, and on the state in which that subject refused it."""

    def __init__(self) -> None:
        self._subjects: dict[K, tuple[S, WeakSet[Gang]]] = {}

    def __bool__(self) -> bool:
        return bool(self._subjects)

    def add(self, gang: Gang, subject: K, state: S) -> None:
        _, gangs = self._subjects.get(subject) or (state, WeakSet())
        gangs.add(gang)
        self._subjects[subject] = (state, gangs)

    def requeue(
        self, waiting: SchedulingQueue, eased: Callable[[K, S], bool], at_most: int | None = None
    ) -> None:
        """Wake those whose subject has eased. Subjects beyond `at_most` are first next time."""
        for subject in list(islice(self._subjects, at_most)):
            state, gangs = entry = self._subjects.pop(subject)
            if not eased(subject, state):
                self._subjects[subject] = entry
                continue
            for gang in sorted(gangs, key=lambda gang: gang.key):
                if gang in waiting.unschedulable:
                    waiting.wake(gang)
