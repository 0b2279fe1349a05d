"""The plugin `proportion`."""

import math
from collections.abc import Iterable, Mapping, Sequence

from pydantic import Field

from volcano_py.api.quantity import PODS, Resources, add_to, is_model
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.framework.shares import dominant_share
from volcano_py.scheduling.plugins.queue_shares.oversized import exceeds
from volcano_py.scheduling.plugins.queue_shares.sharing import Sharing
from volcano_py.scheduling.plugins.queue_shares.usable_room import UsableRoom
from volcano_py.scheduling.plugins.queue_shares.weighted_shares import WeightedShares

_ROUNDING = 1 + 1e-9


class ProportionArguments(Arguments):
    lend_idle: bool = Field(
        True,
        alias="proportion.lendIdle",
        description="Whether a queue may borrow what others leave idle.",
    )
    use_deserved: bool = Field(
        False,
        alias="proportion.useDeserved",
        description="Whether a queue's `deserved` is its share, so that weights divide the rest.",
    )


class Proportion(Sharing[ProportionArguments]):
    """Divides the cluster among the queues that want it, by weight."""

    name = "proportion"
    arguments_model = ProportionArguments

    def __init__(
        self, cluster: Cluster, arguments: ProportionArguments, flags: Mapping[str, bool]
    ) -> None:
        super().__init__(cluster, arguments, flags)
        self._shares = WeightedShares(self.limits, use_deserved=arguments.use_deserved)
        self._parked: dict[Queue, Resources] = {}
        """What unschedulable gangs without pods want, as of these revisions and this capacity."""
        self._counted_at: tuple[int, int, Resources] | None = None
        self._room = UsableRoom(cluster, self.common)

    def open_session(self, now: float) -> None:
        super().open_session(now)
        if self._shares.limits is not self.limits:
            self._shares = WeightedShares(self.limits, use_deserved=self.arguments.use_deserved)
        limits, without_pods = self.limits, self._without_pods()
        division = self._room.divide(limits.total, without_pods, limits.unasked_guarantees())
        self._shares.update(without_pods, division)

    def queue_fields(self, queue: Queue) -> set[str]:
        fields = super().queue_fields(queue)
        own = {"weight", "deserved"} if self.arguments.use_deserved else {"weight"}
        return fields | own if fields else fields

    def _without_pods(self) -> dict[Queue, Resources]:
        """What the groups that await admission ask for. A Job has no pods until it is admitted."""
        waiting, capacity = self.cluster.scheduling_queue, dict(self.cluster.nodes.total)
        if self._counted_at != (
            state := (waiting.revision, self.cluster.queues.revision, capacity)
        ):
            classes = ((first, waiting.class_size(first)) for first in waiting.firsts())
            self._counted_at, self._parked = state, _wanted_without_pods(classes, capacity)
        wanted = _wanted_without_pods(((gang, 1) for gang in waiting.active), capacity)
        for queue in wanted.keys() & self._parked.keys():
            add_to(wanted[queue], self._parked[queue])
        return self._parked | wanted

    def _grew(self, queue: Queue, before: Mapping[str, float]) -> bool:
        now = self._shares.of(queue)
        return not now or any(now.get(name, 0) > amount for name, amount in before.items())

    def _await_larger_share(self, gang: Gang) -> None:
        """Nobody is notified when a share grows, as when another queue wants less."""
        queue = gang.queue.anchor
        if share := self._shares.of(queue):
            self.wake_when(gang, queue, lambda: self._grew(queue, share))

    def deserved(self, queue: Queue) -> Mapping[str, float]:
        return self._shares.of(queue.anchor)

    def standing(self, queue: Queue, used: Resources, *, direct: bool) -> tuple[float, ...]:
        shares, stated = self._shares.of(queue.anchor), self._shares.stated(queue.anchor)
        if any(used.get(name) and not amount for name, amount in stated.items()):
            return (math.inf,)
        return (dominant_share(self._counted(queue.anchor, used), shares),)

    def _counted(self, queue: Queue, amounts: Resources) -> Resources:
        """The amounts by which the queue is judged: those of `judged_by`, if there are any.

        So a queue that deserves 8 GPUs also gets the CPUs that come with them, whatever its weight.
        """
        names = self._shares.judged_by(queue)
        listed = {name: amounts[name] for name in names if amounts.get(name)}
        return listed or amounts

    def over_quota(self, gang: Gang, request: Resources, *, borrowing: bool) -> Refusal | None:
        refusal = super().over_quota(gang, request, borrowing=borrowing)
        if refusal or (borrowing and self.arguments.lend_idle):
            return refusal
        queue = gang.queue.anchor
        if any(is_model(name) and name not in self._shares.stated(queue) for name in request):
            return None
        refusal = self._over_share(queue, queue.allocated, request)
        if refusal and borrowing:
            if self._room.has_no_nodes(gang):
                return None  # The refusal for a lack of nodes is what an autoscaler acts on.
            self._await_larger_share(gang)
        return refusal

    def _over_share(self, queue: Queue, used: Resources, request: Resources) -> Refusal | None:
        deserved = self._shares.of(queue)
        for name, needed in self._counted(queue, request).items():
            left = deserved.get(name, 0) * _ROUNDING - used.get(name, 0)
            if needed > left and name != PODS:
                detail = "over the queue's fair share"
                return Refusal(Cause.SHARE, detail, queue.scope, name, needed, int(left))
        return None

    def entitled(self, gang: Gang) -> bool:
        allowed = super().entitled(gang)
        if not allowed:
            self._await_larger_share(gang)
        return allowed

    def _claims(self, side: Sequence[Queue], request: Resources, *, admitting: bool) -> bool:
        if model := next(filter(is_model, request), None):
            side = [queue for queue in side if model in self.deserved(queue)]
        return bool(side) and not self._over_share(
            side[0], side[0].usage(admitting=admitting), request
        )

    def _yields(self, side: Sequence[Queue], freed: Resources) -> bool:
        """Whether every queue of the side is over its share of one resource in `freed`.

        If only the leaf were, its branch would lose room to settle an imbalance inside it.
        """
        judged = self._counted(side[0], freed)
        # A model counts only if it is what is claimed, or if the queue has a share of it.
        ignored = (
            {PODS} if len(judged) == 1 or judged is not freed else {PODS, *filter(is_model, freed)}
        )
        return any(
            all(q.allocated.get(name, 0) > self.deserved(q).get(name, 0) * _ROUNDING for q in side)
            for name, amount in judged.items()
            if amount and name not in ignored
        )


def _wanted_without_pods(
    gangs: Iterable[tuple[Gang, int]], capacity: Resources
) -> dict[Queue, Resources]:
    """Each gang comes with the number of equal gangs that it stands for."""
    wanted: dict[Queue, Resources] = {}
    for gang, count in gangs:
        if not gang.pods and not gang.admitted and not exceeds(gang.spec.min_resources, capacity):
            add_to(wanted.setdefault(gang.queue.anchor, {}), gang.spec.min_resources, count)
    return wanted
