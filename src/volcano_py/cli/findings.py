"""Prints what `doctor` and `config check` have found."""

from collections import Counter
from collections.abc import Mapping, Sequence

import click

from volcano_py.cli.printing import print_data, printable
from volcano_py.doctor.findings import Finding, Level

_MAX_OBJECTS = 10
_INDENT = " " * 11


def report_and_exit(by_subject: Mapping[str, Sequence[Finding]], output: str | None) -> None:
    """The exit status is 1 if there is an error among them."""
    counts = Counter(finding.level for findings in by_subject.values() for finding in findings)
    if output:
        items = [
            {
                "check": subject,
                **finding._asdict(),
                "level": finding.level.value,
                "objects": [*finding.objects],
            }
            for subject, findings in by_subject.items()
            for finding in findings
        ]
        print_data({"findings": items}, output)
    else:
        for subject, findings in by_subject.items():
            click.echo(printable(subject))
            for finding in findings:
                _print(finding)
        levels = (Level.ERROR, Level.WARNING, Level.NOTE)
        click.echo(", ".join(f"{counts[x]} {x}{'' if counts[x] == 1 else 's'}" for x in levels))
    raise SystemExit(1 if counts[Level.ERROR] else 0)


def _print(finding: Finding) -> None:
    lines = list(finding.objects[:_MAX_OBJECTS])
    if more := len(finding.objects) - len(lines):
        lines.append(f"and {more} more; -o json lists them")
    if finding.remedy:
        lines.append(f"To do: {finding.remedy}")
    click.echo(printable(f"  {finding.level:<9}{finding.message}"))
    for line in lines:
        click.echo(printable(_INDENT + line))
