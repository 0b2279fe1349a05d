"""Which gangs are worth a try. A refused gang sleeps until something happens that could help.

Gangs that must fare alike sleep as one cohort. A signal wakes only its first member, and each that
gets its way wakes the next, so a freed GPU costs the same whatever the length of the backlog.
"""

import heapq
import math
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple, TypeAlias

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.shape import Shape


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


class _Member(NamedTuple):
    created: float
    key: str
    run_time: float
    gang: Gang


@dataclass(eq=False, slots=True)
class _EquivalenceClass:
    key: tuple[Hashable, tuple[Trigger, ...]]
    """What its members have in common, and what wakes it."""
    admitted: bool
    members: list[_Member] = field(default_factory=list)
    """Oldest first."""


class _Turn(NamedTuple):
    equivalence_class: _EquivalenceClass
    member: _Member
    longest: float
    """Members that would run longer than this have no chance."""


class SchedulingQueue:
    def __init__(self) -> None:
        self.active: dict[Gang, None] = {}
        self.unschedulable: dict[Gang, tuple[_EquivalenceClass, _Member]] = {}
        self.signals: set[Signal | str] = set()
        self._classes: dict[Hashable, _EquivalenceClass] = {}
        self._sleepers: dict[Trigger, dict[_EquivalenceClass, None]] = {}
        self._turns: dict[Gang, _Turn] = {}
        """The gangs that were woken on behalf of their cohorts."""
        self._alarms: list[tuple[float, str]] = []
        self._alarm_set: set[tuple[float, str]] = set()

    @property
    def next_alarm(self) -> float | None:
        return self._alarms[0][0] if self._alarms else None

    @property
    def restless(self) -> bool:
        """Whether any gang is awake, or may be woken by what has already happened."""
        if self.signals == {Signal.NEIGHBOURS} and Signal.NEIGHBOURS not in self._sleepers:
            return bool(self.active or self._turns)
        return bool(self.active or self._turns or self.signals)

    def firsts(self) -> Iterator[Gang]:
        """One sleeper for each cohort."""
        return (equivalence_class.members[0].gang for equivalence_class in self._classes.values())

    def class_size(self, gang: Gang) -> int:
        return len(self.unschedulable[gang][0].members)

    def equivalent_to(self, gang: Gang) -> Iterator[Gang]:
        """The gang, and those asleep behind it. Valid until any gang wakes or falls asleep."""
        if gang not in self.unschedulable:
            return iter([gang])
        equivalence_class, member = self.unschedulable[gang]
        return (
            m.gang
            for m in islice(
                equivalence_class.members, bisect_left(equivalence_class.members, member), None
            )
        )

    def ends_within(self, gang: Gang, seconds: float) -> bool:
        """Whether any member of a sleeper's cohort would end within so many seconds."""
        members = self.unschedulable[gang][0].members
        return seconds > 0 and any(member.run_time <= seconds for member in members)

    def fitting(self, sleepers: Iterable[Gang], fits: Callable[[Shape], bool]) -> list[Gang]:
        """Those that wait for room for a shape which fits."""
        return [
            gang
            for gang in sleepers
            if any(isinstance(t, Shape) and fits(t) for t in self.unschedulable[gang][0].key[1])
        ]

    def wake(self, gang: Gang) -> None:
        self._unfile(gang)
        self.active[gang] = None

    def wake_all(self) -> None:
        self.active |= dict.fromkeys(self.unschedulable)
        for index in (self.unschedulable, self._classes, self._sleepers, self._turns):
            index.clear()

    def announce(self, topic: Topic) -> None:
        self._call_firsts(list(self._sleepers.get(topic, ())))

    def sleep(
        self,
        gang: Gang,
        triggers: Iterable[Trigger],
        likeness: Hashable | None = None,
        run_time: float = math.inf,
    ) -> None:
        """Any change to the gang itself, the nodes, the queues or the config also wakes it."""
        self.forget(gang)
        key = likeness or gang, tuple(dict.fromkeys(triggers))
        if (equivalence_class := self._classes.get(key)) is None:
            equivalence_class = self._classes[key] = _EquivalenceClass(key, gang.admitted)
            for trigger in key[1]:
                self._sleepers.setdefault(trigger, {})[equivalence_class] = None
        member = _Member(gang.spec.created, gang.key, run_time, gang)
        insort(equivalence_class.members, member)
        self.unschedulable[gang] = equivalence_class, member

    def single_out(self, gang: Gang) -> None:
        """Take a sleeper out of its cohort, since it is no longer like the others."""
        if gang in self.unschedulable:
            equivalence_class, member = self.unschedulable[gang]
            self.sleep(gang, equivalence_class.key[1], run_time=member.run_time)

    def pass_turn(self, gang: Gang, lendable: Callable[[float], float]) -> Gang | None:
        """Call once a gang has been served. Wakes and gives the next of its cohort worth a try.

        Given the run time of one that was refused, `lendable` says how short another's must be.
        """
        if (turn := self._turns.get(gang)) is None:
            return None
        equivalence_class, member, longest = turn
        if gang in self.active and gang.admitted == equivalence_class.admitted:
            return None  # It has yet to learn its fate.
        del self._turns[gang]
        if gang in self.unschedulable and self.unschedulable[gang][0] is equivalence_class:
            longest = lendable(member.run_time) if equivalence_class.admitted else 0
        start = (
            bisect_left(equivalence_class.members, member[:2])
            if longest > 0
            else len(equivalence_class.members)
        )
        for other in islice(equivalence_class.members, start, None):
            if other.run_time <= longest and other.gang is not gang:
                return self._call(equivalence_class, other, longest)
        return None

    def forget(self, gang: Gang) -> None:
        self._unfile(gang)
        self.active.pop(gang, None)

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

    def requeue(self, fits: Callable[[Shape], bool], also: Iterable[Gang] = ()) -> None:
        """Wake the gangs that the signals since the last call could help, and these sleepers."""
        signals = self.signals

        def fired(trigger: Trigger) -> bool:
            if isinstance(trigger, Shape):
                return Signal.ROOM in signals and fits(trigger)
            if trigger is Signal.QUOTA:
                return trigger in signals or any(isinstance(signal, str) for signal in signals)
            return trigger in signals or (isinstance(trigger, str) and Signal.QUOTA in signals)

        # A turn is left over if its gang was deleted, or its session was closed early.
        classes = dict.fromkeys(turn.equivalence_class for turn in self._turns.values())
        classes |= dict.fromkeys(self.unschedulable[gang][0] for gang in also)
        self._turns.clear()
        for trigger, sleepers in self._sleepers.items() if signals else ():
            if fired(trigger):
                classes |= sleepers
        self._call_firsts(classes)
        signals.clear()

    def _call_firsts(self, classes: Iterable[_EquivalenceClass]) -> None:
        for equivalence_class in classes:
            if equivalence_class.members:
                self._call(equivalence_class, equivalence_class.members[0], math.inf)

    def _call(self, equivalence_class: _EquivalenceClass, member: _Member, longest: float) -> Gang:
        self.wake(member.gang)
        if equivalence_class.members:
            self._turns[member.gang] = _Turn(equivalence_class, member, longest)
        return member.gang

    def _unfile(self, gang: Gang) -> None:
        if gang not in self.unschedulable:
            return
        equivalence_class, member = self.unschedulable.pop(gang)
        del equivalence_class.members[bisect_left(equivalence_class.members, member)]
        if not equivalence_class.members:
            del self._classes[equivalence_class.key]
            for trigger in equivalence_class.key[1]:
                del self._sleepers[trigger][equivalence_class]
                if not self._sleepers[trigger]:
                    del self._sleepers[trigger]
