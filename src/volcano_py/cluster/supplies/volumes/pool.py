"""The free volumes of one class, matched to claims on every node at once."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from volcano_py.api.selectors import Selector, matches
from volcano_py.api.storage import PersistentVolume, VolumeClaim
from volcano_py.cluster.arrays import Mask, Rows
from volcano_py.cluster.nodes.nodes import Domains
from volcano_py.cluster.supplies.volumes.reach import Reach, Reaches

_MAX_ASKS = 256


class VolumeRequest(NamedTuple):
    """What a claim wants of a volume in its class."""

    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Selector

    @classmethod
    def of(cls, claim: VolumeClaim) -> "VolumeRequest":
        spec = claim.spec
        selector = spec.selector.compile() if spec.selector else ()
        attributes = spec.volume_attributes_class_name
        return cls(claim.size, spec.access_modes, spec.volume_mode, attributes, selector)

    def fits(self, volume: PersistentVolume) -> bool:
        """Enough for a volume that already names the claim."""
        return (
            volume.size >= self.size
            and volume.spec.volume_mode == self.volume_mode
            and volume.spec.volume_attributes_class_name == self.attributes_class
            and volume.metadata.deletion_timestamp is None
        )

    def accepts(self, volume: PersistentVolume) -> bool:
        return (
            self.fits(volume)
            and self.access_modes <= volume.spec.access_modes
            and matches(self.selector, volume.metadata.labels)
        )


class VolumePool:
    """Valid until its volumes or the nodes change."""

    def __init__(
        self, volumes: Iterable[PersistentVolume], taken: Container[str], reaches: Reaches
    ) -> None:
        self.volumes = sorted(volumes, key=lambda volume: (volume.size, volume.metadata.name))
        self.none = len(self.volumes)
        """The position that stands for no volume."""
        self.revision = reaches.nodes.revision
        self._node_count = len(reaches.nodes)
        self._positions = {volume.metadata.name: n for n, volume in enumerate(self.volumes)}
        self._free = np.array([name not in taken for name in self._positions], bool)
        self._accepted: dict[VolumeRequest, Mask] = {}
        # Volumes of one reach form a group. A link joins a group to one of its nodes.
        self._groups = Domains.of(map(Reach.of_volume, self.volumes))
        rows = [reaches.rows(reach) for reach in self._groups.values]
        self._link_rows = np.concatenate([np.empty(0, np.intp), *rows])
        self._link_groups = np.repeat(np.arange(len(rows)), [len(each) for each in rows] or 0)

    def mark(self, name: str, *, free: bool) -> None:
        if name in self._positions:
            self._free[self._positions[name]] = free

    def match(self, ask: VolumeRequest, earlier: Sequence[Rows]) -> Rows:
        """Per node, the smallest volume that will do and that `earlier` did not pick there."""
        picks = np.full(self._node_count, self.none)
        left = np.flatnonzero(self._accepts(ask) & self._free)
        # Earlier picks can hide only as many of a group's smallest as there are picks.
        for _ in range(len(earlier) + 1):
            groups = self._groups.codes[left]
            smallest = np.full(len(self._groups.values), self.none)
            np.minimum.at(smallest, groups, left)
            offers = smallest[self._link_groups]
            for picked in earlier:
                offers[offers == picked[self._link_rows]] = self.none
            np.minimum.at(picks, self._link_rows, offers)
            left = left[smallest[groups] != left]
        return picks

    def _accepts(self, ask: VolumeRequest) -> Mask:
        if ask not in self._accepted:
            if len(self._accepted) >= _MAX_ASKS:
                self._accepted.clear()
            self._accepted[ask] = np.array([ask.accepts(each) for each in self.volumes], bool)
        return self._accepted[ask]
