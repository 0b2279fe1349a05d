"""Shares pictures and answers among viewers, and bounds the work that they can cause."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from volcano_py.dashboard import questions
from volcano_py.dashboard.access.sight import Sight
from volcano_py.dashboard.child import in_child
from volcano_py.dashboard.picture import Picture, Work
from volcano_py.dashboard.questions import Forecast
from volcano_py.dashboard.source import WatchedCluster
from volcano_py.dashboard.what_if import Proposal, WhatIfAnswer, what_if
from volcano_py.errors import UserError
from volcano_py.explanation.answer import Answer

_T = TypeVar("_T")

QUESTION_SECONDS = 30
_FORECAST_SECONDS = 120
WHAT_IFS_PER_MINUTE = 12
_MAX_EXPLANATIONS = 16
_MAX_AGE_SECONDS = 15
"""Time alone changes an answer, as when a wait grows long enough for a reservation."""

log = logging.getLogger(__name__)


class Busy(UserError):
    """The same request may work in a moment."""


class _Asked(NamedTuple):
    revision: int
    at: float
    answer: asyncio.Task[Answer]


class Engine:
    """Questions and forecasts take turns, since each child comes to copy much of the cache."""

    def __init__(self, source: WatchedCluster) -> None:
        self.source = source
        self.forecast = Forecast()
        self.forecast_error: str | None = None
        self._picture: Picture | None = None
        self._picture_rests_until = 0.0
        self._forecasts = 0
        self._forecasting: asyncio.Task[None] | None = None
        self._forecast_of = (-1, 0.0)
        self._turn = asyncio.Lock()
        self._explanations: dict[str, _Asked] = {}
        self._what_ifs: dict[str, list[float]] = {}
        self._trying: set[str] = set()

    def picture(self) -> Picture:
        """Each is kept for at least as long as it took to make, to leave time for the watches."""
        began = time.monotonic()
        if self._picture is None or (
            began >= self._picture_rests_until
            and not self._is_current(self._picture.revision, self._picture.now)
        ):
            self._picture = Picture(self.source, self.forecast.faults)
            self._picture_rests_until = 2 * time.monotonic() - began
        return self._picture

    def revision(self) -> str:
        """A value that changes whenever a view may have changed. Also renews a stale forecast."""
        picture = self.picture()
        idle = self._forecasting is None or self._forecasting.done()
        if idle and not self._is_current(*self._forecast_of):
            self._forecasting = asyncio.create_task(self._forecast())
        return f"{picture.revision}.{self._forecasts}"

    @property
    def has_forecast(self) -> bool:
        return self._forecasts > 0

    async def explain(self, work: Work) -> Answer:
        if not work.gang_key:
            if (job := self.source.owner(work.uid)) is None:
                raise UserError(f"{work.kind} {work.name} has just been deleted")
            return job.answer
        self._explanations = {
            key: asked
            for key, asked in self._explanations.items()
            if not asked.answer.done() or self._is_current(asked.revision, asked.at)
        }
        if work.id not in self._explanations:
            unanswered = sum(not asked.answer.done() for asked in self._explanations.values())
            if unanswered >= _MAX_EXPLANATIONS:
                raise Busy("many jobs are being explained just now; try again in a moment")
            task = asyncio.create_task(self._ask(lambda: questions.explain(self.source, work)))
            self._explanations[work.id] = _Asked(self.source.revision, self.source.now, task)
        return await asyncio.shield(self._explanations[work.id].answer)

    async def what_if(self, user: str, proposal: Proposal, sight: Sight) -> WhatIfAnswer:
        now = time.monotonic()
        self._what_ifs = {
            name: recent
            for name, times in self._what_ifs.items()
            if (recent := [at for at in times if at > now - 60])
        }
        if user in self._trying:
            raise Busy("your last what-if is still running")
        if len(times := self._what_ifs.setdefault(user, [])) >= WHAT_IFS_PER_MINUTE:
            raise Busy(f"each user may try {WHAT_IFS_PER_MINUTE} a minute; wait a moment")
        times.append(now)
        self._trying.add(user)
        try:
            return await self._ask(lambda: what_if(self.source, self.picture(), proposal, sight))
        finally:
            self._trying.remove(user)

    def _is_current(self, revision: int, at: float) -> bool:
        return revision == self.source.revision and self.source.now - at < _MAX_AGE_SECONDS

    async def _ask(self, question: Callable[[], _T]) -> _T:
        async with self._turn:
            return await in_child(question, QUESTION_SECONDS)

    async def _forecast(self) -> None:
        faults = self.forecast.faults
        try:
            async with self._turn:
                began, picture = time.monotonic(), self.picture()
                self._forecast_of = picture.revision, self.source.now
                self.forecast = await in_child(
                    lambda: questions.forecast(self.source, picture), _FORECAST_SECONDS
                )
            self.forecast_error = None
        except UserError as error:
            self.forecast, self.forecast_error = Forecast(), str(error)
            log.warning("no forecast: %s", error)
        if self.forecast.faults != faults:
            self._picture = None
        self._forecasts += 1
        # Resting twice as long as it ran keeps forecasting to a third of a core.
        await asyncio.sleep(2 * (time.monotonic() - began))
