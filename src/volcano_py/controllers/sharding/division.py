"""Who should have which node: a pure function of the config, the nodes and the shards."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from volcano_py.api.nodeshard import scheduler_of
from volcano_py.controllers.sharding.ranking import ShardableNode, chosen
from volcano_py.controllers.sharding.settings import Entry


class Shard(NamedTuple):
    name: str
    desired: frozenset[str] = frozenset()
    kept: frozenset[str] = frozenset()
    wanted: frozenset[str] = frozenset()
    waiting_since: str = ""
    """RFC 3339, in UTC. Empty if nothing waits."""
    draws: bool = True
    """Whether it has wanted others' nodes for long enough to get them."""
    new: bool = False
    alive: bool = True


class ShardNodes(NamedTuple):
    desired: frozenset[str]
    kept: frozenset[str]


def divide(
    entries: Sequence[Entry],
    facts: Mapping[str, ShardableNode],
    shards: Sequence[Shard],
    settling: Collection[str] = (),
    *,
    rerank: bool = True,
) -> dict[str, ShardNodes]:
    """Give each living shard its nodes, which no other gets. Nothing moves without a reason.

    No shard draws a node that is `settling`. Without `rerank`, Volcano's policies choose anew
    only for a scheduler that has a new replica.
    """
    shards = sorted(shards, key=lambda shard: shard.name)
    result = {shard.name: ShardNodes(frozenset(), frozenset()) for shard in shards if shard.alive}
    living = {scheduler_of(name) for name in result}
    entries, left = [entry for entry in entries if entry.name in living], dict(facts)
    for entry in (entry for entry in entries if not entry.by_demand):
        own = [shard for shard in shards if scheduler_of(shard.name) == entry.name]
        names: Collection[str] = {node for shard in own for node in shard.desired} & left.keys()
        if rerank or any(shard.new for shard in own):
            names = chosen(entry, left.values(), names)
        pool = _Pool([entry], {name: left.pop(name) for name in sorted(names)}, shards)
        pool.draw(settling)
        result |= pool.allotments(kept=names)
    pool = _Pool([entry for entry in entries if entry.by_demand], left, shards)
    kept = pool.keep_minimums()
    pool.draw(settling, kept)
    return result | pool.allotments(kept)


