import pytest

from volcano_py.api import keys
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cluster.refusal import Cause


def test_failed_binds_leak_no_room_and_the_group_is_not_running(sim):
    sim.add_nodes(1, gpus=8)
    sim.failing_binds = set(sim.add_gang("job", 1, gpus=8))
    for _ in range(5):
        assert not sim.run(10)
        assert sim.gang("job").phase == "Inqueue"
        assert sim.refusal("job-0").cause is Cause.ERROR
        assert sim.cluster.nodes.used == {}
    sim.failing_binds = set()
    assert sim.run(10) == {"job-0": "n0"}


def test_the_room_of_a_failed_bind_is_kept_for_its_gang(sim):
    sim.add_nodes(2, gpus=8)
    sim.add_gang("job", 2, gpus=8)
    sim.failing_binds = {"job-1"}
    sim.run()
    sim.add_pod("rival", gpus=1, spec={"priority": 100})
    assert sim.run().keys() == {"job-0"}
    sim.failing_binds = set()
    assert sim.run(1).keys() == {"job-0", "job-1"}


def half_started(sim, **each):
    """One of three pods runs, and only one of the other two has room."""
    sim.add_nodes(3, gpus=8)
    sim.add_pod("foreign", node="n2", gpus=8, foreign=True)
    sim.add_gang("job", 3, gpus=8, **each)
    sim.patch(POD, "job-0", spec={"nodeName": "n0"}, status={"phase": "Running"})
    sim.add_pod("rival", gpus=8, spec={"priority": 100})
    assert sim.run().keys() == {"foreign", "job-0"}


def test_a_half_started_gang_collects_room_until_it_is_whole(sim):
    half_started(sim)
    assert sim.gang("job").phase == "Unknown"
    sim.delete(POD, "foreign")
    assert sim.run(299).keys() == {"job-0", "job-1", "job-2"}


def test_a_gang_that_cannot_be_mended_is_released(sim):
    half_started(sim, owner=True)
    sim.run(299)
    assert not sim.evicted
    assert "rival" in sim.run(1)
    assert sim.evicted == ["job-0"]


@pytest.mark.parametrize(
    "each",
    [
        {},
        {"owner": True, "annotations": {keys.PREEMPTABLE: "false"}},
        {"owner": True, "spec": {"priorityClassName": "system-node-critical"}},
    ],
    ids=["no owner", "not preemptable", "critical"],
)
def test_release_spares_a_pod_but_still_ends_the_hold(sim, each):
    half_started(sim, **each)
    assert "rival" in sim.run(300)
    assert not sim.evicted


@pytest.mark.parametrize("restart", [False, True])
def test_raising_the_minimum_releases_nothing(sim, restart):
    sim.add_nodes(2, gpus=8)
    sim.add_gang("ray", 2, gpus=8, owner=True)
    sim.run()
    sim.patch(POD_GROUP, "ray", spec={"minMember": 3})
    sim.add_pod("ray-2", group="ray", gpus=8, owner=True)
    sim.run()
    if restart:
        sim.restart()
        sim.run()
    sim.run(3600)
    assert (sim.gang("ray").phase, sim.evicted) == ("Running", [])


def test_a_gang_whose_bind_never_works_is_released(sim):
    sim.add_nodes(2, gpus=8)
    sim.add_gang("job", 2, gpus=8, owner=True)
    sim.failing_binds = {"job-1"}
    for _ in range(32):
        sim.run(10)
    assert sim.evicted == ["job-0"]


def test_a_growing_gang_that_volcano_left_running_is_not_released(sim):
    sim.add_nodes(2, gpus=8)
    sim.add_gang("ray", 3, gpus=8, owner=True)
    sim.start_pod("ray-0", "n0")
    sim.start_pod("ray-1", "n1")
    sim.patch(POD_GROUP, "ray", status={"phase": "Running"})
    sim.restart()
    sim.run()
    sim.run(3600)
    assert not sim.evicted
