"""Keeps the fence taint on exactly the nodes whose room is held.

The taints are compared with the holds, so those that a crashed predecessor left come down too.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from volcano_py.api import keys
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE, NodeObject
from volcano_py.kube.context import Context
from volcano_py.kube.fence import Taints
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.scheduling.plugins.autoscaling.plugin import Autoscaling
from volcano_py.scheduling.plugins.coexistence import Fence
from volcano_py.scheduling.scheduler import Scheduler

_SECONDS = 0.25
# A restart drops the holds, and it takes a session to find them again.
_LINGER_LOOKS = 8
_RETRY_SECONDS = 30


class Fences(BackgroundTask):
    name = "fences"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._taints: dict[str, Taints] = {}
        self._standing: set[str] = set()
        self._raised: set[str] = set()
        self._idle_looks: dict[str, int] = {}
        self._sent: dict[str, float] = {}
        """When, if since the last watch event, so that a refused write is not made at each look."""
        self._looked = asyncio.Event()
        context.watches.subscribe(NODE, self._observe)

    async def run(self) -> None:
        while True:
            self._looked.clear()
            self.post(self._look)
            await self._looked.wait()
            await asyncio.sleep(_SECONDS)

    def _observe(self, change: Change[NodeObject]) -> None:
        self._taints.pop(change.key, None)
        self._sent.pop(change.key, None)
        self._standing.discard(change.key)
        if change.object:
            taints = self._taints[change.key] = Taints.of(change.object)
            if taints.fence and taints.fence.value in self.context.scheduler_names:
                self._standing.add(change.key)

    def _look(self, scheduler: Scheduler) -> None:
        self._looked.set()
        plugin = scheduler.policy.plugins.get(Fence.name)
        wanted = plugin.wanted(self._standing) if isinstance(plugin, Fence) else set()
        self._raised = (self._raised & self._standing) | wanted
        idle = self._standing - wanted
        if idle and (cluster := scheduler.cluster).node_scope.limited:
            # Another replica or instance may need its own. An agent scheduler removes none.
            cluster.settle(time.time())
            idle -= cluster.ownership.nodes_of_siblings
            idle = {n for n in idle if n in self._raised or cluster.node_scope.selects(n)}
        self._idle_looks = {n: self._idle_looks.get(n, 0) + 1 for n in idle}
        missing = {n for n in wanted if n in self._taints and not self._taints[n].fence}
        expired = {n for n, looks in self._idle_looks.items() if looks > _LINGER_LOOKS}
        key = _key(scheduler)
        client, now = self.context.client, time.monotonic()
        for node in sorted(missing | expired):
            if node not in self._sent or now - self._sent[node] > _RETRY_SECONDS:
                self._sent[node], taints = now, self._taints[node]
                write = (
                    partial(taints.add_fence, client, self.context.scheduler_names[0], key)
                    if node in missing
                    else partial(taints.remove_fence, client)
                )
                # Not behind the status writes, since other schedulers do not wait for those.
                lane = self.context.writer.binds if node in missing else self.context.writer.status
                lane.submit(("fence", node), write)


def _key(scheduler: Scheduler) -> str:
    policy = scheduler.policy
    asked = next((fence.arguments.status_taint for fence in policy.having(Fence)), None)
    beside_autoscaler = bool(policy.having(Autoscaling)) if asked is None else asked
    return keys.STATUS_FENCE if beside_autoscaler else keys.FENCE
