"""Label and node selectors, compiled to hashable requirements."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from pydantic import Field

from volcano_py.api.base import Model

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """Test a label's value; None stands for no such label. Unknown operators match nothing."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                (bound,) = self.values
                if _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
                    difference = int(value) - int(bound)
                    return difference > 0 if self.operator == "Gt" else difference < 0
        return False


Selector: TypeAlias = tuple[Requirement, ...]
"""All of its requirements must hold, so the empty one matches everything."""

NOTHING: Selector = (Requirement("", "In"),)


def equalities(labels: Mapping[str, str]) -> Selector:
    return tuple(Requirement(key, "In", frozenset([labels[key]])) for key in sorted(labels))


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.accepts(labels.get(requirement.key)) for requirement in selector)


class Expression(Model):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def compile(self) -> Requirement:
        return Requirement(self.key, self.operator, frozenset(self.values))


class LabelSelector(Model):
    match_labels: dict[str, str] = Field(default_factory=dict)
    match_expressions: tuple[Expression, ...] = ()

    def compile(self) -> Selector:
        return equalities(self.match_labels) + tuple(e.compile() for e in self.match_expressions)


class NodeSelectorTerm(Model):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Model):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()
