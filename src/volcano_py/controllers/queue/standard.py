"""Keeps the queues `root` and `default` in existence."""

from volcano_py.api.base import Json
from volcano_py.api.namespace_queue import FEATURE_GATE
from volcano_py.api.queue import DEFAULT_QUEUE, EVERY_NAMESPACE, QUEUE, ROOT_QUEUE, QueueObject
from volcano_py.controllers.base import Controller
from volcano_py.kube.context import Context
from volcano_py.kube.watches import Store

_SPECS: dict[str, Json] = {
    ROOT_QUEUE: {"weight": 1, "reclaimable": False},
    DEFAULT_QUEUE: {"weight": 1, "reclaimable": True, "parent": ROOT_QUEUE},
}


class StandardQueues(Controller):
    name = "standard queue"
    workers = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._queues = Store(context.watches, QUEUE, self._on_change)
        for name in _SPECS:
            self.queue.add(name)

    def _on_change(self, old: QueueObject | None, new: QueueObject | None) -> None:
        if old and not new and old.metadata.name in _SPECS:
            self.queue.add(old.metadata.name)

    async def reconcile(self, key: str) -> None:
        if key not in self._queues:
            spec = _SPECS[key]
            if key == DEFAULT_QUEUE and FEATURE_GATE in self.context.feature_gates:
                spec = spec | {"allowedNamespaces": [EVERY_NAMESPACE]}
            body = {"metadata": {"name": key}, "spec": spec}
            await self.context.client.create(QUEUE, body)
