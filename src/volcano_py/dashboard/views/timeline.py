"""Running, reserved and expected work, and maintenance, as spans of time."""

import math
from collections.abc import Iterator
from datetime import datetime

from volcano_py.api.base import Json
from volcano_py.api.maintenance import Window
from volcano_py.api.natural import natural
from volcano_py.dashboard.picture import NodeFacts, Work
from volcano_py.dashboard.views.context import ViewContext
from volcano_py.explanation.answer import few

_SPANS_SHOWN = 40
"""Of each kind: the largest."""


def timeline(context: ViewContext) -> Json:
    picture, sight, queue = context.picture, context.sight, context.query.get("queue")
    own = list(context.own_work())
    # Filtering others' work by queue would show whose it is.
    chosen = [work for work in own if work.queue == queue] if queue else picture.work.values()
    spans: dict[str, list[Json]] = {"running": [], "reserved": [], "expected": [], "unknown": []}
    for work in chosen:
        for kind, span in _spans(context, work):
            if sight.sees(work.namespace):
                span |= {"id": work.id, "name": f"{work.namespace}/{work.name}"}
            spans[kind].append(span)
    unknown = spans.pop("unknown")
    spans["maintenance"] = list(_maintenance(context))
    return {
        "lanes": {kind: _largest(found) for kind, found in spans.items()},
        "unknown": {"jobs": len(unknown), "amount": sum(span["amount"] for span in unknown)},
        "queues": sorted({work.queue for work in own}, key=natural),
    }


def _spans(context: ViewContext, work: Work) -> Iterator[tuple[str, Json]]:
    if work.started is not None:
        yield "running", {"start": work.started, "end": work.ends, "amount": work.uses}
    if work.state != "Waiting":
        return
    expected = context.forecast.expected.get(work.gang_key)
    span: Json = {"start": None, "end": None, "amount": work.wants}
    if expected and expected.start:
        span["start"] = datetime.fromisoformat(expected.start).timestamp()
        span["end"] = span["start"] + expected.seconds if expected.seconds < math.inf else None
    if expected and expected.reserved:
        yield "reserved", span
    else:
        yield "expected" if span["start"] else "unknown", span


def _maintenance(context: ViewContext) -> Iterator[Json]:
    """Nodes that share a window are one span."""
    by_window: dict[Window, list[NodeFacts]] = {}
    for node in context.picture.nodes.values():
        for window in node.maintenance:
            by_window.setdefault(window, []).append(node)
    for (start, end), nodes in by_window.items():
        names = sorted((node.name for node in nodes), key=natural)
        name = few(names, 2) if context.sight.nodes else "Some nodes"
        yield {"name": name, "start": start, "end": end, "amount": sum(n.total for n in nodes)}


def _largest(spans: list[Json]) -> Json:
    """The user's own come before others', and are then shown in the order of time."""
    spans.sort(key=lambda span: ("id" not in span, -span["amount"]))
    shown, rest = spans[:_SPANS_SHOWN], spans[_SPANS_SHOWN:]
    return {
        "spans": sorted(shown, key=lambda span: span["start"] or math.inf),
        "more": {"jobs": len(rest), "amount": sum(span["amount"] for span in rest)},
    }
