"""The verbs that `cronjob`, `jobflow` and `jobtemplate` share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Generic

import click
from pydantic import ValidationError

from volcano_py.api.base import Json
from volcano_py.api.builtin import EVENT
from volcano_py.api.kinds import Kind, T
from volcano_py.cli import kubectl, printing
from volcano_py.cli.parameters import FILE
from volcano_py.errors import UserError, first_problem
from volcano_py.explanation.manifests import read_manifests
from volcano_py.kube.client import Client


@dataclass(frozen=True)
class View(Generic[T]):
    """How the objects of a kind are shown."""

    kind: Kind[T]
    columns: Sequence[str]
    row: Callable[[T], Sequence[object]]
    """A cell for each of `columns`, which stand between the name and the age."""
    print_details: Callable[[T], None]


def add_verbs(group: click.Group, view: View[T]) -> None:
    kind = view.kind

    @group.command("list", help=f"List {kind.name}s.")
    @kubectl.namespace_option
    @kubectl.all_namespaces_option
    @kubectl.output_option
    @kubectl.with_client
    async def list_(
        client: Client, namespace: str, all_namespaces: bool, output: str | None
    ) -> None:
        items = await client.items(kind, "" if all_namespaces else namespace)
        if output:
            printing.print_list(items, output)
        elif not items:
            place = "" if all_namespaces else f" in namespace {namespace}"
            click.echo(f"No {kind.name}s found{place}.", err=True)
        else:
            header, first = ["NAMESPACE", "NAME", *view.columns, "AGE"], 0 if all_namespaces else 1
            printing.print_table(header[first:], (_row(view, item)[first:] for item in items))

    @group.command(help=f"Show a {kind.name} with its Events.")
    @click.argument("name")
    @kubectl.namespace_option
    @kubectl.output_option
    @kubectl.with_client
    async def describe(client: Client, name: str, namespace: str, output: str | None) -> None:
        raw = await kubectl.fetch(client, kind, name, namespace)
        if output:
            printing.print_data(raw, output)
            return
        seen = _read(kind, raw)
        age = printing.age(seen.metadata.created)
        printing.print_fields([("Name", name), ("Namespace", namespace), ("Age", age)])
        view.print_details(seen)
        about_it = f"involvedObject.uid={seen.metadata.uid}"
        printing.print_events(await client.items(EVENT, namespace, fieldSelector=about_it))

    @group.command(help=f"Create the {kind.name}s of a file. If one is refused, none is created.")
    @click.option("-f", "--filename", "path", type=FILE, required=True, help="YAML or JSON.")
    @kubectl.namespace_option
    @kubectl.with_client
    async def create(client: Client, path: Path, namespace: str) -> None:
        bodies = _bodies(kind, path, namespace)
        for body in bodies:
            await client.create(kind, body, fieldValidation="Strict", dryRun="All")
        for body in bodies:
            metadata = (await client.create(kind, body))["metadata"]
            click.echo(f"{group.name} {metadata['name']} created in {metadata['namespace']}")

    @group.command(help=f"Delete {kind.name}s, with the Jobs that they own.")
    @click.argument("names", metavar="NAME...", nargs=-1, required=True)
    @kubectl.namespace_option
    @kubectl.with_client
    async def delete(client: Client, names: tuple[str, ...], namespace: str) -> None:
        for raw in await kubectl.fetch_all(client, kind, names, namespace):
            name = raw["metadata"]["name"]
            await client.delete(kind.path(namespace, name), raw["metadata"]["uid"])
            click.echo(f"{group.name} {name} deleted")


def _bodies(kind: Kind[T], path: Path, namespace: str) -> list[Json]:
    """An object that names its namespace goes there, as with vcctl."""
    bodies = []
    for manifest in read_manifests(path):
        if manifest.typed != (kind.api_version, kind.name):
            raise manifest.error(f"should be a {kind.name} of {kind.api_version}", "kind")
        own = manifest.read(kind.model, manifest.body).metadata.namespace
        # The manifest's body has lost its nulls, and `plugins: {svc: null}` names a plugin.
        written = reduce(getitem, manifest.place, manifest.document.value)
        bodies.append(written | {"metadata": written["metadata"] | {"namespace": own or namespace}})
    return bodies


def _read(kind: Kind[T], raw: Json) -> T:
    try:
        return kind.model.model_validate(raw)
    except ValidationError as error:
        name = raw["metadata"]["name"]
        raise UserError(f"{kind.name} {name} is unreadable: {first_problem(error)}") from error


def _row(view: View[T], raw: Json) -> list[object]:
    place = [raw["metadata"]["namespace"], raw["metadata"]["name"]]
    try:
        seen = _read(view.kind, raw)
    except UserError:  # Stored under a laxer schema. It must not hide the others.
        return [*place, "Unreadable", *"-" * len(view.columns)]
    return [*place, *view.row(seen), printing.age(seen.metadata.created)]
