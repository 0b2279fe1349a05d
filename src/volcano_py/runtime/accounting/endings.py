"""Reads from a pod when it took its room, when it gave that back, and why."""

import contextlib
from datetime import datetime
from typing import NamedTuple

from volcano_py.api.attempt import EVICTED_BY, TIME_LIMIT_ACTION, EndReason
from volcano_py.api.outage import NODE_LOST
from volcano_py.api.pod import PodCondition, PodObject

_BY_ACTION = {
    "shuffle": EndReason.MOVED,
    "maintenance": EndReason.DRAINED,
    "release": EndReason.RELEASED,
    "unready": EndReason.RELEASED,
    TIME_LIMIT_ACTION: EndReason.TIME_LIMIT,
}
_BY_DISRUPTION = {
    "EvictionByEvictionAPI": EndReason.DRAINED,
    "DeletionByTaintManager": EndReason.NODE_LOST,
    "DeletionByPodGC": EndReason.NODE_LOST,
    NODE_LOST: EndReason.NODE_LOST,
}
_ORDINARY = (EndReason.COMPLETED, EndReason.DELETED)


class Ending(NamedTuple):
    reason: EndReason
    message: str = ""
    action: str = ""
    preemptor: str = ""

    @property
    def ordinary(self) -> bool:
        return self.reason in _ORDINARY

    @property
    def loses_work(self) -> bool:
        """Whether the cluster took the work away. A crash or a time limit is the job's own."""
        return not self.ordinary and self.reason not in (EndReason.FAILED, EndReason.TIME_LIMIT)


DELETED = Ending(EndReason.DELETED, "its pods were deleted")


def disruption_of(pod: PodObject) -> Ending | None:
    """Why the pod is being taken away. It may not have begun to leave yet."""
    where = f"pod {pod.metadata.name} on node {pod.spec.node_name}"
    if (down := pod.status.node_down) and pod.status.lost:
        return Ending(EndReason.NODE_LOST, down.message)
    target = pod.status.condition("DisruptionTarget")
    if target is None or target.status != "True":
        return None
    if reason := _BY_DISRUPTION.get(target.reason):
        return Ending(reason, f"{where}: {target.message or target.reason}")
    if by := pod.status.condition(EVICTED_BY):
        reason = _BY_ACTION.get(by.reason, EndReason.EVICTED)
        return Ending(reason, target.message, by.reason, by.message)
    return Ending(EndReason.EVICTED, f"{where}: {target.message or target.reason}")


def outcome_of(pod: PodObject) -> Ending:
    """Of a pod that has ended by itself."""
    status = pod.status
    if status.phase == "Succeeded":
        return Ending(EndReason.COMPLETED)
    ends = (c.state and c.state.terminated for c in status.container_statuses)
    code = next((end.exit_code for end in ends if end and end.exit_code), None)
    why = status.message or status.reason or (f"exit code {code}" if code else "it failed")
    reason = EndReason.EVICTED if status.reason == "Evicted" else EndReason.FAILED
    return Ending(reason, f"pod {pod.metadata.name} on node {pod.spec.node_name}: {why}")


def bound_at(pod: PodObject, now: int) -> int:
    """By the pod's own record, so that every replica comes to the same answer."""
    started = pod.status.start_time
    known = _time_of(pod.status.condition("PodScheduled")) or (started and started.timestamp())
    return min(int(known or now), now)


def finished_at(pod: PodObject) -> int | None:
    """When its last container ended, or its node was given up, if the pod says."""
    status = pod.status
    containers = (*status.init_container_statuses, *status.container_statuses)
    ends = (c.state and c.state.terminated and c.state.terminated.finished_at for c in containers)
    times = [end.timestamp() for end in ends if end]
    known = _time_of(status.node_down) if status.lost else max(times, default=None)
    return int(known) if known else None


def _time_of(condition: PodCondition | None) -> float | None:
    if condition and condition.status == "True" and condition.last_transition_time:
        with contextlib.suppress(ValueError, OverflowError):
            return datetime.fromisoformat(condition.last_transition_time).timestamp()
    return None
