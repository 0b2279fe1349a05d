"""All that the scheduler knows of a cluster at one moment, and the file that holds it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, Field, ValidationError, field_validator
from pydantic_core import from_json

from volcano_py.api import keys
from volcano_py.api.base import Json, Model, rfc3339
from volcano_py.api.devices import RESOURCE_CLAIM_TEMPLATE
from volcano_py.api.kinds import Change, Kind
from volcano_py.cluster.cache import Cluster
from volcano_py.errors import UserError, first_problem, suggest
from volcano_py.operator.options import FEATURE_GATES
from volcano_py.scheduling.config import DEFAULT_CONFIG, Config, parse_config
from volcano_py.scheduling.scheduler import Scheduler
from volcano_py.simulation.redaction import redacted, redacted_config
from volcano_py.simulation.text_file import read_text

MAX_MIB = 256
_FORMAT = "volcano-py snapshot"
_VERSION = 1
# A few bytes of brackets cost a hundred in memory, so size alone is no bound.
_MAX_CONTAINERS = 8_000_000


@dataclass(frozen=True)
class Snapshot:
    taken: float
    objects: Sequence[Change[Any]]
    config_text: str | None = None
    """None if the scheduler's config could not be found."""
    scheduler_names: tuple[str, ...] = keys.BATCH_SCHEDULER_NAMES
    feature_gates: tuple[str, ...] = ()

    @property
    def config(self) -> Config:
        return parse_config(self.config_text or DEFAULT_CONFIG, "the scheduler's config")

    def cluster(self) -> Cluster:
        """A new cache, as a scheduler that started at that moment would have it."""
        cluster = Cluster(self.scheduler_names, self.feature_gates)
        for change in self.objects:
            try:
                if change.kind in cluster.handlers:
                    cluster.apply(change)
            except ValueError as error:  # Only the API server has checked a core kind's amounts.
                raise UserError(f"{change.kind.name} {change.key}: {error}") from error
        cluster.settle(self.taken)
        return cluster

    def configure(self, cluster: Cluster) -> None:
        """Give a cache that has no scheduler the settings that decide which queue pays for what."""
        arguments: Mapping[str, Any] = self.config.action_arguments
        cluster.models.set_label(arguments["allocate"].model_label)
        cluster.gangs.set_queue_from_namespace(arguments["enqueue"].queue_from_namespace)

    def scheduler(self) -> Scheduler:
        return Scheduler(self.cluster(), self.config)

    def lines(self) -> Iterator[str]:
        """The file: one JSON document, with an object to a line for grep and diff."""
        header = {
            "format": _FORMAT,
            "version": _VERSION,
            "taken": rfc3339(self.taken),
            "schedulerNames": self.scheduler_names,
            "featureGates": self.feature_gates,
            "config": self.config_text and redacted_config(self.config_text),
        }
        yield json.dumps(header, indent=1).removesuffix("\n}") + ',\n "objects": {'
        ordered = sorted(self.objects, key=lambda change: (str(change.kind), change.key))
        for number, (kind, changes) in enumerate(groupby(ordered, lambda change: change.kind)):
            yield f'{"," * bool(number)}\n  "{kind}": ['
            for position, seen in enumerate(c.object for c in changes if c.object):
                yield f"{',' * bool(position)}\n{json.dumps(redacted(seen), separators=(',', ':'))}"
            yield "\n  ]"
        yield "\n }\n}\n"


class _File(Model, extra="forbid"):
    format: str
    version: Literal[1]
    taken: AwareDatetime
    scheduler_names: tuple[str, ...] = Field(min_length=1)
    feature_gates: tuple[str, ...]
    config: str | None = None
    objects: dict[str, list[Any]]

    @field_validator("taken")
    @classmethod
    def _leaves_room_for_a_replay(cls, taken: datetime) -> datetime:
        if not 1970 <= taken.year < 3000:
            raise ValueError("should be a date from 1970 to 2999")
        return taken


@cache
def kinds() -> dict[str, Kind[Any]]:
    """All that the cache or a dry run can use, by the names that the file gives them."""
    cached = Cluster(feature_gates=FEATURE_GATES).handlers
    return {str(kind): kind for kind in (*cached, RESOURCE_CLAIM_TEMPLATE)}


def load(path: Path) -> Snapshot:
    """`load(path).cluster()` is a filled cache."""
    try:
        file = _File.model_validate(_document(path))
    except ValidationError as error:
        raise UserError(f"{path}: {first_problem(error)}") from error
    objects = [change for name in file.objects for change in _changes(path, name, file.objects)]
    return Snapshot(
        file.taken.timestamp(), objects, file.config, file.scheduler_names, file.feature_gates
    )


def _document(path: Path) -> Json:
    text = read_text(path, MAX_MIB)
    stranger = UserError(f"{path}: is not a snapshot; `volcano-py snapshot FILE` makes one")
    if not text.lstrip().startswith("{"):
        raise stranger
    if text.count("{") + text.count("[") > _MAX_CONTAINERS:
        raise UserError(f"{path}: holds more than {_MAX_CONTAINERS:,} mappings and lists")
    try:
        document: Json = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "nested more than 200 deep")
        hint = "; the file was cut short" if cause.startswith("EOF") else ""
        raise UserError(f"{path}: broken JSON: {cause}{hint}") from error
    if document.get("format") != _FORMAT:
        raise stranger
    if isinstance(version := document.get("version"), int) and version > _VERSION:
        raise UserError(f"{path}: has version {version}, which needs a newer volcano-py")
    return document


def _changes(path: Path, name: str, objects: dict[str, list[Any]]) -> Iterator[Change[Any]]:
    if (kind := kinds().get(name)) is None:
        hint = suggest(name, kinds())
        raise UserError(f"{path}: this release does not know the kind {name!r}; {hint}")
    seen_keys = set()
    for position, raw in enumerate(objects[name]):
        place = f"{path}: {name}[{position}]"
        try:
            seen = kind.model.model_validate(raw)
        except ValidationError as error:
            raise UserError(f"{place}: {first_problem(error)}") from error
        metadata = seen.metadata
        if not metadata.name or bool(metadata.namespace) != kind.namespaced:
            wanted = "a namespace" if kind.namespaced else "no namespace"
            raise UserError(f"{place}: should have a name and {wanted}")
        if metadata.key in seen_keys:
            raise UserError(f"{place}: {metadata.key} is given twice; remove one")
        seen_keys.add(metadata.key)
        yield Change(kind, metadata.key, seen)
