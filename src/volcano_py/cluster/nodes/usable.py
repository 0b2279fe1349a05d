"""Which nodes count as room, for those who show totals and have no config to ask."""

import numpy as np

from volcano_py.api.outage import NOT_READY, UNREACHABLE
from volcano_py.cluster.arrays import Counts, Mask
from volcano_py.cluster.nodes.nodes import Description, Nodes
from volcano_py.cluster.pods.shape import Taint


def schedulable(nodes: Nodes) -> Mask:
    """Neither cordoned nor down. Shared between callers, so do not change it."""

    def takes_pods(node: Description) -> bool:
        return not (node.cordoned or any(t.key in (NOT_READY, UNREACHABLE) for t in node.taints))

    return nodes.derived(
        ("schedulable",), lambda: np.array(list(map(takes_pods, nodes.described)), bool)
    )


def usable_nodes(nodes: Nodes) -> Mask:
    """The schedulable nodes, less those whose taints no pod of ours is seen to tolerate."""
    taints = list(map(_barring_taints, nodes.described))
    pairs = zip(nodes.rows, taints, strict=True)
    tolerated = {frozenset[Taint]()} | {
        each
        for node, each in pairs
        for pod in (node.pods.values() if each and node.used != node.foreign else ())
        if pod.member and all(map(pod.shape.tolerates, each))
    }
    usable: Mask = schedulable(nodes) & np.array([each in tolerated for each in taints], bool)
    return usable


def unusable_free(nodes: Nodes) -> Counts:
    """Resource by node: the room that is free, and of no use to our pods."""
    free: Counts = nodes.free.clip(0) * ~usable_nodes(nodes)
    return free


def _barring_taints(node: Description) -> frozenset[Taint]:
    """A taint that is named after a resource, such as nvidia.com/gpu, bars no pod that needs it."""
    return frozenset(
        taint
        for taint in node.taints
        if taint.effect != "PreferNoSchedule" and taint.key not in node.allocatable
    )
