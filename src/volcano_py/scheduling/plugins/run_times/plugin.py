"""The plugin `learned-run-times`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from pydantic import Field

from volcano_py.api import keys
from volcano_py.api.run_time_history import MAX_SAMPLES, MAX_SECONDS
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import State
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.progress import seconds, serves_for_ever
from volcano_py.scheduling.plugins.run_times.history import JobKind, RunTimes, job_kind

# Each revision has a waiting gang tried again and its status written, and a backlog has thousands.
_WORTH_REVISING = 8


class RunTimesArguments(Arguments):
    min_runs: int = Field(
        2,
        ge=1,
        le=MAX_SAMPLES,
        alias="learned-run-times.minRuns",
        description="How many runs of a kind must have ended before it gets an estimate.",
    )


@dataclass(slots=True)
class _Watched:
    kind: JobKind
    started: float | None = None
    interrupted: bool = False


@dataclass(slots=True)
class _Backlog:
    """The waiting gangs of one kind. They share an estimate, so that is checked only once."""

    estimate: float
    gangs: dict[Gang, None] = field(default_factory=dict)


class LearnedRunTimes(Plugin[RunTimesArguments]):
    """Estimates run times from ended work of the same owner, name pattern and size."""

    name = "learned-run-times"
    arguments_model = RunTimesArguments

    def __init__(
        self, cluster: Cluster, arguments: RunTimesArguments, flags: Mapping[str, bool]
    ) -> None:
        super().__init__(cluster, arguments, flags)
        self.history = RunTimes()
        self._watched: dict[Gang, _Watched] = {}
        self._backlogs: dict[str, dict[JobKind, _Backlog]] = {}
        """By family, and then by kind."""
        self._changed = dict.fromkeys(cluster.gangs)
        cluster.gangs.followers[LearnedRunTimes] = self._note

    def inherit(self, previous: Self) -> None:
        self.history = previous.history
        self._watched, self._backlogs = previous._watched, previous._backlogs
        self._changed |= previous._changed

    def restore(self, stored: Mapping[str, Sequence[int]]) -> None:
        self.history.restore(stored)
        for family in self._backlogs:
            self._revise(family)
        for gang, watched in self._watched.items():
            if watched.started is not None and gang.learned_run_time == math.inf:
                self._set_estimate(gang, self._estimate(watched.kind))

    def open_session(self, now: float) -> None:
        changed, self._changed = self._changed, {}
        # In order of name, so that what is learned does not depend on the order of events.
        for gang in sorted(changed, key=lambda gang: gang.key):
            with self.cluster.faults.catching(gang):
                self._review(gang, now)

    def _note(self, gang: Gang) -> None:
        watched = self._watched.get(gang)
        if watched and gang.counts[State.TERMINATING] and not gang.succeeded:
            watched.interrupted = True  # Evicted or cancelled, so its full length is unknown.
        if watched or gang.pods or gang.definition:
            self._changed[gang] = None
        else:  # A standby opens no session, so keep no gang that has gone.
            self._changed.pop(gang, None)

    def _review(self, gang: Gang, now: float) -> None:
        watched = self._watched.get(gang)
        if watched and watched.started is not None:
            if gang.active:
                return
            if not watched.interrupted:
                self._learn(watched.kind, now - watched.started)
        waits = gang.pending or (gang.group and not gang.pods and gang.phase != "Completed")
        if not (gang.active or waits) or any(map(serves_for_ever, gang.pods.values())):
            self._forget(gang)
        elif gang.active:
            self._watch_running(gang, watched.kind if watched else job_kind(gang), now)
        else:
            self._watch_waiting(gang, job_kind(gang))

    def _watch_running(self, gang: Gang, kind: JobKind, now: float) -> None:
        self._forget(gang)
        starts = (pod.started for pod in gang.pods.values() if pod.started and not pod.evicted)
        self._watched[gang] = _Watched(kind, min(starts, default=now))
        if gang.learned_run_time == math.inf:
            self._set_estimate(gang, self._estimate(kind))

    def _watch_waiting(self, gang: Gang, kind: JobKind) -> None:
        if self._watched.get(gang) != _Watched(kind):
            self._forget(gang)
        self._watched[gang] = _Watched(kind)
        backlogs = self._backlogs.setdefault(kind.family, {})
        if kind not in backlogs:
            backlogs[kind] = _Backlog(self._estimate(kind))
        backlogs[kind].gangs[gang] = None
        self._set_estimate(gang, backlogs[kind].estimate)

    def _forget(self, gang: Gang) -> None:
        watched = self._watched.pop(gang, None)
        if watched and watched.started is None:
            kind, backlogs = watched.kind, self._backlogs[watched.kind.family]
            del backlogs[kind].gangs[gang]
            if not backlogs[kind].gangs:
                del backlogs[kind]
            if not backlogs:
                del self._backlogs[kind.family]

    def _learn(self, kind: JobKind, length: float) -> None:
        self.history.add(kind, min(max(math.ceil(length), 1), MAX_SECONDS))
        self._revise(kind.family)

    def _revise(self, family: str) -> None:
        for kind, backlog in self._backlogs.get(family, {}).items():
            old, new = backlog.estimate, self._estimate(kind)
            if not old / _WORTH_REVISING <= new <= old * _WORTH_REVISING:
                backlog.estimate = new
                for gang in backlog.gangs:
                    self._set_estimate(gang, new)

    def _estimate(self, kind: JobKind) -> float:
        return self.history.estimate(kind, self.arguments.min_runs)

    def _set_estimate(self, gang: Gang, estimate: float) -> None:
        if seconds(gang.spec.annotations.get(keys.RUNNING_ESTIMATE)) < math.inf:
            estimate = math.inf  # It states its own.
        gangs = self.cluster.gangs
        if estimate != gang.learned_run_time and gangs.by_key.get(gang.key) is gang:
            gang.learned_run_time = estimate
            gangs.touch(gang.key)
