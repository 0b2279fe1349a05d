"""Tells the cluster what the plugins `node-health`, `probation` and `maintenance` have found."""

import time
from collections.abc import Callable, Mapping
from functools import partial

from volcano_py import metrics
from volcano_py.api import keys
from volcano_py.api.base import Object, object_key
from volcano_py.api.kinds import Kind
from volcano_py.api.node import NODE
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.scheduling.plugins.fleet.evacuation import Evacuation
from volcano_py.scheduling.plugins.fleet.health import NodeHealth
from volcano_py.scheduling.plugins.fleet.maintenance import Maintenance
from volcano_py.scheduling.plugins.fleet.probation import Probation
from volcano_py.scheduling.scheduler import Scheduler

_LOOK_SECONDS = 1
_REPEAT_SECONDS = 1800  # The API server keeps an Event for an hour.
_RESEND_SECONDS = 30


class _News:
    """Picks out what has not been said of a node, or not for a while."""

    def __init__(self, repeat_seconds: float) -> None:
        self._repeat_seconds = repeat_seconds
        self._said: dict[tuple[str, str], float] = {}

    def among(self, texts: Mapping[str, str]) -> list[tuple[str, str]]:
        now, said = time.monotonic(), self._said
        recent = {k: said[k] for k in texts.items() & said if now < said[k] + self._repeat_seconds}
        self._said = dict.fromkeys(texts.items(), now) | recent
        return [item for item in texts.items() if item not in recent]


class FleetReports(BackgroundTask):
    name = "fleet reports"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._warnings: dict[str, _News] = {}
        """By reason."""
        self._annotations = _News(_RESEND_SECONDS)

    async def run(self) -> None:
        await self.post_every(_LOOK_SECONDS, self._look)

    def _look(self, scheduler: Scheduler) -> None:
        states = dict.fromkeys(("unfit", "beyond_cap", "probation", "unreadable_window"), 0)
        for plugin in scheduler.policy.plugins.values():
            if isinstance(plugin, NodeHealth):
                states |= {"unfit": len(plugin.unfit), "beyond_cap": len(plugin.beyond_cap)}
                self._warn("NodeUnfit", "unfit for accelerator work, since it {}", plugin.unfit)
                kept = "still in use though it {}, since more nodes are faulty than the cap allows"
                self._warn("UnfitCapReached", kept, plugin.beyond_cap)
                self._tell_owners("NodeUnfit", plugin.evacuation)
            elif isinstance(plugin, Probation):
                states["probation"] = len(plugin.repaired)
                self._save(plugin.unsaved())
            elif isinstance(plugin, Maintenance):
                states["unreadable_window"] = len(plugin.unreadable)
                ignored = f"the annotation {keys.MAINTENANCE} is ignored: {{}}"
                self._warn("UnreadableMaintenanceWindow", ignored, plugin.unreadable)
                self._tell_owners("NodeMaintenance", plugin.evacuation)
        for state, count in states.items():
            metrics.NODES_FLAGGED.labels(state).set(count)

    def _warn(self, reason: str, template: str, causes: Mapping[str, str]) -> None:
        news = self._warnings.setdefault(reason, _News(_REPEAT_SECONDS))
        for node, cause in news.among(causes):
            # As in the kubelet's Events, the name stands for the UID. kubectl looks for both.
            subject = InvolvedObject(NODE, node, node)
            self.context.events.warning(subject, reason, template.format(cause))

    def _tell_owners(self, reason: str, evacuation: Evacuation) -> None:
        while evacuation.unreported:
            namespace, owner, message = evacuation.unreported.popleft()
            kind = Kind(owner.api_version, owner.kind, "", Object)
            subject = InvolvedObject(kind, object_key(namespace, owner.name), owner.uid)
            self.context.events.warning(subject, reason, f"pods were {message}")

    def _save(self, repairs: Mapping[str, str]) -> None:
        for node, value in self._annotations.among(repairs):
            patch = {"metadata": {"annotations": {keys.REPAIRED_AT: value}}}
            write = partial(self.context.client.patch, NODE.path_of(node), patch)
            self.context.writer.status.submit((keys.REPAIRED_AT, node), write)
