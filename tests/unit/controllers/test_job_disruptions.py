"""What a Job does when its pods are evicted, stuck or collected."""

import pytest

from tests.job_manifests import on, partitions, task
from tests.unit.support.job_world import World, replaced
from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.pod import PodObject
from volcano_py.api.podgroup import SUCCEEDED_PODS
from volcano_py.controllers.job.collected import collected_patch
from volcano_py.controllers.job.lifecycle import advance
from volcano_py.controllers.job.observed import member_of

STRICT = [on("PodEvicted", "RestartJob"), on("PodFailed", "TerminateJob")]


@pytest.mark.parametrize("mark", ["terminating", "disrupted", "lost"])
def test_a_pod_is_evicted_before_it_is_gone(mark):
    world = World(task("w", 2), policies=STRICT).run().set("w-0", **{mark: True})

    world.end("w-1", code=1).settle()

    assert (world.phases[2], world.status.retry_count) == ("Restarting", 1)


@pytest.mark.parametrize("seconds_later", [0, 5])
def test_a_peer_that_fails_during_an_eviction_does_not_decide(seconds_later):
    world = World(task("w", 2), policies=STRICT).run().preempt("w-1")
    world.set("w-0", phase="Failed", finished=world.now + seconds_later)

    assert world.wait(60).phase == "Restarting"
    assert world.evict("w-1").settle().run().phase == "Running"


def test_a_failure_before_the_eviction_decides():
    world = World(task("w", 2), policies=STRICT).run().end("w-0", code=1).preempt("w-1")

    assert world.wait(60).phase == "Terminating"


def test_a_pod_that_went_unseen_is_taken_for_the_cause_of_a_failure():
    world = World(task("w", 2), policies=STRICT, maxRetry=1).run().end("w-0", code=1)

    assert world.vanish("w-1").wait(60).run().phase == "Running"


@pytest.mark.parametrize("timeout", [{}, {"timeout": "10s"}])
@pytest.mark.parametrize("action", ["RestartJob", "RestartTask", "RestartPod"])
def test_disruptions_are_counted_but_not_held_against_max_retry(action, timeout):
    policies = [on("PodEvicted", action, **timeout), on("PodFailed", "RestartJob")]
    world = World(task("w", 2), policies=policies, maxRetry=2)
    for _ in range(4):
        world.run().preempt("w-0").settle().evict("w-0").settle().wait(10)
    assert (world.run().phase, world.status.retry_count) == ("Running", 4)

    assert world.end("w-0", code=1).settle().run().phase == "Running"
    assert world.end("w-0", code=1).settle().phase == "Failed"
    assert world.status.retry_count == 6


def test_a_plain_deletion_is_held_against_max_retry():
    world = World(policies=STRICT, maxRetry=1).run()

    assert world.evict("worker-0").settle().phase == "Failed"


@pytest.mark.parametrize(("replacement_runs", "phase"), [(False, "Pending"), (True, "Failed")])
def test_a_peers_failure_is_excused_until_the_gang_is_whole(replacement_runs, phase):
    world = World(task("w", 2), policies=[on("PodFailed", "RestartJob")], maxRetry=1).run()
    world.preempt("w-0").settle().evict("w-0").settle()
    if replacement_runs:
        world.run()

    assert world.end("w-1", code=1).settle().phase == phase


def test_a_pod_that_its_kubelet_evicted_is_replaced_and_is_no_failure():
    world = World(task("w", 2), policies=[on("PodFailed", "TerminateJob")]).run()
    before = world.uids()

    world.set("w-0", disrupted=True).end("w-0", code=137).settle().run()

    assert (world.phase, replaced(before, world)) == ("Running", {"w-0"})


def test_a_pod_that_asked_to_outlast_its_node_is_left_alone():
    world = World(task("w", 2)).run()
    before = world.uids()

    world.set("w-0", lost=True, node_down="waiting for pod w-0 on node n0").settle()
    assert world.status.state.message == "waiting for pod w-0 on node n0"

    world.set("w-0", lost=False, node_down="").settle()
    assert (world.uids(), world.status.state.message) == (before, "")


