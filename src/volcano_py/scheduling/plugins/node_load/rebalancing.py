"""Moves pods from nodes whose measured load is too high to nodes that are underused."""

from collections.abc import Mapping

import numpy as np

from volcano_py.api.quantity import CPU, MEMORY, PODS
from volcano_py.cluster.arrays import Mask, Scores
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.movable import movable, movable_victims, not_idle
from volcano_py.scheduling.eviction.moves import evict, find_destinations
from volcano_py.scheduling.eviction.victims import Victims
from volcano_py.scheduling.plan import Plan, Steps
from volcano_py.scheduling.session import Session

_MAX_MOVES = 16
_MAX_TRIES = 128


class MoveHistory:
    """Enough of the past moves to keep pods from wandering."""

    def __init__(self) -> None:
        self.disturbed: dict[str, float] = {}
        """By node, when a pod last moved to or from it."""
        self._first_moved: dict[str, float] = {}
        """By gang."""

    def forget_before(self, time: float, cluster: Cluster) -> None:
        self.disturbed = {node: at for node, at in self.disturbed.items() if at > time}
        self._first_moved = {
            key: at
            for key, at in self._first_moved.items()
            if key in cluster.gangs.by_key or at > time
        }

    def came_by_a_move(self, gang: Gang, pod: Pod) -> bool:
        """The pod that causes the load takes it along, and would be moved for ever."""
        return pod.created >= self._first_moved.get(gang.key, np.inf)

    def note_moves(self, gang: Gang, moves: Mapping[Pod, str], now: float) -> None:
        self._first_moved.setdefault(gang.key, now // 1)  # Creation times are whole seconds.
        for pod, node in moves.items():
            self.disturbed[pod.node] = self.disturbed[node] = now


class Rebalancing:
    """Loads are fractions, CPU and memory by node. An unknown one is NaN, and fails every test."""

    def __init__(
        self,
        session: Session,
        history: MoveHistory,
        loads: Scores,
        limits: tuple[Scores, Scores],
        spare_idle: bool,
    ) -> None:
        """With `spare_idle`, nodes that defragmentation would empty again receive nothing."""
        self._session = session
        self._history = history
        self._nodes = nodes = session.cluster.nodes
        self._loads = loads
        self._low, self._high = limits
        self._cold: Mask = np.logical_and.reduce(self._loads < self._low)
        if spare_idle:
            self._cold &= not_idle(nodes)
        self._columns = [nodes.resources[CPU], nodes.resources[MEMORY]]
        self._sizes = nodes.allocatable[self._columns].clip(1)
        asked = (nodes.allocatable - nodes.free).astype(np.float64)
        self._measured = self._loads * self._sizes
        self._asked, self._pods = asked[self._columns], asked[nodes.resources[PODS]]

    def relieve(self) -> Steps[None]:
        session, victim_table = self._session, self._session.victim_table
        left, tried = _MAX_MOVES, set[Pod]()
        line: list[int] | None = None
        while left and len(tried) < _MAX_TRIES and self._cold.any():
            if line is None:
                victim_table.refresh(session.now)
                allowed = movable(session, left, self._cold)
                line = self._line(allowed)
            if not line:
                return
            gang, pod = victim_table.member(entry := line.pop())
            if pod in tried or self._history.came_by_a_move(gang, pod):
                continue
            tried.add(pod)
            if moves := (yield from self._moves(entry, allowed, left)):
                self._history.note_moves(gang, moves, session.now)
                why = f"moved because the load of node {pod.node} is too high"
                yield Plan(gang.key, evictions=evict(session, moves, moves, "shuffle", why))
                left, line = left - len(moves), None
            yield None

    def _line(self, allowed: Mask) -> list[int]:
        """The pods on hot nodes. Last is the lowest priority, and in it the least lost work."""
        victim_table = self._session.victim_table
        hot = np.flatnonzero((self._loads > self._high).any(axis=0))
        entries = np.flatnonzero(allowed & np.isin(victim_table["row"], hot))
        lost = victim_table.lost_work(self._session.now)
        whole = np.bincount(victim_table["gang"][allowed], lost[allowed], len(lost))[
            victim_table["gang"]
        ]
        prices = np.where(victim_table["independent"], lost, whole)[entries]
        line: list[int] = entries[
            np.lexsort(
                (victim_table.gang_order(entries), prices, victim_table["priority"][entries])
            )
        ].tolist()
        return line[::-1]

    def _moves(self, entry: int, allowed: Mask, most: int) -> Steps[dict[Pod, str]]:
        """Find the pod's gang a place that its load would not overheat, and count it there."""
        session, by_name = self._session, self._nodes.by_name
        with Trial(session.cluster) as trial:
            victim_filter = movable_victims(session, allowed)
            victims = Victims(trial, session.policy, session.victim_table, victim_filter)
            if not victims.take(entry) or len(victims.pods) > most:
                return {}
            if (session.victim_table["row"][list(victims.pods.values())] < 0).any():
                return {}
            burdens = {pod: self._burden(pod) for pod in victims.pods}
            heaviest = np.max(list(burdens.values()), axis=0)[:, None]
            able = self._cold & (self._loads + heaviest / self._sizes <= self._high).all(axis=0)
            found = yield from find_destinations(session, victims.pods, np.flatnonzero(able))
        if isinstance(found, Gang):
            return {}
        loads, relieves = self._loads.copy(), False
        for pod, node in found.items():
            source, target = by_name[pod.node].row, by_name[node].row
            relieves |= bool(burdens[pod][self._loads[:, source] > self._high[:, 0]].any())
            loads[:, source] -= burdens[pod] / self._sizes[:, source]
            loads[:, target] += burdens[pod] / self._sizes[:, target]
        if not relieves or not (loads[:, able] <= self._high).all():
            return {}
        self._loads = loads
        return found

    def _burden(self, pod: Pod) -> Scores:
        """Its part of its node's measured load, taken to be its part of the requests."""
        row = self._nodes.by_name[pod.node].row
        asked = self._asked[:, row]
        request = np.array([pod.shape.request.get(name, 0) for name in (CPU, MEMORY)], np.float64)
        part = np.where(asked > 0, request / asked.clip(1), 1 / self._pods[row])
        burden: Scores = self._measured[:, row] * part
        return burden
