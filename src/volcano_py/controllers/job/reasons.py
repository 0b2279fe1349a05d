"""Why a Job does not go on, and what would end the wait."""

from collections.abc import Iterable, Mapping

from volcano_py.api.base import rfc3339
from volcano_py.api.job import Job, Task
from volcano_py.api.outage import OUT_OF_SERVICE
from volcano_py.controllers.job.minimums import (
    by_task,
    delayed_tasks,
    replicas_of,
    required_of,
    shortage,
)
from volcano_py.controllers.job.observed import JobPod, Observed, Obstacle, Slot, has_slot

_OVERDUE_SECONDS = 30  # A healthy kubelet needs a moment beyond the grace period.


def why_waiting(
    job: Job, seen: Observed, pods: Mapping[Slot, JobPod], now: float
) -> Obstacle | None:
    """For a Job that is Pending or Running. `pods` are the current ones."""
    own = (pod for pod in seen.pods.values() if has_slot(job, pod.slot) and not pod.succeeded)
    if obstacle := seen.obstacle or _stuck_pod(own, now) or _failed_for_good(job, pods):
        return obstacle
    if job.status.state.phase == "Running" and any(p.phase == "Running" for p in pods.values()):
        return None
    return (
        _counts_delayed_pods(job, pods)
        or _namesake(seen, now)
        or _gated(pods)
        or _unschedulable(seen)
        or _idle(job, pods)
    )


def why_stopping(seen: Observed, now: float) -> str:
    """What holds up a restart or a stop for longer than is normal, if anything does."""
    if stuck := _stuck_pod(seen.pods.values(), now):
        return stuck.message
    if seen.group and seen.group.metadata.deletion_timestamp:
        return f"waiting for the finalizers of PodGroup {seen.group.metadata.name}"
    return ""


def next_overdue(seen: Observed, now: float) -> float | None:
    """When the next pod that is being deleted will count as stuck."""
    pods = (*seen.pods.values(), *seen.held_by_namesake.values())
    times = (pod.leaves_by + _OVERDUE_SECONDS for pod in pods if pod.leaves_by)
    return min((time for time in times if time > now), default=None)


def _stuck_pod(pods: Iterable[JobPod], now: float) -> Obstacle | None:
    overdue = now - _OVERDUE_SECONDS
    stuck = [p for p in pods if p.node_down or (p.leaves_by and p.leaves_by <= overdue)]
    if not stuck:
        return None
    pod = min(stuck, key=lambda pod: (not pod.node_down, pod.slot))
    more = f"; {len(stuck) - 1} more of its pods are stuck" if len(stuck) > 1 else ""
    if pod.node_down:
        return Obstacle("NodeDown", pod.node_down + more)
    if not pod.node:
        return Obstacle("PodTerminating", f"waiting for the finalizers of pod {pod.name}{more}")
    return Obstacle(
        "PodTerminating",
        f"waiting for pod {pod.name} on node {pod.node}, which should have been gone at "
        f"{rfc3339(pod.leaves_by or now)}; unless a finalizer keeps the pod, the taint "
        f"{OUT_OF_SERVICE} frees it once the node is shut down{more}",
    )


def _failed_for_good(job: Job, pods: Mapping[Slot, JobPod]) -> Obstacle | None:
    """Failed pods that no policy replaces can keep the others from ever starting."""
    failed = [pod for pod in pods.values() if pod.phase == "Failed"]
    if not failed or job.status.ledger.timers:
        return None
    at_best = replicas_of(job.spec.tasks) - by_task(failed)
    present = by_task(pods.values())
    pending = [pod for pod in pods.values() if pod.phase == "Pending"]
    delayed = delayed_tasks(job.spec, at_best).values()
    if task := next((t for t in delayed if present[t.name] < t.replicas), None):
        effect = f"dependsOn keeps task {task.name} from starting"
    elif pending and shortage(job.spec, at_best) > 0:
        effect = "too few pods are left for the gang's minimum"
    elif task := next((t for t in job.spec.tasks if _lacks_partitions(t, failed, pending)), None):
        failed = [pod for pod in failed if pod.slot.task == task.name]
        effect = f"pending pods wait for a partition of task {task.name} that cannot be whole"
    else:
        return None
    name = job.pod_name(*min(pod.slot for pod in failed))
    return Obstacle(
        "PodsFailed",
        f"pod {name} has failed and no policy replaces it, so {effect}; delete the failed pods, "
        "or restart the Job",
    )


def _lacks_partitions(task: Task, failed: list[JobPod], pending: list[JobPod]) -> bool:
    """Whether a pod waits in a partition with a failed pod, or too few partitions have none."""
    if not (pending and (policy := task.partition_policy)):
        return False
    broken, waiting = (
        {policy.partition_of(pod.slot.number) for pod in pods if pod.slot.task == task.name}
        for pods in (failed, pending)
    )
    return bool(broken & waiting) or policy.total_partitions - len(broken) < policy.min_partitions


def _counts_delayed_pods(job: Job, pods: Mapping[Slot, JobPod]) -> Obstacle | None:
    spec = job.spec
    delayed = delayed_tasks(spec, by_task(p for p in pods.values() if p.ready or p.succeeded))
    at_most = replicas_of(t for t in spec.tasks if t.name not in delayed) | by_task(pods.values())
    if not delayed or shortage(spec, at_most) <= 0:
        return None
    needed = [delayed[name] for name in required_of(spec) - at_most]
    # Below the sum of the tasks' minimums, the scheduler no longer asks for each of them.
    size = min(at_most.total(), spec.task_minimums - 1) if needed else at_most.total()
    if size < 1 or any(t.partition_policy and t.partition_policy.min_partitions for t in needed):
        remedy = "submit it again with a minimum that leaves them out"
    else:
        remedy = f"set minAvailable to {size} or less"
    return Obstacle(
        "PodGroupPending",
        f"the gang of {spec.minimum} counts pods that dependsOn delays, so it cannot "
        f"start; {remedy}",
    )


def _namesake(seen: Observed, now: float) -> Obstacle | None:
    if not seen.held_by_namesake:
        return None
    message = "pods of an earlier Job of this name are not gone yet"
    stuck = _stuck_pod(seen.held_by_namesake.values(), now)
    return Obstacle("FailedCreate", f"{message}: {stuck.message}" if stuck else message)


def _gated(pods: Mapping[Slot, JobPod]) -> Obstacle | None:
    gates = sorted({gate for pod in pods.values() for gate in pod.gates})
    if not gates:
        return None
    return Obstacle("SchedulingGated", f"its pods wait for the scheduling gates {', '.join(gates)}")


def _unschedulable(seen: Observed) -> Obstacle | None:
    for condition in seen.group.status.conditions if seen.group else ():
        if condition.type == "Unschedulable" and condition.status == "True":
            return Obstacle("PodGroupPending", condition.message)
    return None


def _idle(job: Job, pods: Mapping[Slot, JobPod]) -> Obstacle | None:
    """A Job can be Running with no pod that runs, since ended pods count toward its minimum."""
    if job.status.state.phase != "Running":
        return None
    if not job.spec.replicas:
        return Obstacle("NoReplicas", "no task has replicas; scale one up, or delete the Job")
    if pending := [slot for slot, pod in pods.items() if pod.phase == "Pending"]:
        return Obstacle("PodsPending", f"no pod runs, and {job.pod_name(*min(pending))} is pending")
    return None
