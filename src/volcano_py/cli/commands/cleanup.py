from http import HTTPStatus

import click

from volcano_py.api.base import Json, Metadata
from volcano_py.api.disruption_budget import DISRUPTION_BUDGET
from volcano_py.api.keys import BUDGET_OF
from volcano_py.api.node import NODE, NodeObject
from volcano_py.cli.kubectl import with_client
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.fence import Taints

_ATTEMPTS = 5
_OUTDATED = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)


async def _remove_fences(client: Client) -> None:
    for item in await client.items(NODE):
        await _remove_fence(client, item, _ATTEMPTS)


async def _remove_fence(client: Client, node: Json, attempts: int) -> None:
    taints = Taints.of(NodeObject.model_validate(node))
    if not taints.fence:
        return
    try:
        await taints.remove_fence(client)
        click.echo(f"node/{taints.node} untainted")
    except ApiError as error:
        if error.status not in _OUTDATED or attempts == 1:
            raise
        if newer := await client.find(NODE.path_of(taints.node)):
            await _remove_fence(client, newer, attempts - 1)


async def _remove_budgets(client: Client) -> None:
    for item in await client.items(DISRUPTION_BUDGET, labelSelector=BUDGET_OF):
        metadata = Metadata.model_validate(item["metadata"])
        if await client.delete(DISRUPTION_BUDGET.path_of(metadata.key), metadata.uid):
            click.echo(f"poddisruptionbudget/{metadata.key} deleted")


_REMOVERS = {"fence": _remove_fences, "gang-budget": _remove_budgets}


@click.command("cleanup")
@click.argument("plugins", nargs=-1, type=click.Choice(list(_REMOVERS)))
@with_client
async def command(client: Client, plugins: tuple[str, ...]) -> None:
    """Remove the taints and disruption budgets that a stopped scheduler left.

    Name a plugin to remove only what that one made. A running scheduler puts back what it needs.
    """
    for plugin in plugins or _REMOVERS:
        await _REMOVERS[plugin](client)
