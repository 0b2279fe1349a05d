"""The nodes from which a volume can be used, or on which one can be made."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from volcano_py.api.selectors import Requirement, matches
from volcano_py.api.storage import PersistentVolume, StorageCapacity, StorageClass
from volcano_py.cluster.arrays import Mask, Rows
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.pods.shape import NodeTerm

# Each label, and the one that stands in for it on a node that lacks it.
_ZONE_LABELS = {
    f"{prefix}.kubernetes.io/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology", "failure-domain.beta")
    for level in ("zone", "region")
}
_MAX_REMEMBERED = 100_000


class Reach(NamedTuple):
    """A set of nodes, given by node affinity and by zone labels."""

    terms: tuple[NodeTerm, ...] | None = None
    """Alternatives. None allows every node."""
    zones: tuple[tuple[str, frozenset[str]], ...] = ()

    @classmethod
    def of_volume(cls, volume: PersistentVolume) -> "Reach":
        affinity, labels = volume.spec.node_affinity, volume.metadata.labels
        required = affinity.required if affinity else None
        zones = [(key, frozenset(labels[key].split("__"))) for key in _ZONE_LABELS if key in labels]
        terms = tuple(map(NodeTerm.of, required.node_selector_terms)) if required else None
        if terms and volume.driver and not volume.spec.csi:
            # A CSI driver now serves this built-in disk, on nodes that may lack the beta labels.
            terms = tuple(dict.fromkeys((*terms, *map(_with_current_labels, terms))))
        return cls(terms, tuple((key, values) for key, values in zones if "" not in values))

    @classmethod
    def of_class(cls, storage_class: StorageClass) -> "Reach":
        selectors = [
            tuple(Requirement(each.key, "In", each.values) for each in term.match_label_expressions)
            for term in storage_class.allowed_topologies
        ]
        return cls(tuple(NodeTerm(selector, ()) for selector in selectors) or None)

    @classmethod
    def of_capacity(cls, capacity: StorageCapacity) -> "Reach":
        if capacity.node_topology is None:
            return cls(())
        selector = capacity.node_topology.compile()
        return cls((NodeTerm(selector, ()),) if selector else None)

    def includes(self, name: str, labels: Mapping[str, str]) -> bool:
        # A node with no zone label at all is taken to be in a cluster of one zone.
        zoned = any(key in labels for key in _ZONE_LABELS)
        for key, values in self.zones if zoned else ():
            if labels.get(key, labels.get(_ZONE_LABELS[key])) not in values:
                return False
        return self.terms is None or any(
            (term.labels or term.fields)
            and matches(term.labels, labels)
            and matches(term.fields, {"metadata.name": name})
            for term in self.terms
        )


def _with_current_labels(term: NodeTerm) -> NodeTerm:
    labels = (each._replace(key=_ZONE_LABELS.get(each.key, each.key)) for each in term.labels)
    return term._replace(labels=tuple(labels))


class Reaches:
    """Remembers rows and not masks, since local disks have as many reaches as there are nodes."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self._rows: dict[Reach, Rows] = {}
        self._revision = nodes.revision

    def rows(self, reach: Reach) -> Rows:
        nodes = self.nodes
        if self._revision != nodes.revision or len(self._rows) > _MAX_REMEMBERED:
            self._revision, self._rows = nodes.revision, {}
        if reach not in self._rows:
            nodes.read_labels.update(_ZONE_LABELS, _ZONE_LABELS.values())
            nodes.read_labels.update(r.key for term in reach.terms or () for r in term.labels)
            found = [
                row
                for row in self._likely(reach)
                if reach.includes(nodes.rows[row].name, nodes.described[row].labels)
            ]
            self._rows[reach] = np.array(found, np.intp)
        return self._rows[reach]

    def mask(self, reach: Reach) -> Mask:
        inside = np.zeros(len(self.nodes), bool)
        inside[self.rows(reach)] = True
        return inside

    def _likely(self, reach: Reach) -> Iterable[int]:
        """A local disk names its node, and need not be tried on the others."""
        match reach.terms:
            case (NodeTerm((Requirement(key, "In", values), *_)),) if len(values) == 1:
                domains = self.nodes.domains(key)
                rows: list[int] = np.flatnonzero(
                    domains.codes == domains.values.get(min(values), -1)
                ).tolist()
                return rows
        return range(len(self.nodes))
