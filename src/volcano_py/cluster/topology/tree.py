"""The HyperNodes as one tree of numbered domains."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from volcano_py.api.podgroup import NetworkTopology
from volcano_py.cluster.arrays import Counts, Mask, Rows
from volcano_py.cluster.topology.members import Links, NodeLabels, Specs

ROOT = 0
"""The domain of all nodes, one tier above the highest HyperNode. It meets no hard limit."""


class Tree:
    """Domains are numbered depth first and by name, so a subtree is a range of numbers.

    A node's row is its position in `nodes`.
    """

    def __init__(self, specs: Specs, nodes: NodeLabels, links: Links | None = None) -> None:
        links = links or Links(specs, nodes)
        specs, self.faults = links.specs, links.faults
        self.names: list[str] = []
        self.lineages: list[list[int]] = []
        """Each domain and its ancestors, up to the root."""
        children = defaultdict(list)
        for name in sorted(specs, reverse=True):
            children[links.parents.get(name, "")].append(name)
        unvisited: list[tuple[str, list[int]]] = [("", [])]
        while unvisited:
            name, ancestors = unvisited.pop()
            self.lineages.append([len(self.names), *ancestors])
            self.names.append(name)
            unvisited += [(child, self.lineages[-1]) for child in children[name]]
        tiers = [specs[name].tier for name in self.names[1:]]
        self.tiers = np.array([max(tiers, default=0) + 1, *tiers])
        self.ends = [0] * len(self.names)
        """For each domain, the first number past its subtree."""
        for domain, lineage in enumerate(self.lineages):
            for ancestor in lineage:
                self.ends[ancestor] = domain + 1
        numbers = {name: domain for domain, name in enumerate(self.names)}
        self.homes: Rows = np.array([numbers[links.homes.get(n, "")] for n in nodes], np.intp)
        """For each node, the lowest domain that holds it."""
        self._by_home = np.argsort(self.homes, kind="stable")
        self._starts = np.searchsorted(self.homes[self._by_home], np.arange(len(self)))
        self._stops = np.searchsorted(self.homes[self._by_home], self.ends)
        self.sizes = self._stops - self._starts
        self.flat = len(set(self.homes.tolist())) <= 1
        """Whether no two nodes are closer than any other two."""
        # Of several tiers with one name, the lowest is the one that lifts no limit.
        from_the_top = sorted(specs.values(), key=lambda spec: -spec.tier)
        self.tier_names = {spec.tier_name: spec.tier for spec in from_the_top if spec.tier_name}
        self._rows: dict[int, Rows] = {}

    def __len__(self) -> int:
        return len(self.names)

    def rows(self, domain: int) -> Rows:
        if domain not in self._rows:
            self._rows[domain] = np.sort(self._by_home[self._starts[domain] : self._stops[domain]])
        return self._rows[domain]

    def totals(self, per_node: Counts) -> Counts:
        """Sum by domain, along the last axis."""
        running = np.zeros((*per_node.shape[:-1], len(self.homes) + 1), np.int64)
        np.cumsum(per_node.take(self._by_home, axis=-1), axis=-1, out=running[..., 1:])
        return running.take(self._stops, axis=-1) - running.take(self._starts, axis=-1)

    def subtree_totals(self, per_domain: Counts) -> Counts:
        running = np.concatenate(([0], per_domain.cumsum()))
        totals: Counts = running[self.ends] - running[:-1]
        return totals

    def contains(self, outer: int, inner: int) -> bool:
        return outer <= inner < self.ends[outer]

    def common_ancestor(self, one: int, other: int) -> int:
        return next(domain for domain in self.lineages[one] if self.contains(domain, other))

    def limit(self, constraint: NetworkTopology) -> int | None:
        """The highest tier that a constraint allows, or None if it names an unknown one."""
        top = int(self.tiers[ROOT])
        if constraint.mode == "soft":
            return top
        if constraint.highest_tier_allowed is not None:
            return min(constraint.highest_tier_allowed, top - 1)
        if constraint.highest_tier_name:
            return self.tier_names.get(constraint.highest_tier_name)
        return top - 1

    def allowed(self, constraint: NetworkTopology | None, anchor: int | None, outer: int) -> Mask:
        """The domains within `outer` that pods may share with those already in `anchor`."""
        allowed = np.zeros(len(self), bool)
        if constraint is None:
            allowed[outer] = True
        elif (limit := self.limit(constraint)) is not None:
            if anchor is None:
                allowed[outer : self.ends[outer]] = True
            else:
                allowed[[d for d in self.lineages[anchor] if self.contains(outer, d)]] = True
            allowed &= self.tiers <= limit
        return allowed

    def widest(self, domains: Mask) -> Mask:
        """Those of the domains whose parent is not among them."""
        widest: Mask = domains & ~domains[self._parents]
        widest[ROOT] = domains[ROOT]
        return widest

    @cached_property
    def levels(self) -> Counts:
        """The tiers in use, ascending."""
        return np.unique(self.tiers)

    @cached_property
    def ancestors(self) -> Rows:
        """By level and domain: the first in its lineage that is at that level or above."""
        ancestors = np.empty((len(self.levels), len(self)), np.intp)
        reached = np.arange(len(self))
        for level, tier in enumerate(self.levels):
            reached = np.where(self.tiers[reached] < tier, self._parents[reached], reached)
            ancestors[level] = reached
        return ancestors

    @cached_property
    def _parents(self) -> Rows:
        return np.array([ROOT, *(lineage[1] for lineage in self.lineages[1:])])
