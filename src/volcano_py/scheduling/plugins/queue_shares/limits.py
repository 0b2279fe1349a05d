"""What a queue can reach, once the guarantees of the others are set aside."""

import copy
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from volcano_py.api.quantity import MAX_AMOUNT, Resources, add_to, excess
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.queues.queues import Queues
from volcano_py.scheduling.framework.shares import available

_NOTHING: Resources = {}


class Shortage(NamedTuple):
    """What is left for a queue that asks for too much, given the others' guarantees."""

    left: int
    withheld: int
    """By the unused guarantees of other queues."""


class _Ceilings(dict[str, float]):
    def __init__(self, work_out: Callable[[str], float]) -> None:
        self._work_out = work_out

    def __missing__(self, name: str) -> float:
        return self.setdefault(name, self._work_out(name))


class Limits:
    """The tree of queues as one sharing plugin sees it, for one revision of the queues.

    Unless `nested`, the Queues that take work stand side by side under root. Unless `tenants`, a
    NamespaceQueue's work counts as its Queue's.
    """

    def __init__(self, queues: Queues, *, nested: bool, tenants: bool) -> None:
        self.revision = queues.revision
        self.root = root = queues.root
        self.total: Resources = {}
        self.members: dict[Queue, list[Queue]] = {root: []}
        """By parent."""
        self._paths: dict[Queue, tuple[Queue, ...]] = {}
        self._guarantors: dict[Queue, list[Queue]] = {}
        self._guaranteed: dict[Queue, Resources] = {}
        self._ceilings: dict[Queue, Mapping[str, float]] = {}
        for queue in queues:
            if queue is root or queue.lineage[-1] is not root:
                continue
            head = queue if nested and tenants else queue.anchor
            path = self._paths[queue] = head.lineage[:-1] if nested else (head,)
            if head is queue and (nested or queue.leaf or any(c.namespace for c in queue.children)):
                parent = path[1] if len(path) > 1 else root
                self.members.setdefault(parent, []).append(queue)
                if queue.guarantee:
                    self._guarantors.setdefault(parent, []).append(queue)
                    add_to(self._guaranteed.setdefault(parent, {}), queue.guarantee)
        self.guaranteed_names = {name for sums in self._guaranteed.values() for name in sums}

    def unasked_guarantees(self) -> Resources:
        """The sum of what queues are guaranteed beyond what their pods ask for."""
        total: Resources = {}
        for queue in (queue for siblings in self._guarantors.values() for queue in siblings):
            if not any(ancestor.guarantee for ancestor in self.path(queue)[1:]):
                add_to(total, excess(queue.guarantee, queue.demand))
        return total

    def resize(self, total: Resources) -> None:
        if total != self.total:
            self.total, self._ceilings = total, {}

    def with_endless(self, name: str) -> "Limits":
        """The limits if the nodes had any amount of this resource: would more nodes help?"""
        grown = copy.copy(self)
        grown.resize({name: MAX_AMOUNT})
        return grown

    def path(self, queue: Queue) -> tuple[Queue, ...]:
        """The queues that answer for this one's work, from the bottom up and without root."""
        return self._paths.get(queue, ())

    def parent(self, queue: Queue) -> Queue:
        path = self.path(queue)
        return path[1] if len(path) > 1 else self.root

    def ceiling(self, queue: Queue, name: str) -> float:
        """The most that it could hold if no other queue ran anything."""
        return self.ceilings(queue)[name]

    def ceilings(self, queue: Queue) -> Mapping[str, float]:
        """By resource, each worked out when it is first read."""
        known = self._ceilings.get(queue)
        if known is None:
            parent = self.parent(queue)
            if queue is self.root or not self.path(queue):
                known = _Ceilings(partial(self._at_top, queue))
            elif parent in self._guaranteed or any(q.capability for q in queue.lineage):
                known = _Ceilings(partial(self._below, parent, queue))
            else:
                known = self.ceilings(parent)
            self._ceilings[queue] = known
        return known

    def _at_top(self, queue: Queue, name: str) -> float:
        return min(available(self.total, name), capability(queue, name))

    def _below(self, parent: Queue, queue: Queue, name: str) -> float:
        unpromised = self.ceiling(parent, name) - self._guaranteed.get(parent, _NOTHING).get(
            name, 0
        )
        return min(max(unpromised, 0) + queue.guarantee.get(name, 0), capability(queue, name))

    def short_of(self, queue: Queue, name: str, needed: int, elsewhere: int) -> Shortage | None:
        """If unused guarantees leave the queue less than it needs, give what they leave.

        `elsewhere` is free room on which no guarantee can be kept, such as on cordoned nodes.
        """
        # Assuming that no guarantee is in use needs no pass over the guarantors.
        if needed <= self._room(queue, name, elsewhere, exact=False)[0]:
            return None
        room, withheld = self._room(queue, name, elsewhere, exact=True)
        return Shortage(int(room), withheld) if withheld and needed > room else None

    def _room(self, queue: Queue, name: str, elsewhere: int, *, exact: bool) -> tuple[float, int]:
        parent, path, withheld = self.root, self.path(queue), 0
        room = min(available(self.total, name) - elsewhere, capability(parent, name))
        room -= parent.allocated.get(name, 0)
        # The last step is the queue's own work, beside the NamespaceQueues attached to it.
        for child in (*reversed(path), None):
            if exact:
                others = (q for q in self._guarantors.get(parent, ()) if q is not child)
                unused = sum(_unused_guarantee(other, name) for other in others)
            else:
                unused = self._guaranteed.get(parent, _NOTHING).get(name, 0)
            room, withheld = room - unused, withheld + unused
            if child:
                below_limit = child.capability.get(name, math.inf) - child.allocated.get(name, 0)
                room, parent = min(max(room, _unused_guarantee(child, name)), below_limit), child
        return room, withheld


def capability(queue: Queue, name: str) -> float:
    """Its own or the one that it inherits."""
    return min([each.capability.get(name, math.inf) for each in queue.lineage])


def _unused_guarantee(queue: Queue, name: str) -> int:
    return max(0, queue.guarantee.get(name, 0) - queue.allocated.get(name, 0))
