"""Reads the values in the output of Slurm's `sacct`."""

import re
from collections.abc import Mapping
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
ADVICE = (
    "run sacct with --parsable2"
    " --format JobID,JobName,User,Account,Submit,Start,Elapsed,Timelimit,AllocTRES,State"
)

_GPUS = re.compile(r"(?:gres/)?gpu(?::([^=:]+))?[=:](\d{1,9})")
_RULER = re.compile(r"-+( +-+)+ *")
_MAX_TITLE_LINES = 50
_FREE_TEXT = ("jobname", "constraints", "comment", "submitline", "workdir")
_EMPTY_IN_STEPS = ("user", "partition", "timelimit", "timelimitraw")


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


def is_step(cells: Mapping[str, str]) -> bool:
    """Whether a row is a step of a job, whose GPUs the job's own row has already."""
    if job_id := cells.get("jobid") or cells.get("jobidraw"):
        return "." in job_id
    telling = [cells[column] for column in _EMPTY_IN_STEPS if column in cells]
    return not any(telling) if telling else cells.get("jobname") in ("batch", "extern")


def as_csv(text: str) -> str:
    """Turn sacct's output into CSV with `|` between the cells. Other text is left as it is."""
    return _quoted(_with_delimiters(text))


def lacks_columns(text: str) -> bool:
    """Whether it is sacct's output, but without what a trace needs, as in the default format."""
    columns = set(re.findall(r"\w+", text[:4096].lstrip().partition("\n")[0].lower()))
    is_sacct = "jobid" in columns and not columns.isdisjoint({"alloccpus", "alloctres", "reqtres"})
    return is_sacct and not any(columns >= set(layout) for layout in LAYOUTS)


def _quoted(text: str) -> str:
    """sacct quotes nothing, so a job's name may begin with `"`, or hold the delimiter."""
    head = text.split("\n", _MAX_TITLE_LINES)[:_MAX_TITLE_LINES]
    headers = (line.lower().split("|") for line in head)
    if (columns := next((each for each in headers if "submit" in each and each[1:]), None)) is None:
        return text
    free = [index for index, column in enumerate(columns) if column in _FREE_TEXT]

    def quoted(line: str) -> str:
        extra = line.count("|") + 1 - len(columns)
        if extra <= 0 and '"' not in line:
            return line
        cells = line.split("|")
        if extra > 0 and len(free) == 1:  # With several such columns, the row is refused.
            spread = slice(free[0], free[0] + extra + 1)
            cells[spread] = ["|".join(cells[spread])]
        return "|".join('"' + cell.replace('"', '""') + '"' for cell in cells)

    return "\n".join(map(quoted, text.split("\n")))


def _with_delimiters(text: str) -> str:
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
