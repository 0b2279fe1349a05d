"""Claimable accelerators as plain fractions, for scores that care only about their size."""

import numpy as np

from volcano_py.api.quantity import Resources, is_accelerator
from volcano_py.cluster.devices.device import Device, DeviceId, fraction
from volcano_py.cluster.devices.sites import Sites, grants_of
from volcano_py.cluster.devices.supply import Devices
from volcano_py.cluster.devices.wants import Wish
from volcano_py.cluster.nodes import Rows, Scores
from volcano_py.cluster.pod import Pod


def idle_parts(sites: Sites, rows: Rows, wish: Wish | None) -> tuple[Scores, Scores]:
    """Row by GPU, the part that is idle: now, and once the wish is granted on that row."""
    if not sites.inventory.local:
        return np.zeros((len(rows), 0)), np.zeros((len(rows), 0))
    stocks = [sites.stock(variant) for variant in wish.variants] if wish else []
    usage, numbers = sites.usage, sites.site_of[rows].tolist()
    local = [[d for d in sites.sites[site].devices if d.node and _is_gpu(d)] for site in numbers]
    before, after = np.zeros((2, len(rows), max(map(len, local), default=0)))
    for position, (site, devices) in enumerate(zip(numbers, local, strict=True)):
        before[position, : len(devices)] = [usage.idle(device) for device in devices]
        grants = grants_of(next(filter(None, (stock.picks[site] for stock in stocks)), ()))
        usage.add(grants)
        after[position, : len(devices)] = [usage.idle(device) for device in devices]
        usage.add(grants, -1)
    return before, after


def idle_on(sites: Sites, node: str) -> list[float]:
    """The idle part of each of a node's own GPUs."""
    return [sites.usage.idle(d) for d in sites.inventory.local.get(node, ()) if _is_gpu(d)]


def asked_parts(devices: Devices, pod: Pod) -> list[float]:
    """The part of each GPU that the pod has claimed, or would get on some node."""
    sites = devices.sites
    grants: list[tuple[DeviceId, Resources]] = []
    for claim in devices.claims_of(pod):
        if claim.assignment:
            grants += claim.assignment.grants
        elif claim.wish:
            grants += grants_of(sites.example(claim.wish))
    known = ((sites.inventory.by_id.get(device), grant) for device, grant in grants)
    return [fraction(device.traits, grant) for device, grant in known if device and _is_gpu(device)]


def _is_gpu(device: Device) -> bool:
    return is_accelerator(f"{device.id.driver}/")
