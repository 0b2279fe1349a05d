"""`job wait`."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

import click

from volcano_py.api.duration import parse_duration
from volcano_py.api.job_status import FINISHED
from volcano_py.cli import kubectl, printing
from volcano_py.cli.jobs.any_job import SUSPENDED, AnyJob
from volcano_py.cli.jobs.finding import find_again, find_job
from volcano_py.cli.jobs.parameters import job_name
from volcano_py.cli.parameters import duration
from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.decoding import decode

ENDED = (*FINISHED, "Aborted")
POLL_SECONDS = 2
_TIMED_OUT = 124  # As with timeout(1).
_WATCH_SECONDS = 60


@click.command()
@job_name
@click.option("--timeout", type=duration, metavar="DURATION", help="Give up after this long.")
@kubectl.namespace_option
@kubectl.with_client
async def wait(client: Client, name: str, timeout: str | None, namespace: str) -> None:
    """Wait until a job ends, and exit with its result.

    The status is 0 if it completed, 124 after --timeout, and otherwise 1.
    """
    job = await find_job(client, name, namespace)
    try:
        async with asyncio.timeout(parse_duration(timeout) if timeout else None):
            job = await _until_ended(client, job)
    except TimeoutError:
        printing.warn(f"{job.title} has not ended after {timeout}")
        raise SystemExit(_TIMED_OUT) from None
    message = job.volcano_job.status.state.message if job.volcano_job else ""
    click.echo(
        printing.printable(": ".join(filter(None, (f"{job.title} is {job.phase}", message))))
    )
    if job.phase != "Completed":
        raise SystemExit(1)


async def _until_ended(client: Client, job: AnyJob) -> AnyJob:
    """It outlasts an API server that is away, as a wait of days must."""
    has_result = job.raw and (job.is_volcano_job or job.foreign_kind)
    follow = _watch if has_result else _poll
    said = ""
    while job.phase not in ENDED:
        try:
            async with contextlib.aclosing(follow(client, job)) as states:
                async for job in states:
                    if job.phase in ENDED:
                        return job
                    if job.phase == SUSPENDED and said != SUSPENDED:
                        printing.warn(f"{job.title} is suspended; waiting for it to be resumed")
                    said = job.phase
        except ApiError as error:
            if not error.transient:
                raise
            if str(error) != said:
                said = str(error)
                printing.warn(f"Still waiting, although: {said}")
        await asyncio.sleep(POLL_SECONDS)
    return job


async def _watch(client: Client, job: AnyJob) -> AsyncGenerator[AnyJob]:
    """A watch also shows the result of a job that is deleted the moment that it ends."""
    kind, named = await job.api_kind(client), f"metadata.name={job.name}"
    path = kind.path(job.metadata.namespace)
    listed = await client.get(path, fieldSelector=named)
    if [item["metadata"]["uid"] for item in listed["items"] or ()] != [job.metadata.uid]:
        raise _deleted(job)
    yield AnyJob.of({"apiVersion": job.api_version, "kind": job.kind, **listed["items"][0]})
    params = {"watch": "true", "fieldSelector": named, "timeoutSeconds": str(_WATCH_SECONDS)}
    params["resourceVersion"] = listed["metadata"]["resourceVersion"]
    async with contextlib.aclosing(client.stream(path, params, 2 * _WATCH_SECONDS)) as batches:
        async for lines in batches:
            for event in map(decode, lines):
                if event["type"] == "ERROR":
                    return
                yield AnyJob.of(event["object"])
                if event["type"] == "DELETED":
                    raise _deleted(job)


async def _poll(client: Client, job: AnyJob) -> AsyncGenerator[AnyJob]:
    """For a job whose result is that of its pods."""
    if (found := await find_again(client, job)) is None:
        raise _deleted(job)
    yield found


def _deleted(job: AnyJob) -> UserError:
    return UserError(f"{job.title} was deleted before it was seen to end")
