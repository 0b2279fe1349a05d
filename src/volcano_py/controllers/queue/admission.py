"""Whether work may be submitted to a queue. The scheduler holds to the same rules."""

from volcano_py.api.namespace_queue import queue_identity
from volcano_py.api.podgroup import POD_GROUP, PodGroup
from volcano_py.cluster.gangs.sources.volcano import is_automatic
from volcano_py.controllers.base import Validator
from volcano_py.controllers.queue.directory import Directory
from volcano_py.kube.context import Context


class QueueRules:
    """Build it before the watches start."""

    def __init__(self, context: Context) -> None:
        self._directory = Directory(context)

    async def problem(self, namespace: str, queue_reference: str) -> str | None:
        """Say why work from this namespace cannot be submitted to the queue."""
        await self._directory.catch_up(queue_identity(namespace, queue_reference))
        refusal = self._directory.tree.find(namespace, queue_reference).refusal(namespace)
        return str(refusal) if refusal else None


class PodGroupValidator(Validator[PodGroup]):
    kind = POD_GROUP

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._rules = QueueRules(context)

    async def problems(self, old: PodGroup | None, new: PodGroup | None) -> list[str]:
        if new is None or (old and _queue(old) == _queue(new)):
            return []
        if is_automatic(new) and (old is None or is_automatic(old)):
            return []  # The scheduler keeps its queue, and its pods say why they wait.
        if old and old.status.phase in ("Running", "Unknown"):
            return [f"the group runs in queue/{_queue(old)}, and cannot move until it ends"]
        problem = await self._rules.problem(new.metadata.namespace, new.spec.queue)
        return [problem] if problem else []


def _queue(group: PodGroup) -> str:
    return queue_identity(group.metadata.namespace, group.spec.queue)
