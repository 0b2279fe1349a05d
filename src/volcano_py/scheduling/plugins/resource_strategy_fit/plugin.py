"""Packs or spreads each resource, and keeps pods that need no accelerator out of their way."""

from typing import NamedTuple

import numpy as np

from volcano_py.plugin import Gang, Load, Mask, Plugin, Pod, Scores, Shape, Verdicts
from volcano_py.scheduling.plugins.resource_strategy_fit.arguments import (
    ResourceStrategyArguments,
    Strategy,
    own_strategies,
)

_POINTS = 100


class _StrategyTraits(NamedTuple):
    strategies: tuple[Strategy, ...] | None
    """The pod's own, if it overrides the config."""
    per_pod: bool
    """Whether it must leave CPU and memory for idle scarce resources."""


class ResourceStrategyFit(Plugin[ResourceStrategyArguments]):
    """Packs some resources and spreads others, and can keep other pods off accelerators' nodes."""

    name = "resource-strategy-fit"
    arguments_model = ResourceStrategyArguments
    replaceable = True

    def pod_traits(self, gang: Gang, pod: Pod) -> _StrategyTraits | None:
        scarce, strategies = self.arguments.proportional.scarce, own_strategies(pod.annotations)
        must_leave_room = bool(scarce) and pod.shape.request.keys().isdisjoint(scarce)
        if strategies is None and not must_leave_room:
            return None
        return _StrategyTraits(strategies, must_leave_room)

    def score_load(self, shape: Shape, load: Load) -> Scores | None:
        if not (strategies := self._strategies(shape)):
            return None
        scale = _POINTS * self.arguments.weight / sum(each.weight for each in strategies)
        first, *others = (
            scale * weight * (load[resource] if packs else 1 - load[resource])
            for resource, packs, weight in strategies
        )
        return sum(others, first)

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores | None:
        """Scarce resource avoidance: the fewer of those resources a node has, the better."""
        sra = self.arguments.sra
        weights = {name: sra.weights.get(name, 1) for name in sra.scarce}
        if not (total := sum(weights.values())):
            return None
        lacking = [weight * ~self._offering(name) for name, weight in weights.items()]
        scores: Scores = _POINTS * sra.weight / total * np.sum(lacking, axis=0)
        return scores

    def filter_pod(self, pod: Pod) -> Verdicts:
        """With 2 idle GPUs and 4 cores kept for each, a pod must leave 8 cores free."""
        proportional, request = self.arguments.proportional, pod.shape.request
        for scarce in proportional.scarce:
            idle = self.room(scarce)
            for name, kept in proportional.kept_for(scarce).items():
                left = self.room(name) - request.get(name, 0)
                yield f"keeping {name} for idle {scarce}", (idle <= 0) | (left >= idle * kept)

    def _strategies(self, shape: Shape) -> list[Strategy]:
        """For the resources that the pod asks for."""
        traits = self.traits_of(shape)
        if traits and traits.strategies is not None:
            return [each for each in traits.strategies if each.resource in shape.request]
        return list(filter(None, map(self.arguments.strategy_for, shape.request)))

    def _offering(self, resource: str) -> Mask:
        return self.per_node(resource, lambda node: resource in node.allocatable, bool)
