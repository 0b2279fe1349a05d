"""Lifts the scheduling gate that Volcano puts on pods until their queue has room.

The gate hides such pods from autoscalers. Our reason QueueLimit does that without it, but a pod
that Volcano gated, or whose template has the gate, would wait for ever.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD, PodObject
from volcano_py.kube.client import STRATEGIC_PATCH
from volcano_py.kube.context import Context
from volcano_py.runtime.tasks.base import BackgroundTask, Callback

GATE = "scheduling.volcano.sh/queue-allocation-gate"


class AllocationGate(BackgroundTask):
    name = "allocation gate"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._gated: dict[str, str] = {}
        """UIDs by key. They gather here while this replica stands by."""
        self._found = asyncio.Event()
        context.watches.subscribe(POD, self._note)

    async def run(self) -> None:
        while await self._found.wait():
            self._found.clear()
            gated, self._gated = self._gated, {}
            for key, uid in gated.items():
                self.context.writer.status.submit((GATE, key), partial(self._lift, key, uid))

    def _note(self, change: Change[PodObject]) -> None:
        pod = change.object
        if pod and pod.spec.scheduling_gates and self._holds_back_ours(pod):
            self._gated[change.key] = pod.metadata.uid
            self._found.set()
        else:
            self._gated.pop(change.key, None)

    def _holds_back_ours(self, pod: PodObject) -> bool:
        ours = pod.spec.scheduler_name in self.context.scheduler_names
        return ours and any(gate.name == GATE for gate in pod.spec.scheduling_gates)

    async def _lift(self, key: str, uid: str) -> None:
        spec = {"schedulingGates": [{"name": GATE, "$patch": "delete"}]}
        patch = {"metadata": {"uid": uid}, "spec": spec}
        await self.context.client.patch(POD.path_of(key), patch, STRATEGIC_PATCH)
