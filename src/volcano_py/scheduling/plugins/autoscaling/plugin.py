"""The plugin `autoscaling`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple, Self

from volcano_py.api import provisioning
from volcano_py.api.duration import parse_duration
from volcano_py.api.provisioning import ProvisioningRequest
from volcano_py.api.quantity import Resources
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.pending.hints import ClusterEvent
from volcano_py.cluster.pods.pod import Pod, State
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.plugins.autoscaling.arguments import AutoscalingArguments
from volcano_py.scheduling.plugins.autoscaling.new_room import Delivery, hold_new_room
from volcano_py.scheduling.plugins.autoscaling.orders import Order, Orders
from volcano_py.scheduling.session import Session

_MAX_HOLDS = 64
_BOOKING_SECONDS = 540
"""Cluster Autoscaler books nodes for 10 minutes. We stop counting on that a minute earlier."""


class _Pause(NamedTuple):
    until: float
    order: Order


@dataclass
class _Memory:
    """What outlives a reload."""

    orders: Orders = field(default_factory=Orders)
    paused: dict[Gang, _Pause] = field(default_factory=dict)
    requests: Mapping[str, ProvisioningRequest] | None = None
    """Ours, by key. None if the cluster does not serve them."""
    changed: dict[Gang, None] = field(default_factory=dict)
    """The gangs with an order or a pause that have changed since the last session."""
    resumed: bool = False


class Autoscaling(Plugin[AutoscalingArguments]):
    """Shows autoscalers the gangs that only lack nodes, and holds the new nodes for them."""

    name = "autoscaling"
    arguments_model = AutoscalingArguments
    replaceable = True

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._memory = _Memory()
        self._timeout = parse_duration(self.arguments.timeout)
        self._held_for: int | None = None
        """The nodes' count of edits when room was last held. None once an order has changed."""
        self._queues_seen = -1
        self._has_ordered = False
        """Whether this session has placed an order, which the refused gangs have not met yet."""
        self._now = 0.0
        self.cluster.gangs.followers[Autoscaling] = self._note

    def inherit(self, previous: Self) -> None:
        self._memory = previous._memory

    # For the background task

    @property
    def resumed(self) -> bool:
        """Whether it has found the orders of an earlier leader, so that others are surely stale."""
        return self._memory.resumed

    def observe(self, requests: Mapping[str, ProvisioningRequest] | None) -> None:
        """Take in the list of our requests, or None if the cluster does not serve them."""
        before, self._memory.requests = self._memory.requests, requests
        for gang, order in self._memory.orders.by_gang.items() if before != requests else ():
            if before is None or before.get(order.key) != self._request(order):
                self._held_for = None
                self._touch(gang)

    def requested(self) -> list[Order]:
        """The orders that should have a ProvisioningRequest now.

        Once a booking has expired, the autoscaler takes the nodes that we hold for that gang to be
        free, and would buy too few for the next. So new requests for such nodes wait.
        """
        orders = list(filter(self._takes_request, self._memory.orders.by_gang.values()))
        accepted = {order: at for order in orders if (at := self._provisioned_at(order))}
        late = (order for order, at in accepted.items() if self._now >= at + _BOOKING_SECONDS)
        unbooked = {pool for order in late for pool in order.pools}
        return [order for order in orders if order in accepted or unbooked.isdisjoint(order.pools)]

    def annotations_for(self, gang: Gang, pod: Pod) -> dict[str, str | None]:
        """The changes that the pod's annotations need. A user's own values are left alone."""
        present, wanted = pod.annotations, dict[str, str | None]()
        if pod.state is State.PENDING and _is_ours(present.get(provisioning.CONSUMES)):
            # Also during a pause, or the autoscaler would buy nodes for part of the gang.
            pause = self._memory.paused.get(gang)
            order = pause.order if pause else self._memory.orders.by_gang.get(gang)
            if order and self._takes_request(order) and (pause or not order.leaves_out(pod)):
                wanted[provisioning.CONSUMES] = order.name
                wanted[provisioning.CLASS_NAME] = self.arguments.class_name
            elif provisioning.CONSUMES in present:
                wanted = dict.fromkeys((provisioning.CONSUMES, provisioning.CLASS_NAME))
        elif (
            pod.state in (State.BOUND, State.RUNNING) and self.arguments.protect and _is_gang(gang)
        ):
            wanted = {k: v for k, v in provisioning.NO_SCALE_DOWN.items() if k not in present}
        return {key: value for key, value in wanted.items() if present.get(key) != value}

    # Hooks

    def open_session(self, now: float) -> None:
        self._now, self._has_ordered = now, False
        if self._queues_seen != self.cluster.queues.revision:
            self._queues_seen = self.cluster.queues.revision
            self._memory.orders.recount()

    def gang_traits(self, gang: Gang) -> tuple[bool, bool]:
        return gang in self._memory.orders.by_gang, gang in self._memory.paused

    def over_quota(self, gang: Gang, request: Resources, *, borrowing: bool) -> Refusal | None:
        orders = self._memory.orders
        if not orders.by_gang or gang in orders.by_gang or gang.broken:
            return None
        return orders.over_quota(gang, request)

    def evicts_after(self, gang: Gang) -> float:
        order = self._memory.orders.by_gang.get(gang)
        request = self._request(order) if order else None
        hopeless = gang in self._memory.paused or (request and request.out_of_stock)
        if not self.arguments.preempt_after or hopeless or not _lacks_nodes(gang):
            return -math.inf
        return min(pod.created for pod in gang.pending.values()) + self.arguments.preempt_after

    def before_allocating(self, session: Session, *, room_freed: bool) -> Steps[None]:
        if not self._memory.resumed:
            self._resume(session)
        if self._memory.orders.by_gang and (
            room_freed or self._held_for != self.cluster.nodes.edits
        ):
            edits = self.cluster.nodes.edits
            yield from hold_new_room(session, list(islice(self._deliveries(), _MAX_HOLDS)))
            self._held_for = edits

    def after_allocating(self, session: Session) -> Steps[None]:
        memory = self._memory
        for gang in {**memory.changed, **session.refused}:
            memory.changed.pop(gang, None)
            with isolating(self.cluster, gang):
                self._review(session, gang)
            yield None
        while order := memory.orders.overdrawn(self.cluster):
            self._cancel(order)

    # Orders

    def _note(self, gang: Gang) -> None:
        if gang in self._memory.orders.by_gang or gang in self._memory.paused:
            self._memory.changed[gang] = None

    def _resume(self, session: Session) -> None:
        """New nodes may be there already, and must be held before the first allocation."""
        waiting = [g for g in self.cluster.gangs if g.ours and g.admitted and g.pending]
        orders = [order for gang in waiting if (order := self._order_for(session, gang))]
        for order in sorted(orders, key=lambda order: (not self._request(order), order.gang.key)):
            shown = (pod.condition for pod in order.gang.pending.values())
            if request := self._request(order):
                self._place(session, replace(order, since=request.metadata.created))
            elif any(each and each.reason == "Unschedulable" for each in shown):
                self._place(session, order)
        self._memory.resumed = True

    def _review(self, session: Session, gang: Gang) -> None:
        memory, now = self._memory, session.now
        order, pause = memory.orders.by_gang.get(gang), memory.paused.get(gang)
        if not (order or pause or gang.admitted):
            _admit_if_only_nodes_lack(session, gang)
            return
        if gang.pending and (gang.gathering_until or gang in self.cluster.scheduling_queue.active):
            return  # Its next try will tell.
        has_room = self.cluster.holds.of(gang, Purpose.NOMINATION)
        wanted = self._order_for(session, gang) if _lacks_nodes(gang) and not has_room else None
        if pause:
            if wanted and now < pause.until:
                return
            del memory.paused[gang]
            self._touch(gang)
        if order and not (wanted and _asks_the_same(order, wanted)):
            self._cancel(order)
        elif order and now >= self._deadline(order):
            self._cancel(order)
            memory.paused[gang] = _Pause(now + parse_duration(self.arguments.retry_after), order)
            self.wake_at(gang, memory.paused[gang].until)
        elif order:
            self.wake_at(gang, self._deadline(order))
        elif wanted:
            self._place(session, wanted)

    def _order_for(self, session: Session, gang: Gang) -> Order | None:
        if gang.ready or session.obstacle(gang) or not (pods := session.placeable(gang)):
            return None
        needs = Preemptor(session, gang, pods)
        if needs.demand.missing_members():
            return None
        return Order.of(needs, self.arguments.topology_keys)

    def _place(self, session: Session, order: Order) -> None:
        gang, orders = order.gang, self._memory.orders
        with Trial(self.cluster) as trial:
            trial.borrow_hold(gang)
            capped = gang.queue.over_capability(order.charge)
            promised = orders.over_quota(gang, order.charge)
        if not (capped or promised):
            orders.add(order)
            self._held_for, self._has_ordered = None, True
        # The next try parks it among its new equals, or has its pods say that quota is lacking.
        if not (capped or promised) or (promised and self._has_ordered and not gang.broken):
            self._touch(gang)

    def _cancel(self, order: Order) -> None:
        self._memory.orders.remove(order.gang)
        if self.cluster.holds.of(order.gang, Purpose.PROVISIONING):
            self.cluster.holds.drop(order.gang)
        self.cluster.scheduling_queue.notify(ClusterEvent.QUOTA)
        self._touch(order.gang)

    def _touch(self, gang: Gang) -> None:
        if gang in self.cluster.gangs:
            self.cluster.gangs.touch(gang.key)

    def _takes_request(self, order: Order) -> bool:
        """If not, autoscalers go by its pods. A lone pod gains nothing by a request."""
        consumed = (each.sample.annotations.get(provisioning.CONSUMES) for each in order.pod_sets)
        return (
            self.arguments.requests
            and self._memory.requests is not None
            and _is_gang(order.gang)
            and order.knows_its_labels
            and len(order.pod_sets) <= provisioning.MAX_POD_SETS
            and all(map(_is_ours, consumed))
        )

    def _request(self, order: Order) -> ProvisioningRequest | None:
        return (self._memory.requests or {}).get(order.key)

    def _provisioned_at(self, order: Order) -> float:
        """0 until the autoscaler has accepted its request."""
        request = self._request(order)
        return (request and request.provisioned_at) or 0

    def _deadline(self, order: Order) -> float:
        request = self._request(order)
        if request and request.failed:
            return -math.inf
        return max(order.since, self._provisioned_at(order)) + self._timeout

    def _deliveries(self) -> Iterator[Delivery]:
        """First the orders that the autoscaler has accepted, in the order in which it did."""
        newest = max((node.created for node in self.cluster.nodes.described), default=0)
        accepted, others = [], []
        for order in self._memory.orders.by_gang.values():
            request, refusal = self._request(order), order.gang.refusal
            if order.gang.ready or (request and (request.failed or request.out_of_stock)):
                continue
            if at := self._provisioned_at(order):
                old_room = not (refusal and refusal.more_nodes_help)
                accepted.append((at, Delivery(order, old_room, self._deadline(order))))
            elif newest >= order.pods_created:
                others.append(Delivery(order, False, self._deadline(order)))
        yield from (delivery for _, delivery in sorted(accepted, key=lambda pair: pair[0]))
        yield from sorted(others, key=lambda delivery: -delivery.order.priority)


