"""Puts the fence taint on a node and takes it off, and never touches another taint."""

from typing import NamedTuple

from volcano_py.api.base import Json
from volcano_py.api.keys import FENCE
from volcano_py.api.node import NODE, NodeObject, NodeTaint
from volcano_py.kube.client import JSON_PATCH, Client


class Taints(NamedTuple):
    """A node's taints at one version. A write fails if the node has changed since."""

    node: str
    version: str
    all: tuple[NodeTaint, ...]
    fence: NodeTaint | None

    @classmethod
    def of(cls, node: NodeObject) -> "Taints":
        return cls(
            node.metadata.name, node.metadata.resource_version, node.spec.taints, node.spec.fence
        )

    async def add_fence(self, client: Client, scheduler_name: str, key: str = FENCE) -> None:
        taint = {"key": key, "value": scheduler_name, "effect": "NoSchedule"}
        path, value = ("/spec/taints/-", taint) if self.all else ("/spec/taints", [taint])
        await self._patch(client, {"op": "add", "path": path, "value": value})

    async def remove_fence(self, client: Client) -> None:
        path = f"/spec/taints/{self.all.index(self.fence)}"
        await self._patch(client, {"op": "remove", "path": path})

    async def _patch(self, client: Client, step: Json) -> None:
        unchanged = {"op": "replace", "path": "/metadata/resourceVersion", "value": self.version}
        await client.patch(NODE.path_of(self.node), [unchanged, step], JSON_PATCH)
