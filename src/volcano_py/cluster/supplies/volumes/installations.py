"""Which nodes run each CSI driver, as their CSINodes say."""

import numpy as np

from volcano_py.api.kinds import Change
from volcano_py.api.storage import CsiNode
from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.supplies.volumes.inventory import put


class Installations:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._drivers_on: dict[str, set[str]] = {}
        self._masks: dict[str, tuple[int, Mask]] = {}
        """By driver, with the revision of the nodes that it was made for."""

    def put_node(self, change: Change[CsiNode]) -> set[str]:
        """Give the drivers that came or went."""
        listed = change.object.spec.drivers if change.object else None
        new = {driver.name for driver in listed or ()}
        changed = new ^ (put(self._drivers_on, change.key, new or None) or set())
        for driver in changed:
            self._masks.pop(driver, None)
        return changed

    def nodes_with(self, driver: str) -> Mask:
        nodes = self._nodes
        if driver not in self._masks or self._masks[driver][0] != nodes.revision:
            runs = [driver in self._drivers_on.get(node.name, ()) for node in nodes.rows]
            self._masks[driver] = nodes.revision, np.array(runs, bool)
        return self._masks[driver][1]
