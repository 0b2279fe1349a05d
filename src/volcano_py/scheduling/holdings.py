"""What each namespace holds in each queue, without a pass over all gangs in every session."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from volcano_py.api.quantity import PODS
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gang import Gang
from volcano_py.cluster.queues import Queue
from volcano_py.scheduling.usage_history import Account

_SEARCH_SECONDS = 60


class _Holding(NamedTuple):
    account: Account
    allocated: int
    inqueue: int
    pods: int


class Holdings:
    def __init__(self, cluster: Cluster, resource_of: Callable[[Queue], str]) -> None:
        """`resource_of` names what is counted in a queue, and is empty if nothing is."""
        self.allocated: dict[Account, int] = {}
        self.inqueue: dict[Account, int] = {}
        self._cluster = cluster
        self._resource_of = resource_of
        self._by_gang: dict[Gang, _Holding] = {}
        self._promised: set[Gang] = set()
        self._pods = 0
        self._searched_at: float | None = None

    def refresh(self, now: float) -> None:
        """Follow the gangs known to have changed, and look further only if that does not add up."""
        gangs, root = self._cluster.gangs, self._cluster.queues.root
        if self._searched_at is not None:
            self._note_all((*gangs.unreported, *self._promised))
            # A start and an end that we both missed would cancel out in the count of pods.
            recent = 0 <= now - self._searched_at < _SEARCH_SECONDS
            if recent and self._pods == root.allocated.get(PODS, 0):
                return
            self._note_all(self._missed())
        if self._searched_at is None or self._pods != root.allocated.get(PODS, 0):
            self.allocated, self.inqueue, self._by_gang, self._pods = {}, {}, {}, 0
            self._note_all(gangs)
        self._searched_at = now

    def _missed(self) -> list[Gang]:
        known = self._by_gang
        return [
            *[
                gang
                for gang, (account, _, _, pods) in known.items()
                if pods != gang.allocated.get(PODS, 0) or account.queue != gang.queue.name
            ],
            *[g for g in self._cluster.gangs if g not in known and (g.allocated or g.inqueue)],
        ]

    def _note_all(self, gangs: Iterable[Gang]) -> None:
        for gang in gangs:
            self.note(gang)

    def note(self, gang: Gang) -> None:
        if old := self._by_gang.pop(gang, None):
            self._count(old, -1)
        self._promised.discard(gang)
        cluster, queue = self._cluster, gang.queue
        if (gang.allocated or gang.inqueue) and cluster.gangs.by_key.get(gang.key) is gang:
            name = self._resource_of(queue)
            new = self._by_gang[gang] = _Holding(
                Account(queue.name, gang.namespace),
                gang.allocated.get(name, 0),
                gang.inqueue.get(name, 0),
                gang.allocated.get(PODS, 0) if queue.lineage[-1] is cluster.queues.root else 0,
            )
            self._count(new, 1)
            if new.inqueue:
                self._promised.add(gang)

    def _count(self, holding: _Holding, step: int) -> None:
        self._pods += step * holding.pods
        for totals, amount in (
            (self.allocated, holding.allocated),
            (self.inqueue, holding.inqueue),
        ):
            if total := totals.pop(holding.account, 0) + step * amount:
                totals[holding.account] = total
