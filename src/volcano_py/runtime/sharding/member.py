"""Keeps a scheduler inside its NodeShard, and says there what it uses and what it lacks."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterable, Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

from volcano_py.api.base import rfc3339
from volcano_py.api.nodeshard import NODE_SHARD, NodeShard, NodeShardStatus, scheduler_of
from volcano_py.api.pod import POD
from volcano_py.api.quantity import format_resources
from volcano_py.api.queue import QUEUE, ROOT_QUEUE, QueueObject
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.pods.pod import State
from volcano_py.kube.client import ApiError
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject
from volcano_py.kube.lease import micro_time
from volcano_py.kube.watches import Store
from volcano_py.runtime.loop import Loop
from volcano_py.runtime.sharding.handover import (
    CatchUp,
    Handover,
    Publish,
    Request,
    ShardClaim,
    Things,
    Use,
)
from volcano_py.scheduling.agent import AgentScheduler
from volcano_py.scheduling.plan import Plan
from volcano_py.scheduling.scheduler import Scheduler
from volcano_py.scheduling.shard_demand import ShardDemand, shard_demand

_QUEUE = "queue/"  # No node has a slash in its name.
_ROUND_SECONDS = 0.5
_HURRIED_SECONDS = 0.05
_DEMAND_SECONDS = 1.0
_REST_PER_SECOND_OF_WORK = 5
_OVERFLOW_SECONDS = 5.0
_FIRST_SHARD_SECONDS = 10.0

log = logging.getLogger(__name__)


class ShardMember:
    """Does the I/O of the rounds in `handover`, and publishes the shard's demand."""

    def __init__(self, context: Context, loop: Loop, *, soft: bool) -> None:
        self._context = context
        self._loop = loop
        self._cluster = loop.scheduler.cluster
        self._agent = isinstance(loop.scheduler, AgentScheduler)
        self._name = ""
        self._claims: dict[str, ShardClaim] = {}
        self._changed = asyncio.Event()
        self._shards = Store(context.watches, NODE_SHARD, self._observe)
        self._demand = ShardDemand()
        self._overflow: dict[str, float] = {}
        """In soft mode, when each node outside the shard last got a pod."""
        self._complaint = ""
        self.divides_queues = not (soft or self._agent)
        self._queues: Mapping[str, QueueObject] = (
            Store(context.watches, QUEUE) if self.divides_queues else {}
        )
        loop.scheduler.set_shard(
            frozenset(), frozenset() if self.divides_queues else None, soft=soft
        )
        # Wait for the first shard. A session before it would mark all pods unschedulable, and the
        # autoscaler would buy nodes for them.
        loop.paused = not soft
        if soft:
            loop.on_plan = self._note_overflow

    async def run(self, name: str) -> None:
        """Call while holding the shard's Lease."""
        self._name, began, demand_at = name, time.monotonic(), 0.0
        handover = Handover(name, lambda: self._claims)
        while True:
            self._changed.clear()
            patient = (now := time.monotonic()) - began < _FIRST_SHARD_SECONDS
            if now >= demand_at:
                self._demand = await self._loop.work(
                    lambda scheduler: shard_demand(scheduler, time.time(), self._closed)
                )
                rest = _REST_PER_SECOND_OF_WORK * (time.monotonic() - now)
                demand_at = now + max(_DEMAND_SECONDS, rest)
                self._complain(patient=patient)
            steps, result = handover.round(await self._loop.ask(self._desired)), None
            with contextlib.suppress(StopIteration):
                while True:
                    result = await self._serve(steps.send(result))
            own = self._shards.get(name)
            if _nodes(handover.usable) or (own and not own.spec.nodes_desired) or not patient:
                self._loop.paused = False
            await asyncio.sleep(_HURRIED_SECONDS)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0 if handover.leaving else _ROUND_SECONDS):
                    await self._changed.wait()

    def _observe(self, old: NodeShard | None, new: NodeShard | None) -> None:
        if new:
            things = _things(new.status.nodes_in_use, new.status.queues_in_use)
            self._claims[new.metadata.name] = ShardClaim(things, new.metadata.resource_version)
        elif old:
            del self._claims[old.metadata.name]
        self._changed.set()

    def _replicas(self) -> dict[str, frozenset[str]]:
        scheduler = scheduler_of(self._name)
        return {self._name: frozenset[str]()} | {
            name: frozenset(shard.status.nodes_in_use)
            for name, shard in self._shards.items()
            if scheduler_of(name) == scheduler
        }

    def _desired(self, scheduler: Scheduler) -> Things:
        cluster, replicas = scheduler.cluster, self._replicas()
        cluster.settle(time.time())
        scheduler.set_replicas(self._name, replicas)
        siblings = (nodes for name, nodes in replicas.items() if name != self._name)
        cluster.ownership.nodes_of_siblings = frozenset[str]().union(*siblings)
        if (own := self._shards.get(self._name)) is None:
            return frozenset()
        # Keep the nodes that victims are leaving, or they would have been evicted for nothing.
        awaited = {s.node for hold in cluster.holds.having(Purpose.NOMINATION) for s in hold.seats}
        awaited |= {s.node for move in cluster.holds.for_moves.values() for s in move.seats}
        nodes = (*own.spec.nodes_desired, *awaited.intersection(cluster.node_scope.shard or ()))
        queues = cluster.ownership.share_of(self._name, replicas) if self.divides_queues else ()
        return _things(nodes, queues)

    async def _serve(self, request: Request) -> Any:
        watches = self._context.watches
        if isinstance(request, Use):
            return await self._loop.ask(partial(self._use, request))
        if isinstance(request, Publish):
            return await self._publish(request)
        if not isinstance(request, CatchUp):
            return await watches.catch_up([NODE_SHARD])
        supplied = [kind for supply in self._cluster.supplies for kind in supply.handlers]
        return await watches.catch_up(None if _queues(request.things) else [POD, *supplied])

    def _use(self, request: Use, scheduler: Scheduler) -> Things:
        cluster, nodes = scheduler.cluster, _nodes(request.things)
        queues = _queues(request.things) if self.divides_queues else None
        if (nodes, queues) != (cluster.node_scope.shard, cluster.ownership.queues):
            serving = "" if queues is None else f" and {len(queues)} queues"
            log.info("the shard %s has %d nodes%s", self._name, len(nodes), serving)
            scheduler.set_shard(nodes, queues, soft=cluster.node_scope.soft)
        return _in_flight(cluster, request.leaving)

    async def _publish(self, request: Publish) -> bool:
        if (own := self._shards.get(self._name)) is None:
            return False
        nodes, desired = _nodes(request.claim.things), set(own.spec.nodes_desired)
        now, since = time.time(), self._demand.since
        self._overflow = {n: at for n, at in self._overflow.items() if now - at < _OVERFLOW_SECONDS}
        status = NodeShardStatus(
            nodes_in_use=tuple(sorted(nodes)),
            nodes_to_add=tuple(sorted(desired - nodes)),
            nodes_to_remove=tuple(sorted(nodes - desired)),
            queues_in_use=tuple(sorted(_queues(request.claim.things))),
            nodes_wanted=tuple(sorted(self._demand.nodes.union(self._overflow))),
            waiting=dict(format_resources(self._demand.waiting)),
            waiting_since=None if since is None else rfc3339(since),
            last_update_time=own.status.last_update_time,
        )
        if status == own.status and not request.forced:
            return True
        fields = status.model_dump(mode="json", by_alias=True)
        fields["waiting"] = dict.fromkeys(own.status.waiting) | fields["waiting"]
        # With microseconds, so that every write is a change.
        fields["lastUpdateTime"] = micro_time()
        patch = {"metadata": {"resourceVersion": request.claim.version}, "status": fields}
        try:
            await self._context.client.patch(NODE_SHARD.path_of(self._name, "status"), patch)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                log.warning("cannot write the status of the shard %s: %s", self._name, error)
            return False
        return True

    def _closed(self, since: float) -> set[str]:
        """The nodes that the controller would refuse us, or whose holder will take our pods."""
        closed: set[str] = set()
        for name, shard in self._shards.items():
            if scheduler_of(name) != scheduler_of(self._name):
                closed.update(shard.spec.nodes_kept)
            elif self._agent and name != self._name:
                closed.update(shard.spec.nodes_desired)
            theirs = shard.status.waiting_since
            if theirs and name != self._name and (theirs, name) < (rfc3339(since), self._name):
                # Only those that it was given: maxNodes may deny it the others for ever.
                closed.update(set(shard.status.nodes_wanted) & set(shard.spec.nodes_desired))
        return closed

    def _note_overflow(self, plan: Plan) -> None:
        """Nothing waits for nodes in soft mode, so the demand shows in where pods had to go."""
        for bind in plan.binds:
            if bind.node not in (self._cluster.node_scope.shard or ()):
                self._overflow[bind.node] = time.time()

    def _complain(self, *, patient: bool) -> None:
        before, self._complaint, subject = self._complaint, "", None
        if self._name in self._shards:
            return
        root, others = self._queues.get(ROOT_QUEUE), self._replicas().keys() - {self._name}
        if root and root.spec.limits() and others:
            subject = InvolvedObject(QUEUE, ROOT_QUEUE, root.metadata.uid)
            self._complaint = (
                f"the replica {self._name} is refused and only {min(others)} schedules, since"
                " several active replicas cannot keep to the capability of the queue root; remove"
                " the capability, or use --leader-elect (scheduler.allActive=false in the chart)"
            )
        elif not patient:
            self._complaint = (
                f"there is no NodeShard {self._name}; does the role sharding run, with Leases in"
                f" the same namespace and an entry for {scheduler_of(self._name)} in its config?"
            )
        if self._complaint not in ("", before):
            log.error("%s", self._complaint)
            if subject:
                self._context.events.warning(subject, "ReplicaRefused", self._complaint)


def _things(nodes: Iterable[str], queues: Iterable[str]) -> Things:
    return frozenset((*nodes, *(_QUEUE + name for name in queues)))


def _nodes(things: Things) -> frozenset[str]:
    return frozenset(thing for thing in things if not thing.startswith(_QUEUE))


def _queues(things: Things) -> frozenset[str]:
    return frozenset(thing.removeprefix(_QUEUE) for thing in things if thing.startswith(_QUEUE))


def _in_flight(cluster: Cluster, leaving: Things) -> Things:
    """Those with a bind or an eviction that the watch has not yet shown."""
    known = cluster.nodes.by_name
    nodes = [
        name
        for name in _nodes(leaving) & known.keys()
        if any(pod.state is State.BINDING or pod.evicted for pod in known[name].pods.values())
    ]
    gangs = cluster.gangs if _queues(leaving) else ()
    queues = (q.name for gang in gangs if gang.counts[State.BINDING] for q in gang.queue.lineage)
    return leaving & _things(nodes, queues)
