"""Which refused gangs are worth an eviction plan in this session."""

import math
from collections.abc import Callable, Iterable

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.refusal import Cause

_RECHECK_SECONDS = 1.0


class Preemptors:
    """Almost any change can make eviction helpful, so no queueing hint could name them all.

    Instead, the first gang of each class is looked at again after a change, once a second at most.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._checked_at = -math.inf
        self._changes_seen = -1
        self._recheck_at = math.inf

    @property
    def next_check(self) -> float:
        if not self._cluster.scheduling_queue.unschedulable:
            return math.inf
        if self._cluster.changes == self._changes_seen:
            return self._recheck_at
        return min(self._recheck_at, self._checked_at + _RECHECK_SECONDS)

    def recheck_at(self, time: float) -> None:
        """For when a victim's protection ends, which is no change in the cluster."""
        self._recheck_at = min(self._recheck_at, time)

    def due(
        self, refused: Iterable[Gang], now: float, most_ever: Callable[[Shape], int]
    ) -> list[Gang]:
        """`most_ever` says how many pods of a shape the nodes would hold if they were empty."""
        cluster, waiting = self._cluster, self._cluster.scheduling_queue
        if now >= self.next_check:
            self._checked_at, self._changes_seen, self._recheck_at = now, cluster.changes, math.inf
            refused = dict.fromkeys([*waiting.firsts(), *refused])
        holders = cluster.holds.by_gang
        return [
            gang
            for gang in refused
            if gang in waiting.unschedulable
            and (gang in holders or _room_would_help(gang, most_ever))
        ]


def may_evict(gang: Gang) -> bool:
    pods = gang.pending.values()
    return gang.spec.may_preempt and all(pod.member and pod.member.may_preempt for pod in pods)


def _room_would_help(gang: Gang, most_ever: Callable[[Shape], int]) -> bool:
    refusal, pods = gang.refusal, gang.pending.values()
    if refusal is None or not (refusal.eviction_helps or refusal.cause is Cause.SHARE):
        return False
    return not pods or any(most_ever(pod.shape) for pod in pods)
