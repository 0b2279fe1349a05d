"""Admits the pods that are bound to each node, and writes what becomes of them."""

import asyncio
import logging
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from volcano_py.api.base import Json, rfc3339
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.quantity import PODS, Resources, add_to, format_amount, parse_resources
from volcano_py.api.requests import counted_by_kubelet
from volcano_py.kube.client import STRATEGIC_PATCH, Client
from volcano_py.kube.credentials import Credentials
from volcano_py.kube.informer import Informer
from volcano_py.kube.watches import WATCH_TIMEOUT_SECONDS, Store, Watches
from volcano_py.kube.writer import Lane
from volcano_py.sandbox.kubelet.health import KUBELET_NODE, KubeletNode, next_patch
from volcano_py.sandbox.kubelet.lifecycle import KUBELET_POD, KubeletPod, Lifecycle
from volcano_py.sandbox.kubelet.script import Pace

log = logging.getLogger(__name__)


@dataclass
class _Resident:
    pod: KubeletPod
    lifecycle: Lifecycle | None = None
    """Set once the pod is admitted."""
    crowded_by: Resources | None = None
    """What its node's other pods held when it arrived, if that left no room."""
    written: Json | None = None
    timer: asyncio.TimerHandle | None = None


class _PodInformer(Informer[KubeletPod]):
    """Says when it is listing: a list tells of new pods before those that made room for them."""

    listing = False
    after_list: Callable[[], None]

    async def _list(self) -> None:
        self.listing = True
        await super()._list()
        self.listing = False
        self.after_list()


