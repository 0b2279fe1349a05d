"""Runs the hooks that judge one pod at a time, and tells their plugins where pods are."""

from collections.abc import Sequence
from typing import Any

from volcano_py.cluster.arrays import Scores
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import ON_NODE, Pod
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.framework.hooks import PlacementEvents, Verdicts


class PlacementLog:
    """Passes placements on only when a plugin is about to be asked.

    By then the pod's gang has its queue, which it may lack while the first list is being read.
    """

    def __init__(self, cluster: Cluster, listeners: Sequence[PlacementEvents]) -> None:
        self._cluster = cluster
        self._listeners = listeners
        self._told: dict[Pod, tuple[Gang, Queue]] = {}
        self._untold = {p: None for p in cluster.pods.values() if p.member and p.state in ON_NODE}
        cluster.gangs.followers[PlacementLog] = self._follow

    def placed(self, pod: Pod) -> None:
        if pod.member:
            self._untold[pod] = None

    def unplaced(self, pod: Pod) -> None:
        self._untold.pop(pod, None)
        if told := self._told.pop(pod, None):
            for listener in self._listeners:
                listener.on_unplace(told[0], pod)

    def flush(self) -> None:
        untold, self._untold = self._untold, {}
        for pod in untold:
            if gang := self._cluster.gangs.of(pod):
                self._told[pod] = gang, gang.queue
                for listener in self._listeners:
                    listener.on_place(gang, pod)

    def _follow(self, gang: Gang) -> None:
        """Pods whose gang has moved to another queue are told of anew."""
        told = next(filter(None, map(self._told.get, gang.pods.values())), None)
        if told and told[1] is not gang.queue:
            for pod in [pod for pod in gang.pods.values() if pod in self._told]:
                self.unplaced(pod)
                self.placed(pod)


class PodRule:
    """One plugin's `filter_pod` or `score_pod`, asked only about the pods that it has a view on."""

    def __init__(self, plugin: Any, log: PlacementLog | None, *, has_traits: bool) -> None:
        self.has_traits = has_traits
        self._plugin = plugin
        self._log = log

    def applies_to(self, pod: Pod) -> bool:
        if not self.has_traits:
            return True
        traits = next(
            (value for name, value in pod.shape.traits if name == self._plugin.name), None
        )
        return traits is not None and getattr(traits, "per_pod", True)

    def filter_by_neighbours(self, pod: Pod) -> Verdicts:
        return self._plugin.filter_pod(pod) if self._prepared_for(pod) else ()

    def score_by_neighbours(self, pod: Pod, scores: Scores) -> Scores | None:
        return self._plugin.score_pod(pod, scores) if self._prepared_for(pod) else None

    def _prepared_for(self, pod: Pod) -> bool:
        if (applies := self.applies_to(pod)) and self._log:
            self._log.flush()
        return applies
