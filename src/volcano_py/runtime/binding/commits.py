"""Plans that cannot bind at once: prepare, wait, then bind all, or undo and give the room back.

Only writes take a place in the bind lane. A plan that waits is just a record here, and keeps its
room in the cache. When the process stops, writes that have begun are finished, and a plan that
still waits binds nothing: the successor finds what was written, and goes on from there.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from volcano_py import metrics
from volcano_py.catalogue import subclasses
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.pods.need import Delay
from volcano_py.cluster.pods.pod import State
from volcano_py.cluster.supplies.base import delays
from volcano_py.errors import describe
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.faults import report_fault
from volcano_py.kube.writer import Lane
from volcano_py.scheduling.plan import Plan

_P = TypeVar("_P")
PATIENCE_SECONDS = 600  # As long as kube-scheduler waits for a volume.
_REVIEW_SECONDS = 0.2
_WRITES_AT_ONCE = 16

log = logging.getLogger(__name__)


class Preparer(ABC, Generic[_P]):
    """Writes one type of preparation. Every subclass in this package that names one is used.

    After a transient ApiError a method is called again, so both must be safe to repeat.
    """

    handles: ClassVar[type]

    def __init__(self, client: Client) -> None:
        self.client = client

    @abstractmethod
    async def write(self, preparation: _P) -> None:
        """Any other error fails the plan."""

    @abstractmethod
    async def undo(self, preparation: _P) -> None:
        """Called for every write that was tried, whether or not it took effect."""


def preparers(client: Client) -> dict[type, Preparer[Any]]:
    found = subclasses("volcano_py.runtime", Preparer, "handles")
    return {preparer.handles: preparer(client) for preparer in found}


class _Stage(Enum):
    WRITING = auto()
    WAITING = auto()
    READY = auto()
    FAILED = auto()


@dataclass(eq=False, slots=True)
class _Commit:
    plan: Plan
    deadline: float
    stage: _Stage = _Stage.WRITING
    written: int = 0
    tried: int = 0
    """How many of its preparations may have taken effect."""
    leader: "_Commit | None" = None
    """The gang's earlier plan that must bind first."""
    followers: list["_Commit"] = field(default_factory=list)
    failure: str = ""


