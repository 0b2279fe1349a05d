"""The PodGroup of a Job."""

from collections.abc import Callable

from volcano_py.api import keys
from volcano_py.api.base import Json
from volcano_py.api.job import Job, JobSpec, Task
from volcano_py.api.job_template import pod_spec
from volcano_py.api.podgroup import PodGroup, PodGroupSpec
from volcano_py.api.quantity import Resources, add_to, format_resources
from volcano_py.api.requests import quota_usage
from volcano_py.controllers.job.pods import owned_metadata

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def group_name(job: Job) -> str:
    return f"{job.metadata.name}-{job.metadata.uid}"


def build_group(job: Job, priority_of: Callable[[str], int]) -> Json:
    """`priority_of` gives the value of a priority class."""
    spec = job.spec
    annotations = {k: v for k, v in job.metadata.annotations.items() if k != _LAST_APPLIED}
    if spec.running_estimate:
        annotations[keys.RUNNING_ESTIMATE] = spec.running_estimate
    group = {
        "minMember": spec.minimum,
        "minTaskMember": {task.name: task.minimum for task in spec.tasks},
        "minResources": format_resources(_min_resources(spec, priority_of)),
        "queue": spec.queue_name,
        "priorityClassName": spec.priority_class_name,
        "networkTopology": spec.network_topology and spec.network_topology.wire(),
        "subGroupPolicy": [_sub_group(task) for task in spec.tasks if task.partition_policy],
    }
    metadata = owned_metadata(job, group_name(job))
    return {
        "metadata": metadata | {"labels": job.metadata.labels, "annotations": annotations},
        "spec": {field: value for field, value in group.items() if value or value == 0},
        "status": {"phase": "Pending"},
    }


def group_patch(wanted: Json, actual: PodGroup) -> list[Json]:
    """The JSON patch that brings an edit of the Job to its PodGroup.

    A group that has started keeps its queue and its estimate, until the Job makes a new one.
    """
    started = actual.status.phase in ("Running", "Unknown")
    spec = wanted["spec"] | ({"queue": actual.spec.queue} if started else {})
    patch: list[Json] = []
    if PodGroupSpec(**spec).model_dump() != actual.spec.model_dump():
        patch.append({"op": "add", "path": "/spec", "value": spec})
    annotations = actual.metadata.annotations
    estimate = wanted["metadata"]["annotations"].get(keys.RUNNING_ESTIMATE)
    if estimate and not started and annotations.get(keys.RUNNING_ESTIMATE) != estimate:
        value = annotations | {keys.RUNNING_ESTIMATE: estimate}
        patch.append({"op": "add", "path": "/metadata/annotations", "value": value})
    return patch


def _min_resources(spec: JobSpec, priority_of: Callable[[str], int]) -> Resources:
    """The usage of the gang's minimum: by priority, task minimums first and then spare replicas."""
    tasks = [(task, pod_spec(task.template)) for task in spec.tasks]
    tasks.sort(key=lambda t: -priority_of(t[1].priority_class_name or spec.priority_class_name))
    if spec.minimum < spec.task_minimums:
        batches = [(task.replicas, pod) for task, pod in tasks]
    else:
        batches = [(task.minimum, pod) for task, pod in tasks]
        batches += [(task.replicas - task.minimum, pod) for task, pod in tasks]
    total: Resources = {}
    left = spec.minimum
    for size, pod in batches:
        if count := min(size, left):
            add_to(total, quota_usage(pod), count)
            left -= count
    return total


def _sub_group(task: Task) -> Json:
    assert task.partition_policy
    partitions = task.partition_policy
    policy = {
        "name": task.name,
        "subGroupSize": partitions.partition_size,
        "minSubGroups": partitions.min_partitions,
        "labelSelector": {"matchLabels": {keys.TASK_SPEC: task.name}},
        "matchLabelKeys": [keys.PARTITION_ID],
    }
    if partitions.network_topology:
        policy["networkTopology"] = partitions.network_topology.wire()
    return policy
