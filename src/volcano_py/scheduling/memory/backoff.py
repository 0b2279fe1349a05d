"""Stops gangs that evict each other in a circle.

Preemption can take a queue over its share and reclaim can take it back under, for ever. In such a
circle every gang wins room and then loses it, which counts as one reversal. After three reversals,
each within an hour of the last, a gang may evict nobody for an hour.

It is a reversal too if a gang has not started, and evicts the same gang again: that one's new pods
have come back and are in its way once more.

Reservations evict gangs that checkpoint. After three such evictions, each within an hour of the
last, a gang is spared for an hour, since it would otherwise do nothing but save and resume.
"""

from dataclasses import dataclass, field

_FREE_STRIKES = 2
_FIRST_PAUSE_SECONDS = 3600
_MAX_DOUBLINGS = 12
_MEMORY_SECONDS = 3600
"""Strikes are forgotten this long after the last of them, or after the pause that it began."""


@dataclass(slots=True)
class _Record:
    strikes: int = 0
    paused_until: float = 0
    forget_at: float = 0
    has_won: bool = False
    """Whether it has evicted others since its last strike."""
    losers: frozenset[str] = frozenset()
    """The gangs that it evicted last, until it starts."""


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
        record = self._record(gang, now)
        record.has_won = False
        record.strikes += 1
        excess = record.strikes - _FREE_STRIKES
        pause = _FIRST_PAUSE_SECONDS * 2 ** min(excess - 1, _MAX_DOUBLINGS) if excess > 0 else 0
        record.paused_until = now + pause
        record.forget_at = record.paused_until + _MEMORY_SECONDS

    def _record(self, gang: str, now: float) -> _Record:
        """The gang's record, which is a new one if the last has lapsed."""
        if now >= self._swept_at + _MEMORY_SECONDS:
            self._records = {
                key: each for key, each in self._records.items() if now < each.forget_at
            }
            self._swept_at = now
        if gang not in self._records or now >= self._records[gang].forget_at:
            self._records[gang] = _Record()
        return self._records[gang]


class Reversals(Pauses):
    """Pauses for which each reversal is a strike."""

    def note_eviction(
        self, winner: str, losers: frozenset[str], now: float, *, started: bool
    ) -> None:
        record = self._record(winner, now)
        if record.has_won and not started and losers & record.losers:
            self.strike(winner, now)
        record.has_won, record.losers = True, frozenset() if started else losers
        record.forget_at = max(record.forget_at, now + _MEMORY_SECONDS)
        for loser in losers:
            if self._record(loser, now).has_won:
                self.strike(loser, now)

    def note_start(self, gang: str) -> None:
        """Its evictions have worked, so a later run under this name may evict the same gangs."""
        if record := self._records.get(gang):
            record.losers = frozenset()


@dataclass(frozen=True)
class Backoff:
    evicting: Reversals = field(default_factory=Reversals)
    """While a gang is paused here, it may evict nobody."""
    spared: Pauses = field(default_factory=Pauses)
    """While a gang is paused here, its checkpoints are no reason for a reservation to evict it."""
