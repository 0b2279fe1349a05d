"""The plugin `usage`."""

from types import MappingProxyType

import numpy as np
from pydantic import Field

from volcano_py.api.quantity import CPU, MEMORY, Quantity
from volcano_py.cluster.arrays import Mask, Scores
from volcano_py.cluster.pods.shape import Shape
from volcano_py.scheduling.framework.arguments import Arguments, Number, Percent, ignored
from volcano_py.scheduling.framework.hooks import Load, Verdicts
from volcano_py.scheduling.plugins.node_load.source import LoadAware, Samples

_ONLY_REQUESTS = "a new pod's load is estimated from request_ratio alone"


class _Thresholds(Arguments):
    cpu: Percent = Field(80, description="A node above this percentage takes no pods.")
    mem: Percent = Field(80, description="Likewise.")


class _Estimator(Arguments):
    request_ratio: Number = Field(
        0.7,
        le=1,
        description="The part of what was requested since the last sample that counts as load.",
    )
    burst_ratio: Number = ignored(0, None, _ONLY_REQUESTS)
    risk_threshold: Number = ignored(0.6, None, _ONLY_REQUESTS)
    risk_factor: Number = ignored(1.2, None, _ONLY_REQUESTS)
    be_cpu: Quantity = ignored("250m", None, _ONLY_REQUESTS)
    be_mem: Quantity = ignored("200Mi", None, _ONLY_REQUESTS)


class UsageArguments(Arguments):
    weight: Number = Field(5, alias="usage.weight", description="The weight of the whole score.")
    cpu: Number = Field(1, alias="cpu.weight", description="The weight of CPU.")
    memory: Number = Field(1, alias="memory.weight", description="The weight of memory.")
    thresholds: _Thresholds = _Thresholds()
    estimator: _Estimator = _Estimator()


class UsagePlugin(LoadAware[UsageArguments]):
    """Keeps pods off nodes whose measured load is high, and prefers those where it is low.

    The load that counts is the sample plus a part of what has been requested since. That is a sum,
    so the sample's part of the score can be cached, and the rest patched like any score of load.
    """

    name = "usage"
    arguments_model = UsageArguments

    _requested: Samples = MappingProxyType({})
    """The fractions that were requested when the samples came."""
    _tables: tuple[int, Scores, Scores] | None = None

    def take(self, samples: Samples, now: float) -> None:
        nodes, before, had_samples = self.cluster.nodes, self._hot(), bool(self.samples)
        super().take(samples, now)
        if not (samples or had_samples):
            return
        columns = [nodes.resources[CPU], nodes.resources[MEMORY]]
        requested = (1 - nodes.free[columns] * nodes.per_unit[columns]).T.tolist()
        self._requested = {n.name: (c, m) for n, (c, m) in zip(nodes.rows, requested, strict=True)}
        if before != self._hot():
            self.answers_changed()
        else:
            self.scores_changed()

    def inherit(self, previous: "LoadAware[UsageArguments]") -> None:
        super().inherit(previous)
        if isinstance(previous, UsagePlugin):
            self._requested = previous._requested

    def filter_nodes(self, shape: Shape) -> Verdicts:
        if self.samples:
            (cpu, memory), limits = self._columns()[0], self.arguments.thresholds
            yield "over the CPU usage threshold", ~(cpu > limits.cpu / 100)
            yield "over the memory usage threshold", ~(memory > limits.mem / 100)

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores | None:
        if not self.samples:
            return None
        loads, requested = self._columns()
        # A node with no sample counts as fully loaded, and so scores nothing.
        idle = 1 - np.nan_to_num(loads, nan=1)
        return self._weigh(
            *(idle + self.arguments.estimator.request_ratio * np.nan_to_num(requested))
        )

    def score_load(self, shape: Shape, load: Load) -> Scores | None:
        if not self.samples:
            return None
        return -self.arguments.estimator.request_ratio * self._weigh(load[CPU], load[MEMORY])

    def _weigh(self, cpu: Scores, memory: Scores) -> Scores:
        given = self.arguments
        scale = 100 * given.weight / (given.cpu + given.memory or 1)
        return scale * (given.cpu * cpu + given.memory * memory)

    def _columns(self) -> tuple[Scores, Scores]:
        revision = self.cluster.nodes.revision + self.cluster.nodes.score_revision
        if self._tables is None or self._tables[0] != revision:
            self._tables = revision, self.by_row(self.samples), self.by_row(self._requested)
        return self._tables[1:]

    def _hot(self) -> set[str]:
        limits = self.arguments.thresholds
        return {
            name
            for name, (cpu, memory) in self.samples.items()
            if cpu > limits.cpu / 100 or memory > limits.mem / 100
        }
