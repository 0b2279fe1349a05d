"""The plugin `network-topology-aware`."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from volcano_py.api.quantity import Resources
from volcano_py.cluster.arrays import Counts, Scores
from volcano_py.cluster.gangs.subgroups import PlacedPods
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.topology.tree import ROOT, Tree
from volcano_py.scheduling.framework.arguments import Number
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.resource_weights import ResourceWeights

_MAX_SHAPES = 256


class TopologyArguments(ResourceWeights):
    prefix = "hypernode.binpack"

    weight: Number = Field(1, description="The weight of the whole score.")
    cpu: Number = Field(1, alias="hypernode.binpack.cpu", description="The weight of CPU.")
    memory: Number = Field(1, alias="hypernode.binpack.memory", description="The weight of memory.")
    resources: str = Field(
        "",
        alias="hypernode.binpack.resources",
        description="Further resources, with commas. This key plus `.NAME` weighs one.",
    )
    packs_ordinary_pods: bool = Field(
        True,
        alias="hypernode.binpack.normal-pod.enable",
        description="Whether to score pods that have no network topology.",
    )
    fading: Number = Field(
        0.8,
        alias="hypernode.binpack.normal-pod.fading",
        description="Each tier counts this much of the one below.",
    )
    max_eviction_domains: int = Field(
        8,
        ge=1,
        strict=True,
        alias="hypernode.gradient.evict.max-hypernodes",
        description="How many HyperNodes an eviction plan compares, if below maxDomains.",
    )


class _Fullness(NamedTuple):
    """How full each domain would be with some request added, as a function of its free room."""

    per_unit: Scores
    with_none_free: Scores

    def given(self, free: Counts) -> Scores:
        fullness: Scores = self.with_none_free - np.add.reduce(self.per_unit * free)
        return fullness


class NetworkTopologyAware(Plugin[TopologyArguments]):
    """Fills HyperNodes that are in use before empty ones, and draws a gang's pods together."""

    name = "network-topology-aware"
    arguments_model = TopologyArguments

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._scale = 100 * self.arguments.weight
        self._tree: Tree | None = None
        self._weigh_shape = lru_cache(_MAX_SHAPES)(lambda shape: self._weigh(shape.request))

    def score_domains(self, request: Resources) -> Scores | None:
        topology = self.cluster.topology
        if not self._scale or topology.tree.flat or not (fullness := self._weigh(request)):
            return None
        overflows = ((topology.free < topology.column(request)) & (fullness.per_unit > 0)).any(
            axis=0
        )
        return np.where(overflows, 0, self._scale * fullness.given(topology.free))

    def most_eviction_domains(self) -> int:
        return self.arguments.max_eviction_domains

    def score_by_neighbours(self, pod: Pod, scores: Scores) -> Scores | None:
        tree = self.cluster.topology.tree
        if tree.flat or not self._scale or not (gang := self.cluster.gangs.of(pod)):
            return None
        subgroup = gang.subgroups.of(pod) if gang.spec.subgroups else None
        placed_pods: PlacedPods
        if subgroup and subgroup.topology:
            constraint, placed_pods = subgroup.topology, subgroup
        elif gang.spec.topology:
            constraint, placed_pods = gang.spec.topology, gang.subgroups.everyone
        else:
            return self._packing(tree, pod.shape) if self.arguments.packs_ordinary_pods else None
        # Inside a HyperNode of the lowest tier, every node is as close as any other.
        return (
            None if tree.limit(constraint) == tree.levels[0] else self._closeness(tree, placed_pods)
        )

    def _packing(self, tree: Tree, shape: Shape) -> Scores | None:
        """How full the domains above each node would be. Each tier counts less than the last."""
        if tree is not self._tree:
            self._tree, self._by_level = tree, self._scale * _faded(tree, self.arguments.fading)
            self._weigh_shape.cache_clear()
        if not (fullness := self._weigh_shape(shape)):
            return None
        by_domain = fullness.given(self.cluster.topology.free)
        by_home: Scores = self._by_level.dot(by_domain.take(tree.ancestors))
        return by_home.take(tree.homes)

    def _closeness(self, tree: Tree, placed_pods: PlacedPods) -> Scores:
        footprint = self.cluster.topology.footprint(placed_pods)
        if footprint.anchor is None:
            # None would let the finder place the next pods too without asking again.
            return np.zeros(len(tree.homes))
        lowest, top = tree.levels[0], tree.tiers[ROOT]
        by_home = np.zeros(len(tree))
        for domain in reversed(tree.lineages[footprint.anchor]):
            by_home[domain : tree.ends[domain]] = (top - tree.tiers[domain]) / (top - lowest)
        if footprint.anchor in footprint.by_home and len(footprint.by_home) == 1:
            by_home[footprint.anchor] = footprint.anchor != ROOT
        by_home[list(footprint.by_home)] += np.array([*footprint.by_home.values()]) / footprint.pods
        return (self._scale * by_home).take(tree.homes)

    def _weigh(self, request: Resources) -> _Fullness | None:
        """Only the resources that are asked for count, with weights that add up to 1."""
        given, topology = self.arguments.by_resource, self.cluster.topology
        weights = np.array(
            [[given.get(n, 0) * (n in request)] for n in self.cluster.nodes.resources]
        )
        if not weights.any():
            return None
        per_unit = weights / weights.sum() * topology.per_unit
        return _Fullness(per_unit, 1 + (per_unit * topology.column(request)).sum(axis=0))


def _faded(tree: Tree, fading: float) -> Scores:
    # Measured from the tier that counts most, no power can overflow.
    weights: Scores = float(fading) ** (tree.levels - tree.levels[0 if fading <= 1 else -1])
    return weights / float(weights.sum())
