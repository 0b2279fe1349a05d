"""The gauges of devices and of waiting work, read off the cache on a timer."""

import heapq
import time
from functools import partial
from itertools import chain

from volcano_py import metrics
from volcano_py.api.quantity import is_extended
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.nodes.usable import unusable_free
from volcano_py.runtime.metrics.card_gauges import CardGauges
from volcano_py.runtime.metrics.meter import ran_before
from volcano_py.runtime.tasks.base import BackgroundTask
from volcano_py.scheduling.scheduler import Scheduler

_INTERVAL_SECONDS = 2
_MAX_LISTED_GANGS = 100


class ClusterGauges(BackgroundTask):
    name = "cluster gauges"

    async def run(self) -> None:
        update = partial(_update, CardGauges())
        await self.post_every(_INTERVAL_SECONDS, update)


def _update(cards: CardGauges, scheduler: Scheduler) -> None:
    now = time.time()
    scheduler.cluster.settle(now)
    update_device_gauges(scheduler.cluster.nodes)
    cards.update(scheduler.cluster)
    update_waiting_gauges(scheduler.cluster, now)


def update_device_gauges(nodes: Nodes) -> None:
    gauges = (
        metrics.DEVICES_ALLOCATABLE,
        metrics.DEVICES_ALLOCATED,
        metrics.DEVICES_FRAGMENTED,
        metrics.DEVICES_UNUSABLE,
    )
    unusable = unusable_free(nodes)
    for gauge in gauges:
        gauge.clear()
    for name, index in nodes.resources.items():
        if is_extended(name):
            allocatable, free = nodes.allocatable[index].astype(float), nodes.free[index].clip(0)
            allocatable, free = allocatable - unusable[index], free - unusable[index]
            counts = (allocatable, allocatable - free, free[free < allocatable], unusable[index])
            for gauge, by_node in zip(gauges, counts, strict=True):
                gauge.labels(name).set(by_node.sum(dtype=float))


def update_waiting_gauges(cluster: Cluster, now: float) -> None:
    waiting = cluster.scheduling_queue
    queues = {name for name, queue in cluster.queues.by_name.items() if queue.spec}
    oldest: dict[str, float] = {}
    for gang in chain(waiting.unschedulable, waiting.active):
        name, created = gang.queue.name, gang.spec.created
        fresh = not (gang.started or gang.spec.missing)
        if fresh and name in queues and created < oldest.get(name, now) and not ran_before(gang):
            oldest[name] = created
    metrics.QUEUE_LONGEST_WAIT.clear()
    for name, created in oldest.items():
        metrics.QUEUE_LONGEST_WAIT.labels(name).set(now - created)

    metrics.QUEUE_WAIT.keep_only(queues)

    metrics.UNSCHEDULED_PODS.clear()
    refused = (gang for gang in waiting.unschedulable if gang.pending)
    for gang in heapq.nsmallest(_MAX_LISTED_GANGS, refused, key=lambda gang: gang.spec.created):
        metrics.UNSCHEDULED_PODS.labels(gang.key).set(len(gang.pending))
