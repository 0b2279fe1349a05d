"""Lets the real scheduler go on from a snapshot, to see when a gang starts, or who comes first.

Nothing new arrives. A pod ends when its estimate says, and one that has none never does. A victim
goes after its grace period, and comes back if it has a controller.
"""

import heapq
import math
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Any

from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD, PodObject, PodStatus
from volcano_py.cluster.pods.pod import ACTIVE, Pod
from volcano_py.scheduling.framework.progress import run_time
from volcano_py.scheduling.plan import Plan
from volcano_py.simulation.snapshot import Snapshot

_MAX_INSTANTS = 1000
# A step is one pause of a session: a gang tried, or a node searched for victims.
_MAX_STEPS = 10_000
_MORE_STEPS_PER_POD = 5
# Some alarms recur for ever, such as those of tdm's daily windows. If this many instants and this
# much time have both passed without a change, later alarms are taken to change nothing either.
_QUIET_INSTANTS = 8
_QUIET_SECONDS = 2 * 86400
_MAX_ROUNDS_OF_RIVALS = 50
_HORIZON_SECONDS = 366 * 86400
_SETTLE_SECONDS = 2  # The core lets a second pass before it places a new constrained gang.


class Playthrough:
    def __init__(self, snapshot: Snapshot) -> None:
        self.starts: dict[str, float] = {}
        """By pod, when it was first placed."""
        self._scheduler = snapshot.scheduler()
        self._cluster = self._scheduler.cluster
        self._now, self._horizon = snapshot.taken, snapshot.taken + _HORIZON_SECONDS
        self._instants = 0
        self._steps_left = _MAX_STEPS + _MORE_STEPS_PER_POD * len(self._cluster.pods)
        self._changed_at, self._changed_in_instant = self._now, 0
        self._pods: dict[str, PodObject] = {
            change.key: change.object
            for change in snapshot.objects
            if change.kind is POD and change.object
        }
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._served: dict[str, None] = {}
        for pod in list(self._cluster.pods.values()):
            if pod.leaves_by < math.inf:
                self._at(max(pod.leaves_by, self._now), partial(self._put, pod.key, None))
            elif pod.member and pod.state in ACTIVE and pod.started is None:
                self._start(pod.key, pod.node)
            elif pod.member and pod.state in ACTIVE:
                self._expect_end(pod)

    @property
    def exhausted(self) -> bool:
        """Whether it gave up before all that is foreseen had happened."""
        return self._instants >= _MAX_INSTANTS or self._steps_left <= 0

    @property
    def _at_rest(self) -> bool:
        """Whether no pod is expected to end, and the scheduler's alarms have long done nothing."""
        return (
            not self._events
            and self._instants - self._changed_in_instant >= _QUIET_INSTANTS
            and self._now - self._changed_at >= _QUIET_SECONDS
        )

    def start_of(self, pods: Collection[str]) -> float | None:
        """When the first of these pending pods is placed."""
        while not (times := [self.starts[key] for key in pods if key in self.starts]):
            alarm = max(self._scheduler.next_wakeup, self._now + 1) if self._instants else self._now
            time = min(alarm, self._events[0][0] if self._events else math.inf)
            if self.exhausted or self._at_rest or time > self._horizon:
                return None
            self._advance(time)
        return min(times)

    def rivals(self, gang_key: str, pods: Collection[str], ended: Iterable[str]) -> list[str]:
        """The gangs that get room in place of these pods, if the `ended` pods go now."""
        for key in [*ended, *self._cluster.leaving]:
            self._put(key, None)
        titles = []
        for _ in range(_MAX_ROUNDS_OF_RIVALS):
            self._served.clear()
            for _ in range(_SETTLE_SECONDS):
                self._advance(self._now + 1)
            self._served |= dict.fromkeys(holder.key for holder in self._cluster.holds.by_gang)
            self._served |= dict.fromkeys(self._cluster.holds.for_moves)
            known = self._cluster.gangs.by_key
            others = [known[key] for key in self._served if key != gang_key and key in known]
            if not others or not self.starts.keys().isdisjoint(pods):
                break
            for other in others:
                titles.append(other.title)
                for key, pod in list(other.pods.items()):
                    if key in self.starts or pod.state not in ACTIVE:
                        self._put(key, None)
                if not other.pods and (group := other.definition):
                    self._cluster.apply(Change(group.kind, other.key, None))
            if self.exhausted:
                break
        return list(dict.fromkeys(titles))

    def _advance(self, time: float) -> None:
        self._now, self._instants = time, self._instants + 1
        while self._events and self._events[0][0] <= time:
            heapq.heappop(self._events)[2]()
        self._steps_left -= self._scheduler.run_until_idle(time, self._carry_out)

    def _carry_out(self, plans: list[Plan]) -> None:
        for plan in plans:
            if plan.binds:
                self._served[plan.gang] = None
            for bind in plan.binds:
                self.starts.setdefault(bind.pod, self._now)
                self._start(bind.pod, bind.node)
            for eviction in plan.evictions:
                seen = self._pods[eviction.pod]
                gone = self._now + self._cluster.pods[eviction.pod].grace
                metadata = seen.metadata.model_copy(update={"deletion_timestamp": _moment(gone)})
                self._change(eviction.pod, metadata=metadata)
                self._at(gone, partial(self._replace, seen))

    def _start(self, key: str, node: str) -> None:
        spec = self._pods[key].spec.model_copy(update={"node_name": node})
        self._change(
            key, spec=spec, status=PodStatus(phase="Running", start_time=_moment(self._now))
        )
        self._expect_end(self._cluster.pods[key])

    def _expect_end(self, pod: Pod) -> None:
        if (gang := self._cluster.gangs.of(pod)) and pod.started is not None:
            ends = pod.started + run_time(gang, pod)
            if self._now < ends < math.inf:  # Of a pod that has overrun, nothing is known.
                self._at(ends, partial(self._succeed, pod.key, pod.uid))

    def _succeed(self, key: str, uid: str) -> None:
        if (pod := self._cluster.pods.get(key)) and pod.uid == uid and pod.state in ACTIVE:
            self._change(key, status=PodStatus(phase="Succeeded"))

    def _replace(self, victim: PodObject) -> None:
        metadata = victim.metadata
        self._put(metadata.key, None)
        if metadata.controller:
            new = {"uid": f"{metadata.uid}+", "creation_timestamp": _moment(self._now)}
            spec = victim.spec.model_copy(update={"node_name": ""})
            fields = {"metadata": metadata.model_copy(update=new), "spec": spec}
            self._put(metadata.key, victim.model_copy(update=fields | {"status": PodStatus()}))

    def _change(self, key: str, **fields: Any) -> None:
        self._put(key, self._pods[key].model_copy(update=fields))

    def _put(self, key: str, pod: PodObject | None) -> None:
        self._changed_at, self._changed_in_instant = self._now, self._instants
        if pod:
            self._pods[key] = pod
        self._cluster.apply(Change(POD, key, pod))

    def _at(self, time: float, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (time, next(self._order), event))


def _moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)
