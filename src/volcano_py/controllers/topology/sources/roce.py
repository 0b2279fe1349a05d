"""HyperNodes from the LLDP neighbour tables of an Ethernet fabric's switches."""

from collections.abc import Mapping
from typing import Literal

from pydantic import TypeAdapter

from volcano_py.api.base import Json, Model
from volcano_py.cluster.topology.members import NodeLabels
from volcano_py.controllers.settings import read
from volcano_py.controllers.topology.sources.endpoint import Endpoint
from volcano_py.controllers.topology.sources.fabric import hypernodes, leaf_cables, node_name


class Config(Endpoint):
    token: str = ""


class _Neighbour(Model):
    system_name: str | None = None


class _Switch(Model):
    name: str
    neighbors: list[_Neighbour]


class _Tables(Model):
    version: Literal[1]
    switches: list[_Switch]


_TABLES = TypeAdapter(_Tables)


async def discover(
    *, config: Json, credentials: Mapping[str, str], nodes: NodeLabels, existing: list[Json]
) -> list[Json]:
    endpoint = read(Config, config, "config")
    token = credentials.get("token", endpoint.token).strip()
    tables = await endpoint.get("", f"Bearer {token}" if token else "", _TABLES)
    switches = {switch.name for switch in tables.switches}
    seen = [
        (n.system_name or "", switch.name) for switch in tables.switches for n in switch.neighbors
    ]
    # LLDP does not tell a host from a router, so only the cluster's own nodes count as hosts.
    hosts = [(node_name(name, nodes), switch) for name, switch in seen if name not in switches]
    node_cables = [cable for cable in hosts if cable[0] in nodes]
    links = [cable for cable in seen if cable[0] in switches]
    return hypernodes("roce-", leaf_cables(node_cables, links, nodes), links, existing)
