"""Which refused gangs are worth an eviction plan in this session."""

import heapq
import math
from collections.abc import Callable, Collection, Iterable
from itertools import chain

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.refusal import Cause
from volcano_py.scheduling.framework.spent_budgets import only_borrows
from volcano_py.scheduling.plan import Steps

_RECHECK_SECONDS = 1.0
_CLASSES_PER_SECOND = 200
_GANGS_PER_SESSION = 32
_OFFERS_BEFORE_BACKOFF = 32
_AGE_BEFORE_BACKOFF_SECONDS = 600
_BACKOFF_SECONDS = 30


class Preemptors:
    """A refused gang is offered to the planner at once, and again when its prospects have changed.

    Plans are dear, so a session takes only some of the gangs. New work that fits is then placed
    between two sessions, and does not wait for the search on behalf of work that does not.

    On a busy cluster, prospects change all the time. So the gangs that have waited ten minutes, and
    have been offered many times in vain, *back off*: they are offered together, twice a minute.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._line: list[tuple[int, float, str]] = []
        """A heap of the gangs that are still to be offered, the most urgent first."""
        self._in_line: set[str] = set()
        self._rest_until = -math.inf
        self._recheck_at, self._rechecked_at = math.inf, -math.inf
        self._offers: dict[Gang, int] = {}
        """How often each gang was offered since it last changed or its alarm went off."""
        self._backing_off: dict[Gang, None] = {}
        self._backoff_ends = -math.inf
        cluster.gangs.followers[Preemptors] = self._note

    def _note(self, gang: Gang) -> None:
        self._offers.pop(gang, None)

    @property
    def unfinished(self) -> bool:
        return bool(self._line)

    @property
    def next_check(self) -> float:
        waiting = self._cluster.scheduling_queue
        if not waiting.unschedulable:
            return math.inf
        return min(
            self._recheck_at,
            self._rest_until if waiting.victim_changes else math.inf,
            self._backoff_ends if self._backing_off else math.inf,
        )

    def recheck_at(self, time: float) -> None:
        """For when a victim's protection ends, which is no change in the cluster."""
        self._recheck_at = min(self._recheck_at, max(time, self._rechecked_at + _RECHECK_SECONDS))

    def take_recheck(self, now: float) -> bool:
        """Whether a time given to `recheck_at` has come."""
        if now < self._recheck_at:
            return False
        self._recheck_at, self._rechecked_at, self._backoff_ends = math.inf, now, now
        if self._rest_until <= now + _RECHECK_SECONDS:
            self._rest_until = now
        return True

    def clear(self) -> None:
        self._line, self._in_line, self._offers, self._backing_off = [], set(), {}, {}

    def due(
        self, refused: Iterable[Gang], now: float, most_ever: Callable[[Shape], int]
    ) -> Steps[list[Gang]]:
        """The gangs to plan evictions for in this session.

        `most_ever` says how many pods of a shape the nodes would hold if they were empty.
        """
        cluster, waiting = self._cluster, self._cluster.scheduling_queue
        concerned: list[Gang] = []
        if recheck := bool(waiting.victim_changes) and now >= self._rest_until:
            concerned = waiting.take_victim_changes()
            self._rest_until = now + _RECHECK_SECONDS * (1 + len(concerned) // _CLASSES_PER_SECOND)
        holds = cluster.holds.by_gang
        # The first of a class stands for the rest, and passes the turn on if it gets room.
        concerned += [*map(waiting.first_like, refused), *(holds if recheck else ())]
        gangs = self._without_backoff(concerned, now)
        self._enter(dict.fromkeys(map(waiting.first_like, gangs)))
        # Gangs that hold room skip the line, since their holds must be reviewed.
        due = dict.fromkeys(gang for gang in gangs if gang in holds)
        most = len(due) + _GANGS_PER_SESSION
        while self._line and len(due) < most:
            *_, key = heapq.heappop(self._line)
            self._in_line.remove(key)
            gang = cluster.gangs.by_key.get(key)
            if gang and gang in waiting.unschedulable and _room_would_help(gang, most_ever):
                due[gang] = None
            yield None
        return list(due)

    def _without_backoff(self, gangs: Iterable[Gang], now: float) -> list[Gang]:
        """Those that need not back off, and all that did if their time has come."""
        waiting, holds = self._cluster.scheduling_queue, self._cluster.holds
        found = []
        for gang in dict.fromkeys(filter(waiting.unschedulable.__contains__, gangs)):
            self._offers[gang] = offers = self._offers.get(gang, 0) + 1
            if (
                offers > _OFFERS_BEFORE_BACKOFF
                and now - gang.spec.created > _AGE_BEFORE_BACKOFF_SECONDS
                and not holds.of(gang, Purpose.NOMINATION)
            ):
                self._backing_off[gang] = None
            else:
                found.append(gang)
        if self._backing_off and now >= self._backoff_ends:
            found += filter(waiting.unschedulable.__contains__, self._backing_off)
            self._backing_off, self._backoff_ends = {}, now + _BACKOFF_SECONDS
        return found

    def _enter(self, firsts: Collection[Gang]) -> None:
        """Put the first gangs of some classes in line, and the shortest gang of each class too.

        The shortest may be the only one that ends in time to borrow reserved room.
        """
        waiting = self._cluster.scheduling_queue
        shortest = map(waiting.shortest_like, firsts) if self._cluster.holds.reserved else ()
        for gang in chain(firsts, shortest):
            if gang.key not in self._in_line:
                self._in_line.add(gang.key)
                heapq.heappush(self._line, (-gang.spec.priority, gang.spec.created, gang.key))


def may_evict(gang: Gang) -> bool:
    """Whether any action may evict pods to make room for the gang."""
    return gang.may_preempt and not only_borrows(gang)


def _room_would_help(gang: Gang, most_ever: Callable[[Shape], int]) -> bool:
    refusal, pods = gang.refusal, gang.pending.values()
    if refusal is None or not (refusal.eviction_helps or refusal.cause is Cause.SHARE):
        return False
    return not pods or any(most_ever(pod.shape) for pod in pods)
