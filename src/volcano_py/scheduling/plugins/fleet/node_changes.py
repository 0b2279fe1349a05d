"""Tells a plugin which nodes it must read again."""

from volcano_py.cluster.nodes.nodes import Description, Nodes


class NodeChanges:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._list: list[Description] | None = None
        self._seen: dict[str, Description] = {}

    @property
    def pending(self) -> bool:
        return self._list is not self._nodes.described

    def take(self, *also: str) -> list[Description]:
        """The nodes that have changed since the last call, and those of `also` that still exist."""
        before, self._list = self._seen, self._nodes.described
        self._seen = {node.name: node for node in self._list}
        wanted = set(also)
        return [d for d in self._list if before.get(d.name) is not d or d.name in wanted]
