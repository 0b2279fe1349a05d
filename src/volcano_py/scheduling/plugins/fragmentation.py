"""Prefers the node where a pod strands the least GPU for the pods that usually come.

For each common size of pod, two amounts of a node's idle GPU count as stranded:

- fragmented: what the next such pod could not use. This is the measure of Weng et al., "Beware of
  Fragmentation" (USENIX ATC 2023), but a size weighs more the less room the cluster has for it.
- starved: what would still be idle when such pods have used up the node's CPU or memory. This
  grows long before the first does, while there is still a choice of nodes.

A size includes the models that its pods accept. A node of another model is of no use to it, so pods
that accept any model go there first, and leave the scarce models to those that need them.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from volcano_py.api import vgpu
from volcano_py.api.quantity import CPU, MEMORY, accelerators, is_accelerator
from volcano_py.cluster.arrays import Counts, Mask, Rows, Scores
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.pods.pod import DEMANDING, Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.supplies.devices.gpus import IdleParts, asked_parts, counts_gpus
from volcano_py.scheduling.framework.arguments import Arguments, Number
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.plugins.kubernetes.node_rules import selected

_MAX_SIZES = 64
_SLACK = 1e-6
_FEW_ROWS = 16


class FragmentationArguments(Arguments):
    weight: Number = Field(
        10, alias="fragmentation.weight", description="The score lies within 100 points times this."
    )
    starved: Number = Field(
        1,
        alias="fragmentation.starved",
        description="How much GPUs that lack CPU or memory count, against 1 for fragments.",
    )


class _Size(NamedTuple):
    cpu: int
    memory: int
    gpus: int
    part: float
    """Of each GPU."""
    models: tuple[str, ...] = ()
    """Those that it accepts. Empty for all."""


class _Mix:
    """The common sizes. A `room` has a row per node: CPU, memory, whole GPUs, each shared GPU.

    `models` gives each of those nodes' position in `self.models`, or the next one for other models.
    """

    def __init__(
        self, counts: Mapping[_Size, float], cluster_room: Scores, nodes: Nodes, label: str
    ) -> None:
        self.models = tuple(sorted({model for size in counts for model in size.models}))
        self._accepts = np.array(
            [[not s.models or model in s.models for s in counts] for model in (*self.models, None)]
        )
        sizes = np.array([(*size[:4], count) for size, count in counts.items()]).reshape(-1, 5)
        self._cpu, self._memory, self._gpus, parts, count = sizes.T
        self._parts, self._part_of = np.unique(parts - _SLACK, return_inverse=True)
        amount = self._gpus * parts
        self._per_cpu, self._per_memory = amount / np.maximum([self._cpu, self._memory], _SLACK**2)
        usable = self._usable(cluster_room, self.models_of(nodes, label)).sum(axis=0)
        scarcity = (cluster_room[:, 2:].sum() + amount) / (usable + amount)
        self._fragment_weights = count / count.sum() * scarcity
        self._starved_weights = count * amount / (count @ amount)

    def models_of(self, nodes: Nodes, label: str) -> Rows:
        def compute() -> Rows:
            known: dict[str | None, int] = {model: i for i, model in enumerate(self.models)}
            domains = nodes.domains(label)
            positions = np.array([known.get(m, len(known)) for m in (*domains.values, None)])
            by_row: Rows = positions[domains.codes]
            return by_row

        if not self.models:
            return nodes.derived(("no models",), lambda: np.zeros(len(nodes), np.intp))
        return nodes.derived(("models", label, self.models), compute)

    def stranded(self, room: Scores, models: Rows, starved_weight: float) -> Scores:
        idle = room[:, 2:].sum(axis=1, keepdims=True)
        # One unit more of each, so that a size that asks for none is never short of it.
        fed = np.minimum((room[:, :1] + 1) * self._per_cpu, (room[:, 1:2] + 1) * self._per_memory)
        fragmented = (idle - self._usable(room, models)) @ self._fragment_weights
        starved = np.maximum(idle - fed, 0) @ self._starved_weights
        total: Scores = fragmented + starved_weight * starved
        return total

    def _usable(self, room: Scores, models: Rows) -> Scores:
        """Node by size."""
        whole, shared = room[:, 2:3], room[:, 3:].T[:, :, None]
        large = shared >= self._parts
        gpus = (whole + large.sum(axis=0))[:, self._part_of]
        fits = (room[:, :1] >= self._cpu) & (room[:, 1:2] >= self._memory) & (gpus >= self._gpus)
        if self.models:
            fits &= self._accepts[models]
        usable: Scores = fits * (whole + (shared * large).sum(axis=0))[:, self._part_of]
        return usable


class Fragmentation(Plugin[FragmentationArguments]):
    """Prefers the node where a pod strands the least GPU."""

    name = "fragmentation"
    arguments_model = FragmentationArguments

    def __init__(
        self, cluster: Cluster, arguments: FragmentationArguments, flags: Mapping[str, bool]
    ) -> None:
        super().__init__(cluster, arguments, flags)
        self._idle = IdleParts(cluster.devices.reach)
        self._seen: dict[_Size, float] = {}
        self._count_at = 0
        self._mix: _Mix | None = None

    def inherit(self, previous: Self) -> None:
        self._seen, self._mix, self._count_at = previous._seen, previous._mix, previous._count_at

    def open_session(self, now: float) -> None:
        """Count the pods again once a good part of them may have changed."""
        cluster, nodes = self.cluster, self.cluster.nodes
        if cluster.changes < self._count_at:
            return
        self._count_at = cluster.changes + len(cluster.pods) // 4 + 1
        live = [pod for pod in cluster.pods.values() if pod.state in DEMANDING]
        seen = Counter(filter(None, [self._size(pod.shape, pod) for pod in live if pod.needs]))
        for shape, count in Counter([pod.shape for pod in live if not pod.needs]).items():
            if size := self._size(shape, None):
                seen[size] += count
        if seen:  # Else the sizes last seen are the best guess, and must not fade to nothing.
            old = self._seen
            weights = {size: old.get(size, 0) / 2 + seen[size] for size in {*old, *seen}}
            common = sorted(weights, key=lambda size: (-weights[size] * size.gpus, size))
            self._seen = {size: weights[size] for size in common[:_MAX_SIZES]}
        if self._seen:
            idle = self._idle.after(None, everywhere := np.arange(len(nodes)))
            self._mix = _Mix(
                self._seen, self._room(everywhere, nodes.free, idle), nodes, cluster.models.label
            )
            self.scores_changed()

    def score_room(self, shape: Shape, rows: Rows, before: Counts, after: Counts) -> Scores:
        if self._mix is None:
            return np.zeros(len(rows))
        shared = [self._idle.after(None, rows), self._idle.after(shape.devices, rows)]
        free = np.concatenate([before, after], axis=1)
        room = self._room(np.concatenate([rows, rows]), free, np.concatenate(shared))
        stranded, has_idle = np.zeros(len(room)), room[:, 2:].any(axis=1)
        models = self._mix.models_of(self.cluster.nodes, self.cluster.models.label)[rows]
        kinds, copies = _distinct(np.column_stack([room, np.tile(models, 2)])[has_idle])
        room, models = kinds[:, :-1], kinds[:, -1].astype(np.intp)
        stranded[has_idle] = self._mix.stranded(room, models, self.arguments.starved)[copies]
        gain = stranded[: len(rows)] - stranded[len(rows) :]
        # Bounded as other scores are, since the weight of a scarce size is not.
        points: Scores = 100 * self.arguments.weight * gain / (1 + np.abs(gain))
        return points

    def _room(self, rows: Rows, free: Counts, shared: Scores) -> Scores:
        columns = self.cluster.nodes.resources
        free = np.maximum(free, 0)
        room = np.zeros((len(shared), 3 + shared.shape[1]))
        room[:, 0], room[:, 1], room[:, 3:] = free[columns[CPU]], free[columns[MEMORY]], shared
        for name in filter(is_accelerator, columns):
            room[:, 2] += free[columns[name]] * self._counts_gpus(name)[rows]
        return room

    def _counts_gpus(self, resource: str) -> Mask:
        """Not on the nodes where it stands for devices, which are among the shared GPUs."""
        nodes = self.cluster.nodes
        own = (counts_gpus(node, resource) for node in nodes.described)
        return nodes.derived((self.name, resource), lambda: np.fromiter(own, bool))

    def _size(self, shape: Shape, claiming: Pod | None) -> _Size | None:
        request, cluster, parts = shape.request, self.cluster, []
        if claiming:
            parts = asked_parts(cluster.devices, claiming) + cluster.vgpus.parts(claiming)
        count = accelerators(request) - request.get(vgpu.NUMBER, 0) + len(parts)
        part = max(round(max(parts, default=1.0), 6), 2 * _SLACK)
        if not count:
            return None
        return _Size(request.get(CPU, 0), request.get(MEMORY, 0), count, part, self._models(shape))

    def _models(self, shape: Shape) -> tuple[str, ...]:
        """The models that the pod's selector and affinity accept, if they name the label."""
        nodes, label = self.cluster.nodes, self.cluster.models.label
        selectors = (shape.node_selector, *(term.labels for term in shape.required_nodes or ()))
        if not any(each.key == label for selector in selectors for each in selector):
            return ()
        domains = nodes.domains(label)
        offered = domains.totals(selected(nodes, shape))
        return tuple(sorted(model for model, code in domains.values.items() if offered[code]))


def _distinct(room: Scores) -> tuple[Scores, Rows]:
    """Many nodes are alike, and a row can be asked twice. Give each once, and which each is."""
    if len(room) <= _FEW_ROWS:
        return room, np.arange(len(room))
    as_bytes = np.ascontiguousarray(room).view(f"V{room[0].nbytes}").ravel()
    _, first, copies = np.unique(as_bytes, return_index=True, return_inverse=True)
    return room[first], copies
