"""Which gangs are worth a try. A refused gang sleeps until something happens that could help."""

import heapq
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import TypeAlias

from volcano_py.cluster.gang import Gang
from volcano_py.cluster.shape import Shape


class Signal(Enum):
    ROOM = auto()
    """A node gave back room."""
    QUOTA = auto()
    """A gang gave back quota."""
    NEIGHBOURS = auto()
    """The placed pods or their labels changed."""


Topic: TypeAlias = tuple[str, ...]
"""Names something of a supply's, such as one claim. It begins with the supply's name."""

Trigger: TypeAlias = Signal | Shape | str | Topic
"""A Shape stands for: a node gave back room, and some node now fits that shape.

A resource's name is a narrower QUOTA, both as a trigger and as a signal.
"""


class Waiting:
    def __init__(self) -> None:
        self.awake: dict[Gang, None] = {}
        self.asleep: dict[Gang, tuple[Trigger, ...]] = {}
        self.signals: set[Signal | str] = set()
        self._sleepers: dict[Trigger, dict[Gang, None]] = {}
        self._alarms: list[tuple[float, str]] = []
        self._alarm_set: set[tuple[float, str]] = set()

    @property
    def next_alarm(self) -> float | None:
        return self._alarms[0][0] if self._alarms else None

    def wake(self, gang: Gang) -> None:
        self._unfile(gang)
        self.awake[gang] = None

    def wake_all(self) -> None:
        for gang in list(self.asleep):
            self.wake(gang)

    def announce(self, topic: Topic) -> None:
        for gang in list(self._sleepers.get(topic, ())):
            self.wake(gang)

    def sleep(self, gang: Gang, triggers: Iterable[Trigger]) -> None:
        """Any change to the gang itself, the nodes, the queues or the config also wakes it."""
        self.forget(gang)
        self.asleep[gang] = tuple(dict.fromkeys(triggers))
        for trigger in self.asleep[gang]:
            self._sleepers.setdefault(trigger, {})[gang] = None

    def forget(self, gang: Gang) -> None:
        self._unfile(gang)
        self.awake.pop(gang, None)

    def set_alarm(self, gang: Gang, time: float) -> None:
        if (time, gang.key) not in self._alarm_set:
            self._alarm_set.add((time, gang.key))
            heapq.heappush(self._alarms, (time, gang.key))

    def due(self, now: float) -> list[str]:
        """Take the keys of the gangs whose alarm has gone."""
        keys = []
        while self._alarms and self._alarms[0][0] <= now:
            alarm = heapq.heappop(self._alarms)
            self._alarm_set.remove(alarm)
            keys.append(alarm[1])
        return keys

    def rouse(self, fits: Callable[[Shape], bool]) -> None:
        """Wake the gangs that the signals since the last call could help."""
        signals = self.signals

        def fired(trigger: Trigger) -> bool:
            if isinstance(trigger, Shape):
                return Signal.ROOM in signals and fits(trigger)
            if trigger is Signal.QUOTA:
                return trigger in signals or any(isinstance(signal, str) for signal in signals)
            return trigger in signals or (isinstance(trigger, str) and Signal.QUOTA in signals)

        for trigger in list(self._sleepers) if signals else ():
            if trigger in self._sleepers and fired(trigger):
                for gang in list(self._sleepers[trigger]):
                    self.wake(gang)
        self.signals.clear()

    def _unfile(self, gang: Gang) -> None:
        for trigger in self.asleep.pop(gang, ()):
            del self._sleepers[trigger][gang]
            if not self._sleepers[trigger]:
                del self._sleepers[trigger]
