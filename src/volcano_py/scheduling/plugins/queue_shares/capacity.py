"""The plugin `capacity`."""

import math
from collections.abc import Mapping, Sequence

from pydantic import Field

from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.framework.arguments import Arguments, ignored
from volcano_py.scheduling.framework.shares import dominant_share
from volcano_py.scheduling.plugins.queue_shares.sharing import Sharing

_CLAIMS = "whatever a pod claims is always counted"


class CapacityArguments(Arguments):
    ancestor_reclaim_level: int = Field(
        0,
        ge=0,
        alias="ancestorReclaimLevel",
        description="How many ancestors must be over their share too, for a queue to be reclaimed.",
    )
    devices: bool = ignored(True, "capacity.DynamicResourceAllocationEnable", _CLAIMS)
    device_capacity: bool = ignored(True, "capacity.DRAConsumableCapacityEnable", _CLAIMS)
    # So that this plugin can take the place of `proportion` in the preset.
    use_deserved: bool = ignored(True, "proportion.useDeserved", "capacity always uses `deserved`")


class Capacity(Sharing[CapacityArguments]):
    """Each queue deserves what its spec says, and borrows what is idle up to its capability."""

    name = "capacity"
    arguments_model = CapacityArguments
    excludes = ("proportion",)
    divides_tenants = True

    def deserved(self, queue: Queue) -> Mapping[str, float]:
        if not queue.guarantee and (not queue.deserved or (self.nested and queue.anchor is queue)):
            return queue.deserved
        deserved: dict[str, float] = dict(queue.deserved)
        if queue.anchor is not queue or not self.nested:
            deserved = {n: min(q, self.limits.ceiling(queue, n)) for n, q in deserved.items()}
        for name, floor in queue.guarantee.items():
            deserved[name] = max(floor, deserved.get(name, 0))
        return deserved

    def queue_fields(self, queue: Queue) -> set[str]:
        fields = super().queue_fields(queue)
        return fields | {"deserved"} if fields else fields

    def standing(self, queue: Queue, used: Resources, *, direct: bool) -> tuple[float, ...]:
        if deserved := self.deserved(queue):
            return _share(used, deserved), False, 0.0
        # Among queues that deserve nothing, the one that holds least of the cluster is next.
        held = dominant_share(used, self.limits.total)
        # No tenant can get ahead of direct work by claiming to deserve the whole cluster.
        return (held, False, 0.0) if direct else (1.0, True, held)

    def _claims(self, side: Sequence[Queue], request: Resources, *, admitting: bool) -> bool:
        return any(self._within(queue, request, admitting) for queue in self._nearest(side))

    def _within(self, queue: Queue, request: Resources, admitting: bool) -> bool:
        used, deserved = queue.usage(admitting=admitting), self.deserved(queue)
        return any(
            0 < needed <= deserved.get(name, 0) - used.get(name, 0)
            for name, needed in request.items()
        )

    def _yields(self, side: Sequence[Queue], freed: Resources) -> bool:
        return all(self._excess(queue, freed) > 1 for queue in self._nearest(side))

    def _excess(self, queue: Queue, freed: Resources) -> float:
        """Its share of the resources in `freed`; infinite if it deserves none of them."""
        deserved = self.deserved(queue)
        names = [name for name in freed.keys() & deserved.keys() if freed[name]]
        return max(
            (_ratio(queue.allocated.get(name, 0), deserved[name]) for name in names),
            default=math.inf,
        )

    def _prevails(
        self,
        gaining: Sequence[Queue],
        losing: Sequence[Queue],
        freed: Resources,
        request: Resources | None,
    ) -> bool:
        """Whether the gaining queue stays within `deserved`, or at least below the losing one."""
        for queue in self._nearest(gaining):
            if request is None:
                if self._within(queue, dict.fromkeys(freed, 1), False):
                    return True
            elif self._within(queue, request, False):
                # Two queues can each be within on one resource and over on another. Room then
                # only moves toward the lower share, or they would evict each other for ever.
                after = dict(queue.allocated)
                add_to(after, request)
                asked = {n: q for n, q in self.deserved(queue).items() if request.get(n)}
                share = _share(after, asked)
                if share <= 1 or (losing and share < self._excess(losing[0], freed)):
                    return True
        return False

    def _nearest(self, side: Sequence[Queue]) -> Sequence[Queue]:
        return side[: 1 + self.arguments.ancestor_reclaim_level]


def _share(used: Resources, deserved: Mapping[str, float]) -> float:
    share = 0.0
    for name, amount in deserved.items():
        if name in used and (ratio := _ratio(used[name], amount)) > share:
            share = ratio
    return share


def _ratio(used: int, deserved: float) -> float:
    return used / deserved if deserved else math.inf if used else 0.0