class Commits:
    def __init__(
        self,
        lane: Lane,
        preparers: Mapping[type, Preparer[Any]],
        bind: Callable[[Plan], None],
        post: Callable[[Callable[[Cluster], None]], None],
        clock: Callable[[], float],
    ) -> None:
        self._clock = clock
        self._lane = lane
        self._preparers = preparers
        self._bind = bind
        self._post = post
        self._open: dict[int, _Commit] = {}
        """By the identity of the plan, oldest first."""
        self._leaders: dict[str, _Commit] = {}
        """By gang, the newest open plan that leads."""
        self._reviewed_at = 0.0

    def submit(self, plan: Plan) -> None:
        leader = self._leaders.get(plan.gang)
        if not (plan.preparations or plan.delayed or leader):
            self._bind(plan)
            return
        deadline = self._clock() + PATIENCE_SECONDS
        commit = self._open[id(plan)] = _Commit(plan, deadline, leader=leader)
        if plan.leads:
            self._leaders[plan.gang] = commit
        if leader:
            leader.followers.append(commit)
        if leader and leader.stage is _Stage.FAILED:
            self._fail(commit, leader.failure)
        elif plan.preparations:
            self._lane.submit(commit, partial(self._write, commit))
        else:
            self._prepared(commit)

    def review(self, cluster: Cluster) -> None:
        """Move on the plans that wait. Call between sessions."""
        now = self._clock()
        if 0 <= now - self._reviewed_at < _REVIEW_SECONDS:
            return
        self._reviewed_at = now
        ready = []
        for commit in self._open.values():
            if commit.stage is _Stage.FAILED:
                continue
            delay = _delay(cluster, commit.plan)
            if delay and delay.hopeless:
                self._fail(commit, delay.reason)
            elif commit.stage is _Stage.WAITING and not delay:
                ready.append(commit)
            elif commit.stage is not _Stage.READY and now >= commit.deadline:
                reason = delay.reason if delay else "its preparations are not written"
                self._fail(commit, f"{reason} after {PATIENCE_SECONDS} s")
        for commit in ready:
            self._ready(commit)

    def withdraw(self, plan: Plan) -> bool:
        """Drop a plan if none of it was sent. Withdraw a gang's later plans first."""
        commit = self._open.get(id(plan))
        if commit is None:
            unsent = all(self._lane.untried(bind.uid) for bind in plan.binds)
            if plan.preparations or not unsent:
                return False
            for bind in plan.binds:
                self._lane.cancel(bind.uid)
        elif commit.tried:
            return False
        else:
            commit.stage = _Stage.FAILED
            self._lane.cancel(commit)
        return True

    async def _write(self, commit: _Commit) -> None:
        """Raising an ApiError has the lane go on later from the same place."""
        preparations = commit.plan.preparations
        while commit.stage is _Stage.WRITING and commit.written < len(preparations):
            batch = preparations[commit.written : commit.written + _WRITES_AT_ONCE]
            commit.tried = commit.written + len(batch)
            if refused := await _all(self._preparers[type(p)].write(p) for p in batch):
                for error in refused:
                    if not isinstance(error, ApiError):
                        report_fault("write", f"the plan for {commit.plan.gang}", error)
                self._fail(commit, describe(refused[0]))
            commit.written = commit.tried
        if commit.stage is _Stage.WRITING:
            self._prepared(commit)

    def _prepared(self, commit: _Commit) -> None:
        if commit.plan.delayed:
            commit.stage = _Stage.WAITING
        else:
            self._ready(commit)

    def _ready(self, commit: _Commit) -> None:
        commit.stage = _Stage.READY
        free = [] if commit.leader else [commit]
        for each in free:
            self._close(each)
            self._bind(each.plan)
            for follower in each.followers:
                follower.leader = None
            free += [follower for follower in each.followers if follower.stage is _Stage.READY]

    def _fail(self, commit: _Commit, reason: str) -> None:
        log.info("undoing the plan for %s: %s", commit.plan.gang, reason)
        doomed = [commit]
        for each in doomed:
            if each.stage is not _Stage.FAILED:
                each.stage, each.failure = _Stage.FAILED, reason
                # Under the same key, so that it follows a write that is in flight.
                self._lane.submit(each, partial(self._undo, each))
                doomed += each.followers

    async def _undo(self, commit: _Commit) -> None:
        while commit.tried:
            batch = commit.plan.preparations[max(commit.tried - _WRITES_AT_ONCE, 0) : commit.tried]
            for error in await _all(self._preparers[type(p)].undo(p) for p in batch):
                log.warning("cannot undo a preparation for %s: %s", commit.plan.gang, error)
            commit.tried -= len(batch)
        metrics.SCHEDULE_ATTEMPTS.labels("error").inc(len(commit.plan.binds))
        self._post(partial(self._give_back, commit))

    def _give_back(self, commit: _Commit, cluster: Cluster) -> None:
        """It stays open until now, since sessions take its pods for placed and add to them."""
        for bind in commit.plan.binds:
            cluster.bind_failed(bind.pod, bind.uid, commit.failure, self._clock())
        self._close(commit)

    def _close(self, commit: _Commit) -> None:
        del self._open[id(commit.plan)]
        if self._leaders.get(gang := commit.plan.gang) is commit:
            del self._leaders[gang]
            leader = commit.leader
            while leader and id(leader.plan) not in self._open:
                leader = leader.leader
            if leader:
                self._leaders[gang] = leader


def _delay(cluster: Cluster, plan: Plan) -> Delay | None:
    """Much can change while a plan waits."""
    pods = []
    for bind in plan.binds:
        pod = cluster.pods.get(bind.pod)
        if not pod or pod.uid != bind.uid or pod.state is not State.BINDING:
            return Delay(f"pod {bind.pod} no longer waits", hopeless=True)
        if cluster.nodes.by_name[pod.node].description is None:
            return Delay(f"node {bind.node} is gone", hopeless=True)
        pods.append(pod)
    return max(delays(pods), key=lambda delay: delay.hopeless, default=None)


async def _all(writes: Iterable[Awaitable[None]]) -> list[Exception]:
    """Let every write end, and give the errors that a retry would not cure."""
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    errors = [outcome for outcome in outcomes if outcome is not None]
    refused = [
        error
        for error in errors
        if isinstance(error, Exception) and not (isinstance(error, ApiError) and error.transient)
    ]
    for error in errors:
        if error not in refused:
            raise error
    return refused
