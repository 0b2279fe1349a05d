"""Devices as the rest of the cache sees them: where a pod's claims can be met, and with what."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from volcano_py.api import devices as api
from volcano_py.api.kinds import Change
from volcano_py.api.pod import PodObject
from volcano_py.api.quantity import is_device_class
from volcano_py.cluster.arrays import DEVICE_ALTERNATIVE_POINTS, Mask, Scores
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pending.hints import Topic
from volcano_py.cluster.pods.need import Delay
from volcano_py.cluster.pods.pod import Pod, State
from volcano_py.cluster.pods.shape import variant
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.supplies.base import Supply, SupplyContext
from volcano_py.cluster.supplies.devices.allocation import allocation_of
from volcano_py.cluster.supplies.devices.claim import Assignment, Claim, ClaimUse
from volcano_py.cluster.supplies.devices.claims import Claims
from volcano_py.cluster.supplies.devices.demand import DeviceDemand, UnsupportedError, demand_of
from volcano_py.cluster.supplies.devices.extended import ImpliedClaimWrite, implied_use
from volcano_py.cluster.supplies.devices.obstacles import claim_obstacle, selectors_obstacle
from volcano_py.cluster.supplies.devices.quota import DeviceQuota
from volcano_py.cluster.supplies.devices.reach import Stock


class ClaimWrite(NamedTuple):
    """Pods to write on a claim, or to take off it."""

    claim: api.ResourceClaim
    assignment: Assignment
    consumers: tuple[api.Consumer, ...]
    ours: bool
    """Whether the allocation comes and goes with them."""

    @property
    def key(self) -> str:
        return self.claim.metadata.key


class Devices(Supply):
    """A pod's need is a tuple of `ClaimUse`, and its grant is what we assigned for it."""

    name = "devices"

    def __init__(self, context: SupplyContext) -> None:
        super().__init__(context)
        self._gangs = context.gangs
        self.quota = DeviceQuota(context.gangs, context.over_quota)
        self.reach = reach = context.reach
        self.claims = Claims(reach)
        self._republished = False
        self.handlers = {
            api.DEVICE_CLASS: lambda change: reach.inventory.put_class(change.key, change.object),
            api.RESOURCE_SLICE: lambda change: reach.inventory.put_slice(change.key, change.object),
            api.RESOURCE_CLAIM: self._put_claim,
            **dict.fromkeys(api.DEVICE_TAINT_RULES, reach.inventory.put_taint_rule),
        }

    def take_inventory(self) -> None:
        """Call before the nodes are rebuilt, since devices add to what they offer."""
        if self.reach.inventory.stale:
            self.reach.take_inventory()
            self._republished = True
            self.waiting.wake_where(_may_use_devices)
            self.waiting.victim_changes.note_anything()

    def settle(self) -> bool:
        """Call once the nodes are rebuilt. Says whether `imply` now gives other answers."""
        served = self.reach.served
        if not self.reach.catch_up():
            return False
        self.nodes.offer_devices(self.reach.totals())
        if self._republished or served != self.reach.served:
            self._republished = False
            for claim in self.claims:
                if (price := claim.price(self.reach)) != claim.cost.amounts:
                    claim.cost.change(price)
                    self._reconsider(claim)
        return served != self.reach.served

    # Pods and their claims

    def read(self, pod: PodObject) -> tuple[ClaimUse, ...] | None:
        if pod.spec.resource_claims or pod.status.extended_resource_claim_status:
            return ClaimUse.all_of(pod) or None
        return None

    def imply(self, pod: Pod) -> None:
        """Give a waiting pod's record, before it enters the cache, the claim for its limits."""
        for request in pod.limits:
            self.reach.inventory.note_asked(request.resource)
        before = pod.needs.get(self, ())
        uses = tuple(use for use in before if not use.implied)
        if use := implied_use(pod, self.reach.served):
            uses += (use,)
        if uses != before:
            others = {supply: need for supply, need in pod.needs.items() if supply is not self}
            pod.needs, pod.costs = others | ({self: uses} if uses else {}), ()
            pod.shape = variant(pod.shape, None, pod.shape.traits)

    def claims_of(self, pod: Pod) -> list[Claim]:
        return [self.claims[key] for key in _keys(pod.needs.get(self, ()))]

    def follow(self, pod: Pod, *, present: bool) -> None:
        assert pod.member
        claims = self.claims_of(pod)
        for use in pod.needs[self]:
            if use.implied:
                self.claims[use.key].imply(use.asks)
        for claim in claims:
            before = claim.standing
            claim.name_by(pod, pod.member.gang_key, present=present)
            if claim.standing != before:
                self._reconsider(claim)
            self.claims.count(claim)
        if present:
            pod.costs += tuple(claim.cost for claim in claims)
            self._reshape(pod)

    def _put_claim(self, change: Change[api.ResourceClaim]) -> None:
        claim = self.claims[change.key]
        claim.take(change.object)
        self._recount(claim)
        self._reconsider(claim)

    def _recount(self, claim: Claim) -> None:
        if self.claims.count(claim):
            # No node is named: this only has reservations planned again.
            self.waiting.notify_room("", {})
            self.waiting.notify((self.name,))

    def _reconsider(self, claim: Claim) -> None:
        for key in claim.cost.gangs:
            self._gangs.touch(key)
        for pod in claim.named_by.values():
            self._reshape(pod)

    def _reshape(self, pod: Pod) -> None:
        """A pod's shape holds what only that pod waits for, so that rules on shapes see it."""
        if pod.state is State.PENDING:
            known = filter(None, map(self.claims.by_key.get, _keys(pod.needs[self])))
            try:
                demand = _joint_demand([claim for claim in known if len(claim.named_by) == 1])
            except UnsupportedError:
                demand = None
            pod.shape = variant(pod.shape, demand, pod.shape.traits)

    # Where a pod may go

    def obstacle(self, pod: Pod) -> Refusal | None:
        for use in pod.needs[self]:
            claim = self.claims.by_key.get(use.key)
            if refusal := claim_obstacle(use, claim, pod, self.reach):
                return refusal
        try:
            _joint_demand(claims := self.claims_of(pod))
        except UnsupportedError as error:
            return Refusal(Cause.UNSUPPORTED, f"volcano-py does not schedule pods with {error}")
        refusal = selectors_obstacle(_unallocated(claims), self.reach)
        return refusal or self.quota.unlisted_dimension(pod, claims)

    def verdicts(self, pod: Pod) -> Iterator[tuple[str, Mask]]:
        claims, site_of = self.claims_of(pod), self.reach.site_of
        for claim in claims:
            if claim.assignment and (reach := claim.assignment.reach):
                yield f"out of reach of ResourceClaim {claim.key}", self.reach.reaching(reach)
            if len(claim.users) >= api.MAX_CONSUMERS:
                yield f"barred by the limit on pods of {claim.key}", np.zeros(len(site_of), bool)
        stocks = self._stocks(claims)
        free, affordable = np.zeros((2, len(self.reach.sites)), bool)
        for stock in stocks:
            free |= stock.slots > 0
            affordable |= self.quota.affordable(pod, claims, stock)
        for stock in stocks:
            for problem, sites in stock.problems.items():
                passes = np.ones_like(free)
                passes[sites] = free[sites]
                yield problem, passes[site_of]
        if not free.all():
            possible = np.any([stock.possible for stock in stocks], axis=0)
            yield "without the devices that it claims", possible[site_of]
        yield "without free devices for its claims", free[site_of]
        yield "whose devices are beyond the queue's quota", affordable[site_of]

    def preference(self, pod: Pod) -> Scores | None:
        """Favour the nodes that can serve an earlier alternative of a `firstAvailable`."""
        if len(stocks := self._stocks(claims := self.claims_of(pod))) == 1:
            return None
        first = np.argmax([self.quota.affordable(pod, claims, stock) for stock in stocks], axis=0)
        scores: Scores = -DEVICE_ALTERNATIVE_POINTS * first[self.reach.site_of].astype(np.float64)
        return scores

    def over_quota(self, pod: Pod) -> Refusal | None:
        claims = self.claims_of(pod)
        return self.quota.refusal(pod, claims, self._stocks(claims))

    def topics(self, pod: Pod) -> Iterable[Topic]:
        return [(self.name,)]  # Some device was freed. A change to a claim touches its gangs.

    def _stocks(self, claims: list[Claim]) -> list[Stock]:
        demand = _joint_demand(claims)
        return [self.reach.stock(each) for each in (demand.variants if demand else [()])]

    # Giving and taking back

    def choose(self, pod: Pod, row: int) -> dict[str, Assignment]:
        claims, site = self.claims_of(pod), self.reach.site_of[row]
        grant = {c.key: c.assumed for c in claims if c.assumed and not c.stored}
        stock = next(s for s in self._stocks(claims) if self.quota.affordable(pod, claims, s)[site])
        node, classes = self.nodes.rows[row].name, self.reach.inventory.classes
        for number, claim in enumerate(_unallocated(claims)):
            picks = [pick for pick in stock.picks[site] or () if pick.claim == number]
            if picks or not claim.implied:
                asker = claim.object or api.ResourceClaim(metadata=api.ClaimMetadata(uid=pod.uid))
                grant[claim.key] = Assignment.of(allocation_of(asker, picks, node, classes))
        return grant

    def occupy(self, pod: Pod) -> None:
        grant = pod.grants.get(self, {}) if pod.state is State.BINDING else {}
        for claim in self.claims_of(pod):
            claim.users.add(pod.uid)
            claim.departed -= {pod.uid}
            exists = claim.object or claim.implied
            if claim.key in grant and exists and pod.uid not in claim.consumers:
                claim.assumed = grant[claim.key]
                claim.sponsors.setdefault(pod.uid, False)
            self.claims.count(claim)

    def vacate(self, pod: Pod) -> None:
        for claim in self.claims_of(pod):
            claim.users.discard(pod.uid)
            claim.departed |= {pod.uid} & claim.consumers
            # A write that is under way may still land, even if its pod has gone.
            if not (claim.object and claim.sponsors.get(pod.uid)):
                claim.sponsors.pop(pod.uid, None)
            self.claims.count(claim)

    def preparations(self, pods: Sequence[Pod]) -> Iterator[ClaimWrite | ImpliedClaimWrite]:
        consumers: dict[Claim, list[api.Consumer]] = {}
        for pod in pods:
            for claim in self.claims_of(pod):
                if claim.implied and pod.limits:
                    if claim.assignment or claim.object:
                        yield ImpliedClaimWrite.of(claim, pod)
                elif pod.uid not in claim.consumers:
                    consumers.setdefault(claim, []).append(_consumer(pod))
                if pod.uid in claim.sponsors:
                    claim.sponsors[pod.uid] = True
        for claim, each in consumers.items():
            assert claim.object
            assert claim.assignment
            yield ClaimWrite(claim.object, claim.assignment, tuple(each), not claim.stored)

    def delay(self, pod: Pod) -> Delay | None:
        """Once the watch shows our write, it has shown every allocation that came before it."""
        for claim in self.claims_of(pod):
            if claim.implied and not claim.assignment:
                continue  # A device plugin serves its limits.
            if claim.object is None and not claim.implied:
                return Delay(f"ResourceClaim {claim.key} was deleted", hopeless=True)
            if not claim.stored or pod.uid not in claim.consumers:
                return Delay(f"ResourceClaim {claim.key} is not yet reserved")
            for device, _ in claim.stored.grants if claim.key in pod.grants.get(self, ()) else ():
                if self.reach.overdrawn(device):
                    return Delay(f"another claim got device {'/'.join(device)}", hopeless=True)
        return None

    def plan_undone(self, uid: str) -> None:
        for claim in [claim for claim in self.claims.assumed if uid in claim.sponsors]:
            del claim.sponsors[uid]
            self._recount(claim)

    def abandoned(self) -> Iterator[ClaimWrite]:
        """What is reserved for pods that were refused. None is placed until the claim changes."""
        for claim in self.claims.unattended:
            waiting = tuple(
                _consumer(pod)
                for pod in claim.named_by.values()
                if pod.uid in claim.consumers and pod.state is State.PENDING and pod.refusal
            )
            if waiting and claim.object and claim.stored and not claim.releasing:
                claim.releasing = True
                yield ClaimWrite(claim.object, claim.stored, waiting, claim.finalized)


def _keys(uses: Iterable[ClaimUse]) -> Iterable[str]:
    return {use.key: None for use in uses if use.key}


def _unallocated(claims: list[Claim]) -> list[Claim]:
    return [claim for claim in claims if claim.demand and not claim.assignment]


def _joint_demand(claims: list[Claim]) -> DeviceDemand | None:
    if len(wanting := _unallocated(claims)) == 1:
        return wanting[0].demand
    return demand_of(tuple(claim.choices for claim in wanting)) if wanting else None


def _consumer(pod: Pod) -> api.Consumer:
    return api.Consumer(resource="pods", name=pod.name, uid=pod.uid)


def _may_use_devices(gang: Gang) -> bool:
    """A Job has no pods until it is admitted, and shows its devices only in its minimum."""
    in_minimum = any(map(is_device_class, gang.spec.min_resources))
    return in_minimum or any(pod.needs or pod.limits for pod in gang.pods.values())
