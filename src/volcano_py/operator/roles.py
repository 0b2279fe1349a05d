"""The roles of one process, and the Leases under which they run."""

import asyncio
import logging
from collections.abc import Callable

from volcano_py import metrics
from volcano_py.api.keys import AGENT_SCHEDULER_NAMES, BATCH_SCHEDULER_NAMES
from volcano_py.catalogue import subclasses
from volcano_py.controllers.base import Controller
from volcano_py.controllers.sharding.controller import Sharder
from volcano_py.kube.client import Client
from volcano_py.kube.context import Context
from volcano_py.kube.lease import Lease, may_write
from volcano_py.kube.replicas import LiveReplicas, join
from volcano_py.operator.options import Options
from volcano_py.runtime.agent import agent_loop
from volcano_py.runtime.batch import batch_loop
from volcano_py.runtime.config_file import ConfigFile
from volcano_py.runtime.loop import Loop
from volcano_py.runtime.sharding.member import ShardMember

_RACE = (
    "the agent scheduler has no shard, so it races the batch scheduler on every node that both"
    " may use: each can take the same room before it sees the other's bind, and the kubelet then"
    " rejects a pod; use --scheduler-sharding-mode=hard, or --node-selector on both"
)

log = logging.getLogger(__name__)


class Leases:
    """The Leases of this process: one for each role with an election, and one for its shard."""

    def __init__(self, options: Options, client: Client) -> None:
        self.namespace = options.lease_namespace or client.credentials.namespace
        self._options = options
        self._client = client
        self._by_role = {
            role: Lease(client, self.namespace, _lease_name(options, role), options.lease_seconds)
            for role in sorted(options.roles - {"webhook"})
            if options.leader_elect
        }
        self._all = list(self._by_role.values())
        self.used = options.leader_elect or options.sharding_mode != "none"
        self.renew: Callable[[Lease], None]
        """Starts the task that keeps a Lease. The process sets it, since it owns the tasks."""
        for role, lease in self._by_role.items():
            _show(role, lease)

    def may_write(self) -> bool:
        return may_write(self._all)

    async def lead(self, role: str) -> bool:
        """Wait for the role. False if there is no election."""
        if lease := self._by_role.get(role):
            await lease.acquire()
            self.renew(lease)
        else:
            metrics.LEADER.labels(role).set(1)
        return lease is not None

    async def join(self, role: str, *, alone: bool) -> str:
        """Become a replica with a shard, and give the shard's name."""
        scheduler, seconds = self._options.sharding_name, self._options.lease_seconds
        name, lease = await join(
            self._client, self.namespace, scheduler, role, seconds, alone=alone
        )
        self._all.append(lease)
        self.renew(lease)
        return name

    async def release(self) -> None:
        await asyncio.gather(*(lease.release() for lease in self._all))


class Roles:
    """Builds what each chosen role needs, and runs it once the process leads that role."""

    def __init__(
        self, options: Options, context: Context, config: ConfigFile, leases: Leases
    ) -> None:
        self._options = options
        self._watches = context.watches
        self._leases = leases
        self.loop = _loop(options, context, config)
        self._member = None
        if self.loop and options.sharding_mode != "none":
            self._member = ShardMember(context, self.loop, soft=options.sharding_mode == "soft")
        self._controllers = _controllers(context) if "controllers" in options.roles else []
        self._sharder = None
        if "sharding" in options.roles:
            replicas = LiveReplicas(context.client, leases.namespace, options.lease_seconds)
            self._sharder = Sharder(context, replicas, options.sharding_configmap)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self._controllers:
                tasks.create_task(self._control())
            if self._sharder:
                tasks.create_task(self._shard(self._sharder))
            if self.loop:
                tasks.create_task(self._schedule(self.loop))

    async def _lead(self, role: str) -> None:
        if await self._leases.lead(role):
            await self._watches.catch_up()
            log.info("leading the role %s", role)

    async def _schedule(self, loop: Loop) -> None:
        options, shard = self._options, ""
        role = "agent" if "agent" in options.roles else "batch"
        async with asyncio.TaskGroup() as tasks:
            standing_by = tasks.create_task(loop.stand_by())
            await self._lead(role)
            if self._member:
                # Only in hard mode do batch replicas have queues of their own.
                shares = role == "agent" or self._member.divides_queues
                shard = await self._leases.join(role, alone=options.leader_elect or not shares)
                if not shares:  # One that shares catches up as it gains nodes or queues.
                    await self._watches.catch_up()
            standing_by.cancel()
        async with asyncio.TaskGroup() as tasks:
            if self._member:
                tasks.create_task(self._member.run(shard))
            await loop.run()

    async def _control(self) -> None:
        await self._lead("controllers")
        async with asyncio.TaskGroup() as tasks:
            for controller in self._controllers:
                tasks.create_task(controller.run())

    async def _shard(self, sharder: Sharder) -> None:
        await self._lead("sharding")
        await sharder.run()


def _loop(options: Options, context: Context, config: ConfigFile) -> Loop | None:
    if "agent" in options.roles:
        if options.sharding_mode == "none" and not options.node_selector:
            log.warning(_RACE)
        loop = agent_loop(context, config, options.agent_namespaces)
    elif "batch" in options.roles:
        loop = batch_loop(context, config)
    else:
        return None
    if options.node_selector:
        loop.scheduler.set_node_selector(options.node_selector)
    return loop


def _controllers(context: Context) -> list[Controller]:
    return [each(context) for each in subclasses("volcano_py.controllers", Controller, "name")]


def _lease_name(options: Options, role: str) -> str:
    """Instances that each have a name and nodes of their own must each have a leader."""
    names, usual = options.scheduler_names, {*BATCH_SCHEDULER_NAMES, *AGENT_SCHEDULER_NAMES}
    own = options.node_selector and role in ("batch", "agent") and usual.isdisjoint(names)
    return f"volcano-py-{role}-{min(names)}" if own else f"volcano-py-{role}"


def _show(role: str, lease: Lease) -> None:
    metrics.LEADER.labels(role).set_function(lambda: lease.held)
