"""Reads when nodes are down: fault traces, and lists of maintenance windows."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from volcano_py.api.maintenance import MAX_WINDOWS
from volcano_py.errors import UserError, first_problem, suggest
from volcano_py.simulation.sheet import DATE_AS_NUMBER, MAX_MIB, Row, Sheet
from volcano_py.simulation.text_file import read_text

MAX_DOWNTIMES = 100_000
_MAX_JSON_MIB = MAX_MIB // 4
_MAX_SECONDS = 3e9  # A century.
_DAY = 86400
_LONGEST_FAULT_DAYS = 180


class Downtime(NamedTuple):
    """In whole seconds from the first submission."""

    node: str
    start: int
    end: int


class _FaultEvent(BaseModel):
    """An entry of InfiniteHBD's trace."""

    node_id: str
    event_time: float = Field(ge=0, le=_MAX_SECONDS / _DAY)
    event_type: Literal["fault_start", "fault_end"]


def read_faults(path: Path, nodes: Sequence[str], origin: float) -> list[Downtime]:
    """A trace of another cluster, none of whose names are among `nodes`, is spread over them."""
    faults = _read_events(path) if path.suffix.lower() == ".json" else _read_sheet(path, origin)
    names = sorted({fault.node for fault in faults})
    if set(names).isdisjoint(nodes):
        if len(names) > len(nodes):
            raise UserError(f"{path}: has {len(names):,} nodes, and the cluster {len(nodes):,}")
        ours = {name: nodes[n * len(nodes) // len(names)] for n, name in enumerate(names)}
        faults = [fault._replace(node=ours[fault.node]) for fault in faults]
    return _merged(path, faults, nodes)


def read_maintenance(path: Path, nodes: Sequence[str], origin: float) -> list[Downtime]:
    windows = _merged(path, _read_sheet(path, origin), nodes)
    for node, count in Counter(window.node for window in windows).items():
        if count > MAX_WINDOWS:
            raise UserError(f"{path}: node {node} has more than {MAX_WINDOWS} windows")
    return windows


def _read_sheet(path: Path, origin: float) -> list[Downtime]:
    sheet, downtimes = Sheet(path, [("node", "start", "end")]), list[Downtime]()

    def moment(text: str) -> int:
        read = sheet.moment(text)
        seconds = read.timestamp() - origin if isinstance(read, datetime) else read
        if abs(seconds) > _MAX_SECONDS:
            raise ValueError("is more than a century from the trace")
        return int(seconds)

    _refuse_dates_as_numbers(sheet)
    for row in sheet:
        start, end = sheet.read(row, "start", moment), sheet.read(row, "end", moment)
        if end <= start:
            raise sheet.error(row.line, "end is not after start")
        if len(downtimes) == MAX_DOWNTIMES:
            raise sheet.error(row.line, f"there are more than {MAX_DOWNTIMES:,} rows")
        downtimes.append(Downtime(sheet.read(row, "node", str), start, end))
    return downtimes


def _refuse_dates_as_numbers(sheet: Sheet) -> None:
    """Read as seconds, 45733 to 45735 would be a fault of two seconds and not of two days."""

    def could_be_days(row: Row) -> bool:
        cells = [row.cells.get(column, "") for column in ("start", "end")]
        if not all(map(DATE_AS_NUMBER.fullmatch, cells)):
            return False
        start, end = (float(cell.replace(",", ".")) for cell in cells)
        return end - start < _LONGEST_FAULT_DAYS

    if (first := next(iter(sheet), None)) and all(map(could_be_days, sheet)):
        problem = f"start: {first.cells['start']!r} and the rest could be dates or seconds"
        raise sheet.error(first.line, f"{problem}; write them as 2025-03-31 14:00:00, or as 12h30m")


def _read_events(path: Path) -> list[Downtime]:
    """A fault with no end lasts for ever, and one with no start began before the trace."""
    try:
        events = TypeAdapter(list[_FaultEvent]).validate_json(read_text(path, _MAX_JSON_MIB))
    except ValidationError as error:
        raise UserError(f"{path}: {first_problem(error)}") from error
    begun, faults = defaultdict[str, list[int]](list), list[Downtime]()
    for event in sorted(events, key=lambda e: (e.event_time, e.event_type == "fault_end")):
        starts, seconds = begun[event.node_id], math.floor(event.event_time * _DAY)
        if event.event_type == "fault_start":
            starts.append(seconds)
        else:
            start = starts.pop() if starts else 0
            faults.append(Downtime(event.node_id, start, max(seconds, start + 1)))
    endless = (Downtime(n, at, int(_MAX_SECONDS)) for n, starts in begun.items() for at in starts)
    return [*faults, *endless]


def _merged(path: Path, downtimes: Iterable[Downtime], nodes: Sequence[str]) -> list[Downtime]:
    """Those of one node that overlap become one. Those that end before the trace are left out."""
    known, merged = set(nodes), list[Downtime]()
    for each in sorted(downtimes):
        if each.node not in known:
            raise UserError(f"{path}: there is no node {each.node!r}; {suggest(each.node, nodes)}")
        if merged and merged[-1].node == each.node and each.start <= merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(each.end, merged[-1].end))
        elif each.end > 0:
            merged.append(each._replace(start=max(each.start, 0)))
    return merged
