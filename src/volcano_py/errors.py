"""The one error that reaches people as a line of text instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something the user can put right. The message names the cause."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Finish a message about an unknown name with the nearest known one, or else all of them."""
    names = sorted(known)
    if close := get_close_matches(word, names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"known: {', '.join(names)}" if names else "none are accepted here"
