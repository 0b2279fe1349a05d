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
_FEW_ROWS = 128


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


class _Room(NamedTuple):
    """What is idle on some nodes. Each array has a column for each of them."""

    amounts: Scores
    """CPU, memory and whole GPUs."""
    parts: Scores
    """The idle part of each GPU that pods can share. Most clusters have none."""
    models: Rows
    """A position in `_Mix.models`, or the next one for any other model."""

    @property
    def gpus(self) -> Scores:
        gpus: Scores = (
            self.amounts[2] + self.parts.sum(axis=0) if len(self.parts) else self.amounts[2]
        )
        return gpus

    def distinct(self) -> tuple["_Room", Rows]:
        """Many nodes are alike. Give each kind once, and the kind of each node."""
        table = np.ascontiguousarray(np.vstack(self).T)
        as_bytes = table.view(f"V{table[0].nbytes}").ravel()
        _, first, kinds = np.unique(as_bytes, return_index=True, return_inverse=True)
        return _Room(self.amounts[:, first], self.parts[:, first], self.models[first]), kinds


class _Mix:
    """The common sizes of pods, and how much GPU a node strands for them."""

    def __init__(self, counts: Mapping[_Size, float]) -> None:
        self.models = tuple(sorted({model for size in counts for model in size.models}))
        self._accepts = np.array(
            [[not s.models or model in s.models for model in (*self.models, None)] for s in counts]
        )
        cpu, memory, gpus, parts = np.array([size[:4] for size in counts]).T
        self._counts, self._gpus = np.array(list(counts.values())), gpus * parts
        self._needs = np.array([cpu, memory, gpus])[:, :, None]
        self._parts, self._part_of = np.unique(parts - _SLACK, return_inverse=True)
        self._gpus_fed = (self._gpus / np.maximum([cpu, memory], _SLACK**2))[:, :, None]
        """By a unit of CPU, and by one of memory."""
        self._fragment_weights = self._counts / self._counts.sum()
        self._starved_weights = self._counts * self._gpus / (self._counts @ self._gpus)

    def weigh_by_scarcity(self, cluster: _Room) -> None:
        usable = self._usable(cluster).sum(axis=1)
        self._fragment_weights *= (cluster.gpus.sum() + self._gpus) / (usable + self._gpus)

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

    def stranded(self, room: _Room, starved_weight: float) -> Scores:
        idle = room.gpus
        # One unit more of each, so that a size that asks for none is never short of it.
        fed = np.minimum.reduce((room.amounts[:2, None] + 1) * self._gpus_fed)
        fragmented = self._fragment_weights @ (idle - self._usable(room))
        starved = self._starved_weights @ np.maximum(idle - fed, 0)
        total: Scores = fragmented + starved_weight * starved
        return total

    def _usable(self, room: _Room) -> Scores:
        """Size by node: the GPU that pods of the size could use there."""
        enough, usable = room.amounts[:, None] >= self._needs, room.amounts[2]
        if len(room.parts):
            large = room.parts >= self._parts[:, None, None]
            enough[2] = (usable + large.sum(axis=1))[self._part_of] >= self._needs[2]
            usable = (usable + (room.parts * large).sum(axis=1))[self._part_of]
        fits = np.logical_and.reduce(enough)
        if self.models:
            fits &= self._accepts[:, room.models]
        where_it_fits: Scores = fits * usable
        return where_it_fits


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
            self._mix = mix = _Mix(self._seen)
            idle = self._idle.after(None, everywhere := np.arange(len(nodes)))
            mix.weigh_by_scarcity(self._room(mix, everywhere, nodes.free, idle))
            self.scores_changed()

    def goes_by_amounts(self) -> bool:
        """Equal nodes score alike, unless GPUs are devices or some pods insist on a model."""
        return not (self.cluster.devices.reach.inventory.by_id or (self._mix and self._mix.models))

    def score_room(self, shape: Shape, rows: Rows, before: Counts, after: Counts) -> Scores:
        if (mix := self._mix) is None:
            return np.zeros(len(rows))
        # Each node twice, without the pod and with it, so that one pass serves both.
        parts = self._idle.after(None, rows), self._idle.after(shape.devices, rows)
        free = np.concatenate((before, after), axis=1)
        room = self._room(mix, np.concatenate((rows, rows)), free, np.concatenate(parts))
        if len(rows) > _FEW_ROWS:
            room, kinds = room.distinct()
            stranded = mix.stranded(room, self.arguments.starved)[kinds]
        else:
            stranded = mix.stranded(room, self.arguments.starved)
        gain = stranded[: len(rows)] - stranded[len(rows) :]
        # Bounded as other scores are, since the weight of a scarce size is not.
        points: Scores = 100 * self.arguments.weight * gain / (1 + np.abs(gain))
        return points

    def _room(self, mix: _Mix, rows: Rows, free: Counts, parts: Scores) -> _Room:
        nodes, idle = self.cluster.nodes, np.maximum(free, 0.0)
        whole = np.add.reduce(idle * nodes.derived(self.name, self._whole_gpus).take(rows, axis=1))
        amounts = np.array((idle[nodes.resources[CPU]], idle[nodes.resources[MEMORY]], whole))
        return _Room(amounts, parts.T, mix.models_of(nodes, self.cluster.models.label).take(rows))

    def _whole_gpus(self) -> Mask:
        """Resource by node: whether it counts GPUs that are not also among the shared ones."""
        nodes = self.cluster.nodes
        counts = np.zeros(nodes.free.shape, bool)
        for name in filter(is_accelerator, nodes.resources):
            counts[nodes.resources[name]] = [counts_gpus(node, name) for node in nodes.described]
        return counts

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
