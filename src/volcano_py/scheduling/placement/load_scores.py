"""The part of a node's score that depends on its load, remembered by the node's size and room.

Packing takes equal nodes through the same few states again and again, so most scores have been
worked out before, for another node. A look-up costs a tenth of a pass through the plugins.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from volcano_py.cluster.arrays import RULED_OUT, Counts, Rows, Scores
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.cluster.pods.shape import Shape
from volcano_py.scheduling.framework.hooks import FLAG_OF, RoomScore, RoomScoreByAmounts
from volcano_py.scheduling.framework.policy import Policy

_MAX_LOOK_UPS = 32
"""For more nodes than this, one pass through the plugins is quicker."""
_MAX_REMEMBERED = 20_000  # About 8 MB.


class Ask(NamedTuple):
    """A shape's request, as columns with a row for each resource."""

    shape: Shape
    request: Counts
    least_free: Counts
    """The request, but with no demand on the resources that the shape does not ask for."""


@dataclass(slots=True)
class _Load:
    resources: dict[str, int]
    used: Scores

    def __getitem__(self, resource: str) -> Scores:
        if resource not in self.resources:  # No node offers it.
            return np.zeros(self.used.shape[1])
        row: Scores = self.used[self.resources[resource]]
        return row


class LoadScores:
    """Sums what the hooks `score_load` and `score_room` say. A node without room is RULED_OUT."""

    def __init__(self, nodes: Nodes, policy: Policy) -> None:
        self._nodes = nodes
        self._policy = policy
        self._known: dict[tuple[object, ...], float] = {}

    def forget(self) -> None:
        """Call when the nodes' resources or a plugin's scores have changed."""
        self._known.clear()

    def of(self, ask: Ask, rows: Rows) -> Scores:
        free = self._nodes.free.take(rows, axis=1)
        if len(rows) > _MAX_LOOK_UPS or not self._can_be_remembered():
            return self._computed(ask, rows, free)
        states = self._states(ask, rows, free)
        try:
            return np.array([self._known[state] for state in states])
        except KeyError:
            return self._remembered(states, self._computed(ask, rows, free))

    def after(self, ask: Ask, rows: Rows, pods: Rows) -> Scores:
        """As if so many pods of the shape had gone to each row first."""
        return self._computed(ask, rows, self._nodes.free.take(rows, axis=1) - ask.request * pods)

    def foresee(self, ask: Ask, rows: Rows, pods: Rows) -> None:
        """Remember `after`, so that one pass serves pods that must be placed one by one."""
        if self._can_be_remembered():
            free = self._nodes.free.take(rows, axis=1) - ask.request * pods
            self._remembered(self._states(ask, rows, free), self._computed(ask, rows, free))

    def _can_be_remembered(self) -> bool:
        knowing = self._policy.having(RoomScoreByAmounts, FLAG_OF[RoomScore])
        all_say = len(knowing) == len(self._policy.room_scores)
        return all_say and all(scorer.goes_by_amounts() for scorer in knowing)

    def _states(self, ask: Ask, rows: Rows, free: Counts) -> list[tuple[object, ...]]:
        sizes = self._nodes.allocatable.take(rows, axis=1)
        return list(zip([ask.shape] * len(rows), *free.tolist(), *sizes.tolist(), strict=True))

    def _remembered(self, states: list[tuple[object, ...]], scores: Scores) -> Scores:
        if len(self._known) > _MAX_REMEMBERED:
            self.forget()
        self._known.update(zip(states, scores.tolist(), strict=True))
        return scores

    def _computed(self, ask: Ask, rows: Rows, free: Counts) -> Scores:
        nodes, left = self._nodes, free - ask.request
        load = _Load(nodes.resources, 1 - left * nodes.per_unit.take(rows, axis=1))
        scores = np.where(np.logical_or.reduce(free < ask.least_free), RULED_OUT, 0.0)
        for scorer in self._policy.load_scores:
            if (extra := scorer.score_load(ask.shape, load)) is not None:
                scores += extra
        for room_scorer in self._policy.room_scores:
            scores += room_scorer.score_room(ask.shape, rows, free, left)
        return scores
