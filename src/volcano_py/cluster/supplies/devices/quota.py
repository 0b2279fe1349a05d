"""Holds a pod to its queue's quota by the very devices that it would get.

What `firstAvailable`, `All` or a rounded capacity costs is known only on a node.
"""

from collections.abc import Callable, Iterator

import numpy as np

from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.gangs import Gangs
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.supplies.devices.claim import Claim
from volcano_py.cluster.supplies.devices.demand import Variant, quota_key
from volcano_py.cluster.supplies.devices.reach import Stock


class DeviceQuota:
    def __init__(
        self, gangs: Gangs, of_plugins: Callable[[Gang, Resources], Refusal | None]
    ) -> None:
        self._gangs = gangs
        self._of_plugins = of_plugins

    def affordable(self, pod: Pod, claims: list[Claim], stock: Stock) -> Mask:
        """By site, whether it has devices for the pod that the queue may take."""
        if self._unlisted(pod, stock.variant):
            return np.zeros(len(stock.slots), bool)
        allowed = [not refusal for refusal in self._refusals(pod, claims, stock)]
        free = stock.slots > 0
        if not all(allowed):
            free &= np.array(allowed)[stock.cost_codes]
        return free

    def refusal(self, pod: Pod, claims: list[Claim], stocks: list[Stock]) -> Refusal | None:
        """None if some site's devices are affordable, or if no site has any."""
        found = []
        for stock in stocks:
            if not self._unlisted(pod, stock.variant):
                refusals = list(self._refusals(pod, claims, stock))
                found += [refusals[code] for code in np.unique(stock.cost_codes[stock.slots > 0])]
        return found[0] if found and all(found) else None

    def unlisted_dimension(self, pod: Pod, claims: list[Claim]) -> Refusal | None:
        """Refuse a claim only if that rules out all its alternatives."""
        for claim in claims:
            found = [self._unlisted(pod, (want,)) for want in claim.choices]
            if found and all(found):
                return found[0]
        return None

    def _unlisted(self, pod: Pod, variant: Variant) -> Refusal | None:
        """A queue that limits a class allows requests for only those dimensions that it lists."""
        for ask in (ask for want in variant for ask in want.asks if ask.capacity):
            gang = self._gangs.of(pod)
            assert gang
            listed = {key for queue in gang.queue.lineage for key in queue.capability}
            if any(key.endswith(quota_key(ask.device_class)) for key in listed):
                for dimension, _ in ask.capacity:
                    if (key := quota_key(ask.device_class, dimension)) not in listed:
                        detail = f"the capability of {gang.queue.scope} does not list {key}"
                        return Refusal(Cause.QUOTA, detail, gang.queue.scope)
        return None

    def _refusals(self, pod: Pod, claims: list[Claim], stock: Stock) -> Iterator[Refusal | None]:
        """For each of the stock's costs."""
        gang = self._gangs.of(pod)
        assert gang
        unpaid: Resources = {}
        for claim in claims:
            if claim.assignment and not claim.cost.paid_by(gang.queue):
                add_to(unpaid, claim.cost.amounts)
        for cost in map(dict, stock.costs):
            add_to(cost, unpaid)
            if claims:  # Claims and limits may both count as one extended resource.
                add_to(cost, {n: q for n, q in pod.shape.request.items() if n in cost})
            yield gang.queue.over_capability(cost) or self._of_plugins(gang, cost)
