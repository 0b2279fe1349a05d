"""Where HyperNodes are discovered. docs/discovery.md describes what a discoverer is given."""

from collections.abc import Awaitable, Callable
from importlib.metadata import entry_points
from typing import TypeAlias

from volcano_py.api.base import Json
from volcano_py.controllers.topology.sources import label, roce, ufm

Discoverer: TypeAlias = Callable[..., Awaitable[list[Json]]]
"""Takes and gives plain data, so that another package's needs to import nothing of ours."""

LABEL = "label"


def discoverers() -> dict[str, Discoverer]:
    installed = {point.name: point.load() for point in entry_points(group="volcano_py.discoverers")}
    return installed | {LABEL: label.discover, "roce": roce.discover, "ufm": ufm.discover}
