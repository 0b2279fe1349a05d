"""The plugin `rescheduling`."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import Field

from volcano_py.api.duration import parse_duration
from volcano_py.cluster.arrays import Scores
from volcano_py.cluster.cache import Cluster
from volcano_py.scheduling.framework.arguments import Arguments, Percent, Period, ignored
from volcano_py.scheduling.framework.metrics_source import FRESH_SECONDS
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.plugins.defrag.plugin import Defrag
from volcano_py.scheduling.plugins.node_load.rebalancing import MoveHistory, Rebalancing
from volcano_py.scheduling.plugins.node_load.source import LoadAware
from volcano_py.scheduling.plugins.rounds import Rounds
from volcano_py.scheduling.session import Session


class _Limits(Arguments):
    cpu: Percent = Field(100, description="Percent.")
    memory: Percent = Field(100, description="Percent.")
    pods: Percent = ignored(100, None, "only CPU and memory are measured")


class _Parameters(Arguments):
    low: _Limits = Field(_Limits(), alias="thresholds")
    high: _Limits = Field(_Limits(), alias="targetThresholds")


class _Strategy(Arguments):
    name: Literal["lowNodeUtilization"]
    params: _Parameters = Field(default_factory=_Parameters)


class ReschedulingArguments(Arguments):
    interval: Period = Field("5m", description="The time between rounds of moves.")
    window: Period = Field(
        "5m", alias="metricsPeriod", description="The window over which load is averaged."
    )
    strategies: list[_Strategy] = Field(
        [_Strategy(name="lowNodeUtilization")], min_length=1, max_length=1
    )


class Rescheduling(LoadAware[ReschedulingArguments]):
    """Has `shuffle` relieve overloaded nodes."""

    name = "rescheduling"
    arguments_model = ReschedulingArguments
    needs_action = "shuffle"

    def __init__(
        self, cluster: Cluster, arguments: ReschedulingArguments, flags: Mapping[str, bool]
    ) -> None:
        super().__init__(cluster, arguments, flags)
        self.rounds = Rounds(arguments.interval)
        self._history = MoveHistory()

    def inherit(self, previous: "LoadAware[ReschedulingArguments]") -> None:
        super().inherit(previous)
        if isinstance(previous, Rescheduling):
            self.rounds.last = previous.rounds.last
            self._history = previous._history

    @property
    def window(self) -> float:
        return parse_duration(self.arguments.window)

    @property
    def limits(self) -> tuple[Scores, Scores]:
        """Below what a node is underused and above what overloaded, each as a column."""
        given = self.arguments.strategies[0].params
        low, high = (np.array([[x.cpu], [x.memory]]) / 100 for x in (given.low, given.high))
        return low, high

    def move(self, session: Session) -> Steps[None]:
        if not (self.rounds.due(session.now) and self.samples):
            return
        self._history.forget_before(session.now - self.window - FRESH_SECONDS, self.cluster)
        # The average of a node that a pod has moved to or from still shows the time before that.
        settled = {n: s for n, s in self.samples.items() if n not in self._history.disturbed}
        defrags = session.policy.having(Defrag, "enabledVictim")
        spare_idle = any(defrag.arguments.empty_nodes for defrag in defrags)
        loads = self.by_row(settled)
        yield from Rebalancing(session, self._history, loads, self.limits, spare_idle).relieve()
