"""The pods that a snapshot brings. Each runs as long as its estimate says, or else for ever."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD, PodObject, PodStatus
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.pods.pod import ON_NODE, State
from volcano_py.scheduling.framework.progress import run_time
from volcano_py.simulation.clock import GRACE_SECONDS, Clock, Stay, terminating
from volcano_py.simulation.submissions import running_since


class Residents:
    def __init__(
        self, objects: Iterable[Change[Any]], cluster: Cluster, clock: Clock, accelerator: str
    ) -> None:
        self._cluster = cluster
        self._clock = clock
        self._accelerator = accelerator
        self._pods: dict[str, PodObject] = {
            change.key: change.object for change in objects if change.kind is POD and change.object
        }
        self._past: list[Stay] = []
        self._present: dict[str, Stay] = {}
        # No kubelet will report them ready, so pods that were starting are taken to have started.
        for record in [record for record in cluster.pods.values() if record.stall]:
            status = running_since(record.started or clock.now)
            self._put(self._pods[record.key].model_copy(update={"status": status}))
        for key in [key for key, pod in cluster.pods.items() if pod.state in ON_NODE]:
            self._arrive(key)

    @property
    def stays(self) -> list[Stay]:
        """They go on past the end of this replay, since another config's may take longer."""
        return [*self._past, *self._present.values()]

    def bind(self, key: str, node: str) -> None:
        pod = self._pods[key]
        spec = pod.spec.model_copy(update={"node_name": node})
        self._put(pod.model_copy(update={"spec": spec, "status": running_since(self._clock.now)}))
        self._arrive(key)

    def evict(self, key: str) -> None:
        pod = self._pods[key]
        self._put(leaving := terminating(pod, self._clock.now))
        successor = None
        if pod.metadata.controller:
            metadata = pod.metadata.model_copy(update={"uid": f"{key}-{self._clock.now}"})
            successor = PodObject(
                metadata=metadata, spec=pod.spec.model_copy(update={"node_name": ""})
            )
        self._clock.at(self._clock.now + GRACE_SECONDS, partial(self._leave, leaving, successor))

    def _arrive(self, key: str) -> None:
        record, pod, clock = self._cluster.pods[key], self._pods[key], self._clock
        gpus = record.shape.request.get(self._accelerator, 0)
        leaves, successor = math.inf, None
        if record.state is State.TERMINATING:
            leaves = max(record.leaves_by, clock.now)
        elif gang := self._cluster.gangs.of(record):
            ends = (record.started or clock.now) + run_time(gang, record)
            if ends > clock.now:
                leaves = ends
                successor = pod.model_copy(update={"status": PodStatus(phase="Succeeded")})
        self._present[key] = Stay(record.node, clock.elapsed, leaves - clock.start, gpus)
        if leaves < math.inf:
            clock.at(leaves, partial(self._leave, pod, successor))

    def _leave(self, pod: PodObject, successor: PodObject | None) -> None:
        key = pod.metadata.key
        if self._pods.get(key) is pod:  # Or it was evicted before its time.
            self._past.append(self._present.pop(key)._replace(end=self._clock.elapsed))
            del self._pods[key]
            self._cluster.apply(Change(POD, key, None))
            if successor:
                self._put(successor)

    def _put(self, pod: PodObject) -> None:
        self._pods[pod.metadata.key] = pod
        self._cluster.apply(Change(POD, pod.metadata.key, pod))
