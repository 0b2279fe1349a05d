"""The names of jobs and queues, for the shell to complete."""

import asyncio
from collections.abc import Awaitable, Callable

import click
import uvloop

from volcano_py.api.base import Metadata
from volcano_py.api.namespace_queue import NAMESPACE_QUEUE
from volcano_py.api.natural import natural
from volcano_py.api.queue import QUEUE
from volcano_py.cli.jobs.finding import list_jobs
from volcano_py.cli.reader import Reader
from volcano_py.errors import UserError
from volcano_py.kube.client import Client
from volcano_py.kube.credentials import Credentials

_PATIENCE_SECONDS = 5


def job_completions(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    async def names(client: Client, namespace: str) -> list[str]:
        return [job.name for job in await list_jobs(Reader(client, namespace, everywhere=False))]

    return _completions(ctx, typed, names)


def queue_completions(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    async def names(client: Client, namespace: str) -> list[str]:
        reader = Reader(client, namespace)
        queues = await reader.items(QUEUE) + await reader.items(NAMESPACE_QUEUE)
        return [Metadata(**queue["metadata"]).key for queue in queues]

    return _completions(ctx, typed, names)


def _completions(
    ctx: click.Context, typed: str, names: Callable[[Client, str], Awaitable[list[str]]]
) -> list[str]:
    """A cluster that cannot be read gives no names, since an error would garble the prompt."""

    async def ask() -> list[str]:
        credentials = Credentials(ctx.params.get("kubeconfig"), ctx.params.get("context"))
        async with Client(credentials) as client, asyncio.timeout(_PATIENCE_SECONDS):
            return await names(client, ctx.params.get("namespace") or credentials.namespace)

    try:
        return sorted({name for name in uvloop.run(ask()) if name.startswith(typed)}, key=natural)
    except (UserError, TimeoutError):
        return []
