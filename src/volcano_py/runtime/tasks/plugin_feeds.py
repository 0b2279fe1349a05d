"""Runs the hook `feed` of each plugin that has one."""

import asyncio
from collections.abc import Callable

from volcano_py.kube.context import Context
from volcano_py.kube.faults import report_fault
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.scheduling.framework.hooks import Feed
from volcano_py.scheduling.scheduler import Scheduler

_LOOK_SECONDS = 1
_RESTART_SECONDS = 10


class PluginFeeds(BackgroundTask):
    """A reload replaces the plugins, and so their feeds. An error in a feed stops nothing else."""

    name = "plugin feeds"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._running: dict[Feed, asyncio.Task[None]] = {}

    async def run(self) -> None:
        try:
            await self.post_every(_LOOK_SECONDS, self._look)
        finally:
            for task in self._running.values():
                task.cancel()

    def _look(self, scheduler: Scheduler) -> None:
        listed = {plugin: plugin.name for plugin in scheduler.policy.having(Feed)}
        for plugin in self._running.keys() - listed.keys():
            self._running.pop(plugin).cancel()
        for plugin, name in listed.items():
            if plugin not in self._running:
                self._running[plugin] = asyncio.create_task(self._feed(plugin, name))

    async def _feed(self, plugin: Feed, name: str) -> None:
        def run_guarded(change: Callable[[], None]) -> None:
            try:
                change()
            except Exception as error:
                report_fault("read", f"the feed of the plugin {name}", error)

        while True:
            try:
                return await plugin.feed(lambda change: self.post(lambda _: run_guarded(change)))
            except Exception as error:
                report_fault("read", f"the feed of the plugin {name}", error)
            await asyncio.sleep(_RESTART_SECONDS)
