"""HyperNodes from the port list of NVIDIA's Unified Fabric Manager, for InfiniBand."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter

from volcano_py.api.base import Json
from volcano_py.api.hypernode import DNS_SUBDOMAIN
from volcano_py.cluster.topology.members import NodeLabels
from volcano_py.controllers.settings import read
from volcano_py.controllers.topology.sources.endpoint import Endpoint
from volcano_py.controllers.topology.sources.fabric import hypernodes, leaf_cables, node_name
from volcano_py.errors import UserError

_MAX_NAME = 253


@dataclass(slots=True)
class _Port:
    description: str | None = None
    system_name: str | None = None
    peer_node_name: str | None = None


_PORTS = TypeAdapter(list[_Port])


async def discover(
    *, config: Json, credentials: Mapping[str, str], nodes: NodeLabels, existing: list[Json]
) -> list[Json]:
    endpoint = read(Endpoint, config, "config")
    if not credentials.keys() >= {"username", "password"}:
        raise UserError("credentials.secretRef must name a Secret with a username and a password")
    login = f"{credentials['username']}:{credentials['password']}".encode()
    authorization = f"Basic {base64.b64encode(login).decode()}"
    node_cables, others = [], []
    for port in await endpoint.get("/ufmRest/resources/ports", authorization, _PORTS):
        if port.system_name and port.peer_node_name:
            if "Computer" not in (port.description or ""):
                others.append((port.system_name, port.peer_node_name))
            elif _could_be_a_node(node := node_name(port.system_name, nodes)):
                node_cables.append((node, port.peer_node_name))
    # A switch's peer may be a host's adapter, so only what has switch ports is a switch.
    switches = {switch for switch, _ in others} | {switch for _, switch in node_cables}
    links = [cable for cable in others if cable[1] in switches]
    return hypernodes("", leaf_cables(node_cables, links, nodes), links, existing)


def _could_be_a_node(name: str) -> bool:
    return len(name) <= _MAX_NAME and bool(re.fullmatch(DNS_SUBDOMAIN, name))
