"""Where HyperNodes are discovered. docs/how-to/discovery.md says what a discoverer is given."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import TypeAlias

from volcano_py.api.base import Json
from volcano_py.controllers.settings import Settings
from volcano_py.controllers.topology.sources import label, roce, ufm
from volcano_py.controllers.topology.sources.endpoint import Endpoint

Discoverer: TypeAlias = Callable[..., Awaitable[list[Json]]]
"""Takes and gives plain data, so that another package's needs to import nothing of ours."""

LABEL = "label"
CONFIG_MODELS: dict[str, type[Settings]] = {
    LABEL: label.Config,
    "roce": roce.Config,
    "ufm": Endpoint,
}
"""What each built-in source takes as its `config`."""


def discoverers() -> dict[str, Discoverer]:
    points = entry_points(group="volcano_py.discoverers")
    installed: dict[str, Discoverer] = {point.name: partial(_run, point) for point in points}
    return installed | {LABEL: label.discover, "roce": roce.discover, "ufm": ufm.discover}


async def _run(point: EntryPoint, **given: object) -> list[Json]:
    """Imported only now, so that a broken package fails its own source and not the process."""
    discover: Discoverer = point.load()
    return await discover(**given)
