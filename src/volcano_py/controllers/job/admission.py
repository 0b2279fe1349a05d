"""Whether a Job can be run. The webhook asks first, and the controller asks again."""

import asyncio
import json
import logging
from collections.abc import Sequence
from http import HTTPStatus
from itertools import accumulate, islice

from volcano_py.api.base import Json
from volcano_py.api.job import JOB, Job, Task
from volcano_py.api.job_rules import spec_problems, update_problems
from volcano_py.api.unwatched import POD_TEMPLATE
from volcano_py.controllers.base import Validator
from volcano_py.controllers.job.group import group_name
from volcano_py.controllers.job.plugins import load_plugins, skipped_arguments
from volcano_py.controllers.job.pods import build_pod
from volcano_py.controllers.queue.admission import QueueRules
from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.context import Context

_MAX_PROBLEMS = 5
_MAX_POD_BYTES = 3 << 19  # What etcd takes.
_PARALLEL_DRY_RUNS = 16
# TorchX writes a task per pod, and a webhook has only seconds. The controller judges the rest.
_TASKS_JUDGED_BY_WEBHOOK = 32

log = logging.getLogger(__name__)


class JobValidator(Validator[Job]):
    kind = JOB

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._queue_rules = QueueRules(context)

    async def problems(self, old: Job | None, new: Job | None) -> list[str]:
        if new is None or (old and old.spec.model_dump() == new.spec.model_dump()):
            return []  # Nothing may stand in the way of a label, a finalizer or a deletion.
        if old:
            problems = [*update_problems(old, new), *own_problems(new)]
            if old.spec.queue_name == new.spec.queue_name:
                return problems
        else:
            tasks = new.spec.tasks[:_TASKS_JUDGED_BY_WEBHOOK]
            problems = own_problems(new) or await template_problems(self.context.client, new, tasks)
        refusal = await self._queue_rules.problem(new.metadata.namespace, new.spec.queue_name)
        return [*problems, refusal] if refusal else problems

    def warnings(self, new: Job) -> list[str]:
        return skipped_arguments(new)


def own_problems(job: Job) -> list[str]:
    """The first few that can be told from the Job alone."""
    if problems := list(islice(spec_problems(job), _MAX_PROBLEMS)):
        return problems
    try:
        load_plugins(job)
    except UserError as error:
        return [str(error)]
    return []


async def template_problems(client: Client, job: Job, tasks: Sequence[Task]) -> list[str]:
    """Have the API server judge one pod of each task. Call it on a Job with no `own_problems`.

    As a PodTemplate, so that a full quota or a missing service account is not held against it.
    """
    plugins = load_plugins(job)

    async def judge(task: Task) -> str | None:
        pod = build_pod(job, task, 0, group_name(job), plugins)
        if _too_large(pod):
            return f"task {task.name}: with its volumes and plugins, a pod would exceed 1.5 MiB"
        del pod["metadata"]["ownerReferences"]
        metadata = {"generateName": "volcano-py-", "namespace": job.metadata.namespace}
        try:
            body = {"metadata": metadata, "template": pod}
            await client.create(POD_TEMPLATE, body, dryRun="All", fieldValidation="Strict")
        except ApiError as error:
            if error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
                return f"task {task.name}: {str(error).partition(': ')[2] or error}"
            if error.transient:
                raise
            log.warning("cannot check the templates of Job %s: %s", job.metadata.key, error)
        return None

    for start in range(0, len(tasks), _PARALLEL_DRY_RUNS):
        verdicts = await asyncio.gather(*map(judge, tasks[start : start + _PARALLEL_DRY_RUNS]))
        if problems := [verdict for verdict in verdicts if verdict]:
            return problems[:_MAX_PROBLEMS]
    return []


def _too_large(pod: Json) -> bool:
    """Containers share what plugins add, so the text of the whole pod might not fit in memory."""
    containers = (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
    return any(size > _MAX_POD_BYTES for size in accumulate(map(len, map(json.dumps, containers))))
