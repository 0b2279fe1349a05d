"""Prefers the node where a pod strands the least GPU for the pods that usually come.

The measure follows Weng et al., "Beware of Fragmentation" (USENIX ATC 2023): for each common
size of pod, the idle GPU that it could not use, weighted by how common the size is.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from volcano_py.api.quantity import CPU, MEMORY, accelerators, is_accelerator
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.devices import gpus
from volcano_py.cluster.nodes import Counts, Rows, Scores
from volcano_py.cluster.pod import DEMANDING, Pod
from volcano_py.cluster.shape import Shape
from volcano_py.scheduling.hooks import Arguments, Number, Plugin

_MAX_SIZES = 64
_POINTS_PER_GPU = 100
_SLACK = 1e-6


class FragmentationArguments(Arguments):
    weight: Number = Field(10, alias="fragmentation.weight")


class _Size(NamedTuple):
    cpu: int
    memory: int
    gpus: int
    part: float
    """Of each GPU."""


class Fragmentation(Plugin[FragmentationArguments]):
    name = "fragmentation"
    arguments_model = FragmentationArguments

    def __init__(
        self, cluster: Cluster, arguments: FragmentationArguments, flags: Mapping[str, bool]
    ) -> None:
        super().__init__(cluster, arguments, flags)
        self._seen: dict[_Size, float] = {}
        self._count_at = 0
        self._mix: Scores = np.zeros((0, 5))
        """A row for each common size: its fields, then its frequency."""

    def inherit(self, previous: Self) -> None:
        self._seen = previous._seen

    def open_session(self, now: float) -> None:
        """Count the pods again once a good part of them may have changed."""
        cluster = self.cluster
        if cluster.changes < self._count_at:
            return
        self._count_at = cluster.changes + len(cluster.pods) // 4 + 1
        live = (pod for pod in cluster.pods.values() if pod.state in DEMANDING)
        seen = Counter(filter(None, map(self._size, live)))
        weights = {size: self._seen.get(size, 0) / 2 + seen[size] for size in {*self._seen, *seen}}
        common = sorted(weights, key=lambda size: (-weights[size], size))[:_MAX_SIZES]
        self._seen = {size: weights[size] for size in common}
        total = sum(self._seen.values()) or 1
        mix = np.array([(*size, round(weights[size] / total, 3)) for size in sorted(common)])
        if common and not np.array_equal(mix, self._mix):
            self._mix = mix
            cluster.nodes.revision += 1

    def score_room(self, shape: Shape, rows: Rows, before: Counts, after: Counts) -> Scores:
        idle_before, idle_after = gpus.idle_parts(self.cluster.devices.sites, rows, shape.devices)
        gain = self._stranded(before, idle_before) - self._stranded(after, idle_after)
        return _POINTS_PER_GPU * self.arguments.weight * gain

    def _stranded(self, free: Counts, idle: Scores) -> Scores:
        """By node. `free` is resource by node, and `idle` is node by claimable GPU."""
        columns = self.cluster.nodes.resources
        whole = free[[i for name, i in columns.items() if is_accelerator(name)]].clip(0).sum(axis=0)
        cpu, memory, count, part, frequency = self._mix.T[:, :, None]
        large = idle >= part[:, :, None] - _SLACK
        fits = (free[columns[CPU]] >= cpu) & (free[columns[MEMORY]] >= memory)
        fits &= large.sum(axis=2) + whole >= count
        usable = np.where(fits, (idle * large).sum(axis=2) + whole, 0)
        stranded: Scores = (frequency * (idle.sum(axis=1) + whole - usable)).sum(axis=0)
        return stranded

    def _size(self, pod: Pod) -> _Size | None:
        request, parts = pod.shape.request, gpus.asked_parts(self.cluster.devices, pod)
        count = accelerators(request) + len(parts)
        part = round(max(parts, default=1.0), 6)
        return _Size(request.get(CPU, 0), request.get(MEMORY, 0), count, part) if count else None
