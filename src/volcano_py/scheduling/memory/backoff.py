"""Stops gangs that evict each other in a circle.

Preemption can take a queue over its share and reclaim can take it back under, for ever. In such a
circle every gang wins room and then loses it, which counts as one reversal. After three reversals,
each within an hour of the last, a gang may evict nobody for an hour.

It is a reversal too if a gang has not started, and evicts the same gang again: that one's new pods
have come back and are in its way once more.

A gang that checkpoints gives way to reservations. If it has done so three times in the same manner,
it is spared for an hour, since it would otherwise do nothing but save and resume.
"""

from dataclasses import dataclass

_FREE_REVERSALS = 2
_FIRST_PAUSE_SECONDS = 3600
_MAX_DOUBLINGS = 12


@dataclass(slots=True)
class _Reversals:
    has_won: bool = False
    losers: frozenset[str] = frozenset()
    """Those of its last plan, if that was for its minimum."""
    reversals: int = 0
    paused_until: float = 0
    forget_at: float = 0


class Backoff:
    """The reversals of each gang, by key, since a gang with no PodGroup vanishes with its pods."""

    def __init__(self) -> None:
        self._records: dict[str, _Reversals] = {}
        self._gave_way: dict[str, _Reversals] = {}
        self._swept_at = 0.0

    def paused_until(self, gang: str) -> float:
        record = self._records.get(gang)
        return record.paused_until if record else 0

    def spared_until(self, gang: str) -> float:
        record = self._gave_way.get(gang)
        return record.paused_until if record else 0

    def spared(self, now: float) -> list[str]:
        return [gang for gang, record in self._gave_way.items() if now < record.paused_until]

    def note_giving_way(self, gang: str, now: float) -> None:
        _reverse(_current(self._gave_way, gang, now), now)

    def note(self, winner: str, losers: frozenset[str], now: float, *, started: bool) -> None:
        if now >= self._swept_at + _FIRST_PAUSE_SECONDS:
            self._records, self._gave_way = (
                {key: record for key, record in records.items() if now < record.forget_at}
                for records in (self._records, self._gave_way)
            )
            self._swept_at = now
        record = _current(self._records, winner, now)
        if record.has_won and not (started or record.losers.isdisjoint(losers)):
            _reverse(record, now)
        record.has_won, record.losers = True, frozenset() if started else losers
        record.forget_at = max(record.forget_at, now + _FIRST_PAUSE_SECONDS)
        for loser in losers:
            if (lost := self._records.get(loser)) and lost.has_won and now < lost.forget_at:
                _reverse(lost, now)


def _current(records: dict[str, _Reversals], gang: str, now: float) -> _Reversals:
    if gang not in records or now >= records[gang].forget_at:
        records[gang] = _Reversals()
    return records[gang]


def _reverse(record: _Reversals, now: float) -> None:
    record.has_won = False
    record.reversals += 1
    excess = record.reversals - _FREE_REVERSALS
    pause = _FIRST_PAUSE_SECONDS * 2 ** min(excess - 1, _MAX_DOUBLINGS) if excess > 0 else 0
    record.paused_until = now + pause
    record.forget_at = record.paused_until + _FIRST_PAUSE_SECONDS
