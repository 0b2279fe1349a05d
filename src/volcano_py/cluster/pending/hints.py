"""Queueing hints: what a refused gang waits for.

A gang is parked with the hints that could end its wait. Whoever changes the cache notifies the
scheduling queue of the hints that have come true, and only the gangs that wait for those are tried
again. So a session costs what changed, and not what waits.
"""

from collections.abc import Hashable
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from volcano_py.cluster.pods.shape import Shape


class ClusterEvent(Enum):
    ROOM = auto()
    """A node gave back room. Gangs wait for this as `RoomFor`."""
    QUOTA = auto()
    """A gang gave back quota of any resource."""
    NEIGHBOURS = auto()
    """The placed pods or their labels changed."""


class RoomFor(NamedTuple):
    """Comes true when room is freed, and some node then fits the shape."""

    shape: Shape


class QuotaOf(NamedTuple):
    """Comes true when a gang gives back quota of this resource."""

    resource: str


Topic: TypeAlias = tuple[Hashable, ...]
"""Anything else that can be waited for, such as one claim. It begins with its owner's name."""

Hint: TypeAlias = ClusterEvent | RoomFor | QuotaOf | Topic
