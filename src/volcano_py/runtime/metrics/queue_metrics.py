"""Volcano's series per queue and per namespace. Each sample replaces the last one whole, so a
series goes when its object does.
"""

import asyncio
import heapq
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from typing import TypeAlias

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from volcano_py.api.quantity import CPU, MEMORY, PODS, Resources, add_to
from volcano_py.cluster.queues.queue import Queue
from volcano_py.runtime.tasks.base import BackgroundTask
from volcano_py.scheduling.framework.shares import dominant_share
from volcano_py.scheduling.scheduler import Scheduler

_Sample: TypeAlias = tuple[str, tuple[str, ...], float]

_MIN_SECONDS, _MAX_SECONDS = 1, 30
_REST_PER_SECOND_OF_WORK = 200
_MAX_UNKNOWN_RESOURCES = 16

_AMOUNTS = {
    "allocated": "Requests of placed pods",
    "request": "Requests of placed and pending pods",
    "deserved": "The queue's share",
    "inqueue": "Admitted and not yet placed",
    "capacity": "The queue's capability",
    "real_capacity": "The most that the queue can hold, after others' guarantees",
}
_PHASES = ("inqueue", "pending", "running", "unknown", "completed")
_QUEUE, _NAMESPACE = ("queue_name",), ("namespace_name",)
SERIES = {
    **{
        f"queue_{amount}_{unit}": (text, labels)
        for amount, text in _AMOUNTS.items()
        for unit, labels in (
            ("milli_cpu", _QUEUE),
            ("memory_bytes", _QUEUE),
            ("scalar_resources", (*_QUEUE, "resource")),
        )
    },
    **{f"queue_pod_group_{phase}_count": ("PodGroups in this phase", _QUEUE) for phase in _PHASES},
    "queue_share": ("The largest fraction of a deserved resource that is allocated", _QUEUE),
    "queue_weight": ("The queue's weight", _QUEUE),
    "queue_overused": ("1 if the queue holds all that it deserves", _QUEUE),
    "namespace_share": ("The largest fraction of the cluster that it holds", _NAMESPACE),
    "namespace_weight": ("Always 1", _NAMESPACE),
    "namespace_weighted_share": ("The share over the weight", _NAMESPACE),
}


class QueueMetrics(BackgroundTask, Collector):
    name = "queue metrics"
    _samples: tuple[_Sample, ...] = ()
    _rest: float = _MIN_SECONDS

    async def run(self) -> None:
        REGISTRY.register(self)
        try:
            while True:
                await asyncio.sleep(self._rest)
                self.post(self._sample)
        finally:
            REGISTRY.unregister(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(f"volcano_{name}", text, labels=labels)
            for name, (text, labels) in SERIES.items()
        }
        for name, labels, value in self._samples:
            families[name].add_metric(labels, value)
        yield from families.values()

    def _sample(self, scheduler: Scheduler) -> Iterator[None]:
        """This passes over every gang, so a large cluster is sampled less often."""
        began, taken = time.monotonic(), []
        for sample in samples(scheduler):
            if sample:
                taken.append(sample)
            yield
        self._samples = tuple(taken)
        rest = _REST_PER_SECOND_OF_WORK * (time.monotonic() - began)
        self._rest = min(max(rest, _MIN_SECONDS), _MAX_SECONDS)


def samples(scheduler: Scheduler) -> Iterator[_Sample | None]:
    """None stands where one may pause."""
    cluster = scheduler.cluster
    sharing = scheduler.policy.shares
    groups: Counter[tuple[Queue, str]] = Counter()
    held: dict[str, Resources] = {}
    for gang in cluster.gangs:
        add_to(held.setdefault(gang.namespace, {}), gang.allocated)
        if gang.group:
            groups[gang.queue, gang.group.status.phase.lower()] += 1
        yield None
    for queue, placed in cluster.holds.without_seats(q for q in cluster.queues if q.spec).items():
        labels = (queue.name,)
        deserved = sharing.deserved(queue) if sharing else {}
        names = cluster.nodes.total.keys() | queue.capability.keys()
        reach = {name: sharing.ceiling(queue, name) for name in names} if sharing else {}
        totals: list[Mapping[str, float]] = [placed, queue.demand, deserved]
        totals += [queue.inqueue, queue.capability, reach]
        for amount, total in zip(_AMOUNTS, totals, strict=True):
            yield from _by_unit(f"queue_{amount}", queue.name, _bounded(total, names))
        for phase in _PHASES:
            yield f"queue_pod_group_{phase}_count", labels, groups[queue, phase]
        used = {name: placed.get(name, 0) for name in deserved} or placed
        full = all(placed.get(name, 0) >= share for name, share in deserved.items())
        yield "queue_share", labels, dominant_share({n: q for n, q in used.items() if q}, deserved)
        yield "queue_weight", labels, queue.weight
        yield "queue_overused", labels, bool(placed) and full
    for namespace, allocated in held.items():
        share = dominant_share(allocated, cluster.nodes.total)
        for name, value in (("share", share), ("weight", 1), ("weighted_share", share)):
            yield f"namespace_{name}", (namespace,), value


def _bounded(amounts: Mapping[str, float], known: Set[str]) -> Mapping[str, float]:
    """Any pod can make up resource names, and each name would be a series."""
    unknown = heapq.nsmallest(_MAX_UNKNOWN_RESOURCES, amounts.keys() - known - {CPU, MEMORY})
    kept = {CPU, MEMORY, *known, *unknown}
    return {name: amount for name, amount in amounts.items() if name in kept}


def _by_unit(prefix: str, queue: str, amounts: Mapping[str, float]) -> Iterator[_Sample]:
    yield f"{prefix}_milli_cpu", (queue,), amounts.get(CPU, 0)
    yield f"{prefix}_memory_bytes", (queue,), amounts.get(MEMORY, 0)
    for name, amount in amounts.items():
        if name not in (CPU, MEMORY) and math.isfinite(amount):
            yield (
                f"{prefix}_scalar_resources",
                (queue, name),
                amount * (1 if name == PODS else 1000),
            )
