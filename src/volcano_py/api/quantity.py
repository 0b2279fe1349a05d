"""Kubernetes quantities as exact integers: CPU in millicores, everything else in whole units."""

import re
from collections.abc import Iterable, Mapping
from decimal import MAX_EMAX, MIN_EMIN, ROUND_UP, Context
from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import Annotated, TypeAlias

from pydantic import AfterValidator, WithJsonSchema

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
MODEL_PREFIX = "accelerator/"
"""Starts a quota key for the accelerators of one model, such as `accelerator/NVIDIA-H100`."""

# Half of int64, so that the difference of two amounts still fits a numpy column.
MAX_AMOUNT = 2**62 - 1

Resources: TypeAlias = dict[str, int]
"""Amounts by resource name."""

_PATTERN = (
    r"^([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?$"
)
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {letter: Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3)}
_SUFFIXES = {"": Fraction(1), **_BINARY, **_DECIMAL}
_ACCELERATOR = re.compile(  # "input" holds no NPU, and "output" no TPU.
    r"gpu|npu(?!t)|tpu(?!t)|xpu|mlu|dcu|ascend|gaudi|neuron|/mig-", re.IGNORECASE
)
# Such as a shared GPU's memory.
_PART = re.compile(r"mem|[-_]cores?$|gpucores|millicores|deviceclass/")
_MAX_LENGTH = 64
_MAX_EXPONENT = 100
_ROUNDED = Context(prec=_MAX_LENGTH, rounding=ROUND_UP, Emax=MAX_EMAX, Emin=MIN_EMIN)


@lru_cache(maxsize=8192)
def parse_amount(resource: str, quantity: str | int) -> int:
    """Round up as Kubernetes does, and saturate instead of overflowing."""
    text = str(quantity).strip()
    match = re.match(_PATTERN, text)
    if match is None:
        raise ValueError(f"{text[:_MAX_LENGTH]!r} is not a quantity such as 2, 500m or 16Gi")
    number, suffix, exponent = match.groups()
    # The API server stores a pod's quantities however long they are.
    digits = _ROUNDED.create_decimal(number)
    power = max(-_MAX_EXPONENT, min(_MAX_EXPONENT, digits.adjusted() + float(exponent or 0)))
    value = (
        Fraction(digits.scaleb(int(power) - digits.adjusted(), _ROUNDED)) * _SUFFIXES[suffix or ""]
    )
    return max(-MAX_AMOUNT, min(MAX_AMOUNT, ceil(value * 1000 if _is_cpu(resource) else value)))


def parse_resources(quantities: Mapping[str, str | int]) -> Resources:
    return {name: parse_amount(name, quantity) for name, quantity in quantities.items()}


def format_amount(resource: str, amount: int) -> str:
    """Give the short spelling that reads back as the same amount."""
    if _is_cpu(resource):
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and any(word in resource for word in (MEMORY, "storage", "hugepages-")):
        for suffix, size in reversed(_BINARY.items()):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def format_resources(resources: Mapping[str, int]) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in sorted(resources.items())}


def add_to(total: Resources, amounts: Mapping[str, int], times: int = 1) -> None:
    """Add in place. Zeros are dropped, so that equal totals compare equal."""
    for name, amount in amounts.items():
        if value := total.get(name, 0) + amount * times:
            total[name] = value
        else:
            total.pop(name, None)


def raise_to(total: Resources, amounts: Mapping[str, int]) -> None:
    """Take the larger of each amount, in place."""
    for name, amount in amounts.items():
        if amount > total.get(name, 0):
            total[name] = amount


def excess(amounts: Mapping[str, int], over: Mapping[str, int]) -> Resources:
    """The part of each amount that lies above `over`."""
    return {name: left for name, have in amounts.items() if (left := have - over.get(name, 0)) > 0}


def is_accelerator_driver(name: str) -> bool:
    """For a DRA driver, or a DeviceClass that is named after one."""
    return is_accelerator(f"{name}/")


def accelerators(amounts: Mapping[str, int]) -> int:
    """Count the GPUs, NPUs, TPUs and the like, whoever makes them."""
    return sum(amount for name, amount in amounts.items() if is_accelerator(name))


@lru_cache(maxsize=1024)
def is_accelerator(resource: str) -> bool:
    named = is_extended(resource) and _ACCELERATOR.search(resource)
    return bool(named) and not (_PART.search(resource) or is_model(resource))


def is_model(resource: str) -> bool:
    return resource.startswith(MODEL_PREFIX)


def is_device_class(resource: str) -> bool:
    """Whether it is a queue's key for claimed devices, such as `deviceclass/gpu.nvidia.com`."""
    return "deviceclass/" in resource


def is_extended(resource: str) -> bool:
    """Whether it is none of Kubernetes' own, as nvidia.com/gpu is not."""
    return "/" in resource


def headline_resources(names: Iterable[str]) -> list[str]:
    """What to show unasked: the accelerators, else other extended resources, else cpu."""
    extended = sorted(filter(is_extended, names))
    return list(filter(is_accelerator, extended)) or extended or [CPU]


def _is_cpu(resource: str) -> bool:
    return resource in (CPU, "requests.cpu", "limits.cpu")


def _readable(quantity: str | int) -> str | int:
    parse_amount("", quantity)
    return quantity


Quantity: TypeAlias = Annotated[
    str | int,
    AfterValidator(_readable),
    WithJsonSchema(
        {
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "x-kubernetes-int-or-string": True,
            # No sign of minus: no quantity in our resources may be negative.
            "pattern": _PATTERN.replace("^([+-]?", r"^(\+?"),
            "minimum": 0,
            "maxLength": _MAX_LENGTH,
        }
    ),
]
ResourceList: TypeAlias = dict[str, Quantity]
"""Quantities as a custom resource spells them."""
