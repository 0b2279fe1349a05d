"""The device classes, and the devices that drivers publish now."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from volcano_py.api import vgpu
from volcano_py.api.devices import (
    CounterConsumption,
    DeviceClass,
    DeviceClassSpec,
    DeviceTaintRule,
    ResourceSlice,
    TaintRuleSpec,
)
from volcano_py.api.extended_resources import CLASS_PREFIX
from volcano_py.api.kinds import Change
from volcano_py.api.node import NodeObject
from volcano_py.api.quantity import Resources, add_to, is_device_class
from volcano_py.cluster.supplies.devices.cards import Card, card_device
from volcano_py.cluster.supplies.devices.cel import matches_all
from volcano_py.cluster.supplies.devices.counters import CounterSet, Draw, counter_amounts
from volcano_py.cluster.supplies.devices.demand import expressions
from volcano_py.cluster.supplies.devices.device import (
    SHARES_PER_DEVICE,
    Device,
    DeviceId,
    DeviceTraits,
)
from volcano_py.cluster.supplies.devices.taint_rules import TaintRules


class _Slice(NamedTuple):
    pool: tuple[str, str]
    generation: int
    siblings: int
    devices: dict[Device, tuple[CounterConsumption, ...]]
    counter_sets: dict[str, Resources]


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
        self.extended: dict[str, str] = {}
        """For each extended resource that a class serves, that class."""
        self.stale = False
        self._created: dict[str, float] = {}
        """By class."""
        self._asked_by_class: set[str] = set()
        """The classes that some pod has asked for under the name that Kubernetes gives each."""
        self._slices: dict[str, _Slice] = {}
        self.cards: dict[str, tuple[vgpu.RegisteredCard, ...]] = {}
        """HAMi's, by node."""
        self._taint_rules: dict[tuple[str, str], TaintRuleSpec] = {}
        """By name and API version."""
        self._last_seen: dict[DeviceId, DeviceTraits | None] = {}
        """Of the devices in use, which keep their price while a driver withdraws its slices."""

    def put_class(self, name: str, seen: DeviceClass | None) -> None:
        old = self.classes.pop(name, None)
        self._created.pop(name, None)
        if seen:
            self.classes[name], self._created[name] = seen.spec, seen.metadata.created
        self.stale |= old != self.classes.get(name)

    def note_asked(self, resource: str) -> None:
        """Every class has a resource of its own name, but nodes list only those that are used."""
        name = resource.removeprefix(CLASS_PREFIX)
        if name != resource and name not in self._asked_by_class:
            self._asked_by_class.add(name)
            self.stale |= name in self.classes

    def put_slice(self, name: str, seen: ResourceSlice | None) -> None:
        self._slices.pop(name, None)
        if seen:
            spec, pool = seen.spec, seen.spec.pool
            self._slices[name] = _Slice(
                (spec.driver, pool.name),
                pool.generation,
                pool.resource_slice_count,
                {Device.of(each, spec): each.consumes_counters for each in spec.devices or ()},
                {each.name: counter_amounts(each.counters) for each in spec.shared_counters},
            )
        self.stale = True

    def put_cards(self, name: str, node: NodeObject | None) -> None:
        old = self.cards.pop(name, ())
        if cards := vgpu.registered_cards(node) if node else ():
            self.cards[name] = cards
        self.stale |= old != cards

    def put_taint_rule(self, change: Change[DeviceTaintRule]) -> None:
        key = change.key, change.kind.version
        old = self._taint_rules.pop(key, None)
        if change.object:
            self._taint_rules[key] = change.object.spec
        self.stale |= old != self._taint_rules.get(key)

    def traits(self, device: DeviceId) -> DeviceTraits | None:
        return self.by_id[device].traits if device in self.by_id else self._last_seen.get(device)

    def may_cost(self, resource: str) -> bool:
        """Whether devices can be charged to a queue under this name."""
        return is_device_class(resource) or resource in (vgpu.MEMORY, vgpu.CORES, *self.extended)

    def backing(self) -> dict[str | None, Resources]:
        """How much of each extended resource a node's devices could serve. None is any node."""
        backing: dict[str | None, Resources] = {}
        for resource, name in self.extended.items():
            selectors = expressions(self.classes[name].selectors)
            for device in self.by_id.values():
                if not device.unsupported and (count := _servings(device.traits, selectors)):
                    add_to(backing.setdefault(device.node or None, {}), {resource: count})
        for node in filter(None, backing):
            add_to(backing[node], backing.get(None, {}))
        return backing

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
                for device in _with_draws(slices):
                    self._add(rules.applied_to(device))
        self.distinct = len({device.traits for device in self.by_id.values()})
        for node, cards in self.cards.items():
            for card in cards:
                self._add(card_device(node, card))
        # Of equally idle devices the first is taken, and a larger one would cost more quota.
        for devices in self.local.values():
            devices.sort(key=_size)
        self.extended = self._classes_by_resource()
        self.stale = False

    def _classes_by_resource(self) -> dict[str, str]:
        """Of classes that name one resource the newest wins, and then the first by name."""
        found = {CLASS_PREFIX + n: n for n in sorted(self._asked_by_class & self.classes.keys())}
        for name in sorted(self.classes, key=lambda name: (-self._created[name], name)):
            if resource := self.classes[name].extended_resource_name:
                found.setdefault(resource, name)
        return found

    def _add(self, device: Device) -> None:
        self.by_id[device.id] = device
        if device.node:
            self.local.setdefault(device.node, []).append(device)
        elif self.remote and self.remote[-1][0].reach == device.reach:
            self.remote[-1].append(device)
        else:
            self.remote.append([device])


def _with_draws(pool: list[_Slice]) -> Iterator[Device]:
    """A partition may draw on the counters of any slice of its pool."""
    sets = {name: CounterSet(sizes) for each in pool for name, sizes in each.counter_sets.items()}
    for device, consumed in (item for each in pool for item in each.devices.items()):
        if not consumed:
            yield device
        elif any(each.counter_set not in sets for each in consumed):
            yield replace(device, unsupported="shared counters that their pool does not define")
        else:
            draws = []
            for each in consumed:
                counters = sets[each.counter_set or ""]
                amounts = counters.members[device.id] = counter_amounts(each.counters)
                draws.append(Draw(counters, tuple(amounts.items())))
            yield replace(device, draws=tuple(draws))


@lru_cache(maxsize=1024)
def _servings(traits: DeviceTraits, selectors: tuple[str, ...]) -> int:
    """How many requests of a class, with no capacity named, one such device could serve."""
    grant = None if isinstance(traits, Card) else traits.grant({})
    if grant is None or not matches_all(selectors, traits):
        return 0
    return min(traits.room_for({}, grant), SHARES_PER_DEVICE) if traits.shareable else 1


def _size(device: Device) -> list[int]:
    return [each.size for _, each in sorted(device.traits.capacity.items())]
