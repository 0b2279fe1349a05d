"""A claim's allocation as Kubernetes spells it: written from picks, and read back as usage."""

import uuid
from collections.abc import Mapping, Sequence

from volcano_py.api.base import Json
from volcano_py.api.devices import Allocation, DeviceClassSpec, ResourceClaim, Result
from volcano_py.api.quantity import MEMORY, Resources, format_amount
from volcano_py.cluster.supplies.devices.allocator import Pick
from volcano_py.cluster.supplies.devices.cel_values import thousandths
from volcano_py.cluster.supplies.devices.demand import covers
from volcano_py.cluster.supplies.devices.device import SHARES, WHOLE, DeviceId


def allocation_of(
    claim: ResourceClaim, picks: Sequence[Pick], node: str, classes: Mapping[str, DeviceClassSpec]
) -> Allocation:
    asks = dict.fromkeys(pick.ask for pick in picks)
    config = [
        {"source": "FromClass", "requests": [ask.name], **entry}
        for ask in asks
        for entry in classes[ask.device_class].config
    ]
    config += [
        {"source": "FromClaim", **entry}
        for entry in claim.spec.devices.config
        if not asks or any(covers(entry.get("requests", ()), ask.name) for ask in asks)
    ]
    devices = {"results": [_result(claim, pick) for pick in picks], "config": config}
    return Allocation.model_validate({"devices": devices, "nodeSelector": _reach(picks, node)})


def grant_of(result: Result) -> tuple[DeviceId, Resources]:
    """An administrator's access takes nothing from the device."""
    device = DeviceId(result.driver, result.pool, result.device)
    if result.admin_access:
        return device, {}
    if result.share_id is None:
        return device, {WHOLE: 1}
    consumed = (result.consumed_capacity or {}).items()
    return device, {SHARES: 1} | {name: thousandths(amount) for name, amount in consumed}


def _result(claim: ResourceClaim, pick: Pick) -> Json:
    driver, pool, device = pick.device.id
    result: Json = {"request": pick.ask.name, "driver": driver, "pool": pool, "device": device}
    if pick.ask.tolerations:  # Kubernetes' eviction controller reads only this copy.
        result["tolerations"] = pick.ask.tolerations
    if SHARES in pick.grant:
        # Unique without being random, so that equal inputs give equal plans.
        share = f"{claim.metadata.uid} {claim.metadata.resource_version} {result}"
        result["shareID"] = str(uuid.uuid5(uuid.NAMESPACE_OID, share))
        result["consumedCapacity"] = {
            name: f"{amount}m" if amount % 1000 else format_amount(MEMORY, amount // 1000)
            for name, amount in pick.grant.items()
            if name != SHARES
        }
    return result


def _reach(picks: Sequence[Pick], node: str) -> Json | None:
    """Select the nodes that reach all the devices."""
    if any(pick.device.node or pick.device.binds_to_node for pick in picks):
        here = {"key": "metadata.name", "operator": "In", "values": [node]}
        return {"nodeSelectorTerms": [{"matchFields": [here]}]}
    # The API server allows a slice only one term.
    terms = [
        t for pick in picks if pick.device.reach for t in pick.device.reach.node_selector_terms
    ]
    merged = {
        "matchExpressions": list(
            dict.fromkeys(e for term in terms for e in term.match_expressions)
        ),
        "matchFields": list(dict.fromkeys(e for term in terms for e in term.match_fields)),
    }
    return {"nodeSelectorTerms": [merged]} if terms else None
