"""Durations as Go spells them, such as 90s or 1h30m, and with days, as in 3d."""

import re
from typing import Annotated, TypeAlias

from pydantic import AfterValidator, WithJsonSchema

CENTURY_SECONDS = 3e9
"""The longest duration that counts. Adding a much longer one to a time would give no date."""

_FRACTIONS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3}
_SECONDS = {**_FRACTIONS, "s": 1, "m": 60, "h": 3600, "d": 86400}
# A number must match in one way only, or a near miss of many terms takes exponential time.
_TERM = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"
_PATTERN = rf"^\+?(0|({_TERM})+)$"
_MAX_LENGTH = 64
_EXPECTED = "a duration such as 90s, 1h30m or 3d"


def parse_duration(text: str) -> float:
    """Give the seconds. A negative duration means nothing to us, so it is refused too."""
    if len(text) > _MAX_LENGTH or not re.fullmatch(_PATTERN, text):
        raise ValueError(f"{text[:_MAX_LENGTH]!r} is not {_EXPECTED}")
    return sum((float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, text)), 0.0)


def format_duration(seconds: float) -> str:
    """Such as 3d, 1h30m or 45s. Parts of a second are dropped."""
    parts, rest = [], int(seconds)
    for unit in "dhms":
        count, rest = divmod(rest, int(_SECONDS[unit]))
        parts.append(f"{count}{unit}" if count else "")
    return "".join(parts) or "0s"


def _readable(text: str) -> str:
    parse_duration(text)
    return text


Duration: TypeAlias = Annotated[
    str,
    AfterValidator(_readable),
    WithJsonSchema({"type": "string", "pattern": _PATTERN, "maxLength": _MAX_LENGTH}),
]
"""A duration in a custom resource. It stays text, so that it is written back as it came."""

_RULE = {"rule": f"self.matches(r'{_PATTERN}')", "message": f"must be {_EXPECTED}"}
CheckedDuration: TypeAlias = Annotated[
    str,
    AfterValidator(_readable),
    WithJsonSchema(
        {"type": "string", "maxLength": _MAX_LENGTH, "x-kubernetes-validations": [_RULE]}
    ),
]
"""Like `Duration`, but the API server's refusal gives examples, and not the pattern."""
