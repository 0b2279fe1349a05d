"""Both schedulers' loop: drain the inbox, run a session, carry out its plans, report, and again."""

import asyncio
import contextlib
import gc
import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from volcano_py import metrics
from volcano_py.api.kinds import Change
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cluster.audit import comparisons, recount
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.faults import Fault
from volcano_py.kube.context import Context
from volcano_py.kube.faults import report_fault
from volcano_py.kube.involved import InvolvedObject
from volcano_py.runtime.binding.executor import Executor
from volcano_py.runtime.config_file import ConfigFile
from volcano_py.runtime.metrics.meter import Meter
from volcano_py.runtime.status.reporter import Reporter
from volcano_py.runtime.tasks.base import BackgroundTask, CacheObserver, Callback
from volcano_py.scheduling.plan import Plan, Steps
from volcano_py.scheduling.scheduler import Scheduler

# Deciding far ahead of the API server would only make the decisions stale.
_MAX_UNSENT_BINDS = 1024
_RESUME_AT_UNSENT_BINDS = 256
_ALLOCATIONS_PER_COLLECTION = 20_000
_TICK_SECONDS = 0.5
_TURN_SECONDS = 0.005
_STUCK_SECONDS = 60
_AUDIT_SECONDS = 300
_AUDIT_AFTER_FAULT_SECONDS = 5

_T = TypeVar("_T")

log = logging.getLogger(__name__)


