"""The scheduler config under test, and the changes that a benchmark has to make to it."""

from pathlib import Path

import click
import yaml

from volcano_py.api.base import Json
from volcano_py.errors import UserError
from volcano_py.scheduling.actions import ACTIONS
from volcano_py.scheduling.config import DEFAULT_CONFIG, parse_config


def _checked(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Or a mistake would show only after a control plane has been started and filled."""
    try:
        if path:
            parse_config(path.read_bytes(), str(path))
    except UserError as error:
        raise click.BadParameter(str(error)) from error
    return path


option = click.option(
    "--scheduler-conf",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_checked,
    help="For volcano-py's batch scheduler. Else the default config.",
)


def text(path: Path | None) -> str:
    return path.read_text() if path else DEFAULT_CONFIG


def flags(path: Path | None) -> list[str]:
    return [f"--scheduler-conf={path}"] if path else []


def with_plugin(config: str, entry: Json, tier: int = -1) -> str:
    """List a plugin at the end of a tier. One that is listed already stays as it is."""
    file = _load(config)
    if all(each["name"] != entry["name"] for each in _entries(file)):
        file["tiers"][tier]["plugins"].append(entry)
    return yaml.safe_dump(file)


def without_plugins(config: str, *names: str) -> str:
    file = _load(config)
    for tier in file["tiers"]:
        tier["plugins"] = [each for each in tier["plugins"] if each["name"] not in names]
    return yaml.safe_dump(file)


def shared_by(config: str, plugin: str, *, nested: bool = False) -> str:
    """Have `proportion` or `capacity` divide the cluster, in the place of whichever does now."""
    file = _load(config)
    entry = next((e for e in _entries(file) if e["name"] in ("proportion", "capacity")), {})
    if not entry:
        file["tiers"][-1]["plugins"].append(entry)
    if entry.get("name") != plugin:
        entry.clear()
    entry.update(name=plugin, enableHierarchy=nested)
    return yaml.safe_dump(file)


def evicting(config: str) -> str:
    file, listed = _load(config), parse_config(config).actions
    missing = [name for name in ("preempt", "reclaim") if not {name, f"gang{name}"} & {*listed}]
    return yaml.safe_dump(file | {"actions": ", ".join([*listed, *missing])})


def not_evicting(config: str) -> str:
    kept = [name for name in parse_config(config).actions if not ACTIONS[name].evicts]
    file = _load(without_plugins(config, "defrag", "rescheduling"))  # They need `shuffle`.
    return yaml.safe_dump(file | {"actions": ", ".join(kept)})


def _load(config: str) -> Json:
    file = yaml.safe_load(config)
    tiers = [{"plugins": tier.get("plugins") or []} for tier in file.get("tiers") or [{}]]
    return file | {"tiers": tiers}


def _entries(file: Json) -> list[Json]:
    return [entry for tier in file["tiers"] for entry in tier["plugins"]]
