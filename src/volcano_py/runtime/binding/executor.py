"""Carries out plans: binds and evictions."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from volcano_py import metrics
from volcano_py.api import vgpu
from volcano_py.api.base import Json, split_key
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cluster.cache import Cluster
from volcano_py.kube.client import STRATEGIC_PATCH, ApiError
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.runtime.binding.commits import Commits, preparers
from volcano_py.runtime.binding.eviction_conditions import eviction_conditions
from volcano_py.runtime.binding.vgpu_lines import VgpuLines
from volcano_py.scheduling.plan import Bind, Evict, Plan

_ATTEMPTS = 3

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Attempts:
    left: int = _ATTEMPTS


class Executor:
    """Reports only failures to the cache, through `post`. The watch reports success."""

    def __init__(self, context: Context, post: Callable[[Callable[[Cluster], None]], None]) -> None:
        self._client = context.client
        self._writer = context.writer
        self._events = context.events
        self._post = post
        self._scheduled = metrics.SCHEDULE_ATTEMPTS.labels("scheduled")
        self.commits = Commits(
            self._writer.binds, preparers(self._client), self._bind_all, post, time.time
        )
        self._vgpu_lines = VgpuLines(partial(self._submit, ahead=True), self._give_back)
        context.watches.subscribe(POD, self._vgpu_lines.observe)

    def execute(self, plan: Plan) -> None:
        if plan.binds:
            self.commits.submit(plan)
        for seat in plan.nominations:
            self._writer.status.cancel(("nomination", seat.uid))
            patch = {"metadata": {"uid": seat.uid}, "status": {"nominatedNodeName": seat.node}}
            write = partial(self._client.patch, POD.path_of(seat.pod, "status"), patch)
            self._writer.binds.submit(("nomination", seat.uid), write)
        for eviction in plan.evictions:
            self._writer.binds.submit(("evict", eviction.uid), partial(self._evict, eviction))

    def _bind_all(self, plan: Plan) -> None:
        for bind in plan.annotated_binds():
            self._writer.status.cancel(("condition", bind.uid))
            if vgpu.TO_ALLOCATE in dict(bind.annotations):
                self._vgpu_lines.submit(bind)
            else:
                self._submit(bind, ahead=bool(plan.preparations))

    def _submit(self, bind: Bind, *, ahead: bool) -> None:
        self._writer.binds.submit(bind.uid, partial(self._bind, bind, _Attempts()), ahead=ahead)

    async def _bind(self, bind: Bind, attempts: _Attempts) -> None:
        """Raising an ApiError has the lane try again later, with the room still taken."""
        metadata: Json = {"name": split_key(bind.pod)[1], "uid": bind.uid}
        if bind.annotations:
            metadata["annotations"] = dict(bind.annotations)
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": metadata,
            "target": {"kind": "Node", "name": bind.node},
        }
        try:
            await self._client.request("POST", POD.path_of(bind.pod, "binding"), binding)
        except ApiError as error:
            attempts.left -= 1
            # With no answer the bind may yet land, so its room is kept until there is one.
            if error.transient and (attempts.left > 0 or error.status in (0, 504)):
                raise
            if await self._node_of(bind) != bind.node:
                self._failed(bind, error)
                return
        self._scheduled.inc()
        message = f"Successfully assigned {bind.pod} to {bind.node}"
        self._events.normal(InvolvedObject(POD, bind.pod, bind.uid), "Scheduled", message)

    async def _node_of(self, bind: Bind) -> str | None:
        """An earlier attempt may have worked although its answer was lost."""
        try:
            pod = await self._client.find(POD.path_of(bind.pod))
        except ApiError as error:
            if error.transient:
                raise
            return None
        return pod["spec"].get("nodeName") if pod and pod["metadata"]["uid"] == bind.uid else None

    def _failed(self, bind: Bind, error: ApiError) -> None:
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            log.warning("cannot bind %s to %s: %s", bind.pod, bind.node, error)
        self._vgpu_lines.forget(bind)
        self._give_back(bind, str(error))

    def _give_back(self, bind: Bind, reason: str) -> None:
        metrics.SCHEDULE_ATTEMPTS.labels("error").inc()
        self._post(lambda cluster: cluster.bind_failed(bind.pod, bind.uid, reason, time.time()))

    async def _evict(self, eviction: Evict) -> None:
        conditions = eviction_conditions(eviction, time.time())
        patch = {"metadata": {"uid": eviction.uid}, "status": {"conditions": conditions}}
        try:
            await self._client.patch(POD.path_of(eviction.pod, "status"), patch, STRATEGIC_PATCH)
            await self._client.delete(POD.path_of(eviction.pod), eviction.uid)
        except ApiError as error:
            if error.transient:
                raise
            if error.status != HTTPStatus.NOT_FOUND:
                log.warning("cannot evict %s: %s", eviction.pod, error)
                self._post(lambda cluster: cluster.eviction_failed(eviction.pod, eviction.uid))
            return
        log.info("evicted %s: %s", eviction.pod, eviction.message)
        self._events.warning(
            InvolvedObject(POD, eviction.pod, eviction.uid), "Evict", eviction.message
        )
        if eviction.group:
            self._events.normal(
                InvolvedObject(POD_GROUP, *eviction.group), "Evict", eviction.action
            )
