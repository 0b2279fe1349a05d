"""The configured plugins, and how their answers combine."""

import copy
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from volcano_py.api.quantity import Resources
from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape, variant
from volcano_py.cluster.policy_view import ChoosesCards, PolicyView
from volcano_py.cluster.refusal import Refusal
from volcano_py.cluster.scope.node_scope import NodeScope
from volcano_py.scheduling.framework import hooks
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.equivalence import Equivalence
from volcano_py.scheduling.framework.guard import GuardedPlugin
from volcano_py.scheduling.framework.model_quota import ModelQuota
from volcano_py.scheduling.framework.pod_rules import PlacementLog, PodRule
from volcano_py.scheduling.framework.progress import opts_out_of_eviction
from volcano_py.scheduling.framework.spent_budgets import SpentModels


class PluginChoice(NamedTuple):
    """One entry of a tier in the config."""

    plugin: type[Plugin[Any]]
    arguments: Arguments
    flags: Mapping[str, bool]


def is_built_in(plugin: type) -> bool:
    return plugin.__module__.startswith("volcano_py.")


class Policy(PolicyView):
    """The plugins of one config, sorted by hook. The core asks them only through this."""

    def __init__(self, cluster: Cluster, tiers: Sequence[Sequence[PluginChoice]]) -> None:
        built = [[c.plugin(cluster, c.arguments, c.flags) for c in tier] for tier in tiers]
        self.plugins = {plugin.name: plugin for tier in built for plugin in tier}
        self.now = 0.0
        self.sessions = 0
        self._cluster = cluster
        self._having: dict[tuple[type, str], list[Any]] = {}
        self._guarded = {
            name: GuardedPlugin(plugin, cluster.faults)
            for name, plugin in self.plugins.items()
            if not is_built_in(type(plugin))
        }
        self.expires_at = math.inf
        """When some plugin's answers next change by time alone."""

        self.queue_orders: list[hooks.QueueOrder] = self.having(hooks.QueueOrder)
        self.gang_orders: list[hooks.GangOrder] = self.having(hooks.GangOrder)
        self.pod_orders: list[hooks.PodOrder] = self.having(hooks.PodOrder)
        self.admission_tiers: list[list[hooks.Admission]] = [
            self._among(tier, hooks.Admission) for tier in built
        ]
        self.quotas: list[hooks.Quota] = self.having(hooks.Quota)
        self.shares: hooks.QueueShares | None = next(iter(self.having(hooks.QueueShares)), None)
        self._sharing = self.shares if isinstance(self.shares, Plugin) else None
        self.protections: list[hooks.Protection] = self.having(hooks.Protection)
        self._timed_protections: list[hooks.TimedProtection] = self.having(hooks.TimedProtection)
        self.disruption_budgets: list[hooks.Budget] = self.having(hooks.Budget)
        self.deadlines: list[hooks.Deadline] = self.having(hooks.Deadline)
        for chooser in self.having(ChoosesCards):
            self.card_policy = chooser.card_policy()

        self._pod_traits = self.having(hooks.PodTraits)
        self.has_traits = bool(self._pod_traits)
        listeners = self.having(hooks.PlacementEvents)
        cluster.gangs.followers.pop(PlacementLog, None)
        self._log = PlacementLog(cluster, listeners) if listeners else None
        pod_filters, pod_scores = self._rules(hooks.PodFilter), self._rules(hooks.PodScore)
        self.equivalence = Equivalence(
            cluster,
            self.having(hooks.GangTraits),
            [*pod_filters, *pod_scores],
            any(rule.enforces_anti_affinity() for rule in self.having(hooks.KeepsPodsApart)),
            any(rule.enforces_host_ports() for rule in self.having(hooks.KeepsPodsApart)),
            opaque_admission=self._any_opaque(hooks.Admission),
            opaque_gangs=self._any_opaque(hooks.Quota) or self._any_opaque(hooks.Deadline),
        )
        self._opaque_order = self._any_opaque(hooks.GangOrder)

        self.model_quota = ModelQuota(cluster, self.shares)
        self.node_filters: list[hooks.NodeFilter] = [*self.having(hooks.NodeFilter)]
        self.node_scores: list[hooks.NodeScore] = [*self.having(hooks.NodeScore)]
        self.load_scores: list[hooks.LoadScore] = self.having(hooks.LoadScore)
        self.room_scores: list[hooks.RoomScore] = self.having(hooks.RoomScore)
        self.neighbour_filters: list[hooks.NeighbourFilter] = [
            *self.having(hooks.NeighbourFilter),
            SpentModels(cluster),
            *pod_filters,
            self.model_quota,
        ]
        self.neighbour_scores: list[hooks.NeighbourScore] = [
            *self.having(hooks.NeighbourScore),
            *pod_scores,
            self.model_quota,
        ]
        if cluster.node_scope.limited:
            self.node_filters.insert(0, cluster.node_scope)
            self.node_scores.append(cluster.node_scope)

    @property
    def has_third_party(self) -> bool:
        return bool(self._guarded)

    def having(self, hook: type, flag: str = "") -> list[Any]:
        """The plugins that implement a hook and do not have it turned off, in config order."""
        if (hook, flag) not in self._having:
            self._having[hook, flag] = self._among(self.plugins.values(), hook, flag)
        return self._having[hook, flag]

    def filters_only(self, node_scope: NodeScope) -> "Policy":
        """For asking what would fit on other nodes than ours. Of those that fit, the first wins."""
        other = copy.copy(self)
        other.node_filters = [node_scope, *self.having(hooks.NodeFilter)]
        other.node_scores, other.load_scores = [], []
        other.room_scores, other.neighbour_scores = [], []
        return other

    def open_session(self, now: float) -> None:
        self.now = now
        self.sessions += 1
        for plugin in self.plugins.values():
            if plugin is not self._sharing:
                plugin.open_session(now)
        if self._log:
            self._log.flush()
        if now >= self.expires_at:
            self._cluster.rules_changed()
        expiries = (plugin.expires_at(now) for plugin in self.having(hooks.Expiry))
        self.expires_at = min((time for time in expiries if time > now), default=math.inf)
        self._cluster.scheduling_queue.line_up_by(
            self.gang_sort_key if self._opaque_order else None
        )

    def divide_shares(self) -> None:
        """Call last, on a settled cache, since shares go by the nodes that pods may use."""
        if self._sharing:
            self._sharing.open_session(self.now)

    # Order

    def gang_sort_key(self, gang: Gang) -> tuple[Any, ...]:
        return *[order.gang_rank(gang) for order in self.gang_orders], gang.spec.created, gang.key

    def pod_sort_key(self, pod: Pod) -> tuple[Any, ...]:
        suffix = pod.key.rpartition("-")[2]
        index = int(suffix) if suffix.isdecimal() else -1
        return *[order.pod_rank(pod) for order in self.pod_orders], index, pod.created, pod.key

    # Admission and quota

    def admission_refusal(self, gang: Gang, *, with_eviction: bool = False) -> Refusal | None:
        """`with_eviction` takes a refusal that eviction could answer for a permit."""
        for tier in self.admission_tiers:
            votes = [voter.admits(gang) for voter in tier]
            for vote in votes:
                if isinstance(vote, Refusal) and not (with_eviction and vote.eviction_helps):
                    return vote
            if any(votes):
                break
        return None

    def over_quota(self, gang: Gang, request: Resources, *, borrowing: bool) -> Refusal | None:
        if self._log:
            self._log.flush()
        for quota in self.quotas:
            if refusal := quota.over_quota(gang, request, borrowing=borrowing):
                return refusal
        return None

    # Eviction

    def protected_until(self, gang: Gang, pod: Pod) -> float:
        ends = (plugin.protected_until(gang, pod) for plugin in self._timed_protections)
        return max(ends, default=-math.inf)

    def vetoes(self, gang: Gang, pod: Pod) -> bool:
        """Whether a plugin forbids evicting the pod now."""
        return self.now < self.protected_until(gang, pod) or any(
            plugin.protects(pod) for plugin in self.protections
        )

    def protects(self, gang: Gang, pod: Pod) -> bool:
        """Whether a plugin or the pod's own `preemptable` forbids evicting it."""
        return opts_out_of_eviction(gang, pod) or self.vetoes(gang, pod)

    def may_disrupt(self, pods: Collection[Pod], earlier: Collection[Pod] = ()) -> bool:
        return all(budget.may_disrupt(pods, earlier) for budget in self.disruption_budgets)

    # What the cache tells and asks

    def assign_traits(self, gang: Gang, pod: Pod) -> None:
        answers = ((plugin.name, plugin.pod_traits(gang, pod)) for plugin in self._pod_traits)
        traits = tuple([answer for answer in answers if answer[1] is not None])
        pod.shape = variant(pod.shape, pod.shape.devices, traits)

    def allowed_nodes(self, shape: Shape) -> Mask:
        cluster = self._cluster
        allowed = np.ones(len(cluster.nodes), bool)
        # Queues share the whole cluster, however it is divided into shards.
        rules = [replace(cluster.node_scope, shard=None), *self.having(hooks.NodeFilter)]
        with suppress(Exception):  # It is reported when a pod of the shape has its turn.
            for _, passes in (verdict for rule in rules for verdict in rule.filter_nodes(shape)):
                allowed &= passes
        return allowed

    def placed(self, pod: Pod) -> None:
        if self._log:
            self._log.placed(pod)

    def unplaced(self, pod: Pod) -> None:
        if self._log:
            self._log.unplaced(pod)

    def _among(self, plugins: Iterable[Plugin[Any]], hook: type, flag: str = "") -> list[Any]:
        flag = flag or hooks.FLAG_OF.get(hook, "")
        return [
            guard if isinstance(guard := self._guarded.get(plugin.name), hook) else plugin
            for plugin in plugins
            if plugin.flags.get(flag, True) and isinstance(plugin, hook)
        ]

    def _rules(self, hook: type) -> list[PodRule]:
        return [
            PodRule(plugin, self._log, has_traits=plugin in self._pod_traits)
            for plugin in self.having(hook)
        ]

    def _any_opaque(self, hook: type) -> bool:
        """Whether a third party's plugin has the hook, and does not say what it reads of a gang."""
        return any(
            plugin.name in self._guarded and not hasattr(self.plugins[plugin.name], "gang_traits")
            for plugin in self.having(hook)
        )
