"""What a claim asks for, as a value: claims that ask the same share all work done for one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from volcano_py.api import vgpu
from volcano_py.api.devices import (
    MAX_CONFIG_DEPTH,
    UNWRITABLE_CONFIG,
    DeviceClaim,
    DeviceSelector,
    DeviceTaint,
    DeviceToleration,
    ExactRequest,
)
from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.supplies.devices.cel_values import thousandths

MAX_VARIANTS = 64
BAD_CONFIG = f"a device config that nests more than {MAX_CONFIG_DEPTH} deep or is not valid Unicode"


class UnsupportedError(Exception):
    """Completes "pods with ..."."""


class ShareAsk(NamedTuple):
    """What one container asks of HAMi's cards."""

    request: vgpu.CardRequest
    cards: vgpu.CardFilter = vgpu.CardFilter()
    apart: tuple[str, ...] = ()
    """No two shares that have one of these names in common lie on one card."""
    spread: bool = False
    """Whether it takes the emptiest cards, and not the fullest."""


class DeviceAsk(NamedTuple):
    """One request, or one of its alternatives."""

    name: str
    device_class: str
    selectors: tuple[str, ...]
    count_: int | None
    """None asks for all that match."""
    capacity: tuple[tuple[str, int], ...]
    tolerations: tuple[DeviceToleration, ...] = ()
    share: ShareAsk | None = None
    """Set in place of a class, selectors and capacity if it is for HAMi's cards."""
    resource: str = ""
    """The extended resource that it stands for. It lapses where a device plugin offers that."""

    @property
    def least_cost(self) -> Resources:
        """Of one device."""
        if self.resource:
            return {}
        if self.share is None:
            return cost_of(self.device_class, self.capacity)
        request = self.share.request
        return {vgpu.MEMORY: 0 if request.percentage else request.memory, vgpu.CORES: request.cores}

    def tolerates(self, taint: DeviceTaint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)


class Constraint(NamedTuple):
    """A claim's `matchAttribute` or, if `distinct`, its `distinctAttribute`."""

    attribute: str
    distinct: bool
    requests: tuple[str, ...]

    def covers(self, ask: DeviceAsk) -> bool:
        return covers(self.requests, ask.name)


class ClaimDemand(NamedTuple):
    """One claim, with one alternative chosen for each of its requests."""

    asks: tuple[DeviceAsk, ...]
    constraints: tuple[Constraint, ...] = ()


Choices: TypeAlias = tuple[ClaimDemand, ...]
"""The ways to satisfy one claim, best first."""
Variant: TypeAlias = tuple[ClaimDemand, ...]
"""One way to satisfy several claims."""


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class DeviceDemand:
    """What some claims ask for together. Equal ones are the same object."""

    variants: tuple[Variant, ...]
    """Best first."""
    least: Resources
    """What it costs a queue at the least, whichever devices it gets."""

    @property
    def of_cards(self) -> bool:
        return any(ask.share for want in self.variants[0] for ask in want.asks)


_DEMANDS: WeakValueDictionary[tuple[Choices, ...], DeviceDemand] = WeakValueDictionary()


def demand_of(claims: tuple[Choices, ...]) -> DeviceDemand:
    demand = _DEMANDS.get(claims)
    if demand is None:
        check_size(claims)
        variants = tuple(product(*claims))
        first, *others = map(_least_cost, variants)
        least = {
            key: amount
            for key in first
            if (amount := min(cost.get(key, 0) for cost in (first, *others)))
        }
        demand = _DEMANDS[claims] = DeviceDemand(variants, least)
    return demand


def quota_key(device_class: str, dimension: str = "") -> str:
    """A dimension counts without its domain, so that no spelling of it escapes a limit."""
    prefix = f"{dimension.rpartition('/')[2]}." if dimension else ""
    return f"{prefix}deviceclass/{device_class}"


def cost_of(device_class: str, capacity: Iterable[tuple[str, int]]) -> Resources:
    """Of one device, in a queue's whole units."""
    cost = {quota_key(device_class): 1}
    for name, amount in capacity:
        add_to(cost, {quota_key(device_class, name): -(-amount // 1000)})
    return cost


def choices_of(claim: DeviceClaim) -> Choices:
    if UNWRITABLE_CONFIG in claim.config:
        raise UnsupportedError(BAD_CONFIG)
    alternatives = []
    for request in claim.requests or ():
        if request.exactly:
            alternatives.append([_ask(request.name, request.exactly)])
        elif subrequests := request.first_available:
            alternatives.append([_ask(f"{request.name}/{sub.name}", sub) for sub in subrequests])
        else:
            raise UnsupportedError("device requests of an unknown form")
    constraints = []
    for each in claim.constraints:
        if not (attribute := each.match_attribute or each.distinct_attribute):
            raise UnsupportedError("device constraints of an unknown form")
        constraints.append(Constraint(attribute, not each.match_attribute, each.requests))
    check_size(alternatives)
    return tuple(ClaimDemand(asks, tuple(constraints)) for asks in product(*alternatives))


def check_size(alternatives: Iterable[Sequence[object]]) -> None:
    if prod(map(len, alternatives)) > MAX_VARIANTS:
        raise UnsupportedError(f"more than {MAX_VARIANTS} combinations of firstAvailable")


def covers(requests: Sequence[str], name: str) -> bool:
    """No names stand for all requests, and a request's name for all its alternatives."""
    return not requests or name in requests or name.partition("/")[0] in requests


def expressions(selectors: Iterable[DeviceSelector]) -> tuple[str, ...]:
    """A selector of an unknown form gives the empty expression, which does not compile."""
    return tuple(selector.cel.expression if selector.cel else "" for selector in selectors)


def _least_cost(variant: Variant) -> Resources:
    cost: Resources = {}
    for want in variant:
        for ask in want.asks:
            add_to(cost, ask.least_cost, ask.count_ or 1)
    return cost


def _ask(name: str, request: ExactRequest) -> DeviceAsk:
    if request.admin_access:
        raise UnsupportedError("adminAccess to devices")
    if request.allocation_mode not in ("ExactCount", "All"):
        raise UnsupportedError(f"the allocationMode {request.allocation_mode}")
    capacity = {key: thousandths(amount) for key, amount in request.capacity.requests.items()}
    if any(amount < 0 for amount in capacity.values()):
        raise UnsupportedError("a negative device capacity")
    count = None if request.allocation_mode == "All" else request.count
    selectors = expressions(request.selectors)
    amounts = tuple(sorted(capacity.items()))
    return DeviceAsk(
        name, request.device_class_name, selectors, count, amounts, request.tolerations
    )
