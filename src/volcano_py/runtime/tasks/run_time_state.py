"""Keeps what the plugin learned-run-times has learned in a RunTimeHistory."""

import asyncio
import logging
from collections.abc import Callable

from pydantic import ValidationError

from volcano_py.api.base import Json
from volcano_py.api.run_time_history import FORMAT_VERSION, RUN_TIME_HISTORY, RunTimeHistory
from volcano_py.errors import UserError, first_problem
from volcano_py.kube.context import Context
from volcano_py.runtime.accounting.writer_name import writer_name
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.scheduling.plugins.run_times.history import RunTimes
from volcano_py.scheduling.plugins.run_times.plugin import LearnedRunTimes
from volcano_py.scheduling.scheduler import Scheduler

_LOOK_SECONDS = 1
_SAVE_SECONDS = 10
_KINDS_PER_SECOND = 50  # A full history is written every 51 s.

log = logging.getLogger(__name__)


class RunTimeState(BackgroundTask):
    """Never overwrites a history that it has not been able to read."""

    name = "run-time state"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._restored: RunTimes | None = None
        self._saved_revision = 0
        self._exists = False
        self._complaint = ""

    async def prepare(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._name = writer_name(self.context, scheduler.cluster)
        self._home = self.context.client.credentials.namespace

    async def run(self) -> None:
        while True:
            pause: float = _LOOK_SECONDS
            try:
                if (plugin := _plugin(self._scheduler)) and plugin.history is not self._restored:
                    await self._restore(plugin.history)
                elif plugin and await self._save(plugin.history):
                    pause = _SAVE_SECONDS + len(plugin.history.by_kind) / _KINDS_PER_SECOND
            except UserError as error:
                if str(error) != self._complaint:
                    log.warning("learned run times will not survive a restart: %s", error)
                pause, self._complaint, self._exists = _SAVE_SECONDS, str(error), False
            await asyncio.sleep(pause)

    async def _restore(self, history: RunTimes) -> None:
        raw = await self.context.client.find(RUN_TIME_HISTORY.path(self._home, self._name))
        stored = _samples_in(raw) if raw else {}

        def restore(scheduler: Scheduler) -> None:
            if (plugin := _plugin(scheduler)) and plugin.history is history:
                plugin.restore(stored)

        await self.ask(restore)
        self._restored, self._saved_revision = history, 0

    async def _save(self, history: RunTimes) -> bool:
        """Replicas all learn the same, so one of them saves it."""
        cluster, client, revision = self._scheduler.cluster, self.context.client, history.revision
        if revision == self._saved_revision or not cluster.ownership.serves(cluster.queues.root):
            return False
        kinds = [{"id": kind, "seconds": seconds} for kind, seconds in history.by_kind.items()]
        content = {"spec": {"version": FORMAT_VERSION, "kinds": kinds}}
        path = RUN_TIME_HISTORY.path(self._home, self._name)
        if self._exists or await client.find(path):
            await client.patch(path, content)
        else:
            metadata = {"namespace": self._home, "name": self._name}
            await client.create(RUN_TIME_HISTORY, {"metadata": metadata, **content})
        self._saved_revision, self._exists = revision, True
        return True


def _plugin(scheduler: Scheduler) -> LearnedRunTimes | None:
    plugin = scheduler.policy.plugins.get(LearnedRunTimes.name)
    return plugin if isinstance(plugin, LearnedRunTimes) else None


def _samples_in(raw: Json) -> dict[str, tuple[int, ...]]:
    name = f"RunTimeHistory {raw['metadata']['name']}"
    if (version := raw.get("spec", {}).get("version")) != FORMAT_VERSION:
        raise UserError(f"{name} has version {version}, not {FORMAT_VERSION}, and is left alone")
    try:
        return {kind.id: kind.seconds for kind in RunTimeHistory.model_validate(raw).spec.kinds}
    except ValidationError as error:
        raise UserError(f"{name} is damaged, and is left alone: {first_problem(error)}") from error
