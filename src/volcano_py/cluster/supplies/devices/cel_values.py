"""Kubernetes' quantities and semantic versions for CEL.

The CEL library takes no opaque values, so each is bytes: a tag, then a canonical spelling. That
makes `==` compare by value.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from volcano_py.api.quantity import CPU, parse_amount

_NUMBER = r"(0|[1-9][0-9]*)"
_LABELS = r"[-0-9A-Za-z]+(?:\.[-0-9A-Za-z]+)*"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_LABELS}))?(?:\+{_LABELS})?")
_LOOSE_VERSION = re.compile(r"v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+)([-+].*)?)?")


def thousandths(quantity: str | int) -> int:
    return parse_amount(CPU, quantity)


def quantity(amount: int) -> bytes:
    """From thousandths."""
    return b"q%d" % amount


def version(text: str, normalize: bool = False) -> bytes:
    if normalize and (loose := _LOOSE_VERSION.fullmatch(text)):
        *numbers, rest = loose.groups()
        text = ".".join(str(int(number or 0)) for number in numbers) + (rest or "")
    if not _VERSION.fullmatch(text):
        raise ValueError(f"{text!r} is not a semantic version such as 1.2.3")
    return b"v" + text.partition("+")[0].encode()


def _amount(value: bytes) -> int:
    if not value.startswith(b"q"):
        raise ValueError("expected a quantity")
    return int(value[1:])


def _precedence(value: bytes) -> tuple[Any, ...]:
    match = _VERSION.fullmatch(value[1:].decode()) if value.startswith(b"v") else None
    if not match:
        raise ValueError("expected a semantic version")
    *numbers, pre_release = match.groups()
    labels = pre_release.split(".") if pre_release else []
    ranks = [(0, int(label)) if label.isdigit() else (1, label) for label in labels]
    return *map(int, numbers), not labels, ranks


def _compare(left: bytes, right: bytes) -> int:
    key: Callable[[bytes], Any] = _amount if left.startswith(b"q") else _precedence
    return int(key(left) > key(right)) - int(key(left) < key(right))


def _as_integer(value: bytes) -> int:
    if _amount(value) % 1000:
        raise ValueError("the quantity is not an integer")
    return _amount(value) // 1000


def _accepts(parse: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return test


class Function(NamedTuple):
    name: str
    """A leading dot makes it a method of its first parameter."""
    parameters: tuple[type, ...]
    result: type
    call: Callable[..., object]


FUNCTIONS = (
    Function("quantity", (str,), bytes, lambda text: quantity(thousandths(text))),
    Function("isQuantity", (str,), bool, _accepts(thousandths)),
    Function("sign", (bytes,), int, lambda q: _compare(q, quantity(0))),
    Function(".isInteger", (bytes,), bool, lambda q: _amount(q) % 1000 == 0),
    Function(".asInteger", (bytes,), int, _as_integer),
    Function(".asApproximateFloat", (bytes,), float, lambda q: _amount(q) / 1000),
    Function(".add", (bytes, bytes), bytes, lambda a, b: quantity(_amount(a) + _amount(b))),
    Function(".add", (bytes, int), bytes, lambda a, n: quantity(_amount(a) + 1000 * n)),
    Function(".sub", (bytes, bytes), bytes, lambda a, b: quantity(_amount(a) - _amount(b))),
    Function(".sub", (bytes, int), bytes, lambda a, n: quantity(_amount(a) - 1000 * n)),
    Function("semver", (str,), bytes, version),
    Function("semver", (str, bool), bytes, version),
    Function("isSemver", (str,), bool, _accepts(version)),
    Function("isSemver", (str, bool), bool, _accepts(version)),
    Function(".major", (bytes,), int, lambda v: _precedence(v)[0]),
    Function(".minor", (bytes,), int, lambda v: _precedence(v)[1]),
    Function(".patch", (bytes,), int, lambda v: _precedence(v)[2]),
    Function(".compareTo", (bytes, bytes), int, _compare),
    Function(".isGreaterThan", (bytes, bytes), bool, lambda a, b: _compare(a, b) > 0),
    Function(".isLessThan", (bytes, bytes), bool, lambda a, b: _compare(a, b) < 0),
)
