import json
from datetime import datetime

import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.errors import UserError

ZONE, PREEMPTABLE = "volcano.sh/revocable-zone", "volcano.sh/preemptable"
REVOCABLE = {ZONE: "*"}
HOUR = 3600


def tdm_config(window="10:00-21:00", more={}):  # noqa: B006
    arguments = json.dumps({"tdm.revocable-zone.rz": window} | more)
    return config(("tdm", arguments), "cdp", actions="")


def at(time, *settings):
    sim = Sim(tdm_config(*settings))
    sim.now = datetime.fromisoformat(f"2026-03-28T{time}Z").timestamp()
    sim.add_node("lent", {ZONE: "rz"})
    return sim


@pytest.mark.parametrize(
    ("annotations", "node"),
    [
        (REVOCABLE, "lent"),
        ({PREEMPTABLE: "true"}, "lent"),
        ({}, "own"),
        ({PREEMPTABLE: "false"}, "own"),
        ({ZONE: "rz", PREEMPTABLE: "true"}, "own"),
    ],
)
def test_revocable_pods_prefer_an_open_zone_and_others_keep_out(annotations, node):
    sim = at("12:00")
    sim.add_node("a-unknown", {ZONE: "other"})
    sim.add_node("own")
    sim.add_pod("pod", annotations=annotations, cpu=1)
    assert sim.run() == {"pod": node}


@pytest.mark.parametrize(
    ("window", "time", "is_open"),
    [
        ("10:00-21:00", "09:59:59", False),
        ("10:00-21:00", "10:00", True),
        ("10:00-21:00", "21:00", False),
        ("22:00-6:00", "02:00", True),
        ("22:00-6:00", "12:00", False),
        ("00:00-23:59", "23:59:30", True),
        ("8:00-8:00", "07:00", True),
    ],
)
def test_the_window(window, time, is_open):
    sim = at(time, window)
    sim.add_pod("pod", annotations=REVOCABLE, cpu=1)
    assert bool(sim.run()) == is_open


def test_a_waiting_pod_starts_when_the_window_opens_in_its_time_zone_as_the_clocks_change():
    sim = at("22:00", "10:00-21:00", {"tdm.timeZone": "Europe/Berlin"})
    sim.add_pod("pod", annotations=REVOCABLE, cpu=1)
    assert not sim.run()
    assert "1 in a revocable zone that is closed" in str(sim.refusal("pod"))
    assert sim.scheduler.next_wakeup == sim.now + 10 * HOUR
    assert sim.run(10 * HOUR) == {"pod": "lent"}


def closing(size, budget={}, **each):  # noqa: B006
    sim = at("20:00")
    sim.submit("job", size, minimum=1, cpu=1, **{"annotations": REVOCABLE} | each)
    sim.patch(POD_GROUP, "job", metadata={"annotations": budget})
    assert len(sim.run()) == size
    sim.run(HOUR)
    return sim


def test_a_closed_zone_loses_one_pod_of_a_gang_in_each_period_even_across_a_reload():
    sim = closing(3)
    assert sim.evicted == ["job-0"]
    assert sim.scheduler.next_wakeup == sim.now + 60
    sim.configure(tdm_config())
    sim.run(59)
    assert sim.evicted == ["job-0"]
    sim.run(1)
    assert sim.evicted == ["job-0", "job-1"]


@pytest.mark.parametrize(
    ("key", "value", "evicted"),
    [
        ("max-unavailable", "3", 3),
        ("max-unavailable", "25%", 3),
        ("min-available", "8", 2),
        ("min-available", "100%", 0),
    ],
)
def test_a_gangs_budget_holds_until_replacements_run(key, value, evicted):
    sim = closing(10, {f"volcano.sh/jdb-{key}": value})
    sim.run(60)
    assert len(sim.evicted) == evicted

    sim.add_node("own")
    sim.let_victims_go(recreate=True)
    sim.run(60)
    assert len(sim.evicted) == 2 * evicted


@pytest.mark.parametrize("shield", [{PREEMPTABLE: "false"}, {"volcano.sh/cooldown-time": "9h"}])
def test_a_protected_pod_stays_and_does_not_use_up_its_gangs_turn(shield):
    sim = closing(1, annotations=REVOCABLE | shield)
    sim.add_pod("job-1", group="job", node="lent", annotations=REVOCABLE, cpu=1)
    sim.add_pod("theirs", node="lent", foreign=True, cpu=1)
    sim.run(60)
    assert sim.evicted == ["job-1"]


def test_the_flag_enabled_victim_turns_eviction_off():
    sim = at("22:00")
    sim.configure(tdm_config().replace("name: tdm", "name: tdm, enabledVictim: false"))
    sim.add_pod("pod", node="lent", annotations=REVOCABLE, cpu=1)
    sim.run()
    assert not sim.evicted


def test_preemptable_gangs_go_last():
    sim = at("12:00")
    sim.add_gang("a", 1, annotations=REVOCABLE, cpu=40)
    sim.add_gang("b", 1, annotations=REVOCABLE, cpu=40)
    sim.patch(POD_GROUP, "a", metadata={"annotations": {PREEMPTABLE: "true"}})
    assert list(sim.run()) == ["b-0"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (("10:00-25:00",), "rz: should be a daily window"),
        ((600,), "rz: should be a daily window"),
        (("1:00-2:00", {"tdm.timeZone": "Mars"}), "should be a time zone"),
        (("1:00-2:00", {"tdm.evict.periode": "1m"}), "did you mean 'tdm.evict.period'"),
    ],
)
def test_a_wrong_argument_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        Sim(tdm_config(*settings))
