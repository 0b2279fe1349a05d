"""Hierarchical weighted max-min: each parent's share is divided among its children.

Wants are recorded as they change, and a share is worked out only when it is asked for. So a
session pays for the queues that it serves, and not for all that there are.

With `use_deserved`, queues that state a `deserved` are served first, up to that amount, and only
the rest goes by weight. On 512 GPUs, busy queues that deserve 256 and 128 leave 128 to others.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from volcano_py.api.quantity import PODS, Resources, add_to, raise_to
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.framework.shares import water_level
from volcano_py.scheduling.plugins.queue_shares.limits import Limits


class _Levels(NamedTuple):
    """How one parent's share of one resource is divided."""

    of_claim: float = 1.0
    """The part of its claim that each child gets. Below 1 if more is deserved than there is."""
    per_weight: float = math.inf


class WeightedShares:
    def __init__(self, limits: Limits, *, use_deserved: bool = False) -> None:
        self.limits = limits
        self._use_deserved = use_deserved
        self._total: Resources = {}
        members = [queue for siblings in limits.members.values() for queue in siblings]
        self._seen: dict[Queue, object] = {q: None for q in members if q not in limits.members}
        self._usable: dict[Queue, Resources] = {queue: {} for queue in members}
        """What each subtree could use: its want, between its guarantee and its capability."""
        self._below: dict[Queue, Resources] = {parent: {} for parent in limits.members}
        """The sum of that over a parent's children."""
        self._claimed: dict[Queue, Resources] = {queue: {} for queue in members}
        """The part of what it could use that a subtree deserves by its specs."""
        self._claimed_below: dict[Queue, Resources] = {parent: {} for parent in limits.members}
        self._levels: dict[tuple[Queue, str], _Levels] = {}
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
            parent = self.limits.parent(queue)
            shares = self._shares[queue] = {}
            for name in self._usable[queue]:
                of_claim, per_weight = self._levels_in(parent, name)
                by_weight = min(per_weight * queue.weight, self._most(queue, name))
                shares[name] = max(self._least(queue, name, of_claim), by_weight)
        return shares

    def stated(self, queue: Queue) -> Resources:
        """The part of its `deserved` that is in force."""
        return queue.deserved if self._use_deserved else {}

    def _least(self, queue: Queue, name: str, of_claim: float) -> float:
        return max(queue.guarantee.get(name, 0), of_claim * self._claimed[queue].get(name, 0))

    def _most(self, queue: Queue, name: str) -> int:
        amounts = self._claimed if name in self.stated(queue) else self._usable
        return amounts[queue].get(name, 0)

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
                if self._use_deserved:
                    self._record_claim(queue, parent)
            parents.pop(self.limits.root, None)
            wants = parents

    def _record_claim(self, queue: Queue, parent: Queue) -> None:
        """A parent that states no `deserved` claims what its children do."""
        usable, deserved = self._usable[queue], self._claimed_below.get(queue, {}) | queue.deserved
        claimed = {name: min(amount, usable.get(name, 0)) for name, amount in deserved.items()}
        add_to(self._claimed_below[parent], self._claimed[queue], -1)
        add_to(self._claimed_below[parent], claimed)
        self._claimed[queue] = claimed

    def _levels_in(self, parent: Queue, name: str) -> _Levels:
        levels = self._levels.get((parent, name))
        if levels is None:
            at_root = parent is self.limits.root
            total = self.limits.ceiling(parent, name) if at_root else self.of(parent).get(name, 0)
            contended = self._below[parent].get(name, 0) > total
            members = self.limits.members[parent]
            levels = self._divide(total, members, name) if contended else _Levels()
            self._levels[parent, name] = levels
        return levels

    def _divide(self, total: float, members: Sequence[Queue], name: str) -> _Levels:
        of_claim = 1.0
        if self._use_deserved and any(claims := [self._claimed[q].get(name, 0) for q in members]):
            floors = [self._least(queue, name, 0) for queue in members]
            of_claim = min(1, water_level(total, [c or 1 for c in claims], floors, claims))
        per_weight = water_level(
            total,
            [queue.weight for queue in members],
            [self._least(queue, name, of_claim) for queue in members],
            [self._most(queue, name) for queue in members],
        )
        return _Levels(of_claim, per_weight)
