"""Reads a trace from the scheduler's log, which has one JSON record for each finished attempt."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import AwareDatetime, Field, ValidationError

from volcano_py.api.attempt import LOG_VERSION, EndReason
from volcano_py.api.base import Model
from volcano_py.errors import UserError, first_problem
from volcano_py.simulation.trace_job import MAX_GPUS, MAX_PODS, MAX_SECONDS, TraceJob

_RECORD = re.compile(r'"attempt":\s*\{')
# A job that is restarted waits again at once. A later one only has the same name.
_RESTART_WITHIN = timedelta(minutes=15)
_INTERRUPTIONS = (
    EndReason.EVICTED,
    EndReason.MOVED,
    EndReason.RELEASED,
    EndReason.DRAINED,
    EndReason.NODE_LOST,
)


class _Record(Model):
    gang: str
    namespace: str
    name: str
    queue: str
    user: str = ""
    waiting_since: AwareDatetime
    started_at: AwareDatetime
    ended_at: AwareDatetime
    pods: int = Field(ge=1, le=MAX_PODS)
    accelerators: float = Field(ge=0, le=MAX_PODS * MAX_GPUS)
    reason: str
    models: tuple[str, ...] = ()
    priority: int = 0
    estimate_seconds: float = Field(math.inf, ge=0)
    time_limit_seconds: float = Field(math.inf, ge=0)


class _Interrupted(NamedTuple):
    line: int
    job: TraceJob
    ended_at: datetime


def is_attempt_log(text: str) -> bool:
    return _RECORD.search(text) is not None


def jobs_in_log(name: str, text: str, liberties: Counter[str]) -> Iterator[tuple[int, TraceJob]]:
    """Each job with its line. An interrupted attempt and its restart make one job."""
    # After a failover, the last few seconds' attempts are logged by both leaders.
    records = {(r.started_at, r.gang): (line, r) for line, r in _records(name, text)}
    interrupted: dict[str, _Interrupted] = {}
    for _, (line, record) in sorted(records.items()):
        job = _job(record, liberties)
        earlier = interrupted.pop(record.gang, None)
        if earlier and record.waiting_since - earlier.ended_at > _RESTART_WITHIN:
            yield earlier.line, earlier.job
        elif earlier:
            liberties["interrupted attempts that count as part of the next"] += 1
            job = job._replace(submit=earlier.job.submit)
        if record.reason in _INTERRUPTIONS:
            interrupted[record.gang] = _Interrupted(line, job, record.ended_at)
        else:
            yield line, job
    yield from ((each.line, each.job) for each in interrupted.values())


def _records(name: str, text: str) -> Iterator[tuple[int, _Record]]:
    """Other lines are passed over, and so is what `kubectl logs` puts before a record."""
    for number, line in enumerate(text.split("\n"), 1):
        if not _RECORD.search(line):
            continue
        try:
            fields = json.loads(line[line.index("{") :])["attempt"]
            if (version := fields.get("version")) != LOG_VERSION:
                raise UserError(
                    f"{name}:{number}: the record has version {version!r:.20},"
                    f" and this release reads {LOG_VERSION}"
                )
            yield number, _Record.model_validate(fields)
        except ValidationError as error:
            raise UserError(f"{name}:{number}: {first_problem(error)}") from error
        except (ValueError, LookupError, AttributeError, RecursionError) as error:
            problem = "is not one whole JSON record with the key attempt"
            raise UserError(f"{name}:{number}: {problem}") from error


def _job(record: _Record, liberties: Counter[str]) -> TraceJob:
    gpus = math.ceil(record.accelerators / record.pods)
    if gpus * record.pods != record.accelerators:
        liberties["jobs whose GPUs were rounded up to make their pods equal"] += 1
    estimate = min(record.estimate_seconds, record.time_limit_seconds)
    return TraceJob(
        int(record.waiting_since.timestamp()),
        max(int((record.ended_at - record.started_at).total_seconds()), 1),
        record.pods,
        gpus,
        record.queue,
        record.priority,
        math.ceil(estimate) if estimate <= MAX_SECONDS else 0,
        # A node without the model's label is billed by the name of the resource.
        models=tuple(model for model in record.models if "/" not in model),
        user=f"{record.namespace}/{record.user}".removesuffix("/"),
        name=record.name,
    )
