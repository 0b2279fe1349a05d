"""The plugin `learned-run-times`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import Field

from volcano_py.api.run_time_history import MAX_SAMPLES, MAX_SECONDS
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import State
from volcano_py.scheduling.framework.arguments import Arguments, Number
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.progress import serves_for_ever
from volcano_py.scheduling.plugins.run_times.history import RunTimes, job_kind

# Each revision has a waiting gang tried again and its status written, and a backlog has thousands.
_WORTH_REVISING = 4


class RunTimesArguments(Arguments):
    quantile: Number = Field(
        0.9,
        le=1,
        alias="learned-run-times.quantile",
        description="The share of a kind's recent runs that its estimate covers.",
    )
    min_runs: int = Field(
        2,
        ge=1,
        le=MAX_SAMPLES,
        alias="learned-run-times.minRuns",
        description="How many runs of a kind must have ended before it gets an estimate.",
    )


@dataclass(slots=True)
class _Watched:
    kind: str
    started: float | None = None
    interrupted: bool = False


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
        self._waiting: dict[str, dict[Gang, None]] = {}
        """By kind, the gangs whose estimate follows what is learned."""
        self._changed = dict.fromkeys(cluster.gangs)
        cluster.gangs.followers[LearnedRunTimes] = self._note

    def inherit(self, previous: Self) -> None:
        self.history = previous.history
        self._watched, self._waiting = previous._watched, previous._waiting
        self._changed |= previous._changed

    def restore(self, stored: Mapping[str, Sequence[int]]) -> None:
        self.history.restore(stored)
        for gang, watched in self._watched.items():
            self._estimate(gang, watched.kind)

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
        self._forget(gang)
        waits = gang.pending or (gang.group and not gang.pods and gang.phase != "Completed")
        if not (gang.active or waits) or any(map(serves_for_ever, gang.pods.values())):
            return
        kind = watched.kind if watched and gang.active else job_kind(gang)
        if gang.active:
            starts = (pod.started for pod in gang.pods.values() if pod.started and not pod.evicted)
            self._watched[gang] = _Watched(kind, min(starts, default=now))
        else:
            self._watched[gang] = _Watched(kind)
            self._waiting.setdefault(kind, {})[gang] = None
        self._estimate(gang, kind)

    def _forget(self, gang: Gang) -> None:
        if (watched := self._watched.pop(gang, None)) and watched.kind in self._waiting:
            self._waiting[watched.kind].pop(gang, None)
            if not self._waiting[watched.kind]:
                del self._waiting[watched.kind]

    def _learn(self, kind: str, seconds: float) -> None:
        self.history.add(kind, min(max(math.ceil(seconds), 1), MAX_SECONDS))
        for gang in self._waiting.get(kind, ()):
            self._estimate(gang, kind)

    def _estimate(self, gang: Gang, kind: str) -> None:
        samples, estimate = sorted(self.history.by_kind.get(kind, ())), math.inf
        if len(samples) >= self.arguments.min_runs:
            estimate = samples[max(math.ceil(self.arguments.quantile * len(samples)) - 1, 0)]
        old = gang.learned_run_time
        close = old / _WORTH_REVISING <= estimate <= old * _WORTH_REVISING
        if not close and gang in self.cluster.gangs:
            gang.learned_run_time = estimate
            self.cluster.gangs.touch(gang.key)
