"""The network's tree in the cache, with the room in each domain and the place of each gang."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from volcano_py.api.hypernode import HyperNode, HyperNodeSpec
from volcano_py.api.quantity import Resources
from volcano_py.cluster.arrays import Counts, Scores
from volcano_py.cluster.gangs.subgroups import PlacedPods
from volcano_py.cluster.nodes.nodes import Description, Nodes, changed_keys
from volcano_py.cluster.topology.members import Links
from volcano_py.cluster.topology.tree import Tree

_MAX_PATCHED_ROWS = 16


@dataclass(slots=True)
class Footprint:
    """Where the placed pods of a gang or a subgroup are."""

    departures: int
    pods: int = 0
    by_home: Counter[int] = field(default_factory=Counter)
    anchor: int | None = None
    """The lowest domain that holds them all. Nothing stores it, so a restart loses nothing."""


class Topology:
    """The HyperNodes as a `tree`, with the allocatable and free room under each."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._specs: dict[str, HyperNodeSpec] = {}
        self.stale = True
        self.rebuild()

    def put(self, name: str, seen: HyperNode | None) -> None:
        old = self._specs.pop(name, None)
        if seen:
            self._specs[name] = seen.spec
        self.stale |= old != self._specs.get(name)

    def catch_up(self, edited: Mapping[str, Description | None], *, renumbered: bool) -> None:
        """Follow a change of some nodes, given as they were. Call after the nodes' own."""
        moved: dict[str, Description | None] = {}
        for name, old in edited.items():
            new = node.description if (node := self._nodes.by_name.get(name)) else None
            if not (old and new) or self._links.labels & changed_keys(old.labels, new.labels):
                moved[name] = new
        labels = {name: new.labels for name, new in moved.items() if new}
        if self.stale or (moved and not self._links.relink(moved, labels)):
            self.rebuild()
            return
        if moved or renumbered:
            self.tree = Tree(self._specs, self._labels(), self._links)
        self._add_up()

    def rebuild(self) -> None:
        labels = self._labels()
        self._links = Links(self._specs, labels)
        self._nodes.read_labels |= self._links.labels
        self.tree = Tree(self._specs, labels, self._links)
        self._add_up()

    def _labels(self) -> dict[str, Mapping[str, str]]:
        return {node.name: node.labels for node in self._nodes.described}

    def _add_up(self) -> None:
        nodes = self._nodes
        # Amounts saturate here, so that no sum over nodes can overflow.
        self._ceiling = np.iinfo(np.int64).max // (len(nodes) + 1)
        self.allocatable = self.tree.totals(nodes.allocatable.clip(0, self._ceiling))
        """Resource by domain."""
        self.per_unit: Scores = 1 / np.maximum(self.allocatable, 1)
        self._journal_read = -1
        self._footprints: WeakKeyDictionary[PlacedPods, Footprint] = WeakKeyDictionary()
        self.stale = False

    @property
    def free(self) -> Counts:
        """Resource by domain. Patched when it is read, from the rows whose load has changed."""
        nodes, tree = self._nodes, self.tree
        unread = self._journal_read - nodes.journal_start
        if unread < 0 or len(nodes.journal) - unread > _MAX_PATCHED_ROWS:
            self._counted = nodes.free.clip(0, self._ceiling)
            self._free = tree.totals(self._counted)
        else:
            # So few cells are written faster one by one than through numpy.
            free, counted = self._free.data, self._counted.data
            for row in set(nodes.journal[unread:]):
                lineage = tree.lineages[tree.homes[row]]
                for resource, amount in enumerate(nodes.free[:, row].tolist()):
                    if change := min(max(amount, 0), self._ceiling) - counted[resource, row]:
                        counted[resource, row] += change
                        for domain in lineage:
                            free[resource, domain] += change
        self._journal_read = nodes.journal_end
        return self._free

    def column(self, request: Resources) -> Counts:
        """The request in the layout of `free`, without the resources that no node offers."""
        amounts = [[min(request.get(name, 0), self._ceiling)] for name in self._nodes.resources]
        return np.array(amounts, np.int64)

    def footprint(self, placed_pods: PlacedPods) -> Footprint:
        """Pods on a node that is gone tie nobody to anything."""
        known = self._footprints.get(placed_pods)
        if known is None or known.departures != placed_pods.departures:
            known = self._footprints[placed_pods] = Footprint(placed_pods.departures)
        for pod in itertools.islice(
            reversed(placed_pods.active), len(placed_pods.active) - known.pods
        ):
            if (row := self._nodes.by_name[pod.node].row) >= 0:
                home = int(self.tree.homes[row])
                known.by_home[home] += 1
                so_far = home if known.anchor is None else known.anchor
                known.anchor = self.tree.common_ancestor(so_far, home)
        known.pods = len(placed_pods.active)
        return known
