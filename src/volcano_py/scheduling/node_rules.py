"""Which nodes a shape's selectors and tolerations allow, as masks."""

from collections.abc import Callable

import numpy as np

from volcano_py.api.selectors import Requirement, Selector
from volcano_py.cluster.nodes import Domains, Mask, Nodes, Scores
from volcano_py.cluster.shape import NodeTerm, Shape, Taint

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


def matching_labels(nodes: Nodes, selector: Selector) -> Mask:
    passes = np.ones(len(nodes), bool)
    for requirement in selector:
        passes &= _accepted(nodes.domains(requirement.key), requirement)
    return passes


def matching_term(nodes: Nodes, term: NodeTerm) -> Mask:
    passes = matching_labels(nodes, term.labels) & bool(term.labels or term.fields)
    for requirement in term.fields:  # metadata.name is the only field that the API allows.
        names = nodes.derived(("names",), lambda: Domains.of(node.name for node in nodes.rows))
        passes &= _accepted(names, requirement)
    return passes


def selected(nodes: Nodes, shape: Shape) -> Mask:
    """By the node selector and the required node affinity."""

    def compute() -> Mask:
        any_term = np.full(len(nodes), shape.required_nodes is None)
        for term in shape.required_nodes or ():
            any_term |= matching_term(nodes, term)
        any_term &= matching_labels(nodes, shape.node_selector)
        return any_term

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


def _accepted(domains: Domains, requirement: Requirement) -> Mask:
    if requirement.operator in ("In", "NotIn"):
        # Looked up, not tested one by one: a host name label has as many values as there are nodes.
        verdicts = np.zeros(len(domains.values) + 1, bool)
        verdicts[[domains.values[v] for v in requirement.values if v in domains.values]] = True
        verdicts ^= requirement.operator == "NotIn"
    else:
        verdicts = np.array([requirement.accepts(value) for value in (*domains.values, None)])
    return verdicts[domains.codes]
