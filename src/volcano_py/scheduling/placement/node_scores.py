"""Finds nodes for pods, with no Python loop over nodes.

Each pod shape has a score cache: one score per node, -inf where the shape does not fit. It is
computed once, and afterwards patched only at the nodes whose load has changed.
"""

import heapq
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from volcano_py.api.quantity import MAX_AMOUNT, PODS
from volcano_py.cluster.arrays import BASE_POINTS, RULED_OUT, Counts, Mask, Rows, Scores
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.scheduling.framework.hooks import Verdicts
from volcano_py.scheduling.framework.policy import Policy
from volcano_py.scheduling.placement.load_scores import Ask, LoadScores

_MAX_RUN = 16
_FEW_SHAPES = 128
"""With no more than this, even the shapes that no pod has any longer are kept."""
_MAX_FILTER_CELLS = 50_000_000  # 50 MB of masks.
_MAX_CELLS = 2_500_000  # 40 MB of score caches.


@dataclass(slots=True)
class _Fit:
    """What is known of a shape without scores. It is small, so thousands of shapes keep theirs."""

    ask: Ask
    asked: tuple[Rows, Counts]
    eligible: Mask
    error: Exception | None = None
    """Raised by a filter. No node then fits, and placing the shape raises."""
    most_ever: int | None = None
    diagnosis: tuple[tuple[str, int], ...] = ()
    diagnosed_at: int = -1


@dataclass(slots=True)
class _ScoreCache:
    fit: _Fit
    base: Scores
    """The part of the score that load does not change."""
    scores: Scores
    journal_read: int = -1


