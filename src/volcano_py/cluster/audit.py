"""Checks the cache's running totals against a recount from its pods."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, product
from typing import NamedTuple

from volcano_py.api.quantity import MAX_AMOUNT, Resources, add_to
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.pods.pod import ACTIVE, DEMANDING, ON_NODE, State
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.queues.shared_cost import SharedCost
from volcano_py.cluster.supplies.devices.device import DeviceUsage


class Drift(NamedTuple):
    """A running total, by name, as the cache has it and as a recount does."""

    total: str
    cached: object
    counted: object


def comparisons(cluster: Cluster) -> Iterator[Drift | None]:
    """Each total that is wrong, and None wherever one may pause. Call on a settled cache."""
    devices = Drift("devices in use", cluster.devices.reach.usage, _devices_in_use(cluster))
    for check in chain(_node_totals(cluster), _gang_and_queue_totals(cluster), [devices]):
        yield check if check and check.cached != check.counted else None


def drifts(cluster: Cluster) -> Iterator[Drift]:
    return filter(None, comparisons(cluster))


def recount(cluster: Cluster) -> None:
    """Throw the running totals away and add them up again from the pods and holds."""
    pods, holds = list(cluster.pods.values()), list(cluster.holds)
    cluster.nodes.stale = True
    for node in cluster.nodes.by_name.values():
        node.pods, node.used, node.foreign = {}, {}, {}
    for queue in cluster.queues:
        for total in queue.totals:
            total.clear()
    for gang in cluster.gangs:
        gang.clear()
        cluster.gangs.touch(gang.key)
    for cost in (cost for pod in pods for cost in pod.costs):
        cost.pods.clear()
    for pod in pods:
        if pod.member:
            cluster.gangs.touch(pod.member.gang_key).add(pod)
        if pod.state in ON_NODE:
            cluster.nodes.add_pod(pod)
    cluster.devices.reach.held.clear()
    cluster.holds.reserved.clear()
    for hold in holds:
        cluster.holds.restore(hold)
    cluster.devices.reach.usage.clear()
    cluster.devices.reach.usage.update(_devices_in_use(cluster))


def _node_totals(cluster: Cluster) -> Iterator[Drift | None]:
    nodes = cluster.nodes
    used: defaultdict[str, Resources] = defaultdict(dict)
    for pod in cluster.pods.values():
        if pod.state in ON_NODE:
            add_to(used[pod.node], pod.shape.request)
        yield None
    for hold in cluster.holds:
        for seat in hold.seats:
            add_to(used[seat.node], seat.shape.request)
    for name in used.keys() | nodes.by_name.keys():
        node = nodes.by_name.get(name)
        yield Drift(f"node/{name} used", node.used if node else {}, used[name])
    reserved: Resources = {}
    for hold in cluster.holds.having(Purpose.RESERVATION):
        for seat in hold.seats:
            add_to(reserved, seat.shape.request)
    yield Drift("reserved room", cluster.holds.reserved, reserved)
    everywhere: Resources = {}
    for node, description, free in zip(nodes.rows, nodes.described, nodes.free.T, strict=True):
        add_to(everywhere, used[node.name])
        counted = [
            description.allocatable.get(name, 0) - min(used[node.name].get(name, 0), MAX_AMOUNT)
            for name in nodes.resources
        ]
        yield Drift(f"node/{node.name} free", free.tolist(), counted)
    yield Drift("cluster used", nodes.used, everywhere)


def _devices_in_use(cluster: Cluster) -> DeviceUsage:
    usage = DeviceUsage()
    for claim in cluster.devices.claims:
        for assignment in claim.counted:
            usage.add(assignment.grants)
    for shares in cluster.vgpus.counted.values():
        usage.add(shares)
    return usage


def _gang_and_queue_totals(cluster: Cluster) -> Iterator[Drift]:
    totals: dict[Queue, list[Resources]] = {queue: [{}, {}, {}, {}] for queue in cluster.queues}
    shared: set[tuple[Queue, int, SharedCost]] = set()
    for gang in cluster.gangs:
        allocated: Resources = {}
        demand: Resources = {}
        for pod in gang.pods.values():
            add_to(allocated, pod.shape.request, pod.state in ACTIVE)
            add_to(demand, pod.shape.request, pod.state in DEMANDING)
        states = Counter(pod.state for pod in gang.pods.values())
        own = dict(allocated)
        for book, counting in enumerate((ACTIVE, DEMANDING) if gang.with_costs else ()):
            for cost in {
                c for pod in gang.pods.values() if pod.state in counting for c in pod.costs
            }:
                add_to(own, cost.amounts, counting is ACTIVE)
                shared.add((gang.queue, book, cost))
        counted = (own, [states[state] for state in State])
        yield Drift(f"gang/{gang.key}", (gang.allocated, gang.counts), counted)
        for pod in (pod for pod in gang.pods.values() if pod.state in ACTIVE):
            add_to(allocated, cluster.models.charge(pod.node, pod.shape.request))
        for queue in gang.queue.lineage:
            parts = (allocated, demand, gang.inqueue, gang.committed)
            for total, part in zip(totals[queue], parts, strict=True):
                add_to(total, part)
    for payer, book, cost in shared:
        for queue in payer.lineage:
            add_to(totals[queue][book], cost.amounts)
    for hold in cluster.holds:
        for queue, seat in product(hold.queue.lineage if hold.queue else (), hold.seats):
            add_to(totals[queue][0], cluster.holds.cost_of(seat))
    for queue, recount in totals.items():
        yield Drift(queue.scope, list(queue.totals), recount)
