"""What a placed pod is billed for, and what a queue may hold without borrowing."""

import re
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from volcano_py.accounting.ledger import OTHER
from volcano_py.accounting.meter import WHOLE, Held
from volcano_py.accounting.usage import Account
from volcano_py.api import vgpu
from volcano_py.api.quantity import CPU, Resources, is_accelerator, is_accelerator_driver, is_model
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.pods.pod import Pod, integer
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.supplies.devices.gpus import claimed_parts, total_gpus

AGENT_QUEUE = "(agent)"
"""What the agent scheduler's pods are billed to, since they are in no queue."""

_REPLICAS_LABEL = "nvidia.com/gpu.replicas"
_MIG_PROFILE = re.compile(r"/mig-(?:\d+c\.)?(\d)g\.")
_MIG_SLICES = 7
_DEVICE_CLASS = "deviceclass/"
_QUEUE_NAME = re.compile(r"([a-z0-9-]{1,63}/)?[a-z0-9.-]{1,253}")


class Charge(NamedTuple):
    account: Account
    level: Held
    claim: Hashable = None
    """Pods that share a claim are billed for it once."""


def charges_of(cluster: Cluster, queue: Queue | None, pod: Pod) -> list[Charge]:
    """Its request, and then each claim that has accelerators. An agent pod has no queue."""
    node = cluster.nodes.by_name.get(pod.node)
    labels = node.description.labels if node and node.description else {}
    requested = dict(_requested(pod.shape.request, labels))
    if parts := cluster.vgpus.parts(pod):
        requested[vgpu.NUMBER] = sum(parts)
    claimed = [
        (claim, sum(claimed_parts(cluster.devices, [claim])))
        for claim in (cluster.devices.claims_of(pod) if pod.needs else ())
    ]
    claimed = [(claim, amount) for claim, amount in claimed if amount]
    kinds = [*requested, *(name for claim, _ in claimed for name in claim.cost.amounts)]
    model = (labels.get(cluster.models.label) or kinds[0]) if kinds else ""
    account = Account(pod.namespace, AGENT_QUEUE, model)
    if queue:
        above = tuple(q.name for q in queue.lineage[1:] if q is not cluster.queues.root)
        account = Account(pod.namespace, _billed_name(queue), model, above)
    cpu = pod.shape.request.get(CPU, 0) * WHOLE // 1000
    return [
        Charge(account, Held(round(sum(requested.values()) * WHOLE), cpu)),
        *(Charge(account, Held(round(amount * WHOLE)), claim.cost) for claim, amount in claimed),
    ]


def _billed_name(queue: Queue) -> str:
    """A pod that names its own node can give any text as its queue, enough to overfill a page."""
    return queue.name if queue.spec or _QUEUE_NAME.fullmatch(queue.name) else OTHER


def _requested(request: Resources, labels: Mapping[str, str]) -> Iterator[tuple[str, float]]:
    """Whole accelerators, by resource. A MIG instance or a time slice is a part of one."""
    for name, amount in request.items():
        if not (amount and is_accelerator(name)):
            continue
        if profile := _MIG_PROFILE.search(name):
            yield name, amount * int(profile[1]) / _MIG_SLICES
        elif name.startswith("nvidia.com/gpu"):
            yield name, amount / max(integer(labels.get(_REPLICAS_LABEL), 1), 1)
        else:
            yield name, amount


def accelerator_shares(cluster: Cluster) -> dict[str, float]:
    """By Queue, its `deserved` or, if no Queue states one, its part of the cluster by weight.

    The share that `proportion` works with would not do: it grows with what others leave idle.
    """
    queues = [queue for queue in cluster.queues if queue.spec and queue.anchor is queue]
    deserved = {queue.name: float(_count(queue.deserved)) for queue in queues}
    if any(deserved.values()):
        return deserved
    whole = total_gpus(cluster.nodes, cluster.devices.reach)
    weights: dict[Queue | None, int] = {}
    for queue in queues:
        weights[queue.parent] = weights.get(queue.parent, 0) + queue.weight
    shares = dict.fromkeys(deserved, float(whole))
    for queue in queues:
        for each in queue.lineage[:-1]:
            shares[queue.name] *= each.weight / weights.get(each.parent, each.weight)
    return shares


def _count(amounts: Resources) -> int:
    """The accelerators in a quota, which may state the same ones by model and by resource."""
    by_model = sum(amount for name, amount in amounts.items() if is_model(name))
    return max(by_model, _by_resource(amounts))


def _by_resource(amounts: Resources) -> int:
    return sum(
        amount
        for name, amount in amounts.items()
        if is_accelerator(name)
        or (name.startswith(_DEVICE_CLASS) and is_accelerator_driver(name[len(_DEVICE_CLASS) :]))
    )
