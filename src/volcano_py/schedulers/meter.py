"""Times sessions and counts their plans. The core has no clock, so it is measured from outside."""

import time
from collections.abc import Iterator

from volcano_py import metrics
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gang import Gang
from volcano_py.scheduling.actions import ACTIONS, Action
from volcano_py.scheduling.plan import Plan, Steps
from volcano_py.scheduling.session import Session

_REPAIR = "repair"  # It runs before the configured actions.
_UNTIMED_ACTIONS = dict(ACTIONS)


class Meter:
    """There is one in a process, since it puts its stopwatch around each of the actions."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._action = _REPAIR
        self._began = 0.0
        self._assumed = metrics.POD_LATENCY.labels("Assumed")
        for name in (_REPAIR, *ACTIONS):
            metrics.EVICTION_PLANS.labels(name)  # From zero, or rate() would miss the first.
        ACTIONS.update({name: self._timed(name, a) for name, a in _UNTIMED_ACTIONS.items()})

    def session(self, steps: Iterator[None]) -> Iterator[None]:
        self._action, self._began = _REPAIR, time.monotonic()
        yield from steps
        metrics.SESSION_LATENCY.observe(_milliseconds_since(self._began))

    def count(self, plan: Plan) -> None:
        """Call before the session goes on."""
        if plan.evictions:
            metrics.EVICTION_PLANS.labels(self._action).inc()
            if "preempt" in self._action:
                metrics.PREEMPTION_VICTIMS.set(len(plan.evictions))
        gang = self._cluster.gangs.by_key.get(plan.gang)
        if gang is None or not plan.binds:
            return
        now = time.time()
        for bind in plan.binds:
            self._assumed.observe(1000 * max(now - self._cluster.pods[bind.pod].created, 0))
        if gang.started == len(plan.binds) and not ran_before(gang):
            waited = max(now - gang.spec.created, 0)
            metrics.GANG_LATENCY.observe(1000 * waited)
            metrics.QUEUE_WAIT.observe(gang.queue.name, waited)

    def _timed(self, name: str, action: Action) -> Action:
        def run(session: Session) -> Steps[None]:
            if self._action == _REPAIR:
                metrics.OPENING_LATENCY.observe(_milliseconds_since(self._began))
            self._action, began = name, time.monotonic()
            try:
                yield from action.run(session)
            finally:
                metrics.ACTION_LATENCY.labels(name).observe(_milliseconds_since(began))

        return action._replace(run=run)


def ran_before(gang: Gang) -> bool:
    """If so, the time since its creation is not time spent waiting."""
    conditions = gang.group.status.conditions if gang.group else ()
    return any(condition.type == "Scheduled" for condition in conditions)


def _milliseconds_since(began: float) -> float:
    return 1000 * (time.monotonic() - began)
