"""`job resize`."""

from http import HTTPStatus

import click

from volcano_py.api.base import Json
from volcano_py.api.job import JOB, MAX_REPLICAS, JobSpec, Task
from volcano_py.api.job_status import FINISHED
from volcano_py.cli import kubectl
from volcano_py.cli.jobs.finding import find_job
from volcano_py.cli.jobs.parameters import job_name
from volcano_py.controllers.job.requests import unchanged
from volcano_py.errors import UserError, suggest
from volcano_py.kube.client import JSON_PATCH, ApiError, Client

_ATTEMPTS = 5


@click.command()
@job_name
@click.option("--replicas", type=click.IntRange(1, MAX_REPLICAS), help="The new number of pods.")
@click.option("--partitions", type=click.IntRange(1, MAX_REPLICAS), help="Or that of partitions.")
@click.option("--task", "task_name", metavar="NAME", help="Else the only task, or `worker`.")
@kubectl.namespace_option
@kubectl.with_client
async def resize(
    client: Client,
    name: str,
    replicas: int | None,
    partitions: int | None,
    task_name: str | None,
    namespace: str,
) -> None:
    """Add or remove the last pods or partitions of a Volcano Job. The others keep running."""
    if (replicas is None) == (partitions is None):
        raise click.UsageError("give either --replicas or --partitions")
    for attempts_left in reversed(range(_ATTEMPTS)):  # Its controller may write in between.
        found = await find_job(client, name, namespace)
        if (job := found.volcano_job) is None:
            raise UserError(f"{found.title} is no Volcano Job; change its own spec with kubectl")
        if found.phase in FINISHED:
            raise UserError(f"cannot resize {found.title}: it is {found.phase}")
        task = _task(job.spec, task_name)
        size = _size(task, replicas, partitions)
        patch = [unchanged(job), *resize_patch(job.spec, task, size)]
        try:
            await client.patch(JOB.path_of(job.metadata.key), patch, JSON_PATCH)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT or not attempts_left:
                raise
        else:
            click.echo(
                f"{found.title}: task {task.name} resized from {task.replicas} to {size} pods"
            )
            return


def resize_patch(spec: JobSpec, task: Task, replicas: int) -> list[Json]:
    """A minimum that was all replicas stays so. A lower one stays as it is, if it still fits."""

    def follow(minimum: int, old: int, new: int) -> int:
        return new if minimum == old else min(minimum, new)

    fields = {"replicas": replicas}
    if task.min_available is not None:
        fields["minAvailable"] = follow(task.min_available, task.replicas, replicas)
    if policy := task.partition_policy:
        total = replicas // policy.partition_size
        fields["partitionPolicy/totalPartitions"] = total
        least = follow(policy.min_partitions, policy.total_partitions, total)
        fields["partitionPolicy/minPartitions"] = least
    values = {f"/spec/tasks/{spec.tasks.index(task)}/{path}": n for path, n in fields.items()}
    if not spec.derives_minimum:
        # Pods that dependsOn delays are never part of the gang that starts.
        first = sum(t.replicas for t in spec.tasks if not (t.depends_on and t.depends_on.name))
        delayed = bool(task.depends_on and task.depends_on.name)
        growth = 0 if delayed else replicas - task.replicas
        values["/spec/minAvailable"] = follow(spec.min_available, first, first + growth)
    return [{"op": "add", "path": path, "value": value} for path, value in values.items()]


def _task(spec: JobSpec, name: str | None) -> Task:
    if name is None and len(spec.tasks) == 1:
        return spec.tasks[0]
    if task := spec.tasks_by_name.get(name or "worker"):
        return task
    if name is None:
        raise UserError(f"say which task with --task: {', '.join(spec.tasks_by_name)}")
    raise UserError(f"there is no task {name!r}; {suggest(name, spec.tasks_by_name)}")


def _size(task: Task, replicas: int | None, partitions: int | None) -> int:
    policy = task.partition_policy
    if partitions and not policy:
        raise UserError(f"task {task.name} has no partitions; use --replicas")
    step = policy.partition_size if policy else 1
    size = replicas or (partitions or 0) * step
    if size % step:
        raise UserError(f"task {task.name} has partitions of {step}, and {size} is no multiple")
    return size
