"""The scheduling queue: which waiting gangs are worth a try.

A gang is *active* until a session refuses it, and then *unschedulable* until one of its queueing
hints comes true, its alarm goes off, or the gang itself changes.

Gangs that must fare alike are parked as one equivalence class. A hint wakes only the first of them,
and each one that gets its way wakes the next. So if 10,000 equal gangs wait and one GPU is freed,
two of them are tried: the one that gets the GPU, and the one that finds it gone.
"""

import heapq
import math
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pending.hints import ClusterEvent, Hint, QuotaOf, RoomFor, Topic
from volcano_py.cluster.pods.shape import Shape

_CONDITIONS_PER_POLL = 64


class _Member(NamedTuple):
    place: tuple[Any, ...]
    """Its place in line, which no other gang shares."""
    run_time: float
    gang: Gang


@dataclass(eq=False, slots=True)
class _EquivalenceClass:
    key: Hashable
    hints: tuple[Hint, ...]
    admitted: bool
    members: list[_Member] = field(default_factory=list)
    """The first in line comes first."""
    sorted_for: int = 0


class _Turn(NamedTuple):
    """A gang that was woken on behalf of its class."""

    among: _EquivalenceClass
    member: _Member
    longest: float
    """Members that would run longer than this have no chance."""


def _by_age(gang: Gang) -> tuple[float, str]:
    return gang.spec.created, gang.key


