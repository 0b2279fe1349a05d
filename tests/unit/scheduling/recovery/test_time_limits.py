"""A queue's maxRunTime, and the annotation max-run-time."""

import pytest

from tests.job_manifests import on, stored_job, task
from tests.unit.support.accounting import HOUR, TrackedSim
from tests.unit.support.job_world import World
from tests.unit.support.making_room import config
from volcano_py.api import keys
from volcano_py.api.attempt import EVICTED_BY, TIME_LIMIT_ACTION, Attempt
from volcano_py.api.job_rules import spec_problems
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE


@pytest.fixture
def sim():
    sim = TrackedSim(config("reservation"))
    sim.add_nodes(2, gpus=8)
    sim.add_queue("research", maxRunTime="1d")
    sim.add_queue("vision", parent="research", maxRunTime="3d")
    return sim


def limited(text):
    return {keys.MAX_RUN_TIME: text}


@pytest.mark.parametrize(
    ("queue", "annotations", "hours", "source"),
    [
        ("vision", {}, 24, "1d, from maxRunTime for queue/vision"),
        ("vision", limited("2d"), 24, "1d, from maxRunTime"),
        ("vision", limited("90m"), 1.5, "1h30m, from its annotation"),
        ("default", limited("1h") | {keys.PREEMPTABLE: "false"}, 1, "1h, from its annotation"),
    ],
)
def test_a_gang_is_ended_at_the_shortest_of_its_limits(sim, queue, annotations, hours, source):
    sim.submit("train", 2, gpus=8, queue=queue, annotations=annotations)
    sim.run()
    assert sim.scheduler.next_wakeup == sim.now + hours * HOUR
    sim.run(hours * HOUR - 1)
    sim.restart()
    sim.run()
    assert sim.evicted == []
    sim.run(1)
    assert sim.evicted == ["train-0", "train-1"]
    (attempt,) = sim.attempts("train")
    assert (attempt.reason, attempt.time_limit_seconds) == ("TimeLimit", hours * HOUR)
    assert source in attempt.message
    sim.remove_pod("train-0", "train-1")
    assert not any(hours.lost for hours in sim.hours().values())


def test_its_replacements_do_not_start_even_under_a_new_leader_until_the_limit_is_raised(sim):
    sim.submit("train", gpus=8, queue="vision")
    sim.run()
    sim.run(24 * HOUR)
    assert sim.let_victims_go(recreate=True) == {}
    assert "ended at its time limit of 1d and is not restarted" in str(sim.refusal("train-0"))
    stored = [each.model_dump(by_alias=True) for each in sim.attempts("train")]
    sim.patch(POD_GROUP, "train", status={"attempts": stored})
    sim.restart()
    assert sim.run(HOUR) == {}
    sim.patch(QUEUE, "research", spec={"maxRunTime": "2d"})
    assert len(sim.run()) == 1
    assert len(sim.run(47 * HOUR)) == len(sim.evicted) == 1


@pytest.mark.parametrize("first_limit", ["1h", "0"])
def test_a_standby_records_the_limit_as_it_was_edited(sim, first_limit):
    sim.patch(QUEUE, "default", spec={"maxRunTime": first_limit})
    sim.submit("train", gpus=8)
    sim.run()
    sim.patch(QUEUE, "default", spec={"maxRunTime": "2h"})
    sim.run(2 * HOUR - 1)
    by_the_leader = [
        {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"},
        {"type": EVICTED_BY, "status": "True", "reason": TIME_LIMIT_ACTION},
    ]
    sim.patch(POD, "train-0", status={"conditions": by_the_leader})
    sim.terminate("train-0")
    (attempt,) = sim.attempts("train")
    assert (attempt.reason, attempt.time_limit_seconds) == ("TimeLimit", 2 * HOUR)


def test_a_namesake_starts_afresh(sim):
    sim.submit("train", gpus=8, queue="vision")
    sim.run()
    sim.run(24 * HOUR)
    sim.submit("train", gpus=8, queue="vision")
    assert len(sim.run()) == 1


def test_a_limit_that_is_set_later_holds_for_running_work(sim):
    sim.submit("train", gpus=8)
    sim.run()
    sim.run(2 * HOUR)
    sim.patch(QUEUE, "default", spec={"maxRunTime": "1h"})
    sim.run()
    assert sim.evicted == ["train-0"]


def test_a_limit_serves_as_an_estimate_even_for_work_that_cannot_be_preempted(sim):
    sim.submit("resident", gpus=8, queue="vision")
    sim.run()
    start = sim.now
    sim.submit("large", 2, gpus=8)
    sim.run()
    sim.run(HOUR)
    assert sim.cluster.holds.by_gang[sim.gang("large")].expected_start == start + 24 * HOUR
    sim.submit("open-ended", gpus=4)
    sim.submit("short", gpus=4, annotations=limited("2h") | {keys.PREEMPTABLE: "false"})
    assert sim.run().keys() == {"resident-0", "short-0"}


def test_an_unreadable_limit_is_refused_with_the_expected_form(sim):
    sim.add_pod("typo", gpus=1, annotations=limited("2 days"))
    assert sim.run() == {}
    expected = "volcano.sh/max-run-time: '2 days' is not a duration such as 90s, 1h30m or 3d"
    assert expected in str(sim.refusal("typo"))
    for job in (
        stored_job(metadata={"annotations": limited("2 days")}),
        stored_job(task(annotations=limited("2 days"))),
    ):
        assert expected in next(spec_problems(job))


@pytest.mark.parametrize("member", [0, 1])
def test_an_unreadable_limit_on_any_member_keeps_the_gang_waiting(sim, member):
    sim.add_group("job", 2)
    for index in range(2):
        notes = limited("2 days" if index == member else "2d")
        sim.add_pod(f"job-{index}", group="job", gpus=1, annotations=notes)
    assert sim.run() == {}
    assert "'2 days' is not a duration" in str(sim.refusal(f"job-{member}"))


def test_no_policy_restarts_a_job_that_reached_its_limit():
    world = World(task(replicas=2), policies=[on("*", "RestartJob")]).run()
    world.preempt("worker-0").set("worker-0", timed_out="reached its time limit of 1d")
    world.write_once()
    world.vanish("worker-0").settle()
    state = world.status.state
    assert (state.phase, state.reason, world.status.retry_count) == ("Terminated", "TimeLimit", 0)


def test_a_controller_that_missed_the_pods_learns_it_from_the_last_attempt():
    world = World(policies=[on("PodEvicted", "RestartJob")]).run()
    attempt = Attempt(started_at="2026-01-01T00:00:00Z", reason="TimeLimit", message="too long")
    status = world.status.model_copy(update={"attempts": (attempt,)})
    world.job = world.job.model_copy(update={"status": status})
    world.vanish("worker-0").settle()
    assert (world.phase, world.status.state.message) == ("Terminated", "too long")
    assert world.status.attempts == (attempt,)
