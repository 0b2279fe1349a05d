"""Writes the part of a queue's status that only the scheduler knows.

Only it sees pods that have no PodGroup, and only it knows which fields its config gives an effect.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from volcano_py.api.kinds import Change
from volcano_py.api.namespace_queue import FEATURE_GATE, NAMESPACE_QUEUE
from volcano_py.api.quantity import Resources, format_resources, parse_resources
from volcano_py.api.queue import QUEUE, IgnoredField, QueueStatus
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.queue import Queue
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.scheduling.framework.action_names import RECLAIM_ACTIONS
from volcano_py.scheduling.framework.queue_fields import ignored_fields
from volcano_py.scheduling.scheduler import Scheduler

_SECONDS = 1


class Facts(NamedTuple):
    allocated: Resources
    running_gangs: int
    waiting_gangs: int
    ignored: tuple[IgnoredField, ...]

    @classmethod
    def of(cls, status: QueueStatus) -> "Facts":
        counts = status.running_gangs or 0, status.waiting_gangs or 0
        return cls(parse_resources(status.allocated), *counts, status.ignored)


class QueueFacts:
    """Follows the gangs that change, so that reading it costs only the number of queues."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._counted: dict[Gang, tuple[Queue, bool, bool]] = {}
        self._gangs: Counter[tuple[Queue, bool, bool]] = Counter()
        """By queue, by whether they run, and by whether they wait."""
        self._ignored: dict[Queue, tuple[IgnoredField, ...]] = {}
        self._ignored_under: object = None
        cluster.gangs.followers[QueueFacts] = self._note
        for gang in cluster.gangs:
            self._note(gang)

    def _note(self, gang: Gang) -> None:
        if old := self._counted.pop(gang, None):
            self._gangs[old] -= 1
        if gang.active or gang.waits:
            new = self._counted[gang] = gang.queue, gang.active > 0, gang.waits
            self._gangs[new] += 1

    def read(self, scheduler: Scheduler) -> Iterator[tuple[Queue, Facts]]:
        """For each queue that this scheduler speaks for. The cache must be settled."""
        cluster, policy = self._cluster, scheduler.policy
        self._gangs, running, waiting = +self._gangs, Counter[Queue](), Counter[Queue]()
        for (queue, runs, waits), count in self._gangs.items():
            running.update(dict.fromkeys(queue.lineage if runs else (), count))
            waiting.update(dict.fromkeys(queue.lineage if waits else (), count))
        if self._ignored_under != (
            setting := (policy, cluster.queues.revision, cluster.nodes.edits)
        ):
            self._ignored_under, self._ignored = setting, {}
        reclaims = any(name in RECLAIM_ACTIONS for name in scheduler.config.actions)
        ownership = cluster.ownership
        queues = filter(ownership.serves, cluster.queues) if ownership.speaks_for_all else ()
        for queue, placed in cluster.holds.without_seats(queues).items():
            if queue not in self._ignored:
                self._ignored[queue] = (*ignored_fields(cluster, policy, queue, reclaims=reclaims),)
            yield queue, Facts(placed, running[queue], waiting[queue], self._ignored[queue])


class QueueAllocation(BackgroundTask):
    name = "queue allocation"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._facts: QueueFacts | None = None
        self._stored: dict[str, tuple[InvolvedObject, Facts]] = {}
        self._sent: dict[str, Facts] = {}
        """Since the last watch event, so that a refused write is not made again and again."""
        context.watches.subscribe(QUEUE, self._observe)
        if FEATURE_GATE in context.feature_gates:
            context.watches.subscribe(NAMESPACE_QUEUE, self._observe)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS)
            self.post(self._publish)

    def _observe(self, change: Change[Any]) -> None:
        self._stored.pop(change.key, None)
        self._sent.pop(change.key, None)
        if seen := change.object:
            subject = InvolvedObject(change.kind, change.key, seen.metadata.uid)
            self._stored[change.key] = subject, Facts.of(seen.status)

    def _publish(self, scheduler: Scheduler) -> None:
        scheduler.cluster.settle(time.time())
        self._facts = self._facts or QueueFacts(scheduler.cluster)
        for queue, facts in self._facts.read(scheduler):
            if queue.name in self._stored:
                subject, stored = self._stored[queue.name]
                if facts != (last := self._sent.get(queue.name, stored)):
                    self._write(subject, facts, stored.allocated | last.allocated)
                if news := [each for each in facts.ignored if each not in last.ignored]:
                    message = "; ".join(map(str, news))
                    self.context.events.warning(subject, "IneffectiveField", message)

    def _write(self, subject: InvolvedObject, facts: Facts, earlier: Resources) -> None:
        self._sent[subject.key] = facts
        status = {
            "allocated": dict.fromkeys(earlier) | format_resources(facts.allocated),
            "runningGangs": facts.running_gangs,
            "waitingGangs": facts.waiting_gangs,
            "ignored": [each.wire() for each in facts.ignored] or None,
        }
        path = subject.kind.path_of(subject.key, "status")
        patch = partial(self.context.client.patch, path, {"status": status})
        self.context.writer.status.submit(path, patch)
