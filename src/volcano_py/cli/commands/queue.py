from collections.abc import Iterator

import click

from volcano_py.api.base import Json
from volcano_py.api.kinds import Change
from volcano_py.api.namespace_queue import FEATURE_GATE, NAMESPACE_QUEUE, NamespaceQueue
from volcano_py.api.natural import natural
from volcano_py.api.quantity import Resources, format_amount, headline_resources, parse_resources
from volcano_py.api.queue import QUEUE, QueueObject
from volcano_py.cli import kubectl, printing
from volcano_py.cli.queue_edits import create, delete, edit
from volcano_py.cli.queue_requests import fetch_queue, place_option, queue_name, read_queue, switch
from volcano_py.cli.reader import ASK_FOR_VIEWER, Reader
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.queues.queues import Queues
from volcano_py.controllers.queue.commands import CLOSE, OPEN
from volcano_py.controllers.queue.directory import AnyQueue, kind_of, parent_key
from volcano_py.controllers.queue.groups import PHASES
from volcano_py.controllers.queue.status import complaint
from volcano_py.errors import UserError
from volcano_py.kube.client import Client

_BAR_WIDTH = 20
_LEGEND = "█ used   ▓ used beyond deserved   ▒ deserved and idle   · up to the limit"


@click.group("queue", commands=[create, edit, delete])
def command() -> None:
    """Inspect and manage queues. A NamespaceQueue is named NAMESPACE/NAME."""


@command.command("list")
@click.option("-r", "--resource", help="The resource to draw. Else an accelerator, else cpu.")
@click.option("-n", "--namespace", "only", help="Only this namespace's NamespaceQueues.")
@kubectl.output_option
@kubectl.with_client
async def list_(client: Client, resource: str | None, only: str | None, output: str | None) -> None:
    """Draw the tree of queues, with what each uses, deserves and may use at most."""
    if only:
        items = await client.items(NAMESPACE_QUEUE, kubectl.checked_name(only))
    else:
        items = await _visible_queues(client)
    if output:
        printing.print_list(items, output)
    elif not items:
        click.echo("No queues found.", err=True)
    else:
        _print_tree(
            [read_queue(item) for item in items],
            resource,
            whole=any("namespace" not in i["metadata"] for i in items),
        )


@command.command()
@queue_name
@place_option
@kubectl.output_option
@kubectl.with_client
async def describe(client: Client, name: str, place: str | None, output: str | None) -> None:
    """Show one queue, with every resource."""
    raw = await fetch_queue(client, name, place)
    if output:
        printing.print_data(raw, output)
        return
    seen = read_queue(raw)
    spec, status = seen.spec, seen.status
    fields: dict[str, object] = {
        "Name": seen.metadata.key,
        "Parent": parent_key(seen) or spec.parent or "<none>",
        "State": status.state,
        "Priority": spec.priority,
        "Reclaimable": spec.reclaimable,
        "Dequeue": spec.dequeue_strategy,
        "PodGroups": ", ".join(f"{getattr(status, phase)} {phase}" for phase in PHASES),
    }
    if isinstance(seen, NamespaceQueue):
        fields |= {c.type: f"{c.status} ({c.reason}): {c.message}" for c in seen.status.conditions}
    else:
        fields["Weight"] = seen.spec.weight
        fields["Namespaces"] = ", ".join(seen.spec.allowed_namespaces) or "<none listed>"
        fields["Min run time"] = seen.spec.min_runtime
        fields["Max run time"] = seen.spec.max_run_time
        if others := await Reader(client, client.credentials.namespace).items(QUEUE):
            tree = _tree([read_queue(item) for item in others])
            fields["Problem"] = _note(seen, tree.find("", seen.metadata.name))
    fields["Ignored"] = "; ".join(map(str, status.ignored))
    printing.print_fields(fields.items())
    columns = [
        parse_resources(status.allocated),
        _in_force(seen, "guarantee", parse_resources(spec.guarantee.resource)),
        _in_force(seen, "deserved", parse_resources(spec.deserved)),
        _in_force(seen, "capability", spec.limits()),
    ]
    names = sorted({name for column in columns for name in column})
    rows = [[name, *(_amount(column, name) for column in columns)] for name in names]
    printing.print_section(
        "Resources", ["RESOURCE", "USED", "GUARANTEE", "DESERVED", "LIMIT"], rows
    )


@command.command("open")
@queue_name
@place_option
@kubectl.with_client
async def open_(client: Client, name: str, place: str | None) -> None:
    """Let a queue take work again, with the descendants that closed with it."""
    await _switch(client, name, place, OPEN)


@command.command()
@queue_name
@place_option
@kubectl.with_client
async def close(client: Client, name: str, place: str | None) -> None:
    """Stop a queue and its descendants from taking work. What runs keeps running."""
    await _switch(client, name, place, CLOSE)


async def _switch(client: Client, name: str, place: str | None, action: str) -> None:
    seen = read_queue(await fetch_queue(client, name, place))
    click.echo(f"queue {seen.metadata.key} is {await switch(client, seen, action)}")


