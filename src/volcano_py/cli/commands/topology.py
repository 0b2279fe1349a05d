from collections.abc import Iterator
from itertools import pairwise

import click

from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.quantity import format_amount, headline_resources
from volcano_py.cli.kubectl import with_client
from volcano_py.cli.live import read_objects
from volcano_py.cli.printing import print_table, printable
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.nodes.usable import usable_nodes
from volcano_py.cluster.topology.tree import ROOT, Tree
from volcano_py.errors import UserError, suggest
from volcano_py.kube.client import Client


@click.command("topology")
@click.option(
    "--resource",
    "resources",
    multiple=True,
    metavar="NAME",
    help="Show this resource. Repeatable. By default the accelerators, or else cpu.",
)
@with_client
async def command(client: Client, resources: tuple[str, ...]) -> None:
    """Draw the tree of HyperNodes, with the free accelerators in each."""
    cluster = await _read(client)
    nodes, tree = cluster.nodes, cluster.topology.tree
    for name in resources:
        if name not in nodes.resources:
            raise UserError(f"no node offers {name!r}; {suggest(name, nodes.resources)}")
    shown = resources or headline_resources(nodes.resources)
    free, total = (
        tree.totals(nodes.free.clip(0) * usable_nodes(nodes)),
        cluster.topology.allocatable,
    )

    def room(domain: int, name: str) -> str:
        amounts = (table.item(nodes.resources[name], domain) for table in (free, total))
        return "/".join(format_amount(name, amount) for amount in amounts)

    print_table(
        ["HYPERNODE", "TIER", "NODES", *(f"FREE {name}" for name in shown)],
        (
            [branch, "" if domain == ROOT else tree.tiers[domain], tree.sizes[domain]]
            + [room(domain, name) for name in shown]
            for domain, branch in enumerate(_branches(tree))
        ),
    )
    for name, fault in sorted(tree.faults.items()):
        click.echo(printable(f"{name} is not ready: {fault.message}"))


async def _read(client: Client) -> Cluster:
    """Count as the scheduler counts."""
    cluster = Cluster()
    for change in await read_objects(client, (HYPER_NODE, NODE, POD)):
        cluster.apply(change)
    cluster.settle(0)
    return cluster


def _branches(tree: Tree) -> Iterator[str]:
    yield "(cluster)"
    for name, lineage in zip(tree.names[1:], tree.lineages[1:], strict=True):
        own, *above = (tree.ends[d] == tree.ends[parent] for d, parent in pairwise(lineage))
        trunk = "".join("   " if last else "│  " for last in reversed(above))
        yield f"{trunk}{'└─' if own else '├─'} {name}"
