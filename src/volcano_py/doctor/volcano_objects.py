"""On a cluster that runs Volcano: the objects that would be refused, or would fare differently."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

from pydantic import ValidationError

from volcano_py.api import keys, vgpu
from volcano_py.api.base import Json, Object
from volcano_py.api.crds import own_kinds
from volcano_py.api.cronjob import CRON_JOB, CronJob
from volcano_py.api.hypernode import HyperNode
from volcano_py.api.job import JOB, Job
from volcano_py.api.jobflow import JOB_FLOW, JOB_TEMPLATE, JobFlow
from volcano_py.api.kinds import Kind
from volcano_py.api.namespace_queue import NAMESPACE_QUEUE
from volcano_py.api.node import NODE, NodeObject
from volcano_py.api.pod import POD
from volcano_py.api.queue import QUEUE
from volcano_py.controllers.cronjob.plan import build_job
from volcano_py.controllers.cronjob.schedule import parse_schedule
from volcano_py.controllers.job.admission import own_problems
from volcano_py.controllers.jobflow.steps import step_problems
from volcano_py.doctor.findings import Finding, Level, about
from volcano_py.doctor.reading import annotations, flag_values, listed, pods_of, title
from volcano_py.doctor.volcano_settings import NO_NODE_AGENT
from volcano_py.errors import UserError, first_problem
from volcano_py.kube.client import Client
from volcano_py.scheduling.framework.volcano_only import HIERARCHICAL_DRF, NUMA, SHARED_GPUS

_COLOCATION = Kind(
    "config.volcano.sh/v1alpha1", "ColocationConfiguration", "colocationconfigurations", Object
)
_ENDED = ("Completed", "Failed", "Terminated", "Succeeded", "Succeed")


class _Difference(NamedTuple):
    kind: Kind[Any]
    affects: Callable[[Json], object]
    message: str
    remedy: str
    level: Level = Level.WARNING


def _asks_for(*resources: str, among: str = "containers") -> Callable[[Json], bool]:
    def asks(pod: Json) -> bool:
        amounts = (c.get("resources", {}).get("limits", {}) for c in pod["spec"].get(among, ()))
        return any(name in limits for limits in amounts for name in resources)

    return asks


def _has_topology_policy(body: Json) -> bool:
    """For a Job, and for a CronJob or a JobTemplate, which hold a Job's spec."""
    spec = body.get("spec", {})
    tasks = spec.get("jobTemplate", body).get("spec", {}).get("tasks", ())
    return any(task.get("topologyPolicy", "none") != "none" for task in tasks)


def _has_zero_device_quota(queue: Json) -> bool:
    capability = queue.get("spec", {}).get("capability") or {}
    return any("deviceclass/" in name and str(most) == "0" for name, most in capability.items())


def _has_mig_cards(node: Json) -> bool:
    cards = vgpu.registered_cards(NodeObject.model_validate(node))
    return any(card.mode == vgpu.MIG_MODE for card in cards)


def _has_renamed_cards(node: Json) -> bool:
    """HAMi's ConfigMap can have its device plugin offer them under other names."""
    offered = node.get("status", {}).get("allocatable", {})
    usual = (vgpu.NUMBER, vgpu.MEMORY, vgpu.CORES)
    return vgpu.REGISTER in annotations(node) and not all(name in offered for name in usual)


