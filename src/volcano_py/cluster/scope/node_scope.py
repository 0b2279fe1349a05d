"""The nodes that one scheduler may use, when it is not all of them."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from volcano_py.cluster.arrays import OWN_SHARD_POINTS, Mask, Scores
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.pods.shape import Shape


@dataclass(frozen=True)
class NodeScope:
    """The scheduler's node selector and shard.

    It filters and scores nodes as a plugin does, whichever plugins are listed.
    """

    nodes: Nodes
    selector: tuple[tuple[str, str], ...] = ()
    """Labels of which a node needs any one."""
    shard: frozenset[str] | None = None
    """None if sharding is off."""
    soft: bool = False
    """Whether the nodes outside the shard are a fallback."""

    @property
    def limited(self) -> bool:
        return bool(self.selector) or self.shard is not None

    def filter_nodes(self, shape: Shape) -> Iterator[tuple[str, Mask]]:
        if self.selector:
            yield "outside the scheduler's node selector", self._selected()
        if self.shard is not None and not self.soft:
            yield "outside the scheduler's shard", named(self.nodes, self.shard)

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores | None:
        if not (self.soft and self.shard):
            return None
        return np.where(named(self.nodes, self.shard), OWN_SHARD_POINTS, 0.0)

    def reaches(self, names: Iterable[str]) -> bool:
        """Whether the shard has any of these nodes."""
        return self.shard is None or self.soft or not self.shard.isdisjoint(names)

    def selects(self, name: str) -> bool:
        """Whether the node passes the selector, whichever shard has it."""
        row = node.row if (node := self.nodes.by_name.get(name)) else -1
        return not self.selector or (row >= 0 and bool(self._selected()[row]))

    def _selected(self) -> Mask:
        passes = np.zeros(len(self.nodes), bool)
        for key, value in self.selector:
            domains = self.nodes.domains(key)
            passes |= domains.codes == domains.values.get(value, -1)
        return passes


def named(nodes: Nodes, names: frozenset[str]) -> Mask:
    """Shared between callers, so do not change it."""
    return nodes.derived(
        ("named", names), lambda: np.array([node.name in names for node in nodes.rows], bool)
    )


def rendezvous(key: str, replicas: Collection[str]) -> list[str]:
    """The replicas by their claim to a key. When one comes or goes, only its own keys move."""
    return sorted(replicas, key=lambda name: hashlib.sha256(f"{name}/{key}".encode()).digest())
