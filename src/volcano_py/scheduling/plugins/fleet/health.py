"""The plugin `node-health`."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from volcano_py.api.quantity import accelerators, is_accelerator
from volcano_py.cluster.arrays import Mask, Scores
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Description, Node
from volcano_py.cluster.pods.pod import Pod, State
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.scope.node_scope import named
from volcano_py.scheduling.framework.arguments import Arguments, Number
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.hooks import Verdicts
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.plugins.fleet.evacuation import Evacuation
from volcano_py.scheduling.plugins.fleet.node_changes import NodeChanges
from volcano_py.scheduling.plugins.fleet.work import (
    AVOID_POINTS,
    tolerates_by_name,
    uses_accelerators,
)
from volcano_py.scheduling.session import Session

UNFIT = "volcano.sh/unfit"
"""A pod with a toleration of this key may use unfit nodes, as a diagnostic must."""

_NVSENTINEL = (
    "GpuMemWatch, GpuNvlinkWatch, GpuPcieWatch, GpuThermalWatch, SysLogsXIDError, "
    "SysLogsGPUFallenOff, NVSwitchFatalError"
)
_NODE_PROBLEM_DETECTOR = "KernelDeadlock, ReadonlyFilesystem"


class HealthArguments(Arguments):
    conditions: str = Field(
        f"{_NVSENTINEL}, {_NODE_PROBLEM_DETECTOR}",
        alias="node-health.conditions",
        description="The node conditions that mean a fault while True, separated by commas.",
    )
    taints: str = Field(
        "nvidia.com/gpu-xid-error",
        alias="node-health.taints",
        description="The keys of the taints that mean a fault, separated by commas.",
    )
    lost_seconds: Number = Field(
        60,
        alias="node-health.lostAcceleratorSeconds",
        description="How long a node may offer fewer accelerators than its pods run on.",
    )
    all_lost_seconds: Number = Field(
        900,
        alias="node-health.allLostSeconds",
        description="The same if it offers none, which most often means its device plugin is down.",
    )
    max_share: Number = Field(
        0.1,
        le=1,
        alias="node-health.maxShare",
        description="The share of the nodes, rounded up, that may be unfit at once.",
    )
    min_cap: int = Field(
        3,
        ge=0,
        alias="node-health.minCap",
        description="So many may be unfit whatever the share, but no more than half of the nodes.",
    )
    evict: bool = Field(
        True, alias="node-health.evict", description="Whether pods are evicted from unfit nodes."
    )


class _Fault(NamedTuple):
    since: float
    cause: str


class _Shortfall(NamedTuple):
    """A node's running pods had more of an accelerator than the node offered."""

    since: float
    resource: str
    in_use: int


