"""Ends the gangs that have run for as long as they may."""

import math

from volcano_py.api import keys
from volcano_py.api.attempt import TIME_LIMIT_ACTION
from volcano_py.api.duration import format_duration
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang, TimedOut
from volcano_py.cluster.pods.pod import State
from volcano_py.scheduling.framework.time_limit import gang_time_limit, group_uid, reached_limit
from volcano_py.scheduling.plan import Plan, Steps
from volcano_py.scheduling.session import Session

_RETRY_SECONDS = 30


class TimeLimits:
    """Looks at a running gang when it changes, and sets an alarm for its limit.

    The time counts from the start of the gang's oldest running pod, so a new leader needs no notes.
    Nothing shields a gang from its limit: no priority, `preemptable: false` or disruption budget.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._changed = dict.fromkeys(gang for gang in cluster.gangs if gang.active)
        cluster.gangs.followers[TimeLimits] = self._note

    def _note(self, gang: Gang) -> None:
        if gang.active:
            self._changed[gang] = None
        else:
            self._changed.pop(gang, None)

    def enforce(self, session: Session) -> Steps[None]:
        limited = [gang for gang in self._changed if gang_time_limit(gang) < math.inf]
        self._changed = dict.fromkeys(limited)
        for gang in sorted(limited, key=lambda gang: gang.key):
            del self._changed[gang]
            with session.cluster.faults.catching(gang):
                if gang.ours and (plan := _review(session, gang)):
                    yield plan


def _review(session: Session, gang: Gang) -> Plan | None:
    placed = [p for _, p in sorted(gang.pods.items()) if p.state in (State.BOUND, State.RUNNING)]
    limit = gang_time_limit(gang)
    due = limit + min((pod.started for pod in placed if pod.started), default=math.inf)
    if gang.timed_out and reached_limit(gang) is None:
        gang.timed_out = None
    if placed and gang.timed_out:
        due = gang.timed_out.at + _RETRY_SECONDS  # An eviction has failed, or a bind came late.
    if session.now < due:
        if due < math.inf:
            session.cluster.scheduling_queue.set_alarm(gang, due)
        return None
    gang.timed_out = TimedOut(limit, session.now, group_uid(gang))
    own = limit < gang.queue.max_run_time
    source = f"its annotation {keys.MAX_RUN_TIME}" if own else f"maxRunTime for {gang.queue.scope}"
    message = f"reached its time limit of {format_duration(limit)}, from {source}"
    evictions = tuple(session.evict(pod, TIME_LIMIT_ACTION, message) for pod in placed)
    return Plan(gang.key, evictions=evictions)
