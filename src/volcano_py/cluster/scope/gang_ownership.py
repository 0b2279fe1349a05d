"""The gangs that one batch scheduler decides about, when others run beside it."""

from collections import Counter
from collections.abc import Collection
from weakref import WeakSet

from volcano_py.api import keys
from volcano_py.api.base import object_key
from volcano_py.api.pod import PodObject
from volcano_py.api.queue import ROOT_QUEUE
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.sources import named_group
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.queues.queues import Queues
from volcano_py.cluster.scope.node_scope import rendezvous


class GangOwnership:
    """Replicas of one scheduler divide the queues. Instances with other names go by the pods."""

    def __init__(self, queues: Queues, scheduler_names: Collection[str] = ()) -> None:
        self.queues: frozenset[str] | None = None
        """The names of the queues that this replica serves. None is all."""
        self.nodes_of_siblings: frozenset[str] = frozenset()
        """The nodes that the scheduler's other replicas use."""
        self.beside_instances = False
        self._names = frozenset(scheduler_names)
        self._tree = queues
        self._had_our_pods: WeakSet[Gang] = WeakSet()
        self._groups_of_others: dict[str, str] = {}
        self._pods_of_others: Counter[str] = Counter()

    @property
    def limited(self) -> bool:
        return self.queues is not None or self.beside_instances

    def share_of(self, replica: str, replicas: Collection[str]) -> frozenset[str]:
        """The queues that a replica should serve: whole top-level queues, by hash.

        No replica sees another's binds in flight, so under a capability on root one serves all.
        The sharding controller then retires the others, but safety does not wait for that.
        """
        root, owners = self._tree.root, dict[str, str]()

        def owner(queue: Queue) -> str:
            top = queue.lineage[-2].name if root in queue.lineage[1:] else ROOT_QUEUE
            if top not in owners:
                owners[top] = min(replicas) if root.capability else rendezvous(top, replicas)[0]
            return owners[top]

        return frozenset(
            q.name for q in self._tree if (q.spec or q is root) and owner(q) == replica
        )

    def serves(self, queue: Queue) -> bool:
        if self.queues is None:
            return True
        root = self._tree.root
        if root not in queue.lineage[1:]:
            return ROOT_QUEUE in self.queues
        limiting = queue.lineage if root.capability else queue.lineage[:-1]
        return all(each.name in self.queues for each in limiting)

    def covers(self, gang: Gang) -> bool:
        """A PodGroup names no scheduler, so until it has pods any instance may admit it."""
        if self.beside_instances and gang.pods:
            self._had_our_pods.add(gang)
        elif self.beside_instances and (
            self._pods_of_others[gang.key]
            or (
                (gang.group and gang.group.status.phase != "Pending")
                and gang not in self._had_our_pods
            )
        ):
            return False
        return self.serves(gang.queue)

    @property
    def speaks_for_all(self) -> bool:
        """Whether we write the status that no instance owns, as of a PodGroup with no pods.

        Of several instances, the one with a default scheduler name does.
        """
        return not (self.beside_instances and self._names.isdisjoint(keys.BATCH_SCHEDULER_NAMES))

    def reports_on(self, gang: Gang) -> bool:
        return gang.ours and bool(gang.pods or gang.admitted or self.speaks_for_all)

    def observe(self, key: str, pod: PodObject | None) -> list[str]:
        """Follow the members of other instances' gangs, and give the gangs that this affects."""
        affected = []
        if old := self._groups_of_others.pop(key, None):
            self._pods_of_others[old] -= 1
            if not self._pods_of_others[old]:
                del self._pods_of_others[old]
            affected.append(old)
        if pod and pod.spec.scheduler_name not in self._names and (name := named_group(pod)):
            new = self._groups_of_others[key] = object_key(pod.metadata.namespace, name)
            self._pods_of_others[new] += 1
            affected.append(new)
        return affected
