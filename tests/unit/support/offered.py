"""Names all that a program may rely on, one line each, so that two releases can be compared."""

import click
from prometheus_client.metrics import MetricWrapperBase

from volcano_py import metrics, plugin
from volcano_py.api.crds import custom_resource_definitions
from volcano_py.cli.main import main


def offered(queue_series):
    lines = {
        *_commands(click.Context(main, info_name="volcano-py", **main.context_settings)),
        *_metrics(queue_series),
    }
    for crd in custom_resource_definitions():
        for version in crd["spec"]["versions"]:
            kind = f"{crd['spec']['names']['kind']}/{version['name']}"
            lines.update(_fields(version["schema"]["openAPIV3Schema"], f"field {kind}"))
    return lines | {f"import {name}" for name in plugin.__all__}


def _commands(context):
    yield f"command {context.command_path}"
    for option in context.command.params:
        if isinstance(option, click.Option):
            for flag in (*option.opts, *option.secondary_opts):
                yield f"command {context.command_path} {flag}"
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            yield from _commands(click.Context(group.get_command(context, name), context, name))


def _metrics(queue_series):
    for name, (_, labels) in queue_series.items():
        yield f"metric volcano_{name} {sorted(labels)}"
    for value in vars(metrics).values():
        if isinstance(series := getattr(value, "_histogram", value), MetricWrapperBase):
            yield f"metric {series._name} {sorted(series._labelnames)}"


def _fields(schema, path):
    yield f"{path} {schema.get('type', 'any')}"
    yield from (f"{path} = {value}" for value in schema.get("enum", ()))
    for name, field in schema.get("properties", {}).items():
        yield from _fields(field, f"{path}.{name}")
    for inner in (schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from _fields(inner, f"{path}[]")
