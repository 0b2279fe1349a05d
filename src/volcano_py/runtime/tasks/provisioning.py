"""Keeps a ProvisioningRequest for each order of the plugin `autoscaling`, and for nothing else.

The requests are listed, not watched: only a scheduler with that plugin may read them, and a reload
can add it. Their names follow from the gangs, so a write that is repeated does no harm.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from functools import partial
from http import HTTPStatus
from typing import Any, TypeAlias, TypeVar

from volcano_py.api.base import Json, Object
from volcano_py.api.kinds import Kind
from volcano_py.api.pod import POD
from volcano_py.api.provisioning import (
    PROVISIONING_REQUEST,
    REQUESTED_BY,
    ProvisioningRequest,
)
from volcano_py.api.unwatched import POD_TEMPLATE
from volcano_py.cluster.faults import identity_of
from volcano_py.kube.client import ApiError, ignoring
from volcano_py.kube.context import Context
from volcano_py.kube.faults import report_fault
from volcano_py.kube.involved import InvolvedObject
from volcano_py.kube.writer import Write
from volcano_py.runtime.tasks.base import BackgroundTask, Callback
from volcano_py.scheduling.plugins.autoscaling import requests
from volcano_py.scheduling.plugins.autoscaling.orders import Order
from volcano_py.scheduling.plugins.autoscaling.plugin import Autoscaling
from volcano_py.scheduling.scheduler import Scheduler

_O = TypeVar("_O", bound=Object)
_Requests: TypeAlias = dict[str, ProvisioningRequest]
_Listed: TypeAlias = tuple[_Requests | None, dict[str, Object]]
"""Our requests, or None if they are not served, and our templates."""

_CREATIONS_PER_LOOK = 20
_LOOK_SECONDS = 1
_IDLE_LIST_SECONDS = 10
_RESEND_SECONDS = 30

log = logging.getLogger(__name__)


class Provisioning(BackgroundTask):
    name = "provisioning requests"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._maker = context.scheduler_names[0]
        self._list_at = 0.0
        self._refused_at: dict[str, float] = {}
        """By the key of a request that could not be created."""

    async def prepare(self, scheduler: Scheduler) -> None:
        if (plugin := _plugin(scheduler)) and (listed := await self._list()):
            plugin.observe(listed[0])

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if await self.ask(self._is_due) and (listed := await self._list()):
                for write in await self.ask(partial(self._writes, *listed)):
                    await self._send(write)

    def _is_due(self, scheduler: Scheduler) -> bool:
        plugin = _plugin(scheduler)
        return bool(plugin and (time.monotonic() >= self._list_at or plugin.requested()))

    async def _list(self) -> _Listed | None:
        """None if that failed."""
        self._list_at = time.monotonic() + _IDLE_LIST_SECONDS
        try:
            return await self._ours(PROVISIONING_REQUEST), await self._ours(POD_TEMPLATE)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None, {}
            log.warning("cannot list ProvisioningRequests and their templates: %s", error)
        except ValueError as error:
            report_fault("read", "the ProvisioningRequests", error)
        return None

    async def _ours(self, kind: Kind[_O]) -> dict[str, _O]:
        items = await self.context.client.items(kind, labelSelector=f"{REQUESTED_BY}={self._maker}")
        return {each.metadata.key: each for each in map(kind.model.model_validate, items)}

    def _writes(
        self, made: _Requests | None, templates: dict[str, Object], scheduler: Scheduler
    ) -> list[Write]:
        if (plugin := _plugin(scheduler)) is None:
            return []
        plugin.observe(made)
        if made is None or not plugin.resumed:
            return []
        if made or templates:
            self._list_at = 0
        orders, now = plugin.requested(), time.monotonic()
        self._refused_at = {
            k: at for k, at in self._refused_at.items() if now < at + _RESEND_SECONDS
        }
        listed: list[tuple[Kind[Any], Iterable[Object]]] = [
            (PROVISIONING_REQUEST, made.values()),
            (POD_TEMPLATE, templates.values()),
        ]
        deletions: list[Write] = [
            partial(self.context.client.delete, kind.path_of(each.metadata.key), each.metadata.uid)
            for kind, objects in listed
            for each in requests.stale(scheduler.cluster, objects, orders)
        ]
        new = [o for o in orders if o.key not in made and o.key not in self._refused_at]
        create = partial(self._create, plugin.arguments.class_name)
        return deletions + [partial(create, order) for order in new[:_CREATIONS_PER_LOOK]]

    async def _send(self, write: Write) -> None:
        """The next look makes up for a write that fails."""
        try:
            await write()
        except ApiError as error:
            log.warning("cannot write a ProvisioningRequest or its template: %s", error)
        except Exception as error:
            report_fault("write", "a ProvisioningRequest", error)

    async def _create(self, class_name: str, order: Order) -> None:
        """The templates go first, since the autoscaler fails a request that lacks one."""
        client, events = self.context.client, self.context.events
        subject = InvolvedObject(*identity_of(order.gang))
        try:
            for name, pod_set in zip(requests.template_names(order), order.pod_sets, strict=True):
                pod = await client.get(POD.path_of(pod_set.sample.key))
                template = requests.build_template(order, name, pod, self._maker)
                await self._create_once(POD_TEMPLATE, template)
            request = requests.build_request(order, class_name, self._maker)
            await self._create_once(PROVISIONING_REQUEST, request)
        except ApiError as error:
            if error.transient:
                raise
            self._refused_at[order.key] = time.monotonic()
            events.warning(subject, "FailedProvisioning", f"cannot ask for new nodes: {error}")
        else:
            message = f"asked for new nodes with the ProvisioningRequest {order.name}"
            events.normal(subject, "Provisioning", message)

    async def _create_once(self, kind: Kind[Any], body: Json) -> None:
        with ignoring(HTTPStatus.CONFLICT):
            await self.context.client.create(kind, body)


def _plugin(scheduler: Scheduler) -> Autoscaling | None:
    return next(iter(scheduler.policy.having(Autoscaling)), None)
