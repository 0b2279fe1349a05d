"""The times at which gangs must be looked at again, although nothing in the cluster changes."""

import heapq
import math


class Alarms:
    """By the gang's key, so an alarm outlasts a gang that is deleted and created again."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, str]] = []
        self._known: set[tuple[float, str]] = set()

    @property
    def next(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def add(self, key: str, time: float) -> None:
        if (time, key) not in self._known:
            self._known.add((time, key))
            heapq.heappush(self._heap, (time, key))

    def take_due(self, now: float) -> list[str]:
        """The keys of the gangs whose alarm has gone off."""
        keys = []
        while self._heap and self._heap[0][0] <= now:
            alarm = heapq.heappop(self._heap)
            self._known.remove(alarm)
            keys.append(alarm[1])
        return keys
