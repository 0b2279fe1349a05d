"""What the scheduler's own code says of the present. Each function needs a child process."""

import time
from collections import defaultdict
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from volcano_py.api.base import split_key
from volcano_py.api.keys import GROUP_NAME
from volcano_py.api.pod import PodObject
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import DEMANDING
from volcano_py.dashboard.picture import Picture, Work
from volcano_py.dashboard.source import WatchedCluster
from volcano_py.errors import UserError
from volcano_py.explanation.answer import Answer
from volcano_py.explanation.outside import with_job_status
from volcano_py.explanation.rehearsal import Rehearsal
from volcano_py.explanation.subject import Subject
from volcano_py.scheduling.framework.progress import run_time

_EXPECTING_SECONDS = 1.5
"""Of CPU time, for the expected starts. Those who have waited longest get theirs first."""


class Expectation(NamedTuple):
    start: str | None
    reserved: bool
    seconds: float
    """How long it should run then. Infinite if it has no estimate."""


@dataclass
class Forecast:
    """What only a session can tell: held room, expected starts, shares and faulty nodes."""

    held: dict[str, float] = field(default_factory=dict)
    """By node."""
    expected: dict[str, Expectation] = field(default_factory=dict)
    """By gang key."""
    shares: dict[str, float | None] = field(default_factory=dict)
    """By queue."""
    faults: dict[str, str] = field(default_factory=dict)
    """What a plugin has found wrong with each node."""


@runtime_checkable
class _FindsFaults(Protocol):
    """A plugin such as `node-health`. Each mapping gives the cause by node."""

    unfit: dict[str, str]
    beyond_cap: dict[str, str]


class Subjects:
    """Gangs as `explain` takes them: with their pods as they were before any rehearsal."""

    def __init__(self, source: WatchedCluster) -> None:
        self._strays: dict[str, list[PodObject]] = {}
        for seen in source.objects.values():
            if isinstance(seen, PodObject) and (
                seen.spec.scheduler_name not in source.cluster.scheduler_names
            ):
                key = f"{seen.metadata.namespace}/{seen.metadata.annotations[GROUP_NAME]}"
                self._strays.setdefault(key, []).append(seen)

    def of(self, work: Work, gang: Gang) -> Subject:
        """`explain` knows only Jobs, PodGroups and pods, so any other kind is its PodGroup."""
        known = work.kind in ("Job", "Pod")
        kind, name = (work.kind, work.name) if known else ("PodGroup", split_key(gang.key)[1])
        pods = sorted(map(copy, gang.pods.values()), key=lambda pod: (-pod.created, pod.name))
        strays = self._strays.get(gang.key, ())
        return Subject(kind, work.namespace, name, gang.key, gang.group, pods, strays)

    def waiting(self, picture: Picture) -> list[Subject]:
        gangs = picture.cluster.gangs.by_key
        return [self.of(w, gangs[w.gang_key]) for w in picture.waiting if w.gang_key in gangs]


def explain(source: WatchedCluster, work: Work) -> Answer:
    """The answer of `volcano-py explain`."""
    source.cluster.settle(source.now)
    if (gang := source.cluster.gangs.by_key.get(work.gang_key)) is None:
        raise UserError(f"{work.kind} {work.name} has just changed")
    subject = Subjects(source).of(work, gang)
    known = subject.recorded()
    job = source.owner(work.uid)
    # A suspended batch/v1 Job keeps its PodGroup, which cannot say why it has no pods.
    if job and job.state == "Suspended" and not any(p.state in DEMANDING for p in subject.pods):
        return job.answer
    if job and job.job_state:
        known = with_job_status(known, {"status": {"state": job.job_state.wire()}})
    if source.client and (known.verdict != "Waits" or known.remedy):
        return known
    return Rehearsal(source.snapshot()).answer(subject)


def forecast(source: WatchedCluster, picture: Picture) -> Forecast:
    snapshot = source.snapshot()
    subjects = Subjects(source).waiting(picture)
    rehearsal = Rehearsal(snapshot)
    cluster = rehearsal.cluster
    held = defaultdict[str, float](float)
    for hold in cluster.holds:
        for seat in hold.seats:
            held[seat.node] += picture.amount(seat.shape.charge)
    found = Forecast(dict(held))
    if shares := rehearsal.scheduler.policy.shares:
        found.shares = {
            q.name: picture.stated(shares.deserved(q)) for q in cluster.queues if q.spec
        }
    for plugin in rehearsal.scheduler.policy.having(_FindsFaults):
        found.faults |= plugin.beyond_cap | plugin.unfit
    holders = {gang.key for gang in cluster.holds.by_gang}
    subjects = [subject for subject in subjects if subject.gang_key in cluster.gangs.by_key]
    deadline = time.process_time() + _EXPECTING_SECONDS
    for subject in sorted(subjects, key=lambda subject: subject.gang_key not in holders):
        if time.process_time() > deadline:
            break
        answer = rehearsal.answer(subject, with_rivals=False)
        gang = cluster.gangs.by_key[subject.gang_key]
        seconds = max((run_time(gang, pod) for pod in subject.pods), default=float("inf"))
        found.expected[gang.key] = Expectation(answer.expected_start, answer.reserved, seconds)
    return found
