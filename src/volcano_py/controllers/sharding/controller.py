"""Keeps a NodeShard for each living replica, and writes which nodes it should have."""

import asyncio
import logging
import math
import time
from collections.abc import Collection, Mapping

from volcano_py.api.duration import parse_duration
from volcano_py.api.nodeshard import NODE_SHARD, NodeShard, scheduler_of
from volcano_py.api.queue import QUEUE, ROOT_QUEUE, QueueObject
from volcano_py.controllers.sharding.config_source import ConfigSource
from volcano_py.controllers.sharding.division import Shard, ShardNodes, divide
from volcano_py.controllers.sharding.hysteresis import Hysteresis
from volcano_py.controllers.sharding.node_usage import NodeUsage
from volcano_py.controllers.sharding.ranking import ShardableNode
from volcano_py.controllers.sharding.settings import ShardingConfig
from volcano_py.kube.client import ApiError
from volcano_py.kube.context import Context
from volcano_py.kube.replicas import LiveReplicas

_SECONDS = 0.5
_RELOAD_SECONDS = 2
_JUMP = 0.5

log = logging.getLogger(__name__)


class Sharder:
    """It polls the few Leases and NodeShards, since freeing a node must rest on no stale watch."""

    def __init__(self, context: Context, replicas: LiveReplicas, config_map: str) -> None:
        self._client = context.client
        self._replicas = replicas
        self._source = ConfigSource(context, config_map)
        self._usage = NodeUsage(context.watches)
        self._hysteresis = Hysteresis()
        self._ranked: Mapping[str, ShardableNode] = {}
        self._ranked_at = -math.inf

    async def run(self) -> None:
        reloaded, failure = -math.inf, ""
        while True:
            try:
                if time.monotonic() - reloaded >= _RELOAD_SECONDS:
                    if await self._source.reload():
                        self._ranked_at = -math.inf
                    reloaded = time.monotonic()
                if config := self._source.config:
                    await self._reconcile(config)
                failure = ""
            except ApiError as error:
                if str(error) != failure:
                    log.warning("sharding failed and will be retried: %s", failure := str(error))
            await asyncio.sleep(_SECONDS)

    async def _reconcile(self, config: ShardingConfig) -> None:
        # Before the Leases: a replica that takes one later changes its shard before it uses it.
        listed = map(NodeShard.model_validate, await self._client.items(NODE_SHARD))
        stored = {shard.metadata.name: shard for shard in listed}
        alive, ended = await self._replicas.check(set(stored))
        config = config.for_schedulers(set(map(scheduler_of, alive)))
        known = {entry.name for entry in config.scheduler_configs}
        barred = dict.fromkeys(await self._surplus(alive, stored), "root has a capability")
        barred |= {
            n: "the config has no entry for it" for n in alive if scheduler_of(n) not in known
        }
        active = alive - barred.keys()
        new = active - stored.keys()
        shards = [_seen(shard, alive=name in active) for name, shard in stored.items()]
        now, nodes = time.monotonic(), self._usage.current()
        shards = self._hysteresis.damped([*shards, *(Shard(name, new=True) for name in new)], now)
        allotments = divide(
            config.scheduler_configs,
            nodes,
            shards,
            self._hysteresis.settling(now),
            rerank=self._rerank(config, nodes, now),
        )
        self._hysteresis.note(shards, allotments, now)
        for name in sorted(ended):
            if name not in stored or await self._delete(stored[name], "its Lease has ended"):
                await self._replicas.delete_lease(name)
        for shard in shards:
            if shard.name in barred:
                await self._retire(shard, stored[shard.name], barred[shard.name])
        # Those that gain go last, so that a node is seldom in two specs.
        living = (shard for shard in shards if shard.alive)
        for shard in sorted(living, key=lambda s: not allotments[s.name].desired <= s.desired):
            if shard.new or allotments[shard.name] != (shard.desired, shard.kept):
                await self._write(shard, allotments[shard.name])

    async def _surplus(self, alive: Collection[str], stored: Collection[str]) -> set[str]:
        """The batch replicas that must stay out, since several cannot keep to a capability on root.

        Of each scheduler, the first that has a shard stays, so a newcomer interrupts nothing.
        """
        batch = [name for name in alive if self._replicas.roles[name] == "batch"]
        first: dict[str, str] = {}
        for name in sorted(batch, key=lambda name: (name not in stored, name)):
            first.setdefault(scheduler_of(name), name)
        further = set(batch).difference(first.values())
        root = await self._client.find(QUEUE.path_of(ROOT_QUEUE)) if further else None
        return further if root and QueueObject.model_validate(root).spec.limits() else set()

    async def _retire(self, shard: Shard, stored: NodeShard, why: str) -> None:
        """Its replica lives, so the NodeShard stays until the binds in flight have an outcome."""
        if shard.desired:
            await self._write(shard, ShardNodes(frozenset(), frozenset()))
        elif not stored.status.nodes_in_use:
            await self._delete(stored, why)

    def _rerank(
        self, config: ShardingConfig, nodes: Mapping[str, ShardableNode], now: float
    ) -> bool:
        def jumped(node: ShardableNode) -> bool:
            old = self._ranked.get(node.name)
            return not old or max(abs(node.cpu - old.cpu), abs(node.memory - old.memory)) > _JUMP

        due = now - self._ranked_at >= parse_duration(config.shard_sync_period)
        if due or (config.enable_node_event_trigger and any(map(jumped, nodes.values()))):
            self._ranked, self._ranked_at = nodes, now
        return self._ranked is nodes

    async def _write(self, shard: Shard, allotment: ShardNodes) -> None:
        spec = {"nodesDesired": sorted(allotment.desired), "nodesKept": sorted(allotment.kept)}
        if shard.new:
            await self._client.create(NODE_SHARD, {"metadata": {"name": shard.name}, "spec": spec})
        else:
            await self._client.patch(NODE_SHARD.path_of(shard.name), {"spec": spec})
        gained, lost = allotment.desired - shard.desired, shard.desired - allotment.desired
        log.info("the shard %s gains %d nodes and loses %d", shard.name, len(gained), len(lost))

    async def _delete(self, shard: NodeShard, why: str) -> bool:
        name, unchanged = shard.metadata.name, {"resourceVersion": shard.metadata.resource_version}
        if deleted := await self._client.delete(NODE_SHARD.path_of(name), preconditions=unchanged):
            log.info("deleted the shard %s: %s", name, why)
        return deleted


def _seen(shard: NodeShard, *, alive: bool) -> Shard:
    return Shard(
        shard.metadata.name,
        frozenset(shard.spec.nodes_desired),
        frozenset(shard.spec.nodes_kept),
        frozenset(shard.status.nodes_wanted),
        shard.status.waiting_since or "",
        alive=alive,
    )
