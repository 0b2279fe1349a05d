"""Works out who belongs to which HyperNode, and leaves out each link that breaks the tree."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import re2

from volcano_py.api.hypernode import HyperNodeSpec, pattern_options
from volcano_py.api.selectors import Selector, matches

Specs: TypeAlias = Mapping[str, HyperNodeSpec]
NodeLabels: TypeAlias = Mapping[str, Mapping[str, str]]
"""By node name."""

_MAX_TIERS = 32  # It bounds the depth, and the tables that have a row for each tier.
_MAX_LISTED = 5


class TopologyFault(NamedTuple):
    reason: str
    message: str


class Links:
    """A forest in which tiers rise toward the roots, whatever the objects say."""

    def __init__(self, specs: Specs, nodes: NodeLabels) -> None:
        self.parents: dict[str, str] = {}
        self.homes: dict[str, str] = {}
        """For each node in a HyperNode, the lowest one."""
        self.faults: dict[str, TopologyFault] = {}
        """The first that was found on each HyperNode."""
        tiers = set(sorted({spec.tier for spec in specs.values()})[:_MAX_TIERS])
        self.specs = {name: spec for name, spec in sorted(specs.items()) if spec.tier in tiers}
        """Without the HyperNodes that are left out."""
        message = f"the cluster has more than {_MAX_TIERS} different tiers; only the lowest count"
        self._blame(sorted(specs.keys() - self.specs.keys()), "TooManyTiers", message)
        for name, spec in self.specs.items():
            if problems := spec.problems():
                self._blame([name], "InvalidSelector", problems[0])
        self._link_hypernodes()
        self._contested = False
        self._link_nodes(nodes)

    @cached_property
    def labels(self) -> set[str]:
        """The keys of the nodes' labels that membership goes by."""
        return {
            rule.key
            for spec in self.specs.values()
            for member, problem in zip(spec.members, spec.verdicts(), strict=True)
            if member.selector.label_match and not problem
            for rule in member.selector.label_match.compile()
        }

    def relink(self, names: Iterable[str], nodes: NodeLabels) -> bool:
        """Place some nodes anew, of which `nodes` still exist. False if all must be linked anew."""
        if self._contested:  # A fault may have to be taken back.
            return False
        for name in names:
            self.homes.pop(name, None)
        self._link_nodes(nodes)
        return not self._contested

    def _link_hypernodes(self) -> None:
        specs = self.specs
        children = {name: _children(spec, specs) for name, spec in specs.items()}
        claimed_by = defaultdict(list)
        for parent, child in self._sound_links(children):
            claimed_by[child].append(parent)
        for child, parents in claimed_by.items():
            if len(parents) == 1:
                self.parents[child] = parents[0]
            else:
                self._blame([child, *parents], "SecondParent", _contested(child, parents))

    def _sound_links(self, children: Mapping[str, list[str]]) -> Iterator[tuple[str, str]]:
        tiers = {name: spec.tier for name, spec in self.specs.items()}
        links = [(parent, child) for parent in children for child in children[parent]]
        inverted = [(parent, child) for parent, child in links if tiers[child] >= tiers[parent]]
        broken = set(inverted)
        # Tiers cannot fall all the way round, so every cycle has an inverted link.
        for parent, child in inverted:
            if cycle := _path(children, child, parent):
                broken.update(itertools.pairwise(cycle))
                self._blame(
                    cycle, "Cycle", f"membership runs in a circle: {_listed(sorted(cycle))}"
                )
            else:
                message = f"{child} is a member of {parent}, but its tier is not lower"
                self._blame([parent, child], "TierOrder", message)
        return (link for link in links if link not in broken)

    def _link_nodes(self, nodes: NodeLabels) -> None:
        claimed_by: dict[str, set[str]] = defaultdict(set)
        for node, hypernode in _selections(self.specs, nodes):
            claimed_by[node].add(hypernode)
        for node, claims in sorted(claimed_by.items()):
            # To name a node again further up its own branch says nothing new.
            lowest = sorted(claims.difference(*map(self._ancestors, claims)))
            if len(lowest) == 1:
                self.homes[node] = lowest[0]
            else:
                self._contested = True
                self._blame(lowest, "SecondParent", _contested(f"node {node}", lowest))

    def _ancestors(self, name: str) -> Iterator[str]:
        while name := self.parents.get(name, ""):
            yield name

    def _blame(self, names: Sequence[str], reason: str, message: str) -> None:
        for name in names:
            self.faults.setdefault(name, TopologyFault(reason, message))


def _children(spec: HyperNodeSpec, specs: Specs) -> list[str]:
    named = (m.selector.exact_match for m in spec.members if m.type == "HyperNode")
    return sorted({match.name for match in named if match and match.name in specs})


def _path(children: Mapping[str, list[str]], start: str, goal: str) -> list[str]:
    came_from, frontier = {start: ""}, [start]
    for name in frontier:
        for child in children[name]:
            if child not in came_from:
                came_from[child] = name
                frontier.append(child)
    path = []
    while goal in came_from:
        path.append(goal)
        goal = came_from[goal]
    return path[::-1]


def _contested(member: str, parents: Sequence[str]) -> str:
    return f"{member} has several parents and counts toward none of them: {_listed(parents)}"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_LISTED]) + (", ..." if len(names) > _MAX_LISTED else "")


def _selections(specs: Specs, nodes: NodeLabels) -> Iterator[tuple[str, str]]:
    """Pair nodes with the HyperNodes that select them, without trying each on each."""
    patterns: list[tuple[str, str]] = []
    by_label = _LabelIndex(nodes)
    for name, spec in specs.items():
        for member, problem in zip(spec.members, spec.verdicts(), strict=True):
            selector = member.selector
            if member.type != "Node" or problem:
                continue
            if selector.exact_match and selector.exact_match.name in nodes:
                yield selector.exact_match.name, name
            elif selector.regex_match:
                patterns.append((selector.regex_match.pattern, name))
            elif selector.label_match:
                yield from ((n, name) for n in by_label.select(selector.label_match.compile()))
    if patterns:
        found_in = _matcher([pattern for pattern, _ in patterns])
        yield from ((node, patterns[i][1]) for node in nodes for i in found_in(node) or ())


def _matcher(patterns: Sequence[str]) -> Callable[[str], list[int] | None]:
    """Give a function from a name to the positions of the patterns that are found in it."""
    together = re2.Set.SearchSet(pattern_options())
    try:
        for pattern in patterns:
            together.Add(pattern)
        together.Compile()
    except re2.error:  # Too large for one automaton.
        each = [re2.compile(pattern, pattern_options()) for pattern in patterns]
        return lambda name: [index for index, one in enumerate(each) if one.search(name)]
    return lambda name: together.Match(name)


class _LabelIndex:
    def __init__(self, nodes: NodeLabels) -> None:
        self._nodes = nodes
        self._by_key: dict[str, dict[str | None, list[str]]] = {}

    def select(self, selector: Selector) -> list[str]:
        options = [
            [node for value in rule.values for node in self._by_value(rule.key).get(value, ())]
            for rule in selector
            if rule.operator == "In"
        ]
        candidates = min(options, key=len) if options else self._nodes if selector else ()
        return [node for node in candidates if matches(selector, self._nodes[node])]

    def _by_value(self, key: str) -> dict[str | None, list[str]]:
        if key not in self._by_key:
            index = self._by_key[key] = defaultdict(list)
            for node, labels in self._nodes.items():
                index[labels.get(key)].append(node)
        return self._by_key[key]
