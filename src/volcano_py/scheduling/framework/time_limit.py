"""A gang's time limit, and why it may not start: the limit is unreadable, or has been reached."""

import math

from volcano_py.api import keys
from volcano_py.api.attempt import EndReason
from volcano_py.api.duration import format_duration, parse_duration
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.framework.progress import time_limit


def gang_time_limit(gang: Gang) -> float:
    """The shortest of its pods' limits; infinite if there is none."""
    limits = (time_limit(gang, pod) for pod in gang.pods.values())
    return min(limits) if gang.pods else time_limit(gang, None)


def reached_limit(gang: Gang) -> float | None:
    """The limit at which the gang was ended, unless that has been raised since."""
    reached = _stored_limit(gang)
    if gang.timed_out and gang.timed_out.group_uid in ("", group_uid(gang)):
        reached = gang.timed_out.limit
    return reached if reached is not None and gang_time_limit(gang) <= reached else None


def time_limit_refusal(gang: Gang) -> Refusal | None:
    """A pod's own unreadable limit is not found here: it makes that pod unsupported."""
    if (text := gang.spec.annotations.get(keys.MAX_RUN_TIME)) is not None:
        try:
            parse_duration(text)
        except ValueError as error:
            return Refusal(Cause.UNSUPPORTED, f"the annotation {keys.MAX_RUN_TIME}: {error}")
    if (limit := reached_limit(gang)) is None:
        return None
    detail = f"it was ended at its time limit of {format_duration(limit)} and is not restarted"
    return Refusal(Cause.UNSUPPORTED, f"{detail}; raise the limit, or submit it anew")


def group_uid(gang: Gang) -> str:
    return group.object.metadata.uid if (group := gang.definition) else ""


def _stored_limit(gang: Gang) -> float | None:
    """How a new leader knows."""
    attempts = gang.group.status.attempts if gang.group else None
    if not attempts or attempts[-1].reason != EndReason.TIME_LIMIT:
        return None
    return attempts[-1].time_limit_seconds or math.inf
