"""The scheduling queue: which waiting gangs are worth a try.

A gang is *active* until a session refuses it, and then *unschedulable* until one of its queueing
hints comes true, its alarm goes off, or the gang itself changes.

Gangs that must fare alike are parked as one equivalence class. A hint wakes only the first of them,
and each one that gets its way wakes the next. So if 10,000 equal gangs wait and one GPU is freed,
two of them are tried: the one that gets the GPU, and the one that finds it gone.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from volcano_py.api.quantity import Resources
from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.pending.alarms import Alarms
from volcano_py.cluster.pending.hints import (
    ClusterEvent,
    Hint,
    QuotaOf,
    RoomFor,
    Topic,
)
from volcano_py.cluster.pending.neighbours import NEIGHBOUR, met_by
from volcano_py.cluster.pending.victim_changes import VictimChanges
from volcano_py.cluster.pending.waiting_shapes import Freed, WaitingShapes, add_on_node
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.queue import Queue

_CONDITIONS_PER_POLL = 64
_SHAPES_PER_PAUSE = 32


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
    enough_freed: float = 0
    """For a `QuotaOf` hint, the total of the resource given back at which it comes true."""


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

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.active: dict[Gang, None] = {}
        self.unschedulable: dict[Gang, tuple[_EquivalenceClass, _Member]] = {}
        self._classes: dict[tuple[Hashable, tuple[Hint, ...]], _EquivalenceClass] = {}
        self._by_hint: dict[Hint, dict[_EquivalenceClass, None]] = {}
        self._turns: dict[Gang, _Turn] = {}
        self._place_of: Callable[[Gang], tuple[Any, ...]] = _by_age
        self._order_revision = 0
        self.revision = 0
        """Changes whenever a gang is parked or woken."""
        self.alarms = Alarms()
        self.victim_changes = VictimChanges()

        self._events: dict[Hint, None] = {}
        """The hints that have come true since the last `requeue`."""
        self._freed_room: dict[str, Resources | None] = {}
        self._freed_quota: set[str] = set()
        self._quota_totals: dict[str, float] = {}
        """By resource, all that has ever been given back."""
        self._least_quota: dict[str, float] = {}
        """By resource, no more than the least `enough_freed` of the classes that wait for it."""
        self._shapes = WaitingShapes(nodes)
        self._neighbour_hints = 0
        self._conditions: dict[Topic, Callable[[], bool]] = {}
        self._further_hints: dict[Gang, list[Topic]] = {}

    # Parking and waking

    def park(
        self,
        gang: Gang,
        hints: Iterable[Hint],
        equivalence_key: Hashable | None = None,
        run_time: float = math.inf,
        shortfall: float = 0,
    ) -> None:
        """Make a refused gang unschedulable. Without a key, it is in a class of its own.

        Its `QuotaOf` hint comes true only once `shortfall` has been given back.
        """
        awaited = tuple(dict.fromkeys([*hints, *self._further_hints.get(gang, ())]))
        self.forget(gang)
        key = equivalence_key or gang
        if (among := self._classes.get((key, awaited))) is None:
            among = self._classes[key, awaited] = _EquivalenceClass(key, awaited, gang.admitted)
            for hint in awaited:
                if hint not in self._by_hint:
                    self._by_hint[hint] = {}
                    self._count_hint(hint, 1)
                self._by_hint[hint][among] = None
        for hint in awaited:
            if isinstance(hint, QuotaOf):
                name = hint.resource
                among.enough_freed = self._quota_totals.get(name, 0) + shortfall if shortfall else 0
                self._least_quota[name] = min(
                    self._least_quota.get(name, math.inf), among.enough_freed
                )
        member = _Member(self._place_of(gang), run_time, gang)
        insort(among.members, member)
        self.unschedulable[gang] = among, member
        self.revision += 1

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
        self.revision += 1
        self._shapes, self._neighbour_hints = WaitingShapes(self._nodes), 0

    def wake_in(self, queues: Collection[Queue]) -> None:
        """Wake all gangs of these queues and of their descendants."""
        if queues:
            self.wake_where(lambda gang: any(queue in queues for queue in gang.queue.lineage))

    def wake_where(self, concerned: Callable[[Gang], bool]) -> None:
        """Wake all gangs of the classes concerned. Only one gang of each is asked about."""
        for among in list(self._classes.values()):
            if concerned(among.members[0].gang):
                for member in among.members[::-1]:
                    self.wake(member.gang)

    def forget(self, gang: Gang) -> None:
        """Call when a gang waits no longer."""
        self._unfile(gang)
        self.active.pop(gang, None)
        self._further_hints.pop(gang, None)

    # What has happened

    def notify(self, *hints: Hint) -> None:
        """Say that hints have come true. The next `requeue` wakes those who wait for them."""
        for hint in hints:
            if hint is ClusterEvent.ROOM or hint is ClusterEvent.QUOTA:
                self._events[hint] = None
                self.victim_changes.note_anything()
            elif hint in self._by_hint:
                self._events[hint] = None

    def notify_room(self, node: str, amounts: Resources | None) -> None:
        """Say that a node has given so much back, or with None, that it is new or has changed."""
        add_on_node(self._freed_room, node, amounts)
        self.victim_changes.note(amounts, node)

    def notify_quota(self, amounts: Resources, queue: Queue | None = None) -> None:
        """Say that so much quota was given back, and by which queue if by one."""
        for name, amount in amounts.items():
            self._freed_quota.add(name)
            self._quota_totals[name] = self._quota_totals.get(name, 0) + amount
            for ancestor in queue.lineage[:-1] if queue else ():
                self.notify(("quota", ancestor, name))
        self.victim_changes.note(amounts)

    def notify_neighbour(self, pod: Pod, *, came: bool) -> None:
        self.notify(ClusterEvent.NEIGHBOURS)
        if self._neighbour_hints:
            self.notify(*met_by(pod, came=came))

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
        """Have a session run at this time, in which the gang is woken."""
        self.alarms.add(gang.key, time)

    @property
    def room_freed(self) -> bool:
        return bool(self._freed_room) or ClusterEvent.ROOM in self._events

    @property
    def has_work(self) -> bool:
        """Whether any gang is active, or may be woken by what has already happened."""
        return bool(
            self.active or self._turns or self._events or self._freed_room or self._freed_quota
        )

    def gaining_room(
        self, eligible: Callable[[Shape], Mask], held: Collection[str] | None = None
    ) -> Iterator[Gang | None]:
        """The first of each class that the freed room could help, and None where one may pause.

        `eligible` gives the nodes that a shape may use, whatever their load. `held` are nodes whose
        holds are lifted for this call. Only those are then looked at, and any fit counts as a gain.
        """
        freed: Freed = self._freed_room
        if ClusterEvent.ROOM in self._events:
            freed = dict.fromkeys(node.name for node in self._nodes.rows)
        if held is not None:
            freed = {name: None for name in freed if name in held}
        helped = set()
        for number, (hint, rows) in enumerate(self._shapes.gaining_room(freed), 1):
            if hint not in helped and eligible(hint.shape)[rows].any():
                helped.add(hint)
                yield from [self._first(among).gang for among in self._by_hint[hint]]
            if number % _SHAPES_PER_PAUSE == 0:
                yield None

    def requeue(self, also: Iterable[Gang] = ()) -> None:
        """Wake the first of each class whose hint has come true, and of the classes of `also`."""
        # A turn is left over if its gang was deleted, or its session was closed early.
        classes = dict.fromkeys(turn.among for turn in self._turns.values())
        classes |= dict.fromkeys(self.unschedulable[gang][0] for gang in also)
        if ClusterEvent.QUOTA in self._events:
            self._freed_quota.update(self._least_quota)
        if self._freed_quota:
            classes |= self._with_enough_quota()
            self._events[ClusterEvent.QUOTA] = None
        if self._freed_room:
            self._events[ClusterEvent.ROOM] = None
        for hint in self._events:
            classes |= self._by_hint.get(hint, {})
        for record in (self._turns, self._events, self._freed_room, self._freed_quota):
            record.clear()
        self._wake_firsts(classes)
        if self._neighbour_hints or ClusterEvent.NEIGHBOURS in self._by_hint:
            woken = list(self.active)
            while woken:
                woken = self._wake_firsts(self._let_in_by(woken))

    def _wake_firsts(self, classes: Iterable[_EquivalenceClass]) -> list[Gang]:
        return [self._give_turn(c, self._first(c), math.inf) for c in classes if c.members]

    def _let_in_by(self, gangs: Iterable[Gang]) -> list[_EquivalenceClass]:
        """The classes that placing these gangs could help, and that have had no turn yet.

        A pod with an affinity for an active one must be tried in the same session. In the next,
        gangs that come after it in line might have taken the room.
        """
        hints: dict[Hint, None] = {}
        for pod in (pod for gang in gangs for pod in gang.pending.values()):
            hints[ClusterEvent.NEIGHBOURS] = None
            hints |= dict.fromkeys(met_by(pod, came=True))
        served = {turn.among for turn in self._turns.values()}
        helped = dict.fromkeys(among for hint in hints for among in self._by_hint.get(hint, ()))
        return [among for among in helped if among not in served]

    def _with_enough_quota(self) -> dict[_EquivalenceClass, None]:
        found: dict[_EquivalenceClass, None] = {}
        unknown_amount = ClusterEvent.QUOTA in self._events
        for name in sorted(self._freed_quota):
            total = math.inf if unknown_amount else self._quota_totals[name]
            if total >= self._least_quota.get(name, math.inf):
                waiting = self._by_hint.get(QuotaOf(name), {})
                found.update((among, None) for among in waiting if among.enough_freed <= total)
                rest = (among.enough_freed for among in waiting if among not in found)
                self._least_quota[name] = min(rest, default=math.inf)
        return found

    def take_victim_changes(self) -> list[Gang]:
        """The first of each class for which the latest changes may allow an eviction."""
        hints = self.victim_changes.take(self._shapes)
        classes = dict.fromkeys(self._classes.values() if hints is None else ())
        for hint in hints or ():
            classes |= self._by_hint.get(hint, {})
        return [self._first(among).gang for among in classes]

    # Equivalence classes

    def firsts(self) -> Iterator[Gang]:
        """The first gang of each class."""
        return (self._first(among).gang for among in self._classes.values())

    def first_like(self, gang: Gang) -> Gang:
        return self._first(self.unschedulable[gang][0]).gang if gang in self.unschedulable else gang

    def shortest_like(self, gang: Gang) -> Gang:
        if gang not in self.unschedulable:
            return gang
        return min(self.unschedulable[gang][0].members, key=attrgetter("run_time")).gang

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
        self.revision += 1
        del among.members[bisect_left(among.members, member)]
        if not among.members:
            del self._classes[among.key, among.hints]
            for hint in among.hints:
                del self._by_hint[hint][among]
                if not self._by_hint[hint]:
                    del self._by_hint[hint]
                    self._count_hint(hint, -1)

    def _count_hint(self, hint: Hint, step: int) -> None:
        if isinstance(hint, RoomFor):
            (self._shapes.add if step > 0 else self._shapes.remove)(hint)
        elif isinstance(hint, tuple) and hint[0] == NEIGHBOUR:
            self._neighbour_hints += step
