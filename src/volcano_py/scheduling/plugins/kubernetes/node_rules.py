"""Which nodes a shape's selectors and tolerations allow, as masks."""

from collections.abc import Callable

import numpy as np

from volcano_py.api.outage import NOT_READY, UNREACHABLE
from volcano_py.cluster.arrays import Mask, Scores
from volcano_py.cluster.nodes.nodes import Domains, Nodes
from volcano_py.cluster.nodes.selection import matching_any, matching_labels
from volcano_py.cluster.pods.shape import Shape, Taint

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_NOT_READY = Taint(NOT_READY, "", "NoSchedule")


def selected(nodes: Nodes, shape: Shape) -> Mask:
    """By the node selector and the required node affinity."""

    def compute() -> Mask:
        passes = matching_any(nodes, shape.required_nodes)
        passes &= matching_labels(nodes, shape.node_selector)
        return passes

    return nodes.derived(("selected", shape.node_selector, shape.required_nodes), compute)


def uncordoned(nodes: Nodes, shape: Shape) -> Mask:
    if shape.tolerates(_CORDON):
        return np.ones(len(nodes), bool)
    return nodes.derived(
        ("open",), lambda: np.array([not d.cordoned for d in nodes.described], bool)
    )


def up(nodes: Nodes, shape: Shape) -> Mask:
    """Nothing starts on an unreachable node, whatever it tolerates.

    Without this rule, the replacement of a lost pod could go straight back to the dead node. A
    node that is only not ready has a kubelet, and may need a pod such as its network plugin.
    """
    keys = (UNREACHABLE,) if shape.tolerates(_NOT_READY) else (UNREACHABLE, NOT_READY)

    def is_up(taints: tuple[Taint, ...]) -> bool:
        return not any(taint.key in keys and taint.effect == "NoExecute" for taint in taints)

    return nodes.derived(
        ("up", keys), lambda: np.array([is_up(d.taints) for d in nodes.described], bool)
    )


def tolerated(nodes: Nodes, shape: Shape) -> Mask:
    def compute() -> Mask:
        blocking = untolerated(nodes, shape, lambda taint: taint.effect != "PreferNoSchedule")
        passes: Mask = blocking == 0
        return passes

    return nodes.derived(("tolerated", shape.tolerations), compute)


def untolerated(nodes: Nodes, shape: Shape, counts: Callable[[Taint], bool]) -> Scores:
    """Per node, how many of the taints that count are not tolerated."""
    sets = nodes.derived(("taints",), lambda: Domains.of(d.taints for d in nodes.described))
    per_set = [sum(counts(t) and not shape.tolerates(t) for t in taints) for taints in sets.values]
    return np.array(per_set, dtype=np.float64)[sets.codes]
