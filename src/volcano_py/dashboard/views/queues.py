"""The tree of queues, with who lends and who borrows."""

from collections import Counter

from volcano_py.api.base import Json
from volcano_py.api.natural import natural
from volcano_py.api.quantity import MODEL_PREFIX, is_model
from volcano_py.api.queue import ROOT_QUEUE, ClusterQueueStatus
from volcano_py.cluster.queues.queue import Queue
from volcano_py.dashboard.views.context import NotFound, ViewContext, add


def queues(context: ViewContext) -> Json:
    picture = context.picture
    known = {queue.name: queue for queue in picture.cluster.queues}
    jobs = Counter[tuple[str, str]]()
    wanted: dict[str, float] = {}
    for work in picture.work.values():
        for queue in known[work.queue].lineage if work.queue in known else ():
            jobs[queue.name, work.state] += 1
            add(wanted, {queue.name: work.wants})
    rows = [_row(context, queue, jobs, wanted) for queue in _depth_first(list(known.values()))]
    _add_loans(rows)
    shown = [row for row in rows if context.sight.sees_queue(row["name"])]
    hidden = [row for row in rows if row["leaf"] and not context.sight.sees_queue(row["name"])]
    others = {field: sum(row[field] for row in hidden) for field in ("used", "borrows", "lends")}
    return {
        "items": shown,
        "others": others | {"queues": len(hidden)},
        "total": sum(node.shared for node in picture.overview.nodes),
    }


def queue(context: ViewContext, name: str) -> Json:
    found: Json | None = next(
        (row for row in queues(context)["items"] if row["name"] == name), None
    )
    if found is None:
        raise NotFound("there is no such queue, or you may not see it")
    return found


def _depth_first(queues: list[Queue]) -> list[Queue]:
    listed = [q for q in queues if (q.spec or q.gang_count) and q.name != ROOT_QUEUE]
    return sorted(listed, key=lambda queue: [natural(up.name) for up in _below_root(queue)])


def _below_root(queue: Queue) -> list[Queue]:
    return [above for above in reversed(queue.lineage) if above.name != ROOT_QUEUE]


def _row(
    context: ViewContext, queue: Queue, jobs: Counter[tuple[str, str]], wanted: dict[str, float]
) -> Json:
    picture = context.picture
    status = picture.queue_statuses.get(queue.name) or ClusterQueueStatus()
    ignored = {each.field for each in status.ignored}
    return {
        "name": queue.name,
        "depth": len(_below_root(queue)) - 1,
        "leaf": not queue.children,
        "state": queue.state if queue.spec else "Missing",
        "problem": context.sight.masked(queue.problem) or None,
        "running": jobs[queue.name, "Running"] + jobs[queue.name, "Stalled"],
        "waiting": jobs[queue.name, "Waiting"],
        "used": picture.amount(queue.allocated),
        "wanted": wanted.get(queue.name, 0),
        "guarantee": None if "guarantee" in ignored else picture.stated(queue.guarantee),
        "share": context.forecast.shares.get(queue.name),
        "limit": picture.stated(queue.capability),
        "modelLimits": {
            name.removeprefix(MODEL_PREFIX): limit
            for name, limit in queue.capability.items()
            if is_model(name) and f"capability[{name}]" not in ignored
        },
        "budgets": [each.model_dump(by_alias=True) for each in status.budgets],
    }


def _add_loans(rows: list[Json]) -> None:
    """GPUs above a share are borrowed. Those with idle shares lend them, each in proportion."""
    for row in rows:
        balance = 0 if row["share"] is None else row["used"] - row["share"]
        row["borrows"], row["lends"] = max(0, balance), max(0, -balance)
    leaves = [row for row in rows if row["leaf"]]
    borrowed, idle = (sum(row[field] for row in leaves) for field in ("borrows", "lends"))
    for row in rows:
        row["lends"] *= min(1, borrowed / idle) if idle else 0
