"""Queues with `dequeueStrategy: fifo`: nothing passes a gang that has yet to start."""

from collections import deque
from collections.abc import Collection
from itertools import chain, dropwhile, islice

from volcano_py.cluster.gangs.admission import Lapse
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.session import Session

_IS_FIFO = "is fifo"


def place_in_line(gang: Gang) -> tuple[int, float, str]:
    return -gang.spec.priority, gang.spec.created, gang.key


class Lines:
    """The waiting gangs of each fifo queue, in order, for one pass of one action."""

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
            return False  # A gang that runs already may add pods, whoever is ahead.
        head, scope = line[0], gang.queue.scope
        if gang.admission.sets_quota_aside:
            session.cluster.gangs.release_quota(gang, Lapse.BEHIND_FIFO, session.now)
        detail = f"{scope} {_IS_FIFO}, and {head.key} is ahead"
        gangs, key, seen = session.cluster.gangs.by_key, head.key, _state(head)
        session.cluster.scheduling_queue.wake_when(
            gang, ("fifo", key), lambda: _state(gangs.get(key)) != seen
        )
        session.refuse(gang, Refusal(Cause.QUOTA, detail, scope))
        return True

    def next_after(self, served: Gang) -> Gang | None:
        """Wake and give the gang whose turn has come because this one has started."""
        line = self._lines.get(served.queue)
        if not line or line[0] is not served or self._blocks(served):
            return None
        while line and not self._blocks(line[0]):
            line.popleft()
        waiting = self._session.cluster.scheduling_queue
        if line and line[0] in waiting.unschedulable and line[0].admitted != self._admitting:
            waiting.wake(line[0])
            return line[0]
        return None

    def wake_those_behind(self) -> None:
        """Wake the gangs that a new head has passed, so that they give up their quota and room."""
        cluster = self._session.cluster
        for line in () if self._admitting else self._lines.values():
            for gang in islice(dropwhile(lambda gang: not self._blocks(gang), line), 1, None):
                if not (_is_held_back(gang) or gang.active) and self._blocks(gang):
                    cluster.scheduling_queue.wake(gang)

    def _blocks(self, gang: Gang) -> bool:
        if self._session.obstacle(gang) or gang.gated:
            return False
        if not gang.admitted:
            # It holds up admission only. Gangs that were admitted before it came are still placed,
            # since it may need the quota that they give back when they end.
            return self._admitting
        return _unstarted(gang) and not (self._admitting and gang.refusal is None)


def _is_held_back(gang: Gang) -> bool:
    return bool(gang.refusal and gang.refusal.detail.startswith(f"{gang.queue.scope} {_IS_FIFO}"))


def _state(gang: Gang | None) -> object:
    """All that decides whether a gang keeps those behind it waiting."""
    if gang is None:
        return None
    progress = gang.spec.missing, gang.gated, gang.admitted, _unstarted(gang)
    return gang.queue, place_in_line(gang), progress


def _unstarted(gang: Gang) -> bool:
    return bool(gang.pending) and not (gang.started and gang.intact)
