"""The public interface: all that a scheduler plugin may import.

Subclass `Plugin`, implement any of the hooks, and name the class in the entry point group
`volcano_py.plugins`. docs/plugins.md lists the attributes of the cache that stay stable.
"""

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Mask, Scores
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.queues import Queue
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.framework.hooks import (
    Admission,
    Arguments,
    GangOrder,
    Load,
    LoadScore,
    NodeFilter,
    NodeScore,
    Plugin,
    PodOrder,
    Protection,
    QueueOrder,
    Rank,
    Verdicts,
)

__all__ = [
    "Admission",
    "Arguments",
    "Cause",
    "Gang",
    "GangOrder",
    "Load",
    "LoadScore",
    "Mask",
    "NodeFilter",
    "NodeScore",
    "Plugin",
    "Pod",
    "PodOrder",
    "Protection",
    "Queue",
    "QueueOrder",
    "Rank",
    "Refusal",
    "Scores",
    "Shape",
    "Verdicts",
]
