"""A gang's history: when each attempt ran, where, and why it ended."""

import itertools

import pytest

from tests.unit.support.accounting import HOUR, TrackedSim
from tests.unit.support.making_room import config
from volcano_py.api.attempt import MAX_ATTEMPTS, Attempt, with_attempts
from volcano_py.api.base import rfc3339
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cli.attempts import print_attempts


@pytest.fixture
def sim():
    sim = TrackedSim(config())
    sim.add_nodes(2, gpus=8)
    sim.submit("train", 2, gpus=8)
    sim.run(60)
    sim.run(HOUR)
    return sim


def reasons(sim):
    return [attempt.reason for attempt in sim.attempts("train")]


def test_an_eviction_names_the_action_the_rule_and_the_job_that_got_the_room(sim, capsys):
    sim.submit("urgent", 2, priority=9, gpus=8)
    sim.run()
    sim.let_victims_go(recreate=True)
    sim.run(599)
    sim.exit("urgent-0"), sim.exit("urgent-1")
    first, second = sim.attempts("train")
    assert (first.pods, first.accelerators, first.nodes) == (2, 16, ("n0", "n1"))
    assert (first.reason, first.action, first.preemptor) == ("Evicted", "preempt", "team/urgent")
    assert (second.waiting_since, second.ended_at) == (first.ended_at, None)
    print_attempts([first, second])
    _, _, evicted, running = (" ".join(s.split()) for s in capsys.readouterr().out.splitlines())
    assert evicted.startswith(
        f"1 1m {first.started_at} 1h n0,n1 Evicted by preempt for team/urgent"
    )
    assert "priority" in evicted
    assert running == f"2 10m {second.started_at} - n0,n1 Running"


@pytest.mark.parametrize(
    ("disruption", "reason"),
    [
        ("EvictionByEvictionAPI", "Drained"),
        ("NodeLost", "NodeLost"),
        ("DeletionByTaintManager", "NodeLost"),
        ("TerminationByKubelet", "Evicted"),
    ],
)
def test_the_loss_of_one_pod_is_told_at_once_and_its_replacement_begins_an_attempt(
    sim, disruption, reason
):
    sim.disrupt("train-1", disruption)
    (attempt,) = sim.attempts("train")
    assert (attempt.reason, attempt.ended_at) == (reason, None)
    assert "pod train-1 on node" in attempt.message
    sim.let_victims_go(recreate=True)
    sim.run(HOUR)
    sim.exit("train-0"), sim.exit("train-1")
    assert reasons(sim) == [reason, "Completed"]
    assert sim.attempts("train")[1].pods == 2


def test_the_first_failure_is_the_reason_and_not_the_deletions_that_follow(sim):
    sim.exit("train-1", 137)
    sim.remove_pod("train-0")
    (attempt,) = sim.attempts("train")
    assert attempt.reason == "Failed"
    assert attempt.message.endswith("exit code 137")


def test_workers_that_are_deleted_after_their_launcher_succeeded_have_completed(sim):
    sim.exit("train-0")
    sim.remove_pod("train-1")
    assert reasons(sim) == ["Completed"]


def test_a_deleted_job_says_so(sim):
    sim.remove_pod("train-0", "train-1")
    assert reasons(sim) == ["Deleted"]


def test_a_new_leader_goes_on_with_the_attempt_that_is_stored(sim):
    (stored,) = sim.attempts("train")
    earlier = stored.model_copy(update={"started_at": rfc3339(sim.now - 2 * HOUR)})
    sim.patch(POD_GROUP, "train", status={"attempts": [earlier.model_dump(by_alias=True)]})
    sim.restart()
    assert [attempt.started_at for attempt in sim.attempts("train")] == [earlier.started_at]


@pytest.mark.parametrize("quick", ["short-0", "short-1"])
def test_a_new_leader_finds_one_attempt_though_a_pod_ended_in_its_first_second(sim, quick):
    sim.submit("short", 2, cpu=1)
    sim.run()
    sim.exit(quick)
    before = sim.attempts("short")
    sim.run(60)
    sim.restart()
    assert sim.attempts("short") == before and len(before) == 1


def attempt(start, reason=""):
    return Attempt(
        started_at=rfc3339(start), ended_at=(reason and rfc3339(start + 5)) or None, reason=reason
    )


def test_writes_give_the_same_history_in_any_order():
    writes = [attempt(10), attempt(10, "Evicted"), attempt(20), attempt(20, "Completed")]
    for order in itertools.permutations(writes):
        history = ()
        for write in order:
            history = with_attempts(history, [write])
        assert [(each.number, each.reason) for each in history] == [
            (1, "Evicted"),
            (2, "Completed"),
        ]


def test_an_end_that_nobody_saw_is_said_to_be_unknown():
    first, _ = with_attempts([attempt(10)], [attempt(20)])
    assert (first.reason, first.ended_at) == ("Unknown", rfc3339(20))


def test_only_the_last_attempts_are_kept_and_they_keep_their_numbers():
    history = with_attempts((), [attempt(10 * n, "Failed") for n in range(25)])
    assert [each.number for each in history] == list(range(26 - MAX_ATTEMPTS, 26))
    assert with_attempts(history, [attempt(0, "Failed")]) == history
