"""Which nodes a selector admits, as masks."""

from collections.abc import Iterable

import numpy as np

from volcano_py.api.selectors import Requirement, Selector
from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.nodes.nodes import Domains, Nodes
from volcano_py.cluster.pods.shape import NodeTerm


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


def matching_any(nodes: Nodes, terms: Iterable[NodeTerm] | None) -> Mask:
    """None admits all nodes."""
    passes = np.full(len(nodes), terms is None)
    for term in terms or ():
        passes |= matching_term(nodes, term)
    return passes


def _accepted(domains: Domains, requirement: Requirement) -> Mask:
    if requirement.operator in ("In", "NotIn"):
        # Looked up, not tested one by one: a host name label has as many values as there are nodes.
        verdicts = np.zeros(len(domains.values) + 1, bool)
        verdicts[[domains.values[v] for v in requirement.values if v in domains.values]] = True
        verdicts ^= requirement.operator == "NotIn"
    else:
        verdicts = np.array([requirement.accepts(value) for value in (*domains.values, None)])
    return verdicts[domains.codes]
