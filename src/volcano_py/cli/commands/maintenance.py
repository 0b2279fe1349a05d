import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar

import click

from volcano_py.api import keys
from volcano_py.api.base import Json, Metadata, Object, rfc3339
from volcano_py.api.duration import parse_duration
from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.maintenance import (
    MAX_WINDOWS,
    Window,
    format_windows,
    parse_time,
    parse_windows,
)
from volcano_py.api.node import NODE
from volcano_py.cli import kubectl, printing
from volcano_py.cli.live import read_objects
from volcano_py.cluster.cache import Cluster
from volcano_py.errors import UserError, suggest
from volcano_py.kube.client import ApiError, Client

_F = TypeVar("_F", bound=Callable[..., Any])
_ATTEMPTS = 5


def _moment(text: str) -> float:
    """A time, `now`, or so long from now as in +2h."""
    if text == "now":
        return time.time() // 1
    if text.startswith("+"):
        return (time.time() + parse_duration(text[1:])) // 1
    return parse_time(text)


def _node_options(command: _F) -> _F:
    """Passes `names`, `selector` and `hypernode`."""
    names = click.argument("names", metavar="[NODE]...", nargs=-1)
    selector = click.option("-l", "--selector", help="The nodes with these labels, as in kubectl.")
    hypernode = click.option("--hypernode", metavar="NAME", help="The nodes under this HyperNode.")
    return names(selector(hypernode(command)))


@click.group("maintenance")
def command() -> None:
    """Announce, list and call off the maintenance windows of nodes."""


@command.command()
@_node_options
@click.option(
    "--start",
    type=_moment,
    required=True,
    metavar="TIME",
    help="Such as 2030-01-31T08:00:00Z, +2h or now.",
)
@click.option("--end", type=_moment, metavar="TIME", help="Spelt as --start is.")
@click.option("--duration", type=parse_duration, metavar="LENGTH", help="In place of --end: 4h.")
@kubectl.with_client
async def add(
    client: Client, start: float, end: float | None, duration: float | None, **which: Any
) -> None:
    """Add a window to each node, beside those that are still to come."""
    if (end is None) == (duration is None):
        raise click.UsageError("give either --end or --duration")
    try:
        window = Window.checked(start, start + duration // 1 if duration is not None else end or 0)
        parse_windows(str(window))
    except (ValueError, OverflowError) as error:
        raise UserError(f"the window cannot be used: {error}") from error
    if window.end <= time.time():
        raise UserError(f"the window {window} is over already")

    def extended(node: Metadata) -> list[Window]:
        windows = {window, *(each for each in _windows(node) if each.end > time.time())}
        if len(windows) > MAX_WINDOWS:
            raise UserError(f"node {node.name} has {MAX_WINDOWS} windows already")
        return list(windows)

    await _rewrite(client, await _chosen(client, **which), extended)


@command.command()
@_node_options
@click.option("--start", type=_moment, metavar="TIME", help="Only the window that starts then.")
@kubectl.with_client
async def remove(client: Client, start: float | None, **which: Any) -> None:
    """Remove each node's windows, which also ends one that is under way."""
    nodes = await _chosen(client, **which)
    if start is not None and not any(w.start == start for node in nodes for w in _windows(node)):
        raise UserError(f"none of these nodes has a window that starts at {rfc3339(start)}")

    def rest(node: Metadata) -> list[Window]:
        return [] if start is None else [each for each in _windows(node) if each.start != start]

    await _rewrite(client, nodes, rest)


@command.command("list")
@_node_options
@kubectl.output_option
@kubectl.with_client
async def list_(client: Client, output: str | None, **which: Any) -> None:
    """List the windows of these nodes, or of all."""
    narrowed = any(value not in (None, ()) for value in which.values())
    nodes = await _chosen(client, **which) if narrowed else await _listed(client)
    rows = [row for node in nodes for row in _rows(node, time.time())]
    if output:
        printing.print_data(rows, output)
    elif rows:
        cells = ([row["node"], row["start"] or "", row["end"] or "", row["state"]] for row in rows)
        printing.print_table(["NODE", "START", "END", "STATE"], cells)
    else:
        click.echo("No maintenance windows found.", err=True)


def _rows(node: Metadata, now: float) -> list[Json]:
    try:
        windows = parse_windows(node.annotations.get(keys.MAINTENANCE, ""))
    except ValueError as error:
        return [{"node": node.name, "start": None, "end": None, "state": f"Unreadable: {error}"}]
    return [
        {
            "node": node.name,
            "start": rfc3339(start),
            "end": rfc3339(end),
            "state": "Upcoming" if now < start else "Active" if now < end else "Over",
        }
        for start, end in windows
    ]


def _windows(node: Metadata) -> list[Window]:
    try:
        return parse_windows(node.annotations.get(keys.MAINTENANCE, ""))
    except ValueError as error:
        advice = f"`volcano-py maintenance remove {node.name}` clears it"
        raise UserError(f"node {node.name} has an unreadable window: {error}; {advice}") from error


async def _chosen(
    client: Client, names: tuple[str, ...], selector: str | None, hypernode: str | None
) -> list[Metadata]:
    if bool(names) + (selector is not None) + (hypernode is not None) != 1:
        raise click.UsageError("give node names, or --selector, or --hypernode")
    if selector is not None:
        # To the API server an empty selector means all nodes, which an unset variable must not.
        if not selector.strip() or not (nodes := await _listed(client, labelSelector=selector)):
            raise UserError(f"no node matches the selector {selector!r}")
        return nodes
    known = {node.name: node for node in await _listed(client)}
    for name in names:
        if name not in known:
            raise UserError(f"there is no node {name!r}; {suggest(name, known)}")
    wanted = set(names) if hypernode is None else await _under(client, hypernode)
    return [node for name, node in known.items() if name in wanted]


async def _listed(client: Client, **params: str) -> list[Metadata]:
    return [Object.model_validate(node).metadata for node in await client.items(NODE, **params)]


async def _under(client: Client, hypernode: str) -> set[str]:
    cluster = Cluster(scheduler_names=())
    for change in await read_objects(client, (HYPER_NODE, NODE)):
        cluster.apply(change)
    cluster.settle(0)
    tree = cluster.topology.tree
    if hypernode not in (names := tree.names[1:]):
        raise UserError(f"there is no HyperNode {hypernode!r}; {suggest(hypernode, names)}")
    if not len(rows := tree.rows(tree.names.index(hypernode))):
        raise UserError(f"the HyperNode {hypernode} has no nodes")
    return {cluster.nodes.rows[row].name for row in rows}


async def _rewrite(
    client: Client, nodes: list[Metadata], edit: Callable[[Metadata], list[Window]]
) -> None:
    for node in nodes:
        edit(node)  # So that an error comes before any write.
    for node in nodes:
        value = await _write(client, node, edit)
        click.echo(f"node/{node.name}: {value or 'no maintenance window'}")


async def _write(client: Client, node: Metadata, edit: Callable[[Metadata], list[Window]]) -> str:
    """The version keeps it from undoing a window that someone else has just added."""
    for _ in range(_ATTEMPTS):
        value = format_windows(edit(node))
        annotations = {keys.MAINTENANCE: value or None}
        patch = {"metadata": {"resourceVersion": node.resource_version, "annotations": annotations}}
        try:
            await client.patch(NODE.path_of(node.name), patch)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            node = Object.model_validate(await kubectl.fetch(client, NODE, node.name)).metadata
        else:
            return value
    raise UserError(f"node {node.name} keeps changing; run the command again")
