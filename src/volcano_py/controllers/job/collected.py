"""Tells the scheduler of a Job's collected pods: those that succeeded and were then deleted.

The scheduler keeps its own record, but misses a pod that does both while no scheduler runs. The
Job's last pods would then wait for members that never come.
"""

from itertools import groupby

from volcano_py.api import keys
from volcano_py.api.base import Json
from volcano_py.api.job import Job
from volcano_py.api.podgroup import SUCCEEDED_PODS, PodGroup, SucceededPods
from volcano_py.controllers.job.observed import Observed, Slot, deleted_successes

_MAX_PODS = 512
"""So many names fit into an annotation, even if each is in a partition of its own."""


def collected_patch(job: Job, seen: Observed, group: PodGroup) -> Json | None:
    """The merge patch for the group's annotation, if that is out of date and could matter."""
    written = group.metadata.annotations.get(keys.COLLECTED)
    if not (written or any(pod.phase == "Pending" for pod in seen.pods.values())):
        return None
    slots = sorted(deleted_successes(job, seen))[:_MAX_PODS]
    record = tuple(
        SucceededPods(
            role=task,
            labels={keys.TASK_SPEC: task, keys.PARTITION_ID: partition} if partition else {},
            names=tuple(job.pod_name(*slot) for slot in alike),
        )
        for (task, partition), alike in groupby(slots, lambda s: (s.task, _partition(job, s)))
    )
    wanted = SUCCEEDED_PODS.dump_json(record).decode() if record else None
    return None if wanted == written else {"metadata": {"annotations": {keys.COLLECTED: wanted}}}


def _partition(job: Job, slot: Slot) -> str:
    task = job.spec.tasks_by_name.get(slot.task)
    policy = task and task.partition_policy
    return str(policy.partition_of(slot.number)) if policy else ""
