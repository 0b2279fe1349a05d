"""What holds work up that no rehearsal can see: stopped roles, and pods that cannot be created."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from volcano_py.api.base import Json
from volcano_py.explanation.answer import Answer

# By role: how the names of its Leases begin, and what does not happen without it.
_ROLES = {
    "batch": (("volcano-py-batch", "volcano-py-shard-"), "nothing is admitted or placed"),
    "controllers": (("volcano-py-controllers",), "no Job gets its PodGroup or its pods"),
}
_CLOCK_SKEW_SECONDS = 30


def stopped_roles(leases: Sequence[Json], now: float) -> Iterator[str]:
    """A role that has never had a Lease may run without leader election, so it is passed over."""
    for role, (prefixes, effect) in _ROLES.items():
        own = [lease for lease in leases if lease["metadata"]["name"].startswith(prefixes)]
        if own and not any(_is_held(lease.get("spec", {}), now) for lease in own):
            yield f"The role {role} is not running, since nobody holds its Lease. So {effect}."


def any_unplaced(answers: Sequence[Answer]) -> bool:
    return any(answer.verdict not in ("Placed", "Ended") for answer in answers)


def with_warnings(answers: Sequence[Answer], warnings: list[str]) -> list[Answer]:
    """A stopped role matters only to work that has yet to be placed."""
    update = {"warnings": warnings} if any_unplaced(answers) else {}
    return [answer.model_copy(update=update) for answer in answers]


def _is_held(spec: Json, now: float) -> bool:
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    renewed = datetime.fromisoformat(spec["renewTime"]).timestamp()
    return bool(now < renewed + spec.get("leaseDurationSeconds", 0) + _CLOCK_SKEW_SECONDS)


def with_job_status(answer: Answer, job: Json) -> Answer:
    """If the API server refuses a Job's pods, that is the cause, whatever the scheduler says."""
    state = job.get("status", {}).get("state", {})
    if answer.verdict != "Waits" or state.get("reason") != "FailedCreate":
        return answer
    remedy = "mending what the reason names; the Job's controller keeps trying"
    return answer.model_copy(update={"reason": state.get("message"), "remedy": remedy})
