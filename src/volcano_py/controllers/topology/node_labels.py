"""The labels of every node, which is all that this package needs of them."""

from collections.abc import Callable, Mapping

from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE, NodeObject
from volcano_py.cluster.topology.members import NodeLabels
from volcano_py.kube.watches import Watches


def watch_node_labels(watches: Watches, on_change: Callable[[bool], None]) -> NodeLabels:
    """Give a mapping that stays current. `on_change` is told whether a node came or went."""
    nodes: dict[str, Mapping[str, str]] = {}

    def apply(change: Change[NodeObject]) -> None:
        old = nodes.pop(change.key, None)
        if change.object:
            nodes[change.key] = change.object.metadata.labels
        if old != nodes.get(change.key):
            on_change(old is None or change.object is None)

    watches.subscribe(NODE, apply)
    return nodes
