"""Opens revocable nodes to revocable pods within their window, and empties them outside it."""

import math
import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from volcano_py.plugin import (
    Gang,
    Mask,
    Plugin,
    Pod,
    Rank,
    Revocation,
    Scores,
    Shape,
    Verdicts,
    parse_duration,
)
from volcano_py.scheduling.plugins.tdm.arguments import TdmArguments

_ZONE = "volcano.sh/revocable-zone"
"""A node's label that names its zone, and a pod's annotation that accepts any zone with `*`."""
_PREEMPTABLE = "volcano.sh/preemptable"
_MIN_AVAILABLE, _MAX_UNAVAILABLE = "volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable"
_TRUE = ("1", "t", "true")
_POINTS = 100.0
_LOOK_AHEAD_SECONDS = 3 * 86400  # A change of the clocks can skip one day's window.


class TimeDivision(Plugin[TdmArguments]):
    """Nodes in a revocable zone take revocable pods in a daily window, and are emptied after it."""

    name = "tdm"
    arguments_model = TdmArguments
    replaceable = True
    node_labels = (_ZONE,)

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._open: frozenset[str] = frozenset()
        self._next_change = -math.inf
        self._last_round: tuple[float, frozenset[str]] = -math.inf, frozenset()
        """Its time, and the zones that were closed."""
        self._node_of: dict[Pod, str] = {}
        self._placed: dict[str, dict[Pod, None]] = {}
        """By node."""

    def inherit(self, previous: Any) -> None:
        if isinstance(previous, TimeDivision):
            self._last_round, self._open = previous._last_round, previous._open

    def open_session(self, now: float) -> None:
        if now >= self._next_change:
            open_at, first = self.arguments.open_at, 60 * (int(now) // 60 + 1)
            before, self._open = self._open, open_at(now)
            minutes = range(first, first + _LOOK_AHEAD_SECONDS, 60)
            self._next_change = next((t for t in minutes if open_at(t) != self._open), math.inf)
            if self._open != before:  # As after a reload with other windows.
                self.answers_changed()

    def expires_at(self, now: float) -> float:
        return self._next_change

    # Placement

    def gang_rank(self, gang: Gang) -> Rank:
        return 1 if self.gang_traits(gang) else 0

    def gang_traits(self, gang: Gang) -> bool:
        """Whether it has said that it is preemptable, and so goes after the others."""
        return gang.spec.annotations.get(_PREEMPTABLE, "").lower() in _TRUE

    def pod_traits(self, gang: Gang, pod: Pod) -> bool | None:
        """True for a revocable pod."""
        if _ZONE in pod.annotations:
            return pod.annotations[_ZONE] == "*" or None
        return pod.annotations.get(_PREEMPTABLE, "").lower() in _TRUE or None

    def filter_nodes(self, shape: Shape) -> Verdicts:
        if self.traits_of(shape):
            yield "in a revocable zone that is closed", self._in(["", *self._open])
        else:
            yield "in a revocable zone", self._in([""])

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores | None:
        return np.where(self._in(self._open), _POINTS, 0.0) if self.traits_of(shape) else None

    # Emptying closed zones

    def on_place(self, gang: Gang, pod: Pod) -> None:
        self._node_of[pod] = pod.node
        self._placed.setdefault(pod.node, {})[pod] = None

    def on_unplace(self, gang: Gang, pod: Pod) -> None:
        node = self._node_of.pop(pod)
        del self._placed[node][pod]
        if not self._placed[node]:
            del self._placed[node]

    def revocations(self, now: float) -> Iterator[Revocation]:
        """A round comes when a zone closes, and then once in each period."""
        period = parse_duration(self.arguments.period)
        closed = frozenset(self.arguments.windows) - self._open
        last_time, last_closed = self._last_round
        if closed == last_closed and now < last_time + period:
            return
        self._last_round = now, closed
        by_gang: dict[Gang, list[Pod]] = {}
        for row in np.flatnonzero(self._in(closed)):
            node = self.cluster.nodes.described[row].name
            for pod in sorted(self._placed.get(node, ()), key=lambda p: (p.namespace, p.name)):
                by_gang.setdefault(self.gang_of(pod), []).append(pod)
        for gang, pods in by_gang.items():
            self.wake_at(gang, now + period)
            running = [pod for pod in pods if pod.running]
            yield Revocation(running, "its node's revocable zone has closed", _may_lose(gang))

    def _in(self, zones: Collection[str]) -> Mask:
        """The nodes of these zones. A node that is in none has the zone ""."""
        zone_of = self.per_node(_ZONE, lambda node: node.labels.get(_ZONE, ""), str)
        return np.isin(zone_of, list(zones))


def _may_lose(gang: Gang) -> int:
    """How many pods the gang's disruption budget lets go in one round. With no budget, one."""
    pods, annotations = gang.pods.values(), gang.spec.annotations
    running = sum(pod.running for pod in pods)
    if (least := _amount(annotations.get(_MIN_AVAILABLE, ""), len(pods))) is not None:
        return running - least
    if (most := _amount(annotations.get(_MAX_UNAVAILABLE, ""), len(pods))) is not None:
        unavailable = sum(not pod.finished for pod in pods) - running
        return most - unavailable
    return 1


def _amount(text: str, total: int) -> int | None:
    """Read a count, or a percentage of the total, which is rounded up."""
    if not (found := re.fullmatch(r"([0-9]{1,9})(%?)", text.strip())):
        return None
    return math.ceil(int(found[1]) * total / 100) if found[2] else int(found[1])
