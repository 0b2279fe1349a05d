"""A selector's syntax tree, read from the protobuf in which the CEL library hands it out.

The field numbers are those of `cel.expr.ParsedExpr`. The parser has expanded macros such as `all`
and `cel.bind` into loops, and has refused any expression that nests more than 32 deep.
"""

from collections import defaultdict
from typing import NamedTuple, TypeAlias

from volcano_py.api.protobuf import read_fields


class Literal(NamedTuple):
    value: str | bytes | None
    """None for a number, a boolean or null."""


class Variable(NamedTuple):
    name: str


class Select(NamedTuple):
    operand: "Expression"
    field: str


class Call(NamedTuple):
    """A function, an operator such as `_+_`, or a method, whose target is the first argument."""

    function: str
    arguments: "list[Expression]"


class Aggregate(NamedTuple):
    """A list, a map, or a protobuf message if it has a `message_type`."""

    keys: "list[Expression]"
    values: "list[Expression]"
    message_type: str = ""


class Comprehension(NamedTuple):
    """For each `item` of `over`, and while `condition` holds, `step` gives the new accumulator."""

    item: str
    accumulator: str
    over: "Expression"
    start: "Expression"
    condition: "Expression"
    step: "Expression"
    result: "Expression"


Expression: TypeAlias = Literal | Variable | Select | Call | Aggregate | Comprehension

_NAMESPACES = (Variable("optional"), Variable("strings"))


def syntax_tree(serialized: bytes) -> Expression:
    parsed = _Message(serialized).message(2)  # It comes wrapped in a `google.protobuf.Any`.
    return parsed.expression(2)


class _Message:
    def __init__(self, encoded: bytes) -> None:
        self.fields: dict[int, list[bytes]] = defaultdict(list)
        for number, content, _ in read_fields(encoded):
            self.fields[number].append(content)

    def content(self, number: int) -> bytes:
        return b"".join(self.fields[number])

    def text(self, number: int) -> str:
        return self.content(number).decode()

    def message(self, number: int) -> "_Message":
        return _Message(self.content(number))

    def expression(self, number: int) -> Expression:
        return _expression(self.message(number))

    def expressions(self, number: int) -> list[Expression]:
        return [_expression(_Message(each)) for each in self.fields[number]]


def _expression(message: _Message) -> Expression:
    form = max(message.fields)  # Its only other field is its id, which has the number 2.
    node = message.message(form)
    match form:
        case 3 if 6 in node.fields:
            return Literal(node.text(6))
        case 3:
            return Literal(node.content(7) if 7 in node.fields else None)
        case 4:
            return Variable(node.text(1))
        case 5:
            return Select(node.expression(1), node.text(2))
        case 6:
            target, function, arguments = node.expressions(1), node.text(2), node.expressions(3)
            if target and isinstance(target[0], Variable) and target[0] in _NAMESPACES:
                return Call(f"{target[0].name}.{function}", arguments)
            return Call(function, target + arguments)
        case 7:
            return Aggregate([], node.expressions(1))
        case 8:
            entries = [_Message(each) for each in node.fields[2]]
            keys = [key for entry in entries for key in entry.expressions(3)]
            return Aggregate(keys, [entry.expression(4) for entry in entries], node.text(1))
        case 9:
            return Comprehension(node.text(1), node.text(3), *map(node.expression, (2, 4, 5, 6, 7)))
    raise ValueError("it has an expression of an unknown form")
