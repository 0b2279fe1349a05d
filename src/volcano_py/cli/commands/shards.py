from datetime import datetime
from http import HTTPStatus

import click

from volcano_py.api.devices import RESOURCE_SLICE, ResourceSlice
from volcano_py.api.natural import natural
from volcano_py.api.node import NODE, NodeObject
from volcano_py.api.nodeshard import NODE_SHARD, NodeShard
from volcano_py.api.quantity import PODS, accelerators, parse_resources
from volcano_py.cli.kubectl import output_option, with_client
from volcano_py.cli.printing import age, print_list, print_table
from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError, Client

_HEADER = "SHARD NODES ACCELERATORS KEPT GAINING LOSING QUEUES WANTS OLDEST WAITING"


@click.command("shards")
@click.option("--nodes", "by_node", is_flag=True, help="List each node with its shard instead.")
@output_option
@with_client
async def command(client: Client, by_node: bool, output: str | None) -> None:
    """Show which scheduler replica holds which nodes, and what waits for more."""
    try:
        items = await client.items(NODE_SHARD)
        if output:
            print_list(items, output)
            return
        nodes = [NodeObject.model_validate(node) for node in await client.items(NODE)]
    except ApiError as error:
        raise UserError(f"cannot list the shards and nodes: {error}") from error
    shards = [NodeShard.model_validate(item) for item in items]
    sizes = {n.metadata.name: accelerators(parse_resources(n.status.allocatable)) for n in nodes}
    if not shards:
        click.echo("No NodeShards: sharding is off, or no sharded scheduler runs.")
    elif by_node:
        _print_nodes(shards, sorted(sizes, key=natural))
    else:
        for each in await _slices(client):
            if each.spec.node_name in sizes:
                sizes[each.spec.node_name] += each.accelerators
        print_table(_HEADER.split(), (_row(shard, sizes) for shard in shards))
        if left := sizes.keys() - {node for shard in shards for node in shard.spec.nodes_desired}:
            click.echo(f"Nodes in no shard: {len(left)}")


async def _slices(client: Client) -> list[ResourceSlice]:
    try:
        return [ResourceSlice.model_validate(item) for item in await client.items(RESOURCE_SLICE)]
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:  # A cluster without DRA has none to count.
            click.echo(f"ACCELERATORS leaves out DRA devices: {error}", err=True)
        return []


def _row(shard: NodeShard, sizes: dict[str, int]) -> list[object]:
    status, desired = shard.status, set(shard.spec.nodes_desired)
    used, since = set(status.nodes_in_use), status.waiting_since
    waiting = sorted(status.waiting.items(), key=lambda item: (item[0] != PODS, item[0]))
    return [
        shard.metadata.name,
        len(used),
        sum(sizes.get(node, 0) for node in used),
        len(shard.spec.nodes_kept),
        len(desired - used),
        len(used - desired),
        len(status.queues_in_use) or "-",
        len(set(status.nodes_wanted) - used),
        age(datetime.fromisoformat(since).timestamp()) if since else "-",
        ", ".join(f"{amount} {name}" for name, amount in waiting) or "-",
    ]


def _print_nodes(shards: list[NodeShard], nodes: list[str]) -> None:
    columns = [
        {shard.metadata.name: set(shard.status.nodes_in_use) for shard in shards},
        {shard.metadata.name: set(shard.spec.nodes_desired) for shard in shards},
        {shard.metadata.name: set(shard.status.nodes_wanted) for shard in shards},
    ]
    print_table(
        ["NODE", "USED BY", "MEANT FOR", "WANTED BY"],
        (
            [node, *(",".join(n for n in column if node in column[n]) or "-" for column in columns)]
            for node in nodes
        ),
    )
