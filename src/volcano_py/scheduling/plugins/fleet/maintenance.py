"""The plugin `maintenance`."""

import heapq
import math
from bisect import bisect_left
from enum import Enum
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.duration import parse_duration
from volcano_py.api.maintenance import Window, parse_windows
from volcano_py.cluster.arrays import Mask, Scores
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.nodes.nodes import Description
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.scheduling.framework.arguments import Arguments, Period
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.checkpoints import gives_way
from volcano_py.scheduling.framework.hooks import Verdicts
from volcano_py.scheduling.framework.progress import independent, stated_run_time, tied_to_a_node
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.plugins.fleet.changed_answers import answers_changed_for
from volcano_py.scheduling.plugins.fleet.evacuation import Evacuation
from volcano_py.scheduling.plugins.fleet.work import (
    AVOID_POINTS,
    is_cheap_to_evict,
    tolerates_by_name,
)
from volcano_py.scheduling.session import Session

_LONGEST_GRACE_SECONDS = 3600


class MaintenanceArguments(Arguments):
    horizon: Period = Field(
        "72h",
        alias="maintenance.horizon",
        description="From this long before a window, its nodes take no work without an estimate.",
    )
    notice: Period = Field(
        "5m",
        alias="maintenance.notice",
        description="Work that is cheap to evict is evicted this long before, or by its grace.",
    )
    evict_all: bool = Field(
        False,
        alias="maintenance.evictAll",
        description="Whether all other work is evicted too, when the window starts.",
    )


class _Work(Enum):
    """The kinds of work. Each value is the last part of the message that rules a node out."""

    ESTIMATED = "before this work would end"
    CHEAP = "too soon to start this work"
    OPEN_ENDED = f"and this work has no {keys.RUNNING_ESTIMATE}"


class _Needs(NamedTuple):
    """A pod's traits. Times that no window tells apart are rounded to one, to share a shape."""

    work: _Work
    clear_until: float
    """It may use the nodes whose next window starts at this time or later."""


