"""Tells of an object that was set aside after an error: one log line, one count and one Event."""

import logging
import traceback
from collections import OrderedDict
from typing import Literal, Protocol, TypeAlias, get_args

from volcano_py import metrics
from volcano_py.errors import describe
from volcano_py.kube.involved import InvolvedObject

Stage: TypeAlias = Literal["read", "place", "reconcile", "write"]

_MAX_REMEMBERED = 10_000
_told: OrderedDict[tuple[Stage, InvolvedObject | str, type], None] = OrderedDict()
"""An object that fails in the same way at every retry is told of once."""

log = logging.getLogger(__name__)

for _stage in get_args(Stage):
    metrics.OBJECT_FAULTS.labels(_stage)  # From zero, or increase() would miss the first.


class Recorder(Protocol):
    """`Events`, which cannot be imported here since it sends through a lane that reports faults."""

    def warning(self, subject: InvolvedObject, reason: str, message: str, /) -> None: ...


def report_fault(
    stage: Stage, subject: InvolvedObject | str, error: Exception, events: Recorder | None = None
) -> bool:
    """Say whether the fault is new. A `subject` given as text gets no Event."""
    if (identity := (stage, subject, type(error))) in _told:
        return False
    _told[identity] = None
    if len(_told) > _MAX_REMEMBERED:
        _told.popitem(last=False)
    name = subject if isinstance(subject, str) else f"{subject.kind.name} {subject.key}"
    log.error("cannot %s %s: %s%s", stage, name, describe(error), _origin(error))
    log.debug("the traceback for %s", name, exc_info=error)
    metrics.OBJECT_FAULTS.labels(stage).inc()
    if events and not isinstance(subject, str):
        events.warning(subject, "SetAside", f"volcano-py cannot {stage} it: {describe(error)}")
    return True


def _origin(error: BaseException) -> str:
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__, limit=-1)
    return f" (at {frames[0].filename}:{frames[0].lineno})" if frames else ""
