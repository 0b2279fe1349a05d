"""Carries out the rules for pods whose node is down.

All that it knows is on the objects: the time on the node's taint, a condition on each pod, and an
annotation on the PodGroup. So a successor goes on where this process stopped.
"""

import logging
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from volcano_py import metrics
from volcano_py.api.base import Json, rfc3339
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE, NodeObject
from volcano_py.api.outage import MEMBER_LOST, MEMBER_LOST_AT, NODE_DOWN, NODE_LOST
from volcano_py.api.pod import POD, PodObject
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.storage import VOLUME_CLAIM
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import ACTIVE
from volcano_py.kube.client import STRATEGIC_PATCH, ApiError
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.kube.watches import Store
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.runtime.tasks.group_annotations import annotate_group
from volcano_py.scheduling.actions.allocate import AllocateArguments
from volcano_py.scheduling.recovery.lost_pods import Fate, Outage, Remedy, fate_of
from volcano_py.scheduling.recovery.survivors import Loss, is_stranded
from volcano_py.scheduling.scheduler import Scheduler

_LOOK_SECONDS = 1
_RESEND_SECONDS = 30  # For a write that was refused, or whose answer was lost.

log = logging.getLogger(__name__)


class _Sent(NamedTuple):
    fate: Fate | None
    at: float


