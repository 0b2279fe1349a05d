"""Turns the cabling of a fabric into HyperNodes.

Switches that share a node form one tier-1 HyperNode, as the rails of a GPU rack do. HyperNodes
whose switches share a switch further up form one of the next tier, and so on.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeAlias

from volcano_py.api.base import Json
from volcano_py.api.hypernode import exact_manifest
from volcano_py.controllers.topology.sources.names import unused_name

Cable: TypeAlias = tuple[str, str]

_MAX_SLUG = 40


def node_name(host: str, nodes: Collection[str]) -> str:
    """Fabrics often report a host's full name where Kubernetes has its short one."""
    host = host.lower()
    short = host.partition(".")[0]
    return short if host not in nodes and short in nodes else host


def leaf_cables(
    host_cables: Collection[Cable], switch_cables: Iterable[Cable], nodes: Collection[str]
) -> list[Cable]:
    """Leave out hosts on spines, such as a fabric manager, or the spine would pass for a leaf."""
    hosts = _by_first((switch, host) for host, switch in host_cables)
    neighbours = _neighbours(switch_cables)
    with_nodes = {switch for host, switch in host_cables if host in nodes}

    def is_spine(switch: str) -> bool:
        count = len(hosts[switch])
        if count >= len(neighbours[switch]):
            return False
        if with_nodes and switch not in with_nodes:
            return True
        # A nearly empty leaf has few hosts too, but no well-filled switches next to it.
        return sum(len(hosts[other]) >= 2 * count for other in neighbours[switch]) > 1

    spines = {switch for switch in list(hosts) if is_spine(switch)}
    return [(host, switch) for host, switch in host_cables if switch not in spines]


def hypernodes(
    prefix: str, node_cables: Iterable[Cable], switch_cables: Iterable[Cable], existing: list[Json]
) -> list[Json]:
    """`node_cables` run from a node to a switch."""
    uplinks, neighbours = _by_first(node_cables), _neighbours(switch_cables)
    found: list[Json] = []
    below: set[str] = set()
    names = _Names(prefix, existing)
    for tier in itertools.count(1):
        groups = dict(names.give(tier, list(_groups(uplinks))))
        if not groups:
            break
        found += [exact_manifest(name, tier, members) for name, members in groups.items()]
        switches = {name: _union(uplinks, members) for name, members in groups.items()}
        below |= _union(switches, switches)
        uplinks = defaultdict(set, {n: _union(neighbours, s) - below for n, s in switches.items()})
    if found and all(manifest["spec"]["tier"] == 1 for manifest in found):
        # Nothing is known above the leaves, except that they are one fabric.
        leaves = [manifest["metadata"]["name"] for manifest in found]
        found.append(exact_manifest(f"{prefix}spine-hn", 2, leaves))
    return found


def _by_first(pairs: Iterable[Cable]) -> defaultdict[str, set[str]]:
    found = defaultdict(set)
    for first, second in pairs:
        found[first].add(second)
    return found


def _neighbours(cables: Iterable[Cable]) -> defaultdict[str, set[str]]:
    return _by_first(ends for one, other in cables for ends in ((one, other), (other, one)))


def _union(sets: Mapping[str, set[str]], keys: Iterable[str]) -> set[str]:
    return set().union(*(sets.get(key, ()) for key in keys))


def _groups(uplinks: Mapping[str, set[str]]) -> Iterator[tuple[str, set[str]]]:
    """Give the first switch and the members of each group that shared switches hold together."""
    downlinks = defaultdict(set)
    for member, switches in uplinks.items():
        for switch in switches:
            downlinks[switch].add(member)
    seen: set[str] = set()
    for first in sorted(downlinks):
        members: set[str] = set()
        frontier = {first} - seen
        while frontier:
            seen |= frontier
            joined = _union(downlinks, frontier) - members
            members |= joined
            frontier = _union(uplinks, joined) - seen
        if members:
            yield first, members


class _Names:
    """A group keeps the name of the HyperNode with which it shares most members."""

    def __init__(self, prefix: str, existing: list[Json]) -> None:
        self._prefix = prefix
        self._taken = {manifest["metadata"]["name"] for manifest in existing}
        self._parents = {
            (manifest["spec"]["tier"], exact["name"]): manifest["metadata"]["name"]
            for manifest in existing
            for member in manifest["spec"]["members"]
            if (exact := member["selector"].get("exactMatch"))
        }

    def give(self, tier: int, groups: list[tuple[str, set[str]]]) -> Iterator[tuple[str, set[str]]]:
        shared = Counter(
            (first, self._parents[tier, member])
            for first, members in groups
            for member in sorted(members)
            if (tier, member) in self._parents
        )
        kept: dict[str, str] = {}
        for (first, name), _ in shared.most_common():
            if first not in kept and name not in kept.values():
                kept[first] = name
        level = {1: "leaf", 2: "spine"}.get(tier, f"tier{tier}")
        for first, members in groups:
            slug = re.sub(r"[^a-z0-9]+", "-", first.lower())[:_MAX_SLUG]
            stem = f"{self._prefix}{level}-hn-{slug}"
            yield kept.get(first) or unused_name(stem, first, self._taken), members
