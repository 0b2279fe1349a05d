"""Saves the back-off of released gangs on their PodGroups, for a successor and for `explain`."""

from functools import partial

from volcano_py.runtime.tasks.base import BackgroundTask
from volcano_py.runtime.tasks.group_annotations import annotate_group
from volcano_py.scheduling.memory.retries import RETRY_AT
from volcano_py.scheduling.scheduler import Scheduler

_LOOK_SECONDS = 1


class RetryWriter(BackgroundTask):
    name = "retry writer"

    async def run(self) -> None:
        await self.post_every(_LOOK_SECONDS, self._look)

    def _look(self, scheduler: Scheduler) -> None:
        for gang, retry in scheduler.retries.unsaved():
            if gang.ours:
                write = partial(annotate_group, self.context.client, gang, retry.annotations)
                self.context.writer.status.submit((RETRY_AT, gang.key), write)
