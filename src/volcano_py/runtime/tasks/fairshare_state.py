"""Keeps the history of the plugin fairshare in a ConfigMap, if `persistState` asks for that."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus

from volcano_py.api.base import object_key, split_key
from volcano_py.api.unwatched import CONFIG_MAP
from volcano_py.kube.client import ApiError
from volcano_py.kube.context import Context
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.scheduling.plugins.fairshare.plugin import FairShare
from volcano_py.scheduling.plugins.fairshare.usage_history import NewerFormat
from volcano_py.scheduling.scheduler import Scheduler

_KEY = "state.json"
_TICK_SECONDS = 0.5

log = logging.getLogger(__name__)


class FairShareState(BackgroundTask):
    """Never overwrites a state that it has not been able to read."""

    name = "fairshare state"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._plugin: FairShare | None = None
        self._loaded = ""
        """The key of the ConfigMap that the history has taken in."""
        self._saved_up_to = 0.0
        self._next_request = 0.0

    async def prepare(self, scheduler: Scheduler) -> None:
        self._look(scheduler)
        if load := await self._fetch():
            load(scheduler)

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(_TICK_SECONDS)
                self.post(self._look)
                if time.monotonic() >= self._next_request:
                    self.post(await self._fetch() or (lambda _: self._save()))
        finally:
            self._save()

    def _look(self, scheduler: Scheduler) -> None:
        plugin = scheduler.policy.plugins.get(FairShare.name)
        self._plugin = (
            plugin if isinstance(plugin, FairShare) and plugin.arguments.persist else None
        )
        if self._plugin is None:
            self._loaded = ""

    async def _fetch(self) -> Callback | None:
        if self._plugin is None:
            return None
        self._next_request = time.monotonic() + self._plugin.arguments.flush_seconds
        key = _place(self._plugin)
        if key == self._loaded:
            return None
        try:
            stored = await self.context.client.find(CONFIG_MAP.path_of(key))
        except ApiError as error:
            log.warning("cannot read the fair-share history in %s: %s", key, error)
            return None
        return partial(self._load, key, (stored or {}).get("data", {}).get(_KEY))

    def _load(self, key: str, text: str | None, scheduler: Scheduler) -> None:
        self._look(scheduler)
        if self._plugin is None:
            return
        try:
            if text is not None:
                self._plugin.history.load(text, time.time())
        except NewerFormat as error:
            log.warning("leaving the fair-share history in %s alone: %s", key, error)
            return
        except ValueError as error:
            log.warning("the fair-share history in %s is corrupt and starts anew: %s", key, error)
        self._loaded = key

    def _save(self) -> None:
        plugin = self._plugin
        if (
            plugin
            and _place(plugin) == self._loaded
            and plugin.history.billed_at != self._saved_up_to
        ):
            text = plugin.history.dump(time.time())
            write = partial(self._write, self._loaded, text, plugin.history.billed_at)
            self.context.writer.status.submit(self.name, write)

    async def _write(self, key: str, text: str, billed_at: float) -> None:
        client, content = self.context.client, {"data": {_KEY: text}}
        try:
            await client.patch(CONFIG_MAP.path_of(key), content)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            namespace, name = split_key(key)
            try:
                await client.create(
                    CONFIG_MAP, {"metadata": {"namespace": namespace, "name": name}, **content}
                )
            except ApiError as refusal:  # The lane passes over a missing namespace in silence.
                log.warning("cannot store the fair-share history in %s: %s", key, refusal)
                return
        self._saved_up_to = billed_at


def _place(plugin: FairShare) -> str:
    return object_key(plugin.arguments.state_namespace, plugin.arguments.state_name)
