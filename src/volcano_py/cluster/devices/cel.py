"""Device selectors, each compiled once and evaluated once per distinct device."""

import re
from functools import cache, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from volcano_py.cluster.devices import cel_values
from volcano_py.cluster.devices.device import Traits

MAX_COST = 20_000
"""In tokens evaluated. The API server allows far more, but we run it on every device."""

_TOKEN = re.compile(
    r"""//[^\n]*|\s+|[bB]?[rR](?:'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*")"""
    r"""|'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\""""
    r"""|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\w+|.""",
    re.DOTALL,
)
_LOOPS = frozenset(["all", "exists", "exists_one", "existsOne", "map", "filter"])
_MOST_ATTRIBUTES = 32
_MAX_MESSAGE = 160


class SelectorError(Exception):
    pass


class CelSelector:
    def __init__(self, expression: str) -> None:
        self.problem = ""
        """Why it can be evaluated on no device."""
        self._verdicts: WeakKeyDictionary[Traits, bool | str] = WeakKeyDictionary()
        tokens = [t for t in _TOKEN.findall(expression) if not t.startswith("//")]
        if _cost(tokens) > MAX_COST:
            self.problem = "is too costly"
            return
        try:
            self._program = _environment().compile(_with_empty_domains(tokens))
        except RuntimeError as error:
            self.problem = f"does not compile: {_brief(error)}"

    def matches(self, traits: Traits) -> bool:
        verdict = self._verdicts.get(traits)
        if verdict is None:
            verdict = self._verdicts[traits] = self.problem or self._evaluate(traits)
        if isinstance(verdict, str):
            raise SelectorError(verdict)
        return verdict

    def _evaluate(self, traits: Traits) -> bool | str:
        try:
            result = self._program.eval(data={"device": _as_variable(traits)})
        except RuntimeError as error:  # The library's own limit on iterations.
            self.problem = f"is too costly: {_brief(error)}"
            return self.problem
        if isinstance(value := result.value(), bool):
            return value
        failed = result.type().name() == "ERROR"
        return f"fails: {_brief(value)}" if failed else "gives neither true nor false"


@lru_cache(maxsize=1024)
def compiled(expression: str) -> CelSelector:
    return CelSelector(expression)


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


def _as_variable(traits: Traits) -> dict[str, object]:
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


def _cost(tokens: list[str]) -> int:
    """Count each token once for every turn that the loops around it may take."""
    turns = max(_MOST_ATTRIBUTES, tokens.count(",") + 1)
    cost, repeats, previous = 0, [1], ""
    for token in tokens:
        if token.isspace():
            continue
        if token == "(":
            repeats.append(repeats[-1] * (turns if previous in _LOOPS else 1))
        elif token == ")" and len(repeats) > 1:
            repeats.pop()
        cost, previous = cost + repeats[-1], token
    return cost


def _brief(error: object) -> str:
    line = str(error).partition("\n")[0]
    return re.sub(r"^([A-Z_]+: )+(<input>:\d+:\d+: )?| \[[A-Z_]+\]$", "", line)[:_MAX_MESSAGE]
