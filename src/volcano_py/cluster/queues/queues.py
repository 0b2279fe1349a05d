"""The tree of queues, with what each subtree uses."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from volcano_py.api.duration import CENTURY_SECONDS, parse_duration
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.namespace_queue import (
    FEATURE_GATE,
    NAMESPACE_QUEUE,
    NamespaceQueue,
    parent_identity,
    queue_identity,
)
from volcano_py.api.quantity import add_to, parse_resources
from volcano_py.api.queue import QUEUE, ROOT_QUEUE, QueueObject, QueueSpec
from volcano_py.cluster.queues.queue import NOT_FOUND, Queue, QueueFault
from volcano_py.cluster.queues.resource_quotas import ResourceQuotas
from volcano_py.cluster.queues.spent_budget import spent_budgets
from volcano_py.cluster.queues.tree import link, parent_name

_DRAINING = "draining, since it was moved or deleted while pods ran in it"


class Queues:
    """All queues, linked into a tree under `root`."""

    def __init__(self, feature_gates: frozenset[str]) -> None:
        self.feature_gates = feature_gates
        self.root = Queue(ROOT_QUEUE)
        self.by_name = {ROOT_QUEUE: self.root}
        self.revision = 0
        """Changes whenever a spec, a state or the tree does."""
        self.any_stated_share = False
        """Whether some queue has more than a weight to say what it is owed."""
        self._now = -math.inf
        self._next_return = math.inf
        """When the first of the spent budgets returns."""
        self._edited = True
        self._edits: dict[Queue, bool] = {}
        """The queues edited since the last `rebuild`, and whether each mattered to others."""
        self._deferred: dict[Queue, NamespaceQueue | None] = {}
        """Moves and deletions that would take a tenant's running pods off its Queue's account."""
        self.resource_quotas = ResourceQuotas()
        self.handlers: dict[Kind[Any], Callable[[Change[Any]], None]] = {QUEUE: self._put}
        if FEATURE_GATE in feature_gates:
            self.handlers[NAMESPACE_QUEUE] = self._put

    def __iter__(self) -> Iterator[Queue]:
        return iter(self.by_name.values())

    @property
    def stale(self) -> bool:
        return self._edited or not all(queue.allocated for queue in self._deferred)

    @property
    def any_spent(self) -> bool:
        return self._next_return < math.inf

    def advance(self, now: float) -> None:
        """A budget returns on time, even if nobody is there to write that in its Queue's status."""
        self._now = now
        if now >= self._next_return:
            self._edits |= dict.fromkeys((queue for queue in self if queue.spent), True)
            self._edited = True

    def join(self, namespace: str, reference: str) -> Queue:
        """Give the queue that a gang in this namespace means by `reference`.

        Its record is kept until the gang calls `leave`, even if no such Queue exists.
        """
        queue = self.find(namespace, reference)
        self.by_name[queue.name] = queue
        queue.gang_count += 1
        return queue

    def find(self, namespace: str, reference: str) -> Queue:
        """Like `join`, but leaves no trace."""
        return self._known(queue_identity(namespace, reference))

    def leave(self, queue: Queue) -> None:
        queue.gang_count -= 1
        if not self._edited and not self._needed(queue):
            del self.by_name[queue.name]

    def affected_by_edits(self) -> tuple[set[Queue], bool]:
        """The queues whose work an edit may concern, and whether others' quota may have moved.

        Call before `rebuild`. A new queue with no work and no guarantee concerns only its parent.
        """
        affected, moves_quota = {*self._edits, *self._deferred}, bool(self._deferred)
        for queue, was_promised in self._edits.items():
            moves_quota |= was_promised or _matters_to_others(queue)
            parents = (queue.parent, self.by_name.get(parent_name(queue) or ""))
            affected.update(parent for parent in parents if parent and parent is not self.root)
            affected.update(q for q in self if q.fault and q.spec)  # It may be their missing link.
        return affected, moves_quota

    def rebuild(self) -> set[Queue]:
        """Link the tree anew, and move each queue's own usage to its new ancestors.

        Gives the queues whose `min_runtime` or `max_run_time` has changed.
        """
        for drained in [queue for queue in self._deferred if not queue.allocated]:
            self._define(drained, self._deferred.pop(drained))
        own = {queue: [dict(total) for total in queue.totals] for queue in self}
        for queue in self:
            for parent in queue.lineage[1:2]:
                for mine, childs in zip(own[parent], queue.totals, strict=True):
                    add_to(mine, childs, -1)
        self.by_name = {queue.name: queue for queue in self if self._needed(queue)}
        link(self.by_name, self.root)
        retimed = set()
        for queue in self:
            queue.fault = queue.fault if queue.spec or queue is self.root else self._absence(queue)
            times = _min_runtime(queue), min(map(_own_max_run_time, queue.lineage))
            if times != (queue.min_runtime, queue.max_run_time):
                queue.min_runtime, queue.max_run_time = times
                retimed.add(queue)
            spent = (budget for each in queue.lineage for budget in each.own_spent)
            queue.spent = tuple(budget for budget in spent if budget.until > self._now)
            for total in queue.totals:
                total.clear()
        for queue in self:
            for ancestor in queue.lineage:
                for total, mine in zip(ancestor.totals, own[queue], strict=True):
                    add_to(total, mine)
        self._next_return = min((b.until for q in self for b in q.spent), default=math.inf)
        self.any_stated_share = any(queue.has_stated_share for queue in self)
        self.revision += 1
        self._edited, self._edits = False, {}
        return retimed

    def _known(self, name: str) -> Queue:
        queue = self.by_name.get(name)
        if queue is None:
            queue = Queue(name)
            queue.fault = self._absence(queue)
        return queue

    def _absence(self, queue: Queue) -> QueueFault:
        if queue.name.startswith("'"):
            return NOT_FOUND._replace(text="is neither a Queue's name nor namespace/<name>")
        if queue.namespace and FEATURE_GATE not in self.feature_gates:
            return NOT_FOUND._replace(text=f"needs the feature gate {FEATURE_GATE}")
        return NOT_FOUND

    def _needed(self, queue: Queue) -> bool:
        return bool(queue.spec or queue.gang_count or queue is self.root)

    def _put(self, change: Change[QueueObject] | Change[NamespaceQueue]) -> None:
        queue = self.by_name[change.key] = self._known(change.key)
        seen = change.object
        self._deferred.pop(queue, None)
        if not isinstance(seen, QueueObject) and self._takes_pods_away(queue, seen):
            self._deferred[queue] = seen
            self._edited |= queue.state != _DRAINING
            queue.state = _DRAINING
        else:
            self._define(queue, seen)

    def _takes_pods_away(self, queue: Queue, seen: NamespaceQueue | None) -> bool:
        if not (queue.namespace and queue.allocated and queue.lineage[-1] is self.root):
            return False
        return not seen or parent_identity(queue.namespace, seen.spec.parent) != parent_name(queue)

    def _define(self, queue: Queue, seen: QueueObject | NamespaceQueue | None) -> None:
        state, seniority = "Open", (False, 0.0)
        if isinstance(seen, NamespaceQueue):
            # A NamespaceQueue that is new or just edited is not Ready, and so ranks after those
            # that are. Its new values then cannot invalidate a sibling.
            state, seniority = seen.spec.state, (not seen.ready, seen.metadata.created)
        elif seen:
            state = seen.status.state
        spec = seen.spec if seen else None
        annotations = seen.metadata.annotations if seen else {}
        spent = tuple(spent_budgets(seen)) if isinstance(seen, QueueObject) else ()
        if spent != queue.own_spent:
            queue.own_spent, self._edits[queue], self._edited = spent, True, True
        before = queue.spec, queue.state, queue.seniority, queue.annotations
        if spec is None or (spec, state, seniority, annotations) != before:
            self._edits.setdefault(queue, _matters_to_others(queue))
            queue.annotations = annotations
            queue.spec, queue.state, queue.seniority = spec, state, seniority
            queue.capability = spec.limits() if spec else {}
            queue.deserved = parse_resources(spec.deserved) if spec else {}
            self._edited = True


def _min_runtime(queue: Queue) -> float:
    """From the nearest Queue that sets it. A NamespaceQueue cannot shield its own work."""
    for each in queue.lineage:
        if isinstance(each.spec, QueueSpec) and each.spec.min_runtime:
            return min(parse_duration(each.spec.min_runtime), CENTURY_SECONDS)
    return 0


def _own_max_run_time(queue: Queue) -> float:
    """Zero, or more than a century, is no limit."""
    seconds = parse_duration(queue.spec.max_run_time or "0") if queue.spec else 0
    return seconds if 0 < seconds <= CENTURY_SECONDS else math.inf


def _matters_to_others(queue: Queue) -> bool:
    promised = queue.spec is not None and (queue.spec.guarantee.resource or queue.spec.deserved)
    return bool(promised or queue.gang_count or queue.children)
