"""Writes each HyperNode's node count and Ready condition."""

import time
from functools import partial

from volcano_py.api.base import rfc3339
from volcano_py.api.hypernode import HYPER_NODE, HyperNode, HyperNodeCondition, HyperNodeStatus
from volcano_py.cluster.topology.members import TopologyFault
from volcano_py.cluster.topology.tree import Tree
from volcano_py.controllers.base import Controller
from volcano_py.controllers.topology.node_labels import watch_node_labels
from volcano_py.kube.context import Context
from volcano_py.kube.watches import Store

_READY = "Ready"
_SOUND = TopologyFault("Valid", "")
_GATHER_SECONDS = 0.5


class HyperNodeReporter(Controller):
    """One change can alter counts all over the tree, so the whole tree is its only key."""

    name = "HyperNode status"
    workers = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._hypernodes = Store(context.watches, HYPER_NODE, self._on_change)
        self._nodes = watch_node_labels(context.watches, self._on_change)

    def _on_change(self, *_: object) -> None:
        if self._hypernodes:
            self.queue.add_after("tree", _GATHER_SECONDS)

    async def reconcile(self, key: str) -> None:
        tree = Tree({name: seen.spec for name, seen in self._hypernodes.items()}, self._nodes)
        sizes = dict(zip(tree.names, tree.sizes.tolist(), strict=True))
        for name, seen in self._hypernodes.items():
            status = next_status(seen, sizes.get(name, 0), tree.faults.get(name), time.time())
            if status.model_dump() != seen.status.model_dump():
                patch = {
                    "metadata": {"resourceVersion": seen.metadata.resource_version},
                    "status": status.wire(),
                }
                path = HYPER_NODE.path_of(name, "status")
                self.context.writer.status.submit(
                    path, partial(self.context.client.patch, path, patch)
                )


def next_status(
    seen: HyperNode, nodes: int, fault: TopologyFault | None, now: float
) -> HyperNodeStatus:
    conditions = {condition.type: condition for condition in seen.status.conditions}
    old, holds = conditions.get(_READY), str(fault is None)
    conditions[_READY] = HyperNodeCondition(
        type=_READY,
        status=holds,
        observed_generation=seen.metadata.generation,
        last_transition_time=old.last_transition_time
        if old and old.status == holds
        else rfc3339(now),
        reason=(fault or _SOUND).reason,
        message=(fault or _SOUND).message,
    )
    return HyperNodeStatus(node_count=nodes, conditions=tuple(conditions.values()))
