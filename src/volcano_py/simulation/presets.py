"""The chart's scheduler configs, by name."""

from importlib.resources import files


def presets() -> dict[str, str]:
    found = sorted((files("volcano_py") / "presets").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".conf"): file.read_text() for file in found}
