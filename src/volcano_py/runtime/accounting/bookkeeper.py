"""Moves metered usage into the ledger, and from there into the namespaces' statements."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta
from http import HTTPStatus

from volcano_py.accounting.ledger import OTHER, UsageLedger
from volcano_py.accounting.meter import UsageMeter, summed
from volcano_py.accounting.usage import Account, Hours
from volcano_py.api.budget import day_of, period_of, start_of
from volcano_py.kube.client import ApiError
from volcano_py.runtime.accounting.store import UsageStore

_DAY = timedelta(days=1)
_MIN_WRITE_SECONDS = 10
_BYTES_PER_SECOND = 10_000


class Bookkeeper:
    """After an error, make a new one: only the stored ledger knows whether a write went through."""

    def __init__(self, store: UsageStore, meter: UsageMeter, ledger: UsageLedger, now: int) -> None:
        self.ledger = ledger
        self._store = store
        self._meter = meter
        today = day_of(now)
        # With no page at all nothing has been billed, so today can be billed from its start.
        self._billed_until = ledger.billed_until or start_of(today)
        last_day = day_of(self._billed_until)
        days = (last_day + number * _DAY for number in range((today - last_day).days + 1))
        if any(ledger.has_unreadable(d) and not ledger.page_for(d).hours for d in days):
            self._billed_until = now  # That page may have billed any time up to now.
        self._stale_statements: dict[tuple[str, date], None] = {}
        for page in ledger.own_pages():
            if page.day >= last_day - _DAY:
                self._note_statements(page.day, page.hours)

    @classmethod
    async def open(cls, store: UsageStore, meter: UsageMeter, now: int) -> "Bookkeeper":
        today = day_of(now)
        return cls(store, meter, await store.load(_first_day_needed(today), today + _DAY), now)

    async def read_other_writers(self, now: int) -> None:
        """Refresh the pages of schedulers that run beside this one. Budgets count them too."""
        today = day_of(now)
        stored = await self._store.load(_first_day_needed(today), today + _DAY)
        for name, page in stored.pages.items():
            if page.writer != self.ledger.writer:
                self.ledger.pages[name] = page

    @property
    def write_seconds(self) -> float:
        """The pause between two writes. A large page is written less often."""
        page = self.ledger.page_for(day_of(self._billed_until))
        return max(_MIN_WRITE_SECONDS, page.size / _BYTES_PER_SECOND)

    async def bill(
        self, until: int, shares: Mapping[str, float], pod_version: int = 0
    ) -> dict[Account, Hours]:
        """Give what has been added to the ledger. `pod_version` is one from before `until`."""
        billed: dict[Account, Hours] = {}
        while (since := self._billed_until) < until:
            day = day_of(since)
            end, page = min(until, start_of(day + _DAY)), self.ledger.page_for(day)
            if bill := page.fitted(self._meter.bill(since, end, lambda q: shares.get(q, 0))):
                if pod_version and end == until:
                    page = replace(page, pod_version=pod_version)
                self.ledger.pages[page.name] = await self._store.save_page(page.plus(bill, end))
                self._note_statements(day, bill)
                billed = summed(billed, bill)
            self._meter.forget(end)
            self._billed_until = end
            self.ledger.forget_before(_first_day_needed(day))
        return billed

    async def save_next_statement(self) -> None:
        """Statements take turns. One that is refused for good waits for its next hours."""
        if self._stale_statements:
            namespace, month = key = next(iter(self._stale_statements))
            del self._stale_statements[key]
            usage = self.ledger.usage_of(namespace, *period_of(month, "month"))
            try:
                await self._store.save_statement(namespace, month, usage)
            except ApiError as error:
                if error.transient or error.status == HTTPStatus.CONFLICT:
                    self._stale_statements[key] = None
                raise

    def _note_statements(self, day: date, hours: Mapping[Account, Hours]) -> None:
        namespaces = dict.fromkeys(each.namespace for each in hours if each.namespace != OTHER)
        self._stale_statements |= dict.fromkeys((name, day.replace(day=1)) for name in namespaces)


def _first_day_needed(today: date) -> date:
    """The first of the last month, which covers every budget's period and statement."""
    return (today.replace(day=1) - _DAY).replace(day=1)
