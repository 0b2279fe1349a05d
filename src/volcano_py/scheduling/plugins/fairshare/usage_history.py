"""What each namespace has used of each queue, fading with time, and how that is stored."""

import heapq
import json
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, ValidationError

from volcano_py.api.base import Model, rfc3339
from volcano_py.errors import located

_NEGLIGIBLE = 0.01
MAX_STORED_BYTES = 900_000  # A ConfigMap holds 1 MiB.
_BYTES_AROUND_AN_ENTRY = 40


class FairShareAccount(NamedTuple):
    queue: str
    namespace: str


class NewerFormat(Exception):
    """A later release wrote the state."""


class _Stored(Model):
    version: Literal[1] = 1
    """Volcano writes the same fields without it."""
    last_cycle: datetime
    queues: dict[str, dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]] | None = None


class UsageHistory:
    """In thousandths of a CPU or a device, or in bytes, times seconds."""

    def __init__(self, half_life_seconds: float) -> None:
        self.half_life_seconds = half_life_seconds
        self.used: dict[FairShareAccount, float] = {}
        self.time: float | None = None
        self.billed_at = 0.0
        """Since then it has only faded, which a stored copy does as well."""

    def advance(self, now: float, rates: Mapping[FairShareAccount, int]) -> None:
        """`rates` is what each account has held since the last call."""
        seconds = 0 if self.time is None else now - self.time
        self.time = now
        if seconds > 0:
            kept = self._kept_after(seconds)
            self.used = {a: left for a, u in self.used.items() if (left := u * kept) >= _NEGLIGIBLE}
            for account, rate in rates.items():
                self.used[account] = self.used.get(account, 0) + rate * seconds
                self.billed_at = now

    def dump(self, now: float) -> str:
        """If not all fits, the lightest users are left out: they lose least by it."""
        queues: dict[str, dict[str, float]] = {}
        room = MAX_STORED_BYTES
        most = room // _BYTES_AROUND_AN_ENTRY
        for account in heapq.nlargest(most, self.used, key=self.used.__getitem__):
            room -= len(account.queue) + len(account.namespace) + _BYTES_AROUND_AN_ENTRY
            if room < 0:
                break
            queues.setdefault(account.queue, {})[account.namespace] = round(self.used[account], 2)
        stamp = rfc3339(now if self.time is None else self.time)
        return json.dumps({"version": 1, "lastCycle": stamp, "queues": queues}, sort_keys=True)

    def load(self, text: str, now: float) -> None:
        """The time since it was stored fades it, and is billed to nobody.

        Raises ValueError if it is corrupt.
        """
        try:
            stored = _Stored.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            if first["loc"] == ("version",) and isinstance(first["input"], int):
                raise NewerFormat(f"it has version {first['input']}") from error
            raise ValueError(located(first)) from error
        kept = self._kept_after(max(0, now - stored.last_cycle.timestamp()))
        for queue, by_namespace in (stored.queues or {}).items():
            for namespace, used in by_namespace.items():
                account = FairShareAccount(queue, namespace)
                self.used[account] = max(used * kept, self.used.get(account, 0))

    def _kept_after(self, seconds: float) -> float:
        return float(2 ** (-seconds / self.half_life_seconds))
