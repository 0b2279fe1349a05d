"""Usage as plain values, and its totals by queue, namespace, model or day."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Literal, NamedTuple, TypeAlias, get_args

from volcano_py.api.base import Json

Dimension: TypeAlias = Literal["queue", "namespace", "model", "day"]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
HOUR_FIELDS = ("acceleratorHours", "borrowedHours", "lostHours", "cpuHours")
"""The names of the parts of `Hours` in JSON and CSV."""

_REPORTED_DIGITS = 6


class Account(NamedTuple):
    """Whose hours they are."""

    namespace: str
    queue: str
    model: str = ""
    """Empty for pods without accelerators."""
    ancestors: tuple[str, ...] = ()
    """The queues above `queue` at the time, so that moving or deleting it sheds no hours."""

    @property
    def cluster_queue(self) -> str:
        """The queue or, for a NamespaceQueue, the Queue that it draws on."""
        return next((name for name in (self.queue, *self.ancestors) if "/" not in name), self.queue)


class Hours(NamedTuple):
    """`borrowed` and `lost` are parts of `accelerator`."""

    accelerator: float = 0.0
    borrowed: float = 0.0
    lost: float = 0.0
    cpu: float = 0.0

    def plus(self, other: "Hours") -> "Hours":
        return Hours(
            self.accelerator + other.accelerator,
            self.borrowed + other.borrowed,
            self.lost + other.lost,
            self.cpu + other.cpu,
        )


class Usage(NamedTuple):
    day: date
    account: Account
    hours: Hours


class Total(NamedTuple):
    group: dict[Dimension, str]
    """Such as {"queue": "vision", "day": "2026-03-01"}."""
    hours: Hours

    def wire(self) -> Json:
        rounded = (round(amount, _REPORTED_DIGITS) for amount in self.hours)
        return dict([*self.group.items(), *zip(HOUR_FIELDS, rounded, strict=True)])


def totals(usage: Iterable[Usage], by: Sequence[Dimension]) -> list[Total]:
    """One total for each combination that occurs, sorted by `by`. A queue's is of its own work."""
    sums: dict[tuple[str, ...], Hours] = {}
    for day, account, hours in usage:
        key = tuple([str(day) if name == "day" else getattr(account, name) for name in by])
        sums[key] = sums[key].plus(hours) if key in sums else hours
    return [Total(dict(zip(by, key, strict=True)), sums[key]) for key in sorted(sums)]


def grand_total(usage: Iterable[Usage]) -> Hours:
    return Hours(*map(sum, zip(*(each.hours for each in usage), strict=True)))
