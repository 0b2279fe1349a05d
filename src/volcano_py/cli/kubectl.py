"""What the commands that look at a cluster share: kubectl's flags, tables and ages."""

import functools
import json
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

import click
import uvloop
import yaml

from volcano_py.api.base import VALID_NAME, Json, Metadata
from volcano_py.api.command import COMMAND
from volcano_py.api.kinds import Kind
from volcano_py.errors import UserError
from volcano_py.kube.client import Client
from volcano_py.kube.credentials import Credentials

_F = TypeVar("_F", bound=Callable[..., Any])
_MAX_PREFIX = 200  # A generateName is held to the 253 characters of a name.


def namespace_option(command: _F) -> _F:
    """Passes `namespace`. Under `with_client` it defaults to the context's."""
    return click.option("-n", "--namespace", help="Else the context's namespace.")(command)


def all_namespaces_option(command: _F) -> _F:
    """Passes `all_namespaces`."""
    return click.option("-A", "--all-namespaces", is_flag=True, help="In every namespace.")(command)


def output_option(command: _F) -> _F:
    """Passes `output`: "json", "yaml" or None."""
    formats = click.Choice(["json", "yaml"])
    return click.option("-o", "--output", type=formats, help="Print as data.")(command)


def connection_options(command: _F) -> _F:
    """Passes `kubeconfig` and `context`."""
    file = click.option(
        "--kubeconfig", metavar="FILE", help="Else KUBECONFIG, else ~/.kube/config."
    )
    name = click.option("--context", metavar="NAME", help="Else the kubeconfig's current context.")
    return file(name(command))


def with_client(command: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Add --kubeconfig and --context, and run an async command with a Client as first argument.

    Put it below the other decorators.
    """

    async def connected(credentials: Credentials, options: dict[str, Any]) -> None:
        async with Client(credentials) as client:
            await command(client, **options)

    @connection_options
    @functools.wraps(command)
    def run(kubeconfig: str | None, context: str | None, **options: Any) -> None:
        credentials = Credentials(kubeconfig, context)
        if "namespace" in options:
            options["namespace"] = checked_name(options["namespace"] or credentials.namespace)
        uvloop.run(connected(credentials, options))

    return run


def checked_name(name: str) -> str:
    """Names go into request paths, where an empty one would mean the whole collection."""
    if not VALID_NAME.fullmatch(name):
        raise UserError(f"{name!r} is not a valid name: use lower case, digits, '-' and '.'")
    return name


async def fetch(client: Client, kind: Kind[Any], name: str, namespace: str = "") -> Json:
    found = await client.find(kind.path(namespace, checked_name(name)))
    if found is None:
        place = f" in namespace {namespace!r}" if kind.namespaced else ""
        raise UserError(f"{kind.name} {name!r} not found{place}")
    return found


async def send_command(client: Client, kind: Kind[Any], target: Metadata, action: str) -> None:
    """Create a Command. Its target owns it, so one that is never taken goes with the target."""
    reference = {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "name": target.name,
        "uid": target.uid,
        "controller": True,
    }
    metadata = {
        "generateName": f"{target.name[:_MAX_PREFIX].rstrip('.-')}-{action.lower()}-",
        "namespace": target.namespace or "default",
        "ownerReferences": [reference],
    }
    await client.create(COMMAND, {"metadata": metadata, "action": action, "target": reference})


def print_data(data: object, output: str) -> None:
    if output == "json":
        click.echo(json.dumps(data, indent=4))
    else:
        click.echo(yaml.safe_dump(data, sort_keys=False, allow_unicode=True), nl=False)


def print_list(items: Iterable[Json], output: str) -> None:
    """Print API objects in the envelope that `kubectl get` uses."""
    print_data({"apiVersion": "v1", "kind": "List", "items": list(items)}, output)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    for line in table_lines(header, rows):
        click.echo(indent + line)


def table_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Plain columns. No cell is cut, wrapped, or read as markup or as a number."""
    lines = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["   ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def warn(text: str) -> None:
    click.echo(printable(text), err=True)


def printable(text: str) -> str:
    """Other people write what we print, so it must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def age(since: float, now: float | None = None) -> str:
    """The time since a Unix timestamp, in at most two units: 45s, 3m20s, 5h, 2d4h."""
    seconds = max(0, int((time.time() if now is None else now) - since))
    for size, unit, part_size, part_unit in (
        (86400, "d", 3600, "h"),
        (3600, "h", 60, "m"),
        (60, "m", 1, "s"),
    ):
        whole, rest = divmod(seconds, size)
        if whole >= 2:
            part = rest // part_size if whole < 10 else 0
            return f"{whole}{unit}{part}{part_unit}" if part else f"{whole}{unit}"
    return f"{seconds}s"
