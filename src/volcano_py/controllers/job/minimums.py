"""What a Job's gang needs before it can start, and which tasks `dependsOn` holds back."""

from collections import Counter
from collections.abc import Iterable, Mapping

from volcano_py.api.base import Json
from volcano_py.api.job import JobSpec, Task
from volcano_py.controllers.job.observed import JobPod


def required_of(spec: JobSpec) -> Counter[str]:
    """By task, the pods without which the scheduler starts none.

    It ignores the tasks' minimums if they add up to more than the Job's, but never minPartitions.
    """
    if spec.minimum >= spec.task_minimums:
        return Counter({task.name: task.minimum for task in spec.tasks})
    return Counter(
        {
            t.name: p.min_partitions * p.partition_size
            for t in spec.tasks
            if (p := t.partition_policy)
        }
    )


def shortage(spec: JobSpec, available: Counter[str]) -> int:
    """How many more pods the gang needs, given so many of each task."""
    return max(spec.minimum - available.total(), (required_of(spec) - available).total())


def min_available_patch(spec: JobSpec) -> Json | None:
    """What to change in the spec, so that clients which read minAvailable get the gang's size."""
    derived = spec.minimum if spec.derives_minimum else 0
    if (spec.min_available, spec.derived_min_available) == (spec.minimum, derived):
        return None
    return {"minAvailable": spec.minimum or None, "derivedMinAvailable": derived or None}


def by_task(pods: Iterable[JobPod]) -> Counter[str]:
    return Counter(pod.slot.task for pod in pods)


def replicas_of(tasks: Iterable[Task]) -> Counter[str]:
    return Counter({task.name: task.replicas for task in tasks})


def delayed_tasks(spec: JobSpec, up: Mapping[str, int]) -> dict[str, Task]:
    """The tasks that get no pods while so many of each task are ready or have succeeded."""
    met = {task.name for task in spec.tasks if up.get(task.name, 0) >= task.minimum}
    return {
        task.name: task
        for task in spec.tasks
        if (needs := task.depends_on) and needs.name and task.replicas
        if (met.isdisjoint(needs.name) if needs.iteration == "any" else set(needs.name) - met)
    }
