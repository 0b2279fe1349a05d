"""The cluster's claims, volumes and classes, and what each class can offer on each node."""

from collections.abc import Hashable
from typing import NamedTuple, TypeVar

import numpy as np

from volcano_py.api.kinds import Change
from volcano_py.api.quantity import add_to
from volcano_py.api.storage import (
    CsiDriver,
    PersistentVolume,
    StorageCapacity,
    StorageClass,
    VolumeClaim,
)
from volcano_py.cluster.arrays import Counts, Mask
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.supplies.volumes.pool import VolumePool, VolumeRequest
from volcano_py.cluster.supplies.volumes.reach import Reach, Reaches

_K = TypeVar("_K", bound=Hashable)
_G = TypeVar("_G", bound=Hashable)
_V = TypeVar("_V")


class Disk(NamedTuple):
    """What takes one of a node's attachments. Two volumes may name the same disk."""

    driver: str
    handle: str

    @classmethod
    def of(cls, volume: PersistentVolume) -> "Disk":
        csi = volume.spec.csi
        return cls(volume.driver, csi.volume_handle if csi else volume.metadata.name)


class VolumeInventory:
    def __init__(self, nodes: Nodes) -> None:
        self.claims: dict[str, VolumeClaim] = {}
        self.volumes: dict[str, PersistentVolume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.drivers: dict[str, CsiDriver] = {}
        self.reaches = Reaches(nodes)
        self._nodes = nodes
        self._promised: dict[str, dict[str, PersistentVolume]] = {}
        """By the claim that they name."""
        self._free: dict[str, dict[str, PersistentVolume]] = {}
        """By class, as are the next three."""
        self._pools: dict[str, VolumePool] = {}
        self._capacities: dict[str, dict[str, StorageCapacity]] = {}
        self._largest: dict[str, tuple[int, Counts]] = {}
        self._capacity_classes: dict[str, str] = {}
        self._taken: dict[str, int] = {}

    def put_volume(self, change: Change[PersistentVolume]) -> list[PersistentVolume]:
        """Give the volume as it was and as it is."""
        old, new = put(self.volumes, change.key, change.object), change.object
        for volume, entry in ((old, None), (new, new)):
            if volume and volume.spec.claim_ref:
                file(self._promised, volume.spec.claim_ref.key, change.key, entry)
            elif volume and volume.status.phase == "Available":
                file(self._free, volume.class_name, change.key, entry)
                self._pools.pop(volume.class_name, None)
        return [volume for volume in (old, new) if volume]

    def put_capacity(self, change: Change[StorageCapacity]) -> list[str]:
        """Give the classes that it concerns."""
        new = change.object.storage_class_name if change.object else None
        old = put(self._capacity_classes, change.key, new)
        for name, entry in ((old, None), (new, change.object)):
            if name:
                file(self._capacities, name, change.key, entry)
                self._largest.pop(name, None)
        return [name for name in (old, new) if name]

    def take(self, class_name: str, volume: str, step: int) -> None:
        """Keep a free volume for one claim, or give it back."""
        add_to(self._taken, {volume: 1}, step)
        if pool := self._pools.get(class_name):
            pool.mark(volume, free=volume not in self._taken)

    def pool(self, class_name: str) -> VolumePool | None:
        if class_name not in self._free:
            return None
        pool = self._pools.get(class_name)
        if pool is None or pool.revision != self._nodes.revision:
            free = self._free[class_name].values()
            pool = self._pools[class_name] = VolumePool(free, self._taken, self.reaches)
        return pool

    def volume_of(self, claim: VolumeClaim) -> PersistentVolume | None:
        """The volume that the claim has, or that names the claim and so will be bound to it."""
        if claim.spec.volume_name:
            return self.volumes.get(claim.spec.volume_name)
        for _, volume in sorted(self._promised.get(claim.metadata.key, {}).items()):
            reference = volume.spec.claim_ref
            ours = reference and reference.uid in ("", claim.metadata.uid)
            if ours and VolumeRequest.of(claim).fits(volume):
                return volume
        return None

    def disk_of(self, claim: VolumeClaim) -> Disk:
        if volume := self.volume_of(claim):
            return Disk.of(volume)
        storage_class = self.classes.get(claim.class_name)
        return Disk(storage_class.driver if storage_class else "", claim.metadata.uid)

    def may_provision(self, storage_class: StorageClass) -> Mask:
        return self.reaches.mask(Reach.of_class(storage_class)) & storage_class.provisions

    def has_capacity(self, storage_class: StorageClass, size: int) -> Mask:
        nodes, name = self._nodes, storage_class.metadata.name
        driver = self.drivers.get(storage_class.provisioner)
        if not (driver and driver.spec.storage_capacity):
            return np.ones(len(nodes), bool)
        if name not in self._largest or self._largest[name][0] != nodes.revision:
            largest = np.zeros(len(nodes), np.int64)
            for capacity in self._capacities.get(name, {}).values():
                rows = self.reaches.rows(Reach.of_capacity(capacity))
                largest[rows] = np.maximum(largest[rows], capacity.largest)
            self._largest[name] = nodes.revision, largest
        return self._largest[name][1] >= size


def put(table: dict[_K, _V], key: _K, value: _V | None) -> _V | None:
    """Set or remove an entry, and give the old one."""
    old = table.pop(key, None)
    if value is not None:
        table[key] = value
    return old


def file(index: dict[_G, dict[_K, _V]], group: _G, key: _K, value: _V | None) -> None:
    """As `put`, in one group of an index. Empty groups are dropped."""
    put(index.setdefault(group, {}), key, value)
    if not index[group]:
        del index[group]


def count(index: dict[_G, dict[_K, int]], group: _G, key: _K, step: int) -> None:
    file(index, group, key, index.get(group, {}).get(key, 0) + step or None)
