"""Prints what `explain` has found."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import click

from volcano_py.api.natural import natural
from volcano_py.api.quantity import PODS, is_accelerator
from volcano_py.cli.printing import age, print_fields, print_section, printable
from volcano_py.explanation.answer import Answer, few
from volcano_py.explanation.groupless import SUSPENDED

_ROWS_SHOWN = 20
_HEADLINES = {
    "Waits": ("is waiting", "would wait"),
    "Starts": ("can start now", "would start now"),
    "StartsAfterEvictions": (
        "can start once evicted pods have gone",
        "would start once evicted pods have gone",
    ),
    "Placed": ("is not waiting: its pods have their nodes",) * 2,
    "Ended": ("has ended",) * 2,
}


def print_answers(answers: Sequence[Answer], now: float, *, dry_run: bool) -> None:
    for number, answer in enumerate(answers):
        headline = _HEADLINES[answer.verdict][dry_run]
        if answer.reason and answer.verdict.startswith("Starts"):
            headline += ", with some of its pods"
        if (answer.reason or "").startswith(SUSPENDED):
            headline = "is suspended"
        title = printable(f"{answer.kind} {answer.namespace}/{answer.name} {headline}.")
        click.echo(f"\n{title}" if number else title)
        print_fields(_fields(answer, now))
        by_node: dict[str, list[str]] = {}
        for pod in sorted(answer.placements, key=natural):
            by_node.setdefault(answer.placements[pod], []).append(pod)
        nodes = [[node, few(by_node[node])] for node in sorted(by_node, key=natural)]
        _print_first_rows("Placement", ["NODE", "PODS"], nodes)
        victims = [[victim.pod, victim.node, victim.reason] for victim in answer.evictions]
        _print_first_rows("Evictions", ["POD", "NODE", "REASON"], victims)


def _fields(answer: Answer, now: float) -> Iterator[tuple[str, str | None]]:
    yield "Warning", " ".join(answer.warnings)
    yield "Reason", answer.reason
    yield "On record", answer.recorded_reason
    needs = answer.needs or {}
    names = sorted(needs, key=lambda name: (name != PODS, not is_accelerator(name)))
    amounts = (f"{needs[name]} {name}" for name in names)
    yield "Needs", ", ".join("1 pod" if amount == "1 pods" else amount for amount in amounts)
    place = f", place {answer.position} of {answer.waiting}" if answer.position else ""
    yield "Queue", answer.queue and answer.queue + place
    if answer.ahead and answer.position:
        unnamed = answer.position - 1 - len(answer.ahead)
        yield "Behind", ", ".join(answer.ahead) + (f" and {unnamed} more" if unnamed else "")
    if answer.expected_start:
        start = datetime.fromisoformat(answer.expected_start).timestamp()
        terms = "room is reserved" if answer.reserved else "if nothing else takes the room"
        if answer.expected_start_learned:
            terms += "; by learned run times"
        wait = f"in {age(now, start)}" if start > now else "overdue"
        yield "Expected start", f"{answer.expected_start} ({wait}; {terms})"
    elif answer.verdict == "Waits":
        yield "Expected start", "unknown; room is reserved" if answer.reserved else "unknown"
    yield "Run time", answer.learned_run_time and f"{answer.learned_run_time} (learned)"
    yield "Unblocked by", answer.remedy


def _print_first_rows(title: str, header: list[str], rows: list[list[str]]) -> None:
    if rows:
        print_section(title, header, rows[:_ROWS_SHOWN])
    if len(rows) > _ROWS_SHOWN:
        click.echo(f"  and {len(rows) - _ROWS_SHOWN} more; -o json lists all")
