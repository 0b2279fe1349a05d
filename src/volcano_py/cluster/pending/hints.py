"""Queueing hints: what a refused gang waits for.

A gang is parked with the hints that could end its wait. Whoever changes the cache notifies the
scheduling queue of the hints that have come true, and only the gangs that wait for those are tried
again. So a session costs what changed, and not what waits.
"""

from collections.abc import Hashable
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from volcano_py.cluster.pods.shape import Shape

ANY_RESOURCE = "*"
ANY_DEVICE = "deviceclass/*"
"""Stands for all claimed devices, since several classes may name the same ones."""


class ClusterEvent(Enum):
    """The broad hints. Few gangs should wait for these, since they come true all the time."""

    ROOM = auto()
    """Room or a device was given back somewhere."""
    QUOTA = auto()
    """Quota of some resource was given back."""
    NEIGHBOURS = auto()
    """The placed pods or their labels changed."""
    NEEDS = auto()
    """A pod with volumes or devices left its node, or held devices were given back."""
    NODES = auto()
    """A node came, went, or changed in a way that matters."""


class RoomFor(NamedTuple):
    """Comes true when a node that the shape may use has room for one more pod of it than before."""

    shape: Shape
    most: int = 1
    """Room for more than so many on one node is of no use."""
    mixed: bool = False
    """Whether it may share the node with pods of other shapes, so that any gain could help."""


class QuotaOf(NamedTuple):
    """Comes true when as much of a resource has been given back as the gang was short of."""

    resource: str


class UseOf(NamedTuple):
    """Comes true when any pod takes, gives back or asks for the resource.

    That may change who can be evicted, so the gang is not woken but offered to the planner.
    """

    resource: str
    by_eviction: bool = True  # Tuples compare by value, so this sets it apart from a QuotaOf.


Topic: TypeAlias = tuple[Hashable, ...]
"""Anything else that can be waited for, such as one claim. It begins with its owner's name."""

Hint: TypeAlias = ClusterEvent | RoomFor | QuotaOf | UseOf | Topic
