"""Lost work earns a victim a notice period: its preemptor waits, and is told until when.

With `maxLostHours: 8` and `noticeSeconds: 3600`, a gang that has waited less than an hour evicts
only gangs that lose up to 8 accelerator-hours. After the hour it may evict the others too.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from enum import Enum, auto
from itertools import islice

from pydantic import Field

from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.eviction.nomination import look_past_leaving
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.victims import VictimFilter
from volcano_py.scheduling.framework.arguments import Arguments, Number
from volcano_py.scheduling.framework.isolation import isolating
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session

_MAX_TOLD_OF_A_CLASS = 64


class EvictionArguments(Arguments):
    max_lost_hours: Number | None = Field(
        None,
        alias="maxLostHours",
        description="The most accelerator-hours of work that a victim gang may lose.",
    )
    notice_seconds: Number | None = Field(
        None,
        le=10**9,
        alias="noticeSeconds",
        description="How long a gang waits before maxLostHours stops shielding its victims.",
    )
    weighted_notice_seconds: Number | None = Field(
        None,
        le=10**9,
        alias="weightedNoticeSeconds",
        description="Replaces noticeSeconds for a gang whose queue has only a weight: neither it"
        " nor an ancestor sets `deserved` or a guarantee.",
    )
    max_domains: int = Field(
        8,
        ge=1,
        alias="maxDomains",
        description="How many HyperNodes are searched for a gang with a network topology.",
    )
    whole_gangs: bool = Field(
        True,
        alias="allowWholeBundle",
        description="Whether a whole gang may be evicted, and not only its surplus pods.",
    )
    trim_surplus: bool = Field(
        True,
        alias="trimSurplus",
        description="Whether an elastic gang may lose some pods and run on.",
    )


def notice_ends(preemptor: Preemptor, arguments: EvictionArguments) -> float:
    """It counts from a time that is stored, so a restart of the scheduler does not renew it."""
    gang, seconds = preemptor.gang, arguments.notice_seconds
    if seconds is None:
        return math.inf
    if not gang.queue.has_stated_share and arguments.weighted_notice_seconds is not None:
        seconds = arguments.weighted_notice_seconds
    return seconds + (preemptor.pods[0].created if gang.started else gang.spec.created)


class Among(Enum):
    """The pods from which victims are chosen. Each includes those before it."""

    CHEAP = auto()
    """Those within maxLostHours."""
    NOTIFIED = auto()
    """Those that may go once the notice period is over."""
    EVENTUAL = auto()
    """Also those whose protection ends at a known time, such as a queue's minRuntime."""


