"""The rules of a Job that are beyond CEL: too costly for it, or about the inside of a template."""

import contextlib
import graphlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from volcano_py.api.base import Json
from volcano_py.api.duration import parse_duration
from volcano_py.api.job import (
    MAX_NAME_LENGTH,
    MAX_REPLICAS,
    TOO_MANY_REPLICAS,
    Job,
    JobSpec,
    LifecyclePolicy,
    Task,
)
from volcano_py.api.job_template import pod_spec
from volcano_py.api.keys import MAX_RUN_TIME
from volcano_py.api.quantity import CPU, parse_amount
from volcano_py.api.requests import quota_usage
from volcano_py.errors import suggest


def spec_problems(job: Job) -> Iterator[str]:
    spec = job.spec
    if spec.replicas > MAX_REPLICAS:  # Stored under a laxer schema.
        yield TOO_MANY_REPLICAS
    for name in _repeated(task.name for task in spec.tasks):
        yield f"duplicated task name {name}"
    for path in _repeated(volume.mount_path for volume in spec.volumes):
        yield f"duplicated mountPath {path}"
    yield from _policy_problems(spec.policies)
    yield from _time_limit_problems(job.metadata.annotations)
    for task in spec.tasks:
        yield from (f"task {task.name}: {problem}" for problem in _task_problems(job, task))
    needs = {task.name: task.depends_on.name for task in spec.tasks if task.depends_on}
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        yield f"dependsOn has a cycle: {' -> '.join(reversed(error.args[1]))}"


def update_problems(old: Job, new: Job) -> Iterator[str]:
    before, after = _fixed_part(old.spec), _fixed_part(new.spec)
    fixed = (before | after).keys() - ({"queue", "runningEstimate"} if old.waits else set())
    if changed := sorted(key for key in fixed if before.get(key) != after.get(key)):
        yield (
            f"spec.{changed[0]} cannot change in this way: an update may change only "
            "minAvailable, priorityClassName, the replicas, minAvailable and numbers of partitions "
            "of tasks and, while the Job waits or is suspended, queue and runningEstimate"
        )


def _task_problems(job: Job, task: Task) -> Iterator[str]:
    last_pod = job.pod_name(task.name, max(task.replicas - 1, 0))
    if len(last_pod) > MAX_NAME_LENGTH:
        yield f"the pod name {last_pod} must be no more than {MAX_NAME_LENGTH} characters"
    yield from _policy_problems(task.policies)
    for name in task.depends_on.name if task.depends_on else ():
        if name not in job.spec.tasks_by_name:
            hint = suggest(name, job.spec.tasks_by_name)
            yield f"dependsOn names no task {name[:MAX_NAME_LENGTH]!r}; {hint}"
    try:
        spec = pod_spec(task.template)
        quota_usage(spec)
    except ValueError as error:
        yield f"template: {error}"
        return
    yield from _time_limit_problems((task.template.get("metadata") or {}).get("annotations") or {})
    if task.topology_policy not in ("", "none"):
        for container in (*spec.init_containers, *spec.containers):
            asked = container.resources
            cpu = parse_amount(CPU, (asked.limits | asked.requests).get(CPU, 0)) if asked else 0
            if not cpu or cpu % 1000:
                yield f"topologyPolicy needs whole CPUs, which container {container.name} lacks"


def _time_limit_problems(annotations: Json) -> Iterator[str]:
    try:
        parse_duration(annotations.get(MAX_RUN_TIME, "0"))
    except ValueError as error:
        yield f"the annotation {MAX_RUN_TIME}: {error}"


def _policy_problems(policies: tuple[LifecyclePolicy, ...]) -> Iterator[str]:
    events = [event for policy in policies for event in sorted(policy.all_events)]
    for event in _repeated(events):
        yield f"duplicate event {event} in policies"
    for code in _repeated(policy.exit_code for policy in policies if policy.exit_code):
        yield f"duplicate exitCode {code} in policies"
    if "*" in events and len(set(events)) > 1:
        yield "a policy for * excludes policies for other events"


def _repeated(values: Iterable[Hashable]) -> list[Hashable]:
    return [value for value, times in Counter(values).items() if times > 1]


def _fixed_part(spec: JobSpec) -> Json:
    fixed = spec.model_dump(
        mode="json",
        by_alias=True,
        exclude={
            "min_available": True,
            "derived_min_available": True,
            "priority_class_name": True,
            "tasks": {"__all__": {"replicas", "min_available"}},
        },
    )
    fixed["maxRetry"] = spec.retry_limit
    for task, dumped in zip(spec.tasks, fixed["tasks"], strict=True):
        dumped["maxRetry"] = task.retry_limit
        if partitions := dumped["partitionPolicy"]:
            del partitions["totalPartitions"], partitions["minPartitions"]
    for volume in fixed["volumes"]:
        if volume["volumeClaim"] is not None:
            del volume["volumeClaimName"]
    return {
        key: value if key == "plugins" else _meaning(value, key) for key, value in fixed.items()
    }


def _meaning(value: Any, key: str, parent: str = "") -> Any:
    """Go clients respell what they write back: 10m as 10m0s, 1000m as 1, nothing as {}."""
    if isinstance(value, dict):
        entries = ((name, _meaning(inner, name, key)) for name, inner in value.items())
        return {name: inner for name, inner in entries if inner not in (None, "", {}, [])}
    if isinstance(value, list):
        return [_meaning(inner, key, parent) for inner in value]
    with contextlib.suppress(ValueError):
        if parent in ("requests", "limits", "overhead") or key == "sizeLimit":
            return parse_amount(key, str(value))
        if key in ("timeout", "runningEstimate"):
            return parse_duration(str(value))
    return value
