"""How many PodGroups name each queue, by phase."""

from collections.abc import Callable

from volcano_py.api.base import split_key
from volcano_py.api.kinds import Change
from volcano_py.api.namespace_queue import queue_identity
from volcano_py.api.podgroup import POD_GROUP, PodGroup
from volcano_py.api.quantity import add_to
from volcano_py.cluster.queues.queue import Queue
from volcano_py.kube.watches import Watches

PHASES = ("pending", "inqueue", "running", "unknown", "completed")


class GroupCounts:
    def __init__(self, watches: Watches, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._groups: dict[str, tuple[str, str]] = {}
        self._counts: dict[str, dict[str, dict[str, int]]] = {}
        """By queue, then namespace, then phase."""
        watches.subscribe(POD_GROUP, self._apply)

    def of(self, queue: Queue) -> dict[str, int]:
        """Phases with no group are left out.

        So are namespaces that may not use the queue, or an outsider could keep it from closing.
        """
        total: dict[str, int] = {}
        for namespace, counts in self._counts.get(queue.name, {}).items():
            if not queue.allowed_namespaces or queue.allows(namespace):
                add_to(total, counts)
        return total

    def _apply(self, change: Change[PodGroup]) -> None:
        namespace = split_key(change.key)[0]
        old, new = self._groups.pop(change.key, None), None
        if group := change.object:
            queue = queue_identity(namespace, group.spec.queue)
            new = self._groups[change.key] = (queue, group.status.phase.lower())
        for entry, step in ((old, -1), (new, 1)) if old != new else ():
            if entry:
                queue, phase = entry
                by_namespace = self._counts.setdefault(queue, {})
                add_to(by_namespace.setdefault(namespace, {}), {phase: step})
                if not by_namespace[namespace]:
                    del by_namespace[namespace]
                if not by_namespace:
                    del self._counts[queue]
                self._on_change(queue)
