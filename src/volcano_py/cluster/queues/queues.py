"""The tree of queues, with what each subtree uses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from volcano_py.api.base import split_key
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.namespace_queue import (
    FEATURE_GATE,
    NAMESPACE_QUEUE,
    NamespaceQueue,
    NamespaceQueueSpec,
    parent_identity,
    queue_identity,
)
from volcano_py.api.quantity import Resources, add_to, parse_resources
from volcano_py.api.queue import EVERY_NAMESPACE, QUEUE, ROOT_QUEUE, QueueObject, QueueSpec
from volcano_py.cluster.pending.hints import Vigil
from volcano_py.cluster.queues.resource_quotas import ResourceQuotas
from volcano_py.cluster.queues.tree import NOT_FOUND, QueueFault, link, parent_name
from volcano_py.cluster.refusal import Cause, Refusal

_DRAINING = "draining, since it was moved or deleted while pods ran in it"


@dataclass(eq=False, slots=True)
class Queue:
    """A Queue or a NamespaceQueue. Also stands in for one that gangs name but does not exist."""

    name: str
    """`<namespace>/<name>` for a NamespaceQueue."""
    spec: QueueSpec | NamespaceQueueSpec | None = None
    state: str = "Open"
    seniority: tuple[bool, float] = (False, 0.0)
    """Of two NamespaceQueues that cannot both stand, the lower does."""
    capability: Resources = field(default_factory=dict)
    deserved: Resources = field(default_factory=dict)
    guarantee: Resources = field(default_factory=dict)
    """As far as it counts: a NamespaceQueue's is cut to what its parent has to give."""
    priority: int = 0
    """As far as it counts: a namespace cannot outbid the Queue that it is attached to."""
    lineage: tuple["Queue", ...] = ()
    """Itself, then its ancestors."""
    anchor: "Queue" = field(init=False, repr=False)
    """The Queue that a NamespaceQueue draws on; otherwise itself."""
    children: list["Queue"] = field(default_factory=list, repr=False)
    leaf: bool = True
    """NamespaceQueues that attach to a Queue leave it a leaf."""
    fault: QueueFault | None = NOT_FOUND
    """Why neither it nor its subtree takes work."""
    gang_count: int = 0
    allocated: Resources = field(default_factory=dict)
    demand: Resources = field(default_factory=dict)
    """Allocated, plus pending pods."""
    inqueue: Resources = field(default_factory=dict)
    """The part of their minResources that admitted gangs have not yet taken."""
    committed: Resources = field(default_factory=dict)
    """What admission counts: allocated, plus inqueue, less what gangs hold above their minimum."""
    beyond_share: Resources = field(default_factory=dict)
    """The part of `inqueue` that keeps nobody out; see `unused_minimums`."""

    evicting: Resources = field(default_factory=dict)
    """What victims hold until their deletion shows. It may yet fail, so capability counts it."""

    def __post_init__(self) -> None:
        self.lineage, self.anchor = (self,), self

    @property
    def namespace(self) -> str:
        return split_key(self.name)[0]

    @property
    def problem(self) -> str:
        return self.fault.text if self.fault else ""

    @property
    def weight(self) -> int:
        return self.spec.weight if isinstance(self.spec, QueueSpec) else 1

    @property
    def fifo(self) -> bool:
        return self.spec is not None and self.spec.dequeue_strategy == "fifo"

    @property
    def allowed_namespaces(self) -> tuple[str, ...]:
        return self.spec.allowed_namespaces if isinstance(self.spec, QueueSpec) else ()

    @property
    def scope(self) -> str:
        return f"queue/{self.name}"

    @property
    def totals(self) -> tuple[Resources, ...]:
        return self.allocated, self.demand, self.inqueue, self.committed

    def refusal(self, namespace: str) -> Refusal | None:
        """Say why work from this namespace cannot use the queue at all."""
        if self.fault:
            problem = self.fault.text
        elif not self.leaf:
            problem = "is a parent queue, and only leaves take work"
        elif self.allowed_namespaces and not self.allows(namespace):
            problem = f"does not list namespace {namespace} in allowedNamespaces"
        else:
            return None
        return Refusal(Cause.QUEUE, f"{self.scope} {problem}", self.scope)

    def usage(self, *, admitting: bool = False, direct: bool = False) -> Resources:
        """What it holds; `admitting` adds what is on its way, `direct` leaves its children out."""
        used = self.allocated
        if admitting and self.inqueue:
            used = self.inqueue.copy()
            for name, amount in self.allocated.items():
                used[name] = used.get(name, 0) + amount
        if direct:
            used = dict(used)
            for child in self.children:
                add_to(used, child.usage(admitting=admitting), -1)
        return used

    def allows(self, namespace: str) -> bool:
        return namespace in self.allowed_namespaces or EVERY_NAMESPACE in self.allowed_namespaces

    def over_capability(self, request: Resources, *, admitting: bool = False) -> Refusal | None:
        for queue in self.lineage:
            used = queue.committed if admitting else queue.allocated
            for name, limit in queue.capability.items():
                left = limit - used.get(name, 0) - (0 if admitting else queue.evicting.get(name, 0))
                if admitting and queue is not self:
                    left += queue.beyond_share.get(name, 0)
                if name in request and request[name] > left:
                    detail = "over the queue's capability"
                    detail += " (dra-resource-exceeded)" * ("deviceclass/" in name)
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
        self._edited = True
        self._deferred: dict[Queue, NamespaceQueue | None] = {}
        """Moves and deletions that would take a tenant's running pods off its Queue's account."""
        self.lines: Vigil[str, object] = Vigil()
        """The gangs of fifo queues, by the key of the gang that they wait behind."""
        self.resource_quotas = ResourceQuotas()
        self.handlers: dict[Kind[Any], Callable[[Change[Any]], None]] = {QUEUE: self._put}
        if FEATURE_GATE in feature_gates:
            self.handlers[NAMESPACE_QUEUE] = self._put

    def __iter__(self) -> Iterator[Queue]:
        return iter(self.by_name.values())

    @property
    def stale(self) -> bool:
        return self._edited or not all(queue.allocated for queue in self._deferred)

    def join(self, namespace: str, reference: str) -> Queue:
        """Give the queue that a gang in this namespace means by `reference`."""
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

    def rebuild(self) -> None:
        """Link the tree anew, and move each queue's own usage to its new ancestors."""
        for drained in [queue for queue in self._deferred if not queue.allocated]:
            self._define(drained, self._deferred.pop(drained))
        own = {queue: [dict(total) for total in queue.totals] for queue in self}
        for queue in self:
            for parent in queue.lineage[1:2]:
                for mine, childs in zip(own[parent], queue.totals, strict=True):
                    add_to(mine, childs, -1)
        self.by_name = {queue.name: queue for queue in self if self._needed(queue)}
        link(self.by_name, self.root)
        for queue in self:
            queue.fault = queue.fault if queue.spec or queue is self.root else self._absence(queue)
            for total in queue.totals:
                total.clear()
        for queue in self:
            for ancestor in queue.lineage:
                for total, mine in zip(ancestor.totals, own[queue], strict=True):
                    add_to(total, mine)
        self.revision += 1
        self._edited = False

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
            # An edit gives up the place, so that it cannot push a neighbour out.
            state, seniority = seen.spec.state, (not seen.ready, seen.metadata.created)
        elif seen:
            state = seen.status.state
        spec = seen.spec if seen else None
        if spec is None or (spec, state, seniority) != (queue.spec, queue.state, queue.seniority):
            queue.spec, queue.state, queue.seniority = spec, state, seniority
            queue.capability = spec.limits() if spec else {}
            queue.deserved = parse_resources(spec.deserved) if spec else {}
            self._edited = True
