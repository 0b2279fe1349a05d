"""Builders of a simulated DRA driver's GPUs, and of claims on them."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from volcano_py.api.base import Json
from volcano_py.api.devices import API_VERSION

DRIVER = "gpu.example.com"
"""Also the name of the class of all its devices."""
MEMORY = "80Gi"
_ISLAND_SIZE = 4
_SLICES = 4


def gpu(index: int, *, memory: str = MEMORY, shared: bool = False, **attributes: Any) -> Json:
    """Each four in a row form an `island`. Further arguments are attributes."""
    values = {"index": index, "island": index // _ISLAND_SIZE, **attributes}
    kinds = {bool: "bool", int: "int", str: "string"}
    return {
        "name": f"gpu-{index}",
        "attributes": {
            name: value if isinstance(value, dict) else {kinds[type(value)]: value}
            for name, value in values.items()
        },
        "capacity": {"memory": {"value": memory}},
        **({"allowMultipleAllocations": True} if shared else {}),
    }


def resource_slice(name: str, devices: Iterable[Json], **spec: Any) -> Json:
    """A pool of one slice, on the node of that name unless `spec` says what reaches it."""
    reach = {} if spec.keys() & {"allNodes", "nodeSelector"} else {"nodeName": name}
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    usual = {"driver": DRIVER, "pool": pool, "devices": list(devices), **reach}
    return _manifest("ResourceSlice", name, usual | spec)


def gpu_slice(node: str, count: int, **each: Any) -> Json:
    """Further arguments are those of `gpu`."""
    return resource_slice(node, (gpu(index, **each) for index in range(count)))


def partitioned_slice(node: str, count: int) -> Json:
    """GPUs of four slices, each offered whole, in halves and in quarters, as MIG's are."""
    partitions = []
    for index, size in product(range(count), (1, 2, _SLICES)):
        for start in range(0, _SLICES, size):
            drawn = {"counterSet": f"gpu-{index}", "counters": _slices(start, size)}
            own = {"name": f"gpu-{index}-{size}-at-{start}", "consumesCounters": [drawn]}
            partitions.append(gpu(index, memory=f"{20 * size}Gi", slices=size) | own)
    sets = [{"name": f"gpu-{index}", "counters": _slices(0, _SLICES)} for index in range(count)]
    return resource_slice(node, partitions, sharedCounters=sets)


def device_class(name: str = DRIVER, *selectors: str, **spec: Any) -> Json:
    selectors = (f'device.driver == "{DRIVER}"', *selectors)
    return _manifest("DeviceClass", name, {"selectors": _selectors(selectors), **spec})


def request(
    count: int | None = 1,
    *selectors: str,
    device_class: str = DRIVER,
    capacity: Mapping[str, str] | None = None,
) -> Json:
    """A count of None asks for all that match."""
    return {
        "deviceClassName": device_class,
        "selectors": _selectors(selectors),
        **({"allocationMode": "All"} if count is None else {"count": count}),
        **({"capacity": {"requests": dict(capacity)}} if capacity else {}),
    }


def claim(name: str, *requests: Json | list[Json], **devices: Any) -> Json:
    """The requests are named r0, r1 and so on. A list holds alternatives, named s0, s1..."""
    named = [
        {"name": f"r{number}", "exactly": each}
        if isinstance(each, dict)
        else {
            "name": f"r{number}",
            "firstAvailable": [{"name": f"s{n}", **sub} for n, sub in enumerate(each)],
        }
        for number, each in enumerate(requests or [request()])
    ]
    return _manifest("ResourceClaim", name, {"devices": {"requests": named, **devices}})


def claim_template(name: str, *requests: Json | list[Json], **devices: Any) -> Json:
    spec = claim(name, *requests, **devices)["spec"]
    return _manifest("ResourceClaimTemplate", name, {"spec": spec})


def using(*claims: str, template: str = "") -> Json:
    """The field of a pod's spec that names these claims, and one made from `template`."""
    entries = [{"name": f"c{n}", "resourceClaimName": name} for n, name in enumerate(claims)]
    own = [{"name": "own", "resourceClaimTemplateName": template}] if template else []
    return {"resourceClaims": entries + own}


def _slices(start: int, size: int) -> Json:
    return {f"slice-{number}": {"value": "1"} for number in range(start, start + size)}


def _selectors(expressions: Iterable[str]) -> list[Json]:
    return [{"cel": {"expression": expression}} for expression in expressions]


def _manifest(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
