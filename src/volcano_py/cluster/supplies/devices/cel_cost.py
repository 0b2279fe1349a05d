"""The most time and memory that a selector can take on any device, found without running it.

Each part of the expression gets a bound on how large its value can be. It costs one step, and one
more for every 16 bytes that it may read or make. A loop costs its body times the most items that
it can meet. A function that is not listed here has no known cost, and is refused.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import re2

from volcano_py.cluster.supplies.devices import cel_values
from volcano_py.cluster.supplies.devices.cel_syntax import (
    Aggregate,
    Call,
    Comprehension,
    Expression,
    Literal,
    Select,
    Variable,
)

MAX_STEPS = 100_000
_BYTES_PER_STEP = 16
_ENTRY_BYTES = 16  # What a list or a map needs for each entry, besides the entry's own size.
_LONGEST_NUMBER = 1400  # `format` writes 1e308 with up to 1,000 decimals.
_PYTHON_CALL_STEPS = 100
_UNICODE_CLASS_STEPS = 5000  # RE2 builds a class such as `\pL` from hundreds of ranges.
_MOST_JOINED_TEXTS = 64


class RefusedError(Exception):
    """Completes "a selector that ..."."""


class Bound(NamedTuple):
    """How large a value can be."""

    size: int
    """In bytes, with all that it holds. What it holds twice counts twice."""
    length: int = 0
    """Entries, if it is a list or a map."""
    entry: "Bound | None" = None
    """Of any one of its items, keys or values."""
    texts: frozenset[str] | None = None
    """The strings that it can be, if the selector spells them all out."""


# Kubernetes allows a device 32 attributes, names of 63 + 32 characters, and values of 64.
_SCALAR = Bound(32)
_NAME = Bound(64)
_DOMAIN = Bound(32 * 128, 32, _NAME)
_DOMAINS = Bound(32 * 256, 32, _DOMAIN)
_DEVICE = Bound(2 * _DOMAINS.size, 4, _DOMAINS)
_TYPES = "bool bytes double dyn google int list map null_type optional_type string type uint"
_GLOBALS = dict.fromkeys(_TYPES.split(), _SCALAR) | {"device": _DEVICE}

_LOGIC = {"_&&_", "_||_", "!_", "@not_strictly_false", "hasValue", "type", "optional.none"}
_GIVE_AN_ARGUMENT = {"dyn", "value", "or", "orValue", "optional.of", "optional.ofNonZeroValue"}
_GIVE_AN_ENTRY = {"_[_]", "_[?_]", "_?._", "first", "last"}
_GIVE_A_SCALAR = {
    *("_<_", "_<=_", "_>_", "_>=_", "_-_", "_*_", "_/_", "_%_", "-_", "size"),
    *("bool", "int", "uint", "double", "duration", "timestamp", "startsWith", "endsWith"),
}
_GIVE_NO_MORE = {
    *("string", "bytes", "charAt", "substring", "trim", "lowerAscii", "upperAscii", "reverse"),
    *("optional.unwrap", "unwrapOpt"),
}
_SEARCHES = {"contains", "indexOf", "lastIndexOf"}
_CALENDAR = {
    *("getFullYear", "getMonth", "getDayOfYear", "getDayOfMonth", "getDate", "getDayOfWeek"),
    *("getHours", "getMinutes", "getSeconds", "getMilliseconds"),
}
_IN_PYTHON = {function.name.lstrip(".") for function in cel_values.FUNCTIONS}


def worst_case_steps(expression: Expression) -> int:
    """Raises RefusedError if they are more than `MAX_STEPS`, or if it is not safe to run."""
    meter = _Meter()
    meter.bound(expression, _GLOBALS)
    # Otherwise `format` makes a string that is not UTF-8, on which the library crashes.
    if meter.formats and meter.has_bytes:
        raise RefusedError("uses both format and bytes, which volcano-py does not evaluate")
    return meter.steps


class _Meter:
    def __init__(self) -> None:
        self.steps = 0
        self.formats = self.has_bytes = False

    def bound(self, expression: Expression, scope: Mapping[str, Bound]) -> Bound:
        """Charge for evaluating the expression once, and give a bound on its value."""
        self._charge(1)
        match expression:
            case Literal(str(text)):
                return Bound(len(text.encode()), texts=frozenset([text]))
            case Literal(bytes(raw)):
                self.has_bytes = True
                return Bound(len(raw))
            case Variable(name) if name not in scope:
                raise _undeclared(name)
            case Variable(name):
                return scope[name]
            case Select(operand, field):
                whole = self.bound(operand, scope)
                self._read(len(field))
                plain = whole is _DEVICE and field not in ("attributes", "capacity")
                return _NAME if plain else whole.entry or _SCALAR
            case Aggregate():
                return self._aggregate(expression, scope)
            case Comprehension():
                return self._loop(expression, scope)
            case Call(function, arguments):
                return self._call(function, [self.bound(each, scope) for each in arguments])
        return _SCALAR

    def _charge(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise RefusedError(
                f"is too costly: it may take more than {MAX_STEPS:,} steps on a device, "
                "which is the limit"
            )

    def _read(self, size: int) -> None:
        self._charge(size // _BYTES_PER_STEP)

    def _made(self, value: Bound) -> Bound:
        self._read(value.size)
        return value

    def _aggregate(self, aggregate: Aggregate, scope: Mapping[str, Bound]) -> Bound:
        if aggregate.message_type:
            raise _undeclared(aggregate.message_type)
        parts = [self.bound(each, scope) for each in aggregate.keys + aggregate.values]
        size = sum(part.size + _ENTRY_BYTES for part in parts)
        return self._made(Bound(size, len(aggregate.values), _any_of(parts)))

    def _loop(self, loop: Comprehension, scope: Mapping[str, Bound]) -> Bound:
        over, total = self.bound(loop.over, scope), self.bound(loop.start, scope)
        inside = {**scope, loop.item: over.entry or _SCALAR, loop.accumulator: total}
        before = self.steps
        self.bound(loop.condition, inside)
        step, turns = self.bound(loop.step, inside), over.length
        self._charge((self.steps - before) * max(turns - 1, 0))
        # `cel.bind` makes no turn. `map` and `filter` start from [] and add an item in each.
        if turns and step.length:
            total = self._made(Bound(turns * step.size, turns * step.length, step.entry))
            self._read(turns * turns)
        return self.bound(loop.result, {**scope, loop.accumulator: total})

    def _call(self, function: str, arguments: list[Bound]) -> Bound:
        first, second, third, *_ = *arguments, _SCALAR, _SCALAR, _SCALAR
        if function in _LOGIC:
            return _SCALAR
        if function in _GIVE_AN_ARGUMENT:
            return _any_of(arguments) or _SCALAR
        if function in _GIVE_AN_ENTRY:
            self._read(second.size)
            return first.entry or _SCALAR
        match function:
            case "_?_:_":
                return _any_of([second, third]) or _SCALAR
            case "_==_" | "_!=_":
                self._read(min(first.size, second.size))
                return _SCALAR
            case "@in":
                self._read(first.size + min(second.size, second.length * first.size))
                self._charge(second.length)
                return _SCALAR
        self._read(sum(argument.size for argument in arguments))
        return self._reading_call(function, len(arguments), first, second, third)

    def _reading_call(
        self, function: str, count: int, first: Bound, second: Bound, third: Bound
    ) -> Bound:
        """A function that may read all of its `count` arguments, which has been charged."""
        self.formats |= function == "format"
        self.has_bytes |= function == "bytes"
        if function in _CALENDAR and count > 1:  # The library would open a file of that name.
            raise RefusedError("names a time zone, which volcano-py does not evaluate")
        if function in _SEARCHES or function in ("replace", "split"):
            self._read(first.size * (second.size + 1))
        if function in _GIVE_A_SCALAR or function in _CALENDAR or function in _SEARCHES:
            return _SCALAR
        if function in _GIVE_NO_MORE:
            return Bound(max(first.size, _SCALAR.size), first.length, first.entry)
        if function in _IN_PYTHON:
            self._charge(_PYTHON_CALL_STEPS + first.size + second.size)
            return Bound(max(first.size, second.size, _SCALAR.size) + 8)
        match function:
            case "_+_":
                return _sum(first, second)
            case "matches":
                self._match(first, second)
                return _SCALAR
            case "split":
                pieces = first.size + 1
                return self._made(Bound(pieces * (_ENTRY_BYTES + 1), pieces, Bound(first.size)))
            case "replace" if shortest := min(map(len, second.texts or [""])):
                return self._made(Bound(first.size * max(1, -(-third.size // shortest))))
            case "replace":
                return self._made(Bound(first.size + (first.size + 1) * third.size))
            case "join":
                return self._made(Bound(first.size + first.length * second.size))
            case "format":
                numbers = second.length * _LONGEST_NUMBER
                return self._made(Bound(first.size + 4 * second.size + numbers))
            case "strings.quote":
                return self._made(Bound(2 * first.size + 2))
        raise _undeclared(function)

    def _match(self, text: Bound, pattern: Bound) -> None:
        """The library compiles the pattern anew each time, which is most of the cost."""
        if pattern.texts is None:
            raise RefusedError("computes a pattern for matches; write the pattern out")
        before, worst = self.steps, 0
        for each in sorted(pattern.texts):
            classes = sum(map(each.count, (r"\p", r"\P", r"\x{")))
            classes += sum(not character.isascii() for character in each) if "(?" in each else 0
            self._charge(reading := 50 + 2 * len(each) + classes * _UNICODE_CLASS_STEPS)
            self._charge(compiling := 2 * _instructions(each))
            worst = max(worst, reading + compiling * (1 + text.size // 32))
        self._charge(max(0, before + worst - self.steps))


def _instructions(pattern: str) -> int:
    options = re2.Options()
    options.log_errors, options.max_mem = False, 1 << 20
    try:
        return int(re2.compile(pattern, options).programsize)
    except re2.error as error:
        # Any other mistake in a pattern is an error only on the devices that get that far.
        return MAX_STEPS if "too large" in str(error) else 0


def _any_of(bounds: Iterable[Bound | None]) -> Bound | None:
    """A bound that holds whichever of these the value turns out to be."""
    known = list({id(each): each for each in bounds if each is not None}.values())
    if len(known) <= 1:
        return known[0] if known else None
    texts = [each.texts for each in known if each.texts is not None]
    return Bound(
        max(each.size for each in known),
        max(each.length for each in known),
        _any_of(each.entry for each in known),
        frozenset[str]().union(*texts) if len(texts) == len(known) else None,
    )


def _sum(left: Bound, right: Bound) -> Bound:
    texts = None
    if left.texts and right.texts and len(left.texts) * len(right.texts) <= _MOST_JOINED_TEXTS:
        texts = frozenset(start + end for start in left.texts for end in right.texts)
    entry = _any_of([left.entry, right.entry])
    return Bound(left.size + right.size, left.length + right.length, entry, texts)


def _undeclared(name: str) -> RefusedError:
    return RefusedError(f"does not compile: undeclared reference to '{name}'")