class NodeFinder:
    """Filters and scores all nodes for a pod. `within` limits that to some rows; None is all."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self._nodes = nodes = cluster.nodes
        self._pods = cluster.pods
        self._devices = cluster.devices.reach
        self._policy = policy
        self._load_scores = LoadScores(nodes, policy)
        self._score_caches: OrderedDict[Shape, _ScoreCache] = OrderedDict()
        self._fits: dict[Shape, _Fit] = {}
        self._sweep_at = _FEW_SHAPES
        self._revision, self._score_revision = nodes.revision, nodes.score_revision

    def best(self, pod: Pod, within: Rows | None = None) -> int | None:
        dear = pod.relations or pod.needs or pod.shape not in self._score_caches
        if dear and not self.fits(pod.shape):
            return None  # Which spares the scores.
        scores = self.scores(pod)
        choices = scores if within is None else scores[within]
        if not len(choices) or choices[position := int(choices.argmax())] == RULED_OUT:
            return None
        return position if within is None else int(within[position])

    def best_for_run(self, pods: Sequence[Pod], within: Rows | None = None) -> list[int]:
        """What `best` would give for the leading pods if each were placed in turn, in one pass.

        It stops at the first pod that has another shape, depends on other pods, has needs, or
        does not fit.
        """
        if pods[0].costs:
            return []  # What it takes of a node's devices cannot be foreseen from amounts.
        shape = pods[0].shape
        score_cache, first = self._scored(shape), self.scores(pods[0])
        pods = pods[: min(_MAX_RUN, MAX_AMOUNT // max(shape.request.values()))]
        count = 0
        for pod in pods if first is score_cache.scores else ():
            alone = self._policy.equivalence.takes_only_room(pod)
            if pod.shape is not shape or not alone or self.scores(pod) is not score_cache.scores:
                break
            count += 1
        if not count:
            likely = _best_rows(first, len(pods), within)
            self._load_scores.foresee(score_cache.fit.ask, *_depths(likely, len(pods)))
            return []
        # So many pods can only ever reach the same number of nodes that are best now.
        if not (best := _best_rows(score_cache.scores, count, within)):
            return []
        heap = [(-score_cache.scores.item(row), row, rank, 0) for rank, row in enumerate(best)]
        by_load = self._load_scores.after(score_cache.fit.ask, *_depths(best, count))
        ahead = (score_cache.base[best, None] + by_load.reshape(-1, count)).tolist()
        chosen: list[int] = []
        while len(chosen) < count and heap[0][0] != -RULED_OUT:
            _, row, rank, depth = heap[0]
            chosen.append(row)
            heapq.heapreplace(heap, (-ahead[rank][depth], row, rank, depth + 1))
        return chosen

    def scores(self, pod: Pod) -> Scores:
        """Score every node for the pod. The array may be the cache's: do not keep or change it."""
        scores = self._scored(pod.shape).scores
        for rule in self._policy.neighbour_filters:
            for _, passes in rule.filter_by_neighbours(pod):
                scores = np.where(passes, scores, RULED_OUT)
        if pod.needs:
            scores = np.where(self.supplied(pod), scores, RULED_OUT)
            for supply in pod.needs:
                if (extra := supply.preference(pod)) is not None:
                    scores += extra
        for scorer in self._policy.neighbour_scores:
            if (extra := scorer.score_by_neighbours(pod, scores)) is not None:
                scores = scores + extra
        return scores

    def supplied(self, pod: Pod) -> Mask:
        """The nodes on which the pod's needs can be met."""
        passing = np.ones(len(self._nodes), bool)
        for supply in pod.needs:
            for _, passes in supply.verdicts(pod):
                passing &= passes
        return passing

    def fits(self, shape: Shape) -> bool:
        """Whether some node has room, other pods' rules aside."""
        return bool(np.count_nonzero(self.feasible(shape)))

    def feasible(self, shape: Shape) -> Mask:
        fit, score_cache = self._fit(shape), self._score_caches.get(shape)
        if score_cache and score_cache.journal_read == self._nodes.journal_end:
            feasible = score_cache.scores > RULED_OUT
        else:
            feasible = fit.eligible & np.logical_and.reduce(self._nodes.free >= fit.ask.least_free)
        if shape.devices:
            feasible &= self._devices.slots(shape.devices) > 0
        return feasible

    def eligible(self, shape: Shape) -> Mask:
        """The nodes that the shape may use, whatever their load. Do not change it."""
        return self._fit(shape).eligible

    def preference(self, shape: Shape) -> Scores:
        """The part of each node's score that does not depend on its load. Do not change it."""
        return self._scored(shape).base

    def asked(self, shape: Shape) -> tuple[Rows, Counts]:
        """The resources that the shape asks for, and a column of the amounts."""
        return self._fit(shape).asked

    def slots(self, shape: Shape, rows: Rows, *, if_empty: bool = False) -> Counts:
        """How many pods of the shape each row has room for, other pods' rules aside."""
        fit = self._fit(shape)
        room = self._nodes.allocatable if if_empty else self._nodes.free
        columns, amounts = fit.asked
        counts = np.minimum.reduce(room.take(columns, axis=0).take(rows, axis=1) // amounts)
        if shape.devices and not if_empty:
            counts = np.minimum(counts, self._devices.slots(shape.devices)[rows])
        return np.where(fit.eligible[rows], np.minimum(np.maximum(counts, 0), 2**31), 0)

    def most_ever(self, shape: Shape) -> int:
        """How many pods of the shape the nodes would hold if they were empty."""
        fit = self._fit(shape)
        if fit.most_ever is None:
            rows = np.arange(len(self._nodes))
            fit.most_ever = int(self.slots(shape, rows, if_empty=True).sum())
        return fit.most_ever

    def diagnose(self, pod: Pod, within: Rows | None = None) -> tuple[tuple[str, int], ...]:
        """Count the nodes by the first rule that each fails."""
        fit, filters = self._fit(pod.shape), self._policy.neighbour_filters
        if fit.error:
            raise fit.error
        # Other pods' rules come last, so they explain nothing where no node has room.
        filters = filters if self.fits(pod.shape) else []
        neighbours = [verdict for rule in filters for verdict in rule.filter_by_neighbours(pod)]
        neighbours += [verdict for supply in pod.needs for verdict in supply.diagnosis(pod)]
        if within is not None or neighbours:
            return self._diagnose(pod.shape, within, neighbours)
        if fit.diagnosed_at != self._nodes.journal_end:
            fit.diagnosis = self._diagnose(pod.shape, None, ())
            fit.diagnosed_at = self._nodes.journal_end
        return fit.diagnosis

    def _diagnose(
        self, shape: Shape, within: Rows | None, neighbours: Verdicts
    ) -> tuple[tuple[str, int], ...]:
        nodes = self._nodes
        verdicts = [v for rule in self._policy.node_filters for v in rule.filter_nodes(shape)]
        for name, amount in shape.request.items():
            index = nodes.resources.get(name)
            enough = np.zeros(len(nodes), bool) if index is None else nodes.free[index] >= amount
            verdicts.append(("at their pod limit" if name == PODS else f"short of {name}", enough))
        verdicts += neighbours
        left = np.arange(len(nodes)) if within is None else within
        counts = []
        for reason, passes in verdicts:
            before, left = len(left), left[passes[left]]
            if len(left) < before:
                counts.append((reason, before - len(left)))
        return tuple(counts)

    def _fit(self, shape: Shape) -> _Fit:
        nodes, fits = self._nodes, self._fits
        if self._revision != nodes.revision:
            self._revision = nodes.revision
            fits.clear()
            self._score_caches.clear()
            self._load_scores.forget()
        if (fit := fits.get(shape)) is None:
            if len(fits) >= self._sweep_at:
                self._forget_unused_shapes()
            if len(fits) * max(len(nodes), 2048) > _MAX_FILTER_CELLS:
                del fits[next(iter(fits))]
            fit = self._new_fit(shape)
            if not fit.error:
                fits[shape] = fit
        return fit

    def _forget_unused_shapes(self) -> None:
        """Done each time that the shapes have doubled, so that memory follows the present work."""
        in_use = {pod.shape for pod in self._pods.values()}
        for shape in self._fits.keys() - in_use:
            del self._fits[shape]
        for shape in self._score_caches.keys() - in_use:
            del self._score_caches[shape]
        self._load_scores.forget()
        self._sweep_at = max(_FEW_SHAPES, 2 * len(self._fits))

    def _scored(self, shape: Shape) -> _ScoreCache:
        nodes, fit, score_caches = self._nodes, self._fit(shape), self._score_caches
        if fit.error:
            raise fit.error
        if self._score_revision != nodes.score_revision:
            self._score_revision = nodes.score_revision
            score_caches.clear()
            self._load_scores.forget()
        if score_cache := score_caches.get(shape):
            score_caches.move_to_end(shape)
        else:
            if len(score_caches) * max(len(nodes), 256) > _MAX_CELLS:
                score_caches.popitem(last=False)
            base = self._base_scores(shape, fit.eligible)
            score_cache = score_caches[shape] = _ScoreCache(fit, base, base.copy())
        unread = score_cache.journal_read - nodes.journal_start
        if unread < len(nodes.journal):
            self._patch(score_cache, unread)
            score_cache.journal_read = nodes.journal_end
        return score_cache

    def _patch(self, score_cache: _ScoreCache, unread: int) -> None:
        nodes = self._nodes
        if unread < 0 or len(nodes.journal) - unread > len(nodes):
            rows = np.arange(len(nodes))
        else:  # Packing changes the same few nodes again and again.
            rows = np.fromiter(set(nodes.journal[unread:]), np.intp)
        by_load = self._load_scores.of(score_cache.fit.ask, rows)
        score_cache.scores[rows] = score_cache.base[rows] + by_load

    def _new_fit(self, shape: Shape) -> _Fit:
        nodes, failure = self._nodes, None
        eligible = np.full(len(nodes), shape.request.keys() <= nodes.resources.keys())
        try:
            for rule in self._policy.node_filters:
                for _, passes in rule.filter_nodes(shape):
                    eligible &= passes
            if shape.devices:
                eligible &= self._devices.possible(shape.devices)
        except Exception as error:  # Shapes are also asked about outside any gang's turn.
            eligible, failure = np.zeros(len(nodes), bool), error
        amounts = [[min(shape.request.get(name, 0), MAX_AMOUNT)] for name in nodes.resources]
        request = np.array(amounts, dtype=np.int64)
        least_free, asked = np.where(request, request, -MAX_AMOUNT), np.flatnonzero(request)
        return _Fit(Ask(shape, request, least_free), (asked, request[asked]), eligible, failure)

    def _base_scores(self, shape: Shape, eligible: Mask) -> Scores:
        base = np.where(eligible, BASE_POINTS, RULED_OUT)
        for scorer in self._policy.node_scores:
            if (extra := scorer.score_nodes(shape, eligible)) is not None:
                base += extra
        return base


def _best_rows(scores: Scores, count: int, within: Rows | None) -> list[int]:
    choices = scores.copy() if within is None else scores[within]
    best = []
    for _ in range(min(count, len(choices))):
        if choices.item(position := int(choices.argmax())) == RULED_OUT:
            break
        best.append(position if within is None else int(within[position]))
        choices[position] = RULED_OUT
    return best


def _depths(rows: list[int], count: int) -> tuple[Rows, Rows]:
    """Each row with each number of pods from 1 to `count`."""
    repeated = np.array(rows, np.intp).repeat(count)
    return repeated, np.arange(len(repeated)) % count + 1
