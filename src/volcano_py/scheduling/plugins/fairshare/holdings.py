"""What each namespace holds in each queue, without a pass over all gangs in every session."""

from collections.abc import Callable
from typing import NamedTuple, Self

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.queue import Queue
from volcano_py.scheduling.plugins.fairshare.usage_history import FairShareAccount


class _Holding(NamedTuple):
    account: FairShareAccount
    resource: str
    allocated: int
    inqueue: int


class Holdings:
    """Lags until `refresh`, so that the time before a change is billed as things stood."""

    def __init__(self, cluster: Cluster, resource_of: Callable[[Queue], str]) -> None:
        """`resource_of` names what is counted in a queue, and is empty if nothing is."""
        self.allocated: dict[FairShareAccount, int] = {}
        self.inqueue: dict[FairShareAccount, int] = {}
        self._resource_of = resource_of
        self._by_gang: dict[Gang, _Holding] = {}
        self._changed = dict.fromkeys(cluster.gangs)
        cluster.gangs.followers[Holdings] = self._follow

    def inherit(self, previous: Self) -> None:
        for gang, holding in previous._by_gang.items():
            if holding.resource == self._resource_of(gang.queue):
                self._by_gang[gang], self._changed[gang] = holding, None
                self._count(holding, 1)

    def refresh(self) -> None:
        while self._changed:
            gang, _ = self._changed.popitem()
            if old := self._by_gang.pop(gang, None):
                self._count(old, -1)
            name = self._resource_of(gang.queue)
            amounts = gang.allocated.get(name, 0), gang.inqueue.get(name, 0)
            if any(amounts):
                account = FairShareAccount(gang.queue.name, gang.namespace)
                new = self._by_gang[gang] = _Holding(account, name, *amounts)
                self._count(new, 1)

    def _follow(self, gang: Gang) -> None:
        if gang.allocated or gang.inqueue or gang in self._by_gang:
            self._changed[gang] = None
        else:  # Nobody refreshes once the plugin has left the config, so keep no ended gang.
            self._changed.pop(gang, None)

    def _count(self, holding: _Holding, step: int) -> None:
        for totals, amount in (
            (self.allocated, holding.allocated),
            (self.inqueue, holding.inqueue),
        ):
            if total := totals.pop(holding.account, 0) + step * amount:
                totals[holding.account] = total
