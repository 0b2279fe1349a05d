import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.job_manifests import on, partitions, stored_job, task
from tests.unit.support.job_world import World, replaced
from volcano_py.api.job import Job
from volcano_py.api.pod import PodObject
from volcano_py.api.podgroup import PodGroup
from volcano_py.controllers.job.lifecycle import advance, expiry
from volcano_py.controllers.job.observed import JobPod, Observed, Slot, member_of, ranges_by_task


def test_a_pod_that_found_its_node_full_is_replaced_and_spends_no_retry():
    world = World(task("w", 2), policies=[on("PodEvicted", "AbortJob")]).run("w-0")
    before = world.uids()
    world.set("w-1", phase="Failed", found_node_full=True).settle().run()
    assert replaced(before, world) == {"w-1"}
    assert (world.phases, world.status.retry_count) == (["Pending", "Running"], 0)


@pytest.mark.parametrize("event", ["PodFailed", "*"])
def test_a_policy_for_failures_also_answers_a_full_node(event):
    world = World(task("w", 2), policies=[on(event, "AbortJob")]).run("w-0")
    assert world.set("w-1", phase="Failed", found_node_full=True).settle().phase == "Aborted"


def test_a_job_runs_once_its_minimum_has_started_and_keeps_its_ended_pods():
    world = World(task("w", 2), plugins={"svc": []})
    assert world.run("w-0").phase == "Pending"
    assert world.run("w-1").phase == "Running"
    assert world.status.controlled_resources == {"plugin-svc": "svc"}

    world.end("w-0").end("w-1").settle()

    assert [c.status for c in world.status.conditions] == ["Pending", "Running", "Completed"]
    assert world.status.succeeded == 2
    assert world.status.task_status_count["w"].phase == {"Succeeded": 2}
    assert (world.group, world.status.controlled_resources) == (None, {})


@pytest.mark.parametrize(
    ("spec", "minimums", "failing", "phase"),
    [
        ({}, (2, 2), "a-0", "Failed"),
        ({}, (1, 2), "a-0", "Completed"),
        ({}, (1, 2), "b-0", "Failed"),
        ({"minAvailable": 3}, (2, 2), "b-0", "Completed"),
        ({"minSuccess": 4}, (1, 1), "a-0", "Failed"),
    ],
)
def test_the_verdict_when_all_pods_have_ended(spec, minimums, failing, phase):
    tasks = [task(name, 2, minAvailable=n) for name, n in zip("ab", minimums, strict=True)]
    world = World(*tasks, **spec).run()
    for name in world.uids():
        world.end(name, code=int(name == failing))

    assert world.settle().phase == phase


def test_min_success_completes_the_job_and_removes_the_rest():
    world = World(task("w", 3), minSuccess=1).run().end("w-1").settle()

    assert (world.phase, list(world.uids())) == ("Completed", ["w-1"])


def test_a_lost_pod_is_replaced_and_the_job_is_pending_meanwhile():
    world = World(task("w", 2)).run().evict("w-0").settle()

    assert (world.phase, world.status.pending, world.status.retry_count) == ("Pending", 1, 0)


def test_three_retries_allow_two_restarts_and_keep_the_last_failure():
    world = World(task("w", 2), policies=[on("PodFailed", "RestartJob")])
    for _ in range(3):
        world.run().end("w-0", code=1).settle()

    assert world.phases == ["Pending", "Running", "Restarting"] * 3 + ["Failed"]
    assert (world.status.retry_count, world.status.failed, list(world.uids())) == (3, 1, ["w-0"])


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("RestartPod", {"w-2"}),
        ("RestartPartition", {"w-2", "w-3"}),
        ("RestartTask", {"w-0", "w-1", "w-2", "w-3"}),
        ("RestartJob", {"w-0", "w-1", "w-2", "w-3", "ps-0"}),
    ],
)
def test_a_restart_replaces_its_scope_and_its_deletions_raise_nothing(action, expected):
    policies = [on("PodFailed", action), on("PodEvicted", "TerminateJob")]
    tasks = task("ps"), task("w", 4, partitionPolicy=partitions(2, 2))
    world = World(*tasks, policies=policies).run()
    before, group = world.uids(), world.group

    world.end("w-2", code=1).settle().run()

    assert replaced(before, world) == expected
    assert (world.phase, world.status.retry_count) == ("Running", 1)
    assert (world.group is group) == (action != "RestartJob")


@pytest.mark.parametrize(
    ("action", "phases"),
    [
        ("AbortJob", ["Aborting", "Aborted"]),
        ("TerminateJob", ["Terminating", "Terminated"]),
        ("CompleteJob", ["Completing", "Completed"]),
    ],
)
def test_an_eviction_can_stop_the_job(action, phases):
    world = World(task("w", 2), policies=[on("*", action)]).run().evict("w-1").settle()

    assert (world.phases[2:], world.pods, world.group) == (phases, {}, None)
    assert "PodEvicted of pod train-w-1" in world.status.state.message


