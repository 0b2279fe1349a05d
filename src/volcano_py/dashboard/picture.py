"""The cache at one moment, summed up once for all viewers."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from volcano_py.api.attempt import Attempt
from volcano_py.api.base import split_key
from volcano_py.api.job import JOB
from volcano_py.api.keys import MAINTENANCE
from volcano_py.api.maintenance import Window, parse_windows
from volcano_py.api.outage import NOT_READY, UNREACHABLE
from volcano_py.api.quantity import CPU
from volcano_py.api.queue import QUEUE, QueueObject
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Node
from volcano_py.cluster.pods.pod import ACTIVE, NONE, Pod, State
from volcano_py.cluster.pods.shape import Shape
from volcano_py.dashboard.owners import Owner
from volcano_py.dashboard.source import WatchedCluster
from volcano_py.explanation.overview import Overview
from volcano_py.explanation.subject import Subject
from volcano_py.scheduling.framework.progress import run_time

_DOWN_TAINTS = {NOT_READY: "it is not ready", UNREACHABLE: "it is unreachable"}


@dataclass(slots=True)
class Work:
    """A row of the Jobs screen: a gang under the name that its user knows, or a Job with none."""

    namespace: str
    name: str
    kind: str
    api_version: str
    uid: str
    queue: str
    state: str
    created: float
    gang_key: str = ""
    priority: int = 0
    placed: int = 0
    size: int = 0
    uses: float = 0
    wants: float = 0
    reason: str | None = None
    started: float | None = None
    ends: float | None = None
    """By its estimates, if every pod has one."""
    attempts: tuple[Attempt, ...] = ()

    @property
    def id(self) -> str:
        """Its place in an address. Volcano's Job and Kubernetes' may share a name."""
        kind = (
            "vcjob" if (self.api_version, self.kind) == (JOB.api_version, JOB.name) else self.kind
        )
        return f"{self.namespace}/{kind.lower()}/{self.name}"


class NodeFacts(NamedTuple):
    name: str
    model: str
    total: float
    used: float
    by_gang: Mapping[str, float]
    """The part of `used` that our gangs have, by their keys."""
    health: str
    """`healthy`, `unhealthy`, or `cordoned`, which includes maintenance and barring taints."""
    problem: str
    path: tuple[str, ...]
    """The HyperNodes above it, from the top."""
    maintenance: Sequence[Window]
    """The windows that have not ended."""


class Picture:
    """Amounts are accelerators of any make, or CPUs in a cluster that has none, as in `top`."""

    def __init__(self, source: WatchedCluster, faults: Mapping[str, str] = NONE) -> None:
        self.revision, self.now = source.revision, source.now
        self.cluster = source.cluster
        self.cluster.settle(self.now)
        self.overview = Overview(self.cluster)
        self.unit = "CPUs" if self.overview.resources == [CPU] else "GPUs"
        self._by_shape: dict[Shape, float] = {}
        self.work = {work.id: work for work in self._all_work(source.owners)}
        self.by_gang = {work.gang_key: work for work in self.work.values() if work.gang_key}
        self.nodes = {facts.name: facts for facts in self._all_nodes(faults)}
        queues = (source.objects.get((QUEUE, queue.name)) for queue in self.cluster.queues)
        self.queue_statuses = {
            seen.metadata.name: seen.status for seen in queues if isinstance(seen, QueueObject)
        }

    def amount(self, resources: Mapping[str, float]) -> float:
        total = sum(resources.get(name, 0) for name in self.overview.resources)
        return total / 1000 if self.unit == "CPUs" else total

    def stated(self, resources: Mapping[str, float]) -> float | None:
        """As `amount`, but None for a quota that does not mention what is counted."""
        named = any(name in resources for name in self.overview.resources)
        amount = self.amount(resources)
        return amount if named and math.isfinite(amount) else None

    def amount_of(self, pod: Pod) -> float:
        if (amount := self._by_shape.get(pod.shape)) is None:
            amount = self._by_shape[pod.shape] = self.amount(pod.shape.charge)
        return amount

    @cached_property
    def waiting(self) -> list[Work]:
        """The longest wait first."""
        waiting = (work for work in self.work.values() if work.state == "Waiting")
        return sorted(waiting, key=lambda work: (work.created, work.id))

    def _all_work(self, owners: Mapping[str, Owner]) -> Iterator[Work]:
        jobs = {owner.uid: owner for owner in owners.values()}
        without_gang, waiting = dict(jobs), set(self.overview.waiting)
        # Of two gangs with one name the newer is kept, as by `explain`.
        for gang in sorted(self.cluster.gangs, key=lambda gang: gang.spec.created):
            if not (gang.pods or gang.definition):
                continue
            work = self._work_of(gang, waits=gang in waiting)
            if job := jobs.get(work.uid):
                work.state = job.state or work.state
                work.attempts = job.attempts or work.attempts
            without_gang.pop(work.uid, None)
            pod = next(iter(gang.pods.values()), None)
            if pod and pod.member and pod.member.controller:
                without_gang.pop(pod.member.controller.uid, None)
            yield work
        for job in without_gang.values():
            said = job.answer
            identity = said.namespace, said.name, said.kind, job.api_version, job.uid
            work = Work(*identity, job.queue, job.state or "Waiting", job.created)
            work.reason, work.attempts = None if job.state else said.reason, job.attempts
            yield work

    def _work_of(self, gang: Gang, *, waits: bool) -> Work:
        namespace, name = split_key(title := gang.title)
        pods = list(gang.pods.values())
        active = [pod for pod in pods if pod.state in ACTIVE]
        work = Work(
            namespace,
            name,
            *_identity(gang, title),
            gang.queue.name,
            _state(gang, active, waits=waits),
            gang.spec.created,
            gang.key,
            gang.spec.priority,
            placed=gang.active,
            size=max(len(pods) - gang.finished, gang.spec.min_member),
            uses=self.amount(gang.allocated) or sum(map(self.amount_of, active)),
        )
        if gang.group:
            work.attempts = gang.group.status.attempts or ()
        if waits:
            asked = sum(self.amount_of(pod) for pod in pods if pod.state <= State.PENDING)
            work.wants = asked or self.amount(gang.spec.min_resources)
        if waits or work.state == "Stalled":
            subject = Subject(work.kind, namespace, name, gang.key, gang.group, pods)
            work.reason = subject.known_reason if waits else subject.recorded().reason
        if active:
            work.started = min(pod.started or self.now for pod in active)
            work.ends = self._end(gang, active)
        return work

    def _end(self, gang: Gang, active: list[Pod]) -> float | None:
        """Most of a gang's pods are alike, and have the run time of the one before."""
        end, seconds, before = 0.0, 0.0, None
        for pod in active:
            if (terms := (pod.member, pod.annotations)) != before:
                seconds, before = run_time(gang, pod), terms
            end = max(end, (pod.started or self.now) + seconds)
        return end if end < math.inf else None

    def _all_nodes(self, faults: Mapping[str, str]) -> Iterator[NodeFacts]:
        tree, by_name = self.cluster.topology.tree, self.cluster.nodes.by_name
        paths = [tuple(tree.names[d] for d in reversed(line[:-1])) for line in tree.lineages]
        homes = tree.homes.tolist()
        for row in self.overview.nodes:
            node = by_name[row.name]
            assert node.description
            by_gang: dict[str, float] = defaultdict(float)
            for pod in node.pods.values():
                if pod.member:
                    by_gang[pod.member.gang_key] += self.amount_of(pod)
            model = node.description.labels.get(self.cluster.models.label, "")
            health, problem = _health(node, faults.get(node.name))
            try:
                windows = parse_windows(node.description.annotations.get(MAINTENANCE, ""))
            except ValueError:
                windows, problem = [], problem or f"its annotation {MAINTENANCE} cannot be read"
            if health == "healthy" and not row.usable:
                health = "cordoned"  # By a taint that none of our pods tolerates.
            windows = [window for window in windows if window.end > self.now]
            if health == "healthy" and windows and windows[0].start <= self.now:
                health, problem = "cordoned", "it is under maintenance"
            path = paths[homes[node.row]]
            yield NodeFacts(
                row.name, model, row.total, row.used, by_gang, health, problem, path, windows
            )


