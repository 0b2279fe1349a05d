"""The gangs that wait for new nodes, and the quota that is set aside for them."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from volcano_py.api.podgroup import NetworkTopology
from volcano_py.api.provisioning import REQUEST_PREFIX
from volcano_py.api.quantity import Resources, add_to, is_accelerator
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.subgroups import Subgroup
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.eviction.preemptor import Preemptor


class PodSet(NamedTuple):
    """Equal pods, which one template stands for."""

    sample: Pod
    size: int
    partition: int = 0
    """The pod sets of one partition with a hard limit share a number from 1."""
    topology_key: str | None = ""
    """As an order's, for that partition."""


@dataclass(frozen=True, eq=False)
class Order:
    """One gang's need for new nodes, from when it has quota until it starts or gives up."""

    gang: Gang
    queue: Queue
    priority: int
    charge: Resources
    """What its minimum will cost the queue."""
    pod_sets: tuple[PodSet, ...]
    """What its request asks for."""
    left_out: frozenset[Hashable]
    """The destinations of the pods that ask for nodes by themselves, beside the request."""
    name: str
    """Of its ProvisioningRequest. It follows from the pods, so a new leader comes to the same."""
    topology_key: str | None
    """The node label that its pods must share: empty if none, and None if we do not know it."""
    pods_created: float
    """Nodes that are younger count as new."""
    since: float

    @classmethod
    def of(cls, needs: Preemptor, topology_keys: Mapping[int, str]) -> "Order":
        gang, cluster = needs.gang, needs.session.cluster
        pod_sets = list(_pod_sets(needs, topology_keys))
        topology_key = _topology_key(cluster, gang.spec.topology, topology_keys)
        confined = topology_key != "" or any(each.partition for each in pod_sets)
        left_out = frozenset() if confined else _minor_destinations(pod_sets)
        pod_sets = [each for each in pod_sets if _destination(each.sample) not in left_out]
        identity = gang.definition.object.metadata.uid if gang.definition else gang.key
        asked = sorted((list(shape.request.items()), size) for shape, size in needs.easiest)
        digest = hashlib.sha256(repr((identity, asked)).encode()).hexdigest()
        return cls(
            gang,
            gang.queue,
            gang.spec.priority,
            needs.demand.least_charge(),
            (*pod_sets, *_idle_guarantees(cluster, gang.refusal, pod_sets)),
            left_out,
            REQUEST_PREFIX + digest[:24],
            topology_key,
            min(pod.created for pod in needs.pods),
            needs.session.now,
        )

    @property
    def key(self) -> str:
        return f"{self.gang.namespace}/{self.name}"

    @property
    def knows_its_labels(self) -> bool:
        """Whether a node label is known for each of its hard limits."""
        return None not in (self.topology_key, *(each.topology_key for each in self.pod_sets))

    @property
    def pools(self) -> set[Hashable]:
        """Orders that have one of these in common are likely to want the same nodes."""
        shapes = (each.sample.shape for each in self.pod_sets)
        return {(s.node_selector, s.required_nodes, tuple(s.request)) for s in shapes}

    def leaves_out(self, pod: Pod) -> bool:
        return _destination(pod) in self.left_out


