"""The plugin `task-topology`: which roles of a gang should share a node, and which should not."""

from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from volcano_py.plugin import Arguments, Gang, Number, Plugin, Pod, Rank, Resources, Scores, add_to

_AFFINITY = "volcano.sh/task-topology-affinity"
_ANTI_AFFINITY = "volcano.sh/task-topology-anti-affinity"
_ORDER = "volcano.sh/task-topology-task-order"
_POINTS = 100


class TaskTopologyArguments(Arguments):
    weight: Number = Field(1, alias="task-topology.weight", description="The weight of the score.")


class _Wishes(NamedTuple):
    """The roles whose pods one role wants on its node, and those that it does not."""

    together: frozenset[str]
    apart: frozenset[str]


class TaskTopology(Plugin[TaskTopologyArguments]):
    """Prefers to put a gang's roles together or apart, as its annotations ask."""

    name = "task-topology"
    arguments_model = TaskTopologyArguments
    replaceable = True

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._node_of: dict[Pod, str] = {}
        self._placed: dict[tuple[Gang, str], Counter[str]] = {}
        """By gang and role, how many pods are on each node."""

    def pod_traits(self, gang: Gang, pod: Pod) -> _Wishes | None:
        wishes = _wishes(gang, pod.role)
        return wishes if any(wishes) else None

    def gang_traits(self, gang: Gang) -> str | None:
        return gang.spec.annotations.get(_ORDER)

    def pod_rank(self, pod: Pod) -> Rank:
        """Roles in the order given. Otherwise first those that keep apart, for others to join."""
        gang, role = self.gang_of(pod), pod.role
        together, apart = _wishes(gang, role)
        order = _roles(gang.spec.annotations.get(_ORDER, ""))
        position = order.index(role) if role in order else len(order)
        return position, role not in apart, not together - {role}, not together, not apart

    def score_pod(self, pod: Pod, scores: Scores) -> Scores:
        """Up to 100 points for joining partners, and 100 off for each pod that it should avoid."""
        gang = self.gang_of(pod)
        together, apart = self.traits_of(pod.shape)
        partners = self._count(gang, together)
        # Workers divide evenly among their parameter servers, unless they also want each other.
        rivals = self._count(gang, frozenset([pod.role]) - together)
        share = partners / np.maximum(partners + rivals, 1)
        points = (np.sign(partners) + share) / 2 - self._count(gang, apart)
        if together and not (points[np.isfinite(scores)] > 0).any():
            points += self._room_for_partners(gang, pod, together) / 2
        weighted: Scores = _POINTS * self.arguments.weight * points
        return weighted

    def on_place(self, gang: Gang, pod: Pod) -> None:
        if pod.role:
            self._node_of[pod] = pod.node
            self._placed.setdefault((gang, pod.role), Counter())[pod.node] += 1

    def on_unplace(self, gang: Gang, pod: Pod) -> None:
        if node := self._node_of.pop(pod, None):
            counts = self._placed[gang, pod.role]
            counts[node] -= 1
            if not counts[node]:
                del counts[node]
            if not counts:
                del self._placed[gang, pod.role]

    def _count(self, gang: Gang, roles: frozenset[str]) -> Scores:
        placed = (self._placed.get((gang, role)) for role in roles)
        return sum(map(self.as_scores, filter(None, placed)), self.as_scores({}))

    def _room_for_partners(self, gang: Gang, pod: Pod, roles: frozenset[str]) -> Scores:
        """By node, the fraction of the partners still to come that would fit beside the pod."""
        coming = Counter(p.shape for p in gang.pending.values() if p.role in roles and p is not pod)
        total: Resources = {}
        for shape, count in coming.items():
            add_to(total, shape.request, count)
        fraction = self.as_scores({}) + 1
        for name, amount in total.items():
            left = self.room(name) - pod.shape.request.get(name, 0)
            fraction = np.minimum(fraction, left.clip(0) / amount)
        return fraction


def _wishes(gang: Gang, role: str) -> _Wishes:
    annotations = gang.spec.annotations
    return _Wishes(
        *(_beside(role, annotations.get(key, "")) for key in (_AFFINITY, _ANTI_AFFINITY))
    )


@lru_cache(maxsize=256)
def _beside(role: str, groups: str) -> frozenset[str]:
    """The roles that share a group with this one, in text such as `ps;worker,chief`.

    A role that is alone in a group, like `ps` there, is paired with its own pods.
    """
    found: set[str] = set()
    for group in map(set, map(_roles, groups.split(";"))):
        if role in group:
            found |= (group - {role}) or group
    return frozenset(found)


@lru_cache(maxsize=256)
def _roles(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))
