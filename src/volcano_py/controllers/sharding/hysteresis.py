"""Keeps shards from flapping: a want must last, and a node that has moved stays for a while."""

from collections.abc import Mapping, Sequence

from volcano_py.controllers.sharding.division import Shard, ShardNodes

LASTING_SECONDS = 1.0
SETTLING_SECONDS = 5.0


class Hysteresis:
    def __init__(self) -> None:
        self._wanting_since: dict[str, float] = {}
        self._drawn_at: dict[str, float] = {}

    def damped(self, shards: Sequence[Shard], now: float) -> list[Shard]:
        since = {
            s.name: self._wanting_since.get(s.name, now) for s in shards if s.wanted - s.desired
        }
        self._wanting_since = since
        return [s._replace(draws=now - since.get(s.name, now) >= LASTING_SECONDS) for s in shards]

    def settling(self, now: float) -> set[str]:
        self._drawn_at = {n: at for n, at in self._drawn_at.items() if now - at < SETTLING_SECONDS}
        return set(self._drawn_at)

    def note(self, before: Sequence[Shard], after: Mapping[str, ShardNodes], now: float) -> None:
        for shard in before:
            if shard.draws and shard.name in after:
                self._drawn_at |= dict.fromkeys(after[shard.name].desired - shard.desired, now)