def _admit_if_only_nodes_lack(session: Session, first: Gang) -> None:
    """Its controller then creates the pods, without which no autoscaler sees the demand."""
    cluster = session.cluster
    if not (first.refusal and first.refusal.cause is Cause.NODES):
        return
    voters = [voter for tier in session.policy.admission_tiers for voter in tier]
    for gang in list(cluster.scheduling_queue.equivalent_to(first)):
        capped = gang.queue.over_capability(gang.spec.min_resources, admitting=True)
        votes = (voter.admits(gang) for voter in voters)
        if capped or any(isinstance(v, Refusal) and v.cause is not Cause.NODES for v in votes):
            return
        cluster.gangs.admit(gang, session.now)
        cluster.scheduling_queue.wake(gang)


def _lacks_nodes(gang: Gang) -> bool:
    refusal = gang.refusal
    if not (refusal and gang.ours and gang.admitted and gang.pending) or gang.ready:
        return False
    return refusal.cause is Cause.NODES or refusal.more_nodes_help


def _asks_the_same(one: Order, other: Order) -> bool:
    return (one.name, one.queue, one.priority) == (other.name, other.queue, other.priority)


def _is_gang(gang: Gang) -> bool:
    return gang.spec.min_member > 1 or bool(gang.spec.subgroups)


def _is_ours(request_name: str | None) -> bool:
    """False if a pod names a request that someone else, such as Kueue, has made."""
    return request_name is None or request_name.startswith(provisioning.REQUEST_PREFIX)
