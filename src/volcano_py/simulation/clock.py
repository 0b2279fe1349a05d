"""Virtual time, and what a pod's end looks like in it."""

import heapq
import itertools
import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from volcano_py.api.pod import PodObject

GRACE_SECONDS = 30


class Stay(NamedTuple):
    """A pod's time on a node, in seconds from the start of the trace."""

    node: str
    start: float
    end: float
    gpus: int


class Clock:
    def __init__(self, start: float) -> None:
        self.start = self.now = start
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    @property
    def elapsed(self) -> float:
        return self.now - self.start

    @property
    def next_event(self) -> float:
        return self._events[0][0] if self._events else math.inf

    def at(self, time: float, happen: Callable[[], None]) -> None:
        heapq.heappush(self._events, (max(time, self.now), next(self._order), happen))

    def advance(self, time: float) -> None:
        self.now = time
        while self.next_event <= time:
            heapq.heappop(self._events)[2]()


def terminating(pod: PodObject, now: float) -> PodObject:
    gone = datetime.fromtimestamp(now + GRACE_SECONDS, UTC)
    metadata = pod.metadata.model_copy(update={"deletion_timestamp": gone})
    return pod.model_copy(update={"metadata": metadata})
