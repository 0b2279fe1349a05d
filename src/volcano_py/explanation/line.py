"""Who waits in which queue, for a user who may read everyone's PodGroups but not their pods."""

from collections import Counter
from collections.abc import Mapping

from volcano_py.api.quantity import Resources, headline_resources, parse_resources
from volcano_py.api.queue import QueueStatus
from volcano_py.api.requests import node_resources
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.explanation.overview import GangRow, Overview, QueueRow
from volcano_py.scheduling.ordering.fifo import place_in_line


class Line(Overview):
    """An overview that takes from statuses what the pods would have told. It shows no nodes."""

    def __init__(self, cluster: Cluster, statuses: Mapping[str, QueueStatus]) -> None:
        super().__init__(cluster)
        self._used = {name: parse_resources(status.allocated) for name, status in statuses.items()}
        self.waiting = sorted(filter(_waits, cluster.gangs), key=place_in_line)
        self.nodes = []
        amounts = (*self._used.values(), *map(_minimum, cluster.gangs))
        asked = (pod.shape.charge for pod in cluster.pods.values())
        self.resources = headline_resources({name for each in (*amounts, *asked) for name in each})

    def queues(self) -> list[QueueRow]:
        running = Counter(q.name for g in self._cluster.gangs if _runs(g) for q in g.queue.lineage)
        rows = [
            row._replace(running=running[row.name], used=self._amount(self._used[row.name]) or "0")
            for row in super().queues()
            if row.name in self._used
        ]
        return sorted(rows, key=lambda row: (not (row.running or row.waiting), row.name))

    def gang_row(self, gang: Gang) -> GangRow:
        row = super().gang_row(gang)
        if gang.pods or not gang.group:
            return row
        pods = f"{gang.group.status.running}/{gang.spec.min_member}"
        return row._replace(pods=pods, wants=self._amount(_minimum(gang)) or "-")

    def find(self, key: str) -> Gang | None:
        return self._cluster.gangs.by_key.get(key)

    def line_of(self, gang: Gang) -> list[Gang]:
        """The line of that gang's queue, by priority and then age."""
        others = (other for other in self.waiting if other.queue is gang.queue)
        return sorted({gang, *others}, key=place_in_line)


def _waits(gang: Gang) -> bool:
    if gang.pods or not gang.group:
        return gang.waits
    status = gang.group.status
    refused = any((c.type, c.status) == ("Unschedulable", "True") for c in status.conditions)
    return refused or (not gang.spec.automatic and status.phase in ("Pending", "Inqueue"))


def _runs(gang: Gang) -> bool:
    return bool(gang.active or (gang.group and gang.group.status.running))


def _minimum(gang: Gang) -> Resources:
    """The cache sets nothing aside for an automatic group whose pods it has not seen."""
    stated = parse_resources(gang.group.spec.min_resources) if gang.group else {}
    return gang.spec.min_resources or node_resources(stated)
