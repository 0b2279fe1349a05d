"""The one error that reaches people as a line of text instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails

_MAX_LISTED = 40
_MAX_DESCRIPTION = 500
# pydantic speaks of Python's types and our classes, which the author of a YAML file never sees.
_WORDING = {
    "extra_forbidden": "unknown key",
    "missing": "is required",
    "union_tag_not_found": "needs the key {discriminator}",
    "too_short": "has too few items; give at least {min_length}",
    "too_long": "has too many items; give at most {max_length}",
    "string_type": "should be text",
    **dict.fromkeys(("bool_type", "bool_parsing"), "should be true or false"),
    **dict.fromkeys(("float_type", "float_parsing"), "should be a number"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "should be a whole number"),
    **dict.fromkeys(("list_type", "tuple_type"), "should be a list"),
    **dict.fromkeys(
        ("dict_type", "model_type", "model_attributes_type"),
        "should be a mapping of keys to values",
    ),
}


class UserError(Exception):
    """Something the user can put right. The message names the cause."""


def describe(error: Exception) -> str:
    """One short line about an error of any type."""
    text = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return " ".join(text[:_MAX_DESCRIPTION].split()).removesuffix(":")


def suggest(word: str, known: Iterable[str]) -> str:
    """Finish a message about an unknown name with the nearest known one, or else a list of them."""
    names = sorted(known)
    if close := get_close_matches(word, names, n=1):
        return f"did you mean {close[0]!r}?"
    listed = ", ".join(names[:_MAX_LISTED]) + ", ..." * (len(names) > _MAX_LISTED)
    return f"known: {listed}" if names else "none are accepted here"


def clearest(error: "ValidationError") -> "ErrorDetails":
    """A misspelt key also shows as a missing one, and the misspelling is the better clue."""
    return min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")


def wording(problem: "ErrorDetails") -> str:
    """What is wrong with a value, to follow its place."""
    context = problem.get("ctx", {})
    if problem["type"] in _WORDING:
        return _WORDING[problem["type"]].format_map(context)
    if problem["type"] == "union_tag_invalid":
        name, known = context["tag"][:40], context["expected_tags"].replace("'", "").split(", ")
        return f"unknown name {name!r}; {suggest(name, known)}"
    return (
        problem["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("String ")
    )


def located(problem: "ErrorDetails", *place: str) -> str:
    path = ".".join(map(str, (*place, *problem["loc"])))
    return ": ".join(filter(None, (path, wording(problem))))


def first_problem(error: "ValidationError", *place: str) -> str:
    """Where a value breaks its model, and how. It leaves out the value, which may be secret."""
    return located(clearest(error), *place)
