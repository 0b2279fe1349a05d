"""Partitionable devices, such as the MIG instances that a GPU could be cut into.

The driver lists every partition that it could make, and a set of counters for the hardware that
they share. A partition that is in use draws on the counters, which rules out those that overlap it.
"""

from collections.abc import Container, Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from volcano_py.api.devices import Counter
from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.supplies.devices.cel_values import thousandths


@dataclass(eq=False, slots=True)
class CounterSet:
    """The hardware that some partitions share, such as the memory slices of one GPU."""

    sizes: Resources
    members: dict[Hashable, Resources] = field(default_factory=dict)
    """What each device draws while it is in use, however many claims share it."""

    def left(self, in_use: Container[Hashable]) -> Resources:
        left = dict(self.sizes)
        for device, amounts in self.members.items():
            if device in in_use:
                add_to(left, amounts, -1)
        return left

    def part(self, amounts: Resources) -> float:
        """How much of the hardware these amounts are, as the mean over its counters."""
        parts = [amounts.get(name, 0) / size for name, size in self.sizes.items() if size]
        return sum(parts) / len(parts) if parts else 0.0


class Draw(NamedTuple):
    """What one device takes of one set."""

    counters: CounterSet
    amounts: tuple[tuple[str, int], ...]

    def fits(self, in_use: Container[Hashable]) -> bool:
        left = self.counters.left(in_use)
        return all(amount <= left.get(name, 0) for name, amount in self.amounts)


def counter_amounts(counters: Mapping[str, Counter] | None) -> Resources:
    return {name: thousandths(counter.value) for name, counter in (counters or {}).items()}
