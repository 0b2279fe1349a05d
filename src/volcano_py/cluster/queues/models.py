"""Quota by accelerator model: a pod on an H100 node is also charged as `accelerator/H100`.

Pods ask for `nvidia.com/gpu` whatever the model, so the charge follows from where a pod is placed.
Only the models that some queue names are counted, so a cluster that uses none pays nothing.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from volcano_py.api.keys import GPU_MODEL
from volcano_py.api.quantity import MODEL_PREFIX, Resources, accelerators, is_model
from volcano_py.cluster.arrays import Counts, Mask
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.pods.pod import NONE
from volcano_py.cluster.queues.queue import Queue

DEFAULT_MODEL_LABEL = GPU_MODEL


class Models:
    """Which node has which model. A model is named by its quota key, as `accelerator/H100` is."""

    def __init__(self, nodes: Nodes) -> None:
        self.label = DEFAULT_MODEL_LABEL
        self.stale = False
        self.of_node: dict[str, str] = {}
        self.masks: dict[str, Mask] = {}
        """The nodes of each model that a queue names and the cluster has."""
        self._nodes = nodes

    def set_label(self, label: str) -> None:
        self.stale |= label != self.label
        self.label = label

    def present(self) -> list[str]:
        """Every model that the nodes have, whether a queue names it or not."""
        return [MODEL_PREFIX + value for value in self._nodes.domains(self.label).values]

    def rebuild(self, queues: Iterable[Queue]) -> None:
        """Whatever was charged by the old `of_node` must be charged anew."""
        nodes, self.stale = self._nodes, False
        named = {
            name
            for queue in queues
            for name in (*queue.capability, *queue.deserved, *queue.guarantee)
            if is_model(name)
        }
        self.masks = {
            model: nodes.domains(self.label).codes == code
            for code, model in enumerate(self.present() if named else ())
            if model in named
        }
        self.of_node = {
            nodes.rows[row].name: model
            for model, mask in self.masks.items()
            for row in np.flatnonzero(mask).tolist()
        }

    def charge(self, node: str, request: Resources) -> Mapping[str, int]:
        """What a queue pays, on top of the request, for a pod on this node."""
        model = self.of_node.get(node)
        return {model: count} if model and (count := accelerators(request)) else NONE

    def capacity(self) -> Resources:
        """As `Nodes.capacity`, by model."""
        nodes = self._nodes
        total = {model: int(self.amounts(nodes.allocatable, model).sum()) for model in self.masks}
        for name, model in self.of_node.items() if accelerators(nodes.foreign) else ():
            total[model] = max(0, total[model] - accelerators(nodes.by_name[name].foreign))
        return total

    def amounts(self, table: Counts, name: str) -> Counts:
        """By node, what a table of resources by nodes has of a resource or of a model."""
        columns = self._nodes.resources
        if name in columns:
            amounts: Counts = table[columns[name]]
        else:
            of_any_model = table[self._nodes.accelerator_columns].sum(axis=0)
            amounts = of_any_model * self.masks.get(name, False)
        return amounts
