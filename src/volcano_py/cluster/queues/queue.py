"""One queue: what its spec allows, and what its subtree uses."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from volcano_py.api.base import split_key
from volcano_py.api.namespace_queue import NamespaceQueueSpec
from volcano_py.api.quantity import Resources, add_to, is_device_class
from volcano_py.api.queue import EVERY_NAMESPACE, QueueAffinity, QueueSpec
from volcano_py.cluster.queues.spent_budget import SpentBudget
from volcano_py.cluster.refusal import Cause, Refusal


class QueueFault(NamedTuple):
    """Why a queue takes no work."""

    reason: str
    """As in a NamespaceQueue's Ready condition."""
    text: str
    """Follows the queue's name in a sentence."""


NOT_FOUND = QueueFault("NotFound", "does not exist")


@dataclass(eq=False, slots=True)
class Queue:
    """A Queue or a NamespaceQueue. Also stands in for one that gangs name but does not exist."""

    name: str
    """`<namespace>/<name>` for a NamespaceQueue."""
    spec: QueueSpec | NamespaceQueueSpec | None = None
    state: str = "Open"
    annotations: Mapping[str, str] = field(default_factory=dict)
    seniority: tuple[bool, float] = (False, 0.0)
    """If two NamespaceQueues conflict, the one with the lower value stays valid."""
    capability: Resources = field(default_factory=dict)
    deserved: Resources = field(default_factory=dict)
    guarantee: Resources = field(default_factory=dict)
    """The part that is in force: a NamespaceQueue's is cut to what its parent has to give."""
    priority: int = 0
    """The one in force: a NamespaceQueue's is at most that of the Queue that it is attached to."""
    lineage: tuple["Queue", ...] = ()
    """Itself, then its ancestors."""
    anchor: "Queue" = field(init=False, repr=False)
    """The Queue that a NamespaceQueue draws on; otherwise itself."""
    children: list["Queue"] = field(default_factory=list, repr=False)
    leaf: bool = True
    """NamespaceQueues that attach to a Queue leave it a leaf."""
    fault: QueueFault | None = NOT_FOUND
    """Why neither it nor its subtree takes work."""
    max_run_time: float = math.inf
    """In seconds: the shortest maxRunTime in its lineage."""
    min_runtime: float = 0
    """In seconds: how long its gangs run before they may be evicted."""
    own_spent: tuple[SpentBudget, ...] = ()
    spent: tuple[SpentBudget, ...] = ()
    """The budgets in its lineage that are spent, and have not returned yet."""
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
    def parent(self) -> "Queue | None":
        return self.lineage[1] if len(self.lineage) > 1 else None

    @property
    def affinity(self) -> QueueAffinity | None:
        return self.spec.affinity if isinstance(self.spec, QueueSpec) else None

    @property
    def problem(self) -> str:
        return self.fault.text if self.fault else ""

    @property
    def weight(self) -> int:
        return self.spec.weight if isinstance(self.spec, QueueSpec) else 1

    @property
    def has_stated_share(self) -> bool:
        """Whether it or an ancestor sets `deserved` or a guarantee, and not only a weight."""
        return any(queue.deserved or queue.guarantee for queue in self.lineage)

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

    def keeps_guarantee(self, freed: Resources) -> bool:
        """Whether it would still hold all that it is guaranteed after giving this much up."""
        return not any(
            freed.get(name) and self.allocated.get(name, 0) - freed[name] < floor
            for name, floor in self.guarantee.items()
        )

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
                    if is_device_class(name):
                        detail += " (dra-resource-exceeded)"
                    helps = request[name] <= limit
                    return Refusal(
                        Cause.QUOTA, detail, queue.scope, name, request[name], left, (), helps
                    )
        return None