_DIFFERENCES = (
    _Difference(
        QUEUE,
        # Volcano's webhook may write a flat hierarchy, such as root/default, on any queue.
        lambda queue: annotations(queue).get("volcano.sh/hierarchy", "").count("/") > 1,
        "hierarchical drf is not supported, so these queues would stand side by side",
        HIERARCHICAL_DRF,
    ),
    _Difference(
        QUEUE,
        lambda queue: queue.get("spec", {}).get("extendClusters"),
        "extendClusters has no effect",
        "send work to other clusters with a tool such as Karmada or MultiKueue",
        Level.NOTE,
    ),
    _Difference(
        QUEUE,
        _has_zero_device_quota,
        "a capability of 0 devices would mean none, where Volcano takes it for no limit",
        "remove that entry from the capability",
        Level.ERROR,
    ),
    _Difference(
        NAMESPACE_QUEUE,
        lambda queue: any("volcano" in name for name in queue["metadata"].get("finalizers", ())),
        "nothing would take Volcano's finalizer off",
        "remove it after the move, and set custom.namespace_queue_enable=true",
    ),
    *(
        _Difference(kind, _has_topology_policy, "topologyPolicy would not affect placement", NUMA)
        for kind in (JOB, CRON_JOB, JOB_TEMPLATE)
    ),
    _Difference(
        CRON_JOB,
        lambda cron_job: "timeZone" not in cron_job["spec"],
        "a schedule with no timeZone would go by UTC, and not by the controller's local time",
        "set timeZone, unless Volcano's controller runs in UTC, as it does by default",
        Level.NOTE,
    ),
    _Difference(
        JOB_FLOW,
        lambda flow: any(step.get("patch") for step in flow.get("spec", {}).get("flows", ())),
        "the patches of steps would be applied, where Volcano ignores them",
        "remove those that are not meant",
    ),
    _Difference(
        POD,
        lambda pod: annotations(pod).get(keys.NUMA_POLICY, "none") != "none",
        f"{keys.NUMA_POLICY} would not affect placement",
        NUMA,
    ),
    _Difference(
        POD,
        _asks_for("volcano.sh/gpu-memory", "volcano.sh/gpu-number"),
        "pods like these would get no card, since Volcano's older GPU sharing is not supported",
        SHARED_GPUS,
        Level.ERROR,
    ),
    _Difference(
        POD,
        _asks_for(vgpu.NUMBER, among="initContainers"),
        f"pods like these would wait, since an init container cannot have {vgpu.NUMBER}",
        "remove it from the init container",
        Level.ERROR,
    ),
    _Difference(
        NODE,
        _has_renamed_cards,
        "HAMi's cards would not be given out, since they lack the usual resource names",
        f"have its ConfigMap name them {vgpu.NUMBER}, -memory and -cores; "
        f"if its device plugin is gone, remove the annotation {vgpu.REGISTER}",
        Level.ERROR,
    ),
    _Difference(
        NODE,
        _has_mig_cards,
        "cards in HAMi's mig mode would not be given out",
        "set them to hami-core, or use partitionable devices; see docs/concepts/vgpu.md",
        Level.ERROR,
    ),
    _Difference(_COLOCATION, bool, "nothing would act on these", NO_NODE_AGENT),
)


async def check_objects(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    names = [name for each in deployments for name in flag_values(each, "scheduler-name")]
    objects = {kind: await listed(client, kind) for kind in (*own_kinds(), NODE, _COLOCATION)}
    objects[POD] = await pods_of(client, ["volcano", *names])
    findings = list(differences(objects))
    count = sum(map(len, objects.values()))
    for finding in findings or [Finding(Level.OK, f"all {count} objects carry over")]:
        yield finding


def differences(objects: dict[Kind[Any], list[Json]]) -> Iterator[Finding]:
    taken: dict[Kind[Any], list[Json]] = {}
    refused: dict[str, list[str]] = {}
    for kind, bodies in objects.items():
        for body in filter(_goes_on, bodies):
            if problem := _problem(kind, body):
                refused.setdefault(problem, []).append(title(kind, body))
            else:
                taken.setdefault(kind, []).append(body)
    for problem, titles in sorted(refused.items()):
        yield from about(
            titles, Level.ERROR, f"would be refused: {problem}", "mend it before the move"
        )
    for kind, affects, message, remedy, level in _DIFFERENCES:
        affected = (title(kind, body) for body in taken.get(kind, ()) if affects(body))
        yield from about(affected, level, message, remedy)


def _goes_on(body: Json) -> bool:
    status = body.get("status") or {}
    state = status.get("state")
    return (state if isinstance(state, dict) else status).get("phase") not in _ENDED


def _problem(kind: Kind[Any], body: Json) -> str | None:
    try:
        read = kind.model.model_validate(body)
    except ValidationError as error:
        return first_problem(error)
    if isinstance(read, CronJob):
        return _cron_job_problem(read)
    if isinstance(read, JobFlow):
        return next(step_problems(read), None)
    if isinstance(read, HyperNode):
        return next(iter(read.spec.problems()), None)
    return next(iter(own_problems(read)), None) if isinstance(read, Job) else None


def _cron_job_problem(cron_job: CronJob) -> str | None:
    """Its template counts too, since no Job of it may exist at the moment."""
    try:
        parse_schedule(cron_job.spec.schedule, cron_job.spec.time_zone)
    except UserError as error:
        return str(error)
    problem = _problem(JOB, build_job(cron_job, time.time()))
    return problem and f"jobTemplate: {problem}"
