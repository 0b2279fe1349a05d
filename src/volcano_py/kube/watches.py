"""One watch per kind in a process, shared by all who want it."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from volcano_py.api.kinds import Change, Kind, T
from volcano_py.kube.client import Client
from volcano_py.kube.events import Events
from volcano_py.kube.informer import Informer, RelayedInformer

WATCH_TIMEOUT_SECONDS = 30


class Watches:
    def __init__(
        self,
        client: Client,
        timeout: int = WATCH_TIMEOUT_SECONDS,
        *,
        relayed: bool = False,
        events: Events | None = None,
    ) -> None:
        """With `relayed`, the caller hands over the events of our low-volume kinds."""
        self.informers: dict[Kind[Any], Informer[Any]] = {}
        self.timeout = timeout
        self._client = client
        self._relayed = relayed
        self._events = events

    def subscribe(self, kind: Kind[T], subscriber: Callable[[Change[T]], None]) -> None:
        """Call before `run`. The subscriber must return quickly. Its errors are reported."""
        if kind not in self.informers:
            relayed = self._relayed and kind.definition and not kind.high_volume
            informer = RelayedInformer if relayed else Informer
            self.informers[kind] = informer(kind, self._client, self.timeout)
            self.informers[kind].mirror.events = self._events
        self.informers[kind].mirror.subscribers.append(subscriber)

    async def check(self) -> None:
        for informer in self.informers.values():
            await informer.check()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self.informers.values():
                tasks.create_task(informer.run())

    async def synced(self) -> None:
        for informer in self.informers.values():
            await informer.synced.wait()

    async def catch_up(self, kinds: Collection[Kind[Any]] | None = None) -> None:
        """Return once subscribers know of every change that was made before this call."""
        async with asyncio.TaskGroup() as tasks:
            for kind in self.informers if kinds is None else kinds:
                tasks.create_task(self.informers[kind].catch_up())

    def stuck(self) -> list[str]:
        return [str(kind) for kind, informer in self.informers.items() if informer.stuck]


class Store(Mapping[str, T]):
    """The current objects of a kind, by key."""

    def __init__(
        self,
        watches: Watches,
        kind: Kind[T],
        on_change: Callable[[T | None, T | None], None] = lambda old, new: None,
        keep: Callable[[T], bool] = lambda seen: True,
    ) -> None:
        self._objects: dict[str, T] = {}
        self._on_change = on_change
        self._keep = keep
        watches.subscribe(kind, self._apply)

    def _apply(self, change: Change[T]) -> None:
        old = self._objects.pop(change.key, None)
        new = change.object if change.object and self._keep(change.object) else None
        if new:
            self._objects[change.key] = new
        if old or new:
            self._on_change(old, new)

    def __getitem__(self, key: str) -> T:
        return self._objects[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._objects)

    def __len__(self) -> int:
        return len(self._objects)