class Maintenance(Plugin[MaintenanceArguments]):
    """Lets onto a node only the work that will be gone when its maintenance window starts."""

    name = "maintenance"
    arguments_model = MaintenanceArguments
    node_annotations = (keys.MAINTENANCE,)
    replaceable = True

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.windows: dict[str, Window] = {}
        """Each node's current or next one."""
        self.unreadable: dict[str, str] = {}
        """By node, what is wrong with its annotation."""
        self.evacuation = Evacuation(self.name, whole_gangs=True)
        self._horizon = parse_duration(self.arguments.horizon)
        self._notice = parse_duration(self.arguments.notice)
        self._starts: list[float] = []
        self._closing: dict[str, str] = {}
        """The nodes that pods may have to leave by now, each with the cause to give."""
        self._last_closing = 0.0
        """The last start among their windows. Until then, new pods may be placed on them."""
        self._outdated: list[tuple[float, str]] = []
        """A heap of times and gang keys. After its time, a gang may use fewer nodes than now."""
        self._in_heap: set[tuple[float, str]] = set()
        self._saves_whole: dict[Gang, bool] = {}
        """Whether all of a gang's pods checkpoint, kept so that each pod need not ask them all."""
        self._reviewed: list[Description] | None = None
        self._review_at = math.inf
        self._now = 0.0
        self.cluster.gangs.followers[Maintenance] = self._note

    def inherit(self, previous: Self) -> None:
        """Pods must keep their traits through a reload, or their held room would be dropped."""
        self.windows, self._starts, self._now = previous.windows, previous._starts, previous._now
        self.evacuation = previous.evacuation

    def open_session(self, now: float) -> None:
        self._now = now
        self._saves_whole.clear()
        if self._reviewed is not self.cluster.nodes.described or now >= self._review_at:
            self._review(now)
        # No alarm is needed: a pod that may use fewer nodes has no reason to be tried again.
        gangs = self.cluster.gangs
        while self._outdated and self._outdated[0][0] < now:
            self._in_heap.remove(entry := heapq.heappop(self._outdated))
            if (gang := gangs.by_key.get(entry[1])) and gang.pending:
                gangs.touch(gang.key)

    def expires_at(self, now: float) -> float:
        return self._review_at

    def pod_traits(self, gang: Gang, pod: Pod) -> _Needs | None:
        if not self._starts or _is_exempt(pod):
            return None
        work, seconds = _Work.ESTIMATED, stated_run_time(gang, pod)
        # Cheap work should run for a while before it is given notice, unless it ends in time.
        least = self._notice + self._notice_for(pod)
        ends_in_time = self._now + seconds <= self._first_start_after(0) or seconds <= least
        if self._is_cheap(gang, pod) and not ends_in_time:
            work, seconds = _Work.CHEAP, least
        elif seconds == math.inf:
            work, seconds = _Work.OPEN_ENDED, self._horizon
        clear_until = self._first_start_after(seconds)
        entry = clear_until - seconds, gang.key
        if clear_until < math.inf and entry not in self._in_heap:
            self._in_heap.add(entry)
            heapq.heappush(self._outdated, entry)
        return _Needs(work, clear_until)

    def filter_nodes(self, shape: Shape) -> Verdicts:
        if needs := self.traits_of(shape):
            starts = self._starts_by_row()
            yield "in maintenance", starts > self._now
            if (barred := (starts > self._now) & (starts < needs.clear_until)).any():
                first = rfc3339(starts[barred].min())
                yield f"due for maintenance from {first}, {needs.work.value}", ~barred

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores | None:
        """Work that ends in time goes there first, since little else can use those nodes."""
        needs = self.traits_of(shape)
        if not needs or needs.work is _Work.OPEN_ENDED:
            return None
        points = AVOID_POINTS / 2 if needs.work is _Work.ESTIMATED else -1.0
        return np.where(self._starts_by_row() <= self._now + self._horizon, points, 0)

    def evacuate(self, session: Session) -> Steps[None]:
        yield from self.evacuation.run(session, self._closing, self._leaves_at)

    def _note(self, gang: Gang) -> None:
        self._saves_whole.pop(gang, None)
        if self._now < self._last_closing and gang.active:
            self.evacuation.look_again()

    def _is_cheap(self, gang: Gang, pod: Pod) -> bool:
        """A gang is evicted whole, so one member that would lose work makes all of them dear."""
        if not is_cheap_to_evict(gang, pod):
            return False
        if independent(gang):
            return True
        if gang not in self._saves_whole:
            self._saves_whole[gang] = gives_way(gang)
        return self._saves_whole[gang]

    def _leaves_at(self, gang: Gang, pod: Pod) -> float:
        start, cheap = self.windows[pod.node].start, self._is_cheap(gang, pod)
        if _is_exempt(pod) or not (cheap or self.arguments.evict_all):
            return math.inf
        ends_in_time = (pod.started or self._now) + stated_run_time(gang, pod) <= start
        return start if ends_in_time or not cheap else start - self._notice_for(pod)

    def _notice_for(self, pod: Pod) -> float:
        return max(self._notice, min(pod.grace, _LONGEST_GRACE_SECONDS))

    def _first_start_after(self, seconds: float) -> float:
        position = bisect_left(self._starts, self._now + seconds)
        return self._starts[position] if position < len(self._starts) else math.inf

    def _starts_by_row(self) -> Scores:
        nodes = self.cluster.nodes
        starts = np.full(len(nodes), math.inf)
        for name, window in self.windows.items():
            starts[nodes.by_name[name].row] = window.start
        return starts

    def _review(self, now: float) -> None:
        self._reviewed, before = self.cluster.nodes.described, self.windows
        self.windows, self.unreadable = {}, {}
        for node in (node for node in self._reviewed if keys.MAINTENANCE in node.annotations):
            try:
                windows = parse_windows(node.annotations[keys.MAINTENANCE])
            except ValueError as error:
                self.unreadable[node.name] = str(error)
            else:
                if window := next((each for each in windows if each.end > now), None):
                    self.windows[node.name] = window
        self._starts = sorted({window.start for window in self.windows.values()})
        lead = max(self._notice, _LONGEST_GRACE_SECONDS)
        self._closing = {
            name: f"has the maintenance window {window}"
            for name, window in self.windows.items()
            if now >= window.start - lead
        }
        self._last_closing = max((self.windows[name].start for name in self._closing), default=0)
        moments = (
            moment
            for start, end in set(self.windows.values())
            for moment in (start - self._horizon, start - lead, start, end)
        )
        self._review_at = min((moment for moment in moments if moment > now), default=math.inf)
        self.evacuation.look_again()
        if changed := before.items() ^ self.windows.items():
            answers_changed_for(self, {name for name, _ in changed}, self.pod_traits)


def _is_exempt(pod: Pod) -> bool:
    return tied_to_a_node(pod) or tolerates_by_name(pod.shape, keys.MAINTENANCE)
