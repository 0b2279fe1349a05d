"""A Job that cannot go on fails or says why, and holds no quota that it cannot use."""

import pytest

from tests.job_manifests import on, partitions, requests, stored_job, task
from tests.unit.support.job_world import World
from volcano_py.api.resource_quota import ResourceQuota
from volcano_py.controllers.job.observed import Slot
from volcano_py.controllers.job.quota import has_room

AFTER_A = {"dependsOn": {"name": ["a"]}}


def said(world):
    return world.status.state.reason, world.status.state.message


@pytest.mark.parametrize(
    ("delayed", "minimum", "remedy"),
    [
        ({"minAvailable": 1}, 4, "set minAvailable to 3 or less"),
        ({"minAvailable": 0}, 6, "set minAvailable to 5 or less"),
        ({"partitionPolicy": partitions(2, 1, minPartitions=1)}, 3, "submit it again"),
        ({"minAvailable": 1}, 3, None),
        ({"minAvailable": 0}, 4, None),
    ],
)
def test_a_minimum_that_counts_delayed_pods_says_what_to_change(delayed, minimum, remedy):
    tasks = task("a", 5, minAvailable=3), task("b", 2, **AFTER_A, **delayed)

    _, message = said(World(*tasks, minAvailable=minimum))

    assert remedy in message if remedy else not message


def test_a_job_fails_once_only_pods_that_can_never_start_are_left():
    world = World(task("a"), task("b", **AFTER_A), task("server"), minAvailable=2).run("server-0")

    reason, message = said(world.end("a-0", code=1).settle())
    assert reason == "PodsFailed"
    assert "pod train-a-0 has failed" in message

    assert world.end("server-0").settle().phase == "Failed"
    assert said(world)[0] == "DependencyFailed"


def test_a_failed_pod_that_keeps_the_gang_from_forming_is_named():
    world = World(task("w", 2)).run().end("w-0", code=1).evict("w-1").settle()
    assert (world.phase, said(world)[0]) == ("Pending", "PodsFailed")

    assert said(world.evict("w-0").settle().run()) == ("", "")


@pytest.mark.parametrize(("evicted", "reason"), [("w-1", "PodsFailed"), ("w-2", "")])
def test_a_failed_pod_that_keeps_its_partition_from_forming_is_named(evicted, reason):
    world = World(task("w", 4, partitionPolicy=partitions(2, 2, minPartitions=1))).run()

    assert said(world.end("w-0", code=1).evict(evicted).settle())[0] == reason


def test_min_success_completes_a_job_that_has_gone_back_to_pending():
    world = World(task("w", 2), minSuccess=1).run().evict("w-0").settle()

    assert world.end("w-1").settle().phases[-2:] == ["Pending", "Completed"]


def test_a_running_job_in_which_nothing_runs_says_so():
    assert said(World(task("w", 2), minAvailable=1).end("w-0").settle())[0] == "PodsPending"
    assert said(World().run().scale(0))[0] == "NoReplicas"


def test_gated_pods_name_their_gates():
    world = World().set("worker-0", gates=("example.com/data",)).settle()

    assert said(world) == (
        "SchedulingGated",
        "its pods wait for the scheduling gates example.com/data",
    )
    assert said(world.set("worker-0", gates=()).settle()) == ("", "")


def test_minimums_are_created_before_the_surplus():
    world = World(task("a", 3, minAvailable=1), task("b", 3, minAvailable=2))

    assert list(world.uids()) == ["a-0", "b-0", "b-1", "a-1", "a-2", "b-2"]


@pytest.mark.parametrize(
    ("minimum", "running", "left"), [(3, False, 0), (2, False, 2), (3, True, 2)]
)
def test_pods_that_cannot_start_give_their_quota_back_and_raise_nothing(minimum, running, left):
    world = World(task("w", 2), minAvailable=minimum, policies=[on("*", "TerminateJob")])
    if running:
        world.run()
    world.over_quota = True

    assert len(world.scale(3).pods) == left

    world.over_quota = False
    assert (world.settle().run().phase, world.status.running) == ("Running", 3)


@pytest.mark.parametrize(
    ("used", "scopes", "room"), [(2, [], True), (3, [], False), (8, ["NotTerminating"], True)]
)
def test_a_retry_waits_for_room_for_the_whole_minimum(used, scopes, room):
    job = stored_job(task("a", container=requests(cpu=2)), task("b", 2, container=requests(cpu=3)))
    spec = {"hard": {"requests.cpu": 10}, "scopes": scopes}
    quota = ResourceQuota(metadata={}, spec=spec, status={"used": {"requests.cpu": used}})

    assert has_room(quota, job, [Slot("a", 0), Slot("b", 0), Slot("b", 1)]) == room
