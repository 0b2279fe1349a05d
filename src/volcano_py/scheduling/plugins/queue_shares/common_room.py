"""The nodes on which guarantees are kept: those that a pod with no special rights may use.

A guarantee holds while its queue is idle, when nothing says what its next pod will tolerate. So
free room elsewhere, such as on a cordoned node or on another team's tainted ones, does not keep it.
"""

import numpy as np

from volcano_py.api.quantity import PODS, accelerators, is_extended, is_model
from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.usable import schedulable
from volcano_py.cluster.pods.pod import ACTIVE
from volcano_py.cluster.pods.shape import Shape, Toleration


def amount_of(shape: Shape, name: str) -> int:
    """What a pod takes of a resource, or of a model if it goes to a node of that model."""
    return accelerators(shape.request) if is_model(name) else shape.request.get(name, 0)


class CommonRoom:
    """For each resource, divides the nodes into the common ones and those "elsewhere"."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._made_for: object = None
        self._common: dict[str, Mask] = {}
        self._elsewhere: dict[str, Mask | None] = {}

    def nodes(self, name: str) -> Mask:
        """Those that offer the resource. If all of them need special rights, all that take pods."""
        cluster, nodes = self._cluster, self._cluster.nodes
        if self._made_for != (setting := (nodes.edits, cluster.queues.revision)):
            self._made_for, self._common, self._elsewhere = setting, {}, {}
        if name not in self._common:
            offering = cluster.models.amounts(nodes.allocatable, name) > 0
            # Kubernetes can add these tolerations itself, to each pod that asks for the resource.
            extended = filter(is_extended, nodes.resources)
            tolerations = tuple(Toleration(key, "Exists", "", "") for key in extended)
            allowed = cluster.policy.allowed_nodes(Shape({PODS: 1}, (), None, (), tolerations, ()))
            common = offering if allowed is None else offering & allowed
            self._common[name] = common = common if common.any() else offering & schedulable(nodes)
            self._elsewhere[name] = others if (others := offering & ~common).any() else None
        return self._common[name]

    def free_elsewhere(self, name: str) -> int:
        """What is free on the other nodes, or will be once their terminating pods have gone."""
        cluster = self._cluster
        if (elsewhere := self._others(name)) is None:
            return 0
        free = int(cluster.models.amounts(cluster.nodes.free, name)[elsewhere].clip(0).sum())
        for key, pod in cluster.leaving.items():
            node = cluster.nodes.by_name.get(pod.node)
            if pod.member and node and key in node.pods and node.row >= 0 and elsewhere[node.row]:
                free += amount_of(pod.shape, name)
        return free

    def on_lost_nodes(self, name: str) -> int:
        """What queues still pay for on nodes that were deleted, where it takes nobody's room."""
        if not (lost := self._cluster.nodes.absent):
            return 0
        pods = (pod for node in lost.values() for pod in node.pods.values())
        return sum(p.shape.request.get(name, 0) for p in pods if p.member and p.state in ACTIVE)

    def room_elsewhere(self, gang: Gang, name: str) -> int:
        """How much of `free_elsewhere` the gang's pending pods could take now."""
        if (elsewhere := self._others(name)) is None:
            return 0
        cluster, nodes = self._cluster, self._cluster.nodes
        room = np.zeros(len(nodes))
        for shape in {pod.shape for pod in gang.pending.values()}:
            if shape.request.keys() <= nodes.resources.keys():
                allowed = cluster.policy.allowed_nodes(shape)
                fitting = [nodes.free[nodes.resources[n]] // q for n, q in shape.request.items()]
                slots = np.min(fitting, axis=0) * (True if allowed is None else allowed)
                room = np.maximum(room, slots * float(amount_of(shape, name)))
        return int(room[elsewhere].sum())

    def _others(self, name: str) -> Mask | None:
        self.nodes(name)
        return self._elsewhere[name]
