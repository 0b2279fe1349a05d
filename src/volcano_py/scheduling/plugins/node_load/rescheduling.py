from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import Field

from volcano_py.api.duration import parse_duration
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Scores
from volcano_py.cluster.pods.pod import Pod
from volcano_py.scheduling.eviction.rounds import Period, Rounds
from volcano_py.scheduling.framework.hooks import Arguments
from volcano_py.scheduling.plugins.node_load.source import FRESH_SECONDS, LoadAware, Percent


class _Limits(Arguments):
    cpu: Percent = 100
    memory: Percent = 100
    pods: Percent = 100  # Read so that Volcano's configs load.


class _Parameters(Arguments):
    low: _Limits = Field(_Limits(), alias="thresholds")
    high: _Limits = Field(_Limits(), alias="targetThresholds")


class _Strategy(Arguments):
    name: Literal["lowNodeUtilization"]
    params: _Parameters = Field(default_factory=_Parameters)


class ReschedulingArguments(Arguments):
    interval: Period = "5m"
    window: Period = Field("5m", alias="metricsPeriod")
    strategies: list[_Strategy] = Field(
        [_Strategy(name="lowNodeUtilization")], min_length=1, max_length=1
    )


class Rescheduling(LoadAware[ReschedulingArguments]):
    """Has `shuffle` relieve overloaded nodes, and remembers enough to keep pods from wandering."""

    name = "rescheduling"
    arguments_model = ReschedulingArguments

    def __init__(
        self, cluster: Cluster, arguments: ReschedulingArguments, flags: Mapping[str, bool]
    ) -> None:
        super().__init__(cluster, arguments, flags)
        self.rounds = Rounds(arguments.interval)
        self._first_moved: dict[str, float] = {}
        """By gang."""
        self._disturbed: dict[str, float] = {}
        """By node, when a pod last moved to or from it."""

    def inherit(self, previous: "LoadAware[ReschedulingArguments]") -> None:
        super().inherit(previous)
        if isinstance(previous, Rescheduling):
            self.rounds.last = previous.rounds.last
            self._first_moved, self._disturbed = previous._first_moved, previous._disturbed

    @property
    def window(self) -> float:
        return parse_duration(self.arguments.window)

    @property
    def limits(self) -> tuple[Scores, Scores]:
        """Below what a node is underused and above what overloaded, each as a column."""
        given = self.arguments.strategies[0].params
        low, high = (np.array([[x.cpu], [x.memory]]) / 100 for x in (given.low, given.high))
        return low, high

    def settled_loads(self, now: float) -> Scores:
        """Leaves out the nodes whose average still shows the time before a move."""
        gangs, lag = self.cluster.gangs.by_key, self.window + FRESH_SECONDS
        self._disturbed = {node: t for node, t in self._disturbed.items() if now < t + lag}
        self._first_moved = {
            key: time for key, time in self._first_moved.items() if key in gangs or now < time + lag
        }
        return self.by_row({n: s for n, s in self.samples.items() if n not in self._disturbed})

    def came_by_a_move(self, gang: Gang, pod: Pod) -> bool:
        """The pod that causes the load takes it along, and would be moved for ever."""
        return pod.created >= self._first_moved.get(gang.key, np.inf)

    def note_moves(self, gang: Gang, moves: Mapping[Pod, str], now: float) -> None:
        self._first_moved.setdefault(gang.key, now // 1)  # Creation times are whole seconds.
        for pod, node in moves.items():
            self._disturbed[pod.node] = self._disturbed[node] = now
