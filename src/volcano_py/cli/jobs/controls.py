"""`job suspend`, `job resume` and `job delete`."""

from collections.abc import Collection

import click

from volcano_py.api.command import COMMAND
from volcano_py.api.job_status import FINISHED
from volcano_py.api.pod import POD
from volcano_py.cli import kubectl
from volcano_py.cli.jobs.any_job import SUSPENDED, AnyJob
from volcano_py.cli.jobs.finding import find_jobs
from volcano_py.cli.jobs.parameters import job_names
from volcano_py.controllers.job.lifecycle import COMMAND_PHASES
from volcano_py.errors import UserError
from volcano_py.kube.client import Client
from volcano_py.kube.job_controls import delete_job, set_suspended


@click.command()
@job_names
@kubectl.namespace_option
@kubectl.with_client
async def suspend(client: Client, names: tuple[str, ...], namespace: str) -> None:
    """Stop jobs and free their resources, until they are resumed."""
    await _switch(client, names, namespace, "suspend")


@click.command()
@job_names
@kubectl.namespace_option
@kubectl.with_client
async def resume(client: Client, names: tuple[str, ...], namespace: str) -> None:
    """Start suspended jobs again, with new pods."""
    await _switch(client, names, namespace, "resume")


@click.command()
@job_names
@kubectl.namespace_option
@kubectl.with_client
async def delete(client: Client, names: tuple[str, ...], namespace: str) -> None:
    """Delete jobs with all that they own."""
    jobs = await find_jobs(client, names, namespace)
    for job in jobs:
        owners = {o.name for pod in job.pods if (o := pod.metadata.controller)}
        if job.kind == "PodGroup" and owners:
            raise UserError(
                f"cannot delete {job.title}: {', '.join(sorted(owners))} would replace its pods;"
                " delete those with kubectl"
            )
    for job in jobs:
        await delete_job(client, await job.api_kind(client), job.metadata)
        # Pods that were made by hand have no owner to be collected with.
        for pod in job.pods:
            if not pod.metadata.owner_references and pod.metadata.uid != job.metadata.uid:
                await delete_job(client, POD, pod.metadata)
        click.echo(f"{job.title} deleted")


async def _switch(client: Client, names: tuple[str, ...], namespace: str, verb: str) -> None:
    jobs = await find_jobs(client, names, namespace)
    waiting = await client.items(COMMAND, namespace) if any(j.is_volcano_job for j in jobs) else []
    commanded = {(command.get("target") or {}).get("uid") for command in waiting}
    for job in jobs:
        if objection := _objection(job, verb, commanded):
            raise UserError(f"cannot {verb} {job.title}: {objection}")
    for job in jobs:
        kind = await job.api_kind(client)
        await set_suspended(client, kind, job.metadata, suspended=verb == "suspend")
        click.echo(f"{job.title} asked to {verb}")


def _objection(job: AnyJob, verb: str, commanded: Collection[str | None]) -> str | None:
    if own := job.volcano_job:
        phases = COMMAND_PHASES["AbortJob" if verb == "suspend" else "ResumeJob"]
        # The phase says little about a Job that has yet to take an earlier Command.
        fits = own.status.state.phase in phases or job.metadata.uid in commanded
    elif job.foreign_kind:
        fits = job.phase not in FINISHED and (job.phase == SUSPENDED) == (verb == "resume")
    else:
        return f"a {job.kind} has no such state; `job delete` stops it"
    return None if fits else f"it is {job.phase}"
