"""Keeps the state, the counts and the conditions of Queues and NamespaceQueues."""

import time

from volcano_py.api.base import Json
from volcano_py.api.namespace_queue import NamespaceQueue
from volcano_py.api.queue import CLOSED_BY_PARENT, QUEUE, QueueObject
from volcano_py.cluster.queues.queue import Queue
from volcano_py.controllers.base import Controller
from volcano_py.controllers.queue import status
from volcano_py.controllers.queue.directory import AnyQueue, Directory, kind_of, parent_key
from volcano_py.controllers.queue.groups import PHASES, GroupCounts
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject

_WHOLE_TREE = "*"
_TREE_SECONDS = 0.05
_COUNT_SECONDS = 1.0  # A burst of groups costs one write a second, not one each.


class QueueController(Controller):
    name = "queue"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._directory = Directory(context, self._on_queue)
        self._groups = GroupCounts(context.watches, self._on_groups)
        self._revision = 0
        self._complaints: dict[str, str] = {}

    def exists(self, key: str) -> bool:
        return key == _WHOLE_TREE or key in self._directory.objects

    def subject(self, key: str) -> InvolvedObject | None:
        seen = self._directory.objects.get(key)
        return InvolvedObject(kind_of(key), key, seen.metadata.uid) if seen else None

    def _on_queue(self, key: str) -> None:
        self.queue.add_after(key, _TREE_SECONDS)
        self.queue.add_after(_WHOLE_TREE, _TREE_SECONDS)

    def _on_groups(self, key: str) -> None:
        if key in self._directory.objects:
            self.queue.add_after(key, _COUNT_SECONDS)

    async def reconcile(self, key: str) -> None:
        tree, seen = self._directory.tree, self._directory.objects.get(key)
        if tree.revision != self._revision:
            self._revision = tree.revision
            for other in self._directory.objects:
                self.queue.add(other)
        if isinstance(seen, NamespaceQueue):
            await self._keep_namespace_queue(seen, tree.by_name[key])
        elif seen:
            await self._keep_queue(seen, tree.by_name[key])
        else:
            self._complaints.pop(key, None)

    async def _keep_queue(self, seen: QueueObject, queue: Queue) -> None:
        """The mark is set before the state and removed after it, so a crash loses neither."""
        has_groups = bool(self._groups.of(queue))
        self._complain(seen, status.complaint(queue, has_groups=has_groups))
        marked, parent_closed = status.closed_by_parent(seen), status.under_closed_parent(queue)
        if seen.status.state == "Open" and marked != parent_closed:
            mark = {CLOSED_BY_PARENT: "true" if parent_closed else None}
            metadata = {"resourceVersion": seen.metadata.resource_version, "annotations": mark}
            await self.context.client.patch(QUEUE.path_of(queue.name), {"metadata": metadata})
        else:
            in_use = has_groups or bool(seen.status.allocated)
            state = status.queue_state(seen, queue, in_use=in_use)
            await self._store(seen, queue, {"state": state})

    async def _keep_namespace_queue(self, seen: NamespaceQueue, queue: Queue) -> None:
        state: str = seen.spec.state
        if state == "Closed" and (seen.status.allocated or self._has_unfinished_groups(queue)):
            state = "Closing"
        conditions = status.conditions(seen, queue, state, time.time())
        await self._store(seen, queue, {"state": state, "conditions": conditions})
        # Its work is part of what a closing parent waits for.
        if queue.anchor is not queue and "/" in (parent := parent_key(seen) or ""):
            self.queue.add(parent)

    def _has_unfinished_groups(self, queue: Queue) -> bool:
        subtree, layer = {queue}, {queue}
        while layer := {child for member in layer for child in member.children} - subtree:
            subtree |= layer
        return any(self._groups.of(member).keys() - {"completed"} for member in subtree)

    async def _store(self, seen: AnyQueue, queue: Queue, fields: Json) -> None:
        key, counts = seen.metadata.key, self._groups.of(queue)
        fields |= {phase: counts.get(phase, 0) for phase in PHASES}
        if not fields.items() <= seen.status.wire().items():
            patch = {"metadata": {"resourceVersion": seen.metadata.resource_version}}
            path = kind_of(key).path_of(key, "status")
            await self.context.client.patch(path, patch | {"status": fields})

    def _complain(self, seen: QueueObject, complaint: str) -> None:
        key = seen.metadata.key
        if complaint and complaint != self._complaints.get(key):
            subject = InvolvedObject(QUEUE, key, seen.metadata.uid)
            self.context.events.warning(subject, "InvalidQueue", complaint)
        self._complaints[key] = complaint
