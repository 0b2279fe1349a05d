"""A cost that pods may share, such as a claim's devices. Each gang and queue pays it once."""

from collections.abc import Iterable, Iterator
from typing import Literal, Protocol, TypeAlias

from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.queues.queue import Queue


class PayingGang(Protocol):
    queue: Queue
    allocated: Resources


Account: TypeAlias = tuple[PayingGang | Queue, Literal["allocated", "demand"]]


class SharedCost:
    """If three pods of a queue use one claim of 2 GPUs, the queue pays for 2 and not for 6."""

    __slots__ = ("amounts", "gangs", "pods")

    def __init__(self) -> None:
        self.amounts: Resources = {}
        self.gangs: dict[str, int] = {}
        """How many pods of each gang share it, placed or not."""
        self.pods: dict[Account, int] = {}
        """How many pods each account pays it for."""

    @property
    def lead(self) -> str:
        """The one gang whose admission counts it."""
        return min(self.gangs, default="")

    def paid_by(self, queue: Queue) -> bool:
        return (queue, "allocated") in self.pods

    def charge(self, gang: PayingGang, step: int) -> None:
        self.count((gang, "allocated"), step)
        self.count((gang.queue, "allocated"), step)

    def count(self, account: Account, step: int) -> None:
        before = self.pods.pop(account, 0)
        if before + step:
            self.pods[account] = before + step
        if not (before and before + step):
            for total in _totals(account):
                add_to(total, self.amounts, step)

    def change(self, amounts: Resources) -> None:
        for account in self.pods if amounts != self.amounts else ():
            for total in _totals(account):
                add_to(total, self.amounts, -1)
                add_to(total, amounts)
        self.amounts = amounts


def least_total(
    gang: str, pods: Iterable[tuple[Resources, Iterable[SharedCost]]], count: int
) -> Resources:
    """At least what `count` of a gang's pods cost, given each one's request and costs.

    A request counts only under the names that the pod's costs add to.
    """
    seen: set[SharedCost] = set()
    by_pod = []
    for request, costs in pods:
        own: Resources = {}
        for cost in costs:
            if cost not in seen:
                seen.add(cost)
                add_to(own, cost.amounts, cost.lead == gang)
        by_pod.append({name: amount + request.get(name, 0) for name, amount in own.items()})
    total: Resources = {}
    for name in dict.fromkeys(name for own in by_pod for name in own):
        add_to(total, {name: sum(sorted(own.get(name, 0) for own in by_pod)[:count])})
    return total


def _totals(account: Account) -> Iterator[Resources]:
    payer, book = account
    for each in payer.lineage if isinstance(payer, Queue) else (payer,):
        yield getattr(each, book)
