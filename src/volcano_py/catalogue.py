"""Finds the parts that a package holds, so that adding one means adding only its file."""

import importlib
import pkgutil
from collections.abc import Iterator
from typing import Any


def definitions(package: str) -> Iterator[object]:
    """Yield each module-level value in the package once, in a stable order."""
    seen: set[int] = set()
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        for value in vars(importlib.import_module(module.name)).values():
            if id(value) not in seen:
                seen.add(id(value))
                yield value


def subclasses(package: str, base: type, having: str) -> list[Any]:
    """Those that set the attribute `having`, which a class that only serves as a base does not."""
    classes = (value for value in definitions(package) if isinstance(value, type))
    return [each for each in classes if issubclass(each, base) and hasattr(each, having)]
