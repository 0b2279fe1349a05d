"""Publishes the moves that defragmentation would make if it were not a dry run."""

import logging

from volcano_py.api.pod import POD
from volcano_py.kube.involved import InvolvedObject
from volcano_py.runtime.tasks.base import BackgroundTask
from volcano_py.scheduling.plugins.defrag.plugin import Defrag
from volcano_py.scheduling.scheduler import Scheduler

_LOOK_SECONDS = 1

log = logging.getLogger(__name__)


class DryRun(BackgroundTask):
    name = "defragmentation dry run"

    async def run(self) -> None:
        await self.post_every(_LOOK_SECONDS, self._publish)

    def _publish(self, scheduler: Scheduler) -> None:
        for plugin in scheduler.policy.having(Defrag):
            while plugin.budget.proposals:
                pod, uid, message = plugin.budget.proposals.popleft()
                log.info("%s %s", pod, message)
                self.context.events.normal(InvolvedObject(POD, pod, uid), "WouldMove", message)
