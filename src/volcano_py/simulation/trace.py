"""Job traces: our own CSV, and the layouts of the Philly, Helios and openb traces."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from volcano_py.errors import UserError, suggest
from volcano_py.simulation.sheet import Row, Sheet

ESTIMATES = {"exact": 1, "doubled": 2, "none": 0}
MAX_PODS = 10_000
# What each of these costs in memory is in docs/reference/limits.md.
MAX_IN_ALL = {"jobs": 1_000_000, "pods": 5_000_000, "tenants": 10_000, "priorities": 100_000}

_MAX_SECONDS = 3e9  # A century.
_MAX_PRIORITY = 10**9
_MAX_GPUS = 1024
_PHILLY_NODE = 8
# Days since 1900, as a spreadsheet keeps the years 2009 to 2036, or a date such as 20250331.
_DATE_AS_NUMBER = re.compile(r"4\d{4}([.,]\d+)?|20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_OPTIONAL = ("pods", "tenant", "priority", "estimate")


class TraceJob(NamedTuple):
    """Times are whole seconds, as in Kubernetes, and amounts are those of each pod."""

    submit: int
    duration: int
    pods: int
    gpus: int
    tenant: str = "default"
    priority: int = 0
    estimate: int = 0
    """Zero if it has none."""
    millicores: int | None = None
    mebibytes: int | None = None

    @property
    def size(self) -> int:
        return self.pods * self.gpus


class Trace(NamedTuple):
    jobs: Sequence[TraceJob]
    """In order of submission, with the first at time zero."""
    origin: float = 0
    """What the file calls that time."""
    notes: Sequence[str] = ()
    """Where the jobs are not just what the file says."""


def read_trace(path: Path) -> Trace:
    sheet = Sheet(path, _LAYOUTS)
    reader = _Reader(sheet)
    read = next(read for needed, read in _LAYOUTS.items() if set(needed) <= set(sheet.columns))
    jobs, pods, tenants, priorities = [], 0, set(), set()
    for row in sheet:
        if job := read(reader, row):
            jobs.append(job)
            pods += job.pods
            tenants.add(job.tenant)
            priorities.add(job.priority)
            _check_counts(
                sheet,
                row,
                jobs=len(jobs),
                pods=pods,
                tenants=len(tenants),
                priorities=len(priorities),
            )
    if not jobs:
        raise UserError(f"{path}: has no jobs")
    if read is not _Reader.openb:
        _refuse_dates_as_numbers(sheet, "timestamp" if read is _Reader.philly else "submit_time")
    notes = [f"{what}: {count:,}" for what, count in reader.liberties.items()]
    for column in sheet.columns if read is _Reader.own else ():
        if column and column not in (*next(iter(_LAYOUTS)), *_OPTIONAL):
            notes.append(f"column {column!r} is ignored; {suggest(column, _OPTIONAL)}")
    return in_order(jobs)._replace(notes=notes)


def _check_counts(sheet: Sheet, row: Row, **counts: int) -> None:
    for what, count in counts.items():
        if count > MAX_IN_ALL[what]:
            raise sheet.error(row.line, f"the trace has more than {MAX_IN_ALL[what]:,} {what}")


def _refuse_dates_as_numbers(sheet: Sheet, column: str) -> None:
    """Read as seconds, they would press months of submissions into a minute."""
    if all(_DATE_AS_NUMBER.fullmatch(row.cells[column]) for row in sheet):
        first = next(iter(sheet))
        problem = f"{column}: {first.cells[column]!r} and the rest could be dates or seconds"
        advice = "format them as 2025-03-31 14:00:00, or count the seconds from 0"
        raise sheet.error(first.line, f"{problem}; {advice}")


def in_order(jobs: Sequence[TraceJob]) -> Trace:
    origin = min(job.submit for job in jobs)
    ordered = sorted(jobs, key=lambda job: job.submit)
    return Trace([job._replace(submit=job.submit - origin) for job in ordered], origin)


def with_estimates(jobs: Sequence[TraceJob], factor: int) -> list[TraceJob]:
    """Estimate each job at so many times its duration. Zero gives no estimates."""
    return [job._replace(estimate=job.duration * factor) for job in jobs]


def tenant_name(text: str) -> str:
    return unicodedata.normalize("NFC", text)


class _Reader:
    def __init__(self, sheet: Sheet) -> None:
        self.liberties = Counter[str]()
        self._sheet = sheet
        self._dated: bool | None = None
        self._pods, self._gpus = sheet.whole(1, MAX_PODS), sheet.whole(0, _MAX_GPUS)
        self._all_gpus, self._amount = sheet.whole(0, MAX_PODS), sheet.whole(0, 2**40)
        self._priority = sheet.whole(-_MAX_PRIORITY, _MAX_PRIORITY)

    def own(self, row: Row) -> TraceJob:
        read = partial(self._sheet.read, row)
        return TraceJob(
            read("submit_time", self._moment),
            read("duration", self._length),
            read("pods", self._pods, 1),
            read("gpus", self._gpus),
            read("tenant", tenant_name, "default"),
            read("priority", self._priority, 0),
            read("estimate", self._estimate, 0),
        )

    def philly(self, row: Row) -> TraceJob:
        read = partial(self._sheet.read, row)
        gpus = read("num_gpus", self._all_gpus)
        return TraceJob(
            read("timestamp", self._moment),
            read("duration", self._length),
            *self._split(gpus, max(1, math.ceil(gpus / _PHILLY_NODE))),
            read("cluster", tenant_name),
        )

    def helios(self, row: Row) -> TraceJob:
        read = partial(self._sheet.read, row)
        return TraceJob(
            read("submit_time", self._sheet.whole(0, 2**53)) // 10**6,
            read("duration_s", self._length),
            *self._split(read("num_chips", self._all_gpus), read("num_nodes", self._pods)),
            read("tenant", tenant_name),
        )

    def openb(self, row: Row) -> TraceJob | None:
        read = partial(self._sheet.read, row)
        if not row.cells.get("scheduled_time"):
            self.liberties["jobs left out, since they never ran and so have no duration"] += 1
            return None
        if (gpus := read("num_gpu", self._gpus)) and read("gpu_milli", self._amount) < 1000:
            self.liberties["jobs given a whole GPU, although they ask for part of one"] += 1
        duration = read("deletion_time", self._moment) - read("scheduled_time", self._moment)
        if duration < 0:
            raise self._sheet.error(row.line, "deletion_time is before scheduled_time")
        return TraceJob(
            read("creation_time", self._moment),
            max(duration, 1),
            1,
            gpus,
            millicores=read("cpu_milli", self._amount),
            mebibytes=read("memory_mib", self._amount),
        )

    def _split(self, gpus: int, pods: int) -> tuple[int, int]:
        if gpus % pods:
            self.liberties["jobs whose GPUs were rounded up to make their pods equal"] += 1
        return pods, math.ceil(gpus / pods)

    def _length(self, text: str) -> int:
        if not 0 <= (seconds := self._sheet.seconds(text)) <= _MAX_SECONDS:
            raise ValueError("is not between zero and a century")
        return max(math.ceil(seconds), 1)

    def _estimate(self, text: str) -> int:
        """Zero says nothing, as it does on a pod."""
        return self._length(text) if self._sheet.seconds(text) else 0

    def _moment(self, text: str) -> int:
        moment = self._sheet.moment(text)
        if self._dated not in (None, dated := isinstance(moment, datetime)):
            raise ValueError("mixes dates and seconds in one file")
        self._dated = dated
        seconds = moment.timestamp() if isinstance(moment, datetime) else moment
        if not 0 <= seconds <= _MAX_SECONDS:
            raise ValueError("is out of range; give seconds from 0, or a date from 1970 to 2064")
        return int(seconds)


_LAYOUTS: dict[tuple[str, ...], Callable[[_Reader, Row], TraceJob | None]] = {
    ("submit_time", "duration", "gpus"): _Reader.own,
    ("timestamp", "duration", "num_gpus", "cluster"): _Reader.philly,
    ("submit_time", "duration_s", "num_chips", "num_nodes", "tenant"): _Reader.helios,
    (
        *("cpu_milli", "memory_mib", "num_gpu", "gpu_milli"),
        *("creation_time", "scheduled_time", "deletion_time"),
    ): _Reader.openb,
}
