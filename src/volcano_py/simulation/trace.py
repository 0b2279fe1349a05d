"""Job traces: our own CSV and log, Slurm's sacct, and the Philly, Helios and openb layouts."""

import math
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from volcano_py.errors import UserError, suggest
from volcano_py.simulation import sacct
from volcano_py.simulation.attempt_log import is_attempt_log, jobs_in_log
from volcano_py.simulation.sheet import DATE_AS_NUMBER, Row, Sheet, sheet_text
from volcano_py.simulation.trace_job import MAX_GPUS, MAX_PODS, MAX_SECONDS
from volcano_py.simulation.trace_job import TraceJob as TraceJob

ESTIMATES = {"exact": 1, "doubled": 2, "none": 0}
# What each of these costs in memory is in docs/results/features.md.
MAX_IN_ALL = {"jobs": 1_000_000, "pods": 5_000_000, "tenants": 10_000, "priorities": 100_000}

_MAX_PRIORITY = 10**9
_PHILLY_NODE = 8
_OPTIONAL = ("pods", "tenant", "priority", "estimate", "model", "user", "name")


class Trace(NamedTuple):
    jobs: Sequence[TraceJob]
    """In order of submission, with the first at time zero."""
    origin: float = 0
    """What the file calls that time."""
    notes: Sequence[str] = ()
    """Where the jobs are not just what the file says."""


def read_trace(path: Path, *, day_first: bool | None = None) -> Trace:
    text, liberties, remarks = sheet_text(path), Counter[str](), list[str]()
    if is_attempt_log(text):
        jobs = _within_limits(path, jobs_in_log(str(path), text, liberties))
    elif sacct.lacks_columns(text):
        raise UserError(f"{path}: lacks columns that a trace needs; {sacct.ADVICE}")
    else:
        sheet = Sheet(path, _LAYOUTS, text=sacct.as_csv(text), day_first=day_first)
        del text  # The sheet has its own copy, and a trace can be large.
        reader = _Reader(sheet, liberties)
        layout = next(needed for needed in _LAYOUTS if set(needed) <= set(sheet.columns))
        read = _LAYOUTS[layout]
        jobs = _within_limits(path, ((r.line, job) for r in sheet if (job := read(reader, r))))
        if read is not _Reader.openb:
            _refuse_dates_as_numbers(sheet, column=layout[0])
        for column in sheet.columns if read is _Reader.own else ():
            if column and column not in (*next(iter(_LAYOUTS)), *_OPTIONAL):
                remarks.append(f"column {column!r} is ignored; {suggest(column, _OPTIONAL)}")
    notes = [f"{what}: {count:,}" for what, count in liberties.items()]
    return in_order(jobs)._replace(notes=notes + remarks)


def _within_limits(path: Path, by_line: Iterable[tuple[int, TraceJob]]) -> list[TraceJob]:
    jobs, pods, tenants, priorities = [], 0, set(), set()
    for line, job in by_line:
        jobs.append(job)
        pods += job.pods
        tenants.add(job.tenant)
        priorities.add(job.priority)
        counts = (len(jobs), pods, len(tenants), len(priorities))
        for (what, most), count in zip(MAX_IN_ALL.items(), counts, strict=True):
            if count > most:
                raise UserError(f"{path}:{line}: the trace has more than {most:,} {what}")
    if not jobs:
        raise UserError(f"{path}: has no jobs")
    return jobs


def _refuse_dates_as_numbers(sheet: Sheet, column: str) -> None:
    """Read as seconds, they would press months of submissions into a minute."""
    if all(DATE_AS_NUMBER.fullmatch(row.cells[column]) for row in sheet if row.cells.get(column)):
        first = next(row for row in sheet if row.cells.get(column))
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


def _models(text: str) -> tuple[str, ...]:
    return tuple(sorted({sys.intern(name.strip()) for name in text.split("|") if name.strip()}))


