"""What a Job's stored status calls for: the pods to create and delete, and the objects to keep."""

from collections import Counter
from collections.abc import Iterator

from volcano_py.api.job import Job
from volcano_py.api.job_status import ACTIVE
from volcano_py.controllers.job.observed import (
    Member,
    Observed,
    Slot,
    current_pods,
    recorded_slots,
)
from volcano_py.controllers.job.plugins import plugin_names
from volcano_py.controllers.job.pods import claim_name

PLUGIN_PREFIX = "plugin-"


def holds_resources(job: Job) -> bool:
    """Whether the PodGroup and the plugins' objects should exist."""
    return job.status.state.phase in ACTIVE or job.status.ledger.restarting is not None


def out_of_retries(job: Job) -> bool:
    return job.status.retry_count >= job.spec.retry_limit


def controlled_resources(job: Job, seen: Observed) -> dict[str, str]:
    """Plugins are listed before their objects are made and until those are gone, so none leaks."""
    names = [claim_name(job, volume) for volume in job.spec.volumes]
    claims = {f"volume-pvc-{name}": name for name in names}
    if holds_resources(job):
        return claims | {f"{PLUGIN_PREFIX}{name}": name for name in plugin_names(job)}
    return claims if seen.plugin_objects_removed else job.status.controlled_resources


def doomed_pods(job: Job, seen: Observed) -> list[Member]:
    """Ended pods outlive a Job that stops, for their logs."""
    phase, scope = job.status.state.phase, job.status.ledger.restarting
    standing = [pod for pod in seen.pods.values() if not pod.terminating]
    if phase in ACTIVE:
        current = current_pods(job, seen)
        return [pod for pod in standing if pod.slot not in current]
    if phase == "Restarting" and not out_of_retries(job):
        return [pod for pod in standing if scope is None or scope.covers(*pod.slot)]
    return [pod for pod in standing if not pod.ended]


def vacant_slots(job: Job, seen: Observed) -> Iterator[Slot]:
    """The slots to fill now."""
    if job.status.state.phase not in ACTIVE or not seen.group:
        return
    if seen.group.status.phase == "Pending":
        return
    # A recorded slot without a pod is an eviction that a policy has yet to answer.
    taken = seen.pods.keys() | seen.held_by_namesake | recorded_slots(job)
    pods = current_pods(job, seen).values()
    up = Counter(pod.slot.task for pod in pods if pod.ready or pod.phase == "Succeeded")
    tasks = job.spec.tasks_by_name
    for task in job.spec.tasks:
        if (needs := task.depends_on) and needs.name:
            met = [name in tasks and up[name] >= tasks[name].minimum for name in needs.name]
            if not (any(met) if needs.iteration == "any" else all(met)):
                continue
        slots = (Slot(task.name, number) for number in range(task.replicas))
        yield from (slot for slot in slots if slot not in taken)
