"""The cache as `top` shows it: queues, waiting gangs and accelerators by node."""

from collections import Counter
from typing import NamedTuple

from volcano_py.api.quantity import (
    CPU,
    format_amount,
    headline_resources,
    is_accelerator,
    is_accelerator_driver,
)
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Node
from volcano_py.cluster.nodes.usable import usable_nodes
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.supplies.devices.demand import quota_key
from volcano_py.cluster.supplies.devices.gpus import counts_gpus, idle_on
from volcano_py.explanation.subject import Subject
from volcano_py.scheduling.ordering.fifo import place_in_line


class QueueRow(NamedTuple):
    name: str
    state: str
    running: int
    waiting: int
    used: str
    limit: str


class GangRow(NamedTuple):
    name: str
    queue: str
    pods: str
    wants: str
    since: float
    reason: str


class NodeRow(NamedTuple):
    name: str
    used: float
    total: float
    cordoned: bool
    usable: bool = True
    """False if it takes none of our pods, so that its idle part counts in no total."""

    @property
    def shared(self) -> float:
        """Its part of what the queues share."""
        return self.total if self.usable else min(self.used, self.total)


class Overview:
    """It runs no session: the reasons are those that the scheduler has recorded."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        reach = cluster.devices.reach
        claimable = [
            name
            for name in reach.totals()
            if name.startswith("deviceclass/") and is_accelerator_driver(name.partition("/")[2])
        ]
        offered = headline_resources(cluster.nodes.resources)
        if claimable and not any(map(is_accelerator, offered)):
            offered = []
        self._offered = offered
        counted_twice = set(map(quota_key, reach.served.values()))
        self.resources = offered + [name for name in claimable if name not in counted_twice]
        self.waiting = sorted((gang for gang in cluster.gangs if gang.waits), key=place_in_line)
        self._usable = usable_nodes(cluster.nodes)
        self.nodes = [row for row in map(self._node_row, cluster.nodes.rows) if row.total]

    def queues(self) -> list[QueueRow]:
        """The busy ones first, in case not all can be shown."""
        running = Counter(q for g in self._cluster.gangs if g.active for q in g.queue.lineage)
        waiting = Counter(q for gang in self.waiting for q in gang.queue.lineage)

        def row(queue: Queue) -> QueueRow:
            state = queue.state if queue.spec else "Missing"
            used, limit = self._amount(queue.allocated) or "0", self._amount(queue.capability)
            return QueueRow(queue.name, state, running[queue], waiting[queue], used, limit or "-")

        rows = [
            row(queue) for queue in self._cluster.queues if queue is not self._cluster.queues.root
        ]
        return sorted(rows, key=lambda row: (not (row.running or row.waiting), row.name))

    def gang_row(self, gang: Gang) -> GangRow:
        pods = list(gang.pods.values())
        subject = Subject("PodGroup", gang.namespace, "", gang.key, gang.group, pods)
        wants = Counter[str]()
        for pod in gang.pending.values():
            wants.update(pod.shape.charge)
        return GangRow(
            gang.title,
            gang.queue.name,
            f"{gang.active}/{max(len(pods) - gang.finished, gang.spec.min_member)}",
            self._amount(wants or gang.spec.min_resources) or "-",
            gang.spec.created,
            subject.known_reason or "",
        )

    def _amount(self, amounts: dict[str, int]) -> str:
        """Accelerators of all makes count alike."""
        named = [amounts[name] for name in self.resources if name in amounts]
        return format_amount(self.resources[0], sum(named)) if named else ""

    def _node_row(self, node: Node) -> NodeRow:
        assert node.description
        unit = 1000 if self._offered == [CPU] else 1
        idle = idle_on(self._cluster.devices.reach, node.name)
        own = [n for n in self._offered if not idle or counts_gpus(node.description, n)]
        used, total = (
            sum(amounts.get(name, 0) for name in own) / unit
            for amounts in (node.used, node.description.allocatable)
        )
        used, total = used + len(idle) - sum(idle), total + len(idle)
        return NodeRow(
            node.name, used, total, node.description.cordoned, bool(self._usable[node.row])
        )
