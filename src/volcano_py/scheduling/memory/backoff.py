"""Stops gangs that evict each other in a circle.

Preemption can take a queue over its share and reclaim can take it back under, for ever. In such a
circle every gang wins room and then loses it, which counts as one reversal. After three reversals,
each within an hour of the last, a gang may evict nobody for an hour.

It is a reversal too if a gang has not started, and evicts the same gang again: that one's new pods
have come back and are in its way once more.

Reservations evict gangs that checkpoint or outlast their estimate. After three such evictions, as
close together, a gang need not give way for an hour, or it would do nothing but save and resume.
"""

from dataclasses import dataclass

_FREE_STRIKES = 2
_FIRST_PAUSE_SECONDS = 3600
_MAX_DOUBLINGS = 12


@dataclass(slots=True)
class _Record:
    strikes: int = 0
    paused_until: float = 0
    forget_at: float = 0
    won_against: frozenset[str] | None = None
    """None unless it has won since its last strike. Empty if it had started by then."""


class Pauses:
    """Pauses a gang from its third strike on, each time for twice as long.

    Gangs go by key, since a gang with no PodGroup vanishes with its pods.
    """

    def __init__(self) -> None:
        self._records: dict[str, _Record] = {}
        self._swept_at = 0.0

    def until(self, gang: str) -> float:
        record = self._records.get(gang)
        return record.paused_until if record else 0

    def paused(self, now: float) -> list[str]:
        return [gang for gang, record in self._records.items() if now < record.paused_until]

    def strike(self, gang: str, now: float) -> None:
        record = self.record(gang, now)
        record.won_against = None
        record.strikes += 1
        excess = record.strikes - _FREE_STRIKES
        pause = _FIRST_PAUSE_SECONDS * 2 ** min(excess - 1, _MAX_DOUBLINGS) if excess > 0 else 0
        record.paused_until = now + pause
        record.forget_at = record.paused_until + _FIRST_PAUSE_SECONDS

    def record(self, gang: str, now: float) -> _Record:
        """The gang's record, which is a new one if the last has lapsed."""
        if now >= self._swept_at + _FIRST_PAUSE_SECONDS:
            self._records = {
                key: each for key, each in self._records.items() if now < each.forget_at
            }
            self._swept_at = now
        if gang not in self._records or now >= self._records[gang].forget_at:
            self._records[gang] = _Record()
        return self._records[gang]


class Backoff:
    """Which gangs may evict nobody for now, and which need not give way to reservations."""

    def __init__(self) -> None:
        self.evicting = Pauses()
        self.giving_way = Pauses()

    def note(self, winner: str, losers: frozenset[str], now: float, *, started: bool) -> None:
        """Count the reversals in a plan that evicts `losers` for `winner`."""
        pauses = self.evicting
        if not started and losers & (pauses.record(winner, now).won_against or frozenset()):
            pauses.strike(winner, now)
        record = pauses.record(winner, now)
        record.won_against = frozenset() if started else losers
        record.forget_at = max(record.forget_at, now + _FIRST_PAUSE_SECONDS)
        for loser in losers:
            if pauses.record(loser, now).won_against is not None:
                pauses.strike(loser, now)
