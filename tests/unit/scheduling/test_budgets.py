"""What a spent budget does to new work, and what it does not do to running work."""

import pytest

from tests.unit.support.explaining import cli, saved
from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim, device_sim
from volcano_py.api.base import rfc3339
from volcano_py.api.queue import QUEUE
from volcano_py.sandbox import devices

DAY = 86400
MODEL = "nvidia.com/gpu.product"


@pytest.fixture
def sim():
    sim = Sim(config(("reservation", "{reservation.waitSeconds: 1}")))
    sim.add_node("a100", {MODEL: "A100"}, gpus=8)
    sim.add_node("h100", {MODEL: "H100"}, gpus=8)
    sim.add_queue("research")
    sim.add_queue("vision", parent="research")
    return sim


def spend(sim, queue="research", used=100, **fields):
    """As the accounting would write it."""
    budget = {"acceleratorHours": 100, "period": "day", **fields}
    times = {"spentAt": rfc3339(sim.now), "resetsAt": rfc3339(sim.now + DAY)}
    status = budget | times | {"usedHours": used}
    sim.patch(QUEUE, queue, spec={"budgets": [budget]}, status={"budgets": [status]})
    return times["resetsAt"]


def test_new_work_under_a_spent_budget_waits_until_it_returns(sim):
    sim.start("running", ["a100"], gpus=4, queue="vision")
    returns = spend(sim)
    sim.submit("new", gpus=1, queue="vision")
    sim.submit("no-gpus", cpu=1, queue="vision")
    sim.submit("elsewhere", gpus=1)
    assert sim.run().keys() == {"running-0", "no-gpus-0", "elsewhere-0"}
    assert str(sim.refusal("new-0")) == (
        "queue/research has spent its budget of 100 accelerator-hours for the day,"
        f" which returns at {returns}"
    )
    sim.restart()
    assert "new-0" not in sim.run(DAY - 1)
    assert sim.scheduler.next_wakeup == sim.now + 1
    assert "new-0" in sim.run(1)
    assert sim.evicted == []


def test_explain_says_when_the_budget_returns(sim, tmp_path):
    returns = spend(sim)
    sim.submit("new", gpus=1, queue="vision")
    said = cli("explain", "new", "-n", "team", "--snapshot", saved(sim, tmp_path, config())).output
    assert f"Expected start: {returns} (in 24h" in said
    assert "the return of the budget, or a larger one for queue/research" in said


def test_a_warning_stops_nothing_and_a_raised_budget_frees_its_queue_at_once(sim):
    spend(sim, used=99.9)
    sim.submit("first", gpus=1, queue="vision")
    assert len(sim.run()) == 1
    spend(sim)
    sim.submit("second", gpus=1, queue="vision")
    assert len(sim.run()) == 1
    sim.patch(QUEUE, "research", spec={"budgets": [{"acceleratorHours": 101, "period": "day"}]})
    assert len(sim.run()) == 2


def test_a_running_gang_may_replace_a_member_but_not_grow(sim):
    sim.submit("train", 2, gpus=2, queue="vision")
    sim.run()
    spend(sim)
    sim.terminate("train-1")
    assert len(sim.let_victims_go(recreate=True)) == 2
    sim.add_pod("train-2", group="train", gpus=2)
    assert len(sim.run()) == 2


def test_claimed_gpus_wait_too():
    sim = device_sim()
    sim.add_gpu_nodes(1, 2)
    spend(sim, "default")
    sim.add_claiming_pod("claims", devices.request())
    assert sim.run() == {}
    assert "has spent its budget" in str(sim.refusal("claims"))


def test_a_budget_for_one_model_sends_work_to_the_others(sim):
    spend(sim, model="A100")
    for name in ("any", "next"):
        sim.submit(name, gpus=8, queue="vision")
    sim.submit("picky", gpus=1, queue="vision", spec={"nodeSelector": {MODEL: "A100"}})
    assert sim.run() == {"any-0": "h100"}
    assert "spent its budget of 100 A100-hours" in str(sim.refusal("next-0"))
    assert str(sim.refusal("picky-0")).startswith("queue/research has spent")
    sim.submit("other", gpus=8)
    assert sim.run(5)["other-0"] == "a100"


def test_borrowing_work_comes_last_and_neither_evicts_nor_reserves(sim):
    sim.start("resident", ["a100"], gpus=8)
    spend(sim, whenSpent="Borrow")
    sim.submit("spent", gpus=8, queue="vision", priority=9)
    sim.now += 1
    sim.submit("later", gpus=8)
    assert sim.run().keys() == {"resident-0", "later-0"}
    sim.run(3600)
    assert (sim.evicted, sim.cluster.holds.by_gang) == ([], {})
    sim.finish("later-0")
    assert "spent-0" in sim.run()


def test_only_what_started_after_the_budget_was_spent_is_reclaimed_first(sim):
    sim.start("before", ["a100"], gpus=4, queue="vision", age=10)
    sim.start("theirs", ["h100"], gpus=8)
    spend(sim, whenSpent="Borrow")
    sim.submit("after", gpus=4, queue="vision")
    assert "after-0" in sim.run(1)
    for name in ("beyond-its-share", "second"):
        sim.submit(name, gpus=4)
    sim.run(60)
    assert "beyond-its-share-0" in sim.let_victims_go(recreate=True)
    sim.run(3600)
    assert sim.evicted == ["after-0"]
