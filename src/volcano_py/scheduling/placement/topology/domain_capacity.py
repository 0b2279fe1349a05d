"""What each domain of the network could hold, from totals alone and before any trial.

Every count is an upper bound, so no domain that would do is passed over. For pods of one shape
that have no rules about each other, the counts are exact.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Protocol, runtime_checkable

import numpy as np

from volcano_py.api.quantity import excess
from volcano_py.cluster.arrays import Counts, Mask, Rows, Scores
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.topology.tree import ROOT
from volcano_py.scheduling.framework.hooks import DomainScore
from volcano_py.scheduling.placement.demand import Demand
from volcano_py.scheduling.placement.pods import Placement
from volcano_py.scheduling.placement.topology.goal import Goal, Part

_SIGNIFICANT_DECIMALS = 6
_MAX_COMPARED = 8
"""Shapes, and kinds of subgroup, are compared in pairs only up to this many."""


@runtime_checkable
class GangDomainScore(Protocol):
    """A plugin's hook for choosing among the domains that would hold a gang equally well."""

    def score_domains_for(
        self, gang: Gang, pods: Sequence[Pod], slots: Callable[[Shape], Counts], allowed: Mask
    ) -> Scores | None:
        """`pods` are to share the domain. `slots` gives how many of a shape fit on each node."""


