"""Which refused gangs are worth an eviction plan in this session."""

import heapq
import math
from collections.abc import Callable, Collection, Iterable
from itertools import chain

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.refusal import Cause
from volcano_py.scheduling.framework.spent_budgets import only_borrows
from volcano_py.scheduling.plan import Steps

_RECHECK_SECONDS = 1.0
_CLASSES_PER_SECOND = 200
_GANGS_PER_SESSION = 32


class Preemptors:
    """A refused gang is offered to the planner at once, and again when its prospects have changed.

    Plans are dear, so a session takes only some of the gangs. New work that fits is then placed
    between two sessions, and does not wait for the search on behalf of work that does not.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._line: list[tuple[int, float, str]] = []
        """A heap of the gangs that are still to be offered, the most urgent first."""
        self._in_line: set[str] = set()
        self._rest_until = -math.inf
        self._recheck_at, self._rechecked_at = math.inf, -math.inf

    @property
    def unfinished(self) -> bool:
        return bool(self._line)

    @property
    def next_check(self) -> float:
        waiting = self._cluster.scheduling_queue
        if not waiting.unschedulable:
            return math.inf
        return min(self._recheck_at, self._rest_until if waiting.victim_changes else math.inf)

    def recheck_at(self, time: float) -> None:
        """For when a victim's protection ends, which is no change in the cluster."""
        self._recheck_at = min(self._recheck_at, max(time, self._rechecked_at + _RECHECK_SECONDS))

    def take_recheck(self, now: float) -> bool:
        """Whether a time given to `recheck_at` has come."""
        if now < self._recheck_at:
            return False
        self._recheck_at, self._rechecked_at = math.inf, now
        if self._rest_until <= now + _RECHECK_SECONDS:
            self._rest_until = now
        return True

    def clear(self) -> None:
        self._line, self._in_line = [], set()

    def due(
        self, refused: Iterable[Gang], now: float, most_ever: Callable[[Shape], int]
    ) -> Steps[list[Gang]]:
        """The gangs to plan evictions for in this session.

        `most_ever` says how many pods of a shape the nodes would hold if they were empty.
        """
        cluster, waiting = self._cluster, self._cluster.scheduling_queue
        if recheck := waiting.victim_changes and now >= self._rest_until:
            concerned = waiting.take_victim_changes()
            self._rest_until = now + _RECHECK_SECONDS * (1 + len(concerned) // _CLASSES_PER_SECOND)
            self._enter(concerned)
        # The first of a class stands for the rest, and passes the turn on if it gets room.
        self._enter(dict.fromkeys(map(waiting.first_like, refused)))
        # Gangs that hold room skip the line, since their holds must be reviewed.
        holds = cluster.holds.by_gang
        holders = holds if recheck else (gang for gang in refused if gang in holds)
        due = dict.fromkeys(gang for gang in holders if gang in waiting.unschedulable)
        most = len(due) + _GANGS_PER_SESSION
        while self._line and len(due) < most:
            *_, key = heapq.heappop(self._line)
            self._in_line.remove(key)
            gang = cluster.gangs.by_key.get(key)
            if gang and gang in waiting.unschedulable and _room_would_help(gang, most_ever):
                due[gang] = None
            yield None
        return list(due)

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
