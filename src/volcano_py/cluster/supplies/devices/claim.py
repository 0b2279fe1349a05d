"""The cache's record of a ResourceClaim."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from volcano_py.api.base import object_key
from volcano_py.api.devices import FINALIZER, Allocation, DeviceClaim, ResourceClaim
from volcano_py.api.pod import PodObject
from volcano_py.api.quantity import Resources, add_to
from volcano_py.api.selectors import NodeSelector
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.queues.shared_cost import SharedCost
from volcano_py.cluster.supplies.devices.allocation import grant_of
from volcano_py.cluster.supplies.devices.demand import (
    Choices,
    ClaimDemand,
    DeviceAsk,
    DeviceDemand,
    UnsupportedError,
    choices_of,
    demand_of,
)
from volcano_py.cluster.supplies.devices.device import DeviceId
from volcano_py.cluster.supplies.devices.reach import DeviceReach, cost_of_grant


class ClaimUse(NamedTuple):
    """An entry of a pod's `resourceClaims`, or the claim that its limits imply."""

    name: str
    key: str
    """Empty until the claim has been made from its template."""
    generated: bool
    implied: bool = False
    asks: tuple[DeviceAsk, ...] = ()
    """What an implied claim asks for, while its pod waits."""

    @classmethod
    def all_of(cls, pod: PodObject) -> "tuple[ClaimUse, ...]":
        made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
        uses = []
        for entry in pod.spec.resource_claims:
            name = entry.resource_claim_name or made.get(entry.name)
            if name or entry.name not in made:  # A status without a name says that none is needed.
                key = object_key(pod.metadata.namespace, name) if name else ""
                uses.append(cls(entry.name, key, not entry.resource_claim_name))
        if pod.spec.node_name and (status := pod.status.extended_resource_claim_status):
            key = object_key(pod.metadata.namespace, status.resource_claim_name)
            uses.append(cls("", key, generated=True, implied=True))
        return tuple(uses)


class Assignment(NamedTuple):
    """An allocation, read once."""

    allocation: Allocation
    grants: tuple[tuple[DeviceId, Resources], ...]

    @classmethod
    def of(cls, allocation: Allocation) -> "Assignment":
        return cls(allocation, tuple(map(grant_of, allocation.devices.results)))

    @property
    def reach(self) -> NodeSelector | None:
        return self.allocation.node_selector

    def same(self, other: "Assignment | None") -> bool:
        return other is not None and (self.grants, self.reach) == (other.grants, other.reach)


@dataclass(eq=False, slots=True)
class Claim:
    """Exists before and after its object, for as long as pods name it."""

    key: str
    object: ResourceClaim | None = None
    choices: Choices = ()
    demand: DeviceDemand | None = None
    unsupported: str = ""
    implied: bool = False
    """Whether it stands for a pod's limits. Those say what it asks, and it may have no object."""
    classes: Mapping[str, str] = field(default_factory=dict)
    """The DeviceClass of each request."""
    stored: Assignment | None = None
    consumers: frozenset[str] = frozenset()
    """The UIDs that it is reserved for."""
    assumed: Assignment | None = None
    """What we gave it, until the API server shows that for every sponsor."""
    sponsors: dict[str, bool] = field(default_factory=dict)
    """By UID, the pods that were placed with `assumed`, and whether it is being written."""
    users: set[str] = field(default_factory=set)
    """The UIDs of its pods that are on a node."""
    departed: frozenset[str] = frozenset()
    """The consumers that have been on a node and are no longer."""
    named_by: dict[str, Pod] = field(default_factory=dict)
    """Our pods that wait or run."""
    releasing: bool = False
    counted: tuple[Assignment, ...] = ()
    cost: SharedCost = field(default_factory=SharedCost)

    @property
    def assignment(self) -> Assignment | None:
        return self.stored or self.assumed

    @property
    def finalized(self) -> bool:
        return self.object is not None and FINALIZER in self.object.metadata.finalizers

    @property
    def draining(self) -> bool:
        """Whether all its pods have gone, so that kube-controller-manager will deallocate it."""
        gone = bool(self.consumers) and self.consumers <= self.departed
        return gone and not self.users and self.finalized

    @property
    def standing(self) -> tuple[bool, str]:
        """Whether just one pod names it, and which gang is admitted for it."""
        return len(self.named_by) == 1, self.cost.lead

    def name_by(self, pod: Pod, gang: str, *, present: bool) -> None:
        add_to(self.cost.gangs, {gang: 1 if present else -1})
        if present:
            self.named_by[pod.key] = pod
        else:
            del self.named_by[pod.key]

    def imply(self, asks: tuple[DeviceAsk, ...]) -> None:
        self.implied = True
        if asks:
            self.choices = _interned((ClaimDemand(asks),))
            self.demand = demand_of((self.choices,))
            self.classes = {**self.classes, **{ask.name: ask.device_class for ask in asks}}

    def take(self, seen: ResourceClaim | None) -> None:
        old, self.object, self.releasing = self.object, seen, False
        if seen:
            self.classes = {**self.classes, **_classes(seen.spec.devices)}
        if self.implied:  # Its object is made, or made again, while its pod is being bound.
            self.sponsors = {uid: sent for uid, sent in self.sponsors.items() if uid in self.users}
        elif not (old and seen and old.metadata.uid == seen.metadata.uid):
            self.assumed, self.sponsors = None, {}
            self.choices, self.demand, self.unsupported = (), None, ""
            try:
                if seen:
                    self.choices = _interned(choices_of(seen.spec.devices))
                    self.demand = demand_of((self.choices,))
            except UnsupportedError as error:
                self.unsupported = str(error)
        allocation = seen.status.allocation if seen else None
        self.stored = Assignment.of(allocation) if allocation else None
        self.consumers = frozenset(each.uid for each in seen.status.reserved_for) if seen else _NONE
        self.departed &= self.consumers
        for uid in self.consumers & self.sponsors.keys():
            del self.sponsors[uid]

    def price(self, reach: DeviceReach) -> Resources:
        """What its devices cost a queue or, until it has some, the least that they will."""
        if not (assignment := self.assignment):
            return reach.with_extended(self.demand.least) if self.demand else {}
        cost: Resources = {}
        results = assignment.allocation.devices.results
        for result, (device, grant) in zip(results, assignment.grants, strict=True):
            name = self.classes.get(result.request, "")
            add_to(cost, cost_of_grant(name, reach.inventory.traits(device), grant))
        return cost if self.implied else reach.with_extended(cost)


_NONE = frozenset[str]()


@lru_cache(maxsize=1024)
def _interned(choices: Choices) -> Choices:
    return choices


def _classes(claim: DeviceClaim) -> dict[str, str]:
    classes = {}
    for request in claim.requests or ():
        if request.exactly:
            classes[request.name] = request.exactly.device_class_name
        for each in request.first_available:
            classes[f"{request.name}/{each.name}"] = each.device_class_name
    return classes
