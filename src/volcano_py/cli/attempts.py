"""The section of `describe` that tells a job's history."""

from collections.abc import Sequence
from datetime import datetime

from volcano_py.api.attempt import Attempt
from volcano_py.api.duration import format_duration
from volcano_py.cli.printing import print_section

_HEADER = ("#", "WAITED", "STARTED", "RAN", "NODES", "OUTCOME")
_NODES_SHOWN = 3


def print_attempts(attempts: Sequence[Attempt] | None) -> None:
    print_section("Attempts", _HEADER, [_row(attempt) for attempt in attempts or ()])


def _row(attempt: Attempt) -> tuple[object, ...]:
    nodes = ",".join(attempt.nodes[:_NODES_SHOWN])
    if (more := attempt.node_count - _NODES_SHOWN) > 0:
        nodes += f" and {more} more"
    waited = _between(attempt.waiting_since, attempt.started_at)
    ran = _between(attempt.started_at, attempt.ended_at)
    return attempt.number, waited, attempt.started_at, ran, nodes, _outcome(attempt)


def _outcome(attempt: Attempt) -> str:
    """Such as: Evicted by preempt for lab/urgent: it has a higher priority."""
    text = attempt.reason
    if attempt.preemptor:
        text += f" by {attempt.action} for {attempt.preemptor}"
    elif attempt.action:
        text += f" by {attempt.action}"
    # The message of an eviction begins by naming the preemptor's PodGroup.
    details = attempt.message.partition(": ")[2] if attempt.preemptor else ""
    text = ": ".join(filter(None, (text, details or attempt.message)))
    if attempt.ended_at:
        return text
    return f"Running, without some pods. {text}" if text else "Running"


def _between(start: str | None, end: str | None) -> str:
    try:
        length = datetime.fromisoformat(end or "") - datetime.fromisoformat(start or "")
    except ValueError:
        return "-"
    return format_duration(max(length.total_seconds(), 0))
