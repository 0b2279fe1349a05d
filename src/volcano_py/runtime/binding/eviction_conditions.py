"""What we write on a pod before we evict it."""

from volcano_py.api.attempt import EVICTED_BY
from volcano_py.api.base import Json, rfc3339
from volcano_py.scheduling.plan import Evict


def eviction_conditions(eviction: Evict, now: float) -> list[Json]:
    """Kubernetes' own, which controllers read, and ours, from which the job's history is told."""
    said = (
        ("DisruptionTarget", "PreemptionByScheduler", eviction.message),
        (EVICTED_BY, eviction.action, eviction.preemptor),
    )
    since = {"status": "True", "lastTransitionTime": rfc3339(now)}
    return [{"type": type_, "reason": why, "message": text, **since} for type_, why, text in said]