def _identity(gang: Gang, title: str) -> tuple[str, str, str]:
    """The kind, API version and UID of the object that the gang's title names."""
    pod = next(iter(gang.pods.values()), None)
    if gang.group:
        owner = gang.group.metadata.controller if title != gang.key else None
    else:
        owner = pod.member.controller if pod and pod.member and pod.member.automatic else None
    if owner:
        return owner.kind, owner.api_version, owner.uid
    if defined := gang.definition:
        return defined.kind.name, defined.kind.api_version, defined.object.metadata.uid
    return ("Pod", "v1", pod.uid) if pod and title == pod.key else ("PodGroup", "", "")


def _state(gang: Gang, active: list[Pod], *, waits: bool) -> str:
    if any(pod.node_down or (pod.stall and pod.stall.error) for pod in active):
        return "Stalled"
    if active:
        return "Waiting" if waits and not gang.intact else "Running"
    if waits or not (gang.pods or gang.phase == "Completed"):
        return "Waiting"
    if gang.counts[State.TERMINATING]:
        return "Stopping"
    return "Failed" if gang.counts[State.FAILED] and not gang.succeeded else "Completed"


def _health(node: Node, fault: str | None) -> tuple[str, str]:
    assert node.description
    for taint in node.description.taints:
        if problem := _DOWN_TAINTS.get(taint.key):
            return "unhealthy", problem
    if fault:
        return "unhealthy", f"it {fault}"
    return ("cordoned", "it is cordoned") if node.description.cordoned else ("healthy", "")