def test_a_stop_waits_for_terminating_pods():
    world = World().run().set("worker-0", terminating=True).order("TerminateJob")
    assert (world.phase, world.status.terminating) == ("Terminating", 1)
    assert world.evict("worker-0").settle().phase == "Terminated"


def test_a_pod_that_fails_because_it_is_deleted_counts_as_evicted():
    policies = [on("PodFailed", "TerminateJob"), on("PodEvicted", "AbortJob")]
    world = World(policies=policies).run().set("worker-0", terminating=True)

    assert world.end("worker-0", code=143).settle().phase == "Aborting"
    assert world.evict("worker-0").settle().phase == "Aborted"


def test_task_policies_come_first_and_exit_codes_must_match():
    def outcome(code):
        own = [{"exitCode": 3, "action": "AbortJob"}]
        world = World(task(policies=own), policies=[on("PodFailed", "TerminateJob")])
        return world.run().end("worker-0", code).settle().phase

    assert (outcome(3), outcome(4)) == ("Aborted", "Terminated")


def test_exit_codes_come_from_every_container_but_sidecars():
    def ended(name, code):
        return {"name": name, "state": {"terminated": {"exitCode": code}}}

    pod = PodObject(
        metadata={"name": "a-b-c-7", "annotations": {"volcano.sh/job-version": "2"}},
        spec={"initContainers": [{"name": "proxy", "restartPolicy": "Always"}]},
        status={
            "initContainerStatuses": [ended("proxy", 143)],
            "containerStatuses": [ended("first", 0), ended("second", 9)],
        },
    )

    member = member_of(pod, "a", "u1")
    assert (member.slot, member.version, member.exit_codes) == (("b-c", 7), 2, {0, 9})


def test_container_restarts_add_up_to_task_failed():
    world = World(task("w", 2), policies=[on("TaskFailed", "TerminateJob")]).run()

    assert world.set("w-0", restarts=2).settle().phase == "Running"
    assert world.set("w-1", restarts=1).settle().phase == "Terminated"


def test_a_group_that_turns_unknown_restarts_the_job_once():
    world = World(policies=[on("Unknown", "RestartTask")]).run()
    world.group = PodGroup(metadata={}, status={"phase": "Unknown"})

    assert world.settle().status.retry_count == 1


def test_pod_pending_acts_only_after_its_timeout_and_only_if_still_pending():
    policies = [on("PodPending", "AbortJob", timeout="1m")]
    stuck, started = World(policies=policies), World(policies=policies)

    assert advance(stuck.job, stuck.seen(), stuck.now).wake_at == 1060
    assert (stuck.wait(59).phase, stuck.wait(1).phase) == ("Pending", "Aborted")
    assert started.run().wait(600).phase == "Running"


def test_an_eviction_timer_is_cancelled_only_by_a_replacement_that_runs():
    def outcome(replacement_runs):
        world = World(policies=[on("PodEvicted", "TerminateJob", timeout="30s")]).run()
        world.evict("worker-0").settle().wait(20)
        return (world.run() if replacement_runs else world).wait(10).phase

    assert (outcome(True), outcome(False)) == ("Running", "Terminated")


def test_a_job_does_not_fail_while_a_timer_may_still_restart_it():
    world = World(policies=[on("PodFailed", "RestartJob", timeout="10s")]).run()

    assert world.end("worker-0", code=1).settle().wait(9).phase == "Running"
    assert world.wait(1).status.retry_count == 1


@pytest.mark.parametrize(
    ("first", "second", "phase"),
    [(("m-0", 0), ("w-0", 1), "Completed"), (("w-0", 1), ("m-0", 0), "Terminated")],
)
def test_of_events_during_downtime_the_earlier_decides(first, second, phase):
    master = task("m", policies=[on("TaskCompleted", "CompleteJob")])
    world = World(master, task("w"), policies=[on("PodFailed", "TerminateJob")]).run()

    assert world.end(*first).end(*second).wait(100).phase == phase


def test_resuming_spends_no_retry():
    world = World(maxRetry=1)
    for _ in range(3):
        assert world.run().order("AbortJob").phase == "Aborted"
        assert world.order("ResumeJob").run().phase == "Running"

    assert world.status.retry_count == 0


@pytest.mark.parametrize("action", ["ResumeJob", "RestartPod", "OpenQueue", ""])
def test_a_command_that_does_not_apply_is_taken_and_changes_nothing(action):
    world = World().run().order(action)

    assert (world.command, world.phases) == (None, ["Pending", "Running"])