class Kubelets:
    """Judges pods in the order of their watch events, so that no overfilling goes unseen."""

    def __init__(self, client: Client, watches: Watches, writes: Lane, pace: Pace) -> None:
        self._pace = pace
        self._client = client
        self._writes = writes
        self._residents: dict[str, _Resident] = {}
        self._by_node: defaultdict[str, dict[str, _Resident]] = defaultdict(dict)
        self._nodes = Store(watches, KUBELET_NODE, self._on_node)
        self._informer = _PodInformer(KUBELET_POD, client, WATCH_TIMEOUT_SECONDS)
        self._informer.after_list = self._admit_everywhere
        watches.informers[KUBELET_POD] = self._informer
        watches.subscribe(KUBELET_POD, self._on_pod)

    def _on_node(self, old: KubeletNode | None, new: KubeletNode | None) -> None:
        if new is None:
            return
        name = new.metadata.name
        if new.dead or new.reported_dead:
            self._writes.submit((NODE.name, name), partial(self._report_health, name))
        if old is None or old.dead != new.dead:
            self._admit(name)
            for key in self._by_node[name]:
                self._wake(key)

    async def _report_health(self, name: str) -> None:
        node = self._nodes.get(name)
        if node and (step := next_patch(node, time.time())):
            subresource, patch = step
            # The node's next watch event brings the next step, or another try after a conflict.
            patch["metadata"] = {"resourceVersion": node.metadata.resource_version}
            await self._client.patch(NODE.path_of(name, subresource), patch, STRATEGIC_PATCH)

    def _on_pod(self, change: Change[KubeletPod]) -> None:
        key, pod = change.key, change.object
        known = self._residents.get(key)
        if known and (pod is None or pod.metadata.uid != known.pod.metadata.uid):
            del self._residents[key], self._by_node[known.pod.spec.node_name][key]
            if known.timer:
                known.timer.cancel()
        if pod and pod.spec.node_name:
            resident = self._residents.setdefault(key, _Resident(pod))
            resident.pod = pod
            self._by_node[pod.spec.node_name][key] = resident
            self._admit(pod.spec.node_name)
            self._wake(key)

    def _admit_everywhere(self) -> None:
        for name in self._by_node:
            self._admit(name)

    def _admit(self, node_name: str) -> None:
        node = self._nodes.get(node_name)
        if node is None or node.dead or self._informer.listing:
            return
        active = [r for r in self._by_node[node_name].values() if not r.pod.status.ended]
        arrivals = [r for r in active if not r.lifecycle and r.crowded_by is None]
        # Pods that started before this process did keep their place.
        for arrival in sorted(arrivals, key=lambda r: not r.pod.status.start_time):
            held: Resources = {}
            for resident in active:
                if resident.lifecycle:
                    add_to(held, _needs(resident.pod))
            if not arrival.pod.status.start_time and _rejection(arrival.pod, held, node):
                arrival.crowded_by = held
            else:
                arrival.lifecycle = Lifecycle(arrival.pod, time.time(), self._pace)
            self._wake(arrival.pod.metadata.key)

    def _wake(self, key: str) -> None:
        self._writes.submit(key, partial(self._sync, key))

    async def _sync(self, key: str) -> None:
        resident = self._residents.get(key)
        if resident is None:
            return
        pod = resident.pod
        node = self._nodes.get(pod.spec.node_name)
        if node and node.dead:
            await self._mark_not_ready(resident)
        elif pod.metadata.deletion_timestamp and (pod.status.ended or node is None):
            await self._client.delete(POD.path_of(key), pod.metadata.uid, gracePeriodSeconds=0)
        elif pod.status.ended:
            return
        elif resident.lifecycle:
            status, next_change = resident.lifecycle.advance(pod, time.time())
            if resident.timer:
                resident.timer.cancel()
            if next_change < math.inf:
                delay = min(max(next_change - time.time(), 0.01), 3600)
                resident.timer = asyncio.get_running_loop().call_later(delay, self._wake, key)
            await self._write(resident, status)
        elif resident.crowded_by is not None and not resident.written:
            await self._reject(resident, resident.crowded_by)

    async def _mark_not_ready(self, resident: _Resident) -> None:
        """Kubernetes changes nothing else about a dead node's pod, so it still looks Running."""
        ready = resident.pod.status.condition("Ready")
        if ready and ready.status == "True":
            since = rfc3339(time.time())
            condition = {"type": "Ready", "status": "False", "lastTransitionTime": since}
            await self._write(resident, {"conditions": [condition]})

    async def _reject(self, resident: _Resident, held: Resources) -> None:
        pod = resident.pod
        # The node may have grown, and our watch of nodes may lag behind that of pods.
        node = KubeletNode.model_validate(await self._client.get(NODE.path_of(pod.spec.node_name)))
        if status := _rejection(pod, held, node):
            log.warning(
                "rejected %s: %s: %s", pod.metadata.key, status["reason"], status["message"]
            )
            await self._write(resident, status | {"startTime": rfc3339(time.time())})
        else:
            resident.lifecycle = Lifecycle(pod, time.time(), self._pace)
            self._wake(pod.metadata.key)

    async def _write(self, resident: _Resident, status: Json) -> None:
        if status != resident.written:
            metadata = resident.pod.metadata
            # After a conflict, the newer pod's watch event brings the next attempt.
            patch = {"metadata": {"resourceVersion": metadata.resource_version}, "status": status}
            await self._client.patch(POD.path_of(metadata.key, "status"), patch, STRATEGIC_PATCH)
            resident.written = status


def _needs(pod: KubeletPod) -> Resources:
    return {PODS: 1} | counted_by_kubelet(pod.spec, pod.status)


def _rejection(pod: KubeletPod, held: Resources, node: KubeletNode) -> Json | None:
    allocatable = parse_resources(node.status.allocatable)
    for resource, needed in _needs(pod).items():
        used, capacity = held.get(resource, 0), allocatable.get(resource, 0)
        if used + needed > capacity:
            show = partial(format_amount, resource)
            return {
                "phase": "Failed",
                "reason": f"OutOf{resource}",
                "message": f"The pod needs {show(needed)} {resource}, and {show(used)} of "
                f"{show(capacity)} on {node.metadata.name} are in use",
            }
    return None


async def run_kubelets(kubeconfig: str, pace: Pace) -> None:
    async with Client(Credentials(kubeconfig)) as client, asyncio.TaskGroup() as tasks:
        watches, writes = Watches(client), Lane("kubelet", workers=16)
        Kubelets(client, watches, writes, pace)
        tasks.create_task(watches.run())
        tasks.create_task(writes.run())
        await watches.synced()
        log.info("ready as process %d", os.getpid())
