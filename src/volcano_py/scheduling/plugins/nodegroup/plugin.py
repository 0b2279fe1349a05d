"""Keeps each queue's pods to the groups of nodes that it may use, and within its limit in each."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from volcano_py.plugin import (
    Arguments,
    Cause,
    Gang,
    Mask,
    Plugin,
    Pod,
    Queue,
    Refusal,
    Resources,
    Scores,
    Shape,
    Verdicts,
    add_to,
)
from volcano_py.scheduling.plugins.nodegroup.rules import LIMITS, GroupAffinity, read_limits

_LABEL = "volcano.sh/nodegroup-name"
_REQUIRED_POINTS, _PREFERRED_POINTS, _AVOIDED_POINTS = 100, 50, -1


class NodeGroupArguments(Arguments):
    strict: bool = Field(True, description="Whether nodes that are in no group take no pods.")
    preferred_order: bool = Field(
        False,
        alias="enablePreferredOrder",
        description="Whether a preferred group counts for more the earlier it is listed.",
    )


class _GroupTraits(NamedTuple):
    affinity: GroupAffinity | None
    limited: Queue | None
    """The pod's queue, if it has limits."""

    @property
    def per_pod(self) -> bool:
        return self.limited is not None


class NodeGroup(Plugin[NodeGroupArguments]):
    """Ties each queue to groups of nodes, with a limit in each group."""

    name = "nodegroup"
    arguments_model = NodeGroupArguments
    node_labels = (_LABEL,)
    hierarchical = True
    replaceable = True

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._described: object = None
        self._group_of: dict[str, str] = {}
        self._groups = np.array([], str)
        self._placed: dict[Pod, tuple[Queue, str, Resources]] = {}
        self._used: dict[tuple[Queue, str], Resources] = {}
        """By queue and group."""

    def open_session(self, now: float) -> None:
        if (described := self.cluster.nodes.described) is self._described:
            return
        self._described = described
        group_of = {node.name: node.labels.get(_LABEL, "") for node in described}
        if group_of != self._group_of:
            self._group_of, self._groups = group_of, np.array(list(group_of.values()), str)
            self._used = {}
            for placement in self._placed.values():
                self._count(*placement, 1)

    def pod_traits(self, gang: Gang, pod: Pod) -> _GroupTraits:
        affinity = GroupAffinity.of(gang.queue, inherit=self.flags.get("enableHierarchy", False))
        return _GroupTraits(affinity, gang.queue if LIMITS in gang.queue.annotations else None)

    def queue_fields(self, queue: Queue) -> set[str]:
        return {"affinity"} if queue.leaf or self.flags.get("enableHierarchy") else set()

    # Where a pod may go

    def filter_nodes(self, shape: Shape) -> Verdicts:
        affinity, _ = self.traits_of(shape) or (None, None)
        grouped = self._groups != ""
        if self.arguments.strict or affinity:
            yield "in no node group", grouped
        allowed = self._among(affinity.allowed if affinity else ())
        yield "in a node group that the queue may not use", allowed | ~grouped

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores | None:
        affinity, _ = self.traits_of(shape) or (None, None)
        if affinity is None:
            return None
        scores = _REQUIRED_POINTS * self._among(affinity.required).astype(np.float64)
        for position, group in enumerate(preferred := list(dict.fromkeys(affinity.preferred))):
            grade = 1 - position / len(preferred) if self.arguments.preferred_order else 1
            scores[self._groups == group] += _PREFERRED_POINTS * grade
        scores[self._among(affinity.avoided)] = _AVOIDED_POINTS
        return scores

    # Limits

    def on_place(self, gang: Gang, pod: Pod) -> None:
        self._placed[pod] = placement = gang.queue, pod.node, pod.shape.request
        self._count(*placement, 1)

    def on_unplace(self, gang: Gang, pod: Pod) -> None:
        self._count(*self._placed.pop(pod), -1)

    def filter_pod(self, pod: Pod) -> Verdicts:
        _, queue = self.traits_of(pod.shape)
        for group, left in self._left(queue) if queue else ():
            if any(pod.shape.request.get(name, 0) > max(room, 0) for name, room in left.items()):
                yield (
                    f"in node group {group}, where the queue is at its limit",
                    self._groups != group,
                )

    def over_quota(self, gang: Gang, request: Resources, *, borrowing: bool) -> Refusal | None:
        """If the limits alone rule it out, more nodes would not help, so say that it is quota."""
        queue, scope = gang.queue, f"queue/{gang.queue.name}"
        try:
            left = dict(self._left(queue))
        except ValueError as error:
            return Refusal(Cause.QUEUE, f"the annotation {LIMITS} of {scope} {error}", scope)
        affinity = GroupAffinity.of(queue, inherit=self.flags.get("enableHierarchy", False))
        groups = affinity.allowed if affinity else ()
        for name, needed in request.items() if groups else ():
            if all(name in left.get(group, ()) for group in groups):
                room = sum(max(left[group][name], 0) for group in groups)
                if needed > room:
                    detail = "over the queue's limits in its node groups"
                    return Refusal(
                        Cause.QUOTA, detail, scope, name, needed, room, eviction_helps=True
                    )
        return None

    def _left(self, queue: Queue) -> Iterator[tuple[str, Resources]]:
        for group, limits in read_limits(queue.annotations.get(LIMITS, "{}")).items():
            used = self._used.get((queue, group), {})
            yield group, {name: limit - used.get(name, 0) for name, limit in limits.items()}

    def _count(self, queue: Queue, node: str, request: Resources, step: int) -> None:
        key = queue, self._group_of.get(node, "")
        add_to(self._used.setdefault(key, {}), request, step)
        if not self._used[key]:
            del self._used[key]

    def _among(self, groups: Collection[str]) -> Mask:
        return np.isin(self._groups, list(groups))
