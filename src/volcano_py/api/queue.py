"""Queue: a tenant's share of the cluster."""

from typing import Literal

from pydantic import Field

from volcano_py.api.base import Count, Model, Name, Object, stored
from volcano_py.api.kinds import Column, Definition, Kind
from volcano_py.api.pod import Preferred, Required
from volcano_py.api.quantity import ResourceList

ROOT_QUEUE = "root"
DEFAULT_QUEUE = "default"


class Guarantee(Model):
    resource: ResourceList = Field(default_factory=dict)


class NodeGroups(Model):
    required: Required[tuple[str, ...]] = ()
    preferred: Preferred[tuple[str, ...]] = ()


class QueueAffinity(Model):
    """Stored for Volcano's nodegroup plugin, which volcano-py does not have."""

    node_group_affinity: NodeGroups | None = None
    node_group_anti_affinity: NodeGroups | None = None


class ExtendCluster(Model):
    name: str = ""
    weight: int = 0
    capacity: ResourceList = Field(default_factory=dict)


class QueueSpec(Model):
    weight: Count = stored(1, ge=1, le=65535, description="Relative share, for proportion.")
    capability: ResourceList = Field(default_factory=dict, description="The hard ceiling.")
    deserved: ResourceList = Field(
        default_factory=dict, description="The share that can be lent and taken back, for capacity."
    )
    guarantee: Guarantee = Field(
        default_factory=Guarantee, description="The floor, withheld from other queues."
    )
    reclaimable: bool = Field(True, description="False: other queues never evict from this one.")
    priority: Count = Field(0, description="Higher is served first.")
    parent: Name = Field("", description="The parent queue; root if empty.")
    dequeue_strategy: Literal["fifo", "traverse"] = stored(
        "traverse", description="traverse skips a blocked group; fifo waits for it."
    )
    affinity: QueueAffinity | None = None
    type: Name = Field("", description="Stored only.")
    extend_clusters: tuple[ExtendCluster, ...] = Field((), description="Stored only.")


class Reservation(Model):
    nodes: tuple[str, ...] = ()
    resource: ResourceList = Field(default_factory=dict)


class QueueStatus(Model):
    state: Literal["Open", "Closing", "Closed", "Unknown"] = "Open"
    allocated: ResourceList = Field(default_factory=dict)
    reservation: Reservation | None = None
    pending: Count = 0
    inqueue: Count = 0
    running: Count = 0
    unknown: Count = 0
    completed: Count = 0


class QueueObject(Object):
    """A tenant's share of the cluster."""

    spec: QueueSpec = Field(default_factory=QueueSpec)
    status: QueueStatus = Field(default_factory=QueueStatus)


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
