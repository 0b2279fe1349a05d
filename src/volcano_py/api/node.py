"""The part of a Node that placement reads."""

from datetime import datetime

from pydantic import Field

from volcano_py.api.base import Model, Object
from volcano_py.api.keys import FENCE, STATUS_FENCE
from volcano_py.api.kinds import Kind


class NodeTaint(Model):
    key: str
    value: str = ""
    effect: str
    time_added: datetime | None = None


class NodeSpec(Model):
    unschedulable: bool = False
    taints: tuple[NodeTaint, ...] = ()

    @property
    def fence(self) -> NodeTaint | None:
        """The taint by which a scheduler keeps the others off room that it holds."""
        fences = (t for t in self.taints if t.key in (FENCE, STATUS_FENCE))
        return next((t for t in fences if t.effect == "NoSchedule"), None)


class Image(Model):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeAddress(Model):
    address: str = ""


class NodeCondition(Model):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


class NodeStatus(Model):
    capacity: dict[str, str | int] = Field(default_factory=dict)
    allocatable: dict[str, str | int] = Field(default_factory=dict)
    images: tuple[Image, ...] = ()
    conditions: tuple[NodeCondition, ...] = ()
    addresses: tuple[NodeAddress, ...] = Field((), exclude=True)
    """For matching Prometheus' series to nodes. They are kept out of snapshots."""


class NodeObject(Object):
    spec: NodeSpec = Field(default_factory=NodeSpec)
    status: NodeStatus = Field(default_factory=NodeStatus)


NODE = Kind("v1", "Node", "nodes", NodeObject, namespaced=False)
