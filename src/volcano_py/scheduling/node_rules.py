"""Which nodes a shape's selectors and tolerations allow, as masks."""

from collections.abc import Callable

import numpy as np

from volcano_py.cluster.node_selection import matching_any, matching_labels
from volcano_py.cluster.nodes import Domains, Mask, Nodes, Scores
from volcano_py.cluster.shape import Shape, Taint

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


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
