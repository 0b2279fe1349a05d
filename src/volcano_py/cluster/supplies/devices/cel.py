"""Device selectors, each compiled once and evaluated once per distinct device.

Any user can write one, and the CEL library cannot be interrupted. So a selector is only parsed,
then given a worst-case cost, and run only if that is within the limits. The library's type checker
is left out: the API server has run its own, and types can double in size with every `cel.bind`.
"""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from volcano_py.cluster.supplies.devices import cel_values
from volcano_py.cluster.supplies.devices.cel_cost import RefusedError, worst_case_steps
from volcano_py.cluster.supplies.devices.cel_syntax import syntax_tree
from volcano_py.cluster.supplies.devices.device import DeviceTraits

MAX_LENGTH = 10 * 1024
"""Of one selector, as in Kubernetes."""
MAX_POD_SELECTORS = 256
MAX_POD_LENGTH = 100_000
MAX_POD_STEPS = 10_000_000
"""For all the selectors of a pod, on all the distinct devices of the cluster."""
ALWAYS_ALLOWED_STEPS = 5000
"""On each device, so that ordinary selectors work in a cluster of any size."""
_FEWEST_DEVICES = 100  # Compiling takes time even in a cluster that has no devices.
_STEPS_TO_START = 200  # Handing a device to the library.

_TOKEN = re.compile(
    r"""//[^\n]*|\s+|[bB]?[rR](?:'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*")"""
    r"""|'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\""""
    r"""|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\w+|.""",
    re.DOTALL,
)
_MAX_MESSAGE = 160
# What C++ exceptions become in Python. An error's text that is not UTF-8 gives a ValueError.
_LIBRARY_ERRORS = (RuntimeError, ValueError, TypeError, OverflowError, IndexError)


class SelectorError(Exception):
    pass


class Problem(NamedTuple):
    text: str
    expression: str | None = None
    """The selector at fault. None if they are too much only together."""


class CelSelector:
    def __init__(self, expression: str) -> None:
        self.problem = ""
        """Why it can be evaluated on no device."""
        self.steps = _STEPS_TO_START
        """The most that it can take on one device."""
        self._verdicts: WeakKeyDictionary[DeviceTraits, bool | str] = WeakKeyDictionary()
        if len(expression) > MAX_LENGTH:
            self.problem = f"is longer than {MAX_LENGTH:,} characters, which is the limit"
            return
        tokens = [t for t in _TOKEN.findall(expression) if not t.startswith("//")]
        try:
            self._program = _environment().compile(_with_empty_domains(tokens), disable_check=True)
            self.steps += worst_case_steps(syntax_tree(self._program.serialize()))
        except RefusedError as error:
            self.problem = str(error)[:_MAX_MESSAGE]
        except _LIBRARY_ERRORS as error:
            self.problem = f"does not compile: {_brief(error)}"

    def matches(self, traits: DeviceTraits) -> bool:
        verdict = self._verdicts.get(traits)
        if verdict is None:
            verdict = self._verdicts[traits] = self.problem or self._evaluate(traits)
        if isinstance(verdict, str):
            raise SelectorError(verdict)
        return verdict

    def _evaluate(self, traits: DeviceTraits) -> bool | str:
        try:
            result = self._program.eval(data={"device": _as_variable(traits)})
        except _LIBRARY_ERRORS as error:
            return f"fails: {_brief(error)}"
        # Some values, such as optional ones, have neither a type nor a value in Python.
        with suppress(*_LIBRARY_ERRORS):
            match result.type().name():
                case "BOOL":
                    return bool(result.value())
                case "ERROR":
                    return f"fails: {_brief(result.value())}"
        return "gives neither true nor false"


@lru_cache(maxsize=1024)
def compiled(expression: str) -> CelSelector:
    return CelSelector(expression)


def matches_all(expressions: Iterable[str], traits: DeviceTraits) -> bool:
    """A selector that fails on the device does not match it."""
    try:
        return all(compiled(expression).matches(traits) for expression in expressions)
    except SelectorError:
        return False


def joint_problem(expressions: Collection[str], devices: int) -> Problem | None:
    """Why a pod's selectors may not be run on this many distinct devices, if they may not."""
    if len(expressions) > MAX_POD_SELECTORS:
        return Problem(f"are more than {MAX_POD_SELECTORS}, which is the limit")
    if sum(map(len, expressions)) > MAX_POD_LENGTH:
        return Problem(f"have more than {MAX_POD_LENGTH:,} characters, which is the limit")
    allowed = max(MAX_POD_STEPS // max(devices, _FEWEST_DEVICES), ALWAYS_ALLOWED_STEPS)
    steps = 0
    for expression in expressions:
        selector = compiled(expression)
        if selector.problem:
            return Problem(selector.problem, expression)
        steps += selector.steps
        if steps > allowed:
            return Problem(
                f"are too costly: they may take more than {allowed:,} steps on a device, "
                f"which is the limit in a cluster of {devices:,} distinct devices"
            )
    return None


@cache
def _environment() -> Any:
    # 15 MB of libraries that a cluster without claims never needs.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    kind = cel.Type
    types = {str: kind.STRING, bytes: kind.BYTES, bool: kind.BOOL, int: kind.INT}
    types[float] = kind.DOUBLE
    overloads: dict[str, list[Any]] = {}
    for number, (name, parameters, result, call) in enumerate(cel_values.FUNCTIONS):
        overloads.setdefault(name.lstrip("."), []).append(
            cel.Overload(
                f"kubernetes_{number}",
                return_type=types[result],
                parameters=[types[parameter] for parameter in parameters],
                is_member=name.startswith("."),
                impl=call,
            )
        )
    return cel.NewEnv(
        variables={"device": kind.Map(kind.STRING, kind.DYN)},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )


def _as_variable(traits: DeviceTraits) -> dict[str, object]:
    def by_domain(values: dict[str, Any]) -> dict[str, dict[str, object]]:
        domains: dict[str, dict[str, object]] = {}
        for qualified, value in values.items():
            domain, _, name = qualified.rpartition("/")
            domains.setdefault(domain or traits.driver, {})[name] = value
        return domains

    sizes = {name: cel_values.quantity(each.size) for name, each in traits.capacity.items()}
    return {
        "driver": traits.driver,
        "allowMultipleAllocations": traits.shareable,
        "attributes": by_domain(traits.attributes),
        "capacity": by_domain(sizes),
    }


def _with_empty_domains(tokens: list[str]) -> str:
    """Kubernetes reads a domain that the device lacks as an empty map, not as an error."""
    text, closers = [], []
    last = ("", "", "")
    for token in tokens:
        if token == "[":
            domain = last in (("device", ".", "attributes"), ("device", ".", "capacity"))
            closers.append("].orValue(dyn({}))" if domain else "]")
            token = "[?" if domain else token
        elif token == "?" and last[-1] == "[?":
            closers[-1] = "]"
            continue
        elif token == "]" and closers:
            token = closers.pop()
        text.append(token)
        if not token.isspace():
            last = (*last[1:], token)
    return "".join(text)


def _brief(error: object) -> str:
    line = str(error).partition("\n")[0]
    return re.sub(r"^([A-Z_]+: )+(<input>:\d+:\d+: )?| \[[A-Z_]+\]$", "", line)[:_MAX_MESSAGE]
