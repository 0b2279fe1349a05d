"""HyperNodes from node labels: one for each key and value."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field

from volcano_py.api.base import Json
from volcano_py.api.hypernode import exact_manifest
from volcano_py.cluster.topology.members import NodeLabels
from volcano_py.controllers.settings import Settings, read
from volcano_py.controllers.topology.sources.names import unused_name

_TYPE_NAME = re.compile(r"[a-z0-9][-a-z0-9]{0,19}")

log = logging.getLogger(__name__)


class _Level(Settings):
    node_label: str = Field(min_length=1)


class Config(Settings):
    network_topology_types: dict[str, list[_Level]] = Field(min_length=1)


async def discover(
    *, config: Json, nodes: NodeLabels, existing: list[Json], **_: object
) -> list[Json]:
    found = []
    for name, levels in read(Config, config, "config").network_topology_types.items():
        prefix, keys = f"hypernode-{name.lower()}-tier", [level.node_label for level in levels]
        ours = [m for m in existing if re.match(rf"{re.escape(prefix)}\d+-", m["metadata"]["name"])]
        if problem := _problem(name, keys):
            log.warning("topology type %r is skipped, since %s", name, problem)
            found += ours
        else:
            # The last key stands for the node itself.
            found += _hypernodes(prefix, keys[-2::-1], nodes, ours)
    return found


def _problem(name: str, keys: Sequence[str]) -> str:
    if not _TYPE_NAME.fullmatch(name.lower()):
        return "its name is not at most 20 letters, digits and dashes"
    if len(set(keys)) < len(keys):
        return "it repeats a label"
    return "it needs a label above the node's own" if len(keys) < 2 else ""


def _hypernodes(
    prefix: str, keys: Sequence[str], nodes: NodeLabels, existing: list[Json]
) -> Iterator[Json]:
    """`keys` run from tier 1 upward."""
    taken = {manifest["metadata"]["name"] for manifest in existing}
    reached: Mapping[str, str] = {node: node for node in nodes}
    for tier, key in enumerate(keys, 1):
        members = defaultdict(set)
        for node, member in reached.items():
            if key in nodes[node]:
                members[nodes[node][key]].add(member)
        names = {
            metadata["labels"].get(key): metadata["name"]
            for metadata in (manifest["metadata"] for manifest in existing)
            if metadata["name"].startswith(f"{prefix}{tier}-")
        }
        for value in sorted(members):
            if value not in names:
                names[value] = unused_name(f"{prefix}{tier}", f"{key}={value}", taken)
            yield exact_manifest(names[value], tier, members[value], key, {key: value})
        reached = {node: names[nodes[node][key]] for node in reached if key in nodes[node]}
