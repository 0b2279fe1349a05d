"""How many more disks each CSI driver can attach to each node."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from volcano_py.api.kinds import Change
from volcano_py.api.storage import AttachmentSpec, CsiNode, VolumeAttachment
from volcano_py.cluster.arrays import Mask, Scores
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.supplies.volumes.inventory import Disk, VolumeInventory, count, put


class Attachments:
    """A disk counts while a pod on the node uses it, and until it has been detached."""

    def __init__(self, nodes: Nodes, inventory: VolumeInventory) -> None:
        self.users: dict[str, dict[str, int]] = {}
        """For each claim, how many pods use it on each node."""
        self._nodes = nodes
        self._inventory = inventory
        self._claims_on: dict[str, dict[str, int]] = {}
        self._attachments: dict[str, AttachmentSpec] = {}
        self._volumes_on: dict[str, dict[str, int]] = {}
        self._attached_to: dict[str, dict[str, int]] = {}
        self._limits: dict[str, dict[str, int]] = {}
        """By node, then by driver."""
        self._disks: dict[str, set[Disk]] = {}
        self._nodes_of: dict[Disk, dict[str, int]] = {}
        self._room: dict[str, Scores] = {}
        self._revision = -1
        self._stale: set[str] = set()

    def use(self, claim: str, node: str, step: int) -> None:
        count(self.users, claim, node, step)
        count(self._claims_on, node, claim, step)
        self._touch([node])

    def put_limits(self, change: Change[CsiNode]) -> set[str]:
        """Give the drivers that it concerns."""
        new = change.object.limits if change.object else {}
        old = put(self._limits, change.key, new or None) or {}
        if old != new:
            self.forget()
        return {driver for driver, _ in old.items() ^ new.items()}

    def put_attachment(self, change: Change[VolumeAttachment]) -> Iterable[str]:
        """Give the drivers that may have more room."""
        new = change.object.spec if change.object else None
        old = put(self._attachments, change.key, new)
        for spec, step in ((old, -1), (new, 1)):
            if spec:
                volume = spec.source.persistent_volume_name
                count(self._volumes_on, spec.node_name, volume, step)
                count(self._attached_to, volume, spec.node_name, step)
                self._touch([spec.node_name])
        return self._limits.get(old.node_name, ()) if old and old != new else ()

    def claim_changed(self, key: str) -> None:
        self._touch(self.users.get(key, ()))

    def volume_changed(self, name: str) -> None:
        self._touch(self._attached_to.get(name, ()))

    def forget(self) -> None:
        self._revision = -1
        self._stale.clear()

    def verdicts(self, disks: Iterable[Disk]) -> Iterator[tuple[str, Mask]]:
        self._catch_up()
        wanted = defaultdict(set)
        for disk in disks:
            if disk.driver in self._room:
                wanted[disk.driver].add(disk)
        for driver, own in wanted.items():
            room = self._room[driver]
            passes = room >= len(own)
            if not passes.all():
                for node in self._holders(own):
                    if (row := self._row(node)) >= 0 and not passes[row]:
                        passes[row] = len(own - self._disks[node]) <= max(room[row], 0)
            yield f"at their attach limit for {driver}", passes

    def _touch(self, nodes: Iterable[str]) -> None:
        self._stale.update(node for node in nodes if node in self._limits)

    def _row(self, name: str) -> int:
        node = self._nodes.by_name.get(name)
        return node.row if node else -1

    def _holders(self, disks: set[Disk]) -> set[str]:
        return {node for disk in disks for node in self._nodes_of.get(disk, ())}

    def _catch_up(self) -> None:
        if self._revision != self._nodes.revision:
            self._revision = self._nodes.revision
            self._room, self._disks, self._nodes_of, self._stale = {}, {}, {}, set(self._limits)
        while self._stale:
            self._recount(self._stale.pop())

    def _recount(self, node: str) -> None:
        inventory = self._inventory
        claims = filter(None, map(inventory.claims.get, self._claims_on.get(node, ())))
        volumes = filter(None, map(inventory.volumes.get, self._volumes_on.get(node, ())))
        old, new = self._disks.get(node, set()), {*map(inventory.disk_of, claims)}
        new.update(map(Disk.of, volumes))
        self._disks[node] = new
        for disk in old ^ new:
            count(self._nodes_of, disk, node, 1 if disk in new else -1)
        used = Counter(disk.driver for disk in new)
        if (row := self._row(node)) >= 0:
            for driver, limit in self._limits[node].items():
                if driver not in self._room:
                    self._room[driver] = np.full(len(self._nodes), np.inf)
                self._room[driver][row] = limit - used[driver]
