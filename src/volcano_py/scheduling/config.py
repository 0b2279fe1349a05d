"""Reads Volcano's scheduler config, and says where and why if it is wrong."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from volcano_py.catalogue import definitions
from volcano_py.document import Document, Place
from volcano_py.errors import UserError, clearest, suggest, wording
from volcano_py.scheduling.actions import ACTIONS
from volcano_py.scheduling.framework.hooks import Arguments, Plugin
from volcano_py.scheduling.framework.policy import FLAGS, PluginChoice
from volcano_py.scheduling.plugins.defrag.plugin import Defrag
from volcano_py.scheduling.plugins.node_load.rescheduling import Rescheduling
from volcano_py.scheduling.plugins.node_load.source import LoadAware, MetricsSource

DEFAULT_CONFIG = """\
actions: "enqueue, allocate, backfill"
tiers:
- plugins:
  - name: priority
  - name: gang
    enablePreemptable: false
  - name: conformance
- plugins:
  - name: overcommit
  - name: drf
    enablePreemptable: false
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

_AGENT_PLUGINS = ("binpack", "nodeorder", "predicates")
_VOLCANO_PLUGINS = (
    "cdp deviceshare extender nodegroup numa-aware resource-strategy-fit task-topology tdm"
)

_M = TypeVar("_M", bound=BaseModel)


@dataclass(frozen=True)
class Config:
    actions: tuple[str, ...]
    action_arguments: Mapping[str, Arguments]
    tiers: tuple[tuple[PluginChoice, ...], ...]
    metrics: MetricsSource | None = None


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


class _Catalogue:
    """The built-in plugins, and those of other packages."""

    def __init__(self) -> None:
        installed: list[object] = []
        self._failures: list[str] = []
        for point in entry_points(group="volcano_py.plugins"):
            try:
                installed.append(point.load())
            except Exception as error:  # A broken package must not stop those who do not use it.
                self._failures.append(f"{point.value} is installed but does not load: {error!r}")
        self.plugins: dict[str, type[Plugin[Any]]] = {
            value.name: value
            for value in (*installed, *definitions("volcano_py.scheduling.plugins"))
            if isinstance(value, type) and issubclass(value, Plugin) and hasattr(value, "name")
        }

    def why_not(self, name: str) -> str:
        if name in _VOLCANO_PLUGINS.split():
            return f"Volcano's plugin {name!r} is not supported; remove it"
        return "; ".join([f"unknown plugin {name!r}", *self._failures, suggest(name, self.plugins)])


def parse_config(source: bytes | str, file_name: str = "config", *, agent: bool = False) -> Config:
    document = Document(source, file_name)
    if document.value is None:
        raise UserError(f"{file_name}: is empty")
    file = _validated(_File, document.value, document, ())
    actions = tuple(name.strip() for name in file.actions.split(",") if name.strip())
    for name in actions:
        _check_action(name, document, ("actions",))
        if agent and name != "allocate":
            raise document.error(("actions",), f"the role agent only allocates; remove {name!r}")
    if "allocate" not in actions:
        raise document.error(("actions",), "without 'allocate' no pod would be placed; add it")
    arguments = {name: action.arguments_model() for name, action in ACTIONS.items()}
    for index, entry in enumerate(file.configurations or ()):
        place = ("configurations", index)
        _check_action(entry.name, document, (*place, "name"))
        model = ACTIONS[entry.name].arguments_model
        given = entry.arguments or {}
        arguments[entry.name] = _validated(model, given, document, (*place, "arguments"))
    catalogue, listed = _Catalogue(), set[str]()
    tiers = tuple(
        tuple(_choices(tier, catalogue, listed, document, ("tiers", index, "plugins")))
        for index, tier in enumerate(file.tiers or ())
    )
    for index, tier in enumerate(tiers):
        for position, (plugin, *_) in enumerate(tier):
            where = ("tiers", index, "plugins", position, "name")
            if agent and plugin.name not in _AGENT_PLUGINS:
                message = f"the role agent takes only {', '.join(_AGENT_PLUGINS)}"
                raise document.error(where, f"{message}; remove {plugin.name!r}")
            if issubclass(plugin, LoadAware) and file.metrics is None:
                message = "needs the address of a Prometheus; add the top-level key 'metrics'"
                raise document.error(where, f"plugin {plugin.name!r} {message}")
            if plugin in (Defrag, Rescheduling) and "shuffle" not in actions:
                message = "does nothing without the action 'shuffle'; add it"
                raise document.error(where, f"plugin {plugin.name!r} {message}")
    return Config(actions, arguments, tiers, file.metrics)


def _choices(
    tier: _Tier, catalogue: _Catalogue, listed: set[str], document: Document, where: Place
) -> Iterator[PluginChoice]:
    plugins = catalogue.plugins
    for index, entry in enumerate(tier.plugins or ()):
        place = (*where, index)
        if entry.name not in plugins:
            raise document.error((*place, "name"), catalogue.why_not(entry.name))
        plugin = plugins[entry.name]
        if entry.name in listed:
            raise document.error(place, f"plugin {entry.name!r} is listed twice; remove one")
        for rival in sorted(listed):
            if rival in plugin.excludes or entry.name in plugins[rival].excludes:
                raise document.error(place, f"{entry.name!r} and {rival!r} conflict; remove one")
        listed.add(entry.name)
        flags = {}
        for flag, value in (entry.model_extra or {}).items():
            if flag not in FLAGS:
                hint = suggest(flag, (*FLAGS, "arguments"))
                raise document.error((*place, flag), f"unknown key {flag!r}; {hint}")
            flags[flag] = _validated(_Flag, {"value": value}, document, (*place, flag)).value
        if flags.get("enableHierarchy") and not plugin.hierarchical:
            message = f"enableHierarchy is not supported on {entry.name!r}; remove it"
            raise document.error((*place, "enableHierarchy"), message)
        given = entry.arguments or {}
        arguments = _validated(plugin.arguments_model, given, document, (*place, "arguments"))
        yield PluginChoice(plugin, arguments, flags)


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
