"""The steps of a JobFlow: whether they can all run, and the Job that each becomes."""

import graphlib
import hashlib
from collections.abc import Iterator

from volcano_py.api.base import VALID_NAME, Json
from volcano_py.api.job import MAX_NAME_LENGTH
from volcano_py.api.jobflow import CREATED_BY_FLOW, CREATED_BY_TEMPLATE, JobFlow, JobTemplate, Step
from volcano_py.controllers.jobflow.patch import patched
from volcano_py.errors import suggest

MAX_STEPS = 1000
"""The records of so many still fit in one object."""
_MAX_LABEL_LENGTH = 63
_NO_DAG = "jobflow Flow is not DAG"  # Volcano's words, which clients look for.


def step_problems(flow: JobFlow) -> Iterator[str]:
    steps = flow.spec.steps
    if len(steps) > MAX_STEPS:
        yield f"a JobFlow may have at most {MAX_STEPS:,} steps; split it"
        return
    for name, step in steps.items():
        if not VALID_NAME.fullmatch(name):
            yield f"no JobTemplate can have the name {name[:MAX_NAME_LENGTH]!r}"
        elif len(job_name := flow.job_name(name)) > MAX_NAME_LENGTH:
            yield f"the Job name {job_name[:320]} must be no more than {MAX_NAME_LENGTH} characters"
        for target in step.depends_on.targets:
            if target not in steps:
                hint = f"{target[:MAX_NAME_LENGTH]!r} is no step; {suggest(target, steps)}"
                yield f"{_NO_DAG}: vertex is not defined: the target {hint}"
    try:
        graphlib.TopologicalSorter({n: s.depends_on.targets for n, s in steps.items()}).prepare()
    except graphlib.CycleError as error:
        yield f"{_NO_DAG}: dependsOn has a cycle: {' -> '.join(reversed(error.args[1]))}"


def build_job(flow: JobFlow, step: Step, template: JobTemplate) -> Json:
    """Only the template's spec is copied, since its labels may mark it as a GitOps tool's own."""
    namespace = flow.metadata.namespace
    origin = {
        CREATED_BY_FLOW: f"{namespace}.{flow.metadata.name}",
        CREATED_BY_TEMPLATE: f"{namespace}.{step.name}",
    }
    metadata = {
        "name": flow.job_name(step.name),
        "labels": {key: _as_label(value) for key, value in origin.items()},
        "annotations": origin,
    }
    return {"metadata": metadata, "spec": patched(template.spec, step.patch.job_spec)}


def _as_label(value: str) -> str:
    """A value that is too long ends in a digest, so that it still selects one flow's Jobs."""
    if len(value) <= _MAX_LABEL_LENGTH:
        return value
    digest = hashlib.sha256(value.encode()).hexdigest()[:10]
    return f"{value[: _MAX_LABEL_LENGTH - len(digest) - 1]}-{digest}"
