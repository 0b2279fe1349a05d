"""The plugin `probation`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self, cast

import numpy as np
from pydantic import Field

from volcano_py.api import keys
from volcano_py.api.base import read_time, rfc3339
from volcano_py.api.duration import parse_duration
from volcano_py.api.outage import UNREACHABLE
from volcano_py.api.quantity import accelerators
from volcano_py.cluster.arrays import Counts, Mask, Scores
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Description
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.supplies.devices.gpus import asked_parts
from volcano_py.scheduling.framework.arguments import Arguments, Number, Period
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.policy import Policy
from volcano_py.scheduling.framework.progress import run_time
from volcano_py.scheduling.plugins.fleet.health import NodeHealth
from volcano_py.scheduling.plugins.fleet.node_changes import NodeChanges
from volcano_py.scheduling.plugins.fleet.work import (
    AVOID_POINTS,
    commonest_shape,
    uses_accelerators,
)

_PENDING = "pending"
_UNDER_REPAIR = math.inf
_NEVER = -math.inf
_TIE_POINTS = 1.0
"""Of two empty nodes, small work takes the one on probation, and leaves the proven one whole."""


class ProbationArguments(Arguments):
    period: Period = Field(
        "720h", alias="probation.period", description="How long a repaired node is on probation."
    )
    min_accelerators: Number = Field(
        64,
        alias="probation.minAccelerators",
        description="A gang whose minimum has so many accelerators is large.",
    )
    short: Period = Field(
        "1h", alias="probation.shortRunTime", description="Work that ends within this is short."
    )


class Probation(Plugin[ProbationArguments]):
    """Keeps large, long gangs off recently repaired nodes, which often fail again."""

    name = "probation"
    arguments_model = ProbationArguments
    node_annotations = (keys.REPAIRED_AT,)
    replaceable = True

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.repaired: dict[str, float] = {}
        """When each node on probation came back."""
        self._period = parse_duration(self.arguments.period)
        self._short = parse_duration(self.arguments.short)
        self._unsaved: dict[str, float] = {}
        """What the nodes' annotations do not show yet."""
        self._faulty_at: dict[str, float] = {}
        """When each node was last seen faulty. A repair often replaces the Node object."""
        self._changes = NodeChanges(self.cluster.nodes)
        self._unfit: dict[str, str] = {}
        self._review_at = math.inf

    def inherit(self, previous: Self) -> None:
        self._unsaved, self._faulty_at = previous._unsaved, previous._faulty_at
        self.repaired = previous.repaired

    def unsaved(self) -> dict[str, str]:
        """The value that each of these nodes' annotation should get."""
        times = self._unsaved.items()
        return {name: _PENDING if at == _UNDER_REPAIR else rfc3339(at) for name, at in times}

    def open_session(self, now: float) -> None:
        unfit = self._unfit_nodes(now)
        if self._changes.pending or self._unfit != unfit or now >= self._review_at:
            self._unfit = unfit
            self._review(now)

    def pod_traits(self, gang: Gang, pod: Pod) -> bool | None:
        """True if it should keep off nodes on probation."""
        each = accelerators(pod.shape.request)
        claimed = sum(asked_parts(self.cluster.devices, pod)) if pod.costs else 0
        if not (each or claimed):
            return None
        size = max((each + claimed) * gang.spec.min_member, accelerators(gang.spec.min_resources))
        large = size >= self.arguments.min_accelerators
        return True if large and run_time(gang, pod) > self._short else None

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores | None:
        if not (self.repaired and uses_accelerators(shape)):
            return None
        risk = self._risk()
        return risk * (-AVOID_POINTS if self.traits_of(shape) else _TIE_POINTS)

    def score_domains_for(
        self, gang: Gang, pods: Sequence[Pod], slots: Callable[[Shape], Counts], allowed: Mask
    ) -> Scores | None:
        """A domain loses points for each pod that its proven nodes have no room for."""
        if not self.repaired:
            return None
        shape, count = commonest_shape(pods)
        if not self.traits_of(shape):
            return None
        proven = self.cluster.topology.tree.totals(np.where(self._risk(), 0, slots(shape)))
        points: Scores = -AVOID_POINTS * np.maximum(count - proven, 0)
        return points

    def _risk(self) -> Scores:
        """0 for a proven node. On probation from 1 up to 2, for the one that came back last."""
        nodes = self.cluster.nodes
        times, places = np.unique([*self.repaired.values()], return_inverse=True)
        risk = np.zeros(len(nodes))
        risk[[nodes.by_name[name].row for name in self.repaired]] = 1 + (places + 1) / len(times)
        return risk

    def _unfit_nodes(self, now: float) -> dict[str, str]:
        for health in cast(Policy, self.cluster.policy).having(NodeHealth):
            health.open_session(now)  # The config may list it after this plugin.
            return cast(NodeHealth, health).unfit
        return {}

    def _review(self, now: float) -> None:
        horizon, unsaved, repaired = now - self._period, {}, {}
        for node in self._changes.take(*self._unfit, *self._faulty_at, *self.repaired):
            stored = _read(node.annotations.get(keys.REPAIRED_AT))
            known = self._unsaved.get(node.name, stored)
            if node.name in self._unfit or _is_unreachable(node):
                known, self._faulty_at[node.name] = _UNDER_REPAIR, now
            elif self._faulty_at.pop(node.name, None) is not None or known == _UNDER_REPAIR:
                known = now // 1
            if known > horizon and known != stored:
                unsaved[node.name] = known
            if horizon < known < _UNDER_REPAIR:
                repaired[node.name] = known
        self._faulty_at = {name: at for name, at in self._faulty_at.items() if at > horizon}
        if repaired != self.repaired:
            self.scores_changed()
        self._unsaved, self.repaired = unsaved, repaired
        self._review_at = min(repaired.values(), default=math.inf) + self._period


def _is_unreachable(node: Description) -> bool:
    """`not-ready` would not do, since every new node starts with that."""
    return any((t.key, t.effect) == (UNREACHABLE, "NoExecute") for t in node.taints)


def _read(annotation: str | None) -> float:
    if annotation is None:
        return _NEVER
    # So "pending", or any other word, starts a probation once the node is fit.
    return _UNDER_REPAIR if (time := read_time(annotation)) is None else time
