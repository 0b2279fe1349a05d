"""The one error that reaches people as a line of text instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_MAX_LISTED = 40


class UserError(Exception):
    """Something the user can put right. The message names the cause."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Finish a message about an unknown name with the nearest known one, or else a list of them."""
    names = sorted(known)
    if close := get_close_matches(word, names, n=1):
        return f"did you mean {close[0]!r}?"
    listed = ", ".join(names[:_MAX_LISTED]) + ", ..." * (len(names) > _MAX_LISTED)
    return f"known: {listed}" if names else "none are accepted here"


def first_problem(error: "ValidationError") -> str:
    """Where a value breaks its model, and how. It never quotes the value."""
    first = error.errors()[0]
    return ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
