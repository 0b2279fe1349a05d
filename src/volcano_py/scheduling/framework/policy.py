"""The configured plugins, and how their answers combine."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from volcano_py.api.quantity import Resources
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Refusal
from volcano_py.cluster.scope.node_scope import NodeScope
from volcano_py.scheduling.eviction.progress import opts_out_of_eviction
from volcano_py.scheduling.framework import hooks
from volcano_py.scheduling.framework.hooks import Arguments, Plugin
from volcano_py.scheduling.framework.isolation import GuardedPlugin

_ENABLE = (
    "JobOrder JobReady JobPipelined JobEnqueued JobStarving TaskOrder QueueOrder Preemptable "
    "Reclaimable Preemptive Predicate BestNode NodeOrder TargetJob ReservedNodes Hierarchy"
)
_ENABLED = (
    "Victim Overused Allocatable HyperNodeOrder HyperNodeGradient SubJobReady SubJobPipelined "
    "SubJobOrder ClusterOrder"
)
FLAGS = (*(f"enable{f}" for f in _ENABLE.split()), *(f"enabled{f}" for f in _ENABLED.split()))
"""All of Volcano's, so that its configs load. Those that name no hook of ours do nothing."""


class PluginChoice(NamedTuple):
    plugin: type[Plugin[Any]]
    arguments: Arguments
    flags: Mapping[str, bool]


class Policy:
    def __init__(self, cluster: Cluster, tiers: Sequence[Sequence[PluginChoice]]) -> None:
        built = [[c.plugin(cluster, c.arguments, c.flags) for c in tier] for tier in tiers]
        self.plugins = {plugin.name: plugin for tier in built for plugin in tier}
        self._guarded = {
            name: GuardedPlugin(plugin, cluster.faults)
            for name, plugin in self.plugins.items()
            if not plugin.__module__.startswith("volcano_py.")
        }
        self.classes = not self._guarded
        """Whether like gangs may sleep as one. Others' plugins can tell them apart by anything."""
        self.queue_orders: list[hooks.QueueOrder] = self.having(
            hooks.QueueOrder, "enableQueueOrder"
        )
        self.gang_orders: list[hooks.GangOrder] = self.having(hooks.GangOrder, "enableJobOrder")
        self.pod_orders: list[hooks.PodOrder] = self.having(hooks.PodOrder, "enableTaskOrder")
        self.admission_tiers: list[list[hooks.Admission]] = [
            self._among(tier, hooks.Admission, "enableJobEnqueued") for tier in built
        ]
        self.quotas: list[hooks.Quota] = self.having(hooks.Quota, "enabledAllocatable")
        self.node_filters: list[hooks.NodeFilter] = self.having(hooks.NodeFilter, "enablePredicate")
        self.neighbour_filters: list[hooks.NeighbourFilter] = self.having(
            hooks.NeighbourFilter, "enablePredicate"
        )
        self.node_scores: list[hooks.NodeScore] = self.having(hooks.NodeScore, "enableNodeOrder")
        self.load_scores: list[hooks.LoadScore] = self.having(hooks.LoadScore, "enableNodeOrder")
        self.neighbour_scores: list[hooks.NeighbourScore] = self.having(
            hooks.NeighbourScore, "enableNodeOrder"
        )
        self.protections: list[hooks.Protection] = self.having(hooks.Protection)
        self.budgets: list[hooks.Budget] = self.having(hooks.Budget)
        self.deadlines: list[hooks.Deadline] = self.having(hooks.Deadline)
        if cluster.node_scope.limited:
            self.node_filters.insert(0, cluster.node_scope)
            self.node_scores.append(cluster.node_scope)

    def filters_only(self, node_scope: NodeScope) -> "Policy":
        """For asking what would fit in another territory. Of its nodes, the first wins."""
        other = copy.copy(self)
        other.node_filters = [node_scope, *self.having(hooks.NodeFilter, "enablePredicate")]
        other.plugins, other.node_scores, other.load_scores, other.neighbour_scores = {}, [], [], []
        return other

    def having(self, hook: type, flag: str = "") -> list[Any]:
        """The plugins that implement a hook and do not have it turned off, in config order."""
        return self._among(self.plugins.values(), hook, flag)

    def _among(self, plugins: Iterable[Plugin[Any]], hook: type, flag: str) -> list[Any]:
        guarded = self._guarded if issubclass(GuardedPlugin, hook) else {}
        return [
            guarded.get(plugin.name, plugin)
            for plugin in plugins
            if plugin.flags.get(flag, True) and isinstance(plugin, hook)
        ]

    def gang_key(self, gang: Gang) -> tuple[Any, ...]:
        return *[order.gang_rank(gang) for order in self.gang_orders], gang.spec.created, gang.key

    def pod_key(self, pod: Pod) -> tuple[Any, ...]:
        suffix = pod.key.rpartition("-")[2]
        index = int(suffix) if suffix.isdecimal() else -1
        return *[order.pod_rank(pod) for order in self.pod_orders], index, pod.created, pod.key

    def admission_refusal(self, gang: Gang) -> Refusal | None:
        for tier in self.admission_tiers:
            votes = [voter.admits(gang) for voter in tier]
            for vote in votes:
                if isinstance(vote, Refusal):
                    return vote
            if any(votes):
                break
        return None

    def over_quota(self, gang: Gang, request: Resources, *, borrowing: bool) -> Refusal | None:
        for quota in self.quotas:
            if refusal := quota.over_quota(gang, request, borrowing=borrowing):
                return refusal
        return None

    def overdue_at(self, gang: Gang) -> float:
        return min(deadline.overdue_at(gang) for deadline in self.deadlines)

    def may_disrupt(self, pods: Collection[Pod], earlier: Collection[Pod] = ()) -> bool:
        return all(budget.may_disrupt(pods, earlier) for budget in self.budgets)

    def protects(self, gang: Gang, pod: Pod) -> bool:
        """Whether anything forbids evicting the pod. An unreadable `preemptable` does."""
        return opts_out_of_eviction(gang, pod) or any(p.protects(pod) for p in self.protections)
