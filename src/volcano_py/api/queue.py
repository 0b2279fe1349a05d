"""Queue: a tenant's share of the cluster."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from volcano_py.api.allotment_rules import allotment_rules
from volcano_py.api.base import Count, Model, Name, Object, stored
from volcano_py.api.budget import MAX_BUDGETS, BudgetStatus, QueueBudget
from volcano_py.api.duration import CheckedDuration
from volcano_py.api.kinds import Column, Definition, Kind
from volcano_py.api.pod import Preferred, Required
from volcano_py.api.quantity import CPU, MEMORY, ResourceList, Resources, parse_resources

ROOT_QUEUE = "root"
DEFAULT_QUEUE = "default"
EVERY_NAMESPACE = "*"
MAX_DEPTH = 5
"""Levels of Queues below root, and of NamespaceQueues below their Queue."""
CLOSED_BY_PARENT = "volcano.sh/closed-by-parent"


class Guarantee(Model):
    resource: ResourceList = Field(default_factory=dict)


class NodeGroups(Model):
    required: Required[tuple[str, ...]] = ()
    preferred: Preferred[tuple[str, ...]] = ()


class QueueAffinity(Model):
    """The groups of nodes that the queue's work may use, for the plugin nodegroup."""

    node_group_affinity: NodeGroups | None = None
    node_group_anti_affinity: NodeGroups | None = None


class ExtendCluster(Model):
    name: str = ""
    weight: int = 0
    capacity: ResourceList = Field(default_factory=dict)


class Allotment(Model):
    """What a Queue and a NamespaceQueue both say."""

    capability: ResourceList = Field(default_factory=dict, description="The hard ceiling.")
    deserved: ResourceList = Field(
        default_factory=dict, description="The share that can be lent and taken back."
    )
    guarantee: Guarantee = Field(
        default_factory=Guarantee, description="The floor, withheld from other queues."
    )
    reclaimable: bool = Field(True, description="False: other queues never evict from this one.")
    priority: Count = Field(0, description="Higher is served first.")
    dequeue_strategy: Literal["fifo", "traverse"] = stored(
        "traverse", description="traverse skips a blocked group; fifo waits for it."
    )
    max_run_time: CheckedDuration | None = Field(
        None, description="Work here, and in the queues below, is ended after this long, as in 3d."
    )

    def limits(self) -> Resources:
        """To Volcano, a capability of no CPU or no memory means no limit."""
        amounts = parse_resources(self.capability)
        return {name: q for name, q in amounts.items() if q or name not in (CPU, MEMORY)}

    def contradictions(self) -> Iterator[str]:
        """Yield whatever breaks guarantee <= deserved <= capability."""
        deserved, limits = parse_resources(self.deserved), self.limits()
        for name, floor in parse_resources(self.guarantee.resource).items():
            if floor > deserved.get(name, 0):
                yield f"the guarantee of {name} needs a deserved that is at least as large"
        for name, amount in deserved.items():
            if amount > limits.get(name, amount):
                yield f"the deserved {name} is above the capability"


class QueueSpec(Allotment):
    """What the queue may use, and where it stands among the others."""

    model_config = allotment_rules(
        (
            "!has(self.allowedNamespaces) || size(self.allowedNamespaces) == 1"
            " || !('*' in self.allowedNamespaces)",
            "allowedNamespaces must list names, or '*' alone",
        )
    )

    weight: Count = stored(1, ge=1, le=65535, description="Relative share, for proportion.")
    parent: Name = Field("", description="The parent queue; root if empty.")
    allowed_namespaces: tuple[str, ...] = Field(
        (),
        description="Namespaces that may attach a NamespaceQueue, or '*'."
        " If any are listed, no others may submit work either.",
    )
    min_runtime: CheckedDuration | None = Field(
        None,
        description="How long a gang runs before it may be preempted, reclaimed or moved."
        " The parent's if unset.",
    )
    affinity: QueueAffinity | None = None
    budgets: tuple[QueueBudget, ...] = Field(
        (), max_length=MAX_BUDGETS, description="Accelerator-hours for a day, a week or a month."
    )
    type: Name = Field("", description="Stored only.")
    extend_clusters: tuple[ExtendCluster, ...] = Field((), description="Stored only.")


class Reservation(Model):
    nodes: tuple[str, ...] = ()
    resource: ResourceList = Field(default_factory=dict)


class IgnoredField(Model):
    field: str = Field(description="Such as `deserved`, or `capability[KEY]` for one key.")
    reason: str

    def __str__(self) -> str:
        return f"{self.field} has no effect: {self.reason}"


class QueueStatus(Model):
    state: Literal["Open", "Closing", "Closed", "Unknown"] = "Open"
    allocated: ResourceList = Field(default_factory=dict)
    reservation: Reservation | None = None
    pending: Count = 0
    inqueue: Count = 0
    running: Count = 0
    unknown: Count = 0
    completed: Count = 0
    running_gangs: Count | None = Field(
        None, description="Gangs with a placed pod, with or without a PodGroup, in the subtree."
    )
    waiting_gangs: Count | None = Field(None, description="Those with pods that have yet to start.")
    ignored: tuple[IgnoredField, ...] = Field(
        (), description="What the spec sets to no effect, under the scheduler's config."
    )


class ClusterQueueStatus(QueueStatus):
    budgets: tuple[BudgetStatus, ...] = Field((), description="One for each budget of the spec.")


class QueueObject(Object):
    """A tenant's share of the cluster."""

    spec: QueueSpec = Field(default_factory=QueueSpec)
    status: ClusterQueueStatus = Field(default_factory=ClusterQueueStatus)


QUEUE = Kind(
    "scheduling.volcano.sh/v1beta1",
    "Queue",
    "queues",
    QueueObject,
    namespaced=False,
    definition=Definition(
        short_names=("q", "queue-v1beta1"), columns=(Column("PARENT", ".spec.parent"),)
    ),
)
