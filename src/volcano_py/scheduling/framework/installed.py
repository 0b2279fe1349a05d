"""Finds the plugins that a config may list, and checks those of other packages."""

import inspect
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from importlib.metadata import entry_points
from types import CodeType
from typing import Any

from volcano_py.catalogue import definitions
from volcano_py.errors import suggest
from volcano_py.scheduling.framework import hooks
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.volcano_only import plugin_remedy

_SIMILAR = 0.8

HOOK_NAMES = frozenset(
    name
    for protocol in vars(hooks).values()
    if inspect.isclass(protocol) and protocol.__module__ == hooks.__name__
    for name, value in vars(protocol).items()
    if inspect.isfunction(value) and not name.startswith("_")
) | {"open_session", "inherit"}


class Catalogue:
    """The built-in plugins, and those of other packages."""

    def __init__(self, further: Iterable[type[Plugin[Any]]] = ()) -> None:
        installed: list[object] = [*further]
        self._failures: list[str] = []
        for point in entry_points(group="volcano_py.plugins"):
            try:
                installed.append(point.load())
            except Exception as error:  # A broken package must not stop those who do not use it.
                self._failures.append(f"{point.value} is installed but does not load: {error!r}")
        built_in = _by_name(definitions("volcano_py.scheduling.plugins"))
        # A package keeps a name that it may have taken before a built-in plugin had it.
        self.plugins = built_in | {
            name: plugin
            for name, plugin in _by_name(installed).items()
            if name not in built_in or built_in[name].replaceable
        }

    def why_not(self, name: str) -> str:
        if remedy := plugin_remedy(name):
            return f"Volcano's plugin {name!r} is not supported; remove it, and {remedy}"
        return "; ".join([f"unknown plugin {name!r}", *self._failures, suggest(name, self.plugins)])


def _by_name(values: Iterable[object]) -> dict[str, type[Plugin[Any]]]:
    return {
        value.name: value
        for value in values
        if isinstance(value, type) and issubclass(value, Plugin) and hasattr(value, "name")
    }


def misspelt_hook(plugin: type[Plugin[Any]]) -> str | None:
    """Name a method that is nearly a hook, and that the plugin does not call itself."""
    methods = _own_methods(plugin)
    called = {name for code in methods.values() for name in _names_in(code)}
    for name in sorted(methods.keys() - HOOK_NAMES - called):
        close = get_close_matches(name.lower(), HOOK_NAMES - methods.keys(), 1, _SIMILAR)
        if close and not name.startswith("_"):
            method = f"{plugin.__name__}.{name}"
            return f"{method} is no hook, so it would never run; did you mean {close[0]!r}?"
    return None


def takes_no_part(plugin: type[Plugin[Any]]) -> bool:
    return not any(getattr(plugin, n, None) is not getattr(Plugin, n, None) for n in HOOK_NAMES)


def _own_methods(plugin: type[Plugin[Any]]) -> dict[str, CodeType]:
    return {
        name: function.__code__
        for name, function in inspect.getmembers(plugin, inspect.isfunction)
        if function is not getattr(Plugin, name, None)
    }


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
