from pydantic import Field

from volcano_py.api.quantity import PODS, Resources, add_to
from volcano_py.cluster.gang import Gang
from volcano_py.cluster.queues import Queue
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.hooks import Arguments, Plugin, Rank
from volcano_py.scheduling.shares import Claim, dominant_share, water_fill

_ROUNDING = 1e-9


class ProportionArguments(Arguments):
    lend_idle: bool = Field(True, alias="proportion.lendIdle")


class Proportion(Plugin[ProportionArguments]):
    """Divides the cluster among the queues that want it, by weight."""

    name = "proportion"
    arguments_model = ProportionArguments

    def open_session(self, now: float) -> None:
        self._total = self.cluster.nodes.capacity
        self._guaranteed: Resources = {}
        self._guarantors = [queue for queue in self.cluster.queues if queue.guarantee]
        for queue in self._guarantors:
            add_to(self._guaranteed, queue.guarantee)
        busy = [q for q in self.cluster.queues if q.gang_count and q.spec]
        self.deserved: dict[Queue, dict[str, float]] = {queue: {} for queue in busy}
        for name in self._total.keys() - {PODS}:
            claims = [
                Claim(
                    queue.weight,
                    queue.guarantee.get(name, 0),
                    min(queue.demand.get(name, 0), self.real_capability(queue, name)),
                )
                for queue in busy
            ]
            for queue, share in zip(busy, water_fill(self._total[name], claims), strict=True):
                self.deserved[queue][name] = share

    def real_capability(self, queue: Queue, name: str) -> int:
        """The most that the queue can have once the others' guarantees are set aside."""
        open_to_all = max(0, self._total.get(name, 0) - self._guaranteed.get(name, 0))
        reachable = open_to_all + queue.guarantee.get(name, 0)
        return min(reachable, queue.capability.get(name, reachable))

    def _unpromised(self, asker: Queue, name: str) -> int:
        """What is idle, less the unused guarantees of other queues."""
        left = self._total.get(name, 0) - self.cluster.queues.root.allocated.get(name, 0)
        for queue in self._guarantors:
            if queue is not asker:
                left -= max(0, queue.guarantee.get(name, 0) - queue.allocated.get(name, 0))
        return left

    def queue_rank(self, queue: Queue) -> Rank:
        priority = queue.spec.priority if queue.spec else 0
        return -priority, dominant_share(queue.allocated, self.deserved.get(queue, {}))

    def admits(self, gang: Gang) -> Refusal | bool:
        queue = gang.queue
        for name, needed in gang.spec.min_resources.items():
            left = self.real_capability(queue, name) - queue.committed.get(name, 0)
            if needed > left:
                # Its own capability was checked before, so a larger cluster would help.
                return Refusal(
                    Cause.NODES, "not admitted", queue.scope, name, needed, left, (), True
                )
        return True

    def over_quota(self, gang: Gang, request: Resources, *, borrowing: bool) -> Refusal | None:
        queue = gang.queue
        for name, needed in request.items():
            used = queue.allocated.get(name, 0)
            if borrowing and self._guaranteed.get(name, 0) > queue.guarantee.get(name, 0):
                left = self._unpromised(queue, name)
                if needed > left:
                    detail = "the rest is guaranteed to other queues"
                    return Refusal(Cause.QUOTA, detail, queue.scope, name, needed, left)
            if name != PODS and not (borrowing and self.arguments.lend_idle):
                left = int(self.deserved[queue].get(name, 0) * (1 + _ROUNDING)) - used
                if needed > left:
                    detail = "over the queue's fair share"
                    return Refusal(Cause.SHARE, detail, queue.scope, name, needed, left)
        return None
