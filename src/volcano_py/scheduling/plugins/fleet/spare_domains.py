"""Where in the network a running gang's spares must lie."""

from collections import Counter

import numpy as np

from volcano_py.api.podgroup import NetworkTopology
from volcano_py.cluster.arrays import Rows
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.subgroups import PlacedPods
from volcano_py.cluster.topology.topology import Topology
from volcano_py.cluster.topology.tree import ROOT


class SpareDomains:
    """A pod is replaced within its partition's hard limit, or if it has none, within its gang's."""

    def __init__(self, topology: Topology, gang: Gang) -> None:
        self._topology, tree = topology, topology.tree
        self.distance = np.full(len(tree.homes), np.inf)
        """For each node, the tier at which it meets pods that it could replace. Else infinite."""
        self._limits = np.full(len(tree.homes), ROOT)
        """For each node, the domain that those pods may not leave."""

        everyone = gang.subgroups.everyone
        if not (around_gang := self._lineage(everyone, gang.spec.topology, ROOT)):
            return
        lineages = [
            self._lineage(subgroup, subgroup.topology, around_gang[0])
            if subgroup and subgroup.confined
            else around_gang
            for subgroup in dict.fromkeys(map(gang.subgroups.of, everyone.active))
        ]
        # An inner domain has a higher number than those around it, and so overwrites them.
        for domain, limit in sorted({(d, lineage[0]) for lineage in lineages for d in lineage}):
            self.distance[tree.rows(domain)] = tree.tiers[domain]
            self._limits[tree.rows(domain)] = limit

    def in_turns(self, rows: Rows) -> Rows:
        """The order that gives every partition's domain its first row before any gets a second."""
        taken, turns = Counter[int](), []
        for limit in self._limits[rows].tolist():
            turns.append(taken[limit])
            taken[limit] += 1
        return np.argsort(turns, kind="stable")

    def _lineage(self, pods: PlacedPods, limit: NetworkTopology | None, outer: int) -> list[int]:
        """The domains around the pods that the limit allows, widest first."""
        anchor = self._topology.footprint(pods).anchor
        return np.flatnonzero(self._topology.tree.allowed(limit, anchor, outer)).tolist()
