"""One device, and how much of each is in use. Capacity is counted in thousandths."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from volcano_py.api.devices import (
    Attribute,
    DeviceCapacity,
    DeviceSpec,
    DeviceTaint,
    ResourceSliceSpec,
)
from volcano_py.api.quantity import Resources, add_to
from volcano_py.api.selectors import NodeSelector
from volcano_py.cluster.supplies.devices.cel_values import thousandths, version
from volcano_py.cluster.supplies.devices.counters import Draw

WHOLE = "(whole)"
"""Among a device's amounts in use: how many claims have all of it."""
SHARES = "(shares)"
"""Among a device's amounts in use: how many shares of it are given out."""
SHARES_PER_DEVICE = 1000
"""There is no real limit, but dividing among queues needs a total."""

Value: TypeAlias = int | bool | str | bytes


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


class Dimension(NamedTuple):
    """One capacity of a device, such as its memory, and the amounts that a request may take."""

    size: int
    default: int
    steps: tuple[int, ...] = ()
    least: int = 0
    most: int | None = None
    step: int = 1

    @classmethod
    def of(cls, capacity: DeviceCapacity) -> "Dimension":
        size, policy = thousandths(capacity.value), capacity.request_policy
        if policy is None:
            return cls(size, size)
        default = size if policy.default is None else thousandths(policy.default)
        if not (valid := policy.valid_range):
            return cls(size, default, tuple(sorted(map(thousandths, policy.valid_values))))
        most = None if valid.max is None else thousandths(valid.max)
        return cls(
            size, default, (), thousandths(valid.min), most, thousandths(valid.step or 0) or 1
        )

    def granted(self, asked: int | None) -> int | None:
        """Round a request up as the driver demands. None if it cannot be granted."""
        if asked is None:
            amount = self.default
        elif self.steps:
            amount = next((step for step in self.steps if step >= asked), self.size + 1)
        else:
            amount = max(asked, self.least)
            amount += (self.least - amount) % self.step
        return amount if amount <= self.size and amount <= (self.most or amount) else None


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class DeviceTraits:
    """All that a selector can see. Devices that are alike share one."""

    driver: str
    attributes: dict[str, Value]
    """By qualified name."""
    capacity: dict[str, Dimension]
    shareable: bool

    def grant(self, asked: Mapping[str, int]) -> Resources | None:
        """What a request for this much takes of the device. None if the device cannot serve it."""
        if not asked.keys() <= self.capacity.keys():
            return None
        if not self.shareable:
            enough = all(amount <= self.capacity[name].size for name, amount in asked.items())
            return {WHOLE: 1} if enough else None
        taken = {SHARES: 1}
        for name, dimension in self.capacity.items():
            if (amount := dimension.granted(asked.get(name))) is None:
                return None
            taken[name] = amount
        return taken

    def room_for(self, used: Resources, grant: Resources) -> int:
        """How many more times a shared device can give this."""
        left = (
            (dimension.size - used.get(name, 0)) // grant[name]
            for name, dimension in self.capacity.items()
            if grant[name]
        )
        return max(0, min(left, default=2**20))


@dataclass(frozen=True, eq=False, slots=True)
class Device:
    """One device of a ResourceSlice, or one card of HAMi."""

    id: DeviceId
    traits: DeviceTraits
    node: str
    """Empty if it is reached over a network."""
    reach: NodeSelector | None
    """Without this or a node, every node reaches it."""
    binds_to_node: bool
    unsupported: str
    """The feature for which we leave it alone."""
    taints: tuple[DeviceTaint, ...]
    """Those that keep off a request that does not tolerate them."""
    draws: tuple[Draw, ...] = ()
    """What it takes of its pool's counters, if it is a partition."""

    @classmethod
    def of(cls, spec: DeviceSpec, home: ResourceSliceSpec) -> "Device":
        return cls(
            DeviceId(home.driver, home.pool.name, spec.name),
            _traits(spec, home.driver),
            spec.node_name or home.node_name,
            spec.node_selector or home.node_selector,
            spec.binds_to_node,
            "binding conditions" if spec.binding_conditions else "",
            tuple(taint for taint in spec.taints if taint.repels),
        )

    def part(self, amounts: Resources) -> float:
        """How much of the hardware these amounts of the device are."""
        if not self.draws:
            return fraction(self.traits, amounts)
        counters, drawn = self.draws[0]
        return counters.part(dict(drawn)) * fraction(self.traits, amounts)


class DeviceUsage(dict[DeviceId, Resources]):
    """By every scheduler's claims. It does not depend on the slices, which may come later."""

    def add(self, grants: Iterable[tuple[DeviceId, Resources]], times: int = 1) -> None:
        for device, amounts in grants:
            add_to(used := self.setdefault(device, {}), amounts, times)
            if not used:
                del self[device]

    def room_for(self, device: Device, grant: Resources) -> int:
        """How many more times the device can give this."""
        used = self.get(device.id, {})
        if device.draws and not used and not all(draw.fits(self) for draw in device.draws):
            return 0
        if WHOLE in grant or WHOLE in used:
            return int(not used)
        return device.traits.room_for(used, grant)

    def idle(self, device: Device) -> float:
        """The part of it that is left, by its fullest dimension. For a partition, of its whole."""
        if device.draws:
            counters = device.draws[0].counters
            return counters.part(counters.left(self))
        used = self.get(device.id)
        return 1 - fraction(device.traits, used) if used else 1.0


def fraction(traits: DeviceTraits, amounts: Resources) -> float:
    if WHOLE in amounts:
        return 1.0
    parts = (amounts.get(name, 0) / (each.size or 1) for name, each in traits.capacity.items())
    return min(1.0, max(parts, default=0.0))


_TRAITS: WeakValueDictionary[object, DeviceTraits] = WeakValueDictionary()


def _traits(spec: DeviceSpec, driver: str) -> DeviceTraits:
    attributes = {
        name if "/" in name else f"{driver}/{name}": value
        for name, attribute in spec.attributes.items()
        if (value := _value(attribute)) is not None
    }
    capacity = {name: Dimension.of(each) for name, each in spec.capacity.items()}
    shareable = spec.allow_multiple_allocations
    key = (driver, repr(attributes), tuple(capacity.items()), shareable)  # As text, 1 is not True.
    return _TRAITS.setdefault(key, DeviceTraits(driver, attributes, capacity, shareable))


def _value(attribute: Attribute) -> Value | None:
    if attribute.version is not None:
        return version(attribute.version, normalize=True)
    given = (attribute.integer, attribute.boolean, attribute.string)
    return next((value for value in given if value is not None), None)