class _Reader:
    def __init__(self, sheet: Sheet, liberties: Counter[str]) -> None:
        self.liberties = liberties
        self._sheet = sheet
        self._dated: bool | None = None
        self._pods, self._gpus = sheet.whole(1, MAX_PODS), sheet.whole(0, MAX_GPUS)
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
            models=read("model", _models, ()),
            user=read("user", sys.intern, ""),
            name=read("name", str, ""),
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
            user=read("user", sys.intern, ""),
        )

    def slurm(self, row: Row) -> TraceJob | None:
        read, cells = partial(self._sheet.read, row), row.cells
        if sacct.is_step(cells):
            return None
        column = next((c for c in ("alloctres", "reqtres", "allocgres") if cells.get(c)), "")
        never_ran = cells.get("start", "ran").lower() in sacct.NO_TIME or (
            "alloctres" in self._sheet.columns and not cells.get("alloctres")
        )
        if never_ran or cells.get("state") in sacct.UNFINISHED or cells.get("end") == "Unknown":
            self.liberties["jobs left out, since they never ran or have not ended"] += 1
            return None
        tres = read(column, sacct.parse_tres) if column else sacct.Tres(0, (), 1)
        pods, gpus = self._split(tres.gpus, read("nnodes", self._pods, tres.nodes))
        if pods > MAX_PODS or gpus > MAX_GPUS:
            problem = f"a job may have {MAX_PODS:,} nodes, with {MAX_GPUS:,} GPUs on each"
            raise self._sheet.error(row.line, f"{column}: {problem}")
        return TraceJob(
            read("submit", self._moment),
            self._slurm_duration(row),
            pods,
            gpus,
            read("account", tenant_name, "") or read("partition", tenant_name, "default"),
            estimate=read("timelimit", self._slurm_limit, 0)
            or 60 * read("timelimitraw", self._slurm_limit, 0),
            models=tres.models,
            user=read("user", sys.intern, ""),
            name=read("jobname", str, ""),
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
            models=read("gpu_spec", _models, ()),
        )

    def _slurm_duration(self, row: Row) -> int:
        read = partial(self._sheet.read, row)
        if column := next((c for c in ("elapsedraw", "elapsed") if c in self._sheet.columns), ""):
            return read(column, self._slurm_length)
        if (seconds := read("end", self._moment) - read("start", self._moment)) < 0:
            raise self._sheet.error(row.line, "End is before Start")
        return max(seconds, 1)

    def _slurm_length(self, text: str) -> int:
        """Slurm leaves out the hours, as in 30:00 for half an hour."""
        return self._length(f"0:{text}" if text.count(":") == 1 else text)

    def _slurm_limit(self, text: str) -> int:
        # An aligned column cuts `Partition_Limit` short, with a plus sign.
        return (
            0 if text.lower() in sacct.NO_TIME or text.endswith("+") else self._slurm_length(text)
        )

    def _split(self, gpus: int, pods: int) -> tuple[int, int]:
        if gpus % pods:
            self.liberties["jobs whose GPUs were rounded up to make their pods equal"] += 1
        return pods, math.ceil(gpus / pods)

    def _length(self, text: str) -> int:
        if not 0 <= (seconds := self._sheet.seconds(text)) <= MAX_SECONDS:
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
        if not 0 <= seconds <= MAX_SECONDS:
            raise ValueError("is out of range; give seconds from 0, or a date from 1970 to 2064")
        return int(seconds)


# Except in openb's layout, the first column is the time of submission.
_LAYOUTS: dict[tuple[str, ...], Callable[[_Reader, Row], TraceJob | None]] = {
    ("submit_time", "duration", "gpus"): _Reader.own,
    ("timestamp", "duration", "num_gpus", "cluster"): _Reader.philly,
    ("submit_time", "duration_s", "num_chips", "num_nodes", "tenant"): _Reader.helios,
    (
        *("cpu_milli", "memory_mib", "num_gpu", "gpu_milli"),
        *("creation_time", "scheduled_time", "deletion_time"),
    ): _Reader.openb,
    **dict.fromkeys(sacct.LAYOUTS, _Reader.slurm),
}
