"""Finds work that has not moved for longer than any step should take."""

import time
from collections.abc import AsyncIterator, Iterator
from datetime import datetime

from volcano_py.api.base import Json
from volcano_py.api.command import COMMAND
from volcano_py.api.cronjob import CRON_JOB
from volcano_py.api.job import JOB
from volcano_py.api.jobflow import JOB_FLOW
from volcano_py.api.keys import AGENT_SCHEDULER_NAMES, BATCH_SCHEDULER_NAMES
from volcano_py.api.pod import POD
from volcano_py.doctor.findings import Finding, Level, about
from volcano_py.doctor.reading import flag_values, listed, pods_of, title
from volcano_py.kube.client import Client

_MINUTES = 10
_PASSING_PHASES = ("Aborting", "Completing", "Restarting", "Terminating")
_NEEDING_A_CHANGE = (
    "FailedCreate",
    "FailedDelete",
    "InvalidSchedule",
    "InvalidSpec",
    "NameTaken",
    "TemplateNotFound",
)
_EXPLAIN = "ask volcano-py explain NAME"
_CONTROLLERS = "see whether a replica leads the role controllers, and read its log"


async def check_work(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    names = [name for each in deployments for name in flag_values(each, "scheduler-name")]
    pods = await pods_of(client, [*names, *BATCH_SCHEDULER_NAMES, *AGENT_SCHEDULER_NAMES])
    jobs, commands = await listed(client, JOB), await listed(client, COMMAND)
    findings = list(stuck_work(pods, jobs, commands, time.time()))
    findings += blocked_owners(await listed(client, CRON_JOB), await listed(client, JOB_FLOW))
    all_well = Finding(Level.OK, f"no work has been stuck for {_MINUTES} minutes")
    for finding in findings or [all_well]:
        yield finding


def stuck_work(
    pods: list[Json], jobs: list[Json], commands: list[Json], now: float
) -> Iterator[Finding]:
    def old(stamp: str | None) -> bool:
        return bool(stamp and datetime.fromisoformat(stamp).timestamp() < now - 60 * _MINUTES)

    def created_long_ago(body: Json) -> bool:
        return old(body["metadata"]["creationTimestamp"])

    def found(objects: list[str], level: Level, what: str, remedy: str) -> Iterator[Finding]:
        return about(objects, level, f"{what} for over {_MINUTES} minutes", remedy)

    by_reason: dict[str, list[str]] = {}
    for pod in filter(created_long_ago, filter(_waits, pods)):
        by_reason.setdefault(_reason(pod), []).append(title(POD, pod))
    remedy = "see whether a replica leads the role batch or agent, and read its log"
    yield from found(by_reason.pop("", []), Level.ERROR, "no scheduler has looked at pods", remedy)
    for reason, waiting in sorted(by_reason.items()):
        yield from found(waiting, Level.WARNING, f"pods have waited as {reason}", _EXPLAIN)
    leaving = [title(POD, pod) for pod in pods if old(pod["metadata"].get("deletionTimestamp"))]
    remedy = "look at their finalizers and nodes; see docs/how-to/failures.md"
    yield from found(leaving, Level.WARNING, "pods have been Terminating", remedy)

    states = {
        title(JOB, job): job.get("status", {}).get("state", {})
        for job in filter(created_long_ago, jobs)
    }
    unseen = [name for name, state in states.items() if not state.get("phase")]
    yield from found(unseen, Level.ERROR, "no controller has looked at Jobs", _CONTROLLERS)
    for phase, remedy in {
        "Pending": _EXPLAIN,
        **dict.fromkeys(_PASSING_PHASES, "see why their pods do not go"),
    }.items():
        within = [
            n
            for n, s in states.items()
            if s.get("phase") == phase and old(s.get("lastTransitionTime"))
        ]
        yield from found(within, Level.WARNING, f"Jobs have been {phase}", remedy)
    untaken = [title(COMMAND, command) for command in filter(created_long_ago, commands)]
    yield from found(untaken, Level.WARNING, "Commands have not been carried out", _CONTROLLERS)


def blocked_owners(cron_jobs: list[Json], flows: list[Json]) -> Iterator[Finding]:
    """The CronJobs and JobFlows that cannot make their next Job until someone acts."""
    states = {title(CRON_JOB, each): each.get("status", {}) for each in cron_jobs}
    states |= {title(JOB_FLOW, each): each.get("status", {}).get("state", {}) for each in flows}
    for reason in _NEEDING_A_CHANGE:
        blocked = (name for name, state in states.items() if state.get("reason") == reason)
        remedy = "ask volcano-py cronjob describe NAME, or jobflow describe NAME"
        yield from about(blocked, Level.WARNING, f"no Job can be made: {reason}", remedy)


def _waits(pod: Json) -> bool:
    return not pod["spec"].get("nodeName") and pod["status"].get("phase") == "Pending"


def _reason(pod: Json) -> str:
    conditions = pod["status"].get("conditions", ())
    return next((c.get("reason", "") for c in conditions if c["type"] == "PodScheduled"), "")
