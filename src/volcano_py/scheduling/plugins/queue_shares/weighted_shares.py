"""Hierarchical weighted max-min: each parent's share is divided among its children.

Wants are recorded as they change, and a share is worked out only when it is asked for. So a
session pays for the queues that it serves, and not for all that there are.
"""

import math
from collections.abc import Mapping

from volcano_py.api.quantity import PODS, Resources, add_to, raise_to
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.framework.shares import water_level
from volcano_py.scheduling.plugins.queue_shares.limits import Limits


class WeightedShares:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._total: Resources = {}
        members = [queue for siblings in limits.members.values() for queue in siblings]
        self._seen: dict[Queue, object] = {q: None for q in members if q not in limits.members}
        self._usable: dict[Queue, Resources] = {queue: {} for queue in members}
        """What each subtree could use: its want, between its guarantee and its capability."""
        self._below: dict[Queue, Resources] = {parent: {} for parent in limits.members}
        """The sum of that over a parent's children."""
        self._levels: dict[tuple[Queue, str], float] = {}
        self._shares: dict[Queue, dict[str, float]] = {}

    def update(self, without_pods: Mapping[Queue, Resources]) -> None:
        """Fix the shares for a session. `without_pods` is what groups with no pods yet want."""
        changed = [
            queue
            for queue, seen in self._seen.items()
            if seen != (queue.demand, queue.allocated, queue.inqueue, without_pods.get(queue))
        ]
        wants = {}
        for queue in changed:
            totals = (queue.demand, queue.allocated, queue.inqueue)
            self._seen[queue] = (*map(dict, totals), without_pods.get(queue))
            want = wants[queue] = dict(queue.usage(admitting=True))
            if not queue.fault:
                raise_to(want, queue.demand)
                add_to(want, without_pods.get(queue, {}))
        self._record(wants)
        if changed or self._total != self.limits.total:
            self._total, self._levels, self._shares = self.limits.total, {}, {}

    def of(self, queue: Queue) -> Mapping[str, float]:
        shares = self._shares.get(queue)
        if shares is None:
            if queue not in self._usable:
                return {}
            parent, weight, floors = self.limits.parent(queue), queue.weight, queue.guarantee
            shares = self._shares[queue] = {
                name: max(floors.get(name, 0), min(self._level(parent, name) * weight, most))
                for name, most in self._usable[queue].items()
            }
        return shares

    def _record(self, wants: dict[Queue, Resources]) -> None:
        """Carry new wants up the tree, a level at a time."""
        while wants:
            parents = {}
            for queue, want in wants.items():
                usable = {name: amount for name, amount in want.items() if name != PODS}
                for ancestor in queue.lineage:
                    for name, limit in ancestor.capability.items():
                        if usable.get(name, 0) > limit:
                            usable[name] = limit
                raise_to(usable, queue.guarantee)
                parent = self.limits.parent(queue)
                below = parents[parent] = self._below[parent]
                add_to(below, self._usable[queue], -1)
                add_to(below, usable)
                self._usable[queue] = usable
            parents.pop(self.limits.root, None)
            wants = parents

    def _level(self, parent: Queue, name: str) -> float:
        level = self._levels.get((parent, name))
        if level is None:
            limits, level = self.limits, math.inf
            at_root = parent is limits.root
            total = limits.ceiling(parent, name) if at_root else self.of(parent).get(name, 0)
            if self._below[parent].get(name, 0) > total:
                members = limits.members[parent]
                level = water_level(
                    total,
                    [queue.weight for queue in members],
                    [queue.guarantee.get(name, 0) for queue in members],
                    [self._usable[queue].get(name, 0) for queue in members],
                )
            self._levels[parent, name] = level
        return level
