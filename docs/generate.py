"""Writes the pages of reference/ that come from the code. `make docs` runs it."""

import inspect
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import get_args, get_origin

import click
from prometheus_client.metrics import MetricWrapperBase
from pydantic import BaseModel

from volcano_py import metrics
from volcano_py.api.base import Json
from volcano_py.api.crds import custom_resource_definitions
from volcano_py.cli.main import main
from volcano_py.runtime.metrics.queue_metrics import SERIES
from volcano_py.scheduling.actions import ACTIONS
from volcano_py.scheduling.framework.arguments import why_ignored
from volcano_py.scheduling.framework.flags import IGNORED_FLAGS, WORKING_FLAGS
from volcano_py.scheduling.framework.installed import Catalogue
from volcano_py.scheduling.framework.metrics_source import MetricsSource

FOLDER = Path(__file__).parent / "reference"


def pages() -> dict[str, str]:
    made = {"config": _config(), "cli": _cli(), "crds": _crds(), "metrics": _metrics()}
    note = "<!-- Generated from the code by `make docs`. -->"
    return {f"{name}.md": "\n\n".join([note, *parts]) + "\n" for name, parts in made.items()}


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    if cells:
        yield "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *cells])


def _config() -> Iterator[str]:
    yield "# The scheduler config"
    yield "[Configuration](../how-to/configuration.md) shows the file and how its parts combine."
    yield "## Actions"
    for name, action in ACTIONS.items():
        yield f"### `{name}`"
        if (usual := name.removeprefix("gang")) != name:
            yield f"Another name for [`{usual}`](#{usual})."
        else:
            yield from _arguments(action.arguments_model)
    yield "## Plugins"
    for name, plugin in sorted(Catalogue().plugins.items()):
        yield f"### `{name}`"
        yield inspect.cleandoc(plugin.__doc__ or "").partition("\n\n")[0]
        yield from _arguments(plugin.arguments_model)
    yield "## Flags beside a plugin's name"
    yield "These work: " + ", ".join(f"`{flag}`" for flag in WORKING_FLAGS) + "."
    yield from _table(["Has no effect", "Since"], ([f"`{f}`", w] for f, w in IGNORED_FLAGS.items()))
    yield "## The key `metrics`"
    yield "Where the plugins for [measured load](../concepts/measured-load.md) read it."
    yield from _arguments(MetricsSource)


def _arguments(model: type[BaseModel]) -> Iterator[str]:
    yield from _table(["Argument", "Default", "Meaning"], _argument_rows(model, ""))


def _argument_rows(model: type[BaseModel], prefix: str) -> Iterator[list[str]]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        types = [field.annotation, *get_args(field.annotation)]
        if get_origin(field.annotation) is dict:  # Its keys are the user's, so its text tells.
            types = []
        if inner := [t for t in types if inspect.isclass(t) and issubclass(t, BaseModel)]:
            yield from _argument_rows(inner[0], f"{key}: ")
        elif why := why_ignored(field):
            yield [f"`{key}`", "", f"Has no effect: {why}."]
        else:
            plain = isinstance(field.default, bool | int | float | str) and field.default != ""
            default = f"`{json.dumps(field.default)}`" if plain else ""
            yield [f"`{key}`", default, field.description or ""]


def _cli() -> Iterator[str]:
    yield "# The command line"
    settings = main.context_settings | {"terminal_width": 100}
    yield from _command(click.Context(main, info_name="volcano-py", **settings))


def _command(context: click.Context) -> Iterator[str]:
    yield f"## `{context.command_path}`"
    yield f"```text\n{context.get_help()}\n```"
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            if (command := group.get_command(context, name)) and not command.hidden:
                yield from _command(click.Context(command, context, name))


def _crds() -> Iterator[str]:
    yield "# Custom resources"
    for crd in custom_resource_definitions():
        spec, (version,) = crd["spec"], crd["spec"]["versions"]
        schema = version["schema"]["openAPIV3Schema"]
        yield f"## {spec['names']['kind']}"
        yield f"`{spec['group']}/{version['name']}`, {spec['scope'].lower()}. " + (
            schema.get("description", "")
        )
        rows = (row for row in _fields(schema, "") if row[0] not in ("`apiVersion`", "`kind`"))
        yield from _table(["Field", "Type", "Default", "Meaning"], rows)


def _fields(schema: Json, prefix: str) -> Iterator[list[str]]:
    for name, field in schema.get("properties", {}).items():
        kind = ", ".join(f"`{value}`" for value in field.get("enum", ())) or field.get("type", "")
        default = (
            f"`{json.dumps(field['default'])}`" if field.get("default") not in (None, {}) else ""
        )
        yield [f"`{prefix}{name}`", kind, default, field.get("description", "")]
        yield from _fields(field, f"{prefix}{name}.")
        yield from _fields(field.get("items", {}), f"{prefix}{name}[].")


def _metrics() -> Iterator[str]:
    yield "# Metrics"
    yield "[Monitoring](../how-to/monitor.md) says how to collect them, and how they are sampled."
    rows = [(f"volcano_{name}", "gauge", labels, text) for name, (text, labels) in SERIES.items()]
    for value in vars(metrics).values():
        series = value._histogram if isinstance(value, metrics.QueueHistogram) else value
        if isinstance(series, MetricWrapperBase):
            (family,) = series.describe()
            name = family.name + ("_total" if family.type == "counter" else "")
            rows.append((name, family.type, series._labelnames, family.documentation))
    yield from _table(
        ["Name", "Type", "Labels", "Meaning"],
        ([f"`{name}`", kind, ", ".join(labels), text] for name, kind, labels, text in sorted(rows)),
    )


if __name__ == "__main__":
    for page, text in pages().items():
        (FOLDER / page).write_text(text)
