from collections.abc import Iterator
from http import HTTPStatus
from itertools import pairwise

import click

from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.natural import natural
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.quantity import format_amount, headline_resources
from volcano_py.cli.kubectl import with_client
from volcano_py.cli.live import read_objects
from volcano_py.cli.printing import print_table, printable
from volcano_py.cli.reader import ASK_FOR_VIEWER
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.nodes.usable import usable_nodes
from volcano_py.cluster.topology.tree import ROOT, Tree
from volcano_py.errors import UserError, suggest
from volcano_py.kube.client import ApiError, Client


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
    """Draw the tree of HyperNodes, with the free accelerators in each.

    If you may not read all pods, it gives each one's total instead.
    """
    cluster, sees_pods = await _read(client)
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
        idle, whole = (format_amount(name, amount) for amount in amounts)
        return f"{idle}/{whole}" if sees_pods else whole

    print_table(
        [
            "HYPERNODE",
            "TIER",
            "NODES",
            *(f"{'FREE' if sees_pods else 'TOTAL'} {name}" for name in shown),
        ],
        (
            [branch, "" if domain == ROOT else tree.tiers[domain], tree.sizes[domain]]
            + [room(domain, name) for name in shown]
            for domain, branch in _branches(tree)
        ),
    )
    for name, fault in sorted(tree.faults.items()):
        click.echo(printable(f"{name} is not ready: {fault.message}"))


async def _read(client: Client) -> tuple[Cluster, bool]:
    """Count as the scheduler counts, and say whether the pods could be read."""
    cluster = Cluster()
    sees_pods = True
    for kind in (HYPER_NODE, NODE, POD):
        try:
            for change in await read_objects(client, [kind]):
                cluster.apply(change)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            if kind is not POD:
                raise UserError(f"you may not list {kind}; {ASK_FOR_VIEWER}") from error
            sees_pods = False
    cluster.settle(0)
    return cluster, sees_pods


def _branches(tree: Tree) -> Iterator[tuple[int, str]]:
    """Each domain with its label, in the order of drawing."""
    yield ROOT, "(cluster)"
    lineages = sorted(tree.lineages[1:], key=lambda up: [natural(tree.names[d]) for d in up[::-1]])
    last_child = {parent: domain for domain, parent, *_ in lineages}
    for lineage in lineages:
        own, *above = (last_child[parent] == domain for domain, parent in pairwise(lineage))
        trunk = "".join("   " if last else "│  " for last in reversed(above))
        yield lineage[0], f"{trunk}{'└─' if own else '├─'} {tree.names[lineage[0]]}"
