"""GPUs by model, the longest waits, and what needs an admin."""

from collections import Counter
from collections.abc import Iterator
from urllib.parse import quote, urlencode

from volcano_py.api.base import Json
from volcano_py.api.natural import natural
from volcano_py.dashboard.views.context import ViewContext, add
from volcano_py.explanation.answer import few

_WAITS_SHOWN = 6
_PROBLEMS_SHOWN = 12
_SILENT_SECONDS = 60


def overview(context: ViewContext) -> Json:
    picture, sight = context.picture, context.sight
    total: dict[str, float] = {}
    models: dict[str, dict[str, float]] = {}
    for node in picture.nodes.values():
        states = context.states(node)
        add(total, states)
        add(models.setdefault(node.model, {}), states)
    own = [work for work in picture.waiting if sight.sees(work.namespace)]
    problems = [{"text": text, "link": link} for text, link in _problems(context)]
    return {
        "total": total,
        "models": [{"name": name, "parts": models[name]} for name in sorted(models)],
        "nodes": len(picture.nodes),
        "states": Counter(work.state for work in picture.work.values()),
        "wanted": sum(work.wants for work in picture.waiting),
        "longestWaits": [context.row(work) for work in own[:_WAITS_SHOWN]],
        "othersWaiting": len(picture.waiting) - len(own),
        "problems": problems[:_PROBLEMS_SHOWN],
        "moreProblems": max(0, len(problems) - _PROBLEMS_SHOWN),
    }


def _problems(context: ViewContext) -> Iterator[tuple[str, str]]:
    """Each with the address of the screen that says more."""
    picture, sight = context.picture, context.sight
    silent = [
        work
        for work in picture.waiting
        if work.wants and not work.reason and picture.now - work.created > _SILENT_SECONDS
    ]
    if silent:
        text = (
            f"No reason is on record for {len(silent):,} of the waiting jobs. Is the scheduler up?"
        )
        yield text, "jobs?state=Waiting"
    if sight.nodes:
        by_problem: dict[str, list[str]] = {}
        for node in picture.nodes.values():
            if node.problem:
                by_problem.setdefault(node.problem, []).append(node.name)
        for problem, names in by_problem.items():
            query = {"by": "health"} | ({"node": names[0]} if len(names) == 1 else {})
            yield f"{few(sorted(names, key=natural), 3)}: {problem}", f"cluster?{urlencode(query)}"
        for name, fault in picture.cluster.topology.tree.faults.items():
            yield f"HyperNode {name}: {fault.message}", "cluster"
    for queue in picture.cluster.queues:
        if queue.fault and (queue.spec or queue.gang_count) and sight.sees_queue(queue.name):
            yield sight.masked(f"{queue.scope} {queue.problem}"), "queues"
    for name in filter(sight.sees_queue, picture.queue_statuses):
        status = picture.queue_statuses[name]
        for ignored in status.ignored:
            yield f"queue/{name}: {ignored}", f"queues/{name}"
        for budget in status.budgets:
            if budget.state != "Available":
                used = f"{budget.used_hours:,.0f} of its {budget.accelerator_hours:,.0f} hours"
                yield f"queue/{name} has used {used} this {budget.period}", f"queues/{name}"
    for work in context.own_work():
        if work.state == "Stalled":
            yield (
                f"{work.namespace}/{work.name}: {sight.masked(work.reason)}",
                f"jobs/{quote(work.id)}",
            )
