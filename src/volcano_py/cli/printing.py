"""Tables, fields, ages and data, as kubectl prints them."""

import json
import time
from collections.abc import Iterable, Sequence
from datetime import datetime

import click
import yaml

from volcano_py.api.base import Json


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


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """A line for each label that has a value."""
    for label, value in fields:
        if value not in (None, ""):
            click.echo(printable(f"{label + ':':<15} {value}"))


def print_section(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        click.echo(f"{title}:")
        print_table(header, rows, indent="  ")
    else:
        print_fields([(title, "<none>")])


def print_events(events: Iterable[Json]) -> None:
    rows: list[list[object]] = []
    for event in sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"])):
        stamp = event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]
        ago = age(datetime.fromisoformat(stamp).timestamp())
        rows.append([event.get("type", ""), event.get("reason", ""), ago, event.get("message", "")])
    print_section("Events", ["TYPE", "REASON", "AGE", "MESSAGE"], rows)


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