class _Pool:
    """Nodes that some schedulers share. Once built, it has placed every node that it can."""

    def __init__(
        self, entries: Sequence[Entry], facts: Mapping[str, ShardableNode], shards: Sequence[Shard]
    ) -> None:
        self._limits = {entry.name: entry.limit for entry in entries}
        self._facts = facts
        self._shards = [s for s in shards if s.alive and scheduler_of(s.name) in self._limits]
        self._wanted = {node for shard in self._shards for node in shard.wanted & shard.desired}
        self._was_kept = {node for shard in self._shards for node in shard.kept}
        self._owners: dict[str, str] = {}
        self._sizes: Counter[str] = Counter()
        self._totals: Counter[str] = Counter()
        """By scheduler."""
        self._racks: dict[tuple[str, str], list[str]] = {}
        for name in sorted(facts):
            self._racks.setdefault(self._rack_of(name), []).append(name)
        for shard in self._shards:
            present = (shard.desired & facts.keys()) - self._owners.keys()
            self._give(sorted(present, key=lambda node: (node not in shard.kept, node)), shard.name)
        self._deal(
            {node: scheduler_of(s.name) for s in shards if not s.alive for node in s.desired}
        )
        for shard in self._shards:
            if shard.new:
                self._welcome(shard.name)

    def allotments(self, kept: Collection[str]) -> dict[str, ShardNodes]:
        nodes: dict[str, set[str]] = {shard.name: set() for shard in self._shards}
        for node, owner in self._owners.items():
            nodes[owner].add(node)
        return {
            n: ShardNodes(frozenset(own), frozenset(own).intersection(kept))
            for n, own in nodes.items()
        }

    def keep_minimums(self) -> set[str]:
        """Choose the nodes that stay whoever waits. Accelerators would be wasted among them."""
        kept: set[str] = set()
        for scheduler, limit in self._limits.items():

            def rank(node: ShardableNode, scheduler: str = scheduler) -> tuple[object, ...]:
                foreign = scheduler_of(self._owners.get(node.name, "")) != scheduler
                was_kept = node.name in self._was_kept
                unsuited = node.barred, was_kept and foreign, node.accelerators > 0
                return *unsuited, not was_kept, node.accelerators, foreign, node.pods, node.name

            free = (node for node in self._facts.values() if node.name not in kept)
            for node in sorted(free, key=rank)[: limit.min_nodes] if limit.min_nodes else ():
                if scheduler_of(self._owners.get(node.name, "")) != scheduler:
                    self._make_way(scheduler, kept)
                    self._give([node.name], min(self._replicas(scheduler), key=self._size))
                kept.add(node.name)
        self._deal({})
        return kept

    def draw(self, settling: Collection[str], kept: Collection[str] = ()) -> None:
        """Move nodes to the work that waits for them. The work that has waited longest wins."""
        spoken_for: set[str] = set()
        for shard in sorted(self._shards, key=lambda s: (not s.waiting_since, s.waiting_since)):
            own = scheduler_of(shard.name)
            barred = {node for node in kept if scheduler_of(self._owners[node]) != own}
            wanted = (shard.wanted & self._facts.keys()) - barred
            drawn = [
                node
                for node in sorted(wanted - spoken_for)
                if shard.draws and node not in settling and self._owners.get(node) != shard.name
            ]
            spare = self._spare(own, spoken_for.union(wanted, kept, settling))
            for node in drawn:
                if not self._may_have(own, node) and spare:
                    self._take_back(spare.pop())
                self._give([node], shard.name)
            # What maxNodes denies it is left to younger work.
            spoken_for |= {node for node in wanted if self._may_have(own, node)}
            got = (node for node in drawn if self._owners.get(node) == shard.name)
            for rack in dict.fromkeys(map(self._rack_of, got)):
                rest = [node for node in self._racks[rack] if self._owners.get(node) != shard.name]
                if not any(
                    self._facts[n].pods
                    or any(n in each for each in (barred, spoken_for, self._wanted, settling))
                    for n in rest
                ):
                    self._give(rest, shard.name)
        self._deal({})

    def _spare(self, scheduler: str, needed: Collection[str]) -> list[str]:
        """What it can trade at maxNodes. Trading busy nodes would spread its pods over all."""
        if not self._limits[scheduler].max_nodes:
            return []
        return sorted(
            node
            for node, owner in self._owners.items()
            if scheduler_of(owner) == scheduler
            and not (self._facts[node].pods or node in needed or node in self._wanted)
        )

    def _deal(self, heirs: Mapping[str, str]) -> None:
        """A node with no owner stays with its scheduler and its HyperNode, where it can."""
        for rack in self._racks.values():
            while orphans := [node for node in rack if node not in self._owners]:
                mates, heir = Counter(map(self._owners.get, rack)), heirs.get(orphans[0])
                takers = [s.name for s in self._shards if self._room(scheduler_of(s.name)) > 0]
                if not takers:
                    return
                ranks = [
                    (of != heir, -mates[name], self._totals[of], self._sizes[name], name)
                    for name, of in zip(takers, map(scheduler_of, takers), strict=True)
                ]
                self._give(orphans, min(ranks)[-1])

    def _welcome(self, name: str) -> None:
        """A new replica gets an even part of its scheduler's nodes; a new scheduler, of all."""
        scheduler = scheduler_of(name)
        first = all(s.new for s in self._shards if scheduler_of(s.name) == scheduler)

        def due(shard: str) -> int:
            theirs = scheduler_of(shard)
            whole = len(self._facts) // len(self._limits) if first else self._totals[theirs]
            return min(whole, self._limits[theirs].max_nodes or whole) // len(
                self._replicas(theirs)
            )

        dues = {s.name: due(s.name) for s in self._shards}
        donors = set(dues if first else self._replicas(scheduler)) - {name}

        def take(groups: Iterable[list[str]]) -> None:
            for group in sorted(groups, key=self._cost):
                losses = Counter(self._owners.get(node, "") for node in group)
                if (
                    self._sizes[name] + len(group) <= dues[name]
                    and all(
                        o in donors and self._sizes[o] - n >= dues[o] for o, n in losses.items()
                    )
                    and self._wanted.isdisjoint(group)
                    and self._was_kept.isdisjoint(group)
                ):
                    self._give(group, name)

        take(self._racks.values())
        if not self._sizes[name]:
            take([node] for node in self._facts)

    def _give(self, nodes: Iterable[str], shard: str) -> None:
        """As many as its scheduler's maxNodes allows."""
        scheduler = scheduler_of(shard)
        for node in nodes:
            if self._may_have(scheduler, node):
                self._take_back(node)
                self._owners[node] = shard
                self._sizes[shard] += 1
                self._totals[scheduler] += 1

    def _may_have(self, scheduler: str, node: str) -> bool:
        return scheduler_of(self._owners.get(node, "")) == scheduler or self._room(scheduler) > 0

    def _take_back(self, node: str) -> None:
        if owner := self._owners.pop(node, None):
            self._sizes[owner] -= 1
            self._totals[scheduler_of(owner)] -= 1

    def _make_way(self, scheduler: str, kept: Collection[str]) -> None:
        if self._room(scheduler) <= 0:
            own = (node for node, owner in self._owners.items() if scheduler_of(owner) == scheduler)
            self._take_back(
                max((node not in kept, self._facts[node].barred, node) for node in own)[-1]
            )

    def _room(self, scheduler: str) -> float:
        return (self._limits[scheduler].max_nodes or math.inf) - self._totals[scheduler]

    def _replicas(self, scheduler: str) -> list[str]:
        return [shard.name for shard in self._shards if scheduler_of(shard.name) == scheduler]

    def _size(self, shard: str) -> tuple[int, str]:
        return self._sizes[shard], shard

    def _rack_of(self, node: str) -> tuple[str, str]:
        rack = self._facts[node].rack
        return (rack, "") if rack else ("", node)

    def _cost(self, group: list[str]) -> tuple[bool, float, int, str]:
        facts = [self._facts[node] for node in group]
        pods = sum(node.pods for node in facts) / len(facts)
        return all(node.barred for node in facts), pods, facts[0].accelerators, group[0]
