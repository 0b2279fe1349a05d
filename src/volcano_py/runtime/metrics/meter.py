"""Times sessions and counts their plans. The core has no clock, so it is measured from outside."""

import time
from collections.abc import Iterator

from volcano_py import metrics
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.scheduling.actions import ACTIONS
from volcano_py.scheduling.plan import Plan, Steps

_EVICTORS = (
    "release",
    "unready",
    "reservation",
    *(name for name, a in ACTIONS.items() if a.evicts),
)


class Meter:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._opening_since: float | None = None
        self._assumed = metrics.POD_LATENCY.labels("Assumed")
        for name in _EVICTORS:
            metrics.EVICTION_PLANS.labels(name)  # From zero, or rate() would miss the first.

    def session(self, steps: Iterator[None]) -> Iterator[None]:
        began = self._opening_since = time.monotonic()
        yield from steps
        metrics.SESSION_LATENCY.observe(_milliseconds_since(began))

    def action(self, name: str, steps: Steps[None]) -> Steps[None]:
        if self._opening_since is not None:
            metrics.OPENING_LATENCY.observe(_milliseconds_since(self._opening_since))
        self._opening_since, began = None, time.monotonic()
        try:
            yield from steps
        finally:
            metrics.ACTION_LATENCY.labels(name).observe(_milliseconds_since(began))

    def count(self, plan: Plan) -> None:
        """Call before the session goes on."""
        if plan.evictions:
            action = plan.evictions[0].action
            metrics.EVICTION_PLANS.labels(action).inc()
            if "preempt" in action:
                metrics.PREEMPTION_VICTIMS.set(len(plan.evictions))
        gang = self._cluster.gangs.by_key.get(plan.gang)
        if gang is None or not plan.binds:
            return
        now = time.time()
        for bind in plan.binds:
            self._assumed.observe(1000 * max(now - self._cluster.pods[bind.pod].created, 0))
        if gang.queue.spec and gang.started == len(plan.binds) and not ran_before(gang):
            waited = max(now - gang.spec.created, 0)
            metrics.GANG_LATENCY.observe(1000 * waited)
            metrics.QUEUE_WAIT.observe(gang.queue.name, waited)


def ran_before(gang: Gang) -> bool:
    """If so, the time since its creation is not time spent waiting."""
    conditions = gang.group.status.conditions if gang.group else ()
    return any(condition.type == "Scheduled" for condition in conditions)


def _milliseconds_since(began: float) -> float:
    return 1000 * (time.monotonic() - began)
