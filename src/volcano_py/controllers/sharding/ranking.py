"""Volcano's sharding policies, which choose a scheduler's nodes by the state of the nodes alone."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from volcano_py.controllers.sharding.settings import AllocationRate, Entry, Warmup


class ShardableNode(NamedTuple):
    """A node, as sharding sees it."""

    name: str
    rack: str = ""
    """Its lowest HyperNode."""
    labels: Mapping[str, str] = {}
    accelerators: int = 0
    pods: int = 0
    """Without those that every node has."""
    cpu: float = 0.0
    """Requests over capacity."""
    memory: float = 0.0
    barred: bool = False
    """Cordoned or tainted, so that most pods could not use it."""


def chosen(entry: Entry, nodes: Iterable[ShardableNode], own: Collection[str]) -> list[str]:
    """The best of those that pass, or if they are too few, also the best of the others."""
    ranked = sorted((*_rank(entry, node), node.name not in own, node.name) for node in nodes)
    passing, limit = sum(not fails for fails, *_ in ranked), entry.limit
    count = max(min(passing, limit.max_nodes or passing), limit.min_nodes)
    return [name for *_, name in ranked[:count]]


def _rank(entry: Entry, node: ShardableNode) -> tuple[bool, float]:
    fails, total = False, 0.0
    for policy in entry.policies:
        score = 0.0
        if isinstance(policy, AllocationRate):
            band = policy.arguments
            least, used, most = (round(x, 2) for x in (band.least, min(node.cpu, 1), band.most))
            fails = not least <= used <= most
            score = 0 if fails else 1 if least == most else (used - least) / (most - least)
        elif isinstance(policy, Warmup):
            mark = policy.arguments
            score = node.labels.get(mark.warmup_label) == mark.warmup_label_value
        total += (policy.weight or 1) * score
    return fails, -total
