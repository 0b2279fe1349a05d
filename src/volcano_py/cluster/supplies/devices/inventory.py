"""The device classes, and the devices that drivers publish now."""

from collections.abc import Iterable
from typing import NamedTuple

from volcano_py.api.devices import (
    DeviceClass,
    DeviceClassSpec,
    DeviceTaintRule,
    ResourceSlice,
    TaintRuleSpec,
)
from volcano_py.api.kinds import Change
from volcano_py.cluster.supplies.devices.device import Device, DeviceId, Traits
from volcano_py.cluster.supplies.devices.taint_rules import TaintRules


class _Slice(NamedTuple):
    pool: tuple[str, str]
    generation: int
    siblings: int
    devices: tuple[Device, ...]


class DeviceInventory:
    def __init__(self) -> None:
        self.classes: dict[str, DeviceClassSpec] = {}
        self.by_id: dict[DeviceId, Device] = {}
        self.local: dict[str, list[Device]] = {}
        """By node, the smallest first, and then in the order of their slices."""
        self.remote: list[list[Device]] = []
        """Runs of devices that the same nodes reach."""
        self.incomplete: set[tuple[str, str]] = set()
        """The pools of which some slices are missing, by driver and name."""
        self.distinct = 0
        """How many of the devices a selector can tell apart."""
        self.stale = False
        self._slices: dict[str, _Slice] = {}
        self._taint_rules: dict[tuple[str, str], TaintRuleSpec] = {}
        """By name and API version."""
        self._last_seen: dict[DeviceId, Traits | None] = {}
        """Of the devices in use, which keep their price while a driver withdraws its slices."""

    def put_class(self, name: str, seen: DeviceClass | None) -> None:
        old = self.classes.pop(name, None)
        if seen:
            self.classes[name] = seen.spec
        self.stale |= old != self.classes.get(name)

    def put_slice(self, name: str, seen: ResourceSlice | None) -> None:
        self._slices.pop(name, None)
        if seen:
            spec, pool = seen.spec, seen.spec.pool
            devices = tuple(Device.of(device, spec) for device in spec.devices or ())
            self._slices[name] = _Slice(
                (spec.driver, pool.name), pool.generation, pool.resource_slice_count, devices
            )
        self.stale = True

    def put_taint_rule(self, change: Change[DeviceTaintRule]) -> None:
        key = change.key, change.kind.version
        old = self._taint_rules.pop(key, None)
        if change.object:
            self._taint_rules[key] = change.object.spec
        self.stale |= old != self._taint_rules.get(key)

    def traits(self, device: DeviceId) -> Traits | None:
        return self.by_id[device].traits if device in self.by_id else self._last_seen.get(device)

    def rebuild(self, in_use: Iterable[DeviceId]) -> None:
        """Only a pool's newest generation counts, and none of a pool that repeats a name."""
        self._last_seen = {device: self.traits(device) for device in in_use}
        pools: dict[tuple[str, str], list[_Slice]] = {}
        for _, each in sorted(self._slices.items()):
            pools.setdefault(each.pool, []).append(each)
        self.by_id, self.local, self.remote, self.incomplete = {}, {}, [], set()
        rules = TaintRules((rule for _, rule in sorted(self._taint_rules.items())), self.classes)
        for pool, slices in sorted(pools.items()):
            newest = max(each.generation for each in slices)
            slices = [each for each in slices if each.generation == newest]
            if len(slices) != slices[0].siblings:
                self.incomplete.add(pool)
            devices = [device for each in slices for device in each.devices]
            if len({device.id for device in devices}) == len(devices):
                for device in devices:
                    self._add(rules.applied_to(device))
        self.distinct = len({device.traits for device in self.by_id.values()})
        # Of equally idle devices the first is taken, and a larger one would cost more quota.
        for devices in self.local.values():
            devices.sort(key=_size)
        self.stale = False

    def _add(self, device: Device) -> None:
        self.by_id[device.id] = device
        if device.node:
            self.local.setdefault(device.node, []).append(device)
        elif self.remote and self.remote[-1][0].reach == device.reach:
            self.remote[-1].append(device)
        else:
            self.remote.append([device])


def _size(device: Device) -> list[int]:
    return [each.size for _, each in sorted(device.traits.capacity.items())]
