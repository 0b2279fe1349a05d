"""Decides which collected pods, those that succeeded and were then deleted, a gang still counts."""

from collections import Counter

from pydantic import ValidationError

from volcano_py.api import keys
from volcano_py.api.job import JOB
from volcano_py.api.podgroup import MAX_SUCCEEDED_PODS, SUCCEEDED_PODS
from volcano_py.api.quantity import excess
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.successes import Success, Successes
from volcano_py.cluster.pods.pod import State


def count_collected(gang: Gang, by_owner: int) -> None:
    """`by_owner` is how many of the gang's pods have succeeded according to its batch/v1 Job."""
    stated = gang.spec.annotations.get(keys.COLLECTED)
    if not (gang.successes or gang.collected or by_owner or stated):
        return
    collected = _on_record(gang) + _only_stated(gang, stated)
    # A Job counts also the pods that came and went while we were down.
    unseen = min(by_owner, MAX_SUCCEEDED_PODS) - gang.counts[State.SUCCEEDED] - len(collected)
    gang.set_collected((*collected, *[Success()] * unseen))


def restore_successes(gang: Gang, unnamed: int) -> None:
    """Add what an earlier process left in the gang's group: names, or else an `unnamed` count."""
    seen = gang.successes or Successes()
    if gang.group and gang.group.status.succeeded_pods:
        seen.by_name = Successes(gang.group.status.succeeded_pods).by_name | seen.by_name
        for pod in gang.pods.values():
            if pod.state is not State.SUCCEEDED:
                seen.pod_added(pod)
    else:
        seen.add_unnamed(unnamed)
    gang.successes = seen if seen.by_name else None


def _on_record(gang: Gang) -> list[Success]:
    spec, record = gang.spec, gang.successes
    if record is None or spec.missing:
        return []
    # With a minimum of one, every pod starts alone whatever the others have done.
    if (spec.min_member <= 1 and not spec.min_by_role and not spec.subgroups) or _run_is_over(gang):
        gang.successes = None
        return []
    record.trim(spec.min_member, spec.subgroups)
    namespace = gang.namespace
    gone = [name for name in record.by_name if f"{namespace}/{name}" not in gang.pods]
    if gone and _starts_afresh(gang):
        for name in gone:
            del record.by_name[name]
        return []
    return [record.by_name[name] for name in gone]


def _only_stated(gang: Gang, annotation: str | None) -> list[Success]:
    """Those that its Volcano Job's controller saw, and we did not."""
    try:
        stated = Successes(SUCCEEDED_PODS.validate_json(annotation or "[]"))
    except ValidationError:
        return []
    known = gang.successes.by_name if gang.successes else {}
    return [
        success
        for name, success in stated.by_name.items()
        if name not in known and f"{gang.namespace}/{name}" not in gang.pods
    ]


def _run_is_over(gang: Gang) -> bool:
    """Whether all its work succeeded and was cleaned up, so that further pods are a new gang."""
    record = gang.successes
    if record is None or gang.pods or of_a_job(gang):
        return False
    return record.ended_in_success and len(record.by_name) >= gang.spec.min_member


def _starts_afresh(gang: Gang) -> bool:
    """Whether nothing runs, and the waiting pods make a whole gang by themselves."""
    spec = gang.spec
    if gang.active or spec.subgroups or len(gang.pending) < spec.min_member or of_a_job(gang):
        return False
    return not excess(spec.min_by_role, Counter(pod.role for pod in gang.pending.values()))


def of_a_job(gang: Gang) -> bool:
    """A Volcano Job gets a new PodGroup for each run, so there is no need to guess."""
    owner = gang.group.metadata.controller if gang.group else None
    return owner is not None and JOB.is_kind_of(owner)
