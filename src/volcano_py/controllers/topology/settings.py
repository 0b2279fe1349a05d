"""The discovery section of Volcano's controller config."""

from collections.abc import Collection
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import ConfigDict, Field, ValidationError, field_validator

from volcano_py.api.base import Model
from volcano_py.api.duration import Duration, parse_duration
from volcano_py.errors import UserError, suggest

_M = TypeVar("_M", bound=Model)
_ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]


class Settings(Model):
    """Written by hand, so a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid")


class SecretReference(Settings):
    name: _ObjectName
    namespace: _ObjectName | None = None


class Credentials(Settings):
    secret_ref: SecretReference


class Source(Settings):
    source: str
    enabled: bool = False
    interval: Duration = "1h"
    credentials: Credentials | None = None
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
    try:
        document = yaml.safe_load(text)
    except Exception as error:  # A wrong tag, such as !!bool x, can raise anything.
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        raise UserError(f"broken YAML{f' at line {mark.line + 1}' if mark else ''}") from error
    sources: dict[str, Source] = {}
    for entry in read(_File, document or {}).network_topology_discovery or ():
        if entry.enabled:
            if entry.source not in known:
                raise UserError(f"unknown source {entry.source!r}; {suggest(entry.source, known)}")
            if sources.setdefault(entry.source, entry) is not entry:
                raise UserError(f"source {entry.source!r} is enabled twice; remove one")
    return sources


def read(model: type[_M], value: object, *place: str) -> _M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise UserError(first_problem(error, *place)) from error


def first_problem(error: ValidationError, *place: str) -> str:
    """Name the field but not its value, which may be secret."""
    # A misspelt key also shows as a missing one, and the misspelling is the better clue.
    first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    message = "unknown key" if first["type"] == "extra_forbidden" else first["msg"]
    path = ".".join(map(str, (*place, *first["loc"])))
    return ": ".join(filter(None, (path, message.removeprefix("Value error, "))))
