"""Whose turn it is: the best branch at each level of the tree, then that queue's best gang."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias, cast

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.framework.hooks import (
    FLAG_OF,
    NamespaceOrder,
    QueueOrder,
    QueueShares,
    Rank,
)
from volcano_py.scheduling.ordering.fifo import Lines, place_in_line
from volcano_py.scheduling.session import Session

_Key: TypeAlias = tuple[Any, ...]


class _Branch:
    """A heap of further branches or, if it has an `order`, a lane: a heap of gangs."""

    __slots__ = ("branches", "heap", "key", "order")

    def __init__(self, key: Callable[[], _Key] = tuple) -> None:
        self.key = key
        self.heap: list[tuple[_Key, Any]] = []
        self.branches: dict[object, _Branch] = {}
        self.order: Callable[[Gang], _Key] | None = None

    def branch(self, name: object, key: Callable[[], _Key]) -> "_Branch":
        return self.branches.get(name) or self.branches.setdefault(name, _Branch(key))

    def arrange(self) -> None:
        for branch in self.branches.values():
            branch.arrange()
            # An only child is never ranked, which keeps one queue as cheap as none.
            self.heap.append((branch.key() if len(self.branches) > 1 else (), branch))
        heapq.heapify(self.heap)


def _ranker(order: QueueOrder, shares: QueueShares | None) -> Callable[[Queue, bool, bool], Rank]:
    if shares is not None and shares is cast(object, order):
        return shares.branch_rank
    return lambda queue, *_: order.queue_rank(queue)


class GangQueue:
    """Yields gangs, and ranks the branches above each afresh after it has been served."""

    def __init__(self, session: Session, gangs: Iterable[Gang], *, admitting: bool = False) -> None:
        """With `admitting`, a queue is ranked as if all that it was admitted for were running."""
        self._policy = policy = session.policy
        self._session = session
        self._admitting = admitting
        self._nested = any(
            shares.nested for shares in policy.having(QueueShares, FLAG_OF[QueueOrder])
        )
        self._rankers = [_ranker(order, policy.shares) for order in policy.queue_orders]
        self._by_namespace: NamespaceOrder | None = next(iter(policy.having(NamespaceOrder)), None)
        self._top = self._lane = _Branch()
        by_queue: dict[Queue, list[Gang]] = {}
        for gang in gangs:
            by_queue.setdefault(gang.queue, []).append(gang)
        for queue, members in by_queue.items():
            self._fill(self._branch_of(queue), queue, members)
        self._top.arrange()
        self._lines = Lines(session, {q for q in by_queue if q.fifo}, admitting=admitting)

    def put_back(self, gang: Gang) -> None:
        """Queue a gang in the lane being served: the same gang again, or the next in its class."""
        assert self._lane.order
        heapq.heappush(self._lane.heap, (self._lane.order(gang), gang))

    def __iter__(self) -> Iterator[Gang]:
        fifo = bool(self._lines)
        while self._top.heap:
            trail, branch = [], self._top
            while branch.order is None:
                trail.append(branch)
                branch = branch.heap[0][1]
            self._lane, gang = branch, heapq.heappop(branch.heap)[1]
            if not (fifo and self._lines.hold_back(gang)):
                yield gang
            if follower := self._session.cluster.scheduling_queue.pass_turn(
                gang, self._session.lendable
            ):
                self.put_back(follower)
            if fifo and (follower := self._lines.next_after(gang)):
                self.put_back(follower)
            if self._by_namespace:
                self._by_namespace.gang_served()
            for parent in reversed(trail):
                if not branch.heap:
                    heapq.heappop(parent.heap)
                elif len(parent.heap) > 1:
                    heapq.heapreplace(parent.heap, (branch.key(), branch))
                branch = parent
        self._lines.wake_those_behind()

    def _branch_of(self, queue: Queue) -> _Branch:
        branch, lineage = self._top, queue.lineage
        if self._nested:
            # A leaf's priority counts across the whole tree, so each priority gets a subtree.
            band = (-queue.anchor.priority,)
            branch, path = branch.branch(band, partial(tuple, band)), lineage[:-1] or lineage
        else:
            path = lineage[: lineage.index(queue.anchor) + 1]
        for step in reversed(path):
            branch = branch.branches.get(step) or branch.branch(step, partial(self._key, step))
        return branch.branch(None, partial(self._key, queue, True)) if queue.children else branch

    def _fill(self, branch: _Branch, queue: Queue, gangs: list[Gang]) -> None:
        if queue.fifo or not (self._by_namespace and self._by_namespace.ranks_namespaces_in(queue)):
            branch.order = place_in_line if queue.fifo else self._policy.gang_sort_key
            branch.heap = [(branch.order(gang), gang) for gang in gangs]
            return
        # Serving a gang changes the rank of its whole namespace, so each has a lane.
        for gang in gangs:
            lane = branch.branches.get(gang.namespace)
            if lane is None:
                lane = branch.branches[gang.namespace] = _Branch()
                lane.key, lane.order = partial(self._key_of_first, lane.heap), self._key_in_lane
            lane.heap.append((self._key_in_lane(gang), gang))

    def _key(self, queue: Queue, direct: bool = False) -> _Key:
        return *[rank(queue, self._admitting, direct) for rank in self._rankers], queue.name

    def _key_of_first(self, lane: list[tuple[_Key, Any]]) -> _Key:
        return self._policy.gang_sort_key(lane[0][1])

    def _key_in_lane(self, gang: Gang) -> _Key:
        orders = (order for order in self._policy.gang_orders if order is not self._by_namespace)
        return *[order.gang_rank(gang) for order in orders], gang.spec.created, gang.key
