"""Whether the scheduler has ended a Job's pods at their time limit."""

from volcano_py.api.attempt import EndReason
from volcano_py.api.job import Job
from volcano_py.controllers.job.observed import Observed


def why_timed_out(job: Job, seen: Observed) -> str | None:
    """The pods say it first. The Job's last attempt still does once they are gone."""
    pods = (*seen.pods.values(), *seen.departed.values())
    if message := next((pod.timed_out for pod in pods if pod.timed_out), None):
        return message
    last = job.status.attempts[-1] if job.status.attempts else None
    return last.message if last and last.reason == EndReason.TIME_LIMIT else None
