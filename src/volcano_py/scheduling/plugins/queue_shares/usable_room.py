"""How much there is to divide: what our pods hold, and the idle room that waiting work can use.

Say that `a` holds all 8 GPUs that pods may use, and `b` wants 8. If 8 more lie idle on a cordoned
node, or outside every pod's selector, a total of 16 would leave `a` within its share and `b` with
nothing. A total of 8 gives each 4.

Pods are grouped by their rules about nodes, so a session pays for each set of rules, not each pod.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary, ref

import numpy as np

from volcano_py.api.quantity import MAX_AMOUNT, Resources, add_to, excess, is_extended
from volcano_py.cluster.arrays import Counts, Mask, Scores
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import DEMANDING, State
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.plugins.queue_shares.common_room import CommonRoom
from volcano_py.scheduling.plugins.queue_shares.limits import capability
from volcano_py.scheduling.plugins.queue_shares.oversized import Oversized

_K = TypeVar("_K")
_MAX_POOLS = 64
"""With more sets of rules than this, every node counts."""
_MAX_COMPARED = 32
"""Sizes of pods, and queues, are looked at singly only up to this many in a pool."""


class Division(NamedTuple):
    """The room to divide among the queues in one session."""

    total: Resources
    own: Mapping[Queue, Resources] = {}
    """The room that only one queue's pods can use, and which is therefore that queue's."""
    hopeless: Mapping[Queue, Resources] = {}
    """What a queue asks for beyond all the room that those pods can use."""


@dataclass(eq=False, slots=True)
class _PodPool:
    """The pods that have the same rules about nodes, and the nodes that those rules allow."""

    sample: Shape
    by_queue: Counter[Queue] = field(default_factory=Counter)
    pending: Counter[Shape] = field(default_factory=Counter)
    demand: dict[Queue, Resources] = field(default_factory=dict)
    total_demand: Resources = field(default_factory=dict)
    nodes: Mask | None = None


class _GangDemand(NamedTuple):
    """What one gang adds."""

    queue: Queue
    pods: dict[tuple[Shape, bool], int]
    """By shape, and by whether they are pending."""
    unborn: Resources
    """What it was admitted for, while it has no pods."""


class UsableRoom:
    """Follows the pods by their rules about nodes, so that `divide` need not read them all."""

    def __init__(self, cluster: Cluster, common: CommonRoom) -> None:
        self._cluster = cluster
        self._common = common
        self._pools: dict[Hashable, _PodPool] = {}
        self._keys: WeakKeyDictionary[Shape, Hashable] = WeakKeyDictionary()
        self._parts: dict[Gang, _GangDemand] = {}
        self._unborn: dict[Queue, Resources] = {}
        self._oversized = Oversized()
        self.changed = dict.fromkeys(cluster.gangs)
        self._edits = -1
        self._foreign: Counts = cluster.nodes.free
        self._journal_read = 0
        # Through a weak reference, since a new config may list no plugin that replaces this one.
        this = ref(self)
        cluster.gangs.followers[UsableRoom] = lambda gang: _note(this(), gang)

    def has_no_nodes(self, gang: Gang) -> bool:
        """Whether only new nodes could help the gang, or some pod of it."""
        pools = (self._pools.get(self._key(pod.shape)) for pod in gang.pending.values())
        return gang in self._oversized.gangs or any(
            pool and not self._nodes_of(pool).any() for pool in pools
        )

    def divide(
        self, capacity: Resources, without_pods: Mapping[Queue, Resources], promised: Resources
    ) -> Division:
        """`promised` is the sum of the guarantees that no pod asks for yet."""
        self.changed |= dict.fromkeys(self._oversized.resize(self._cluster.nodes.total))
        self._catch_up()
        hopeless: dict[Queue, Resources] = {}
        for gang, request in self._oversized.gangs.items():
            add_to(hopeless.setdefault(gang.queue, {}), request)
        if len(self._pools) > _MAX_POOLS:
            return Division(capacity, hopeless=hopeless)
        nodes, waiting = self._cluster.nodes, [p for p in self._pools.values() if p.pending]
        room = nodes.allocatable - self._foreign if nodes.foreign else nodes.allocatable
        reach = {pool: self._large_enough(pool, room) for pool in waiting}
        if all(
            mask.all() for mask in (*reach.values(), *map(self._nodes_of, self._pools.values()))
        ):
            return Division(capacity, hopeless=hopeless)

        # A Job has no pods until it is admitted. They are taken to be like those of its queue that
        # wait already or, if there are none, like any pod.
        unknown: Resources = {}
        for queue, amounts in (*without_pods.items(), *self._unborn.items()):
            if not any(queue in pool.demand for pool in waiting):
                add_to(unknown, amounts)
        idle = nodes.free.clip(0).astype(np.float64)
        reached = np.zeros(idle.shape, bool)
        wanted = np.zeros(len(idle))
        for name, column in nodes.resources.items():
            if amount := unknown.get(name, 0) + promised.get(name, 0):
                reached[column] = self._common.nodes(name)
                wanted[column] = min(amount, idle[column] @ reached[column])
        for pool, mask in reach.items():
            reached |= mask
            wanted += np.minimum(self._vector(self._within_capability(pool)), idle @ mask)
            self._note_hopeless(
                pool, self._resources(room.clip(0).astype(np.float64) @ mask), hopeless
            )
        useless = idle.sum(axis=1) - np.minimum(wanted, (idle * reached).sum(axis=1))
        total = excess(capacity, self._resources(useless))
        if unknown:
            return Division(total, hopeless=hopeless)
        in_reach = idle * np.any(list(reach.values()), axis=0)
        return Division(total, self._own_room(room - idle, in_reach), hopeless)

    def _own_room(self, busy: Scores, idle: Scores) -> dict[Queue, Resources]:
        """On the nodes that one queue alone can use: what it holds, and what it could take.

        `idle` leaves out the nodes that no pending pod can use.
        """
        users, shared = dict[Queue, Mask](), np.zeros(busy.shape[1], bool)
        for pool in self._pools.values():
            if len(pool.by_queue) > 1:
                shared |= self._nodes_of(pool)
            else:
                (queue,) = pool.by_queue
                users[queue] = users.get(queue, False) | self._nodes_of(pool)
        shared |= np.sum(list(users.values()), axis=0) > 1
        own = {}
        for queue, mask in users.items():
            if (alone := mask & ~shared).any():
                # Other queues' pods may still run there, from before a taint was set.
                in_use = np.minimum(busy @ alone, self._vector(queue.allocated))
                # Idle room that it does not ask for is no reason to keep what it holds elsewhere.
                asked = self._vector(excess(queue.demand, queue.allocated))
                own[queue] = self._resources(in_use + np.minimum(idle @ alone, asked))
        return own

    def _note_hopeless(
        self, pool: _PodPool, room: Resources, found: dict[Queue, Resources]
    ) -> None:
        for queue, demand in pool.demand.items() if len(pool.demand) <= _MAX_COMPARED else ():
            on_nodes = {name: amount for name, amount in demand.items() if name in room}
            if beyond := excess(on_nodes, room):
                add_to(found.setdefault(queue, {}), beyond)

    def _within_capability(self, pool: _PodPool) -> Resources:
        if len(pool.demand) > _MAX_COMPARED:
            return pool.total_demand
        total: Resources = {}
        for queue, demand in pool.demand.items():
            for name, amount in demand.items():
                left = capability(queue, name) - queue.allocated.get(name, 0)
                add_to(total, {name: int(max(min(amount, left), 0))})
        return total

    def _large_enough(self, pool: _PodPool, room: Counts) -> Mask:
        """The pool's nodes on which a pending pod would fit beside other schedulers' pods."""
        allowed = self._nodes_of(pool)
        if len(pool.pending) > _MAX_COMPARED:
            return allowed
        requests = np.array([self._vector(shape.request) for shape in pool.pending])[:, :, None]
        fits: Mask = allowed & (room.clip(0) >= requests).all(axis=1).any(axis=0)
        return fits

    def _nodes_of(self, pool: _PodPool) -> Mask:
        if pool.nodes is None:
            cluster, nodes = self._cluster, self._cluster.nodes
            allowed = cluster.policy.allowed_nodes(pool.sample)
            pool.nodes = np.ones(len(nodes), bool) if allowed is None else allowed
            for name in filter(is_extended, pool.sample.request):
                pool.nodes = pool.nodes & (cluster.models.amounts(nodes.allocatable, name) > 0)
        return pool.nodes

    def _vector(self, amounts: Resources) -> Scores:
        return np.array(
            [amounts.get(name, 0) for name in self._cluster.nodes.resources], np.float64
        )

    def _resources(self, vector: Scores) -> Resources:
        return dict(zip(self._cluster.nodes.resources, map(int, vector.tolist()), strict=True))

    # Keeping up with the cache

    def _catch_up(self) -> None:
        changed, self.changed = self.changed, {}
        for gang in changed:
            self._oversized.note(gang)
            old = self._parts.pop(gang, None)
            new = _part_of(gang, with_pending=gang not in self._oversized.gangs)
            if new:
                self._parts[gang] = new
            for part, step in ((new, 1), (old, -1)) if old != new else ():
                if part:
                    self._count(part, step)
        self._follow_nodes()

    def _follow_nodes(self) -> None:
        nodes = self._cluster.nodes
        unread, self._journal_read = self._journal_read - nodes.journal_start, nodes.journal_end
        rows = set(nodes.journal[unread:])
        if self._edits != nodes.edits:
            for pool in self._pools.values():
                pool.nodes = None
        if self._edits != nodes.edits or unread < 0:
            self._edits, self._foreign = nodes.edits, np.zeros_like(nodes.allocatable)
            rows = {node.row for node in nodes.rows if node.foreign}
        for row in rows:
            foreign = nodes.rows[row].foreign
            self._foreign[:, row] = [min(foreign.get(n, 0), MAX_AMOUNT) for n in nodes.resources]

    def _count(self, part: _GangDemand, step: int) -> None:
        queue = part.queue
        _add_for(self._unborn, queue, part.unborn, step)
        for (shape, pending), count in part.pods.items():
            key = self._key(shape)
            pool = self._pools.get(key) or self._pools.setdefault(key, _PodPool(shape))
            _tally(pool.by_queue, queue, count * step)
            if pending:
                _tally(pool.pending, shape, count * step)
                _add_for(pool.demand, queue, shape.request, count * step)
                add_to(pool.total_demand, shape.request, count * step)
            if not pool.by_queue:
                del self._pools[key]

    def _key(self, shape: Shape) -> Hashable:
        if (key := self._keys.get(shape)) is None:
            rules = shape.node_selector, shape.required_nodes, shape.tolerations, shape.traits
            key = self._keys[shape] = *rules, *filter(is_extended, shape.request)
        return key


def _note(room: UsableRoom | None, gang: Gang) -> None:
    if room:
        room.changed[gang] = None


def _part_of(gang: Gang, *, with_pending: bool) -> _GangDemand | None:
    pods: dict[tuple[Shape, bool], int] = {}
    for pod in gang.pods.values():
        pending = pod.state is State.PENDING
        if pod.state in DEMANDING and (with_pending or not pending):
            # Only a pending pod's traits are kept up to date.
            kind = pod.shape if pending else pod.shape.base or pod.shape, pending
            pods[kind] = pods.get(kind, 0) + 1
    unborn = gang.inqueue if with_pending and not pods else {}
    return _GangDemand(gang.queue, pods, unborn) if pods or unborn else None


def _add_for(totals: dict[Queue, Resources], queue: Queue, amounts: Resources, times: int) -> None:
    add_to(totals.setdefault(queue, {}), amounts, times)
    if not totals[queue]:
        del totals[queue]


def _tally(counts: Counter[_K], key: _K, step: int) -> None:
    counts[key] += step
    if not counts[key]:
        del counts[key]