class DomainCapacity:
    """Counts the room on the rows `within` as it is now, or as if their nodes were empty."""

    def __init__(
        self, placement: Placement, within: Rows | None, *, if_empty: bool = False
    ) -> None:
        self._placement = placement
        self._topology = topology = placement.cluster.topology
        self._tree = topology.tree
        self._rows = self._tree.rows(ROOT) if within is None else within
        self._if_empty = if_empty
        self.room = topology.allocatable if if_empty else topology.free.copy()
        """Resource by domain, on all of its rows."""
        self._slots: dict[tuple[Shape, str], Counts] = {}
        self._rivalries: dict[tuple[Shape, Shape], bool] = {}

    def fitting(self, pods: Sequence[Pod]) -> Counts:
        """How many of the pods each domain has room for."""
        shapes = Counter(pod.shape for pod in pods)
        label = self._parting_label(pods)
        slots = {shape: self._slots_for(shape, label) for shape in shapes}
        apart = {shape: np.minimum(slots[shape], n) for shape, n in shapes.items()}
        fitting = total = sum(apart.values(), np.zeros(len(self._tree), np.int64))
        for shape in islice(shapes, _MAX_COMPARED if len(shapes) > 1 else 0):
            rivals = sum(apart[other] for other in shapes if self._takes_slot(other, shape))
            fitting = np.minimum(fitting, total - rivals + slots[shape])
        return fitting

    def enough_in_total(self, demand: Demand) -> Mask:
        asked = self._topology.column(demand.least_request())
        enough: Mask = np.logical_and.reduce(self.room >= asked)
        return enough

    def holds(self, demand: Demand) -> Mask:
        holds = self.enough_in_total(demand)
        if holds.any():
            holds &= self.fitting(demand.pods) >= demand.needed
            for role, count in demand.by_role.items():
                holds &= self.fitting([pod for pod in demand.pods if pod.role == role]) >= count
        return holds

    def meets(self, goal: Goal) -> Mask:
        meets = self.holds(goal.least)
        if goal.parts and meets.any():
            parts = self.fitting_parts(goal)
            pods = self.fitting(goal.loose) + self.fitting_together(parts)
            whole = {position: np.zeros_like(pods) for position in goal.by_policy}
            for part, count in parts:
                if part.short and part.subgroup.position in whole:
                    whole[part.subgroup.position] += count
                if part.subgroup in goal.required:
                    meets &= count > 0
            meets &= pods >= goal.least.needed
            for position, lacking in goal.by_policy.items():
                meets &= whole[position] >= lacking
        return meets

    def fitting_parts(self, goal: Goal) -> list[tuple[Part, Counts]]:
        """One part of each kind, and how many of that kind each domain has room for."""
        by_kind = defaultdict(list)
        for part in goal.parts:
            by_kind[part.kind].append(part)
        fitting = []
        for twins in by_kind.values():
            label = self._parting_label([pod for part in twins for pod in part.pods])
            fitting.append((twins[0], np.minimum(self._copies(twins[0], label), len(twins))))
        return fitting

    def fitting_together(self, parts: list[tuple[Part, Counts]]) -> Counts:
        """How many pods of `fitting_parts` each domain has room for, given that kinds compete."""
        apart = [(part, count * len(part.pods)) for part, count in parts]
        fitting = total = sum((pods for _, pods in apart), np.zeros(len(self._tree), np.int64))
        for part, _ in apart[: _MAX_COMPARED if len(parts) > 1 else 0]:
            if rivals := [(other, pods) for other, pods in apart if self._takes_place(other, part)]:
                most = self._copies(part) * max(len(other.pods) for other, _ in rivals)
                fitting = np.minimum(fitting, total - sum(pods for _, pods in rivals) + most)
        return fitting

    def ranked(self, domains: Mask, everyone: Iterable[Pod], allowed: Mask) -> list[int]:
        """Order by tier, then by how near the rest of `everyone` could lie, then by score."""
        tree, chosen = self._tree, np.flatnonzero(domains)
        if len(chosen) < 2:
            return chosen.tolist()
        if len(set(tiers := tree.tiers[chosen].tolist())) == len(chosen):
            # As for each further pod of a gang, whose domains are one inside the other.
            return [domain for _, domain in sorted(zip(tiers, chosen.tolist(), strict=True))]
        everyone = list(everyone)
        demand = Demand(everyone, len(everyone))
        roomy = allowed & self.holds(demand)
        reach = np.where(roomy, tree.tiers, np.inf)[tree.ancestors[:, chosen]].min(axis=0)
        # Where no domain holds them all, the one that strands the fewest is best.
        widest = np.where(allowed, self.fitting(everyone), 0)[tree.ancestors[:, chosen]].max(axis=0)
        scores, request = self.preference(everyone, allowed), demand.least_request()
        for scorer in self._placement.policy.having(DomainScore):
            if (extra := scorer.score_domains(request)) is not None:
                scores += extra
        scores = scores[chosen].round(_SIGNIFICANT_DECIMALS)
        order: list[int] = chosen[
            np.lexsort((-scores, -widest, reach, tree.tiers[chosen]))
        ].tolist()
        return order

    def preference(self, pods: Sequence[Pod], allowed: Mask) -> Scores:
        """The points that plugins give each domain for these pods of the gang."""
        scores, gang = np.zeros(len(self._tree)), self._placement.gang
        for scorer in self._placement.policy.having(GangDomainScore) if pods else ():
            points = scorer.score_domains_for(gang, pods, self._slots_by_node, allowed)
            if points is not None:
                scores += points
        return scores

    def _copies(self, part: Part, label: str = "") -> Counts:
        """How many times over each domain could start the part, within the part's own limit."""
        tree, needed = self._tree, max(part.short, 1)
        slots = {pod.shape: self._slots_for(pod.shape, label) for pod in part.pods}
        copies = np.sum(list(slots.values()), axis=0) // needed
        if needed == len(part.pods):
            for shape in islice(slots, _MAX_COMPARED):
                copies = np.minimum(copies, slots[shape] // self._slots_taken(part, shape))
        if part.subgroup.topology:
            anchor = self._topology.footprint(part.subgroup).anchor
            widest = tree.widest(allowed := tree.allowed(part.subgroup.topology, anchor, ROOT))
            copies = np.where(allowed, copies, tree.subtree_totals(copies * widest))
        return np.asarray(copies)

    def _takes_place(self, part: Part, other: Part) -> bool:
        """Whether wherever one part starts, it takes all the room that the other would need."""
        return (
            all(p.short == len(p.pods) and not p.subgroup.active for p in (part, other))
            and part.subgroup.topology == other.subgroup.topology
            and all(
                self._slots_taken(part, shape) >= self._slots_taken(other, shape)
                for shape in {pod.shape for pod in other.pods}
            )
        )

    def _slots_taken(self, part: Part, shape: Shape) -> int:
        return sum(self._takes_slot(pod.shape, shape) for pod in part.pods)

    def _takes_slot(self, shape: Shape, other: Shape) -> bool:
        """Whether each pod of one shape leaves room for at least one fewer of the other."""
        if shape is not other and (shape, other) not in self._rivalries:
            eligible = self._placement.finder.eligible
            larger = not excess(other.request, shape.request)
            self._rivalries[shape, other] = larger and not (eligible(shape) > eligible(other)).any()
        return shape is other or self._rivalries[shape, other]

    def _parting_label(self, pods: Sequence[Pod]) -> str:
        """A node label of which, by their anti-affinity, no two of the pods may share a value."""
        return self._placement.policy.equivalence.parting_label(pods) or ""

    def _slots_by_node(self, shape: Shape) -> Counts:
        slots, finder = np.zeros(len(self._tree.homes), np.int64), self._placement.finder
        slots[self._rows] = finder.slots(shape, self._rows, if_empty=self._if_empty)
        return slots

    def _slots_for(self, shape: Shape, label: str = "") -> Counts:
        """With `label`, the nodes of a HyperNode that share a value have one slot between them."""
        if (shape, label) not in self._slots:
            per_node = self._slots_by_node(shape)
            if label:
                values = self._placement.cluster.nodes.domains(label)
                rows = np.flatnonzero(values.present & (per_node > 0))
                groups = values.codes[rows] * len(self._tree) + self._tree.homes[rows]
                per_node[rows] = 0
                per_node[rows[np.unique(groups, return_index=True)[1]]] = 1
            self._slots[shape, label] = self._tree.totals(per_node)
        return self._slots[shape, label]
