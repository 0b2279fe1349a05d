"""The list of jobs, and one job with its pods."""

import math
from collections.abc import Callable
from typing import Any

from volcano_py.api.attempt import Attempt
from volcano_py.api.base import Json
from volcano_py.api.natural import natural
from volcano_py.cluster.pods.pod import Pod, State
from volcano_py.dashboard.picture import Work
from volcano_py.dashboard.views.cluster import placement
from volcano_py.dashboard.views.context import ViewContext
from volcano_py.errors import UserError, suggest

PAGE_SIZE = 50
_PODS_SHOWN = 100
_URGENCY = {"Stalled": 0, "Waiting": 1, "Running": 2, "Stopping": 3, "Suspended": 4}
_ORDERS: dict[str, Callable[[Work], Any]] = {
    "state": lambda work: (_URGENCY.get(work.state, len(_URGENCY)), work.state, work.created),
    "name": lambda work: natural(work.name),
    "queue": lambda work: natural(work.queue),
    "pods": lambda work: work.size,
    "gpus": lambda work: work.uses + work.wants,
    "priority": lambda work: work.priority,
    "age": lambda work: -work.created,
}
_FILTERS = ("state", "queue", "namespace", "kind")


def jobs(context: ViewContext) -> Json:
    query, own = context.query, list(context.own_work())
    order = query.get("sort") or "state"
    if (key := _ORDERS.get(order.removeprefix("-"))) is None:
        raise UserError(f"jobs cannot be sorted by that; {suggest(order, _ORDERS)}")
    found = own
    for field in filter(query.get, _FILTERS):
        found = [work for work in found if getattr(work, field) == query[field]]
    for word in query.get("search", "").lower().split()[:10]:
        found = [w for w in found if word in f"{w.namespace}/{w.name} {w.queue}".lower()]
    found = sorted(found, key=lambda work: (key(work), work.id), reverse=order.startswith("-"))
    pages = max(1, math.ceil(len(found) / PAGE_SIZE))
    page = min(context.number("page", 1, 10**6), pages)
    others = [w for w in context.picture.work.values() if not context.sight.sees(w.namespace)]
    return {
        "items": [context.row(work) for work in found[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]],
        "found": len(found),
        "all": len(own),
        "page": page,
        "pages": pages,
        "choices": {
            field: sorted({getattr(work, field) for work in own}, key=natural) for field in _FILTERS
        },
        "others": {"jobs": len(others), "uses": sum(work.uses for work in others)},
    }


def job(context: ViewContext, work: Work) -> Json:
    gang = context.picture.cluster.gangs.by_key.get(work.gang_key)
    pods = list(gang.pods.values()) if gang else []
    # Those in trouble come first, since a large job's list is cut short.
    pods.sort(key=lambda pod: (pod.state in (State.RUNNING, State.SUCCEEDED), natural(pod.name)))
    return context.row(work) | {
        "minimum": gang and gang.spec.min_member,
        "started": work.started,
        "ends": work.ends,
        "pods": [_pod(context, pod) for pod in pods[:_PODS_SHOWN]],
        "podCount": len(pods),
        "map": placement(context, work, {pod.node for pod in pods if pod.node}),
        "history": [_attempt(context, attempt) for attempt in reversed(work.attempts)],
        "mayOpenMap": context.sight.nodes,
    }


def _attempt(context: ViewContext, attempt: Attempt) -> Json:
    shown: Json = context.sight.masked(attempt.model_dump(by_alias=True))
    return shown


def _pod(context: ViewContext, pod: Pod) -> Json:
    trouble = pod.node_down.message if pod.node_down else pod.stall and pod.stall.error
    return {
        "name": pod.name,
        "state": "Starting" if pod.state is State.BOUND else pod.state.name.title(),
        "trouble": trouble or None,
        "node": pod.node,
        "amount": context.picture.amount_of(pod),
        "created": pod.created,
    }
