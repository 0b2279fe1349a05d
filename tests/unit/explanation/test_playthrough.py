"""Playing the scheduler forward takes bounded work, even if its alarms never end."""

import pytest

from tests.unit.support.explaining import snapshot_of
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api import keys
from volcano_py.explanation import playthrough
from volcano_py.explanation.playthrough import Playthrough
from volcano_py.scheduling.scheduler import Scheduler

DAY = 86400
DAILY_WINDOWS = config(("tdm", '{tdm.revocable-zone.rz: "10:00-21:00"}'))


@pytest.fixture
def steps(monkeypatch):
    """How many steps each instant took."""
    counts, run = [], Scheduler.run_until_idle

    def counted(*arguments):
        counts.append(run(*arguments))
        return counts[-1]

    monkeypatch.setattr(Scheduler, "run_until_idle", counted)
    return counts


def behind_a_resident(days=None):
    sim = Sim(DAILY_WINDOWS)
    estimate = {keys.RUNNING_ESTIMATE: f"{days * DAY}s"} if days else {}
    sim.start("resident", sim.add_nodes(1, gpus=8), gpus=8, annotations=estimate)
    sim.submit("next", gpus=8)
    return sim.now, Playthrough(snapshot_of(sim, DAILY_WINDOWS))


def test_daily_alarms_that_change_nothing_are_not_followed_for_a_year(steps):
    _, future = behind_a_resident()
    assert future.start_of(["team/next-0"]) is None
    assert not future.exhausted
    assert 2 < len(steps) <= 10


def test_they_are_followed_until_an_expected_end():
    now, future = behind_a_resident(days=20)
    assert future.start_of(["team/next-0"]) == now + 20 * DAY


def test_it_gives_up_when_its_steps_are_spent_however_often_it_is_asked(steps, monkeypatch):
    monkeypatch.setattr(playthrough, "_MAX_STEPS", 50)
    monkeypatch.setattr(playthrough, "_MORE_STEPS_PER_POD", 0)
    _, future = behind_a_resident(days=300)
    assert [future.start_of(["team/next-0"]) for _ in range(3)] == [None] * 3
    assert future.exhausted
    assert sum(steps[:-1]) < 50 <= sum(steps)
