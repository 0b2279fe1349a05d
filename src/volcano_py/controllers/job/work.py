"""What a Job's stored status calls for: the pods to create and delete, and the objects to keep."""

from collections.abc import Mapping
from typing import NamedTuple

from volcano_py.api.job import Job
from volcano_py.api.job_status import ACTIVE
from volcano_py.controllers.job.minimums import by_task, delayed_tasks, required_of, shortage
from volcano_py.controllers.job.observed import (
    JobPod,
    Observed,
    Slot,
    current_pods,
    has_slot,
    recorded_slots,
)
from volcano_py.controllers.job.plugins import plugin_names
from volcano_py.controllers.job.pods import claim_name

PLUGIN_PREFIX = "plugin-"


def holds_resources(job: Job) -> bool:
    """Whether the PodGroup and the plugins' objects should exist."""
    return job.status.state.phase in ACTIVE or job.status.ledger.restarting is not None


def out_of_retries(job: Job) -> bool:
    return job.status.retries_spent >= job.spec.retry_limit


def controlled_resources(job: Job, seen: Observed) -> dict[str, str]:
    """Plugins are listed before their objects are made and until those are gone, so none leaks."""
    names = [claim_name(job, volume) for volume in job.spec.volumes]
    claims = {f"volume-pvc-{name}": name for name in names}
    if holds_resources(job):
        return claims | {f"{PLUGIN_PREFIX}{name}": name for name in plugin_names(job)}
    return claims if seen.plugin_objects_removed else job.status.controlled_resources


def doomed_pods(job: Job, seen: Observed) -> list[JobPod]:
    """Ended pods outlive a Job that stops, for their logs."""
    phase, scope = job.status.state.phase, job.status.ledger.restarting
    standing = [pod for pod in seen.pods.values() if not pod.terminating]
    if phase in ACTIVE:
        current = current_pods(job, seen)
        # A lost pod that the scheduler has left standing asked to outlast its node's outage.
        unwanted = (
            p for p in standing if not (p.lost and not p.disrupted and has_slot(job, p.slot))
        )
        withdrawn = withdrawn_pods(job, seen, current)
        return [pod for pod in unwanted if pod.slot not in current or pod.slot in withdrawn]
    if phase == "Restarting" and not out_of_retries(job):
        return [pod for pod in standing if scope is None or scope.covers(*pod.slot)]
    return [pod for pod in standing if not pod.ended]


def must_yield_quota(job: Job, seen: Observed, pods: Mapping[Slot, JobPod]) -> bool:
    """Whether a ResourceQuota has stopped the Job short of its minimum, with no pod running."""
    if not seen.over_quota or any(pod.phase == "Running" for pod in pods.values()):
        return False
    return shortage(job.spec, by_task(p for p in pods.values() if p.phase != "Failed")) > 0


def withdrawn_pods(job: Job, seen: Observed, pods: Mapping[Slot, JobPod]) -> set[Slot]:
    """The pods that are given back, since they cannot start and hold quota that others need."""
    if not must_yield_quota(job, seen, pods):
        return set()
    return {slot for slot, pod in pods.items() if pod.phase == "Pending"}


class Vacancies(NamedTuple):
    minimum: list[Slot]
    """What the gang lacks in order to start."""
    surplus: list[Slot]


def vacancies(job: Job, seen: Observed) -> Vacancies:
    """The slots to fill now. The minimum goes first, so that no surplus pod takes its quota."""
    if job.status.state.phase not in ACTIVE or not seen.group:
        return Vacancies([], [])
    if seen.group.status.phase == "Pending":
        return Vacancies([], [])
    pods = current_pods(job, seen)
    # A recorded slot without a pod is an eviction that a policy has yet to answer.
    taken = {*seen.pods, *pods, *seen.held_by_namesake, *recorded_slots(job)}
    delayed = delayed_tasks(job.spec, by_task(p for p in pods.values() if p.ready or p.succeeded))
    present = by_task(pod for pod in pods.values() if pod.phase != "Failed")
    lacking = required_of(job.spec) - present
    required: list[Slot] = []
    spare: list[Slot] = []
    for task in job.spec.tasks:
        if task.name not in delayed:
            slots = (Slot(task.name, number) for number in range(task.replicas))
            vacant = [slot for slot in slots if slot not in taken]
            required += vacant[: lacking[task.name]]
            spare += vacant[lacking[task.name] :]
    more = max(job.spec.minimum - present.total() - len(required), 0)
    return Vacancies(required + spare[:more], spare[more:])