class LostNodes(BackgroundTask):
    name = "lost nodes"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._client, self._lane = context.client, context.writer.status
        self._outages: dict[str, Outage] = {}
        self._pods: dict[str, PodObject] = {}
        """Our pods that may need a write. The cache keeps too little of a pod for the rules."""
        self._sent: dict[str, _Sent] = {}
        """By pod UID."""
        self._claims = Store(context.watches, VOLUME_CLAIM)
        context.watches.subscribe(NODE, self._observe_node)
        context.watches.subscribe(POD, self._observe_pod)

    async def run(self) -> None:
        await self.post_every(_LOOK_SECONDS, self._look)

    def _observe_node(self, change: Change[NodeObject]) -> None:
        before = self._outages.pop(change.key, None)
        first_seen = before.since if before else time.time()
        if change.object and (outage := Outage.of(change.object, first_seen)):
            self._outages[change.key] = outage

    def _observe_pod(self, change: Change[PodObject]) -> None:
        self._pods.pop(change.key, None)
        pod = change.object
        if not (pod and pod.spec.node_name):
            return
        if pod.spec.scheduler_name in self.context.scheduler_names and (
            pod.spec.node_name in self._outages
            or pod.status.node_down
            or (pod.metadata.deletion_timestamp and pod.status.ended)  # The cache drops these.
        ):
            self._pods[change.key] = pod

    def _look(self, scheduler: Scheduler) -> None:
        cluster, now = scheduler.cluster, time.time()
        arguments = scheduler.config.action_arguments["allocate"]
        assert isinstance(arguments, AllocateArguments)
        patience = arguments.node_lost_seconds if arguments.node_lost_enable else None
        metrics.NODES_DOWN.set(len(self._outages))
        if self._outages or self._pods or scheduler.survivors.losses:
            cluster.settle(now)
        self._fetch_missing(cluster)
        self._sent = {u: sent for u, sent in self._sent.items() if now < sent.at + _RESEND_SECONDS}
        kept = 0
        for key, pod in list(self._pods.items()):
            record, outage = cluster.pods.get(key), self._outages.get(pod.spec.node_name)
            gang = cluster.gangs.of(record) if record else None
            if gang and not gang.ours:
                continue
            # A pod that has ended is left for its owner to count, until someone deletes it.
            if outage and (pod.metadata.deletion_timestamp or not pod.status.ended):
                fate = fate_of(pod, outage, self._claims, patience, now)
                kept += fate.remedy in (Remedy.WRITE_OFF, Remedy.DELETE)
                if not _shows(pod, fate) and self._is_news(pod, fate, now):
                    self._lane.submit((NODE_DOWN, key), partial(self._carry_out, pod, fate, gang))
            elif pod.status.node_down:
                if self._is_news(pod, None, now):
                    self._lane.submit((NODE_DOWN, key), partial(self._clear, pod))
            elif not pod.metadata.deletion_timestamp and not outage:
                del self._pods[key]
        metrics.LOST_PODS_KEPT.set(kept)
        for gang in scheduler.survivors.losses:
            if gang.ours and not is_stranded(gang) and not self._is_losing_members(gang):
                over = {MEMBER_LOST: None, MEMBER_LOST_AT: None}
                write = partial(annotate_group, self._client, gang, over)
                self._lane.submit((MEMBER_LOST, gang.key), write)

    def _is_news(self, pod: PodObject, fate: Fate | None, now: float) -> bool:
        sent = self._sent.get(pod.metadata.uid)
        if sent and sent.fate == fate:
            return False
        self._sent[pod.metadata.uid] = _Sent(fate, now)
        return True

    def _is_losing_members(self, gang: Gang) -> bool:
        """The PodGroup is annotated first, so for a moment the gang still looks whole."""
        return any(p.state in ACTIVE and p.node in self._outages for p in gang.pods.values())

    def _fetch_missing(self, cluster: Cluster) -> None:
        """Read the pods that were last seen before their node went down."""
        for node in filter(None, map(cluster.nodes.by_name.get, self._outages)):
            for pod in node.pods.values():
                if pod.member and pod.key not in self._pods:
                    self._lane.submit((NODE_DOWN, pod.key), partial(self._fetch, pod.key))

    async def _fetch(self, key: str) -> None:
        body = await self._client.find(POD.path_of(key))
        if body and key not in self._pods:
            self._observe_pod(Change(POD, key, PodObject.model_validate(body)))

    async def _carry_out(self, pod: PodObject, fate: Fate, gang: Gang | None) -> None:
        key, uid = pod.metadata.key, pod.metadata.uid
        if not await self._is_still_there(pod):
            return
        if fate.remedy is not Remedy.WAIT and not await self._is_still_down(pod.spec.node_name):
            return
        newly_lost = fate.remedy is not Remedy.WAIT and not pod.status.lost
        if newly_lost and gang:
            await self._record_loss(gang, fate)
        conditions = [_condition(NODE_DOWN, fate.reason, fate.message)]
        deletes = fate.remedy in (Remedy.DELETE, Remedy.FORCE_DELETE)
        if deletes and not pod.status.ended:
            conditions.append(_condition("DisruptionTarget", NODE_LOST, fate.message))
        await self._patch_status(pod, {"conditions": conditions})
        if fate.remedy is Remedy.FORCE_DELETE:
            await self._force_delete(pod)
        elif deletes:
            await self._client.delete(POD.path_of(key), uid)
        log.warning("%s: %s", pod.metadata.namespace, fate.message)
        self.context.events.warning(InvolvedObject(POD, key, uid), fate.reason, fate.message)
        if gang and gang.group:
            group = InvolvedObject(POD_GROUP, gang.key, gang.group.metadata.uid)
            self.context.events.warning(group, fate.reason, fate.message)

    async def _is_still_there(self, pod: PodObject) -> bool:
        """A fetch can be overtaken by the pod's deletion, which no later event would mend."""
        key = pod.metadata.key
        body = await self._client.find(POD.path_of(key))
        there = body is not None and body["metadata"]["uid"] == pod.metadata.uid
        if not there and self._pods.get(key) is pod:
            del self._pods[key]
        return there

    async def _is_still_down(self, node: str) -> bool:
        """The watch may lag, and a deletion cannot be taken back."""
        body = await self._client.find(NODE.path_of(node))
        live = Outage.of(NodeObject.model_validate(body), first_seen=0) if body else None
        known = self._outages.get(node)
        return bool(live and known and live.since <= known.since)

    async def _force_delete(self, pod: PodObject) -> None:
        path = POD.path_of(pod.metadata.key)
        if await self._client.delete(path, pod.metadata.uid, gracePeriodSeconds=0):
            metrics.LOST_PODS_DELETED.inc()
        # A finalizer may keep it still. That of a batch/v1 Job can wait for the pod to end.
        if not pod.status.ended and await self._is_still_there(pod):
            await self._patch_status(pod, {"phase": "Failed", "reason": NODE_LOST})

    async def _clear(self, pod: PodObject) -> None:
        if await self._is_still_there(pod):
            await self._patch_status(pod, {"conditions": [{"type": NODE_DOWN, "$patch": "delete"}]})

    async def _record_loss(self, gang: Gang, fate: Fate) -> None:
        """The first loss stands until the gang is whole, so a second one buys it no time."""
        spec = gang.spec
        can_strand = spec.min_member > 1 or spec.subgroups
        if can_strand and gang.active and not Loss.of_gang(gang):
            loss = {MEMBER_LOST: fate.message, MEMBER_LOST_AT: rfc3339(time.time())}
            try:
                await annotate_group(self._client, gang, loss)
            except ApiError as error:
                if error.transient:
                    raise
                if error.status != HTTPStatus.NOT_FOUND:  # The pod must go all the same.
                    log.warning("cannot record the loss on PodGroup %s: %s", gang.key, error)

    async def _patch_status(self, pod: PodObject, status: Json) -> None:
        patch = {"metadata": {"uid": pod.metadata.uid}, "status": status}
        await self._client.patch(POD.path_of(pod.metadata.key, "status"), patch, STRATEGIC_PATCH)


def _shows(pod: PodObject, fate: Fate) -> bool:
    """Whether all that its fate calls for has been done to the pod."""
    shown, deleted = pod.status.node_down, pod.metadata.deletion_timestamp is not None
    if shown is None or (shown.reason, shown.message) != (fate.reason, fate.message):
        return False
    if fate.remedy is Remedy.FORCE_DELETE:
        return pod.metadata.deletion_grace_period_seconds == 0 and pod.status.ended
    return deleted or fate.remedy is not Remedy.DELETE


def _condition(type_: str, reason: str, message: str) -> Json:
    fields = {"type": type_, "status": "True", "reason": reason, "message": message}
    return fields | {"lastTransitionTime": rfc3339(time.time())}
