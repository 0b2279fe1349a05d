"""Shares of HAMi's cards as the rest of the cache sees them.

The cards are devices like those of DRA, so one allocator, one count of use and the same holds
serve both. There is no claim: a pod's shares travel on its Binding, and end when the pod does.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from volcano_py.api import vgpu
from volcano_py.api.pod import PodObject
from volcano_py.api.quantity import Resources, add_to, excess
from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.pending.hints import Topic
from volcano_py.cluster.pods.pod import Pod, State
from volcano_py.cluster.pods.shape import variant
from volcano_py.cluster.policy_view import CardPolicy
from volcano_py.cluster.queues.shared_cost import SharedCost
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.supplies.base import Supply, SupplyContext
from volcano_py.cluster.supplies.devices.cards import DRIVER, amounts_of, cost_of_share
from volcano_py.cluster.supplies.devices.demand import (
    ClaimDemand,
    DeviceAsk,
    DeviceDemand,
    ShareAsk,
    Variant,
    demand_of,
)
from volcano_py.cluster.supplies.devices.device import DeviceId, fraction
from volcano_py.cluster.supplies.devices.quota import DeviceQuota
from volcano_py.cluster.supplies.devices.reach import Stock, grants_of
from volcano_py.cluster.supplies.devices.supply import Devices

_ANY_CARD = ShareAsk(vgpu.CardRequest(cards=1, memory=0, percentage=0, cores=0, served=True))


class VgpuNeed(NamedTuple):
    requests: tuple[vgpu.CardRequest | None, ...]
    """For each container."""
    cards: vgpu.CardFilter
    apart_from_gang: bool
    assigned: vgpu.Shares
    """Empty until the pod is bound."""
    for_init_container: bool


class Vgpus(Supply):
    """A pod's need is a `VgpuNeed`, and its grant is `vgpu.Shares`."""

    name = "vgpus"

    def __init__(self, context: SupplyContext) -> None:
        super().__init__(context)
        self.handlers = {}
        self.counted: dict[Pod, list[tuple[DeviceId, Resources]]] = {}
        """What each pod on a node takes of its cards."""
        self._reach = context.reach
        self._quota = DeviceQuota(context.gangs, context.over_quota)
        self._policy = CardPolicy()
        self._costs: dict[Pod, SharedCost] = {}
        """For our pods that wait or run: what their shares cost beyond their requests."""

    def set_policy(self, policy: CardPolicy) -> None:
        if policy == self._policy:
            return
        self._policy = policy
        for pod in self._costs:
            self._reshape(pod)
        for pod in list(self.counted):
            self.vacate(pod)
            self.occupy(pod)

    # Pods

    def read(self, pod: PodObject) -> VgpuNeed | None:
        requests = tuple(map(vgpu.CardRequest.of, pod.spec.containers))
        for_init = any(map(vgpu.needs_device_plugin, pod.spec.init_containers))
        if not (any(requests) or for_init):
            return None
        notes = pod.metadata.annotations
        assigned = vgpu.parse_shares(notes.get(vgpu.ASSIGNED, "")) if pod.spec.node_name else ()
        apart = notes.get(vgpu.GROUP_POLICY) == "spread"
        return VgpuNeed(requests, vgpu.CardFilter.of(notes), apart, assigned, for_init)

    def follow(self, pod: Pod, *, present: bool) -> None:
        if not present:
            del self._costs[pod]
            return
        assert pod.member
        cost = self._costs[pod] = SharedCost()
        cost.gangs[pod.member.gang_key] = 1
        pod.costs += (cost,)
        self._charge(pod, self._demand(pod).least)
        self._reshape(pod)

    def parts(self, pod: Pod) -> list[float]:
        """The part of each card that the pod has, or would get on some node."""
        if self not in pod.needs:
            return []
        grants = self.counted.get(pod) or grants_of(self._reach.example(self._demand(pod)))
        known = ((self._reach.inventory.by_id.get(card), grant) for card, grant in grants)
        return [fraction(card.traits, grant) for card, grant in known if card]

    def _reshape(self, pod: Pod) -> None:
        """A shape holds one demand. That of the pod's claims, if it has any, comes first."""
        if not any(isinstance(supply, Devices) for supply in pod.needs):
            pod.shape = variant(pod.shape, self._demand(pod), pod.shape.traits)

    def _charge(self, pod: Pod, total: Resources) -> None:
        if cost := self._costs.get(pod):
            cost.change(excess(total, pod.shape.request))

    def _asks(self, pod: Pod) -> dict[int, ShareAsk]:
        """By the container's position."""
        need, apart = pod.needs[self], self._apart(pod)
        return {
            position: ShareAsk(request, need.cards, apart, self._policy.spread)
            for position, request in enumerate(need.requests)
            if request
        }

    def _apart(self, pod: Pod) -> tuple[str, ...]:
        """A name for each set of pods, this one among them, of which no two may share a card."""
        labels, rules = pod.labels.items(), enumerate(self._policy.exclusive)
        names = [f"rule {number}" for number, rule in rules if rule.items() <= labels]
        if pod.member and pod.needs[self].apart_from_gang:
            names.append(f"gang {pod.member.gang_key}")
        return tuple(names)

    def _demand(self, pod: Pod) -> DeviceDemand:
        return demand_of((_variant(self._asks(pod)),))

    def _stock(self, asks: dict[int, ShareAsk]) -> Stock:
        return self._reach.stock(_variant(asks))

    # Where a pod may go

    def obstacle(self, pod: Pod) -> Refusal | None:
        # The protocol has no place for its shares, so it would be handed another container's.
        if pod.needs[self].for_init_container:
            detail = f"an init container cannot have {vgpu.NUMBER}; remove it there"
            return Refusal(Cause.UNSUPPORTED, detail)
        for request in filter(None, pod.needs[self].requests):
            limits = (vgpu.CORES, request.cores), (vgpu.MEMORY_PERCENTAGE, request.percentage)
            for name, percent in limits:
                if percent > 100:
                    detail = f"{name} is a percentage of each card, so {percent} is too much"
                    return Refusal(Cause.UNSUPPORTED, detail)
        return None

    def verdicts(self, pod: Pod) -> Iterator[tuple[str, Mask]]:
        stock, site_of = self._stock(self._asks(pod)), self._reach.site_of
        yield "whose cards have pods that it must keep apart from", (stock.slots > 0)[site_of]
        affordable = self._quota.affordable(pod, [], stock)
        yield "whose cards are beyond the queue's quota", affordable[site_of]

    def diagnosis(self, pod: Pod) -> Iterator[tuple[str, Mask]]:
        """Ask for ever more of what the pod wants. The first ask that a node fails says why."""
        asks, site_of = self._asks(pod), self._reach.site_of
        any_card = self._stock({0: _ANY_CARD})
        for problem, sites in any_card.problems.items():
            yield problem, ~np.isin(site_of, sites)
        yield f"without healthy cards in {vgpu.REGISTER}", any_card.possible[site_of]
        allowed = self._stock({0: _ANY_CARD._replace(cards=pod.needs[self].cards)})
        yield "without a card of the type, UUID or mode that it asks for", allowed.possible[site_of]
        yield "whose cards are too few or too small", self._stock(asks).possible[site_of]
        anywhere = {n: ask._replace(apart=()) for n, ask in asks.items()}
        memory_only = {n: _without_cores(ask) for n, ask in anywhere.items()}
        slots_only = {n: _without_memory(ask) for n, ask in memory_only.items()}
        for reason, less in (
            ("whose cards have no slot or no cores left", slots_only),
            (f"whose cards have too little {vgpu.MEMORY} left", memory_only),
            (f"whose cards have too few {vgpu.CORES} left", anywhere),
        ):
            yield reason, (self._stock(less).slots > 0)[site_of]
        yield from self.verdicts(pod)

    def over_quota(self, pod: Pod) -> Refusal | None:
        return self._quota.refusal(pod, [], [self._stock(self._asks(pod))])

    def topics(self, pod: Pod) -> Iterable[Topic]:
        return ()  # A freed share counts as room, and a change of the cards wakes every gang.

    # Giving and taking back

    def choose(self, pod: Pod, row: int) -> vgpu.Shares:
        shares: list[list[vgpu.Share]] = [[] for _ in pod.needs[self].requests]
        picks = self._stock(self._asks(pod)).picks[self._reach.site_of[row]]
        for _, ask, card, grant in picks or ():
            share = vgpu.Share(card.id.name, grant[vgpu.MEMORY], grant[vgpu.CORES])
            shares[int(ask.name)].append(share)
        return tuple(map(tuple, shares))

    def occupy(self, pod: Pod) -> None:
        shown = () if pod.state is State.BINDING else pod.needs[self].assigned
        apart, total = self._apart(pod), Resources()
        grants = self.counted[pod] = [
            (DeviceId(DRIVER, pod.node, share.uuid), amounts_of(share.memory, share.cores, apart))
            for container in shown or pod.grants.get(self, ())
            for share in container
        ]
        self._reach.charge(grants, 1)
        for _, grant in grants:
            add_to(total, cost_of_share(grant))
        self._charge(pod, total)

    def vacate(self, pod: Pod) -> None:
        self._reach.charge(self.counted.pop(pod), -1)
        if pod.state is State.BINDING:  # It waits again, and may get other cards next time.
            self._charge(pod, self._demand(pod).least)

    def annotations(self, pod: Pod) -> Iterable[tuple[str, str]]:
        """All but the two times, which are known only when the bind is sent."""
        shares = pod.grants[self]
        # Shares that the kubelet never asks for would be handed to the node's next pod.
        pairs = zip(pod.needs[self].requests, shares, strict=True)
        served = [own if request and request.served else () for request, own in pairs]
        return (
            (vgpu.ASSIGNED_NODE, pod.node),
            (vgpu.ASSIGNED, vgpu.format_shares(shares)),
            (vgpu.TO_ALLOCATE, vgpu.format_shares(served)),
            (vgpu.BIND_PHASE, "allocating"),
        )

    def preparations(self, pods: Sequence[Pod]) -> Iterable[object]:
        return ()


def _variant(asks: dict[int, ShareAsk]) -> Variant:
    """One request for each container, named by its position."""
    requests = (DeviceAsk(str(n), "", (), a.request.cards, (), share=a) for n, a in asks.items())
    return (ClaimDemand(tuple(requests)),)


def _without_cores(ask: ShareAsk) -> ShareAsk:
    return ask._replace(request=ask.request._replace(cores=0))


def _without_memory(ask: ShareAsk) -> ShareAsk:
    return ask._replace(request=ask.request._replace(memory=0, percentage=0))
