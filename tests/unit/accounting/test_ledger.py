"""The ledger bills every second once, whoever writes it and wherever they are killed."""

import asyncio
import json
import random
from dataclasses import replace
from datetime import date

import pytest
from pytest import approx

from volcano_py.accounting.budgets import budget_statuses
from volcano_py.accounting.ledger import OTHER, Page, UsageLedger
from volcano_py.accounting.meter import WHOLE, Held, UsageMeter
from volcano_py.accounting.usage import Account, Hours
from volcano_py.api.budget import start_of
from volcano_py.api.queue import QueueObject
from volcano_py.api.usage_record import WRITER_LABEL
from volcano_py.runtime.accounting.bookkeeper import Bookkeeper

DAY = date(2026, 3, 31)
MIDNIGHT = start_of(DAY)
VISION = Account("lab", "vision", "H100", ("research",))


class Killed(Exception):
    pass


class Shelf:
    """Keeps pages as records. A write may be cut off before it lands, or after."""

    def __init__(self):
        self.records, self.fate, self.statements = {}, None, []

    def ledger(self):
        return UsageLedger("default", json.loads(json.dumps(list(self.records.values()))))

    def books(self, meter, now):
        return Bookkeeper(self, meter, self.ledger(), now)

    async def load(self, since, until):
        return self.ledger()

    async def save_statement(self, namespace, month, usage):
        self.statements.append(namespace)

    async def save_page(self, page):
        stored = self.records.get(page.name, {"metadata": {"resourceVersion": ""}})
        if self.fate == "before" or stored["metadata"]["resourceVersion"] != page.resource_version:
            raise Killed
        version = str(int(page.resource_version or 0) + 1)
        metadata = {"name": page.name, "resourceVersion": version}
        metadata["labels"] = {WRITER_LABEL: page.writer}
        self.records[page.name] = {"metadata": metadata, "spec": page.spec()}
        if self.fate == "after":
            raise Killed
        return replace(page, resource_version=version)


def meter_of(jobs):
    meter = UsageMeter()
    for start, end, gpus in jobs:
        meter.take(VISION, Held(gpus * WHOLE), start)
        meter.release(VISION, Held(gpus * WHOLE), end)
    return meter


def bill(books, until):
    return asyncio.run(books.bill(until, {}))


@pytest.mark.parametrize("count", [500, pytest.param(10_000, marks=pytest.mark.long)])
def test_fifty_kills_and_a_second_writer_bill_each_second_once(count):
    chance, shelf = random.Random(count), Shelf()
    starts = [MIDNIGHT + chance.randrange(100_000) for _ in range(count)]
    jobs = [(start, start + chance.randrange(1, 9000), chance.randint(1, 8)) for start in starts]
    books, kills = shelf.books(meter_of(jobs), MIDNIGHT), 0
    for step, now in enumerate(range(MIDNIGHT + 1000, MIDNIGHT + 120_000, 1000)):
        shelf.fate = chance.choice(["before", "after"]) if step % 2 and kills < 50 else None
        if step % 10 == 4:  # One that also thinks that it leads.
            bill(shelf.books(meter_of(jobs), now), now - 500)
        try:
            bill(books, now)
        except Killed:
            books, kills = shelf.books(meter_of(jobs), now), kills + 1
    assert kills >= 50
    used = sum((end - start) * gpus for start, end, gpus in jobs) / 3600
    assert shelf.ledger().used("research", "H100", DAY) == approx(used, rel=1e-7)


def test_hours_are_split_at_midnight():
    shelf = Shelf()
    meter = meter_of([(MIDNIGHT + 23 * 3600, MIDNIGHT + 26 * 3600, 1)])
    bill(shelf.books(meter, MIDNIGHT), MIDNIGHT + 30 * 3600)
    by_day = {str(p.day): p.hours[VISION].accelerator for p in shelf.ledger().pages.values()}
    assert by_day == {"2026-03-31": 1, "2026-04-01": 2}


