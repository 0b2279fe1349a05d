"""Chooses devices for a pod's claims among those that one node reaches.

Each request takes the fullest devices that serve it, and under `matchAttribute` the smallest
group, which keeps whole devices and large groups free. Wrong turns are taken back.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from volcano_py.api.devices import MAX_RESULTS
from volcano_py.api.quantity import Resources
from volcano_py.cluster.supplies.devices.demand import Constraint, DeviceAsk, Variant
from volcano_py.cluster.supplies.devices.device import Device, DeviceUsage

_MAX_STEPS = 1000


class Offer(NamedTuple):
    """A device that could serve a request."""

    device: Device
    grant: Resources
    """What the request would take of it."""


Offers: TypeAlias = Mapping[DeviceAsk, Sequence[Offer]]
"""An ask that is not among the keys has lapsed at this site, and takes nothing."""


class Pick(NamedTuple):
    """A device that was chosen for a request."""

    claim: int
    """Its position in the variant."""
    ask: DeviceAsk
    device: Device
    grant: Resources


class _Rule(NamedTuple):
    constraint: Constraint
    values: list[Hashable]
    """Of the devices chosen so far."""

    def value(self, device: Device) -> Hashable:
        value = device.traits.attributes.get(self.constraint.attribute)
        return None if value is None else repr(value)  # As text, 1 is not True.

    def allows(self, device: Device) -> bool:
        if (value := self.value(device)) is None:
            return False
        return not self.values or (value in self.values) != self.constraint.distinct


class _Task(NamedTuple):
    claim: int
    ask: DeviceAsk
    needed: int
    offers: list[Offer]
    rules: list[_Rule]

    @property
    def takes_any(self) -> bool:
        """Whether any of its offers go together. Partitions may overlap each other."""
        overlap = self.needed > 1 and any(offer.device.draws for offer in self.offers)
        return not (self.rules or overlap)


def allocate(variant: Variant, offers: Offers, usage: DeviceUsage) -> list[Pick] | None:
    """None if there is no way, or none was found within the steps. `usage` is left as it was."""
    tasks = []
    for number, want in enumerate(variant):
        rules = [_Rule(constraint, []) for constraint in want.constraints]
        results = 0
        for ask in filter(offers.__contains__, want.asks):
            mine = [rule for rule in rules if rule.constraint.covers(ask)]
            needed = len(offers[ask]) if ask.count_ is None else ask.count_
            free = [offer for offer in offers[ask] if usage.room_for(*offer)]
            results += needed
            if not 0 < needed <= len(free) or results > MAX_RESULTS:
                return None
            if ask.share and ask.share.spread:
                free.sort(key=lambda offer: -usage.idle(offer.device))
            else:
                free = _tightest_first(free, mine, usage)
            tasks.append(_Task(number, ask, needed, free, mine))
    if len(tasks) == 1 and tasks[0].takes_any:
        return [
            Pick(task.claim, task.ask, *o) for task in tasks for o in task.offers[: task.needed]
        ]
    return _Search(tasks, usage).run()


def most_pods(variant: Variant, offers: Offers, usage: DeviceUsage) -> int:
    """An upper bound on how many pods could each be given the variant."""
    needed = Counter[DeviceAsk]()
    for want in variant:
        for ask in filter(offers.__contains__, want.asks):
            needed[ask] += ask.count_ or len(offers[ask])
    room = (sum(usage.room_for(*o) for o in offers[ask]) // n for ask, n in needed.items())
    return min(room, default=2**20)


def _tightest_first(offers: list[Offer], rules: list[_Rule], usage: DeviceUsage) -> list[Offer]:
    matching = [rule for rule in rules if not rule.constraint.distinct]
    if not matching:
        return sorted(offers, key=lambda offer: usage.idle(offer.device))
    group = {o.device: tuple(rule.value(o.device) for rule in matching) for o in offers}
    sizes = Counter(group.values())
    return sorted(offers, key=lambda o: (sizes[group[o.device]], usage.idle(o.device)))


class _Search:
    def __init__(self, tasks: list[_Task], usage: DeviceUsage) -> None:
        self._tasks = sorted(tasks, key=lambda task: len(task.offers) - task.needed)
        self._order = {(task.claim, task.ask): n for n, task in enumerate(tasks)}
        self._usage = usage
        self._picks: list[Pick] = []
        self._steps = _MAX_STEPS
        # Devices that serve the same requests in the same way can stand in for each other.
        self._likeness: dict[Device, tuple[Hashable, ...]] = {}
        for number, task in enumerate(tasks):
            for device, grant in task.offers:
                known = self._likeness.get(device) or (
                    *device.traits.capacity.items(),
                    device.draws,
                )
                values = [rule.value(device) for rule in task.rules]
                self._likeness[device] = (*known, number, *grant.items(), *values)

    def run(self) -> list[Pick] | None:
        if not self._fill(0, 0, 0):
            return None
        return sorted(self._picks, key=lambda pick: self._order[pick.claim, pick.ask])

    def _fill(self, index: int, have: int, start: int) -> bool:
        if index == len(self._tasks):
            return True
        task, usage = self._tasks[index], self._usage
        if have == task.needed:
            return self._fill(index + 1, 0, 0)
        usable = [
            (position, offer)
            for position, offer in enumerate(task.offers[start:], start)
            if usage.room_for(*offer) and all(rule.allows(offer.device) for rule in task.rules)
        ]
        tried = set()
        for position, (device, grant) in usable[: max(0, len(usable) - task.needed + have + 1)]:
            state = (self._likeness[device], frozenset(usage.get(device.id, {}).items()))
            if state in tried or self._steps <= 0:
                continue
            tried.add(state)
            self._steps -= 1
            self._picks.append(Pick(task.claim, task.ask, device, grant))
            usage.add([(device.id, grant)])
            for rule in task.rules:
                rule.values.append(rule.value(device))
            found = self._fill(index, have + 1, position + 1)
            usage.add([(device.id, grant)], -1)
            if found:
                return True
            self._picks.pop()
            for rule in task.rules:
                rule.values.pop()
        return False
