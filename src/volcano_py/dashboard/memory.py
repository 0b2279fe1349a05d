"""Remembers the API server's answers for a while, so that more viewers cost it no more."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

_T = TypeVar("_T")

SECONDS = 60
"""How long an answer is trusted, and so how late a revoked right can take effect."""
_MAX_ENTRIES = 100_000


class Memory(Generic[_T]):
    """Requests that want the same answer wait for one question. A failure is not remembered."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[float, asyncio.Future[_T]]] = {}

    async def get(self, key: Hashable, ask: Callable[[], Awaitable[_T]]) -> _T:
        now, entries = time.monotonic(), self._entries
        while entries:  # They are in the order of their expiry.
            oldest = next(iter(entries))
            if entries[oldest][0] > now and len(entries) < _MAX_ENTRIES:
                break
            del entries[oldest]
        if key not in entries:
            entries[key] = now + SECONDS, asyncio.ensure_future(ask())
        try:
            return await asyncio.shield(entries[key][1])
        except Exception:
            entries.pop(key, None)
            raise
