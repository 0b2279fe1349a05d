"""The queueing hints by which a pod's rules wait for the very pods that they select."""

from collections.abc import Iterator

from volcano_py.api.selectors import NOTHING
from volcano_py.cluster.nodes.affinity_index import AffinityIndex, anchors_of
from volcano_py.cluster.pending.hints import ClusterEvent, Hint, Topic
from volcano_py.cluster.pods.pod import Pod

NEIGHBOUR = "neighbour"
ANY_NAMESPACE = ("namespaces",)
"""The labels of some namespace have changed."""
_HOST_NAME = "kubernetes.io/hostname"


def awaited_by(pod: Pod, index: AffinityIndex) -> Iterator[Hint]:
    """What could lift a rule that keeps the pod off a node with room."""
    for term in index.terms_about(pod):
        if term.required and term.weight < 0:
            yield NEIGHBOUR, "left", term
            if term.query.namespace_selector != NOTHING:
                yield ANY_NAMESPACE
            if term.topology_key != _HOST_NAME:
                yield ClusterEvent.NODES
    if pod.relations is None:
        return
    for port in pod.relations.ports:
        yield NEIGHBOUR, "left", port._replace(address="")
    for rule in pod.relations.rules:
        if rule.required:
            if rule.query.namespace_selector != NOTHING:
                yield ANY_NAMESPACE
            repels = getattr(rule, "weight", 0) < 0
            for label in anchors_of(rule.query.selector):
                yield NEIGHBOUR, "left", label
                if not repels:
                    yield NEIGHBOUR, "came", label
            if not (repels and rule.topology_key == _HOST_NAME):
                yield ClusterEvent.NODES  # Its domains may have changed.


def met_by(pod: Pod, *, came: bool) -> Iterator[Topic]:
    """The hints that come true when the pod comes to a node, or leaves it."""
    marks = pod.relations.marks() if pod.relations and not came else ()
    for what in (None, *pod.labels.items(), *marks):
        yield NEIGHBOUR, "came" if came else "left", what
