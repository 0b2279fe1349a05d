"""Reads the API server's JSON, which can hold more than a JSON reader takes.

The API server passes free-form fields on as it got them: `managedFields` may hold bytes that are
not UTF-8, and a Job's template may nest 10,000 levels deep. One such object must not make a whole
list or watch unreadable.
"""

import json
import re
from typing import Any

from pydantic_core import from_json

MAX_DEPTH = 200
"""As deep as pydantic's reader goes. Every field that we use has a much lower limit of its own."""

_TEXT_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')


def decode(body: bytes) -> Any:
    """Bad bytes become U+FFFD, and what lies below MAX_DEPTH is left out. Raises ValueError."""
    text = body.decode(errors="replace")
    try:
        return from_json(text)
    except ValueError:
        return json.loads(_cut_to_depth(text))


def _cut_to_depth(text: str) -> str:
    """Put a marker in place of each mapping or list that lies too deep."""
    kept: list[str] = []
    start = depth = 0
    for token in _TEXT_OR_BRACKET.finditer(text):
        symbol = text[token.start()]
        if symbol in "[{":
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += text[start : token.start()], '"(nested too deeply)"'
        elif symbol in "]}":
            depth -= 1
            if depth == MAX_DEPTH:
                start = token.end()
    if depth > MAX_DEPTH:
        raise ValueError("the JSON ends too early")
    return "".join([*kept, text[start:]])
