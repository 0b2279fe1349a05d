import re
import time
from collections.abc import Sequence
from datetime import date
from functools import partial

import click

from volcano_py.accounting.spreadsheet import as_csv
from volcano_py.accounting.usage import (
    DIMENSIONS,
    Dimension,
    Hours,
    Total,
    grand_total,
    totals,
)
from volcano_py.api.budget import day_of, period_of
from volcano_py.api.duration import parse_duration
from volcano_py.cli.kubectl import all_namespaces_option, namespace_option, with_client
from volcano_py.cli.printing import print_data, print_table, warn
from volcano_py.errors import suggest
from volcano_py.kube.client import Client
from volcano_py.kube.usage import fetch_usage

_HEADINGS = ("ACCELERATOR-HOURS", "BORROWED", "LOST", "CPU-HOURS")


def _day(text: str, *, last: bool) -> date:
    """A month stands for its first day or, with `last`, for its last."""
    try:
        if re.fullmatch(r"\d{4}-\d\d", text):
            first, following = period_of(date.fromisoformat(f"{text}-01"), "month")
            return following - date.resolution if last else first
        if text[-1:].isalpha():
            return day_of(time.time() - parse_duration(text))
        return date.fromisoformat(text)
    except (ValueError, OverflowError, OSError):
        forms = "a day such as 2026-03-31, a month such as 2026-03, or a time ago such as 7d"
        raise ValueError(f"{text[:40]!r} is not {forms}") from None


def _first_day(text: str) -> date:
    return _day(text, last=False)


def _last_day(text: str) -> date:
    return _day(text, last=True)


def _dimensions(text: str) -> tuple[Dimension, ...]:
    known = {str(name): name for name in DIMENSIONS}
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{unknown[0]!r} is unknown; {suggest(unknown[0], known)}")
    return tuple(known[name] for name in names)


_day_option = partial(click.option, metavar="DAY")


@click.command("usage")
@_day_option("--since", type=_first_day, help="Else the first of the month.")
@_day_option("--until", type=_last_day, help="The last day that counts. Else today.")
@click.option(
    "--by",
    "groupings",
    type=_dimensions,
    multiple=True,
    metavar="FIELD,...",
    help=f"Of {', '.join(DIMENSIONS)}. Else queue.",
)
@namespace_option
@all_namespaces_option
@click.option("-o", "--output", type=click.Choice(["json", "yaml", "csv"]), help="Print as data.")
@with_client
async def command(
    client: Client,
    since: date | None,
    until: date | None,
    groupings: Sequence[Sequence[Dimension]],
    namespace: str,
    all_namespaces: bool,
    output: str | None,
) -> None:
    """Show accelerator-hours and CPU-hours.

    Days are in UTC. A DAY is 2026-03-31, a month such as 2026-03, or a time ago such as 7d.
    """
    until = until or day_of(time.time())
    since = since or until.replace(day=1)
    if since > until:
        raise click.UsageError(f"--since {since} is after --until {until}")
    by = list(dict.fromkeys(name for names in groupings or [DIMENSIONS[:1]] for name in names))
    reading = await fetch_usage(client, since, until, "" if all_namespaces else namespace)
    for problem in reading.problems:
        warn(f"Warning: {problem}; its hours are left out")
    rows = totals(reading.usage, by)
    if output == "csv":
        click.echo(as_csv(rows, by), nl=False)
    elif output:
        period = {"since": str(since), "until": str(until)}
        items = [row.wire() for row in rows]
        print_data({**period, "items": items, "problems": reading.problems}, output)
    elif rows:
        _print_table(rows, by, grand_total(reading.usage))
    else:
        place = "" if all_namespaces else f" in namespace {namespace}"
        warn(f"No usage{place} from {since} to {until}.")


def _print_table(rows: Sequence[Total], by: Sequence[Dimension], total: Hours) -> None:
    lines = [([name or "<none>" for name in row.group.values()], row.hours) for row in rows]
    if len(rows) > 1:
        lines.append((["TOTAL", *[""] * (len(by) - 1)], total))
    cells = ([*names, *(f"{amount:,.2f}" for amount in hours)] for names, hours in lines)
    print_table([*map(str.upper, by), *_HEADINGS], cells)
