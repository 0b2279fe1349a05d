from datetime import date

import pytest

from volcano_py.accounting.records import entry_of, read_usage, selector
from volcano_py.accounting.usage import Account, Hours, Usage, grand_total, totals
from volcano_py.api.budget import period_of

FIRST, SECOND = date(2026, 3, 1), date(2026, 3, 2)
USAGE = [
    Usage(FIRST, Account("lab", "vision", "H100", ("research",)), Hours(8, 2, 1, 64)),
    Usage(FIRST, Account("web", "vision", "A100", ("research",)), Hours(4)),
    Usage(SECOND, Account("lab", "speech"), Hours(cpu=10)),
]


def record(name="good", **spec):
    spec = {"version": 1, "entries": [entry_of(each) for each in USAGE]} | spec
    return {"metadata": {"namespace": "system", "name": name}, "spec": spec}


def test_what_is_stored_is_read_back():
    assert read_usage([record()], FIRST, SECOND) == (USAGE, [])


def test_usage_is_picked_by_day_and_namespace():
    assert read_usage([record()], SECOND, SECOND).usage == USAGE[2:]
    assert read_usage([record()], FIRST, FIRST, "lab").usage == USAGE[:1]


def test_totals_go_by_any_dimensions():
    assert [total.wire() for total in totals(USAGE, ["queue"])][1] == {
        "queue": "vision",
        "acceleratorHours": 12,
        "borrowedHours": 2,
        "lostHours": 1,
        "cpuHours": 64,
    }
    groups = [tuple(total.group.values()) for total in totals(USAGE, ["day", "model"])]
    assert groups == [("2026-03-01", "A100"), ("2026-03-01", "H100"), ("2026-03-02", "")]
    assert (grand_total(USAGE), grand_total([])) == (Hours(12, 2, 1, 74), Hours())


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"version": 2, "entries": "elsewhere"}, "has version 2, and this release reads up to 1"),
        ({"entries": [entry_of(USAGE[0]) | {"day": "soon"}]}, "is damaged: spec.entries.0.day"),
        ({"entries": [entry_of(USAGE[0]) | {"cpuHours": -1}]}, "is damaged"),
    ],
)
def test_an_unreadable_record_is_reported_and_the_others_count(spec, problem):
    reading = read_usage([record("bad", **spec), record()], FIRST, SECOND)
    assert reading.usage == USAGE
    assert reading.problems[0].startswith(f"UsageRecord system/bad {problem}")


def test_a_selector_names_each_month_that_is_touched():
    months = selector("ledger", date(2025, 12, 31), date(2026, 2, 1))
    assert months.endswith("in (2025-12,2026-01,2026-02)")
    assert selector("ledger", date.min, date.max).endswith("=ledger")
    assert selector("ledger", date.max, date.max).endswith("in (9999-12)")


@pytest.mark.parametrize(
    ("period", "first", "following"),
    [
        ("day", "2028-02-29", "2028-03-01"),
        ("week", "2028-02-28", "2028-03-06"),
        ("month", "2028-02-01", "2028-03-01"),
    ],
)
def test_periods_follow_the_calendar(period, first, following):
    assert tuple(map(str, period_of(date(2028, 2, 29), period))) == (first, following)
