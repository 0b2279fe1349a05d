"""The background task that does all accounting."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from datetime import timedelta
from typing import Any

from volcano_py import metrics
from volcano_py.accounting.lag import MIN_LAG_SECONDS
from volcano_py.api.budget import day_of
from volcano_py.api.kinds import Change
from volcano_py.api.pod import POD
from volcano_py.cluster.cache import Cluster
from volcano_py.errors import describe
from volcano_py.kube.client import ApiError
from volcano_py.kube.context import Context
from volcano_py.runtime.accounting.attempt_writer import AttemptWriter
from volcano_py.runtime.accounting.bookkeeper import Bookkeeper
from volcano_py.runtime.accounting.budget_reporter import BudgetReporter
from volcano_py.runtime.accounting.charges import accelerator_shares
from volcano_py.runtime.accounting.missed_pods import WatchPositions, deleted_between, meter_deleted
from volcano_py.runtime.accounting.series import UsageSeries
from volcano_py.runtime.accounting.store import UsageStore
from volcano_py.runtime.accounting.tracker import Tracker
from volcano_py.runtime.accounting.writer_name import writer_name
from volcano_py.runtime.tasks.base import BackgroundTask, CacheObserver, Callback

_GATHER_SECONDS = 3  # A gang's pods arrive one by one, and one write can tell of all.
_RESAVE_SECONDS = 600  # A predecessor's writes of attempts may have been this far behind.
_RETRY_SECONDS = 10
_LAST_BILL_SECONDS = 1
_SWEEP_SECONDS = 6 * 3600
_RELOAD_SECONDS = 300

log = logging.getLogger(__name__)


class Accountant(BackgroundTask, CacheObserver):
    """Every replica follows the pods. The one that serves `root` keeps the books.

    No error here reaches the scheduler: it is logged, and the step is tried again.
    """

    name = "accountant"

    def __init__(self, context: Context, post: Callable[[Callback], None]) -> None:
        super().__init__(context, post)
        self._attempts = AttemptWriter(context)
        self._budgets = BudgetReporter(context)
        self._series = UsageSeries()
        self._books: Bookkeeper | None = None
        self._positions = WatchPositions()
        self._began = int(time.time())
        self._known_until = 0
        """The tracker has heard of everything that the watch had told by then."""
        self._logged_until: int | None = None
        """Attempts that had ended by then were a predecessor's to log."""
        self._has_looked_back = False
        self._next_bill = self._next_reload = 0.0
        self._complaints: dict[str, str] = {}

    def attach(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._tracker = Tracker(cluster)

    def observe(self, change: Change[Any]) -> None:
        if change.kind is POD and self.context.accounting:
            self._tracker.observe(change, int(time.time()))

    def settled(self, known_until: float) -> Iterator[None]:
        yield from self._tracker.settle()
        self._known_until = int(known_until)
        self._positions.note(int(time.time()), self.context.watches.informers[POD].version)

    async def run(self) -> None:
        if not self.context.accounting:
            return
        self._store = UsageStore(self.context, writer_name(self.context, self._cluster))
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._repeat("bill usage", self._bill, 1))
                tasks.create_task(self._repeat("save attempts", self._save_attempts, 1))
                tasks.create_task(self._repeat("save a statement", self._save_statement, 1))
                tasks.create_task(self._repeat("report budgets", self._report_budgets, 2))
                tasks.create_task(self._repeat("delete old usage", self._sweep, _SWEEP_SECONDS))
        finally:
            # A process that stops waits only for this lane before it gives up its Lease.
            self.context.writer.binds.submit(self.name, self._last_bill)

    async def _last_bill(self) -> None:
        """A successor may never see the pods that ended since the last write."""
        if self._books:
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(_LAST_BILL_SECONDS):
                    await self._books.bill(self._known_until, accelerator_shares(self._cluster))

    async def _repeat(self, what: str, step: Callable[[], Awaitable[None]], seconds: float) -> None:
        while True:
            try:
                await step()
                self._complaints.pop(what, None)
            except Exception as error:
                metrics.ACCOUNTING_ERRORS.inc()
                if self._complaints.get(what) != describe(error):
                    self._complaints[what] = describe(error)
                    log.warning("cannot %s, and will try again: %s", what, describe(error))
            await asyncio.sleep(seconds)

    @property
    def _keeps_the_books(self) -> bool:
        return self._cluster.ownership.serves(self._cluster.queues.root)

    async def _bill(self) -> None:
        self._series.drop_deleted(self._cluster)
        if not self._keeps_the_books:
            self._books = None
        elif time.monotonic() >= self._next_bill:
            self._next_bill = time.monotonic() + _RETRY_SECONDS
            try:
                books = await self._open_books()
                shares = accelerator_shares(self._cluster)
                until = self._known_until - self._tracker.lag.seconds(self._known_until)
                self._series.add(await books.bill(until, shares, self._positions.before(until)))
            except Exception:
                self._books = None
                raise
            self._next_bill = time.monotonic() + books.write_seconds

    async def _open_books(self) -> Bookkeeper:
        if self._books is None:
            self._next_reload = time.monotonic() + _RELOAD_SECONDS
            books = await Bookkeeper.open(self._store, self._tracker.meter, int(time.time()))
            if "bill usage" in self._complaints:  # The watch may have been down as well.
                await self.context.watches.catch_up([POD])
                await asyncio.sleep(MIN_LAG_SECONDS)
            if self._logged_until is None:
                self._logged_until = books.ledger.billed_until or self._began
            if not self._has_looked_back:
                self._has_looked_back = True
                await self._look_back(books.ledger.pod_version)
            self._books = books
        elif self._cluster.ownership.beside_instances and time.monotonic() > self._next_reload:
            self._next_reload = time.monotonic() + _RELOAD_SECONDS
            await self._books.read_other_writers(int(time.time()))
        return self._books

    async def _look_back(self, billed_version: int) -> None:
        """Meter the pods that the predecessor had not finished billing and that we never saw."""
        client, informer = self.context.client, self.context.watches.informers[POD]
        try:
            async for seen in deleted_between(client, billed_version, informer.first_version):
                meter_deleted(self._cluster, self._tracker.meter, seen, int(time.time()))
        except ApiError as error:  # Most often the API server has forgotten that time.
            log.info("pods that were deleted while no scheduler ran go unbilled: %s", error)

    async def _save_attempts(self) -> None:
        if self._logged_until is None:
            if self._keeps_the_books and "bill usage" not in self._complaints:
                return  # The ledger is about to say how far the predecessor got.
            self._logged_until = int(time.time()) - _RETRY_SECONDS
        unsaved, gathered = self._tracker.unsaved, time.time() - _GATHER_SECONDS
        for number, run in enumerate([r for r in unsaved if r.ended or r.started <= gathered]):
            unsaved.pop(run, None)
            if run.gang.ours and run.changed > self._logged_until - _RESAVE_SECONDS:
                self._attempts.save(run)
                if run.ended and run.ended > self._logged_until:
                    self._attempts.log(run)
            if number % 50 == 49:
                await asyncio.sleep(0)

    async def _save_statement(self) -> None:
        if self._books:
            await self._books.save_next_statement()

    async def _report_budgets(self) -> None:
        if self._books and self._cluster.ownership.speaks_for_all:
            self._budgets.report(self._books.ledger, time.time())

    async def _sweep(self) -> None:
        if self._keeps_the_books:
            retention = timedelta(days=self.context.usage_retention_days)
            today = day_of(time.time())
            await self._store.delete_before(today - retention, today)
