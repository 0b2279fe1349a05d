"""Which refused gangs are worth an eviction plan in this session."""

import math
from collections.abc import Iterable

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gang import Gang
from volcano_py.cluster.refusal import Cause

_RECHECK_SECONDS = 1.0


class Claimants:
    """Almost any change can make eviction helpful, so sleepers are rechecked on a beat instead."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._checked_at = -math.inf
        self._changes_seen = -1

    def due(self, refused: Iterable[Gang], now: float) -> list[Gang]:
        cluster, waiting = self._cluster, self._cluster.waiting
        if cluster.changes != self._changes_seen:
            if now >= self._checked_at + _RECHECK_SECONDS:
                self._checked_at, self._changes_seen = now, cluster.changes
                refused = dict.fromkeys([*waiting.firsts(), *refused])
            elif sleeper := next(iter(waiting.asleep), None):
                waiting.set_alarm(sleeper, self._checked_at + _RECHECK_SECONDS)
        holders = cluster.holds.by_gang
        return [g for g in refused if g in waiting.asleep and (_room_would_help(g) or g in holders)]


def may_evict(gang: Gang) -> bool:
    return all(pod.member and pod.member.may_preempt for pod in gang.pending.values())


def _room_would_help(gang: Gang) -> bool:
    refusal = gang.refusal
    return refusal is not None and (refusal.eviction_helps or refusal.cause is Cause.SHARE)
