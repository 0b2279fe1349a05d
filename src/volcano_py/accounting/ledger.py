"""The ledger: every namespace's hours, on one page for each day.

A page is one UsageRecord, and says up to which second it has billed. Hours and that time change
in one write, so whoever leads next neither repeats an interval nor skips one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from itertools import count

from volcano_py.accounting.meter import summed
from volcano_py.accounting.records import UnreadableRecord, entry_of, read_record, usage_in
from volcano_py.accounting.usage import Account, Hours, Usage
from volcano_py.api.base import Json, rfc3339
from volcano_py.api.budget import start_of
from volcano_py.api.queue import ROOT_QUEUE
from volcano_py.api.usage_record import FORMAT_VERSION, LEDGER, POD_VERSION_ANNOTATION, WRITER_LABEL

OTHER = "(other)"
"""Stands for a namespace or queue that a full page has no room for, or a malformed queue name."""

_DAY_SECONDS = 86400
_NAMESPACE_BYTES = 16_000
_PAGE_BYTES = 700_000
_LAST_RESORT_BYTES = 900_000
_ENTRY_BYTES = 200  # Field names and figures.


@dataclass(frozen=True)
class Page:
    name: str
    writer: str
    day: date
    billed_until: int = 0
    hours: Mapping[Account, Hours] = field(default_factory=dict)
    resource_version: str = ""
    """Empty until it is stored."""
    pod_version: int = 0
    """Where to watch from for the pods that ended after `billed_until`. 0 if that is unknown."""

    @cached_property
    def size(self) -> int:
        """In bytes, at most."""
        return sum(map(_size, self.hours))

    @cached_property
    def by_queue(self) -> Mapping[tuple[str, str], float]:
        """Accelerator-hours by queue, with those under it, and by model. "" is all models."""
        sums = defaultdict[tuple[str, str], float](float)
        for account, hours in self.hours.items():
            for queue in {account.queue, *account.ancestors, ROOT_QUEUE}:
                for model in {account.model, ""}:
                    sums[queue, model] += hours.accelerator
        return dict(sums)

    def fitted(self, bill: Mapping[Account, Hours]) -> dict[Account, Hours]:
        """The same hours, under coarser accounts where the page would grow too large."""
        sizes, known = Counter[str](), set(self.hours)
        for account in known:
            sizes[account.namespace] += _size(account)
        total, fitted = self.size, dict[Account, Hours]()
        for account, hours in bill.items():
            if account not in known:
                account = _coarsened(account, known, sizes[account.namespace], total)
            if account not in known:
                known.add(account)
                sizes[account.namespace] += _size(account)
                total += _size(account)
            fitted[account] = fitted.get(account, Hours()).plus(hours)
        return fitted

    def plus(self, bill: Mapping[Account, Hours], until: int) -> "Page":
        return replace(self, hours=summed(self.hours, bill), billed_until=until)

    def spec(self) -> Json:
        entries = [entry_of(Usage(self.day, *each)) for each in sorted(self.hours.items())]
        until = rfc3339(self.billed_until)
        return {"version": FORMAT_VERSION, "billedUntil": until, "entries": entries}


class UsageLedger:
    """The recent pages. Schedulers with names of their own each write pages of their own."""

    def __init__(self, writer: str, records: Iterable[Json] = ()) -> None:
        self.writer = writer
        self.pages: dict[str, Page] = {}
        self.unreadable: dict[str, str] = {}
        """Why each such record is left alone, by its name."""
        for raw in records:
            self.read(raw)

    def read(self, raw: Json) -> None:
        name = raw["metadata"]["name"]
        try:
            self.pages[name] = _page_of(raw)
        except UnreadableRecord as error:
            self.unreadable[name] = str(error)

    @property
    def billed_until(self) -> int | None:
        return max((page.billed_until for page in self.own_pages()), default=None)

    @property
    def pod_version(self) -> int:
        last = max(self.own_pages(), key=lambda page: page.billed_until, default=None)
        return last.pod_version if last else 0

    def own_pages(self) -> Iterator[Page]:
        return (page for page in self.pages.values() if page.writer == self.writer)

    def page_for(self, day: date) -> Page:
        """The page to write on. A new one has the first name that no unreadable record has."""
        if pages := [page for page in self.own_pages() if page.day == day]:
            return max(pages, key=lambda page: page.billed_until)
        first = f"{LEDGER}-{day}-{self.writer}"
        names = (f"{first}.{number}" if number > 1 else first for number in count(1))
        taken = self.unreadable.keys() | self.pages.keys()
        return Page(next(name for name in names if name not in taken), self.writer, day)

    def has_unreadable(self, day: date) -> bool:
        return f"{LEDGER}-{day}-{self.writer}" in self.unreadable

    def used(self, queue: str, model: str, since: date) -> float:
        """The accelerator-hours of a queue and those under it, from that day on."""
        pages = (page for page in self.pages.values() if page.day >= since)
        return sum(page.by_queue.get((queue, model), 0) for page in pages)

    def usage_of(self, namespace: str, since: date, before: date) -> list[Usage]:
        return [
            Usage(page.day, account, hours)
            for page in self.own_pages()
            if since <= page.day < before
            for account, hours in page.hours.items()
            if account.namespace == namespace
        ]

    def forget_before(self, day: date) -> None:
        self.pages = {name: page for name, page in self.pages.items() if page.day >= day}


def _page_of(raw: Json) -> Page:
    record = read_record(raw)
    metadata, usage = record.metadata, usage_in(record)
    days, until = {each.day for each in usage}, _seconds(record.spec.billed_until)
    if len(days) != 1 or not 0 < until - start_of(usage[0].day) <= _DAY_SECONDS:
        problem = "a page of the ledger needs entries of one day, and a billedUntil in that day"
        raise UnreadableRecord(f"UsageRecord {metadata.key} is damaged: {problem}")
    hours: dict[Account, Hours] = {}
    for each in usage:
        hours[each.account] = hours.get(each.account, Hours()).plus(each.hours)
    writer = metadata.labels.get(WRITER_LABEL, "")
    noted = metadata.annotations.get(POD_VERSION_ANNOTATION, "")
    versions = metadata.resource_version, int(noted) if noted.isdecimal() and len(noted) < 20 else 0
    return Page(metadata.name, writer, usage[0].day, until, hours, *versions)


def _seconds(timestamp: str | None) -> int:
    try:
        return int(datetime.fromisoformat(timestamp or "").timestamp())
    except ValueError:
        return 0


def _coarsened(account: Account, known: set[Account], namespace_size: int, total: int) -> Account:
    """As a page fills, drop the NamespaceQueue, then the namespace, and last the Queue.

    The Queue is kept longest because budgets are counted from it.
    """
    if total < _PAGE_BYTES and namespace_size < _NAMESPACE_BYTES:
        return account
    above = tuple(name for name in (account.queue, *account.ancestors) if "/" not in name)
    coarse = account._replace(queue=account.cluster_queue, ancestors=above[1:])
    if coarse in known or (total < _PAGE_BYTES and namespace_size < 2 * _NAMESPACE_BYTES):
        return coarse
    coarse = coarse._replace(namespace=OTHER)
    return coarse if coarse in known or total < _LAST_RESORT_BYTES else Account(OTHER, OTHER)


def _size(account: Account) -> int:
    names = (account.namespace, account.queue, account.model, *account.ancestors)
    return _ENTRY_BYTES + sum(len(name) + 3 for name in names)
