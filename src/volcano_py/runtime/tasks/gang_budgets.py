"""Keeps a PodDisruptionBudget for each running gang, and the pod label that it selects."""

import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from volcano_py.api import keys
from volcano_py.api.base import Json, Metadata, object_key, split_key
from volcano_py.api.disruption_budget import DISRUPTION_BUDGET, DisruptionBudget
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.pod import POD
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.kube.context import Context
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.scheduling.plugins.coexistence import GangBudget
from volcano_py.scheduling.scheduler import Scheduler

_SECONDS = 1
_GANGS_PER_LOOK = 1000
# For writes that were refused, as they are until the rights have been granted.
_LOOKS_PER_REVIEW = 300


class GangBudgets(BackgroundTask):
    name = "gang budgets"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._stored: dict[str, dict[str, DisruptionBudget]] = {}
        """Ours, by gang. There are two while that of a deleted namesake is left."""
        self._gang_of: dict[str, str] = {}
        self._due: dict[str, None] = {}
        self._due_namespaces: set[str] = set()
        self._plugin: GangBudget | None = None
        self._looks = 0
        context.watches.subscribe(DISRUPTION_BUDGET, self._observe)

    async def run(self) -> None:
        await self.post_every(_SECONDS, self._look)

    def _observe(self, change: Change[DisruptionBudget]) -> None:
        namespace, budget = split_key(change.key)[0], change.object
        if gang_key := self._gang_of.pop(change.key, None):
            self._due[gang_key] = None
            del self._stored[gang_key][change.key]
            if not self._stored[gang_key]:
                del self._stored[gang_key]
        maker = budget.metadata.labels.get(keys.BUDGET_OF) if budget else None
        if budget and maker in self.context.scheduler_names:
            owner = next((owner.name for owner in budget.metadata.owner_references), "")
            gang_key = self._gang_of[change.key] = object_key(namespace, owner)
            self._stored.setdefault(gang_key, {})[change.key] = budget
            self._due[gang_key] = None
        elif not gang_key:
            self._due_namespaces.add(namespace)

    def _note(self, gang: Gang) -> None:
        if self._plugin and (gang.spec.min_member > 1 or gang.key in self._stored):
            self._due[gang.key] = None

    def _look(self, scheduler: Scheduler) -> None:
        gangs, listed = scheduler.cluster.gangs, scheduler.policy.plugins.get(GangBudget.name)
        plugin = listed if isinstance(listed, GangBudget) else None
        self._looks += 1
        review = plugin is not self._plugin or not self._looks % _LOOKS_PER_REVIEW
        self._plugin = plugin
        if review:
            self._due |= dict.fromkeys(self._stored)
        if plugin and (review or self._due_namespaces):
            gangs.followers[GangBudgets] = self._note
            for gang in gangs:
                if review or gang.namespace in self._due_namespaces:
                    self._note(gang)
        self._due_namespaces.clear()
        # The budgets that users made reach the cache after us, but before any later callback.
        due = list(islice(self._due, _GANGS_PER_LOOK))
        for key in due:
            del self._due[key]
        if due:
            self.post(partial(self._keep_all, due))

    def _keep_all(self, due: list[str], scheduler: Scheduler) -> None:
        scheduler.cluster.settle(time.time())
        for key in due:
            gang, unwanted = scheduler.cluster.gangs.by_key.get(key), {**self._stored.get(key, {})}
            if gang and not gang.ours:
                continue
            if gang and (kept := self._keep(gang, unwanted)):
                unwanted.pop(kept, None)
            for budget in unwanted.values():
                path = DISRUPTION_BUDGET.path_of(budget.metadata.key)
                delete = partial(self.context.client.delete, path, budget.metadata.uid)
                self.context.writer.status.submit(path, delete)

    def _keep(self, gang: Gang, stored: dict[str, DisruptionBudget]) -> str | None:
        """Give the key of the gang's budget, if it should have one."""
        group = gang.definition
        pods, needed = self._plugin.cover(gang) if self._plugin else ([], 0)
        if not (group and pods):
            return None
        client, lane = self.context.client, self.context.writer.status
        uid = group.object.metadata.uid
        for pod in pods:
            if pod.labels.get(keys.GANG_UID) != uid:
                label = {"metadata": {"uid": pod.uid, "labels": {keys.GANG_UID: uid}}}
                lane.submit(("label", pod.uid), partial(client.patch, POD.path_of(pod.key), label))
        key = object_key(gang.namespace, f"gang-{uid}")
        path = DISRUPTION_BUDGET.path_of(key)
        if key not in stored:
            body = self._manifest(key, group.kind, group.object.metadata, needed)
            lane.submit(path, partial(client.create, DISRUPTION_BUDGET, body))
        elif stored[key].spec.min_available != needed:
            lane.submit(path, partial(client.patch, path, {"spec": {"minAvailable": needed}}))
        return key

    def _manifest(self, key: str, kind: Kind[Any], group: Metadata, needed: int) -> Json:
        namespace, name = split_key(key)
        owner = {"apiVersion": kind.api_version, "kind": kind.name}
        return {
            "metadata": {
                "namespace": namespace,
                "name": name,
                "labels": {keys.BUDGET_OF: self.context.scheduler_names[0]},
                "ownerReferences": [owner | {"name": group.name, "uid": group.uid}],
            },
            "spec": {
                "selector": {"matchLabels": {keys.GANG_UID: group.uid}},
                "minAvailable": needed,
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
            },
        }
