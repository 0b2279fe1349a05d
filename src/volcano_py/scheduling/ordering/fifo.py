"""Queues with `dequeueStrategy: fifo`: nothing passes a gang that has yet to start."""

from collections import deque
from collections.abc import Collection
from itertools import chain, dropwhile, islice

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.queues import Queue
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.session import Session


def place_in_line(gang: Gang) -> tuple[int, float, str]:
    return -gang.spec.priority, gang.spec.created, gang.key


class Lines:
    def __init__(self, session: Session, queues: Collection[Queue], *, admitting: bool) -> None:
        self._session = session
        self._admitting = admitting
        waiting = session.cluster.scheduling_queue
        everyone = chain(waiting.active, waiting.unschedulable) if queues else ()
        self._lines: dict[Queue, deque[Gang]] = {queue: deque() for queue in queues}
        for gang in sorted((g for g in everyone if g.queue in queues), key=place_in_line):
            self._lines[gang.queue].append(gang)

    def __bool__(self) -> bool:
        return bool(self._lines)

    def hold_back(self, gang: Gang) -> bool:
        """If the gang must wait for another, refuse it and say so."""
        line, session = self._lines.get(gang.queue), self._session
        while line and not self._blocks(line[0]):
            line.popleft()
        if not line or place_in_line(gang) <= place_in_line(line[0]) or session.obstacle(gang):
            return False
        if gang.active:
            return False  # It started before its turn was in question, and may grow.
        head, scope = line[0], gang.queue.scope
        if gang.admitted and not gang.lapsed:
            gang.lapsed = True  # It cannot use the quota, so other queues may.
            session.cluster.gangs.account(gang, session.now)
        detail = f"{scope} is fifo, and {head.key} is ahead"
        session.refuse(gang, Refusal(Cause.QUOTA, detail, scope))
        session.cluster.queues.lines.add(gang, head.key, self._state(head))
        return True

    def move_up(self) -> None:
        """Wake the gangs behind one that has started, changed or gone."""
        cluster = self._session.cluster
        for line in () if self._admitting else self._lines.values():
            # One that fell asleep before the head's pods came has yet to give up its quota.
            for gang in islice(dropwhile(lambda gang: not self._blocks(gang), line), 1, None):
                if gang.inqueue and not gang.active and self._blocks(gang):
                    cluster.scheduling_queue.wake(gang)
        cluster.queues.lines.requeue(
            cluster.scheduling_queue,
            lambda key, state: state != self._state(cluster.gangs.by_key.get(key)),
        )

    def _blocks(self, gang: Gang) -> bool:
        if self._session.obstacle(gang) or gang.gated:
            return False
        if not gang.admitted:
            # Those admitted before it came hold quota that it may need, so they go on.
            return self._admitting
        return _unstarted(gang) and not (self._admitting and gang.refusal is None)

    def _state(self, gang: Gang | None) -> object:
        if gang is None:
            return None
        progress = gang.spec.missing, gang.gated, gang.admitted, _unstarted(gang)
        return gang.queue, place_in_line(gang), progress


def _unstarted(gang: Gang) -> bool:
    return bool(gang.pending) and not (gang.started and gang.intact)