def test_reading_other_writers_counts_their_hours_and_lets_every_statement_have_its_turn():
    shelf, meter = Shelf(), UsageMeter()
    for namespace in "abc":
        meter.take(VISION._replace(namespace=namespace), Held(WHOLE), MIDNIGHT)
    books = shelf.books(meter, MIDNIGHT)
    bill(books, MIDNIGHT + 3600)
    asyncio.run(shelf.save_page(Page("theirs", "second", DAY, MIDNIGHT + 1, {VISION: Hours(5)})))
    for _ in range(3):
        asyncio.run(books.read_other_writers(MIDNIGHT + 3600))
        asyncio.run(books.save_next_statement())
    assert shelf.statements == ["a", "b", "c"]
    assert books.ledger.used("vision", "", DAY) == approx(8)


def test_an_idle_cluster_writes_nothing():
    shelf = Shelf()
    bill(shelf.books(UsageMeter(), MIDNIGHT), MIDNIGHT + 3 * 86400)
    assert shelf.records == {}


@pytest.mark.parametrize("damage", [{"version": 2}, {"billedUntil": "2099-01-01T00:00:00Z"}])
def test_an_unreadable_page_is_left_alone_and_what_it_may_hold_is_not_billed_again(damage):
    shelf, jobs = Shelf(), [(MIDNIGHT, MIDNIGHT + 9 * 3600, 1)]
    bill(shelf.books(meter_of(jobs), MIDNIGHT), MIDNIGHT + 3600)
    (record,) = shelf.records.values()
    record["spec"] |= damage
    before = json.dumps(record)
    for start, until in ((2, 3), (4, 5)):
        bill(shelf.books(meter_of(jobs), MIDNIGHT + start * 3600), MIDNIGHT + until * 3600)
    assert json.dumps(shelf.records[record["metadata"]["name"]]) == before
    assert shelf.ledger().used("root", "", DAY) == approx(3)


def test_a_page_stays_small_and_keeps_every_queues_total():
    tenants = [
        Account(f"ns{n}", f"ns{n}/{'x' * 200}{queue}", "H100", ("vision", "research"))
        for n in range(300)
        for queue in range(60)
    ]
    page = Page("name", "default", DAY)
    page = page.plus(page.fitted(dict.fromkeys(tenants, Hours(1 / 3, 1 / 7, 1 / 9, 1e5 / 3))), 1)
    assert len(json.dumps(page.spec())) <= page.size < 1_000_000
    assert page.by_queue["research", "H100"] == approx(len(tenants) / 3)
    assert Account(OTHER, "vision", "H100", ("research",)) in page.hours


def test_a_meter_that_nobody_bills_forgets_its_past_but_not_what_is_held(monkeypatch):
    monkeypatch.setattr("volcano_py.accounting.meter._MAX_STEPS", 100)
    meter = meter_of([(0, 10**6, 2), *((time, time + 1, 1) for time in range(1, 1000, 2))])
    assert 800 < meter.start < 1000
    assert meter.bill(3600, 7200, lambda queue: 0)[VISION].accelerator == approx(2)


def test_a_budget_counts_its_period_its_model_and_the_queues_under_it():
    ledger = UsageLedger("default")
    for day, model in ((1, "H100"), (30, "H100"), (31, "H100"), (31, "A100")):
        hours = {VISION._replace(model=model): Hours(40)}
        ledger.pages[f"{day}{model}"] = Page("", "default", DAY.replace(day=day), 0, hours)
    budgets = [
        {"acceleratorHours": 100, "period": "day"},
        {"acceleratorHours": 101, "period": "week", "model": "H100"},
        {"acceleratorHours": 160, "period": "month"},
    ]
    queue = QueueObject(metadata={"name": "research"}, spec={"budgets": budgets})
    found = budget_statuses(queue, ledger, MIDNIGHT + 60)
    assert [(each.used_hours, each.state, each.resets_at[5:10]) for each in found] == [
        (80, "Warning", "04-01"),
        (80, "Available", "04-06"),
        (160, "Spent", "04-01"),
    ]
    stored = QueueObject(metadata=queue.metadata, spec=queue.spec, status={"budgets": found})
    assert budget_statuses(stored, ledger, MIDNIGHT + 120) == found