class NodeHealth(Plugin[HealthArguments]):
    """Keeps accelerator work off nodes with a hardware fault, and evicts what runs there."""

    name = "node-health"
    arguments_model = HealthArguments
    replaceable = True

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.unfit: dict[str, str] = {}
        """The cause for each node."""
        self.beyond_cap: dict[str, str] = {}
        """The faulty nodes that stay in use, since so many faults suggest a faulty monitor."""
        self.evacuation = Evacuation(self.name, whole_gangs=False)
        self._conditions = _names(self.arguments.conditions)
        self._taints = _names(self.arguments.taints)
        self._shortfalls: dict[str, _Shortfall] = {}
        self._changes = NodeChanges(self.cluster.nodes)
        self._review_at = math.inf

    def inherit(self, previous: Self) -> None:
        self.unfit, self._shortfalls = previous.unfit, previous._shortfalls
        self.evacuation = previous.evacuation

    def open_session(self, now: float) -> None:
        if self._changes.pending or now >= self._review_at:
            self._review(now)

    def expires_at(self, now: float) -> float:
        return self._review_at

    def filter_nodes(self, shape: Shape) -> Verdicts:
        if self.unfit and _is_affected(shape):
            yield "unfit for accelerator work", ~self._mask(self.unfit)

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores | None:
        if self.beyond_cap and _is_affected(shape):
            return np.where(self._mask(self.beyond_cap), -3 * AVOID_POINTS, 0)
        return None

    def evacuate(self, session: Session) -> Steps[None]:
        if self.arguments.evict:
            yield from self.evacuation.run(session, self.unfit, _leaves_at)

    def _mask(self, nodes: dict[str, str]) -> Mask:
        return named(self.cluster.nodes, frozenset(nodes))

    def _review(self, now: float) -> None:
        nodes = self._changes.take(*self.unfit, *self.beyond_cap, *self._shortfalls)
        self._note_shortfalls(nodes, now)
        faults = {d.name: min(found) for d in nodes if (found := [*self._faults(d, now)])}
        within_cap = self._within_cap(faults) if faults else []
        unfit = {name: faults[name].cause for name in within_cap}
        beyond_cap = {name: fault.cause for name, fault in faults.items() if name not in unfit}
        if changed := (unfit.keys() ^ self.unfit) | (beyond_cap.keys() ^ self.beyond_cap):
            self.cluster.verdicts_changed(changed)
        self.unfit, self.beyond_cap = unfit, beyond_cap
        self.evacuation.look_again()
        ends = (self._lost_at(node) for node in nodes if node.name in self._shortfalls)
        self._review_at = min((end for end in ends if end > now), default=math.inf)

    def _within_cap(self, faults: dict[str, _Fault]) -> list[str]:
        """Nodes that offer no accelerators have a cap of their own, so they crowd out no other.

        They cannot be left out, since their accelerators may be claimed through DRA.
        """
        described = self.cluster.nodes.described
        offering = {d.name for d in described if any(map(is_accelerator, d.allocatable))}
        offering |= self._shortfalls.keys()
        # An emptied node keeps its place, or a faulty monitor could empty all nodes in turn.
        line = sorted(faults, key=lambda name: (name not in self.unfit, faults[name].since, name))
        first = [name for name in line if name in offering]
        rest = [name for name in line if name not in offering]
        return first[: self._cap(len(offering))] + rest[: self._cap(len(described) - len(offering))]

    def _cap(self, nodes: int) -> int:
        by_share = math.ceil(round(self.arguments.max_share * nodes, 6))
        return max(by_share, min(self.arguments.min_cap, nodes // 2))

    def _lost_at(self, node: Description) -> float:
        """When the node's shortfall becomes a fault.

        While a device plugin is down, its node offers no accelerators, but running pods work on.
        """
        lost, arguments = self._shortfalls[node.name], self.arguments
        if node.allocatable.get(lost.resource) or node.name in self.unfit:
            return lost.since + arguments.lost_seconds
        return lost.since + max(arguments.lost_seconds, arguments.all_lost_seconds)

    def _faults(self, node: Description, now: float) -> Iterator[_Fault]:
        for condition in node.conditions:
            if condition.type in self._conditions:
                reason = f" ({condition.reason})" if condition.reason else ""
                yield _Fault(condition.since, f"has the condition {condition.type}{reason}")
        for taint in node.taints:
            if taint.key in self._taints:
                yield _Fault(0, f"has the taint {taint.key}")
        lost = self._shortfalls.get(node.name)
        if lost and now >= self._lost_at(node):
            offered = node.allocatable.get(lost.resource, 0)
            cause = f"offers {offered} {lost.resource}, where pods ran on {lost.in_use}"
            yield _Fault(lost.since, cause)

    def _note_shortfalls(self, nodes: list[Description], now: float) -> None:
        """A shortfall lasts until the node offers as many again, even if its pods have gone."""
        before, self._shortfalls = self._shortfalls, {}
        for node in nodes:
            lost = before.get(node.name)
            if not (lost and node.allocatable.get(lost.resource, 0) < lost.in_use):
                lost = _shortfall(self.cluster.nodes.by_name[node.name], now)
            if lost:
                self._shortfalls[node.name] = lost


def _shortfall(node: Node, now: float) -> _Shortfall | None:
    assert node.description
    for resource, used in node.used.items():
        offered = node.description.allocatable.get(resource, 0)
        if used > offered and accelerators({resource: used}):
            # `used` also counts held room, and pods that the kubelet has yet to reject.
            running = (pod for pod in node.pods.values() if pod.state is State.RUNNING)
            if (in_use := sum(pod.shape.request.get(resource, 0) for pod in running)) > offered:
                return _Shortfall(now, resource, in_use)
    return None


def _names(text: str) -> frozenset[str]:
    return frozenset(text.replace(",", " ").split())


def _is_affected(shape: Shape) -> bool:
    return uses_accelerators(shape) and not tolerates_by_name(shape, UNFIT)


def _leaves_at(gang: Gang, pod: Pod) -> float:
    """At once or never. `preemptable: false` does not count, since the pod cannot work there."""
    claims_devices = bool(pod.costs) and not tolerates_by_name(pod.shape, UNFIT)
    return -math.inf if claims_devices or _is_affected(pod.shape) else math.inf