class GivesNotice(ABC):
    """An EvictionStrategy that keeps to the EvictionArguments of its action."""

    def __init__(self, session: Session, action: str) -> None:
        self._session = session
        self._action = action
        self._arguments: EvictionArguments = session.arguments[action]
        self._unserved: dict[Gang, Preemptor] = {}
        self.forget()

    @abstractmethod
    def forget(self) -> None: ...

    @abstractmethod
    def plan_among(
        self, planner: Planner, preemptor: Preemptor, among: Among
    ) -> Steps[Eviction | None]: ...

    def plan(self, planner: Planner, preemptor: Preemptor) -> Steps[Eviction | None]:
        over = notice_ends(preemptor, self._arguments) <= self._session.now
        eviction = yield from (
            self.plan_without_notice(planner, preemptor)
            if over
            else self.plan_among(planner, preemptor, Among.CHEAP)
        )
        if eviction is None:
            self._unserved[preemptor.gang] = preemptor
        return eviction

    def plan_without_notice(self, planner: Planner, preemptor: Preemptor) -> Steps[Eviction | None]:
        """Victims that lose little still go first."""
        eviction = yield from self.plan_among(planner, preemptor, Among.CHEAP)
        if eviction is None and self._gives_notice:
            return (yield from self.plan_among(planner, preemptor, Among.NOTIFIED))
        return eviction

    def promise_starts(self) -> Steps[None]:
        """Tell each gang that found no victims when it will, and have it tried again then."""
        session, victim_table = self._session, self._session.victim_table
        if not self._unserved or not (self._gives_notice or victim_table["evictable_later"].any()):
            return
        with Trial(session.cluster) as future:
            look_past_leaving(session, future)
            planner = Planner(session)
            self.forget()
            for gang in self._firsts_in_order():
                preemptor = self._unserved[gang]
                if session.now < (ends := notice_ends(preemptor, self._arguments)) < math.inf:
                    session.cluster.scheduling_queue.set_alarm(gang, ends)
                with isolating(session.cluster, gang):
                    yield from self._promise(planner, preemptor)
                yield None

    def _firsts_in_order(self) -> list[Gang]:
        waiting = self._session.cluster.scheduling_queue
        parked = (gang for gang in self._unserved if gang in waiting.unschedulable)
        firsts = (gang for gang in parked if waiting.first_like(gang) is gang)
        return sorted(firsts, key=self._session.policy.gang_sort_key)

    def may_promise(self, preemptor: Preemptor, gang: Gang) -> bool:
        """Whether this gang of the preemptor's class can evict too, after those promised so far."""
        return gang is preemptor.gang

    def note_promise(self, preemptor: Preemptor, gang: Gang) -> None:  # noqa: B027
        """Called for each gang that is told a start."""

    def _promise(self, planner: Planner, preemptor: Preemptor) -> Steps[None]:
        session, first = self._session, preemptor.gang
        if not self.may_promise(preemptor, first):
            return
        start = first.promised_start
        if start is None or start <= session.now:  # Else it stands, which spares a search.
            eviction = yield from self.plan_among(planner, preemptor, Among.EVENTUAL)
            if not (eviction and eviction.victims):
                return
            start = self._start_after(preemptor, eviction)
        equals = session.cluster.scheduling_queue.equivalent_to(first)
        for gang in islice(equals, _MAX_TOLD_OF_A_CLASS):
            if start <= session.now or not self.may_promise(preemptor, gang):
                break
            self.note_promise(preemptor, gang)
            own = start + (gang.spec.created - first.spec.created if self._gives_notice else 0)
            session.promises[gang] = min(own, session.promises.get(gang, math.inf))

    def _start_after(self, preemptor: Preemptor, eviction: Eviction) -> float:
        victim_table, entries = self._session.victim_table, list(eviction.victims.values())
        evicts_at = float(victim_table["protected_until"][entries].max())
        gangs = {victim_table.member(entry)[0] for entry in entries}
        parts = ([e for e in victim_table.entries_of(g) if e in entries] for g in gangs)
        # What is cheap now may not be by the time that its protection ends.
        if self._gives_notice and not all(self._affords(part, evicts_at) for part in parts):
            evicts_at = max(evicts_at, notice_ends(preemptor, self._arguments))
        return evicts_at + float(victim_table["grace"][entries].max())

    @property
    def _gives_notice(self) -> bool:
        arguments = self._arguments
        return arguments.max_lost_hours is not None and arguments.notice_seconds is not None

    def _evictable(self, among: Among) -> Mask:
        victim_table = self._session.victim_table
        allowed: Mask = victim_table["evictable"]
        if among is Among.EVENTUAL:
            allowed = allowed | victim_table["evictable_later"]
        if self._limits_loss(among):
            hours = self._arguments.max_lost_hours
            allowed = allowed & victim_table.losing_at_most(hours, self._session.now)
        return allowed

    def _within_limits(self, victim_filter: VictimFilter, among: Among) -> VictimFilter | None:
        if not victim_filter.candidates.any():
            return None
        arguments, limited = self._arguments, self._limits_loss(among)
        return replace(
            victim_filter,
            whole_gangs=arguments.whole_gangs,
            trims=lambda gang: arguments.trim_surplus,
            affords=lambda entries: not limited or self._affords(entries, self._session.now),
            max_domains=arguments.max_domains,
            any_plan=among is Among.EVENTUAL
            and not self._session.victim_table["evictable_later"].any(),
        )

    def _limits_loss(self, among: Among) -> bool:
        unlimited = self._arguments.max_lost_hours is None
        return not unlimited and (among is Among.CHEAP or not self._gives_notice)

    def _affords(self, entries: list[int], time: float) -> bool:
        """Whether one gang's loss of these pods is within maxLostHours. Replicas count singly."""
        victim_table, hours = self._session.victim_table, self._arguments.max_lost_hours
        lost = victim_table.work_at_risk(max(time, self._session.now), entries)
        loss = lost.max() if victim_table["independent"][entries[0]] else lost.sum()
        return hours is None or bool(loss <= hours * 3600)


def publish_promises(session: Session) -> None:
    """Call once every action has run. A promise that none of them has renewed is withdrawn."""
    waiting, promises = session.cluster.scheduling_queue, session.promises
    firsts = (gang for gang in session.preemptors if gang.promised_start)
    for gang in [*promises, *(each for first in firsts for each in waiting.equivalent_to(first))]:
        if gang.promised_start != promises.get(gang):
            gang.promised_start = promises.get(gang)
            session.cluster.gangs.unreported[gang] = None
