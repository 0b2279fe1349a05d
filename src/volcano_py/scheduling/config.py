"""Reads Volcano's scheduler config, and says where and why if it is wrong."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from volcano_py.document import Document, Place
from volcano_py.errors import UserError, clearest, suggest, wording
from volcano_py.scheduling.actions import ACTIONS
from volcano_py.scheduling.framework.arguments import Arguments, ignored_settings
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.flags import FLAGS, why_flag_is_ignored
from volcano_py.scheduling.framework.installed import Catalogue, misspelt_hook, takes_no_part
from volcano_py.scheduling.framework.metrics_source import MetricsSource
from volcano_py.scheduling.framework.policy import PluginChoice, is_built_in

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

_M = TypeVar("_M", bound=BaseModel)


@dataclass(frozen=True)
class Config:
    """A scheduler config that has been checked."""

    actions: tuple[str, ...]
    action_arguments: Mapping[str, Arguments]
    tiers: tuple[tuple[PluginChoice, ...], ...]
    metrics: MetricsSource | None = None
    notes: tuple[str, ...] = field(default=(), compare=False)
    """For each setting that is accepted and has no effect, its place and the reason."""


class _Entry(Arguments):
    name: str
    arguments: dict[str, Any] | None = None


class _PluginEntry(_Entry, extra="allow"):
    __pydantic_extra__: dict[str, Any]


class _Tier(Arguments):
    plugins: list[_PluginEntry] | None = None


class _File(Arguments):
    actions: str
    tiers: list[_Tier] | None = None
    configurations: list[_Entry] | None = None
    metrics: MetricsSource | None = None


class _Flag(Arguments):
    value: bool


def parse_config(
    source: bytes | str,
    file_name: str = "config",
    *,
    agent: bool = False,
    plugins: Iterable[type[Plugin[Any]]] = (),
) -> Config:
    """The config may list `plugins` besides those that are built in or installed."""
    if (document := Document(source, file_name)).value is None:
        raise UserError(f"{file_name}: is empty")
    return _Reader(document, Catalogue(plugins), agent=agent).read()


class _Reader:
    def __init__(self, document: Document, catalogue: Catalogue, *, agent: bool) -> None:
        self._document = document
        self._agent = agent
        self._file = _validated(_File, document.value, document, ())
        self._actions = tuple(filter(None, map(str.strip, self._file.actions.split(","))))
        self._catalogue = catalogue
        self._listed: set[str] = set()
        self._notes: list[str] = []

    def read(self) -> Config:
        self._check_actions()
        arguments = {name: action.arguments_model() for name, action in ACTIONS.items()}
        for index, entry in enumerate(self._file.configurations or ()):
            place = ("configurations", index)
            _check_action(entry.name, self._document, (*place, "name"))
            arguments[entry.name] = self._arguments(
                ACTIONS[entry.name].arguments_model, entry, place
            )
        tiers = tuple(
            tuple(
                self._choice(entry, ("tiers", index, "plugins", position))
                for position, entry in enumerate(tier.plugins or ())
            )
            for index, tier in enumerate(self._file.tiers or ())
        )
        return Config(self._actions, arguments, tiers, self._file.metrics, tuple(self._notes))

    def _check_actions(self) -> None:
        error = self._document.error
        for name in self._actions:
            _check_action(name, self._document, ("actions",))
            if self._agent and name != "allocate":
                raise error(("actions",), f"the role agent only allocates; remove {name!r}")
        if "allocate" not in self._actions:
            raise error(("actions",), "without 'allocate' no pod would be placed; add it")

    def _choice(self, entry: _PluginEntry, place: Place) -> PluginChoice:
        name, plugins, error = entry.name, self._catalogue.plugins, self._document.error
        if name not in plugins:
            raise error((*place, "name"), self._catalogue.why_not(name))
        plugin = plugins[name]
        if name in self._listed:
            raise error(place, f"plugin {name!r} is listed twice; remove one")
        for rival in sorted(self._listed):
            if rival in plugin.excludes or name in plugins[rival].excludes:
                raise error(place, f"{name!r} and {rival!r} conflict; remove one")
        self._listed.add(name)
        flags = self._flags(plugin, entry, place)
        arguments = self._arguments(plugin.arguments_model, entry, place)
        if problem := self._problem_with(plugin):
            raise error((*place, "name"), problem)
        if not is_built_in(plugin) and takes_no_part(plugin):
            self._note((*place, "name"), f"the plugin {name!r} implements no hook")
        return PluginChoice(plugin, arguments, flags)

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
        self, plugin: type[Plugin[Any]], entry: _PluginEntry, place: Place
    ) -> dict[str, bool]:
        flags, document = {}, self._document
        for flag, value in (entry.model_extra or {}).items():
            if flag not in FLAGS:
                hint = suggest(flag, (*FLAGS, "arguments"))
                raise document.error((*place, flag), f"unknown key {flag!r}; {hint}")
            flags[flag] = _validated(_Flag, {"value": value}, document, (*place, flag)).value
            if why := why_flag_is_ignored(plugin, flag):
                self._note((*place, flag), why)
        if flags.get("enableHierarchy") and not plugin.hierarchical:
            message = f"enableHierarchy is not supported on {entry.name!r}; remove it"
            raise document.error((*place, "enableHierarchy"), message)
        return flags

    def _arguments(self, model: type[Arguments], entry: _Entry, place: Place) -> Arguments:
        place = (*place, "arguments")
        arguments = _validated(model, entry.arguments or {}, self._document, place)
        for inner, why in ignored_settings(arguments):
            self._note((*place, *inner), why)
        return arguments

    def _note(self, place: Place, why: str) -> None:
        self._notes.append(str(self._document.error(place, f"has no effect: {why}")))


def _check_action(name: str, document: Document, place: Place) -> None:
    if name not in ACTIONS:
        raise document.error(place, f"unknown action {name!r}; {suggest(name, ACTIONS)}")


def _holder(model: Any, path: Place) -> Any:
    """The model of the mapping that lies at `path` inside a `model`."""
    for key in (step for step in path if isinstance(step, str)):
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        model = fields[key].annotation
        while inner := get_args(model):  # Through lists and `| None`.
            model = inner[0]
    return model


def _validated(model: type[_M], value: object, document: Document, place: Place) -> _M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = clearest(error)
        place += () if model is _Flag else first["loc"]
        if first["type"] == "extra_forbidden":
            holder = _holder(model, first["loc"][:-1])
            known = [field.alias or name for name, field in holder.model_fields.items()]
            message = f"unknown key {place[-1]!r}; {suggest(str(place[-1]), known)}"
        elif isinstance(first["input"], dict | list):
            message = wording(first)
        else:
            message = f"{wording(first)}, not {str(first['input'])[:40]!r}"
        raise document.error(place, message) from error