def test_scaling_is_no_eviction():
    world = World(task("w", 3), policies=[on("PodEvicted", "TerminateJob")]).run()
    before = world.uids()

    assert list(world.scale(1).uids()) == ["w-0"]
    assert world.scale(3).run().phase == "Running"
    assert replaced(before, world) == {"w-1", "w-2"}


@pytest.mark.parametrize(("iteration", "after_one"), [("any", True), ("all", False)])
def test_depends_on_delays_pods(iteration, after_one):
    last = task("c", dependsOn={"name": ["a", "b"], "iteration": iteration})
    world = World(task("a"), task("b"), last, minAvailable=2)

    assert "c-0" not in world.set("a-0", phase="Running", ready=False).settle().uids()
    assert ("c-0" in world.run("a-0").uids()) == after_one
    assert "c-0" in world.end("b-0").settle().uids()


def test_a_gang_that_waits_for_its_own_delayed_pods_says_so():
    world = World(task("a"), task("b", dependsOn={"name": ["a"]}))

    assert "set minAvailable to 1 or less" in world.status.state.message


def test_only_a_finished_job_expires():
    aborted, done = (World(ttlSecondsAfterFinished=60).run() for _ in range(2))

    assert expiry(aborted.order("AbortJob").job) is None
    assert expiry(done.end("worker-0").settle().job) == done.now + 60


def test_the_ledger_holds_indexes_as_ranges():
    slots = [Slot("w", n) for n in (8, 0, 1, 2, 5)] + [Slot("x", 9)]

    assert ranges_by_task(slots) == {"w": "0-2,5,8", "x": "9"}


def test_pods_lost_together_share_a_timer_that_runs_until_the_last_is_back():
    world = World(task("w", 4), policies=[on("PodEvicted", "AbortJob", timeout="30s")]).run()

    world.evict("w-0").evict("w-1").evict("w-3").settle()
    assert [timer.indexes for timer in world.status.ledger.timers] == ["0-1,3"]
    assert [timer.indexes for timer in world.run("w-0", "w-1").status.ledger.timers] == ["3"]
    assert world.wait(30).phase == "Aborted"


@pytest.mark.parametrize("seconds_apart", [0, 1])
def test_the_status_of_a_huge_job_fits_in_etcd_when_all_its_pods_fail(seconds_apart):
    size = 20_000
    job = stored_job(task("w", size), policies=[on("PodFailed", "RestartJob", timeout="24h")])
    job = Job.model_validate(job.wire() | {"status": {"state": {"phase": "Running"}}})
    failed = (
        JobPod("", "", "u1", Slot("w", n), phase="Failed", finished=1 + n * seconds_apart)
        for n in range(size)
    )

    step = advance(job, Observed({pod.slot: pod for pod in failed}), now=size)

    assert step.wake_at == 1 + 24 * 3600
    assert len(step.status.model_dump_json()) < 150_000


def test_a_pod_of_an_older_version_runs_on_and_raises_nothing():
    world = World(task("w", 3), policies=[on("*", "TerminateJob")]).run()
    before = world.uids()
    left_by_volcano = {"state": {"phase": "Running"}, "version": 1}
    world.job = Job.model_validate(world.job.wire() | {"status": left_by_volcano})

    assert (world.settle().phase, replaced(before, world)) == ("Running", set())
    world.end("w-0", code=1).evict("w-1").set("w-2", dismissed=True).settle().run()
    assert (world.phase, replaced(before, world)) == ("Running", {"w-1", "w-2"})


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    action=st.sampled_from(["RestartPod", "RestartPartition", "RestartTask", "RestartJob"]),
    first=st.sampled_from(["w-0", "w-1"]),
    evicted=st.tuples(st.booleans(), st.booleans()),
    writes_before_the_crash=st.integers(0, 8),
)
def test_a_crash_after_any_write_changes_no_outcome(
    action, first, evicted, writes_before_the_crash
):
    def outcome(writes):
        policies = [{"events": ["PodFailed", "PodEvicted"], "action": action}]
        world = World(task("w", 4, partitionPolicy=partitions(2, 2)), policies=policies).run()
        second = world.uids()["w-3"]
        world.evict(first) if evicted[0] else world.end(first, code=1)
        for _ in range(writes):
            world.write_once()
        if world.uids().get("w-3") == second:
            world.evict("w-3") if evicted[1] else world.end("w-3", code=1)
        world.settle().run()
        return world.phase, world.status.retry_count, world.status.running

    retries = 2 if action in ("RestartPod", "RestartPartition") else 1
    assert outcome(writes_before_the_crash) == outcome(100) == ("Running", retries, 4)
