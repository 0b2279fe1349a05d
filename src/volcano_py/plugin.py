"""The public interface: all that a scheduler plugin may import.

Subclass `Plugin`, implement any of the hooks, and name the class in the entry point group
`volcano_py.plugins`. docs/reference/plugin-interface.md lists the attributes that stay stable, and
`volcano_py.testing` runs a plugin with no cluster.
"""

from volcano_py.api.duration import parse_duration
from volcano_py.api.quantity import Resources, add_to, parse_resources
from volcano_py.cluster.arrays import Mask, Scores
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.framework.arguments import Arguments, Number, Period, gathered, ignored
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.hooks import (
    Admission,
    Budget,
    Expiry,
    Feed,
    GangOrder,
    GangTraits,
    Load,
    LoadScore,
    NodeFilter,
    NodeScore,
    PlacementEvents,
    PodFilter,
    PodOrder,
    PodScore,
    PodTraits,
    Post,
    Protection,
    QueueOrder,
    Quota,
    Rank,
    Revocation,
    Revoker,
    TimedProtection,
    Verdicts,
)
from volcano_py.scheduling.framework.resource_weights import ResourceWeights
from volcano_py.scheduling.framework.shares import dominant_share

__all__ = [
    "Admission",
    "Arguments",
    "Budget",
    "Cause",
    "Expiry",
    "Feed",
    "Gang",
    "GangOrder",
    "GangTraits",
    "Load",
    "LoadScore",
    "Mask",
    "NodeFilter",
    "NodeScore",
    "Number",
    "Period",
    "PlacementEvents",
    "Plugin",
    "Pod",
    "PodFilter",
    "PodOrder",
    "PodScore",
    "PodTraits",
    "Post",
    "Protection",
    "Queue",
    "QueueOrder",
    "Quota",
    "Rank",
    "Refusal",
    "ResourceWeights",
    "Resources",
    "Revocation",
    "Revoker",
    "Scores",
    "Shape",
    "TimedProtection",
    "Verdicts",
    "add_to",
    "dominant_share",
    "gathered",
    "ignored",
    "parse_duration",
    "parse_resources",
]
