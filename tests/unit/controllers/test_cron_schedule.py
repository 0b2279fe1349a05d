"""Schedules in Volcano's dialect, across daylight saving."""

import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from volcano_py.controllers.cronjob.schedule import parse_schedule
from volcano_py.errors import UserError


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def slots(text, start, count, zone=None):
    """The first few after a time in UTC, on the zone's clock."""
    schedule, slot, found = parse_schedule(text, zone), at(start), []
    for _ in range(count):
        slot = schedule.upcoming(slot, slot)
        found.append(datetime.fromtimestamp(slot, ZoneInfo(zone or "UTC")))
    return found


@pytest.mark.parametrize(
    ("text", "days"),
    [  # 1 June 2026 is a Monday.
        ("0 0 * * ?", [2, 3, 4, 5]),
        ("0 0 ? * mon-WED", [2, 3, 8, 9]),
        ("0 0 13 * 5", [5, 12, 13, 19]),
        ("0 0 */10 * 5", [5, 11, 12, 19]),  # A step is a restriction, so either field may match.
        ("0 0 3 * */4", [3, 4, 7, 11]),
        ("0 0 */1 * 5", [5, 12, 19, 26]),
        ("0 0 3,* * 5", [5, 12, 19, 26]),
        ("0 0 * * 1/2", [3, 5, 8, 10]),  # Never a Sunday.
        ("0 0 20/3 jun *", [20, 23, 26, 29]),
        ("0\t0  2,,4, * *", [2, 4, 2, 4]),
        ("@weekly", [7, 14, 21, 28]),
        ("@midnight", [2, 3, 4, 5]),
        ("@monthly", [1, 1, 1, 1]),
        ("@every 36h", [2, 4, 5, 7]),
    ],
)
def test_the_days_are_those_of_volcanos_parser(text, days):
    assert [slot.day for slot in slots(text, "2026-06-01T00:00", 4)] == days


@pytest.mark.parametrize(
    ("text", "zone", "cause"),
    [
        ("", None, "it has 0 fields"),
        ("0 * * * * *", None, "it has 6 fields"),
        ("60 * * * *", None, "'60' is no minute"),
        ("* 5-2 * * *", None, "'5-2' is no hour"),
        ("* * 0 * *", None, "'0' is no day of the month"),
        ("* * * 13 *", None, "'13' is no month"),
        ("* * * * */0", None, "is no day of the week"),
        ("*,x * * * *", None, "is no minute"),
        (", * * * *", None, "is no minute"),
        ("@dayly", None, "did you mean '@daily'"),
        ("@every 1w", None, "'1w' is not a duration"),
        ("@every 9999999h", None, "longer than 100 years"),
        ("1," * 600 + "1 * * * *", None, "longer than 1,000"),
        ("CRON_TZ=UTC 0 0 * * *", None, "set timeZone instead"),
        *(("@daily", zone, "unknown timeZone") for zone in ("", "Local", "localtime", "../UTC")),
    ],
)
def test_a_wrong_schedule_is_refused_with_its_cause(text, zone, cause):
    with pytest.raises(UserError, match=cause):
        parse_schedule(text, zone)


def test_a_day_that_never_comes_is_taken_and_has_no_slot():
    schedule = parse_schedule("0 0 31 2 *", None)
    assert (schedule.latest(0, 2e9), schedule.upcoming(0, 2e9)) == (None, None)
    assert [slot.year for slot in slots("0 0 29 2 *", "2026-01-01T00:00", 2)] == [2028, 2032]


def test_a_fixed_time_runs_once_on_the_days_when_the_clock_changes():
    def clock(text, start, count):
        return [s.strftime("%d %H:%M %Z") for s in slots(text, start, count, "America/New_York")]

    assert clock("30 2 * * *", "2026-03-07T12:00", 2) == ["08 03:00 EDT", "09 02:30 EDT"]
    assert clock("30 1 * * *", "2026-10-31T12:00", 2) == ["01 01:30 EDT", "02 01:30 EST"]
    hourly = ["01 01:30 EDT", "01 01:30 EST", "01 02:30 EST"]
    assert clock("30 * * * *", "2026-11-01T05:00", 3) == hourly


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("America/New_York", "2026-03-07T00:00"),
        ("America/New_York", "2026-10-31T00:00"),
        ("America/Santiago", "2026-09-05T00:00"),  # It skips midnight.
        ("America/Santiago", "2026-04-04T00:00"),
        ("Australia/Lord_Howe", "2026-04-03T12:00"),  # It moves by half an hour.
    ],
)
@pytest.mark.parametrize("text", ["30 1 * * *", "15 0,2,23 * * *", "*/20 * * * *", "@daily"])
def test_after_any_outage_the_latest_slot_is_the_one_that_a_steady_run_reaches(text, zone, start):
    schedule, chance = parse_schedule(text, zone), random.Random(1)
    steady = [slot.timestamp() for slot in slots(text, start, 200 if "/" in text else 12, zone)]
    for _ in range(150):
        now = at(start) + chance.uniform(20, 42) * 3600
        passed = [slot for slot in steady if slot <= now]
        assert schedule.latest(at(start), now) == (passed[-1] if passed else None)
        assert schedule.upcoming(at(start), now) == steady[len(passed)]


def test_a_gap_of_decades_costs_no_walk_through_its_slots():
    now = at("2026-06-01T10:00:30")
    assert parse_schedule("* * * * *", "Asia/Tokyo").latest(0, now) == now - 30
    assert parse_schedule("@every 7s", None).latest(0, now) == now // 7 * 7
