"""Checks the four kinds of config, with the readers that the running processes use."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from volcano_py.controllers.settings import read
from volcano_py.controllers.sharding import settings as sharding
from volcano_py.controllers.topology import settings as discovery
from volcano_py.controllers.topology.sources import CONFIG_MODELS, discoverers
from volcano_py.doctor.findings import Finding, Level
from volcano_py.document import Document
from volcano_py.errors import UserError, located
from volcano_py.scheduling.config import review_config

AGENT_CONFIG_KEY = "agent-scheduler.conf"
_HELM_SECTIONS = ("basic", "custom", "image", "scheduler", "controllers")


def check_file(text: str, name: str, *, agent: bool = False) -> Iterator[Finding]:
    """The text is one config, or manifests with ConfigMaps that hold some."""
    values: list[Any] = []
    with contextlib.suppress(UserError):  # The config's own reader will say what is wrong.
        values = [document.value for document in Document.each(text, name)]
    keys = values[0] if values and isinstance(values[0], dict) else {}
    if "kind" in keys:
        yield from _check_manifests(values, name)
    elif keys.keys() & _HELM_SECTIONS and "actions" not in keys:
        remedy = "check what they render: helm template ... | volcano-py config check -"
        yield Finding(Level.ERROR, f"{name}: these are Helm values, and not a config", remedy)
    elif "schedulerConfigs" in keys:
        yield from _run(_sharding, text, name)
    elif "networkTopologyDiscovery" in keys:
        yield from _run(_discovery, text, name)
    else:
        check = _CHECKS[AGENT_CONFIG_KEY] if agent else _CHECKS.get(PurePath(name).name, _scheduler)
        yield from _run(check, text, name)


def _check_manifests(manifests: list[Any], name: str) -> Iterator[Finding]:
    holders = [data for data in _config_map_data(manifests) if any(map(_check_for, data))]
    if not holders:
        yield Finding(Level.ERROR, f"{name}: no ConfigMap holds any of {', '.join(_CHECKS)}")
    # The chart's hook has a copy of each config, which would repeat every finding.
    yield from dict.fromkeys(finding for data in holders for finding in check_data(data, name))


def _config_map_data(manifests: list[Any]) -> Iterator[dict[Any, Any]]:
    for manifest in manifests:
        match manifest:
            case {"kind": "ConfigMap", "data": dict(data)}:
                yield data
            case {"items": list(items)}:  # What kubectl prints for several objects.
                yield from _config_map_data(items)


def check_data(data: dict[Any, Any], name: str) -> Iterator[Finding]:
    """Check the configs among a ConfigMap's data."""
    for key, text in data.items():
        if check := _check_for(key):
            yield from _run(check, str(text or ""), f"{name}[{key}]")


def _scheduler(text: str, name: str, *, agent: bool = False) -> Iterator[Finding]:
    review = review_config(text, name, agent=agent)
    yield from (Finding(Level.ERROR, str(error)) for error in review.errors)
    yield from (Finding(Level.NOTE, note) for note in review.notes)


def _sharding(text: str, name: str) -> Iterator[Finding]:
    sharding.parse_config(text or sharding.DEFAULT_CONFIG)
    yield from (Finding(Level.NOTE, f"{name}: {note}") for note in sharding.notes_on(text))


def _discovery(text: str, name: str) -> Iterator[Finding]:
    for source, entry in discovery.enabled_sources(text, discoverers()).items():
        try:
            if source in CONFIG_MODELS:
                read(CONFIG_MODELS[source], entry.config or {})
        except UserError as error:
            yield from _errors(error, f"{name}: the config of source {source}")


_Check = Callable[[str, str], Iterator[Finding]]
_CHECKS: dict[str, _Check] = {
    "volcano-scheduler.conf": _scheduler,
    AGENT_CONFIG_KEY: partial(_scheduler, agent=True),
    sharding.CONFIG_KEY: _sharding,
    discovery.CONFIG_KEY: _discovery,
}
"""By the key that each has in its ConfigMap."""


def _check_for(key: object) -> _Check | None:
    """Volcano's chart names this key after a file, such as volcano-scheduler-ci.conf."""
    name = str(key)
    return _CHECKS.get(name) or (_scheduler if name.startswith("volcano-scheduler") else None)


def _run(check: _Check, text: str, name: str) -> Iterator[Finding]:
    try:
        yield from check(text, name)
    except UserError as error:
        yield from _errors(error, name)


def _errors(error: UserError, name: str) -> Iterator[Finding]:
    """The controllers' readers tell only the first problem, and its cause has them all."""
    messages = [str(error)]
    if isinstance(cause := error.__cause__, ValidationError):
        problems = cause.errors()
        # A list whose items are all wrong also counts as too short.
        messages = [located(p) for p in problems if p["type"] != "too_short"] or messages
    for message in messages:
        yield Finding(Level.ERROR, message if message.startswith(name) else f"{name}: {message}")
