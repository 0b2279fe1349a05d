"""What the form of What if offers, and what came of a try."""

from volcano_py.api.base import Json
from volcano_py.api.natural import natural
from volcano_py.dashboard.views.answers import answer
from volcano_py.dashboard.views.context import ViewContext
from volcano_py.dashboard.what_if import WhatIfAnswer

_UNBLOCKED_SHOWN = 50


def choices(context: ViewContext) -> Json:
    sight, picture = context.sight, context.picture
    nodes = list(picture.nodes.values()) if sight.nodes else []
    nodes.sort(key=lambda node: natural(node.name), reverse=True)  # The first of a model stays.
    examples = {(node.model, node.total): node.name for node in nodes}
    queues = (queue.name for queue in picture.cluster.queues if queue.spec and queue.parent)
    return {
        "namespaces": sorted(filter(sight.sees, picture.cluster.namespaces), key=natural)
        or ["default"],
        "queues": sorted(filter(sight.sees_queue, queues), key=natural),
        "nodes": [
            {"name": name, "model": model, "total": total}
            for (model, total), name in sorted(examples.items())
        ],
        "resource": picture.overview.resources[0],
    }


def outcome(context: ViewContext, found: WhatIfAnswer) -> Json:
    sight, by_gang = context.sight, context.picture.by_gang
    own = [(key, said) for key, said in found.unblocked if sight.sees(said.namespace)]
    others = [(key, said) for key, said in found.unblocked if not sight.sees(said.namespace)]
    victims = (victim for _, said in others for victim in said.evictions)
    return {
        "items": [answer(said, sight) for said in found.submitted],
        "unblocked": [answer(said, sight) for _, said in own[:_UNBLOCKED_SHOWN]],
        "moreUnblocked": max(0, len(own) - _UNBLOCKED_SHOWN),
        "others": {
            "jobs": len(others),
            "amount": sum(by_gang[key].wants for key, _ in others if key in by_gang),
            "evictions": [sight.masked(victim.wire()) for victim in victims],
        },
        "notes": found.notes,
    }
