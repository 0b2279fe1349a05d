"""Reads from a bound pod's status that it is not doing its work, since when, and why."""

from typing import NamedTuple

from volcano_py.api.base import read_time, rfc3339
from volcano_py.api.pod import ContainerStatus, PodCondition, PodStatus

_CRASH_LOOP = "CrashLoopBackOff"
_ORDINARY_WAITS = ("", "ContainerCreating", "PodInitializing")
# A kubelet's first report sets the start time and Ready=False, a moment apart at most.
_FIRST_REPORT_SECONDS = 5


class Stall(NamedTuple):
    """Since when a bound pod has not been doing its work, and why."""

    since: float
    error: str = ""
    """Such as ImagePullBackOff. Empty if the pod may only be slow to start."""
    crashing: bool = False

    def describe(self, pod: str, node: str) -> str:
        said = f"pod {pod} on node {node} has not been ready since {rfc3339(self.since)}"
        return f"{said} ({self.error})" if self.error else said


def stall_of(status: PodStatus) -> Stall | None:
    """A pod is stalled if it has yet to start, has never been ready, or keeps crashing.

    One that was ready and now fails its readiness probe is not: it may hold days of work.
    """
    ready = status.condition("Ready")
    if ready and ready.status == "True":
        return None
    containers = (*status.init_container_statuses, *status.container_statuses)
    unready = [each for each in containers if not each.ready and not _has_exited_for_good(each)]
    error = next(filter(None, map(_error, unready)), "")
    started = status.start_time.timestamp() if status.start_time else None
    if status.phase == "Pending":
        since = started or _changed_at(status.condition("PodScheduled"), "True")
        return Stall(since, error) if since else None
    if not unready or (since := _changed_at(ready, "False")) is None:
        return None
    if any(each.restart_count or _error(each) == _CRASH_LOOP for each in unready):
        return Stall(since, error or "a container has restarted", crashing=True)
    never_ready = started is not None and since <= started + _FIRST_REPORT_SECONDS
    return Stall(since, error) if never_ready else None


def _has_exited_for_good(container: ContainerStatus) -> bool:
    """A helper container that has ended keeps its pod unready, while the others work on."""
    ended = container.state.terminated if container.state else None
    return ended is not None and not (ended.exit_code and container.restart_count)


def _error(container: ContainerStatus) -> str:
    waiting = container.state.waiting if container.state else None
    return waiting.reason if waiting and waiting.reason not in _ORDINARY_WAITS else ""


def _changed_at(condition: PodCondition | None, status: str) -> float | None:
    if condition is None or condition.status != status:
        return None
    return read_time(condition.last_transition_time)