class Orders:
    def __init__(self) -> None:
        self.by_gang: dict[Gang, Order] = {}
        """Oldest first."""
        self._set_aside: dict[Queue, dict[int, Resources]] = {}
        """By queue, and by the priority of the gangs that it is for."""

    def add(self, order: Order) -> None:
        self.by_gang[order.gang] = order
        for queue in order.queue.lineage:
            by_priority = self._set_aside.setdefault(queue, {})
            add_to(by_priority.setdefault(order.priority, {}), order.charge)

    def remove(self, gang: Gang) -> None:
        order = self.by_gang.pop(gang)
        for queue in order.queue.lineage:
            add_to(self._set_aside[queue][order.priority], order.charge, -1)

    def recount(self) -> None:
        """Call when the tree of queues may have changed."""
        self._set_aside = {}
        for order in list(self.by_gang.values()):
            self.add(order)

    def over_quota(self, gang: Gang, request: Resources) -> Refusal | None:
        """A gang may take what is set aside for those of a lower priority."""
        for queue in gang.queue.lineage:
            for name, limit in queue.capability.items() if queue in self._set_aside else ():
                kept = self._kept(queue, name, gang.spec.priority)
                left = limit - queue.allocated.get(name, 0) - queue.evicting.get(name, 0) - kept
                if kept and request.get(name, 0) > max(left, 0):
                    detail = "the rest of the queue's capability is for gangs that await new nodes"
                    return Refusal(
                        Cause.QUOTA, detail, queue.scope, name, request[name], left, (), True
                    )
        return None

    def overdrawn(self, cluster: Cluster) -> Order | None:
        """The order that must give way, if some queue can no longer pay for all of its own."""
        capped = [queue for queue in self._set_aside if queue.capability]
        for queue, placed in cluster.holds.without_seats(capped).items():
            for name, limit in queue.capability.items():
                if (kept := self._kept(queue, name)) and placed.get(name, 0) + kept > limit:
                    return min(self._paid_by(queue, name), key=lambda order: order.priority)
        return None

    def _paid_by(self, queue: Queue, name: str) -> Iterator[Order]:
        youngest_first = reversed(self.by_gang.values())
        return (o for o in youngest_first if queue in o.queue.lineage and o.charge.get(name))

    def _kept(self, queue: Queue, name: str, priority: float = -math.inf) -> int:
        amounts = self._set_aside[queue].items()
        return sum(each.get(name, 0) for level, each in amounts if level >= priority)


def _pod_sets(needs: Preemptor, topology_keys: Mapping[int, str]) -> Iterator[PodSet]:
    """One for each shape of the gang's minimum, in each partition that has a hard limit."""
    numbers: dict[Subgroup, int] = {}
    for shape, size in needs.easiest:
        by_partition = defaultdict[Subgroup | None, list[Pod]](list)
        for pod in islice((pod for pod in needs.demand.pods if pod.shape is shape), size):
            subgroup = needs.gang.subgroups.of(pod)
            by_partition[subgroup if subgroup and subgroup.confined else None].append(pod)
        for partition, pods in by_partition.items():
            if partition is None:
                yield PodSet(pods[0], len(pods))
            else:
                number = numbers.setdefault(partition, len(numbers) + 1)
                key = _topology_key(needs.session.cluster, partition.topology, topology_keys)
                yield PodSet(pods[0], len(pods), number, key)


def _minor_destinations(pod_sets: list[PodSet]) -> frozenset[Hashable]:
    """All but that of the pod set with the most accelerators.

    Cluster Autoscaler meets a request from one node group or not at all. It would never meet one
    for workers on tainted GPU nodes together with a launcher that needs a new CPU node.
    """

    def weight(each: PodSet) -> tuple[int, int]:
        request = each.sample.shape.request
        return each.size * sum(n for name, n in request.items() if is_accelerator(name)), each.size

    main = _destination(max(pod_sets, key=weight).sample)
    return frozenset(_destination(each.sample) for each in pod_sets) - {main}


def _destination(pod: Pod) -> Hashable:
    """Equal for pods that may go to the same nodes."""
    return pod.shape.node_selector, pod.shape.required_nodes, pod.shape.tolerations


def _idle_guarantees(
    cluster: Cluster, refusal: Refusal | None, pod_sets: list[PodSet]
) -> Iterator[PodSet]:
    """Room that is guaranteed to other queues looks free to the autoscaler, so ask for that too."""
    if not (refusal and refusal.more_nodes_help):
        return
    name = refusal.resource
    free = cluster.nodes.capacity.get(name, 0) - cluster.queues.root.allocated.get(name, 0)
    largest = max(pod_sets, key=lambda each: each.sample.shape.request.get(name, 0))
    if (each := largest.sample.shape.request.get(name)) and free > refusal.available:
        yield PodSet(largest.sample, math.ceil((free - refusal.available) / each))


def _topology_key(
    cluster: Cluster, constraint: NetworkTopology | None, configured: Mapping[int, str]
) -> str | None:
    tree = cluster.topology.tree
    if constraint is None or constraint.mode == "soft":
        return ""
    limit = tree.limit(constraint) or 0
    named = {t: name for name, t in tree.tier_names.items() if cluster.nodes.domains(name).values}
    known = named | dict(configured)
    # A lower tier is stricter than the gang needs, but never wrong.
    tier = max((tier for tier in known if tier <= limit), default=None)
    return None if tier is None else known[tier]
