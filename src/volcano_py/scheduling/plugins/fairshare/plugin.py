"""The plugin `fairshare`."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, Self

from pydantic import Field, model_validator

from volcano_py.api.base import VALID_NAME
from volcano_py.api.quantity import CPU, MEMORY, format_amount
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.framework.arguments import Arguments, gathered
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.hooks import Rank
from volcano_py.scheduling.framework.shares import available, water_level
from volcano_py.scheduling.plugins.fairshare.holdings import Holdings
from volcano_py.scheduling.plugins.fairshare.usage_history import FairShareAccount, UsageHistory
from volcano_py.scheduling.plugins.queue_shares.limits import capability

_BY_QUEUE = "fairshare.resourceKey.<queue>"
_PREFIX = _BY_QUEUE.removesuffix("<queue>")


class FairShareArguments(Arguments):
    target_queues: str = Field(
        "",
        alias="fairshare.targetQueues",
        description="The queues to order, with commas; all if empty.",
    )
    resource: str = Field(
        "nvidia.com/gpu",
        min_length=1,
        alias="fairshare.resourceKey",
        description="The resource whose use is counted.",
    )
    resource_by_queue: dict[str, str] = Field(
        default_factory=dict,
        alias=_BY_QUEUE,
        description="The resource that is counted in one queue.",
    )
    half_life_minutes: int = Field(
        240,
        gt=0,
        le=10**9,
        alias="fairshare.halfLifeMinutes",
        description="After so long, past use counts half.",
    )
    gate: bool = Field(
        False,
        alias="fairshare.enableEnqueueGate",
        description="Whether a namespace that has its fair part is admitted no more.",
    )
    persist: bool = Field(
        False,
        alias="fairshare.persistState",
        description="Whether the history is kept in a ConfigMap.",
    )
    state_namespace: str = Field(
        "volcano-system",
        pattern=VALID_NAME.pattern,
        alias="fairshare.stateNamespace",
        description="That ConfigMap's namespace.",
    )
    state_name: str = Field(
        "fairshare-usage-state",
        pattern=VALID_NAME.pattern,
        alias="fairshare.stateConfigMap",
        description="Its name.",
    )
    flush_seconds: int = Field(
        30,
        gt=0,
        le=10**9,
        alias="fairshare.flushIntervalSeconds",
        description="How often it is written.",
    )

    @property
    def targets(self) -> set[str]:
        return {name.strip() for name in self.target_queues.split(",")} - {""}

    @model_validator(mode="before")
    @classmethod
    def _gather_resources(cls, given: Any) -> Any:
        return gathered(given, _BY_QUEUE)

    @model_validator(mode="after")
    def _only_for_targets(self) -> Self:
        for name in sorted(self.resource_by_queue.keys() - self.targets) if self.targets else ():
            raise ValueError(f"{_PREFIX}{name} names a queue that is not in fairshare.targetQueues")
        return self


class FairShare(Plugin[FairShareArguments]):
    """Inside a queue, the namespace that has used least lately goes first. It evicts nothing."""

    name = "fairshare"
    arguments_model = FairShareArguments
    measures = True

    def __init__(
        self, cluster: Cluster, arguments: FairShareArguments, flags: Mapping[str, bool]
    ) -> None:
        super().__init__(cluster, arguments, flags)
        self.history = UsageHistory(60 * arguments.half_life_minutes)
        self._targets = arguments.targets
        self._holdings = Holdings(cluster, self._resource)
        self._parts: dict[str, tuple[float, dict[str, int]]] | None = None

    def inherit(self, previous: Self) -> None:
        self._holdings.inherit(previous._holdings)
        self.history.time = previous.history.time
        self.history.billed_at = previous.history.billed_at
        # What was counted in another resource means nothing in this one.
        self.history.used = {
            account: used
            for account, used in previous.history.used.items()
            if previous._resource_in(account.queue) == self._resource_in(account.queue)
        }

    def ranks_namespaces_in(self, queue: Queue) -> bool:
        return bool(self._resource(queue))

    def gang_served(self) -> None:
        self._holdings.refresh()

    def open_session(self, now: float) -> None:
        rates = {
            account: amount * (1 if name in (CPU, MEMORY) else 1000)
            for account, amount in self._holdings.allocated.items()
            if (name := self._resource_in(account.queue))
        }
        self.history.advance(now, rates)
        self._holdings.refresh()
        self._parts = None

    def gang_rank(self, gang: Gang) -> Rank:
        if not self.ranks_namespaces_in(gang.queue):
            return 0, 0
        account = FairShareAccount(gang.queue.name, gang.namespace)
        held = self._holdings.allocated.get(account, 0)
        if not gang.admitted:
            held += self._holdings.inqueue.get(account, 0)
        return round(self.history.used.get(account, 0)), held

    def admits(self, gang: Gang) -> Refusal | bool:
        name = self._resource(gang.queue)
        account = FairShareAccount(gang.queue.name, gang.namespace)
        if not self.arguments.gate or not _wanted(gang, name):
            return False
        part = self._spent(account)
        if part is None:
            return False
        self.wake_when(gang, account, lambda: self._spent(account) is None)
        detail = (
            f"namespace {account.namespace} has its fair part of {gang.queue.scope},"
            f" {format_amount(name, int(part))} {name}"
        )
        return Refusal(Cause.QUOTA, detail, gang.queue.scope)

    def _spent(self, account: FairShareAccount) -> float | None:
        """Give the namespace's part of the queue if it holds or is admitted for all of that."""
        if self._parts is None:
            self._parts = self._divide()
        level, demands = self._parts.get(account.queue, (0, {}))
        part = min(level, demands.get(account.namespace, 0))
        held = self._holdings.allocated.get(account, 0) + self._holdings.inqueue.get(account, 0)
        return part if 0 < part <= held * (1 + 1e-9) else None

    def _divide(self) -> dict[str, tuple[float, dict[str, int]]]:
        cluster, holdings = self.cluster, self._holdings
        demands: dict[str, dict[str, int]] = {}
        amounts = [*holdings.allocated.items(), *holdings.inqueue.items()]
        for gang in chain(cluster.scheduling_queue.active, cluster.scheduling_queue.unschedulable):
            name = self._resource(gang.queue)
            if name and not gang.queue.refusal(gang.namespace):
                beyond = max(0, _wanted(gang, name) - gang.inqueue.get(name, 0))
                amounts.append((FairShareAccount(gang.queue.name, gang.namespace), beyond))
        for (queue, namespace), amount in amounts:
            by_namespace = demands.setdefault(queue, {})
            by_namespace[namespace] = by_namespace.get(namespace, 0) + amount
        parts, on_nodes = {}, cluster.nodes.capacity
        for queue, wanted in demands.items():
            name, count = self._resource_in(queue), len(wanted)
            total = min(capability(cluster.queues.by_name[queue], name), available(on_nodes, name))
            parts[queue] = water_level(total, [1] * count, [0] * count, [*wanted.values()]), wanted
        return parts

    def _resource(self, queue: Queue) -> str:
        return self._resource_in(queue.name)

    def _resource_in(self, queue: str) -> str:
        if self._targets and queue not in self._targets:
            return ""
        return self.arguments.resource_by_queue.get(queue, self.arguments.resource)


def _wanted(gang: Gang, name: str) -> int:
    """What it has yet to take. A Job's pods do not exist until it is admitted."""
    pending = sum(pod.shape.charge.get(name, 0) for pod in gang.pending.values())
    return max(pending, 0 if gang.admitted else gang.spec.min_resources.get(name, 0))
