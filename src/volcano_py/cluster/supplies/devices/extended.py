"""Extended resources that DRA devices stand behind, by a DeviceClass's `extendedResourceName`.

A node's devices of the class count as its allocatable, so that admission, queues and eviction treat
`nvidia.com/gpu` alike whatever serves it. That amount is an upper bound, since claims take devices
too. A waiting pod therefore also gets an implied claim, which exists only in the cache until the
pod is placed. On a node whose device plugin offers the resource, that claim asks for nothing.
"""

from collections.abc import Mapping
from typing import NamedTuple

from volcano_py.api.base import object_key
from volcano_py.api.devices import Consumer
from volcano_py.api.extended_resources import LimitRequest, claim_name
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.supplies.devices.claim import Assignment, Claim, ClaimUse
from volcano_py.cluster.supplies.devices.demand import DeviceAsk


class ImpliedClaimWrite(NamedTuple):
    """A pod's claim for its limits, to make and allocate. Without an assignment, one to delete."""

    key: str
    pod: Consumer
    requests: Mapping[LimitRequest, str]
    """With the DeviceClass of each."""
    assignment: Assignment | None

    @classmethod
    def of(cls, claim: Claim, pod: Pod) -> "ImpliedClaimWrite":
        results = claim.assignment.allocation.devices.results if claim.assignment else ()
        classes = {result.request: claim.classes[result.request] for result in results}
        requests = {each: classes[each.name] for each in pod.limits if each.name in classes}
        consumer = Consumer(resource="pods", name=pod.name, uid=pod.uid)
        return cls(claim.key, consumer, requests, claim.assignment)


def implied_use(pod: Pod, classes: Mapping[str, str]) -> ClaimUse | None:
    """None if devices stand behind none of its limits. `classes` goes by resource."""
    asks = tuple(
        DeviceAsk(name, classes[resource], (), count, (), resource=resource)
        for name, resource, count, _ in pod.limits
        if resource in classes
    )
    if not asks:
        return None
    key = object_key(pod.namespace, claim_name(pod.name, pod.uid))
    return ClaimUse("", key, generated=True, implied=True, asks=asks)
