"""All queues of both kinds, as objects and as a tree."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any, TypeAlias

from volcano_py.api.kinds import Change, Kind
from volcano_py.api.namespace_queue import NAMESPACE_QUEUE, NamespaceQueue, parent_identity
from volcano_py.api.queue import QUEUE, ROOT_QUEUE, QueueObject
from volcano_py.cluster.queues.queues import Queues
from volcano_py.kube.context import Context

AnyQueue: TypeAlias = QueueObject | NamespaceQueue

_PATIENCE_SECONDS = 2


def kind_of(key: str) -> Kind[Any]:
    return NAMESPACE_QUEUE if "/" in key else QUEUE


def parent_key(seen: AnyQueue) -> str | None:
    if isinstance(seen, NamespaceQueue):
        return parent_identity(seen.metadata.namespace, seen.spec.parent)
    return None if seen.metadata.name == ROOT_QUEUE else seen.spec.parent or ROOT_QUEUE


class Directory:
    def __init__(self, context: Context, on_change: Callable[[str], None] = lambda _: None) -> None:
        self.objects: dict[str, AnyQueue] = {}
        self._context = context
        self._on_change = on_change
        self._queues = Queues(context.feature_gates)
        self._changed = asyncio.Event()
        for kind in self._queues.handlers:
            if kind in (QUEUE, NAMESPACE_QUEUE):
                context.watches.subscribe(kind, self._apply)

    @property
    def tree(self) -> Queues:
        if self._queues.stale:
            self._queues.rebuild()
        return self._queues

    async def catch_up(self, key: str | None) -> None:
        """Wait until the watch shows this queue and its ancestors as the API server has them.

        One `kubectl apply` often brings a queue and then, at once, what depends on it.
        """
        visited = {ROOT_QUEUE} - {key}  # It seldom changes, so it is read only if asked for.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while key and key not in visited and kind_of(key) in self._queues.handlers:
                    visited.add(key)
                    await self._see(key)
                    key = parent_key(self.objects[key]) if key in self.objects else None

    async def _see(self, key: str) -> None:
        while True:
            live = await self._context.client.look_up(kind_of(key), key)
            seen = self.objects.get(key)
            if live is None and seen is None:
                return
            if live and seen and int(seen.metadata.resource_version) >= _version(live):
                return
            self._changed.clear()
            await self._changed.wait()

    def _apply(self, change: Change[Any]) -> None:
        if change.object:
            self.objects[change.key] = change.object
        else:
            self.objects.pop(change.key, None)
        self._queues.handlers[change.kind](change)
        self._changed.set()
        self._on_change(change.key)


def _version(body: dict[str, Any]) -> int:
    return int(body["metadata"]["resourceVersion"])
