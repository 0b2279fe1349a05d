"""Hierarchical weighted max-min: each parent's share is divided among its children.

Wants are recorded as they change, and a share is worked out only when it is asked for. So a
session pays for the queues that it serves, and not for all that there are.

With `use_deserved`, queues that state a `deserved` are served first, up to that amount, and only
the rest goes by weight. On 512 GPUs, busy queues that deserve 256 and 128 leave 128 to others.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from volcano_py.api.quantity import PODS, Resources, add_to, is_model, raise_to
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.framework.shares import available, water_level
from volcano_py.scheduling.plugins.queue_shares.limits import Limits, capability
from volcano_py.scheduling.plugins.queue_shares.usable_room import Division


class _Levels(NamedTuple):
    """How one parent's share of one resource is divided."""

    of_claim: float = 1.0
    """The part of its claim that each child gets. Below 1 if more is deserved than there is."""
    per_weight: float = math.inf


class WeightedShares:
    """`update` records what the queues want, and `of` gives the share of one."""

    def __init__(self, limits: Limits, *, use_deserved: bool = False) -> None:
        self.limits = limits
        self._use_deserved = use_deserved
        self._total: Resources = {}
        self._own: dict[Queue, Resources] = {}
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
        self._judged_by: dict[Queue, list[str]] = {}

    def update(self, without_pods: Mapping[Queue, Resources], division: Division) -> None:
        """Fix the shares for a session. `without_pods` is what groups with no pods yet want."""
        further = {queue: dict(amounts) for queue, amounts in without_pods.items()}
        for queue, amounts in division.hopeless.items():
            add_to(further.setdefault(queue.anchor, {}), amounts, -1)
        changed = [
            queue
            for queue, seen in self._seen.items()
            if seen != (queue.demand, queue.allocated, queue.inqueue, further.get(queue))
        ]
        wants = {}
        for queue in changed:
            totals = (queue.demand, queue.allocated, queue.inqueue)
            self._seen[queue] = (*map(dict, totals), further.get(queue))
            want = wants[queue] = dict(queue.usage(admitting=True))
            if not queue.fault:
                raise_to(want, queue.demand)
                add_to(want, further.get(queue, {}))
        self._record(wants)
        own: dict[Queue, Resources] = {}
        for queue, amounts in division.own.items():
            usable = self._usable.get(queue.anchor, {})
            wanted = {name: min(amount, usable.get(name, 0)) for name, amount in amounts.items()}
            for ancestor in self.limits.path(queue):
                add_to(own.setdefault(ancestor, {}), wanted)
        if changed or (self._total, self._own) != (division.total, own):
            self._total, self._own, self._levels, self._shares = division.total, own, {}, {}

    def of(self, queue: Queue) -> Mapping[str, float]:
        shares = self._shares.get(queue)
        if shares is None:
            if queue not in self._usable:
                return {}
            parent = self.limits.parent(queue)
            # Nobody asks for a model, so no want can be divided: a queue has what its spec says.
            stated = queue.guarantee | self.stated(queue)
            shares = self._shares[queue] = {n: q for n, q in stated.items() if is_model(n)}
            for name in self._usable[queue]:
                of_claim, per_weight = self._levels_in(parent, name)
                by_weight = min(per_weight * queue.weight, self._most(queue, name))
                shares[name] = max(self._least(queue, name, of_claim), by_weight)
        return shares

    def stated(self, queue: Queue) -> Resources:
        """The part of its `deserved` that is in force."""
        return queue.deserved if self._use_deserved else {}

    def judged_by(self, queue: Queue) -> list[str]:
        """The resources that the queue's `deserved` lists.

        If it has none, those of its guarantee and of its ancestors' `deserved` and guarantees.
        Models are then left out, since a parent's share of one is not divided among its children.
        """
        if queue not in self._judged_by:
            path = self.limits.path(queue) if self._use_deserved else ()
            promised = (name for each in path for name in each.deserved | each.guarantee)
            names = self.stated(queue) or {name for name in promised if not is_model(name)}
            self._judged_by[queue] = sorted(name for name in names if name != PODS)
        return self._judged_by[queue]

    def _least(self, queue: Queue, name: str, of_claim: float) -> float:
        own = min(self._own.get(queue, {}).get(name, 0), self._usable[queue].get(name, 0))
        return max(queue.guarantee.get(name, 0), own, of_claim * self._claimed[queue].get(name, 0))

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
                for model in list(filter(is_model, usable)):
                    del usable[model]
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
            if parent is self.limits.root:
                total = min(available(self._total, name), capability(parent, name))
            else:
                total = self.of(parent).get(name, 0)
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