class Loop:
    """Drives a Scheduler against a live cluster.

    Watches and background tasks only post to the inbox, so nothing changes the cache during a
    session. Long work is a generator, which the loop pauses so that binds and probes go on.
    """

    def __init__(
        self,
        context: Context,
        config: ConfigFile,
        scheduler: Scheduler,
        background_tasks: Iterable[type[BackgroundTask]] = (),
    ) -> None:
        self._config = config
        self._binds = context.writer.binds
        self.scheduler = scheduler
        self._executor = Executor(context, self._post_to_cluster)
        self._reporter = Reporter(context)
        self._meter = Meter(self.scheduler.cluster)
        self._last_plans: deque[Plan] = deque(maxlen=_MAX_UNSENT_BINDS)
        self._background_tasks = [build(context, self._post) for build in background_tasks]
        self._observers = [t for t in self._background_tasks if isinstance(t, CacheObserver)]
        for observer in self._observers:
            observer.attach(scheduler.cluster)
        self.paused = False
        """While set, the cache is kept current but no session runs."""
        self.on_plan: Callable[[Plan], None] = lambda plan: None
        self._inbox: deque[Change[Any] | Callback] = deque()
        self._nudged = asyncio.Event()
        self._events = context.events
        self._audit_seconds = _AUDIT_SECONDS
        self._running = False
        self._turn_began = time.monotonic()
        for kind in self.scheduler.cluster.handlers:
            context.watches.subscribe(kind, self._receive)

    @property
    def stuck(self) -> bool:
        return self._running and time.monotonic() - self._turn_began > _STUCK_SECONDS

    async def stand_by(self) -> None:
        """Keep the cache and the config current until cancelled. Decide and write nothing."""
        cluster = self.scheduler.cluster
        try:
            while True:
                if self._config.reload():
                    self.scheduler.configure(self._config.config)
                cluster.settle(now := time.time())  # Or finished gangs would pile up.
                for _ in self._tell_observers(now):
                    pass  # With no pause, since changes are applied as they come.
                self._report_faults()
                await asyncio.sleep(1)
        finally:
            # The cache reads what a scheduler wrote in a PodGroup only on first sight of it.
            for gang in list(cluster.gangs):
                if group := gang.group:
                    cluster.apply(Change(POD_GROUP, gang.key, None))
                    cluster.apply(Change(POD_GROUP, gang.key, group))

    def withdraw_plans(self) -> None:
        """Once `run` has ended, leave to a successor the plans of which nothing was sent."""
        for plan in reversed(self._last_plans):
            if plan.evictions or not self._executor.commits.withdraw(plan):
                break

    async def run(self) -> None:
        """Call once the watches are synced."""
        for task in self._background_tasks:
            await task.prepare(self.scheduler)
        self._running, self._turn_began = True, time.monotonic()
        # The first list is most of what we will ever hold, and need not be scanned again.
        gc.freeze()
        # A burst of binds makes many objects that live on, and almost no cycles.
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        async with asyncio.TaskGroup() as tasks:
            for task in self._background_tasks:
                tasks.create_task(task.run())
            tasks.create_task(self._keep_house())
            while True:
                await self._cycle()
                await self._rest()

    async def ask(self, callback: Callable[[Scheduler], _T]) -> _T:
        """Run it between sessions, once the cache has every change that came before."""

        def steps(scheduler: Scheduler) -> Steps[_T]:
            yield None
            return callback(scheduler)

        return await self.work(steps)

    async def work(self, steps: Callable[[Scheduler], Steps[_T]]) -> _T:
        """Like `ask`, for what is too long to run without a pause. It must yield no plan."""
        answer = asyncio.get_running_loop().create_future()

        def run(scheduler: Scheduler) -> Iterator[Any]:
            result = yield from steps(scheduler)
            if not answer.cancelled():
                answer.set_result(result)

        self._post(run)
        result: _T = await answer
        return result

    def _receive(self, change: Change[Any]) -> None:
        if self._running:
            self._post(change)
        else:  # No session can be open, and the first list is too large to keep as models.
            self._apply(change)

    def _apply(self, change: Change[Any]) -> None:
        cluster = self.scheduler.cluster
        try:
            cluster.apply(change)
            for observer in self._observers:
                observer.observe(change)
        except Exception as error:
            uid = change.object.metadata.uid if change.object else ""
            cluster.faults.unreported.append(Fault("read", (change.kind, change.key, uid), error))

    def _report_faults(self) -> None:
        faults = self.scheduler.cluster.faults
        unreported, faults.unreported = faults.unreported, []
        for stage, subject, error in unreported:
            if report_fault(stage, InvolvedObject(*subject), error, self._events):
                # The error may have come between two updates of the cache's totals.
                self._audit_seconds = _AUDIT_AFTER_FAULT_SECONDS

    def _post(self, item: Change[Any] | Callback) -> None:
        self._inbox.append(item)
        self._nudged.set()

    def _post_to_cluster(self, callback: Callable[[Cluster], None]) -> None:
        self._post(lambda scheduler: callback(scheduler.cluster))

    async def _cycle(self) -> None:
        cluster = self.scheduler.cluster
        self._nudged.clear()
        began = time.time()
        await self._in_turns(self._drain())
        self._executor.commits.review(cluster)
        if self.paused or self._binds.unsent > _RESUME_AT_UNSENT_BINDS:
            cluster.settle(time.time())
        else:
            await self._in_turns(self._meter.session(self._session()))
        await self._in_turns(self._tell_observers(began))
        await self._in_turns(self._reporter.report(cluster, time.time()))
        self._report_faults()
        metrics.UNSCHEDULED_GANGS.set(len(cluster.scheduling_queue.unschedulable))

    def _tell_observers(self, known_until: float) -> Iterator[None]:
        for observer in self._observers:
            yield from observer.settled(known_until)

    def _drain(self) -> Iterator[None]:
        for _ in range(len(self._inbox)):
            item = self._inbox.popleft()
            if isinstance(item, Change):
                self._apply(item)
            elif isinstance(steps := item(self.scheduler), Iterator):
                yield from steps
            yield

    def _session(self) -> Iterator[None]:
        with contextlib.closing(self.scheduler.session(time.time(), self._meter.action)) as session:
            for plan in session:
                if plan:
                    self._executor.execute(plan)
                    self._meter.count(plan)
                    self._last_plans.append(plan)
                    self.on_plan(plan)
                    if self._binds.unsent >= _MAX_UNSENT_BINDS:
                        break
                yield

    async def _in_turns(self, steps: Iterator[None]) -> None:
        """Run to the end, but let binds, watches and probes go on every few milliseconds."""
        self._turn_began = time.monotonic()
        for _ in steps:
            if time.monotonic() - self._turn_began > _TURN_SECONDS:
                await asyncio.sleep(0)
                self._turn_began = time.monotonic()

    async def _rest(self) -> None:
        if self._binds.unsent > _RESUME_AT_UNSENT_BINDS:
            await asyncio.sleep(4 * _TURN_SECONDS)
        elif (self.scheduler.unfinished and not self.paused) or self._nudged.is_set():
            await asyncio.sleep(0)
        else:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS):
                    await self._nudged.wait()

    async def _keep_house(self) -> None:
        audited = time.monotonic()
        while True:
            await asyncio.sleep(1)
            if self._config.reload():
                self._post(lambda scheduler: scheduler.configure(self._config.config))
            if time.monotonic() - audited > self._audit_seconds:
                audited, self._audit_seconds = time.monotonic(), _AUDIT_SECONDS
                self._post(_audit)


def _audit(scheduler: Scheduler) -> Iterator[None]:
    scheduler.cluster.settle(time.time())
    for drift in comparisons(scheduler.cluster):
        if drift:
            log.error("rebuilding the cache's totals: %s is %s, but a recount gives %s", *drift)
            metrics.CACHE_REBUILDS.inc()
            recount(scheduler.cluster)
            return
        yield
