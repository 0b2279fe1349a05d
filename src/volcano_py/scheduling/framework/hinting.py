"""Works out the queueing hints of a refused gang. Each is as narrow as is safe."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, runtime_checkable

from volcano_py.api.quantity import PODS, is_accelerator
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pending.hints import (
    ANY_DEVICE,
    ANY_RESOURCE,
    ClusterEvent,
    Hint,
    QuotaOf,
    RoomFor,
    UseOf,
)
from volcano_py.cluster.pending.neighbours import awaited_by
from volcano_py.cluster.pods.pod import total_charge
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.framework.policy import Policy

SHORTAGES = (Cause.NODES, Cause.QUOTA, Cause.SHARE)
"""The causes that the end of other work can cure."""


@runtime_checkable
class Rationing(Protocol):
    def rationed(self) -> Iterable[str]:
        """The resources for which this plugin keeps some queues off some of the nodes."""


def admission_hints(gang: Gang, refusal: Refusal, policy: Policy) -> Iterator[Hint]:
    minimum = gang.spec.min_resources
    if refusal.resource not in minimum:
        yield from (ClusterEvent.QUOTA, UseOf(ANY_RESOURCE))
        return
    yield from (QuotaOf(refusal.resource), UseOf(refusal.resource))
    if (shares := policy.shares) and len(gang.queue.lineage) > 1:
        # Once its queue is within its share, it is admitted in order to reclaim.
        deserved, used = shares.deserved(gang.queue), gang.queue.usage(admitting=True)
        for name, needed in minimum.items():
            over = name != PODS and used.get(name, 0) + needed > deserved.get(name, 0)
            if name == refusal.resource or (over and name in deserved):
                yield "quota", gang.queue.lineage[-2], name


def shortfall(gang: Gang, refusal: Refusal, policy: Policy) -> int:
    """How much must be given back before a `QuotaOf` hint is worth a try. 0 if that is unknown."""
    known = not (gang.admitted or policy.has_third_party)
    return refusal.needed - refusal.available if known else 0


def room_hints(gang: Gang, shortages: Sequence[Refusal], policy: Policy) -> Iterator[Hint]:
    pods = list(gang.pending.values())
    shapes = Counter(pod.shape for pod in pods)
    devices = gang.needs_devices
    for shape, count in shapes.items():
        yield RoomFor(shape, count, mixed=len(shapes) > 1)
        scarce = _scarce(shape.request, shortages)
        yield from map(UseOf, scarce if scarce or gang.with_costs else _all_of(shape.request))
    yield from map(UseOf, _rationed(gang, policy))
    over_quota = [refusal for refusal in shortages if refusal.cause is not Cause.NODES]
    if len(shapes) > 1:
        # The refusal on show is about one choice of its pods, and quota may rule out another.
        charge = total_charge(pods)
        hidden = gang.queue.over_capability(charge) or policy.over_quota(
            gang, charge, borrowing=True
        )
        if over_quota or hidden:
            yield ClusterEvent.QUOTA
    for refusal in over_quota:
        named = not devices and any(refusal.resource in shape.request for shape in shapes)
        yield QuotaOf(refusal.resource) if named else ClusterEvent.QUOTA


def need_hints(gang: Gang, policy: Policy) -> Iterator[Hint]:
    """For a gang that volumes or devices may hold back. Those can be freed on any node."""
    yield from (ClusterEvent.NEEDS, ClusterEvent.NODES)
    claims = policy.equivalence.cluster.devices
    only_claims = all(supply is claims for pod in gang.pending.values() for supply in pod.needs)
    yield UseOf(ANY_DEVICE if only_claims else ANY_RESOURCE)


def neighbour_hints(gang: Gang, policy: Policy) -> Iterator[Hint]:
    """What could open to the gang a node that has room for it already."""
    equivalence = policy.equivalence
    filters = [rule for rule in equivalence.pod_rules if rule in policy.neighbour_filters]
    yield from map(QuotaOf, _rationed(gang, policy))
    for pod in gang.pending.values():
        yield from awaited_by(pod, equivalence.cluster.affinity_index)
        if any(rule.applies_to(pod) for rule in filters):
            yield from (ClusterEvent.NEIGHBOURS, ClusterEvent.NODES, ClusterEvent.ROOM)
            yield UseOf(ANY_RESOURCE)


def _rationed(gang: Gang, policy: Policy) -> list[str]:
    """The gang's resources for which a quota by model, or a guarantee, may bar some nodes."""
    by_model = bool(policy.equivalence.cluster.models.masks)
    guaranteed = {name for plugin in policy.having(Rationing) for name in plugin.rationed()}
    if not (by_model or guaranteed):
        return []
    names = total_charge(gang.pending.values())
    return [name for name in names if name in guaranteed or (by_model and is_accelerator(name))]


def _scarce(request: dict[str, int], shortages: Sequence[Refusal]) -> list[str]:
    """The resources that the refusals name."""
    reasons = {reason for refusal in shortages for reason, _ in refusal.nodes}
    named = {refusal.resource for refusal in shortages}
    return [name for name in request if name in named or f"short of {name}" in reasons]


def _all_of(request: dict[str, int]) -> list[str]:
    return [name for name in request if name != PODS or len(request) == 1]
