"""What the sharding controller knows of the nodes: their HyperNodes and how full they are."""

from collections import Counter
from typing import NamedTuple

from volcano_py.api.devices import RESOURCE_SLICE, ResourceSlice
from volcano_py.api.hypernode import HYPER_NODE, HyperNode
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE, NodeObject
from volcano_py.api.pod import POD, PodObject
from volcano_py.api.quantity import (
    CPU,
    MEMORY,
    PODS,
    Resources,
    accelerators,
    add_to,
    parse_resources,
)
from volcano_py.cluster.topology.members import Links
from volcano_py.controllers.sharding.ranking import ShardableNode
from volcano_py.kube.watches import Store, Watches

_MIRROR = "kubernetes.io/config.mirror"


class _Node(NamedTuple):
    facts: ShardableNode
    capacity: Resources


class NodeUsage:
    def __init__(self, watches: Watches) -> None:
        self._nodes: dict[str, _Node] = {}
        self._pods: dict[str, tuple[str, Resources]] = {}
        self._used: dict[str, Resources] = {}
        self._slices: dict[str, tuple[str, int]] = {}
        """The node and the number of accelerators of each."""
        self._racks: dict[str, str] | None = None
        self._hypernodes = Store(watches, HYPER_NODE, self._put_hypernode)
        watches.subscribe(NODE, self._put_node)
        watches.subscribe(POD, self._put_pod)
        watches.subscribe(RESOURCE_SLICE, self._put_slice)

    def current(self) -> dict[str, ShardableNode]:
        if self._racks is None:
            specs = {name: hypernode.spec for name, hypernode in self._hypernodes.items()}
            self._racks = Links(specs, {n: v.facts.labels for n, v in self._nodes.items()}).homes
        shardable, devices = {}, Counter[str]()
        for name, count in self._slices.values():
            devices[name] += count
        for name, (facts, capacity) in self._nodes.items():
            used = self._used.get(name, {})
            cpu, memory = (used.get(r, 0) / max(capacity.get(r, 0), 1) for r in (CPU, MEMORY))
            shardable[name] = facts._replace(
                rack=self._racks.get(name, ""),
                accelerators=facts.accelerators + devices[name],
                pods=used.get(PODS, 0),
                cpu=cpu,
                memory=memory,
            )
        return shardable

    def _put_hypernode(self, old: HyperNode | None, new: HyperNode | None) -> None:
        if (old and old.spec) != (new and new.spec):
            self._racks = None

    def _put_node(self, change: Change[NodeObject]) -> None:
        old, node = self._nodes.pop(change.key, None), change.object
        if node:
            capacity = parse_resources(node.status.capacity)
            # A fence comes and goes with a hold.
            taints = (taint for taint in node.spec.taints if taint is not node.spec.fence)
            facts = ShardableNode(
                change.key,
                labels=node.metadata.labels,
                accelerators=accelerators(capacity),
                barred=node.spec.unschedulable
                or any(t.effect != "PreferNoSchedule" for t in taints),
            )
            self._nodes[change.key] = _Node(facts, capacity)
        if (old and old.facts.labels) != (node and node.metadata.labels):
            self._racks = None

    def _put_slice(self, change: Change[ResourceSlice]) -> None:
        self._slices.pop(change.key, None)
        if (seen := change.object) and seen.accelerators:
            self._slices[change.key] = seen.spec.node_name, seen.accelerators

    def _put_pod(self, change: Change[PodObject]) -> None:
        if old := self._pods.pop(change.key, None):
            self._charge(*old, -1)
        pod = change.object
        if not pod or not pod.spec.node_name or pod.status.ended:
            return
        if _MIRROR not in pod.metadata.annotations:
            controller = pod.metadata.controller
            request = {} if controller and controller.kind == "DaemonSet" else {PODS: 1}
            for container in pod.spec.containers:
                if container.resources:
                    add_to(request, parse_resources(container.resources.requests))
            self._pods[change.key] = pod.spec.node_name, request
            self._charge(pod.spec.node_name, request, 1)

    def _charge(self, node: str, request: Resources, times: int) -> None:
        add_to(self._used.setdefault(node, {}), request, times)
        if not self._used[node]:
            del self._used[node]
