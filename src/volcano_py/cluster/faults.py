"""Errors that belong to one object. The core records them here, and its caller reports them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, Literal, NamedTuple, TypeAlias

from volcano_py.api.kinds import Kind
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pending.queue import SchedulingQueue
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.errors import describe

RETRY_SECONDS = 30

Identity: TypeAlias = tuple[Kind[Any], str, str]
"""An object's kind, key and UID."""


class Fault(NamedTuple):
    """An error, the object that caused it, and what was being done with that object."""

    stage: Literal["read", "place", "write"]
    subject: Identity
    error: Exception


class Faults:
    """A gang that raised is set aside: it is refused for RETRY_SECONDS, and then tried again."""

    def __init__(self, waiting: SchedulingQueue) -> None:
        self.unreported: list[Fault] = []
        """Whoever reports faults empties it."""
        self._waiting = waiting
        self._now = 0.0
        self._set_aside: dict[Gang, tuple[float, Refusal]] = {}
        """Until when, and why. The earliest comes first."""

    def advance(self, now: float) -> None:
        """Give the gangs whose time is up another chance."""
        self._now, aside = now, self._set_aside
        for gang in list(takewhile(lambda gang: aside[gang][0] <= now, aside)):
            del aside[gang]

    def refusal(self, gang: Gang) -> Refusal | None:
        return self._set_aside[gang][1] if gang in self._set_aside else None

    def set_aside(self, gang: Gang, error: Exception) -> Refusal:
        """If it is set aside already, the first error stands."""
        if gang not in self._set_aside:
            detail = f"set aside after an error, and tried every {RETRY_SECONDS} s"
            until = self._now + RETRY_SECONDS
            self._set_aside[gang] = until, Refusal(Cause.ERROR, f"{detail}: {describe(error)}")
            self._waiting.set_alarm(gang, until)
            self.unreported.append(Fault("place", identity_of(gang), error))
        return self._set_aside[gang][1]

    @contextmanager
    def catching(self, gang: Gang) -> Iterator[None]:
        """An error ends the block and sets the gang aside."""
        try:
            yield
        except Exception as error:
            self.set_aside(gang, error)


def identity_of(gang: Gang) -> Identity:
    """The object that its user made: its PodGroup, or else one of its pods."""
    if gang.pods and (gang.spec.automatic or not gang.group):
        pod = gang.pods[min(gang.pods)]
        return POD, pod.key, pod.uid
    return POD_GROUP, gang.key, gang.group.metadata.uid if gang.group else ""
