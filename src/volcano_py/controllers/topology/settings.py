"""The discovery section of Volcano's controller config."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import Field, field_validator

from volcano_py.api.base import VALID_NAME
from volcano_py.api.duration import Duration, parse_duration
from volcano_py.controllers.settings import Settings, load, read
from volcano_py.errors import UserError, suggest

CONFIG_KEY = "volcano-controller.conf"

_ObjectName = Annotated[str, Field(pattern=VALID_NAME.pattern)]


class SecretReference(Settings):
    name: _ObjectName
    namespace: _ObjectName | None = None


class SourceCredentials(Settings):
    secret_ref: SecretReference


class Source(Settings):
    source: str
    enabled: bool = False
    interval: Duration = "1h"
    credentials: SourceCredentials | None = None
    config: dict[str, Any] | None = None

    @field_validator("interval")
    @classmethod
    def _at_least_a_second(cls, interval: str) -> str:
        if parse_duration(interval) < 1:
            raise ValueError("should be at least 1s")
        return interval


class _File(Settings):
    network_topology_discovery: list[Source] | None = None


def enabled_sources(text: str, known: Collection[str]) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for entry in read(_File, load(text, CONFIG_KEY)).network_topology_discovery or ():
        if entry.enabled:
            if entry.source not in known:
                raise UserError(f"unknown source {entry.source!r}; {suggest(entry.source, known)}")
            if sources.setdefault(entry.source, entry) is not entry:
                raise UserError(f"source {entry.source!r} is enabled twice; remove one")
    return sources
