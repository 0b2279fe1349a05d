"""Version 1 of the formats that came after release 0.1.0 still opens, and means what it did.

The files in tests/data/formats-v1 hold what the first code for them stored. Never edit them.
"""

import json
from datetime import date, datetime
from pathlib import Path

import pytest

from tests.unit.support.history import PRESET
from tests.unit.support.sim import Sim
from volcano_py.accounting.ledger import UsageLedger
from volcano_py.accounting.records import read_usage
from volcano_py.api import keys
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.api.run_time_history import RunTimeHistory
from volcano_py.simulation.trace import read_trace

FOLDER = Path(__file__).parents[1] / "data/formats-v1"
OBJECTS = {o["metadata"]["name"]: o for o in json.loads((FOLDER / "objects.json").read_text())}
DAY = date(2027, 1, 15)
STORED_AT = datetime.fromisoformat("2027-01-15T10:16:40Z").timestamp()


@pytest.fixture
def sim():
    sim = Sim(PRESET + "  - name: learned-run-times\n")
    sim.now = STORED_AT
    sim.add_nodes(1, gpus=8)
    return sim


def restore(sim, kind, name):
    stored = OBJECTS[name]
    sim.put(kind, name, **{k: stored[k] for k in stored.keys() - {"apiVersion", "kind"}})


@pytest.mark.parametrize("name", ["ledger-2027-01-15-default", "statement-2027-01-default"])
def test_a_usage_record_gives_its_hours(name):
    (usage,), problems = read_usage([OBJECTS[name]], DAY, DAY)
    assert problems == []
    assert tuple(usage.account) == ("team", "vision", "H100", ("research",))
    assert tuple(usage.hours) == (16, 8, 2, 8)


def test_a_scheduler_goes_on_from_the_ledger():
    ledger = UsageLedger("default")
    ledger.read(OBJECTS["ledger-2027-01-15-default"])
    assert (ledger.billed_until, ledger.used("research", "H100", DAY)) == (STORED_AT, 16)


def test_a_run_time_history_still_knows_its_kind_of_job_by_the_hash(sim):
    kinds = RunTimeHistory.model_validate(OBJECTS["default"]).spec.kinds
    sim.plugin("learned-run-times").restore({kind.id: kind.seconds for kind in kinds})
    sim.submit("bert-3", gpus=8, annotations={keys.USER: "ann"})
    sim.run()
    assert sim.get(POD_GROUP, "bert-3")["status"]["learnedRunTime"] == "30m"


def test_a_log_of_attempts_is_a_trace():
    jobs = read_trace(FOLDER / "attempts.log").jobs
    expected = [("bert-1", 1800), ("bert-2", 1800), ("low", 900), ("urgent", 900), ("late", 1800)]
    assert [(job.name, job.duration) for job in jobs] == expected


def test_an_attempt_keeps_a_gang_that_reached_its_time_limit_from_restarting(sim):
    restore(sim, POD_GROUP, "late")
    sim.add_pod("late-0", group="late", gpus=8, annotations={keys.MAX_RUN_TIME: "30m"})
    assert sim.run() == {}
    assert "ended at its time limit of 30m" in str(sim.refusal("late-0"))


def test_a_released_gang_waits_out_its_back_off(sim):
    restore(sim, POD_GROUP, "released")
    sim.add_pod("released-0", group="released", gpus=8)
    assert (sim.run(59), sim.run(1)) == ({}, {"released-0": "n0"})


def test_the_clock_of_a_lost_member_goes_on(sim):
    restore(sim, POD_GROUP, "bereft")
    sim.add_pod("bereft-0", group="bereft", owner=True, node="n0", gpus=8)
    sim.run(299)
    assert sim.evicted == []
    sim.run(1)
    assert sim.evicted == ["bereft-0"]


def test_a_spent_budget_holds_until_its_period_ends(sim):
    restore(sim, QUEUE, "vision")
    sim.submit("job", gpus=8, queue="vision")
    assert sim.run() == {}
    assert "returns at 2027-01-16T00:00:00Z" in str(sim.refusal("job-0"))
