"""Finds the running work that is in a gang's way, by trying the gang without it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from volcano_py.api.natural import natural
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Seat
from volcano_py.cluster.pods.pod import ACTIVE, Pod, total_charge
from volcano_py.cluster.trial import Trial
from volcano_py.explanation.answer import Blocker
from volcano_py.explanation.shields import has_borrowed, shield_of
from volcano_py.scheduling.eviction.nomination import look_past_leaving
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.framework.progress import independent, worth
from volcano_py.scheduling.plan import finish

_MAX_PROOFS = 300
"""Beyond so many tries, the blockers that are left are not thinned out further."""


class Way(NamedTuple):
    nodes: list[str]
    """Where the gang would go."""
    blockers: list[Blocker]


class _Work(NamedTuple):
    """Pods that end together."""

    gang: Gang | None
    pods: list[Pod]


class WayFinder:
    """Unlike an eviction plan, it heeds no protection, and counts other schedulers' pods too."""

    def __init__(self, preemptor: Preemptor) -> None:
        self._preemptor = preemptor
        self._session = preemptor.session
        self._seats: tuple[Seat, ...] = ()
        self._proofs = 0

    def way(self) -> Way | None:
        """None if the gang would not fit even if everything else ended."""
        session, gang = self._session, self._preemptor.gang
        with Trial(session.cluster) as trial:
            look_past_leaving(session, trial)
            for holder in (gang, *session.reservations_open_to(gang)):
                trial.borrow_hold(holder)
            line, count = self._emptiest_first(), 0
            while not self._fits():  # Each round ends twice as much work as the last.
                if count >= len(line):
                    return None
                _end(trial, line[count : 2 * count + 1])
                count = 2 * count + 1
            needed = self._needed(trial, line[:count])
        nodes = sorted({seat.node for seat in self._seats}, key=natural)
        return Way(nodes, list(map(self._describe, needed)))

    def _emptiest_first(self) -> list[_Work]:
        """Borrowers come first, and then whatever leaves a node empty at the least cost."""
        works, load = list(self._works()), Counter[str]()
        for pod in (pod for work in works for pod in work.pods):
            load[pod.node] += round(1e6 * worth(pod.shape.request))

        def place(work: _Work) -> tuple[bool, int, str, str]:
            node = min((pod.node for pod in work.pods), key=lambda name: (load[name], name))
            return not self._borrowed(work), load[node], node, work.pods[0].key

        return sorted(works, key=place)

    def _works(self) -> Iterator[_Work]:
        cluster, own = self._session.cluster, self._preemptor.gang
        for gang in cluster.gangs:
            pods = [pod for _, pod in sorted(gang.pods.items()) if pod.state in ACTIVE]
            if gang is own and not own.ready:
                continue  # It would only be further from its minimum.
            if gang is own or independent(gang):
                yield from (_Work(gang, [pod]) for pod in pods)
            elif pods:
                yield _Work(gang, pods)
        for pod in cluster.pods.values():
            if not pod.member and pod.state in ACTIVE:
                yield _Work(None, [pod])

    def _needed(self, trial: Trial, ended: list[_Work]) -> list[_Work]:
        """Bring back, by halves, all that the gang can fit beside."""
        if not ended or self._proofs > _MAX_PROOFS:
            return ended
        for pod in (pod for work in ended for pod in work.pods):
            trial.spare(pod)
        if self._fits():
            return []
        _end(trial, ended)
        if len(ended) == 1:
            return ended
        dearer = self._needed(trial, ended[len(ended) // 2 :])
        return self._needed(trial, ended[: len(ended) // 2]) + dearer

    def _fits(self) -> bool:
        if not self._preemptor.may_fit(self._session.cluster.nodes.free.astype(float)):
            return False
        self._proofs += 1
        seats = finish(self._preemptor.prove(None))
        self._seats = seats or self._seats
        return seats is not None

    def _borrowed(self, work: _Work) -> bool:
        return bool(work.gang and has_borrowed(self._preemptor, work.gang, total_charge(work.pods)))

    def _describe(self, work: _Work) -> Blocker:
        gang, keys = work.gang, [pod.key for pod in work.pods]
        if gang is None:
            return Blocker(name=keys[0], pods=keys, shield="it is another scheduler's pod")
        borrowed = self._borrowed(work)
        shield = shield_of(self._preemptor, gang, work.pods, borrowed=borrowed)
        return Blocker(
            name=gang.title, pods=keys, queue=gang.queue.name, borrowed=borrowed, shield=shield
        )


def _end(trial: Trial, works: list[_Work]) -> None:
    for work in works:
        for pod in work.pods:
            trial.evict(pod, work.gang)
