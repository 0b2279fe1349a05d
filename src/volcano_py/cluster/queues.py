"""The tree of queues, with what each subtree uses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from volcano_py.api.kinds import Change, Kind
from volcano_py.api.quantity import CPU, MEMORY, Resources, add_to, parse_resources
from volcano_py.api.queue import QUEUE, ROOT_QUEUE, QueueObject, QueueSpec
from volcano_py.cluster.refusal import Cause, Refusal


@dataclass(eq=False, slots=True)
class Queue:
    """Also stands in for a queue that gangs name but that does not exist."""

    name: str
    spec: QueueSpec | None = None
    state: str = "Open"
    capability: Resources = field(default_factory=dict)
    guarantee: Resources = field(default_factory=dict)
    lineage: tuple["Queue", ...] = ()
    """Itself, then its ancestors."""
    problem: str = "does not exist"
    """Why it takes no work, if it does not."""
    gang_count: int = 0
    allocated: Resources = field(default_factory=dict)
    demand: Resources = field(default_factory=dict)
    """Allocated, plus pending pods."""
    inqueue: Resources = field(default_factory=dict)
    """The part of their minResources that admitted gangs have not yet taken."""
    committed: Resources = field(default_factory=dict)
    """What admission counts: allocated, plus inqueue, less what gangs hold above their minimum."""

    def __post_init__(self) -> None:
        self.lineage = (self,)

    @property
    def scope(self) -> str:
        return f"queue/{self.name}"

    @property
    def totals(self) -> tuple[Resources, ...]:
        return self.allocated, self.demand, self.inqueue, self.committed

    def refusal(self, namespace: str) -> Refusal | None:
        """Say why work from this namespace cannot use the queue at all."""
        if self.problem:
            return Refusal(Cause.QUEUE, f"{self.scope} {self.problem}", self.scope)
        return None

    def over_capability(self, request: Resources, *, admitting: bool = False) -> Refusal | None:
        for queue in self.lineage:
            used = queue.committed if admitting else queue.allocated
            for name, limit in queue.capability.items():
                if name in request and request[name] > (left := limit - used.get(name, 0)):
                    detail = "over the queue's capability"
                    helps = request[name] <= limit
                    return Refusal(
                        Cause.QUOTA, detail, queue.scope, name, request[name], left, (), helps
                    )
        return None


class Queues:
    def __init__(self, feature_gates: frozenset[str]) -> None:
        self.feature_gates = feature_gates
        self.root = Queue(ROOT_QUEUE)
        self.by_name = {ROOT_QUEUE: self.root}
        self.revision = 0
        """Changes whenever a spec, a state or the tree does."""
        self.stale = True
        self.handlers: dict[Kind[Any], Callable[[Change[Any]], None]] = {QUEUE: self._put}

    def __iter__(self) -> Iterator[Queue]:
        return iter(self.by_name.values())

    def join(self, namespace: str, reference: str) -> Queue:
        """Give the queue that a gang in this namespace means by `reference`."""
        queue = self._queue(reference)
        queue.gang_count += 1
        return queue

    def leave(self, queue: Queue) -> None:
        queue.gang_count -= 1
        if not self.stale and not self._needed(queue):
            del self.by_name[queue.name]

    def lay_out(self) -> None:
        """Link the tree anew, and move each queue's own usage to its new ancestors."""
        own = {queue: [dict(total) for total in queue.totals] for queue in self}
        for queue in self:
            for parent in queue.lineage[1:2]:
                for mine, childs in zip(own[parent], queue.totals, strict=True):
                    add_to(mine, childs, -1)
        self.by_name = {queue.name: queue for queue in self if self._needed(queue)}
        for queue in self:
            self._link(queue)
            for total in queue.totals:
                total.clear()
        for queue in self:
            for ancestor in queue.lineage:
                for total, mine in zip(ancestor.totals, own[queue], strict=True):
                    add_to(total, mine)
        self.revision += 1
        self.stale = False

    def _queue(self, name: str) -> Queue:
        return self.by_name.get(name) or self.by_name.setdefault(name, Queue(name))

    def _needed(self, queue: Queue) -> bool:
        return bool(queue.spec or queue.gang_count or queue is self.root)

    def _put(self, change: Change[QueueObject]) -> None:
        queue, seen = self._queue(change.key), change.object
        spec, state = (seen.spec, seen.status.state) if seen else (None, "Open")
        if spec is None or (spec, state) != (queue.spec, queue.state):
            queue.spec, queue.state = spec, state
            limits = parse_resources(spec.capability) if spec else {}
            # To Volcano, a capability of no CPU or no memory means no limit.
            queue.capability = {n: q for n, q in limits.items() if q or n not in (CPU, MEMORY)}
            queue.guarantee = parse_resources(spec.guarantee.resource) if spec else {}
            self.stale = True

    def _link(self, queue: Queue) -> None:
        lineage, problem = [queue], "" if queue.spec else "does not exist"
        while not problem and lineage[-1] is not self.root and (spec := lineage[-1].spec):
            parent = self.by_name.get(spec.parent or ROOT_QUEUE)
            if parent is None or not (parent.spec or parent is self.root):
                problem = f"has no ancestor {spec.parent}"
            elif parent in lineage:
                problem = "is under a cycle of parents"
            else:
                lineage.append(parent)
        queue.lineage = (queue,) if problem else tuple(lineage)
        queue.problem = problem or ("" if queue.state == "Open" else f"is {queue.state}")
