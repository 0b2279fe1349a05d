"""Claimable accelerators as plain fractions, for scores that care only about their size."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np

from volcano_py.api import vgpu
from volcano_py.api.quantity import Resources, is_accelerator, is_accelerator_driver
from volcano_py.cluster.arrays import Counts, Rows, Scores
from volcano_py.cluster.nodes.nodes import Description, Nodes
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.supplies.devices.claim import Claim
from volcano_py.cluster.supplies.devices.demand import DeviceDemand
from volcano_py.cluster.supplies.devices.device import Device, DeviceId
from volcano_py.cluster.supplies.devices.reach import DeviceReach, DeviceSet, Stock, grants_of
from volcano_py.cluster.supplies.devices.supply import Devices


class IdleParts:
    """The idle part of each of a node's own GPUs. Worked out again only where a site changed."""

    def __init__(self, reach: DeviceReach) -> None:
        self._reach = reach
        self._sites: list[DeviceSet] | None = None
        self._gpus: list[list[Device]] = []
        self._width = 0
        self._tables: WeakKeyDictionary[Stock, tuple[Counts, Scores]] = WeakKeyDictionary()

    def after(self, demand: DeviceDemand | None, rows: Rows) -> Scores:
        """Row by GPU, once the demand is granted on that row. As it is now where it cannot be."""
        reach = self._reach
        if self._sites is not reach.sites:
            self._sites = reach.sites
            self._gpus = [_own_gpus(site.devices) for site in reach.sites]
            self._width = max(map(len, self._gpus))
        if not self._width:
            return np.zeros((len(rows), 0))
        numbers = reach.site_of[rows]
        *better, last = map(reach.stock, demand.variants if demand else [()])
        parts = self._table(last)[numbers]
        for stock in reversed(better):
            parts = np.where(stock.slots[numbers, None] > 0, self._table(stock)[numbers], parts)
        return parts

    def _table(self, stock: Stock) -> Scores:
        if stock not in self._tables:
            count = len(self._gpus)
            self._tables[stock] = np.full(count, -1), np.zeros((count, self._width))
        (versions, table), usage = self._tables[stock], self._reach.usage
        for site in np.flatnonzero(versions != stock.versions).tolist():
            gpus, grants = self._gpus[site], grants_of(stock.picks[site] or ())
            usage.add(grants)
            table[site, : len(gpus)] = sorted(map(usage.idle, gpus))
            usage.add(grants, -1)
        versions[:] = stock.versions
        return table


def idle_on(reach: DeviceReach, node: str) -> list[float]:
    """The idle part of each of a node's own GPUs."""
    return [reach.usage.idle(d) for d in _own_gpus(reach.inventory.local.get(node, ()))]


def asked_parts(devices: Devices, pod: Pod) -> list[float]:
    """The part of each GPU that the pod has claimed, or would get on some node."""
    return claimed_parts(devices, devices.claims_of(pod))


def claimed_parts(devices: Devices, claims: Iterable[Claim]) -> list[float]:
    reach = devices.reach
    grants: list[tuple[DeviceId, Resources]] = []
    for claim in claims:
        if claim.implied:
            continue  # The pod's request counts those.
        if claim.assignment:
            grants += claim.assignment.grants
        elif claim.demand:
            grants += grants_of(reach.example(claim.demand))
    known = ((reach.inventory.by_id.get(device), grant) for device, grant in grants)
    return [device.part(grant) for device, grant in known if device and _is_gpu(device)]


def counts_gpus(node: Description, resource: str) -> bool:
    """Whether the node's amount is of whole accelerators that are not also among its devices."""
    return is_accelerator(resource) and resource != vgpu.NUMBER and resource not in node.backed


def total_gpus(nodes: Nodes, reach: DeviceReach) -> int:
    """Each accelerator once, in whichever forms it is offered."""
    offered = (
        amount
        for node in nodes.described
        for resource, amount in node.allocatable.items()
        if counts_gpus(node, resource)
    )
    return sum(offered) + len(_distinct_gpus(reach.inventory.by_id.values()))


def _own_gpus(devices: Iterable[Device]) -> list[Device]:
    return _distinct_gpus(device for device in devices if device.node)


def _distinct_gpus(devices: Iterable[Device]) -> list[Device]:
    """One partition stands for all those of its GPU."""
    gpus = filter(_is_gpu, devices)
    return list({gpu.draws[0].counters if gpu.draws else gpu: gpu for gpu in gpus}.values())


def _is_gpu(device: Device) -> bool:
    return is_accelerator_driver(device.id.driver)
