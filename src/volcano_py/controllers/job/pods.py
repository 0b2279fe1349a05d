"""The pods of a Job."""

import hashlib
from collections.abc import Sequence

from volcano_py.api import keys
from volcano_py.api.base import Json
from volcano_py.api.job import JOB, Job, JobVolume, Task
from volcano_py.api.job_template import cleaned
from volcano_py.controllers.job.plugins.base import Draft, JobPlugin

_INHERITED_LABELS = (keys.PREEMPTABLE, "volcano.sh/cooldown-time")
_INHERITED_ANNOTATIONS = (*_INHERITED_LABELS, "volcano.sh/revocable-zone")
_DISRUPTION_BUDGETS = ("volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable")


def owned_metadata(job: Job, name: str) -> Json:
    owner = JOB.as_controller(job.metadata.name, job.metadata.uid) | {"blockOwnerDeletion": True}
    return {"name": name, "namespace": job.metadata.namespace, "ownerReferences": [owner]}


def claim_name(job: Job, volume: JobVolume) -> str:
    """A generated name follows from the Job, so a crash cannot lead to a second claim."""
    digest = hashlib.sha256(f"{job.metadata.uid}:{volume.mount_path}".encode()).hexdigest()
    return volume.volume_claim_name or f"{job.metadata.name}-pvc-{digest[:12]}"


def build_pod(job: Job, task: Task, index: int, group: str, plugins: Sequence[JobPlugin]) -> Json:
    template = cleaned(task.template)
    metadata, spec = template.get("metadata", {}), template["spec"]
    identity = {
        keys.JOB_NAME: job.metadata.name,
        keys.TASK_SPEC: task.name,
        keys.TASK_INDEX: str(index),
        keys.JOB_QUEUE: job.spec.queue_name,
    }
    metadata |= owned_metadata(job, job.pod_name(task.name, index))
    metadata["labels"] = metadata.get("labels", {}) | identity | _labels(job, task, index)
    metadata["annotations"] = (
        metadata.get("annotations", {}) | identity | _annotations(job, task, group)
    )
    defaults = {
        "schedulerName": job.spec.scheduler_name or keys.BATCH_SCHEDULER_NAMES[0],
        "priorityClassName": job.spec.priority_class_name,
        "dnsPolicy": "ClusterFirstWithHostNet" if spec.get("hostNetwork") else "",
    }
    spec |= {field: value for field, value in defaults.items() if value and not spec.get(field)}

    draft = Draft(task, index, metadata, spec)
    volume_names: dict[str, str] = {}
    for volume in job.spec.volumes:
        claim = claim_name(job, volume)
        if claim not in volume_names:
            volume_names[claim] = f"volcano-volume-{len(volume_names)}"
            draft.add_volume(volume_names[claim], persistentVolumeClaim={"claimName": claim})
        draft.mount(volume_names[claim], volume.mount_path)
    for plugin in plugins:
        plugin.shape(draft)
    return {"metadata": metadata, "spec": spec}


def _labels(job: Job, task: Task, index: int) -> dict[str, str]:
    labels = {
        key: job.metadata.labels[key] for key in _INHERITED_LABELS if key in job.metadata.labels
    }
    labels[keys.JOB_NAMESPACE] = job.metadata.namespace
    # A label cannot hold the slash of a NamespaceQueue's reference.
    labels[keys.JOB_QUEUE] = job.spec.queue_name.rpartition("/")[2][:63].rstrip(".-")
    if task.partition_policy:
        labels[keys.PARTITION_ID] = str(task.partition_policy.partition_of(index))
    return labels


def _annotations(job: Job, task: Task, group: str) -> dict[str, str]:
    given = job.metadata.annotations
    budget = [key for key in _DISRUPTION_BUDGETS if key in given][:1]
    annotations = {key: given[key] for key in (*_INHERITED_ANNOTATIONS, *budget) if key in given}
    if task.topology_policy:
        annotations[keys.NUMA_POLICY] = task.topology_policy
    return annotations | {
        keys.GROUP_NAME: group,
        keys.JOB_VERSION: str(job.status.version),
        keys.JOB_RETRY_COUNT: str(job.status.retry_count),
        keys.TEMPLATE_UID: f"{job.metadata.name}-{task.name}",
    }
