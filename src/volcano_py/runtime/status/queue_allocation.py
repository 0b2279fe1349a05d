"""Writes `status.allocated` of queues: only the scheduler sees pods that have no PodGroup."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from volcano_py.api.kinds import Change, Kind
from volcano_py.api.namespace_queue import FEATURE_GATE, NAMESPACE_QUEUE
from volcano_py.api.quantity import Resources, format_resources, parse_resources
from volcano_py.api.queue import QUEUE
from volcano_py.kube.context import Context
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.scheduling.scheduler import Scheduler

_SECONDS = 1


class _Stored(NamedTuple):
    kind: Kind[Any]
    allocated: Resources


class QueueAllocation(BackgroundTask):
    name = "queue allocation"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._stored: dict[str, _Stored] = {}
        self._sent: dict[str, Resources] = {}
        """Since the last watch event, so that a refused write is not made again and again."""
        context.watches.subscribe(QUEUE, self._observe)
        if FEATURE_GATE in context.feature_gates:
            context.watches.subscribe(NAMESPACE_QUEUE, self._observe)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS)
            self.post(self._publish)

    def _observe(self, change: Change[Any]) -> None:
        self._stored.pop(change.key, None)
        self._sent.pop(change.key, None)
        if change.object:
            allocated = parse_resources(change.object.status.allocated)
            self._stored[change.key] = _Stored(change.kind, allocated)

    def _publish(self, scheduler: Scheduler) -> None:
        cluster = scheduler.cluster
        cluster.settle(time.time())
        queues = (
            filter(cluster.ownership.serves, cluster.queues)
            if cluster.ownership.speaks_for_all
            else ()
        )
        for queue, placed in cluster.holds.without_seats(queues).items():
            key, stored = queue.name, self._stored.get(queue.name)
            if stored and placed != self._sent.get(key, stored.allocated):
                names = stored.allocated.keys() | self._sent.get(key, {}).keys()
                allocated = dict.fromkeys(names) | format_resources(placed)
                self._sent[key] = placed
                path, patch = (
                    stored.kind.path_of(key, "status"),
                    {"status": {"allocated": allocated}},
                )
                self.context.writer.status.submit(
                    path, partial(self.context.client.patch, path, patch)
                )
