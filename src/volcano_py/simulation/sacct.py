"""Reads the values in the output of Slurm's `sacct`."""

import re
from itertools import product
from typing import NamedTuple

LAYOUTS = [
    ("submit", *length, resources)
    for length, resources in product(
        [("elapsed",), ("elapsedraw",), ("start", "end")], ["alloctres", "reqtres", "allocgres"]
    )
]
NO_TIME = ("", "none", "unknown", "unlimited", "partition_limit", "invalid")
UNFINISHED = ("PENDING", "RUNNING", "SUSPENDED")

_GPUS = re.compile(r"(?:gres/)?gpu(?::([^=:]+))?[=:](\d{1,9})")
_RULER = re.compile(r"-+( +-+)+ *")
_MAX_TITLE_LINES = 50


class Tres(NamedTuple):
    """What a list such as `cpu=8,gres/gpu=2,gres/gpu:a100=2,node=1` says of a whole job."""

    gpus: int
    models: tuple[str, ...]
    nodes: int


def parse_tres(text: str) -> Tres:
    if text.endswith("+"):
        raise ValueError("was cut short; run sacct with --parsable2")
    items = text.split(",")
    gpus = {found[1] or "": int(found[2]) for item in items if (found := _GPUS.fullmatch(item))}
    nodes = (item.removeprefix("node=") for item in items if item.startswith("node="))
    total = gpus.pop("", None)
    count = next((int(count) for count in nodes if count.isdecimal()), 1)
    return Tres(sum(gpus.values()) if total is None else total, tuple(gpus), max(count, 1))


def with_delimiters(text: str) -> str:
    """Turn sacct's aligned columns, which a line of dashes marks, into those of --parsable2."""
    head = text.split("\n", _MAX_TITLE_LINES)[:_MAX_TITLE_LINES]
    ruler = next((line for line in head[1:] if _RULER.fullmatch(line)), None)
    if ruler is None or "submit" not in head[head.index(ruler) - 1].lower().split():
        return text
    spans = [dashes.span() for dashes in re.finditer("-+", ruler)]

    def delimited(line: str) -> str:
        cells = (line[start:end].strip() for start, end in spans if start < len(line))
        return "" if line == ruler else "|".join(cell.replace("|", " ") for cell in cells)

    return "\n".join(map(delimited, text.split("\n")))
