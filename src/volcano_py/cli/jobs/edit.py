"""`job edit`: the queue, priority and estimate of a job that waits."""

import click

from volcano_py.api import keys
from volcano_py.api.base import Json, Metadata
from volcano_py.api.job import JOB
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cli import kubectl
from volcano_py.cli.jobs import checks, parameters
from volcano_py.cli.jobs.any_job import SUSPENDED, AnyJob
from volcano_py.cli.jobs.finding import find_job
from volcano_py.cli.jobs.manifest import given
from volcano_py.cli.queue_names import workload_reference
from volcano_py.cluster.gangs.sources.volcano import is_automatic
from volcano_py.errors import UserError
from volcano_py.kube.client import Client


@click.command()
@parameters.job_name
@parameters.queue_option
@parameters.priority_option
@parameters.estimate_option
@kubectl.namespace_option
@kubectl.with_client
async def edit(
    client: Client,
    name: str,
    queue: str | None,
    priority: str | None,
    estimate: str | None,
    namespace: str,
) -> None:
    """Change the queue, priority or estimate of a job that waits. It keeps its age."""
    if not (queue or priority or estimate):
        raise click.UsageError("give --queue, --priority or --estimate")
    job = await find_job(client, name, namespace)
    await _check_waits(client, job)
    if queue:
        await checks.check_queue(client, namespace, queue := workload_reference(queue, namespace))
    if priority:
        await checks.check_priority_class(client, priority)
    spec = given({"queue": queue, "priorityClassName": priority})
    if job.is_volcano_job:
        changed = spec | given({"runningEstimate": estimate})
        await client.patch(JOB.path_of(job.metadata.key), _patch(job.metadata, {}, changed))
    elif job.pod_groups and not any(map(is_automatic, job.pod_groups)):
        for group in job.pod_groups:
            patch = _patch(group.metadata, {keys.RUNNING_ESTIMATE: estimate}, spec)
            await client.patch(POD_GROUP.path_of(group.metadata.key), patch)
    elif priority:
        raise UserError(
            f"{job.title} has the priority of its pods, which Kubernetes never changes;"
            " submit it again with another priorityClassName"
        )
    else:
        await _edit_pods(client, job, queue, estimate)
    click.echo(f"{job.title} changed")


async def _check_waits(client: Client, job: AnyJob) -> None:
    if job.phase not in ("Pending", SUSPENDED, "Aborted"):
        advice = "; suspend it first" if job.phase == "Running" and job.is_volcano_job else ""
        raise UserError(f"cannot edit {job.title}: it is {job.phase}{advice}")
    for pod in await job.fetch_pods(client):
        if pod.spec.node_name and pod.status.phase in ("Pending", "Running"):
            raise UserError(f"cannot edit {job.title}: its pod {pod.metadata.name} has a node")


async def _edit_pods(client: Client, job: AnyJob, queue: str | None, estimate: str | None) -> None:
    """For a gang with no PodGroup of its user's, which the annotations of its pods describe."""
    waiting = [pod for pod in job.pods if not pod.spec.node_name]
    if not waiting:
        raise UserError(f"cannot edit {job.title}: it has neither a PodGroup nor a waiting pod")
    for pod in waiting:
        annotations = {keys.QUEUE_NAME: queue, keys.RUNNING_ESTIMATE: estimate}
        await client.patch(POD.path_of(pod.metadata.key), _patch(pod.metadata, annotations, {}))


def _patch(target: Metadata, annotations: Json, spec: Json) -> Json:
    """The UID keeps it from a newer namesake."""
    metadata = given({"uid": target.uid, "annotations": given(annotations)})
    return given({"metadata": metadata, "spec": spec})
