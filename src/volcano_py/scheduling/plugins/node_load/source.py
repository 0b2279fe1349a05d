"""What the plugins that read the nodes' measured load have in common."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import TypeAlias

import numpy as np

from volcano_py.cluster.arrays import Scores
from volcano_py.scheduling.framework.base import A, Plugin
from volcano_py.scheduling.framework.metrics_source import FRESH_SECONDS

Samples: TypeAlias = Mapping[str, tuple[float, float]]
"""By node, the fractions of its CPU and memory that are in use."""


class LoadAware(Plugin[A]):
    """Is given samples between sessions, and forgets them when no new ones come."""

    needs_metrics = measures = True
    samples: Samples = MappingProxyType({})
    _fresh_until = math.inf

    @property
    def window(self) -> float:
        """The seconds over which its samples are averaged."""
        return 600

    def take(self, samples: Samples, now: float) -> None:
        self.samples, self._fresh_until = samples, now + FRESH_SECONDS

    def inherit(self, previous: "LoadAware[A]") -> None:
        if previous.window == self.window:
            self.samples, self._fresh_until = previous.samples, previous._fresh_until

    def open_session(self, now: float) -> None:
        if self.samples and now > self._fresh_until:
            self.take({}, now)

    def by_row(self, samples: Samples) -> Scores:
        """CPU and memory by node, and NaN where a node has no sample."""
        pairs = [samples.get(node.name, (math.nan, math.nan)) for node in self.cluster.nodes.rows]
        return np.array(pairs, np.float64).reshape(-1, 2).T
