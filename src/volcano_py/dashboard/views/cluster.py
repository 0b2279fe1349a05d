"""The map. A large area is drawn as its parts' totals, and only a small one node by node."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from volcano_py.api.base import Json
from volcano_py.api.natural import natural
from volcano_py.dashboard.picture import NodeFacts, Work
from volcano_py.dashboard.views.context import (
    OTHERS,
    SERIES_COLOURED,
    Forbidden,
    NotFound,
    ViewContext,
    add,
)

MAX_NODES_DRAWN = 256
_BLOCK = 64
"""Many nodes with no HyperNode between them are drawn in blocks of this size."""

_Parts = Callable[[NodeFacts], dict[str, float]]


@dataclass
class _Area:
    name: str
    children: dict[str, "_Area"] = field(default_factory=dict)
    nodes: list[NodeFacts] = field(default_factory=list)
    """All that are in it, at any depth."""
    direct: list[NodeFacts] = field(default_factory=list)


def cluster(context: ViewContext) -> Json:
    if not context.sight.nodes:
        raise Forbidden("the map needs the right to list nodes")
    picture, query = context.picture, context.query
    trail = _trail(_tree(picture.nodes.values()), query.get("area", ""))
    if trail is None:
        raise NotFound("the cluster has no such HyperNode")
    queues = _coloured_queues(context, trail[-1])
    by_health = query.get("by") == "health"
    parts = context.states if by_health else lambda node: _by_queue(context, node, queues)
    area, node = trail[-1], picture.nodes.get(query.get("node", ""))
    return {
        "trail": [area.name for area in trail[1:]],
        "queues": [] if by_health else queues,
        "area": _drawn(area, parts, None if len(area.nodes) <= MAX_NODES_DRAWN else 2),
        "node": node and _node(context, node),
    }


def placement(context: ViewContext, work: Work, names: Iterable[str]) -> Json | None:
    """The part of the map that holds these nodes, with one job's GPUs set apart."""

    def parts(node: NodeFacts) -> dict[str, float]:
        own = node.by_gang.get(work.gang_key, 0)
        return {"job": own, OTHERS: max(0, node.used - own), "idle": max(0, node.total - node.used)}

    known = context.picture.nodes
    nodes = [known[name] for name in names if name in known]
    depth = None if len(nodes) <= MAX_NODES_DRAWN else 2
    return _drawn(_tree(nodes), parts, depth) if nodes else None


def _tree(nodes: Iterable[NodeFacts]) -> _Area:
    root = _Area("")
    for node in nodes:
        area = root
        area.nodes.append(node)
        for name in node.path:
            area = area.children.get(name) or area.children.setdefault(name, _Area(name))
            area.nodes.append(node)
        area.direct.append(node)
    _divide(root)
    return root


def _divide(area: _Area) -> None:
    for child in area.children.values():
        _divide(child)
    if len(area.direct) > _BLOCK:
        ordered, area.direct = sorted(area.direct, key=lambda node: natural(node.name)), []
        for start in range(0, len(ordered), _BLOCK):
            block = ordered[start : start + _BLOCK]
            name = f"{block[0].name} to {block[-1].name}"
            area.children[name] = _Area(name, nodes=block, direct=block)


def _trail(area: _Area, name: str) -> list[_Area] | None:
    if area.name == name:
        return [area]
    below = (_trail(child, name) for child in area.children.values())
    return next(([area, *trail] for trail in below if trail), None)


def _drawn(area: _Area, parts: _Parts, depth: int | None) -> Json:
    """Down to the nodes, or only `depth` levels of areas and the nodes that are in none."""
    totals: dict[str, float] = {}
    for node in area.nodes:
        add(totals, parts(node))
    names = [] if depth == 0 else sorted(area.children, key=natural)
    direct = [] if depth in (0, 1) else sorted(area.direct, key=lambda node: natural(node.name))
    return {
        "name": area.name,
        "count": len(area.nodes),
        "unhealthy": sum(node.health == "unhealthy" for node in area.nodes),
        "parts": totals,
        "areas": [_drawn(area.children[name], parts, depth and depth - 1) for name in names],
        "nodes": [{"name": n.name, "health": n.health, "parts": parts(n)} for n in direct],
    }


def _coloured_queues(context: ViewContext, area: _Area) -> list[str]:
    """The area's largest users, in the order of their names so that colours seldom change."""
    by_gang, sees = context.picture.by_gang, context.sight.sees_queue
    used = {work.queue: 0.0 for work in by_gang.values() if work.uses and sees(work.queue)}
    for node in area.nodes:
        for key, amount in node.by_gang.items():
            if (work := by_gang.get(key)) and work.queue in used:
                used[work.queue] += amount
    largest = sorted(used, key=lambda name: (-used[name], natural(name)))
    return sorted(largest[:SERIES_COLOURED], key=natural)


def _by_queue(context: ViewContext, node: NodeFacts, queues: Sequence[str]) -> dict[str, float]:
    parts: dict[str, float] = {}
    for key, amount in node.by_gang.items():
        work = context.picture.by_gang.get(key)
        if work and work.queue in queues:
            add(parts, {f"queue/{work.queue}": amount})
    add(parts, {OTHERS: max(0, node.used - sum(parts.values()))})
    if node.health == "unhealthy":
        add(parts, {"unhealthy": max(0, node.total - node.used)})
    else:
        add(parts, context.states(node) | {"used": 0})
    return parts


def _node(context: ViewContext, node: NodeFacts) -> Json:
    there = ((context.picture.by_gang.get(key), amount) for key, amount in node.by_gang.items())
    own = [(work, amount) for work, amount in there if work and context.sight.sees(work.namespace)]
    return {
        "name": node.name,
        "model": node.model,
        "path": node.path,
        "problem": node.problem,
        "maintenance": node.maintenance,
        "parts": context.states(node),
        "jobs": [context.row(work) | {"here": amount} for work, amount in own],
        "others": max(0, node.used - sum(amount for _, amount in own)),
    }
