"""What the verbs of `queue` share: finding a queue by its name, and opening or closing it."""

import asyncio
from typing import Any

import click
from pydantic import ValidationError

from volcano_py.api.base import Json, split_key
from volcano_py.api.kinds import Kind
from volcano_py.api.namespace_queue import NAMESPACE_QUEUE
from volcano_py.api.queue import QUEUE
from volcano_py.cli import kubectl
from volcano_py.cli.completion import queue_completions
from volcano_py.cli.queue_names import queue_key
from volcano_py.controllers.queue.commands import OPEN, request_action
from volcano_py.controllers.queue.directory import AnyQueue, kind_of
from volcano_py.errors import UserError, first_problem
from volcano_py.kube.client import Client

_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.1

queue_name = click.argument("name", shell_complete=queue_completions)
place_option = click.option(
    "-n", "--namespace", "place", help="Take NAME for a NamespaceQueue of this namespace."
)


async def fetch_queue(client: Client, name: str, place: str | None = None) -> Json:
    key = queue_key(name, place, client.credentials.namespace)
    namespace, rest = split_key(key)
    return await kubectl.fetch(client, kind_of(key), rest, namespace)


def read_queue(raw: Json) -> AnyQueue:
    kind: Kind[Any] = NAMESPACE_QUEUE if raw["metadata"].get("namespace") else QUEUE
    try:
        seen: AnyQueue = kind.model.model_validate(raw)
    except ValidationError as error:
        raise UserError(f"{kind.name} {raw['metadata']['name']}: {first_problem(error)}") from error
    return seen


async def switch(client: Client, seen: AnyQueue, action: str, *, drained: bool = False) -> str:
    """Open or close the queue, and give its state once the controllers have followed."""
    key = seen.metadata.key
    wanted = ["Open"] if action == OPEN else ["Closed"] if drained else ["Closing", "Closed"]
    await request_action(client, seen, action)
    for _ in range(int(_PATIENCE_SECONDS / _POLL_SECONDS)):
        state = read_queue(await client.get(kind_of(key).path_of(key))).status.state
        if state in wanted:
            return state
        await asyncio.sleep(_POLL_SECONDS)
    raise UserError(f"the request is stored, but {key} is still {state}; do the controllers run?")
