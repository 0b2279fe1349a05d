"""`queue create`, `queue edit` and `queue delete`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click
import uvloop
from pydantic.alias_generators import to_camel

from volcano_py.api.base import Json, split_key
from volcano_py.api.namespace_queue import NAMESPACE_QUEUE, NamespaceQueue, NamespaceQueueSpec
from volcano_py.api.quantity import CPU, MEMORY, PODS, parse_amount
from volcano_py.api.queue import DEFAULT_QUEUE, QUEUE, ROOT_QUEUE
from volcano_py.cli import kubectl, printing
from volcano_py.cli.completion import queue_completions
from volcano_py.cli.parameters import duration
from volcano_py.cli.queue_names import parent_reference, queue_key
from volcano_py.cli.queue_requests import fetch_queue, place_option, queue_name, read_queue, switch
from volcano_py.cli.reader import Reader
from volcano_py.controllers.queue.commands import CLOSE
from volcano_py.controllers.queue.directory import AnyQueue, kind_of, parent_key
from volcano_py.errors import UserError, suggest
from volcano_py.kube.client import Client
from volcano_py.kube.credentials import Credentials

_NONE = "none"
_PLAIN_RESOURCES = (CPU, MEMORY, PODS, "ephemeral-storage")
_AMOUNT_FIELDS = ("capability", "deserved", "guarantee")


def _amounts(text: str) -> dict[str, str | None]:
    amounts: dict[str, str | None] = {}
    for entry in text.split(","):
        name, _, amount = map(str.strip, entry.partition("="))
        if not (name and amount):
            raise ValueError(f"{entry!r} is not RESOURCE=AMOUNT, such as nvidia.com/gpu=8")
        # The API server would store `gpu`, and it would limit nothing.
        if not ("/" in name or name in _PLAIN_RESOURCES or name.startswith("hugepages-")):
            raise ValueError(f"{name!r} is no resource; try cpu, memory or nvidia.com/gpu")
        if amount != _NONE:
            parse_amount(name, amount)
        amounts[name] = None if amount == _NONE else amount
    return amounts


def _duration_or_none(text: str) -> str:
    return text if text == _NONE else duration(text)


_amounts_option = partial(click.option, type=_amounts, multiple=True, metavar="RESOURCE=AMOUNT,...")
_duration_option = partial(click.option, type=_duration_or_none, metavar="DURATION")
_SPEC_OPTIONS = (
    click.option("--parent", metavar="QUEUE", shell_complete=queue_completions),
    _amounts_option("--capability", help="The ceiling."),
    _amounts_option("--deserved", help="The share, which it lends while idle."),
    _amounts_option("--guarantee", help="The floor, which it never lends."),
    click.option("--weight", type=click.IntRange(1, 65535), help="Its part, under proportion."),
    click.option("--priority", type=click.IntRange(0, 2**31 - 1), help="Higher is served first."),
    click.option(
        "--reclaimable/--no-reclaimable", default=None, help="Whether others may evict from it."
    ),
    click.option("--dequeue-strategy", type=click.Choice(["fifo", "traverse"])),
    _duration_option("--max-run-time", help="End its jobs after this long."),
    _duration_option("--min-runtime", help="Evict none of its jobs before this long."),
    click.option(
        "--allowed-namespaces",
        metavar="NAME,...",
        help="Only these may submit, or attach a NamespaceQueue. * is all.",
    ),
)


def _spec_options(command: Callable[..., None]) -> Callable[..., None]:
    """Each is passed under the name of its field in the spec."""
    for option in reversed(_SPEC_OPTIONS):
        command = option(command)
    return command


@click.command()
@click.argument("name")
@_spec_options
@click.option("--dry-run", is_flag=True, help="Print the queue. No cluster is needed.")
@place_option
@kubectl.connection_options
def create(
    name: str,
    dry_run: bool,
    place: str | None,
    kubeconfig: str | None,
    context: str | None,
    **flags: Any,
) -> None:
    """Create a Queue, or with NAMESPACE/NAME a NamespaceQueue."""

    async def send(credentials: Credentials) -> None:
        key = queue_key(name, place, credentials.namespace)
        async with Client(credentials) as client:
            queue = _manifest(key, flags)
            await _check_parent(client, read_queue(queue))
            await client.create(kind_of(key), queue, fieldValidation="Strict")
        click.echo(f"queue {key} created")

    if dry_run:
        printing.print_data(_manifest(queue_key(name, place, "default"), flags), "yaml")
    else:
        uvloop.run(send(Credentials(kubeconfig, context)))


@click.command()
@queue_name
@_spec_options
@place_option
@kubectl.with_client
async def edit(client: Client, name: str, place: str | None, **flags: Any) -> None:
    """Change what the flags name, and keep the rest.

    The value `none` removes an amount, a duration or the list of namespaces.
    """
    raw = await fetch_queue(client, name, place)
    old = read_queue(raw)
    if not (changes := _spec(old.metadata.namespace, flags)):
        raise click.UsageError("give a flag that says what to change")
    new = read_queue(raw | {"spec": _merged(raw.get("spec", {}), changes)})
    if problem := min(set(new.spec.contradictions()) - set(old.spec.contradictions()), default=""):
        raise UserError(problem)
    if parent_key(new) != parent_key(old):
        await _check_parent(client, new)
    key, patch = old.metadata.key, {"metadata": {"uid": old.metadata.uid}, "spec": changes}
    await client.patch(kind_of(key).path_of(key), patch)
    click.echo(f"queue {key} changed")


@click.command()
@queue_name
@place_option
@kubectl.with_client
async def delete(client: Client, name: str, place: str | None) -> None:
    """Delete a queue that has neither work nor children."""
    seen = read_queue(await fetch_queue(client, name, place))
    key, status = seen.metadata.key, seen.status
    if key in (ROOT_QUEUE, DEFAULT_QUEUE):
        raise UserError(f"the queue {key} cannot be deleted")
    for other in await _visible_queues(client, seen):
        if parent_key(other) == key != other.metadata.key:
            raise UserError(f"{key} is the parent of {other.metadata.key}; delete that first")
    groups = status.pending + status.inqueue + status.running + status.unknown
    if groups or any(parse_amount(*held) for held in status.allocated.items()):
        raise UserError(f"{key} still has work; `queue close {key}` keeps more from coming")
    if isinstance(seen, NamespaceQueue):
        await switch(client, seen, CLOSE, drained=True)  # The webhook lets only such a one go.
    await client.delete(kind_of(key).path_of(key), seen.metadata.uid)
    click.echo(f"queue {key} deleted")


def _manifest(key: str, flags: Json) -> Json:
    kind, (namespace, name) = kind_of(key), split_key(key)
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    spec = _merged({}, _spec(namespace, flags))
    queue = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
    if problem := next(read_queue(queue).spec.contradictions(), None):
        raise UserError(problem)
    return queue


def _spec(namespace: str, flags: Json) -> Json:
    """The flags as a merge patch. `namespace` is empty for a Queue."""
    spec: Json = {}
    for field, value in flags.items():
        if value is None or value == ():
            continue
        if namespace and field not in NamespaceQueueSpec.model_fields:
            raise UserError(f"a NamespaceQueue has no --{field.replace('_', '-')}")
        spec[to_camel(field)] = _value(namespace, field, value)
    return spec


def _value(namespace: str, field: str, value: Any) -> object:
    if field in _AMOUNT_FIELDS:
        amounts = {name: amount for given in value for name, amount in given.items()}
        return {"resource": amounts} if field == "guarantee" else amounts
    if field == "parent":
        return parent_reference(value, namespace)
    if value == _NONE:
        return None
    if field == "allowed_namespaces":
        names = map(str.strip, value.split(","))
        return [name if name == "*" else kubectl.checked_name(name) for name in names]
    return value


def _merged(old: Json, patch: Json) -> Json:
    """What the API server makes of a merge patch."""
    changed = {
        key: _merged(old.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in patch.items()
    }
    return {key: value for key, value in (old | changed).items() if value is not None}


async def _check_parent(client: Client, queue: AnyQueue) -> None:
    parent = parent_key(queue)
    known = {other.metadata.key for other in await _visible_queues(client, queue)}
    # One who may list Queues at all sees root.
    if parent and parent not in known and ("/" in parent or ROOT_QUEUE in known):
        raise UserError(f"there is no queue {parent!r} to be the parent; {suggest(parent, known)}")


async def _visible_queues(client: Client, near: AnyQueue) -> Sequence[AnyQueue]:
    reader = Reader(client, near.metadata.namespace or client.credentials.namespace)
    return [
        change.object for change in await reader.changes((QUEUE, NAMESPACE_QUEUE)) if change.object
    ]