async def _visible_queues(client: Client) -> list[Json]:
    reader = Reader(client, client.credentials.namespace)
    items = await reader.items(QUEUE) + await reader.items(NAMESPACE_QUEUE)
    if QUEUE in reader.hidden and not items:
        raise UserError(f"you may not list Queues; {ASK_FOR_VIEWER}")
    if QUEUE in reader.hidden:
        printing.warn(f"Only your namespace's queues are shown; for the others, {ASK_FOR_VIEWER}.")
    elif NAMESPACE_QUEUE in reader.refused:
        printing.warn("Other namespaces' NamespaceQueues are left out; try --namespace.")
    return items


def _tree(objects: list[AnyQueue]) -> Queues:
    tree = Queues(frozenset([FEATURE_GATE]))
    for seen in objects:
        kind = kind_of(seen.metadata.key)
        tree.handlers[kind](Change(kind, seen.metadata.key, seen))
    tree.rebuild()
    return tree


def _print_tree(objects: list[AnyQueue], resource: str | None, *, whole: bool) -> None:
    tree, by_key = _tree(objects), {seen.metadata.key: seen for seen in objects}
    amounts = {
        key: (
            parse_resources(seen.status.allocated),
            _in_force(seen, "deserved", tree.by_name[key].deserved),
            _in_force(seen, "capability", tree.by_name[key].capability),
        )
        for key, seen in by_key.items()
    }
    every_column = [column for columns in amounts.values() for column in columns]
    name = resource or headline_resources({n for column in every_column for n in column})[0]
    scale = max(column.get(name, 0) for column in every_column)
    rows, drawn = [], set[Queue]()
    # Those that root does not reach come after it, from the top of what is left of their branch.
    for top in sorted(tree, key=lambda q: (q is not tree.root, _has_parent(q, by_key), q.name)):
        for label, queue in _branches(top, drawn) if top.spec or whole else ():
            if seen := by_key.get(queue.name):
                columns = amounts[queue.name]
                held, deserved, limit = (column.get(name) for column in columns)
                bar = _bar(held or 0, deserved or 0, scale if limit is None else limit, scale)
                shown = [_amount(column, name) for column in columns]
                note = _note(seen, queue) or _ignored(seen)
                rows.append([label, seen.status.state, *_gangs(seen), *shown, bar, note])
    header = ["NAME", "STATE", "RUNNING", "WAITING", "USED", "DESERVED", "LIMIT", name, ""]
    printing.print_table(header, rows)
    click.echo(f"\n{_LEGEND}")


def _in_force(seen: AnyQueue, field: str, amounts: Resources) -> Resources:
    """Without what the scheduler has reported to have no effect."""
    ignored = {each.field for each in seen.status.ignored}
    return {n: q for n, q in amounts.items() if ignored.isdisjoint((field, f"{field}[{n}]"))}


def _ignored(seen: AnyQueue) -> str:
    fields = ", ".join(each.field for each in seen.status.ignored)
    return fields and f"no effect: {fields}"


def _gangs(seen: AnyQueue) -> tuple[int, int]:
    """Running and waiting, as `top` counts them. Until the scheduler has, by PodGroups alone."""
    status = seen.status
    if status.running_gangs is None or status.waiting_gangs is None:
        return status.running, status.pending + status.inqueue
    return status.running_gangs, status.waiting_gangs


def _has_parent(queue: Queue, by_key: dict[str, AnyQueue]) -> bool:
    return queue.name in by_key and parent_key(by_key[queue.name]) in by_key


def _branches(
    queue: Queue, drawn: set[Queue], twig: str = "", trunk: str = ""
) -> Iterator[tuple[str, Queue]]:
    if queue in drawn:
        return
    drawn.add(queue)
    yield twig + queue.name, queue
    children = sorted(set(queue.children) - drawn, key=lambda child: natural(child.name))
    for child in children:
        joint, below = ("└─ ", "   ") if child is children[-1] else ("├─ ", "│  ")
        yield from _branches(child, drawn, trunk + joint, trunk + below)


def _bar(used: int, deserved: int, limit: int, scale: int) -> str:
    held, owed, most = (
        -(-amount * _BAR_WIDTH // max(scale, 1)) for amount in (used, deserved, limit)
    )
    within = min(held, owed) if deserved else held
    return ("█" * within).ljust(held, "▓").ljust(owed, "▒").ljust(most, "·")


def _amount(amounts: Resources, name: str) -> str:
    return format_amount(name, amounts[name]) if name in amounts else "-"


def _note(seen: AnyQueue, queue: Queue) -> str:
    if isinstance(seen, QueueObject):
        has_groups = any(getattr(seen.status, phase) for phase in PHASES)
        return complaint(queue, has_groups=has_groups).removeprefix(f"{queue.scope} ")
    unready = (c for c in seen.status.conditions if (c.type, c.status) == ("Ready", "False"))
    return next((condition.reason for condition in unready), "")
