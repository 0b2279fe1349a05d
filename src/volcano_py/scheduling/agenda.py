"""Whose turn it is: the best queue, then that queue's best gang."""

import heapq
from collections.abc import Iterable, Iterator
from typing import Any

from volcano_py.cluster.gang import Gang
from volcano_py.cluster.queues import Queue
from volcano_py.scheduling.session import Session


class Agenda:
    """Yields gangs, and ranks the queue afresh after each has been served."""

    def __init__(self, session: Session, gangs: Iterable[Gang]) -> None:
        self._policy = session.policy
        self._gangs: dict[Queue, list[tuple[tuple[Any, ...], Gang]]] = {}
        for gang in gangs:
            self.put_back(gang)

    def put_back(self, gang: Gang) -> None:
        """Give the gang that is being served another turn, at its new rank."""
        heapq.heappush(self._gangs.setdefault(gang.queue, []), (self._policy.gang_key(gang), gang))

    def __iter__(self) -> Iterator[Gang]:
        queues = [(self._policy.queue_key(queue), queue) for queue in self._gangs]
        heapq.heapify(queues)
        while queues:
            _, queue = heapq.heappop(queues)
            yield heapq.heappop(self._gangs[queue])[1]
            if self._gangs[queue]:
                heapq.heappush(queues, (self._policy.queue_key(queue) if queues else (), queue))