class SchedulingQueue:
    """Holds every gang that waits, and knows what each of them waits for."""

    def __init__(self) -> None:
        self.active: dict[Gang, None] = {}
        self.unschedulable: dict[Gang, tuple[_EquivalenceClass, _Member]] = {}
        self._classes: dict[tuple[Hashable, tuple[Hint, ...]], _EquivalenceClass] = {}
        self._by_hint: dict[Hint, dict[_EquivalenceClass, None]] = {}
        self._turns: dict[Gang, _Turn] = {}
        self._place_of: Callable[[Gang], tuple[Any, ...]] = _by_age
        self._order_revision = 0

        self._events: dict[Hint, None] = {}
        """The hints that have come true since the last `requeue`."""
        self._freed_quota: set[str] = set()
        self._conditions: dict[Topic, Callable[[], bool]] = {}
        self._further_hints: dict[Gang, list[Topic]] = {}
        self._alarms: list[tuple[float, str]] = []
        self._alarm_set: set[tuple[float, str]] = set()

    # Parking and waking

    def park(
        self,
        gang: Gang,
        hints: Iterable[Hint],
        equivalence_key: Hashable | None = None,
        run_time: float = math.inf,
    ) -> None:
        """Make a refused gang unschedulable. Without a key, it is in a class of its own."""
        awaited = tuple(dict.fromkeys([*hints, *self._further_hints.get(gang, ())]))
        self.forget(gang)
        key = equivalence_key or gang
        if (among := self._classes.get((key, awaited))) is None:
            among = self._classes[key, awaited] = _EquivalenceClass(key, awaited, gang.admitted)
            for hint in awaited:
                self._by_hint.setdefault(hint, {})[among] = None
        member = _Member(self._place_of(gang), run_time, gang)
        insort(among.members, member)
        self.unschedulable[gang] = among, member

    def single_out(self, gang: Gang) -> None:
        """Give an unschedulable gang a class of its own, since it is no longer like the others."""
        if gang in self.unschedulable:
            among, member = self.unschedulable[gang]
            self.park(gang, among.hints, run_time=member.run_time)

    def wake(self, gang: Gang) -> None:
        self._unfile(gang)
        self.active[gang] = None

    def wake_all(self) -> None:
        """For a change after which the classes themselves may be wrong, such as a new config."""
        self.active |= dict.fromkeys(self.unschedulable)
        for index in (self.unschedulable, self._classes, self._by_hint, self._turns):
            index.clear()

    def forget(self, gang: Gang) -> None:
        """Call when a gang waits no longer."""
        self._unfile(gang)
        self.active.pop(gang, None)
        self._further_hints.pop(gang, None)

    # What has happened

    def notify(self, *hints: Hint) -> None:
        """Say that hints have come true. The next `requeue` wakes those who wait for them."""
        for hint in hints:
            self._events[hint] = None

    def notify_quota(self, resources: Iterable[str]) -> None:
        """Say that quota of these resources was given back."""
        self._freed_quota.update(resources)

    def wake_when(self, gang: Gang, topic: Topic, met: Callable[[], bool]) -> None:
        """Give the gang that is being refused a hint of which nobody notifies, so it is polled.

        Gangs that name one topic share the condition that was given last.
        """
        if (earlier := self._conditions.get(topic)) and earlier():
            self.notify(topic)
        self._conditions[topic] = met
        if gang in self.active:
            self._further_hints.setdefault(gang, []).append(topic)

    def poll(self) -> None:
        """Check the conditions of `wake_when`. If there are many, the rest come next time."""
        for topic in list(islice(self._conditions, _CONDITIONS_PER_POLL)):
            met = self._conditions.pop(topic)
            if topic in self._by_hint and met():
                self.notify(topic)
            elif topic in self._by_hint:
                self._conditions[topic] = met

    def set_alarm(self, gang: Gang, time: float) -> None:
        if (time, gang.key) not in self._alarm_set:
            self._alarm_set.add((time, gang.key))
            heapq.heappush(self._alarms, (time, gang.key))

    def due(self, now: float) -> list[str]:
        """Take the keys of the gangs whose alarm has gone off."""
        keys = []
        while self._alarms and self._alarms[0][0] <= now:
            alarm = heapq.heappop(self._alarms)
            self._alarm_set.remove(alarm)
            keys.append(alarm[1])
        return keys

    @property
    def next_alarm(self) -> float:
        return self._alarms[0][0] if self._alarms else math.inf

    @property
    def room_freed(self) -> bool:
        return ClusterEvent.ROOM in self._events

    @property
    def has_work(self) -> bool:
        """Whether any gang is active, or may be woken by what has already happened."""
        if self.active or self._turns or self._freed_quota:
            return True
        general = (ClusterEvent.ROOM, ClusterEvent.QUOTA)
        return any(hint in general or hint in self._by_hint for hint in self._events)

    def requeue(self, fits: Callable[[Shape], bool], also: Iterable[Gang] = ()) -> None:
        """Wake the first of each class whose hint has come true, and of the classes of `also`."""
        # A turn is left over if its gang was deleted, or its session was closed early.
        classes = dict.fromkeys(turn.among for turn in self._turns.values())
        classes |= dict.fromkeys(self.unschedulable[gang][0] for gang in also)
        self._turns.clear()
        if self._events or self._freed_quota:
            for hint, waiting in self._by_hint.items():
                if self._has_come_true(hint, fits):
                    classes |= waiting
        self._events.clear()
        self._freed_quota.clear()
        for among in classes:
            if among.members:
                self._give_turn(among, self._first(among), math.inf)

    def _has_come_true(self, hint: Hint, fits: Callable[[Shape], bool]) -> bool:
        if isinstance(hint, RoomFor):
            return self.room_freed and fits(hint.shape)
        if isinstance(hint, QuotaOf):
            return hint.resource in self._freed_quota or ClusterEvent.QUOTA in self._events
        return hint in self._events or (hint is ClusterEvent.QUOTA and bool(self._freed_quota))

    # Equivalence classes

    def firsts(self) -> Iterator[Gang]:
        """The first gang of each class."""
        return (self._first(among).gang for among in self._classes.values())

    def class_size(self, gang: Gang) -> int:
        return len(self.unschedulable[gang][0].members)

    def equivalent_to(self, gang: Gang) -> Iterator[Gang]:
        """The gang, and those behind it in its class. Valid until any gang is woken or parked."""
        if gang not in self.unschedulable:
            return iter([gang])
        among, member = self.unschedulable[gang]
        behind = islice(among.members, bisect_left(among.members, member), None)
        return (other.gang for other in behind)

    def ends_within(self, gang: Gang, seconds: float) -> bool:
        """Whether any gang of this one's class would end within so many seconds."""
        members = self.unschedulable[gang][0].members
        return seconds > 0 and any(member.run_time <= seconds for member in members)

    def fitting(self, gangs: Iterable[Gang], fits: Callable[[Shape], bool]) -> list[Gang]:
        """Those of these unschedulable gangs that wait for room for a shape which fits."""
        return [
            gang
            for gang in gangs
            if any(
                isinstance(hint, RoomFor) and fits(hint.shape)
                for hint in self.unschedulable[gang][0].hints
            )
        ]

    def line_up_by(self, place_of: Callable[[Gang], tuple[Any, ...]] | None) -> None:
        """Order each class by something that may have changed since, or with None, by age."""
        if place_of or self._place_of is not _by_age:
            self._place_of = place_of or _by_age
            self._order_revision += 1

    def _first(self, among: _EquivalenceClass) -> _Member:
        if among.sorted_for != self._order_revision:
            among.sorted_for = self._order_revision
            among.members = sorted(m._replace(place=self._place_of(m.gang)) for m in among.members)
            self.unschedulable.update((member.gang, (among, member)) for member in among.members)
        return among.members[0]

    def pass_turn(self, gang: Gang, lendable: Callable[[float], float]) -> Gang | None:
        """Call once a gang has been served. Wakes and gives the next of its class worth a try.

        If the gang was refused again, the others would be too, unless they are short enough to
        borrow reserved room. Given the refused gang's run time, `lendable` says how short.
        """
        if (turn := self._turns.get(gang)) is None:
            return None
        among, member, longest = turn
        if gang in self.active and gang.admitted == among.admitted:
            return None  # It has yet to learn its fate.
        del self._turns[gang]
        if gang in self.unschedulable and self.unschedulable[gang][0] is among:
            longest = lendable(member.run_time) if among.admitted else 0
        if longest > 0:
            for other in islice(among.members, bisect_left(among.members, member[:1]), None):
                if other.run_time <= longest and other.gang is not gang:
                    return self._give_turn(among, other, longest)
        return None

    def _give_turn(self, among: _EquivalenceClass, member: _Member, longest: float) -> Gang:
        self.wake(member.gang)
        if among.members:
            self._turns[member.gang] = _Turn(among, member, longest)
        return member.gang

    def _unfile(self, gang: Gang) -> None:
        if gang not in self.unschedulable:
            return
        among, member = self.unschedulable.pop(gang)
        del among.members[bisect_left(among.members, member)]
        if not among.members:
            del self._classes[among.key, among.hints]
            for hint in among.hints:
                del self._by_hint[hint][among]
                if not self._by_hint[hint]:
                    del self._by_hint[hint]
