"""Bounds what running gangs keep set aside, and do not use, by their queue's share.

A Spark driver needs room kept for its executors. But any user can run one tiny pod and state all
GPUs as minResources. So what a queue has set aside beyond its share keeps no other queue's groups
from being admitted, and after ten minutes none of its own.
"""

from collections.abc import Iterable
from functools import cache

from volcano_py.api.quantity import Resources, add_to, excess
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pending.queue import SchedulingQueue
from volcano_py.cluster.queues.queue import Queue

_OWN_QUEUE_SECONDS = 600


class UnusedMinimums:
    """Keeps `Queue.beyond_share` up to date."""

    def __init__(self, waiting: SchedulingQueue) -> None:
        self._waiting = waiting
        self._since: dict[Gang, float] = {}
        """The gangs that run below their minResources."""
        self._beyond: dict[Queue, Resources] = {}

    def note(self, gang: Gang, now: float) -> None:
        if gang.active and gang.inqueue:
            self._since.setdefault(gang, now)
        elif self._since:
            self._since.pop(gang, None)

    def update(self, capacity: Resources, now: float) -> None:
        """Call before admitting. Wakes the gangs that wait for what has been opened to them."""
        if not (self._since or self._beyond):
            return
        shares, beyond = _Shares(capacity), dict[Queue, Resources]()
        for queue, amounts in shares.overstepped_by(self._since).items():
            for ancestor in queue.lineage[1:]:
                add_to(beyond.setdefault(ancestor, {}), amounts)
        overdue = []
        for gang, since in self._since.items():
            if now >= since + _OWN_QUEUE_SECONDS:
                overdue.append(gang)
            elif beyond:
                self._waiting.set_alarm(gang, since + _OWN_QUEUE_SECONDS)
        for queue, amounts in shares.overstepped_by(overdue).items():
            add_to(beyond.setdefault(queue, {}), amounts)
        for queue in self._beyond | beyond:
            self._waiting.notify_quota(excess(beyond.get(queue, {}), queue.beyond_share), queue)
            queue.beyond_share = beyond.get(queue, {})
        self._beyond = beyond


class _Shares:
    """What each Queue would get if all wanted everything, so that no user can raise it."""

    def __init__(self, capacity: Resources) -> None:
        self._capacity = capacity
        self._weights = cache(_weight_of_children)

    def overstepped_by(self, gangs: Iterable[Gang]) -> dict[Queue, Resources]:
        """By Queue, how much of what these gangs do not use lies beyond its share."""
        unused: dict[Queue, Resources] = {}
        for gang in gangs:
            add_to(unused.setdefault(gang.queue.anchor, {}), gang.inqueue)
        beyond = {}
        for queue, amounts in unused.items():
            left = excess({name: self._share(queue, name) for name in amounts}, queue.allocated)
            if over := excess(amounts, left):
                beyond[queue] = over
        return beyond

    def _share(self, queue: Queue, name: str) -> int:
        if name in queue.deserved:
            share = queue.deserved[name]
        elif len(queue.lineage) > 1:
            parent = queue.lineage[1]
            share = self._share(parent, name) * queue.weight // max(self._weights(parent), 1)
        else:
            share = self._capacity.get(name, 0)
        share = max(share, queue.guarantee.get(name, 0))
        return min(share, queue.capability.get(name, share))


def _weight_of_children(parent: Queue) -> int:
    return sum(child.weight for child in parent.children if child.anchor is child)
