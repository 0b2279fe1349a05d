"""Adds up what each account holds over time."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from volcano_py.accounting.usage import Account, Hours

WHOLE = 1_000_000
"""One accelerator, or one CPU, in `Held`. Integers add up and cancel exactly."""

_PER_HOUR = 3600 * WHOLE
_MAX_STEPS = 200_000


class Held(NamedTuple):
    """What is held, in millionths."""

    accelerators: int = 0
    cpu: int = 0


class UsageMeter:
    """Keeps what each account held at `start`, and each step up or down since, by the second.

    So any later interval can be billed, also by a standby that learns only at a failover how far
    its predecessor got. Billing costs what changed, however many pods run.
    """

    def __init__(self) -> None:
        self.start = -math.inf
        """Earlier times have been forgotten."""
        self._levels: dict[Account, Held] = {}
        self._steps: defaultdict[int, dict[Account, Held]] = defaultdict(dict)
        self._losses: defaultdict[int, dict[Account, Held]] = defaultdict(dict)
        """Held times seconds, at the second of the loss."""
        self._count = 0

    def take(self, account: Account, level: Held, time: int) -> None:
        self._note(self._steps[time], account, level)

    def release(self, account: Account, level: Held, time: int) -> None:
        self._note(self._steps[time], account, Held(-level.accelerators, -level.cpu))

    def lose(self, account: Account, level: Held, seconds: int, time: int) -> None:
        """Count so many seconds of the level's work as lost."""
        booked = int(max(time, self.start + 1))
        self._note(self._losses[booked], account, Held(level.accelerators * seconds))

    def bill(
        self, since: int, until: int, share_of: Callable[[str], float]
    ) -> dict[Account, Hours]:
        """`share_of` gives the accelerators that a Queue may hold without borrowing."""
        since = int(max(since, self.start))
        if until <= since:
            return {}
        by_queue: dict[str, _QueueBill] = {}
        steps = [(time, self._steps[time]) for time in sorted(self._steps) if time < until]
        for time, changes in [(since, self._levels), *steps]:
            for account, change in changes.items():
                if (queue := account.cluster_queue) not in by_queue:
                    by_queue[queue] = _QueueBill(since, share_of(queue))
                by_queue[queue].advance(time)
                _add(by_queue[queue].levels, account, change)
        hours: dict[Account, Hours] = {}
        for bill in by_queue.values():
            bill.advance(until)
            hours |= bill.hours
        for time in (time for time in self._losses if since < time <= until):
            for account, loss in self._losses[time].items():
                lost = Hours(lost=loss.accelerators / _PER_HOUR)
                hours[account] = hours.get(account, Hours()).plus(lost)
        return hours

    def forget(self, until: int) -> None:
        """Call once everything up to then has been billed."""
        self.start = max(self.start, until)
        for time in [time for time in self._steps if time <= until]:
            for account, change in self._steps.pop(time).items():
                _add(self._levels, account, change)
        for time in [time for time in self._losses if time <= until]:
            del self._losses[time]
        self._count = sum(map(len, (*self._steps.values(), *self._losses.values())))

    def _note(self, second: dict[Account, Held], account: Account, change: Held) -> None:
        self._count += account not in second
        _add(second, account, change)
        if self._count > _MAX_STEPS:  # Nobody bills, as on a standby.
            times = sorted({*self._steps, *self._losses})
            self.forget(times[len(times) // 2])


class _QueueBill:
    """The accounts of one Queue. They share what it borrows in proportion to what they hold."""

    def __init__(self, since: int, share: float) -> None:
        self.levels: dict[Account, Held] = {}
        self.hours: dict[Account, Hours] = {}
        self._time = since
        self._share = share * WHOLE

    def advance(self, time: int) -> None:
        if time <= self._time:
            return
        length, self._time = (time - self._time) / _PER_HOUR, time
        held = sum(level.accelerators for level in self.levels.values())
        borrowed = 1 - self._share / held if held > self._share else 0
        for account, level in self.levels.items():
            used = level.accelerators * length
            more = Hours(used, used * borrowed, 0, level.cpu * length)
            self.hours[account] = self.hours.get(account, Hours()).plus(more)


def _add(levels: dict[Account, Held], account: Account, change: Held) -> None:
    old = levels.pop(account, Held())
    if any(new := Held(old.accelerators + change.accelerators, old.cpu + change.cpu)):
        levels[account] = new


def summed(hours: Mapping[Account, Hours], more: Mapping[Account, Hours]) -> dict[Account, Hours]:
    return {**hours, **{key: hours.get(key, Hours()).plus(value) for key, value in more.items()}}
