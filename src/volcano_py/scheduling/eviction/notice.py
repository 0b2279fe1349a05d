"""Lost work earns a victim a notice period: its preemptor waits, and is told until when.

With `maxLostHours: 8` and `noticeSeconds: 3600`, a gang that has waited less than an hour evicts
only gangs that lose up to 8 accelerator-hours. After the hour it may evict the others too.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from enum import Enum, auto

import numpy as np
from pydantic import Field

from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.victims import VictimFilter
from volcano_py.scheduling.framework.arguments import Arguments, Number
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session

_MAX_WAIT_LEVELS = 64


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
    """When maxLostHours stops shielding this preemptor's victims."""
    gang, seconds = preemptor.gang, arguments.notice_seconds
    if seconds is None:
        return math.inf
    if not gang.queue.has_stated_share and arguments.weighted_notice_seconds is not None:
        seconds = arguments.weighted_notice_seconds
    return preemptor.since + seconds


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
        self.arguments: EvictionArguments = session.arguments[action]
        self.unserved: dict[Gang, Preemptor] = {}
        """The gangs for which `plan` found no victims."""
        self.forget()

    @abstractmethod
    def forget(self) -> None: ...

    @abstractmethod
    def plan_among(
        self, planner: Planner, preemptor: Preemptor, among: Among
    ) -> Steps[Eviction | None]: ...

    def plan(self, planner: Planner, preemptor: Preemptor) -> Steps[Eviction | None]:
        over = notice_ends(preemptor, self.arguments) <= self._session.now
        eviction = yield from (
            self.plan_without_notice(planner, preemptor)
            if over
            else self.plan_among(planner, preemptor, Among.CHEAP)
        )
        if eviction is None:
            self.unserved[preemptor.gang] = preemptor
        return eviction

    def plan_without_notice(self, planner: Planner, preemptor: Preemptor) -> Steps[Eviction | None]:
        """Victims that lose little still go first."""
        eviction = yield from self.plan_among(planner, preemptor, Among.CHEAP)
        if eviction is None and self.gives_notice:
            return (yield from self.plan_among(planner, preemptor, Among.NOTIFIED))
        return eviction

    def may_promise(self, preemptor: Preemptor, gang: Gang) -> bool:
        """Whether this gang of the preemptor's class can evict too, after those promised so far."""
        return gang is preemptor.gang

    def promise(self, preemptor: Preemptor, gang: Gang) -> bool:
        """As `may_promise`, but a yes counts against the gangs that come later."""
        return self.may_promise(preemptor, gang)

    def evicts_at(self, preemptor: Preemptor, eviction: Eviction) -> float:
        """When a plan among the EVENTUAL victims may be carried out."""
        victim_table, entries = self._session.victim_table, list(eviction.victims.values())
        time = float(victim_table["protected_until"][entries].max())
        gangs = {victim_table.member(entry)[0] for entry in entries}
        parts = ([e for e in victim_table.entries_of(g) if e in entries] for g in gangs)
        # What is cheap now may not be by the time that its protection ends.
        if self.gives_notice and not all(self._affords(part, time) for part in parts):
            return max(time, notice_ends(preemptor, self.arguments))
        return time

    @property
    def gives_notice(self) -> bool:
        arguments = self.arguments
        return arguments.max_lost_hours is not None and arguments.notice_seconds is not None

    def _search(
        self, planner: Planner, preemptor: Preemptor, victim_filter: VictimFilter, among: Among
    ) -> Steps[Eviction | None]:
        """Among the EVENTUAL victims, the best plan is the one that may be carried out soonest."""
        victim_table, now = self._session.victim_table, self._session.now
        if among is Among.EVENTUAL and victim_table["evictable_later"].any():
            times = np.maximum(victim_table["protected_until"], now)
            if self.gives_notice:
                dear = ~victim_table.losing_at_most(self.arguments.max_lost_hours, now)
                times[dear] = np.maximum(times[dear], notice_ends(preemptor, self.arguments))
            distinct, ranks = np.unique(times, return_inverse=True)
            victim_filter = replace(victim_filter, levels=ranks * _MAX_WAIT_LEVELS // len(distinct))
        return (yield from planner.plan(preemptor, victim_filter))

    def _evictable(self, among: Among) -> Mask:
        victim_table = self._session.victim_table
        allowed: Mask = victim_table["evictable"]
        if among is Among.EVENTUAL:
            allowed = allowed | victim_table["evictable_later"]
        if self._limits_loss(among):
            hours = self.arguments.max_lost_hours
            allowed = allowed & victim_table.losing_at_most(hours, self._session.now)
        return allowed

    def _within_limits(self, victim_filter: VictimFilter, among: Among) -> VictimFilter | None:
        if not victim_filter.candidates.any():
            return None
        arguments, limited = self.arguments, self._limits_loss(among)
        return replace(
            victim_filter,
            whole_gangs=arguments.whole_gangs,
            trims=lambda gang: arguments.trim_surplus,
            affords=lambda entries: not limited or self._affords(entries, self._session.now),
            max_domains=arguments.max_domains,
            any_plan=among is Among.EVENTUAL,
        )

    def _limits_loss(self, among: Among) -> bool:
        unlimited = self.arguments.max_lost_hours is None
        return not unlimited and (among is Among.CHEAP or not self.gives_notice)

    def _affords(self, entries: list[int], time: float) -> bool:
        """Whether one gang's loss of these pods is within maxLostHours. Replicas count singly."""
        victim_table, hours = self._session.victim_table, self.arguments.max_lost_hours
        lost = victim_table.work_at_risk(max(time, self._session.now), entries)
        loss = lost.max() if victim_table["independent"][entries[0]] else lost.sum()
        return hours is None or bool(loss <= hours * 3600)
