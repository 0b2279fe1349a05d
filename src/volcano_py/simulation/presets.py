"""Scheduler configs by name: the chart's presets, or a file."""

import os
from importlib.resources import files
from pathlib import Path

from volcano_py.document import MAX_BYTES
from volcano_py.errors import UserError, suggest
from volcano_py.simulation.text_file import STANDARD_INPUT, read_text


def presets() -> dict[str, str]:
    found = sorted((files("volcano_py") / "presets").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".conf"): file.read_text() for file in found}


def config_text(name: str) -> str:
    known, path = presets(), Path(name)
    if name in known:
        return known[name]
    # Path.exists raises on a folder that may not be read, or a name that is too long.
    if path != STANDARD_INPUT and not os.path.exists(path):  # noqa: PTH110
        raise UserError(f"{name!r} is neither a file nor a preset; {suggest(name, known)}")
    return read_text(path, MAX_BYTES >> 20)
