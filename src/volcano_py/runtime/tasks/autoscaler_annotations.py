"""Annotates pods for autoscalers: with the request that stands for them, and against scale-down."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import islice

from volcano_py.api.pod import POD
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.kube.context import Context
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.scheduling.plugins.autoscaling.plugin import Autoscaling
from volcano_py.scheduling.scheduler import Scheduler

# A pod says `Unschedulable` a second after its refusal, and should name its request by then.
_LOOK_SECONDS = 0.25
_GANGS_PER_LOOK = 1000


class AutoscalerAnnotations(BackgroundTask):
    name = "autoscaler annotations"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._plugin: Autoscaling | None = None
        self._due: dict[Gang, None] = {}

    async def run(self) -> None:
        while True:
            self.post(self._look)
            await asyncio.sleep(_LOOK_SECONDS if self._plugin else 1)

    def _note(self, gang: Gang) -> None:
        if self._plugin and gang.ours:
            self._due[gang] = None

    def _look(self, scheduler: Scheduler) -> None:
        gangs = scheduler.cluster.gangs
        listed: list[Autoscaling] = scheduler.policy.having(Autoscaling)
        plugin = next((each for each in listed if each.resumed), None)
        reloaded, self._plugin = plugin is not self._plugin, plugin
        if plugin is None:
            self._due.clear()
            return
        if reloaded:
            gangs.followers[AutoscalerAnnotations] = self._note
            for gang in gangs:
                self._note(gang)
        for gang in list(islice(self._due, _GANGS_PER_LOOK)):
            del self._due[gang]
            for pod in gang.pods.values():
                if annotations := plugin.annotations_for(gang, pod):
                    patch = {"metadata": {"uid": pod.uid, "annotations": annotations}}
                    write = partial(self.context.client.patch, POD.path_of(pod.key), patch)
                    self.context.writer.status.submit((self.name, pod.uid), write)
