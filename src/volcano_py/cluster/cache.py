"""The scheduler's picture of the cluster.

Changes come in through `apply`, `settle` works out what follows from them, and then a session
owns the cache until it ends.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from volcano_py.api import keys
from volcano_py.api.base import Object, split_key
from volcano_py.api.builtin import NAMESPACE
from volcano_py.api.disruption_budget import DISRUPTION_BUDGET, DisruptionBudget
from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.node import NODE, NodeObject
from volcano_py.api.pod import POD, PodObject
from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.faults import Faults
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.gangs import Gangs
from volcano_py.cluster.holds import Holds
from volcano_py.cluster.nodes.affinity_index import AffinityIndex
from volcano_py.cluster.nodes.nodes import Description, Nodes
from volcano_py.cluster.odd_pods import checked_record
from volcano_py.cluster.pending.hints import ClusterEvent
from volcano_py.cluster.pending.neighbours import ANY_NAMESPACE
from volcano_py.cluster.pending.queue import SchedulingQueue
from volcano_py.cluster.pods.pod import (
    ACTIVE,
    DEMANDING,
    NONE,
    ON_NODE,
    Pod,
    State,
    total_charge,
)
from volcano_py.cluster.pods.shape import variant
from volcano_py.cluster.policy_view import PolicyView
from volcano_py.cluster.queues.models import Models
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.queues.queues import Queues
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.scope.gang_ownership import GangOwnership
from volcano_py.cluster.scope.node_scope import NodeScope
from volcano_py.cluster.supplies.base import SupplyContext, supply_types
from volcano_py.cluster.supplies.devices.reach import DeviceReach
from volcano_py.cluster.supplies.devices.supply import Devices
from volcano_py.cluster.supplies.vgpus import Vgpus
from volcano_py.cluster.topology.topology import Topology

_FIRST_BIND_BACKOFF_SECONDS = 0.5
_MAX_BIND_BACKOFF_SECONDS = 10.0
_SHORT_BACKLOG = 16
_OVERCOUNT = 100
"""A changed node counts as this many of its size in freed quota, since admission may overcommit."""


class Cluster:
    """The cache: every node, pod, gang and queue, with running totals of what each uses.

    Binds and evictions count from the moment they are decided, before the API server shows them.
    """

    has_queues = True

    def __init__(
        self,
        scheduler_names: Collection[str] = keys.BATCH_SCHEDULER_NAMES,
        feature_gates: Collection[str] = (),
    ) -> None:
        self.scheduler_names = frozenset(scheduler_names)
        self.feature_gates = frozenset(feature_gates)
        self.pods: dict[str, Pod] = {}
        self.leaving: dict[str, Pod] = {}
        """The terminating pods."""
        self._victims: dict[str, tuple[tuple[Queue, ...], Resources]] = {}
        """For each eviction that has not shown yet, the queues that still pay, and how much."""
        self.disruption_budgets: dict[str, dict[str, DisruptionBudget]] = {}
        """By namespace. Without those that we make for gangs, which are meant for others."""
        self.changes = 0
        self.rules_revision = 0
        self.policy = PolicyView()
        self.namespaces: dict[str, Object] = {}
        self.nodes = Nodes(self.scheduler_names)
        self.node_scope = NodeScope(self.nodes)
        self.affinity_index = AffinityIndex(self.nodes, self.namespaces)
        self.topology = Topology(self.nodes)
        self.scheduling_queue = SchedulingQueue(self.nodes)
        self.faults = Faults(self.scheduling_queue)
        self.queues = Queues(self.feature_gates)
        self.models = Models(self.nodes)
        self.ownership = GangOwnership(self.queues, self.scheduler_names)
        self.gangs = Gangs(self.queues, self.scheduling_queue, self.namespaces, self.ownership)
        context = SupplyContext(
            self.nodes, self.scheduling_queue, self.gangs, DeviceReach(self.nodes), self._over_quota
        )
        self.supplies = [build(context) for build in supply_types()]
        (self.devices,) = (supply for supply in self.supplies if isinstance(supply, Devices))
        (self.vgpus,) = (supply for supply in self.supplies if isinstance(supply, Vgpus))
        self.holds = Holds(self.nodes, self.scheduling_queue, self.devices.reach, self.models)
        self.handlers: dict[Kind[Any], Callable[[Change[Any]], None]] = {
            POD: self._put_pod,
            NODE: self._put_node,
            HYPER_NODE: lambda change: self.topology.put(change.key, change.object),
            NAMESPACE: self._put_namespace,
            DISRUPTION_BUDGET: self._put_disruption_budget,
            **self.queues.handlers,
            **self.gangs.handlers,
            **{kind: put for supply in self.supplies for kind, put in supply.handlers.items()},
        }
        """By the kinds that the cache needs to have watched."""

    def apply(self, change: Change[Any]) -> None:
        """Take in one event of a watch."""
        self.changes += 1
        self.handlers[change.kind](change)
        if change.kind is DISRUPTION_BUDGET or self.nodes.all_is_read:
            self.scheduling_queue.victim_changes.note_anything()

    def settle(self, now: float, at_most: int | None = None) -> None:
        """Work out what follows from the changes, and wake the gangs that changed or are due.

        With `at_most`, only so many gangs are settled, and `gangs.unsettled` tells of the rest.
        """
        self.faults.advance(now)
        self.queues.advance(now)
        self.devices.take_inventory()
        self.models.stale |= bool(self.nodes.stale or self.nodes.edited or self.queues.stale)
        if self.nodes.stale or self.nodes.edited or self.topology.stale:
            self._settle_nodes()
        if self.queues.stale:
            self._settle_queues()
        if self.models.stale:
            self._charge_models_anew()
        if self.devices.settle():
            self._imply_claims_anew()
        self.vgpus.set_policy(self.policy.card_policy)
        for key in self.scheduling_queue.alarms.take_due(now):
            if key in self.gangs.by_key:
                self.gangs.touch(key)
        for gang in self.gangs.settle(now, at_most):
            if self.policy.has_traits:
                self.assign_traits(gang)
            self.holds.review(gang, now)
            if gang.spec.topology or gang.spec.subgroups:
                gang.gather(now)
                if gang.gathering_until is not None:
                    self.scheduling_queue.set_alarm(gang, gang.gathering_until)

    def _settle_nodes(self) -> None:
        nodes, rows = self.nodes, self.nodes.rows
        if nodes.stale or self.topology.stale:
            self.scheduling_queue.wake_all()
        edited = nodes.catch_up()
        if renumbered := rows is not nodes.rows:
            self.affinity_index.forget_counts()
        self.topology.catch_up(edited, renumbered=renumbered)
        self._notify_nodes(edited)

    def _notify_nodes(self, before: Mapping[str, Description | None]) -> None:
        """Tell the scheduling queue that these nodes, given as they were, have changed."""
        waiting = self.scheduling_queue
        # A short backlog is tried again at any change, so that the reasons on show stay true.
        if len(waiting.unschedulable) <= _SHORT_BACKLOG:
            waiting.wake_all()
        waiting.notify(ClusterEvent.NODES)
        for name, old in before.items():
            new = node.description if (node := self.nodes.by_name.get(name)) else None
            if new:
                waiting.notify_room(name, None)
            # A node that goes frees quota too, since its pods no longer count as of its model.
            sizes = (old.allocatable if old else {}) | (new.allocatable if new else {})
            waiting.notify_quota({resource: _OVERCOUNT * size for resource, size in sizes.items()})

    def _settle_queues(self) -> None:
        waiting = self.scheduling_queue
        affected, moves_quota = self.queues.affected_by_edits()
        waiting.wake_in(affected)
        if retimed := {queue for queue in self.queues.rebuild() if queue.gang_count}:
            self.gangs.touch_all(lambda gang: gang.active > 0 and gang.queue in retimed)
        waiting.wake_in(affected)
        if moves_quota:
            waiting.notify(ClusterEvent.QUOTA)
        if self.ownership.queues is not None:
            self.gangs.touch_all(lambda gang: True)
        elif self.policy.has_traits and any(q.gang_count or q.children for q in affected):
            self.gangs.touch_all(
                lambda gang: bool(gang.pending) and not affected.isdisjoint(gang.queue.lineage)
            )

    def _charge_models_anew(self) -> None:
        before, counted = self.models.of_node, self.models.masks.keys()
        with self.holds.charged_anew():
            self.models.rebuild(self.queues)
        if counted != self.models.masks.keys():
            self.scheduling_queue.wake_all()
        for name in {name for name, _ in before.items() ^ self.models.of_node.items()}:
            for pod in node.pods.values() if (node := self.nodes.by_name.get(name)) else ():
                if gang := self.gangs.of(pod):
                    gang.charge_model(pod, -1)
                    pod.model_charge = self.models.charge(name, pod.shape.request)
                    gang.charge_model(pod, 1)

    def _imply_claims_anew(self) -> None:
        for pod in [p for p in self.pods.values() if p.limits and p.state is State.PENDING]:
            self.devices.imply(anew := replace(pod))
            self.replace_pod(pod, anew)

    def assign_traits(self, gang: Gang) -> None:
        with self.faults.catching(gang):
            for pod in gang.pending.values():
                self.policy.assign_traits(gang, pod)

    def rules_changed(self) -> None:
        """Drop every cached filter, score and refusal, since a plugin's answers have changed."""
        self.changes += 1
        self.rules_revision += 1
        self.nodes.edits += 1
        self.nodes.revision += 1
        self.scheduling_queue.wake_all()
        if self.policy.has_traits:
            self.gangs.touch_all(lambda gang: bool(gang.pending))

    def verdicts_changed(self, names: Collection[str]) -> None:
        """As `rules_changed`, if a plugin's filters and scores have changed only for some nodes."""
        self.changes += 1
        self.nodes.edits += 1
        self.nodes.revision += 1
        self._notify_nodes(dict.fromkeys(sorted(names)))

    def bind_failed(self, key: str, uid: str, error: str, now: float) -> None:
        """Give back the room of a bind that is known not to have happened."""
        self.devices.plan_undone(uid)
        pod = self.pods.get(key)
        if pod and pod.member and pod.uid == uid and pod.state is State.BINDING:
            refusal = Refusal(Cause.ERROR, f"binding to {pod.node} failed: {error}")
            pending = replace(pod, state=State.PENDING, node="", grants=NONE, refusal=refusal)
            self.devices.imply(pending)
            self.replace_pod(pod, pending)
            gang = self.gangs.touch(pod.member.gang_key)
            gang.refusal = refusal
            if gang.retry_at <= now:
                backoff = _FIRST_BIND_BACKOFF_SECONDS * 2 ** min(gang.bind_failures, 10)
                gang.retry_at = now + min(backoff, _MAX_BIND_BACKOFF_SECONDS)
                gang.bind_failures += 1

    def evicting(self, pod: Pod) -> None:
        """Count a pod as terminating from now, before the API server says that it is."""
        gang, charge = self.gangs.of(pod), total_charge([pod])
        self._victims.setdefault(pod.key, (gang.queue.lineage if gang else (), charge))
        self.replace_pod(pod, replace(pod, state=State.TERMINATING, evicted=True))
        if gang:
            self.gangs.note(gang)

    def eviction_failed(self, key: str, uid: str) -> None:
        pod = self.pods.get(key)
        if pod and pod.uid == uid and pod.evicted:
            self.replace_pod(pod, replace(pod, state=State.RUNNING, evicted=False))

    def occupy(self, pod: Pod) -> None:
        """Count a pod on its node. This wakes nobody, since it may be part of a trial."""
        self.nodes.add_pod(pod)
        self.affinity_index.add(pod)
        self.policy.placed(pod)
        for supply in pod.needs:
            supply.occupy(pod)
        if pod.evicted:
            self._charge_victim(pod, 1)

    def vacate(self, pod: Pod) -> None:
        for supply in pod.needs:
            supply.vacate(pod)
        self.policy.unplaced(pod)
        self.affinity_index.remove(pod)
        self.nodes.remove_pod(pod)
        if pod.evicted:
            self._charge_victim(pod, -1)

    def _over_quota(self, gang: Gang, request: Resources) -> Refusal | None:
        return self.policy.over_quota(gang, request, borrowing=True)

    def _charge_victim(self, pod: Pod, times: int) -> None:
        queues, charge = self._victims[pod.key]
        for queue in queues:
            add_to(queue.evicting, charge, times)

    def replace_pod(self, old: Pod | None, new: Pod | None) -> None:
        """Swap the record of a pod, and tell the scheduling queue what that frees."""
        waiting = self.scheduling_queue
        if old:
            del self.pods[old.key]
            self.leaving.pop(old.key, None)
            queue = None
            if old.member:
                gang = self.gangs.touch(old.member.gang_key)
                waiting.victim_changes.note_gang(gang)  # The pod may have shielded its whole gang.
                gang.remove(old)
                queue = gang.queue
                waiting.victim_changes.note(old.shape.request)
                if old.needs and old.state in DEMANDING:
                    for cost in old.costs:
                        waiting.notify_quota(cost.amounts, queue)
                    for supply in old.needs:
                        supply.follow(old, present=False)
            if old.state in ON_NODE:
                self.vacate(old)
                waiting.notify_neighbour(old, came=False)
                waiting.notify_quota(old.shape.request, queue)
                stays = new and new.state in ON_NODE and new.node == old.node
                if not (new and stays and new.shape is old.shape):
                    waiting.notify_room(old.node, old.shape.request)
                if old.needs:
                    waiting.notify(ClusterEvent.NEEDS)
            if old.evicted and not (new and new.evicted):
                waiting.notify_quota(self._victims.pop(old.key)[1], queue)
        if new:
            self.pods[new.key] = new
            if new.state is State.TERMINATING:
                self.leaving[new.key] = new
            if new.member:
                new.model_charge = self.models.charge(new.node, new.shape.request)
                if new.needs and new.state in DEMANDING:
                    new.costs = ()
                    for supply in new.needs:
                        supply.follow(new, present=True)
                (gang := self.gangs.touch(new.member.gang_key)).add(new)
                if new.costs:
                    waiting.victim_changes.note_gang(gang)
            if new.state in ON_NODE:
                self.occupy(new)
                waiting.notify_neighbour(new, came=True)
            may_go = new.member or new.state is State.TERMINATING
            waiting.victim_changes.note(new.shape.request, new.node if may_go else "")

    def record(self, seen: PodObject) -> Pod | None:
        pod = checked_record(seen, self.scheduler_names, self.supplies, self.faults)
        if pod and pod.limits:
            self.devices.imply(pod)
        return pod

    def _put_pod(self, change: Change[PodObject]) -> None:
        old, seen = self.pods.get(change.key), change.object
        if self.ownership.beside_instances:
            for key in self.ownership.observe(change.key, seen):
                self.gangs.touch(key)
        new = self.record(seen) if seen else None
        if old and new and old.uid == new.uid:
            if old.shape.base:
                new.shape = variant(new.shape, old.shape.devices, old.shape.traits)
            # The event may be older than our own write, whose outcome is not known yet.
            if old.state is State.BINDING and new.state is State.PENDING:
                new.state, new.node = old.state, old.node
            elif old.evicted and new.state in ACTIVE:
                new.state, new.evicted = old.state, True
            if old.state in ACTIVE and _gang_key(old) != _gang_key(new):
                new.member = old.member  # Or an edit could take its charge out of its queue.
            alike = old.state is new.state or {old.state, new.state} <= ACTIVE
            if alike and old.evicted == new.evicted and old.same_for_placement(new):
                self._refresh(old, new)
                return
            if old.node == new.node:
                new.grants = old.grants
        self.replace_pod(old, new)

    def _refresh(self, pod: Pod, seen: Pod) -> None:
        """Take a change that moves no resources and so wakes nobody."""
        reannotated = pod.annotations != seen.annotations
        pod.catch_up(seen)
        if gang := self.gangs.of(pod):
            if reannotated and pod.state is State.PENDING:
                self.gangs.touch(gang.key)  # A plugin may read any annotation.
            if pod.state is not seen.state or reannotated:
                self.scheduling_queue.victim_changes.note(pod.shape.request, pod.node)
                self.scheduling_queue.victim_changes.note_gang(gang)
            if pod.state is not seen.state:
                gang.advance(pod, seen.state)
                gang.note_progress()
            self.gangs.note(gang)

    def _put_node(self, change: Change[NodeObject]) -> None:
        self.nodes.put(change.key, change.object)
        self.devices.reach.inventory.put_cards(change.key, change.object)

    def _put_disruption_budget(self, change: Change[DisruptionBudget]) -> None:
        namespace, name = split_key(change.key)
        budgets = self.disruption_budgets.pop(namespace, {})
        budgets.pop(name, None)
        if change.object and keys.BUDGET_OF not in change.object.metadata.labels:
            budgets[name] = change.object
        if budgets:
            self.disruption_budgets[namespace] = budgets

    def _put_namespace(self, change: Change[Object]) -> None:
        old, new = self.namespaces.pop(change.key, None), change.object
        if new:
            self.namespaces[change.key] = new
        if (old and old.metadata.labels) != (new and new.metadata.labels):
            self.affinity_index.forget_counts()
            self.scheduling_queue.notify(ClusterEvent.NEIGHBOURS, ANY_NAMESPACE)
        if _default_queue(old) != _default_queue(new):
            self.gangs.touch_all(lambda gang: gang.namespace == change.key)


def _gang_key(pod: Pod) -> str | None:
    return pod.member.gang_key if pod.member else None


def _default_queue(namespace: Object | None) -> str | None:
    return namespace.metadata.annotations.get(keys.QUEUE_NAME) if namespace else None
