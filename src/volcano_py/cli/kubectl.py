"""What the commands that look at a cluster share: kubectl's flags, and requests by name."""

import functools
from collections.abc import Awaitable, Callable, Iterable
from http import HTTPStatus
from typing import Any, TypeVar

import click
import uvloop

from volcano_py.api.base import VALID_NAME, Json
from volcano_py.api.kinds import Kind
from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.credentials import Credentials

_F = TypeVar("_F", bound=Callable[..., Any])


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


async def find_if_allowed(client: Client, path: str) -> Json | None:
    """None if the object does not exist, or the user may not read it."""
    try:
        return await client.find(path)
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return None


async def fetch_all(
    client: Client, kind: Kind[Any], names: Iterable[str], namespace: str
) -> list[Json]:
    """Check every name first, so that a mistake in one leaves all as they were."""
    return [await fetch(client, kind, name, namespace) for name in dict.fromkeys(names)]