@pytest.mark.parametrize(
    ("action", "meanwhile", "at_last"),
    [("RestartJob", "Restarting", "Pending"), ("AbortJob", "Aborting", "Aborted")],
)
def test_a_stop_names_the_pod_and_node_that_hold_it_up(action, meanwhile, at_last):
    world = World().run()
    world.set("worker-0", name="w0", terminating=True, node="n7", leaves_by=world.now + 30)
    cause = world.order(action).status.state.message
    assert "n7" not in cause

    world.now = advance(world.job, world.seen(), world.now).wake_at
    assert world.settle().phase == meanwhile
    for part in (cause, "pod w0 on node n7", "node.kubernetes.io/out-of-service"):
        assert world.status.state.message.count(part) == 1

    assert world.evict("worker-0").settle().phase == at_last
    assert "n7" not in world.status.state.message


@pytest.mark.parametrize("policies", [[], STRICT])
@pytest.mark.parametrize("seen_before", [True, False])
def test_success_outlives_its_pod(policies, seen_before):
    world = World(task("w", 4), minAvailable=1, policies=policies).run().end("w-0").end("w-1")
    if seen_before:
        world.settle().vanish("w-0").vanish("w-1").settle()
    else:
        world.evict("w-0").evict("w-1").settle()
    world.departed.clear()
    assert (list(world.settle().uids()), world.status.succeeded) == (["w-2", "w-3"], 2)

    world.end("w-2").end("w-3").settle()

    assert (world.phase, world.status.succeeded, world.status.retry_count) == ("Completed", 4, 0)


def test_a_collected_success_still_meets_depends_on_and_completes_its_task():
    last = task("b", 2, dependsOn={"name": ["a"]}, policies=[on("TaskCompleted", "CompleteJob")])
    world = World(task("a"), last, task("server"), minAvailable=1).run("server-0")
    world.end("a-0").evict("a-0").settle().run().end("b-0").settle().vanish("b-0").settle()

    assert world.end("b-1").settle().phase == "Completed"


@pytest.mark.parametrize(
    ("action", "again"), [("RestartPod", False), ("RestartTask", True), ("RestartJob", True)]
)
def test_a_restart_runs_the_collected_pods_of_its_scope_again(action, again):
    world = World(task("w", 2), policies=[on("PodFailed", action)]).run()
    world.end("w-0").settle().evict("w-0").settle()

    assert ("w-0" in world.end("w-1", code=1).settle().uids()) == again


def test_the_scheduler_is_told_the_partition_of_each_collected_pod():
    world = World(task("w", 6, partitionPolicy=partitions(3, 2))).run("w-0", "w-1", "w-4")
    for name in ("w-0", "w-1", "w-4"):
        world.end(name).settle().evict(name).settle()

    patch = collected_patch(world.job, world.seen(), world.group)

    stated = SUCCEEDED_PODS.validate_json(patch["metadata"]["annotations"][keys.COLLECTED])
    assert {pods.labels[keys.PARTITION_ID]: pods.names for pods in stated} == {
        "0": ("train-w-0", "train-w-1"),
        "2": ("train-w-4",),
    }


def test_exit_code_0_on_sigterm_is_no_success():
    world = World(task("w", 2)).run().preempt("w-0").end("w-0").settle().evict("w-0").settle()

    assert (world.status.succeeded, world.status.pending) == (0, 1)


def test_a_victim_that_exits_with_0_before_it_is_deleted_is_not_counted_as_succeeded():
    world = World(task("w", 2)).run().set("w-0", disrupted=True).end("w-0")

    world.write_once()

    assert (world.status.succeeded, world.status.terminating, world.status.running) == (0, 1, 1)


@pytest.mark.parametrize(("finished", "succeeded"), [(99, True), (100, False), (110, False)])
def test_a_deleted_pod_has_succeeded_only_if_it_ended_first(finished, succeeded):
    metadata = {"name": "train-w-0", "annotations": {"volcano.sh/job-version": "0"}}
    metadata |= {"deletionTimestamp": rfc3339(130), "deletionGracePeriodSeconds": 30}
    container = {"name": "main", "state": {"terminated": {"finishedAt": rfc3339(finished)}}}
    status = {"phase": "Succeeded", "containerStatuses": [container]}

    member = member_of(PodObject(metadata=metadata, spec={}, status=status), "train", "u1")

    assert member.succeeded == succeeded
