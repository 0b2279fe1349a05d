"""Reads Volcano's scheduler config, and says where and why if it is wrong."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from volcano_py.document import Document, Place
from volcano_py.errors import UserError, suggest
from volcano_py.scheduling.actions import ACTIONS
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.flags import FLAGS, why_flag_is_ignored
from volcano_py.scheduling.framework.installed import Catalogue, misspelt_hook, takes_no_part
from volcano_py.scheduling.framework.metrics_source import UNREAD_TYPES, MetricsSource
from volcano_py.scheduling.framework.policy import PluginChoice, is_built_in
from volcano_py.scheduling.framework.review import (
    NO_VALUE,
    Review,
    TooManyFindings,
    keys_of,
    resembles,
)
from volcano_py.scheduling.framework.volcano_only import HIERARCHICAL_DRF

DEFAULT_CONFIG = """\
actions: "enqueue, allocate, backfill"
tiers:
- plugins:
  - name: priority
  - name: gang
  - name: conformance
- plugins:
  - name: overcommit
  - name: drf
  - name: predicates
  - name: proportion
  - name: nodeorder
  - name: binpack
"""

DEFAULT_AGENT_CONFIG = """\
actions: "allocate"
tiers:
- plugins:
  - name: predicates
  - name: nodeorder
"""

_BOOLEAN = TypeAdapter(bool)


@dataclass(frozen=True)
class Config:
    """A scheduler config that has been checked."""

    actions: tuple[str, ...]
    action_arguments: Mapping[str, Arguments]
    tiers: tuple[tuple[PluginChoice, ...], ...]
    metrics: MetricsSource | None = None
    notes: tuple[str, ...] = field(default=(), compare=False)
    """For each setting that is accepted and has no effect, its place and the reason."""


class _Section(Arguments, extra="allow"):
    """A mapping of the file. The reader judges the keys that it does not know."""

    __pydantic_extra__: dict[str, Any]


class _NamedEntry(_Section):
    name: str
    arguments: dict[str, Any] | None = None


class _Tier(_Section):
    plugins: list[Any] | None = None


class _ConfigFile(_Section):
    actions: str = ""
    tiers: list[Any] | None = None
    configurations: list[Any] | None = None
    metrics: dict[str, Any] | None = None


_WORDS = {*keys_of(_ConfigFile), *keys_of(_Tier), "arguments", *FLAGS}
"""Keys that mean something somewhere. One that turns up elsewhere is wrongly indented."""


def parse_config(
    source: bytes | str,
    file_name: str = "config",
    *,
    agent: bool = False,
    plugins: Iterable[type[Plugin[Any]]] = (),
) -> Config:
    """Raises the first error. The config may list `plugins` besides the built-in and installed."""
    config, review = _read(source, file_name, Catalogue(plugins), agent=agent)
    if config is None or review.errors:
        raise review.errors[0]
    return config


def review_config(source: bytes | str, file_name: str, *, agent: bool = False) -> Review:
    """Find every error and every ignored setting. Raises only if the text is not YAML."""
    return _read(source, file_name, Catalogue(), agent=agent)[1]


def _read(
    source: bytes | str, file_name: str, catalogue: Catalogue, *, agent: bool
) -> tuple[Config | None, Review]:
    if (document := Document(source, file_name)).value is None:
        raise UserError(f"{file_name}: is empty")
    review = Review(document)
    with contextlib.suppress(TooManyFindings):
        if file := review.validated(_ConfigFile, document.value, ()):
            return _ConfigReader(file, review, catalogue, agent=agent).read(), review
    return None, review


class _ConfigReader:
    """Goes on after an error, so what it gives is valid only if the review has none."""

    def __init__(
        self, file: _ConfigFile, review: Review, catalogue: Catalogue, *, agent: bool
    ) -> None:
        self._file = file
        self._review = review
        self._agent = agent
        self._actions = tuple(filter(None, map(str.strip, file.actions.split(","))))
        self._catalogue = catalogue
        self._listed: dict[str, type[Plugin[Any]]] = {}

    def read(self) -> Config:
        self._check_further_keys(self._file, ())
        self._check_actions()
        arguments = {name: action.arguments_model() for name, action in ACTIONS.items()}
        arguments |= self._action_arguments()
        tiers = tuple(
            tuple(self._tier(tier, ("tiers", index)))
            for index, tier in enumerate(self._file.tiers or ())
        )
        metrics = self._metrics()
        return Config(self._actions, arguments, tiers, metrics, tuple(self._review.notes))

    def _check_actions(self) -> None:
        error, place = self._review.error, ("actions",)
        for name in self._actions:
            if name not in ACTIONS:
                error(place, f"unknown action {name!r}; {suggest(name, ACTIONS)}")
            elif self._agent and name != "allocate":
                error(place, f"the role agent only allocates; remove {name!r}")
        if "allocate" not in self._actions and not self._review.errors:
            error(place, "without 'allocate' no pod would be placed; add it")

    def _action_arguments(self) -> Iterator[tuple[str, Arguments]]:
        for index, given in enumerate(self._file.configurations or ()):
            place = ("configurations", index)
            if not (entry := self._review.validated(_NamedEntry, given, place)):
                continue
            if action := ACTIONS.get(name := entry.name):
                self._check_further_keys(entry, place, keys_of(action.arguments_model))
                if arguments := self._arguments(action.arguments_model, entry, place):
                    yield name, arguments
            elif resembles(name, [*ACTIONS, *self._catalogue.plugins]):
                message = f"unknown action {name!r}; {suggest(name, ACTIONS)}"
                self._review.error((*place, "name"), message)
            else:
                self._review.note((*place, "name"), f"there is no action {name!r}")

    def _tier(self, given: object, place: Place) -> Iterator[PluginChoice]:
        if not (tier := self._review.validated(_Tier, given, place)):
            return
        # A tier that has a name and no plugins is a plugin at the wrong depth.
        self._check_further_keys(tier, place, () if tier.plugins else ["name"])
        for position, listed in enumerate(tier.plugins or ()):
            inner = (*place, "plugins", position)
            entry = self._review.validated(_NamedEntry, listed, inner)
            if entry and (choice := self._choice(entry, inner)):
                yield choice

    def _choice(self, entry: _NamedEntry, place: Place) -> PluginChoice | None:
        name, error = entry.name, self._review.error
        if not (plugin := self._catalogue.plugins.get(name)):
            error((*place, "name"), self._catalogue.why_not(name))
            return None
        if name in self._listed:
            error(place, f"plugin {name!r} is listed twice; remove one")
        for other, rival in sorted(self._listed.items()):
            if other in plugin.excludes or name in rival.excludes:
                error(place, f"{name!r} and {other!r} conflict; remove one")
        self._listed[name] = plugin
        flags = self._flags(plugin, entry, place)
        arguments = self._arguments(plugin.arguments_model, entry, place)
        if problem := self._problem_with(plugin):
            error((*place, "name"), problem)
        elif not is_built_in(plugin) and takes_no_part(plugin):
            self._review.note((*place, "name"), f"the plugin {name!r} implements no hook")
        return PluginChoice(plugin, arguments, flags) if arguments else None

    def _problem_with(self, plugin: type[Plugin[Any]]) -> str | None:
        name = f"plugin {plugin.name!r}"
        if self._agent and not plugin.serves_agents:
            able = sorted(n for n, each in self._catalogue.plugins.items() if each.serves_agents)
            return f"the role agent takes only {', '.join(able)}; remove {plugin.name!r}"
        if plugin.needs_metrics and self._file.metrics is None:
            return f"{name} needs the address of a Prometheus; add the top-level key 'metrics'"
        if plugin.needs_action and plugin.needs_action not in self._actions:
            return f"{name} does nothing without the action {plugin.needs_action!r}; add it"
        return None if is_built_in(plugin) else misspelt_hook(plugin)

    def _flags(
        self, plugin: type[Plugin[Any]], entry: _NamedEntry, place: Place
    ) -> dict[str, bool]:
        flags, review = {}, self._review
        known = {flag: why_flag_is_ignored(plugin, flag) or "" for flag in FLAGS}
        self._check_further_keys(entry, place, keys_of(plugin.arguments_model), known)
        for flag, value in (entry.model_extra or {}).items():
            if flag not in known:
                continue
            if value is None:
                review.note((*place, flag), NO_VALUE)
                continue
            try:
                flags[flag] = _BOOLEAN.validate_python(value)
            except ValidationError:
                review.error((*place, flag), f"should be true or false, not {str(value)[:40]!r}")
            if known[flag]:
                review.note((*place, flag), known[flag])
        if flags.get("enableHierarchy") and not plugin.hierarchical:
            remedy = HIERARCHICAL_DRF if plugin.name == "drf" else "remove it"
            message = f"enableHierarchy is not supported on {entry.name!r}; {remedy}"
            review.error((*place, "enableHierarchy"), message)
        return flags

    def _arguments(
        self, model: type[Arguments], entry: _NamedEntry, place: Place
    ) -> Arguments | None:
        return self._review.validated(model, entry.arguments or {}, (*place, "arguments"))

    def _metrics(self) -> MetricsSource | None:
        if (given := self._file.metrics) is None:
            return None
        needed = any(plugin.needs_metrics for plugin in self._listed.values())
        if not needed and (given.get("type") in UNREAD_TYPES or not given.get("address")):
            self._review.note(("metrics",), "no plugin that is listed reads measured load")
            return None
        return self._review.validated(MetricsSource, given, ("metrics",))

    def _check_further_keys(
        self,
        part: _Section,
        place: Place,
        inner: Collection[str] = (),
        flags: Mapping[str, str] = {},
    ) -> None:
        """`inner` has the keys that belong one level further in."""
        for key, value in (part.model_extra or {}).items():
            if key in flags:
                continue
            if key in inner or key in _WORDS:
                self._review.error(
                    (*place, key), f"{key!r} does not go here; check its indentation"
                )
            else:
                # Dots and `enable` mark the keys of arguments and flags, which do steer placement.
                stray = "." not in key and not key.startswith("enable")
                known = keys_of(type(part)) | dict(flags)
                self._review.unknown_key((*place, key), value, known, stray=stray)
