"""How many PodGroups name each queue, by phase."""

from collections.abc import Callable

from volcano_py.api.kinds import Change
from volcano_py.api.namespace_queue import queue_identity
from volcano_py.api.podgroup import POD_GROUP, PodGroup
from volcano_py.api.quantity import add_to
from volcano_py.kube.watches import Watches

PHASES = ("pending", "inqueue", "running", "unknown", "completed")


class GroupCounts:
    def __init__(self, watches: Watches, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._groups: dict[str, tuple[str, str]] = {}
        self._counts: dict[str, dict[str, int]] = {}
        watches.subscribe(POD_GROUP, self._apply)

    def of(self, queue: str) -> dict[str, int]:
        """Phases with no group are left out."""
        return self._counts.get(queue, {})

    def _apply(self, change: Change[PodGroup]) -> None:
        old, new = self._groups.pop(change.key, None), None
        if group := change.object:
            queue = queue_identity(group.metadata.namespace, group.spec.queue)
            new = self._groups[change.key] = (queue, group.status.phase.lower())
        for entry, step in ((old, -1), (new, 1)) if old != new else ():
            if entry:
                queue, phase = entry
                add_to(self._counts.setdefault(queue, {}), {phase: step})
                if not self._counts[queue]:
                    del self._counts[queue]
                self._on_change(queue)
