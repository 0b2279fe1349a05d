"""Releases a gang that is bound but does not become ready, as after a failed image pull.

Its healthy members would otherwise wait for the stalled one for ever, on GPUs that others need.
"""

import math
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from volcano_py.api.quantity import excess
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod, State, integer
from volcano_py.cluster.pods.stall import Stall
from volcano_py.scheduling.plan import Plan, Steps
from volcano_py.scheduling.session import Session

GANG_READY_SECONDS = "volcano.sh/gang-ready-seconds"
"""An annotation that gives one gang its own timeout."""

# After this long without a crash, a kubelet too takes a container's crash loop to be over.
_STEADY_SECONDS = 600
_RECHECK_SECONDS = 60


class _CrashLoop(NamedTuple):
    """A crashing pod is ready for a moment at each restart, which must not reset its clock."""

    since: float
    ready_since: float = math.inf


def ready_timeout(session: Session, gang: Gang) -> float:
    """In seconds. 0 means that the gang is never released for this."""
    own = integer(gang.spec.annotations.get(GANG_READY_SECONDS), -1)
    return own if own >= 0 else float(session.arguments["allocate"].gang_ready_seconds)


def shield(session: Session, gang: Gang) -> str | None:
    """Say what forbids the gang's release."""
    pods, policy = gang.active_pods(), session.policy
    if not all(pod.member and pod.member.controller for pod in pods):
        return "no controller would create its pods again"
    if any(policy.vetoes(gang, pod) for pod in pods):
        return "a plugin protects its pods"
    return None if policy.may_disrupt(pods) else "a disruption budget protects its pods"


class UnreadyGangs:
    """Follows changes, so that a session looks only at gangs that changed or are due."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._review_at: dict[Gang, float] = {}
        self._crash_loops: dict[Gang, dict[str, _CrashLoop]] = {}
        """By pod UID within each gang."""
        cluster.gangs.followers[UnreadyGangs] = self._note

    def review_all(self) -> None:
        """Call when the timeout may have changed."""
        for gang in self._cluster.gangs:
            self._note(gang)

    def _note(self, gang: Gang) -> None:
        if gang.active:
            self._review_at[gang] = 0
        else:
            self._review_at.pop(gang, None)
            self._crash_loops.pop(gang, None)

    def release(self, session: Session) -> Steps[None]:
        due = [gang for gang, time in self._review_at.items() if time <= session.now]
        for gang in sorted(due, key=lambda gang: gang.key):
            del self._review_at[gang]
            timeout = ready_timeout(session, gang)
            with self._cluster.faults.catching(gang):
                if timeout and gang.ours and (plan := self._review(session, gang, timeout)):
                    yield plan

    def _review(self, session: Session, gang: Gang, timeout: float) -> Plan | None:
        now = session.now
        stalls = self._stalls(gang, now, min(timeout, _STEADY_SECONDS))
        overdue = {pod: stall for pod, stall in stalls.items() if stall.since + timeout <= now}
        if not _cannot_work_without(gang, overdue):
            if coming := [s.since + timeout for pod, s in stalls.items() if pod not in overdue]:
                self._review_at[gang] = min(coming)
            return None
        if gang.counts[State.BINDING] or shield(session, gang):
            self._review_at[gang] = now + _RECHECK_SECONDS
            return None
        culprit = min(overdue, key=lambda pod: (not overdue[pod].error, pod.key))
        why = overdue[culprit].describe(culprit.name, culprit.node)
        session.retries.schedule(gang, why, now)
        message = f"its gang was not ready within {timeout:g} s and was released: {why}"
        pods = gang.active_pods()
        return Plan(gang.key, evictions=tuple(session.evict(p, "unready", message) for p in pods))

    def _stalls(self, gang: Gang, now: float, steady_seconds: float) -> dict[Pod, Stall]:
        """The stalled pods. One that keeps crashing counts from the first crash of its loop."""
        known, loops, stalls = self._crash_loops.pop(gang, {}), {}, {}
        for pod in gang.active_pods():
            stall, loop = pod.stall, known.get(pod.uid)
            if stall and stall.crashing:
                if loop and stall.since < loop.ready_since + steady_seconds:
                    stall = stall._replace(since=loop.since)
                loops[pod.uid] = _CrashLoop(stall.since)
            elif loop:
                loops[pod.uid] = loop._replace(ready_since=min(loop.ready_since, now))
            if stall and not pod.node_down:  # The rules for lost nodes decide about those.
                stalls[pod] = stall
        if loops:
            self._crash_loops[gang] = loops
        return stalls


def _cannot_work_without(gang: Gang, pods: Collection[Pod]) -> bool:
    if not pods:
        return False
    minimum = min(gang.met_minimum or gang.spec.min_member, gang.spec.min_member)
    if len(pods) == gang.active or gang.started - len(pods) < minimum:
        return True
    stalled_roles = Counter(pod.role for pod in pods)
    short_roles = excess(gang.spec.min_by_role, excess(gang.started_by_role, stalled_roles))
    return not short_roles.keys().isdisjoint(stalled_roles)
