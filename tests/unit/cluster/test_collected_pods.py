"""A pod's success counts toward its gang after the pod has been deleted."""

import pytest

from tests.unit.support.sim import topology_sim
from tests.unit.support.topology import partition_policy
from volcano_py.api import keys
from volcano_py.api.builtin import WORKLOADS
from volcano_py.api.coscheduling import COSCHEDULING_GROUP, COSCHEDULING_LABEL
from volcano_py.api.job import JOB
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cluster.audit import recount

BATCH_JOB = WORKLOADS[0]
restarts = pytest.mark.parametrize("restart", [False, True], ids=["", "across a restart"])


@pytest.fixture
def sim(sim, monkeypatch):
    """The Sim's own check of minimums counts only the pods that still exist."""
    monkeypatch.setattr(sim, "_check_minimum", lambda plan: None)
    sim.add_nodes(1, gpus=4)
    return sim


def delete(sim, *names):
    for name in names:
        sim.delete(POD, name)
    sim.run()


def collect(sim, *names, restart=False):
    sim.finish(*names)
    sim.run()
    for name in names:
        sim.delete(POD, name)
    if restart:
        sim.restart()
    sim.run()


@restarts
@pytest.mark.parametrize("lost", [["job-3"], ["job-2", "job-3"]], ids=["one", "all the rest"])
def test_replacements_start_although_the_succeeded_members_are_gone(sim, restart, lost):
    sim.add_gang("job", 4, gpus=1, owner=True)
    sim.run()
    collect(sim, "job-0", "job-1", restart=restart)
    status = sim.get(POD_GROUP, "job")["status"]
    assert (status["phase"], status["succeeded"]) == ("Running", 2)
    delete(sim, *lost)
    if restart:
        sim.restart()
    for name in lost:
        sim.add_pod(f"new-{name}", group="job", gpus=1, owner=True)
    assert len(sim.run()) == 2
    sim.run(3600)
    assert not sim.evicted
    sim.finish(*sim.bound())
    sim.run()
    assert sim.gang("job").phase == "Completed"


@restarts
def test_a_collected_pod_counts_for_its_own_role_only(sim, restart):
    sim.add_group("job", 2, minTaskMember={"loader": 1, "worker": 1})
    for role in ("loader", "worker"):
        sim.add_pod(role, group="job", role=role, gpus=1)
    sim.run()
    collect(sim, "loader", restart=restart)
    delete(sim, "worker")
    sim.add_pod("another-loader", group="job", role="loader", gpus=1)
    assert not sim.run()
    delete(sim, "another-loader")
    for name in "ab":
        sim.add_pod(name, group="job", role="worker", gpus=1)
    assert sim.run().keys() == {"a", "b"}


@restarts
def test_a_collected_pod_counts_for_its_own_subgroup_only(restart):
    sim = topology_sim()
    sim.checks_limits = False
    sim.add_nodes(4, cpu=4)
    sim.add_job("job", 4, minimum=1, partitions=partition_policy(2))
    sim.run()
    collect(sim, "job-0", restart=restart)
    delete(sim, "job-1", "job-2", "job-3")
    sim.add_member("job", 1, part=0)
    sim.add_member("job", 3, part=1)
    assert sim.run().keys() == {"job-1"}


@restarts
def test_a_batch_job_counts_even_the_successes_that_we_never_saw(sim, restart):
    metadata = {"uid": "j", "annotations": {keys.GROUP_MIN_MEMBER: "4"}}
    sim.put(BATCH_JOB, "j", metadata=metadata, status={"succeeded": 2})
    sim.add_pod("last", gpus=1, owner=BATCH_JOB.as_controller("j", "j"))
    assert not sim.run()
    sim.patch(BATCH_JOB, "j", status={"succeeded": 3})
    if restart:
        sim.restart()
    assert "last" in sim.run()


@restarts
def test_a_scheduler_plugins_group_keeps_its_successes(sim, restart):
    member = {"gpus": 1, "labels": {COSCHEDULING_LABEL: "job"}}
    sim.put(COSCHEDULING_GROUP, "job", spec={"minMember": 3})
    for name in "abc":
        sim.add_pod(name, **member)
    sim.run()
    collect(sim, "a")
    gang, source = sim.gang("job"), sim.cluster.gangs.other_apis[COSCHEDULING_GROUP]
    status = source.status_patch(gang, gang.other_group.object, None, sim.now)
    sim.patch(COSCHEDULING_GROUP, "job", status=status)
    delete(sim, "b", "c")
    if restart:
        sim.restart()
    sim.add_pod("d", **member)
    assert not sim.run()
    sim.add_pod("e", **member)
    assert sim.run().keys() == {"d", "e"}


def test_a_volcano_jobs_later_task_starts_after_the_first_was_collected(sim):
    owners = {"ownerReferences": [JOB.as_controller("job", "job")]}
    sim.put(POD_GROUP, "job", metadata=owners, spec={"minMember": 2})
    for name in "ab":
        sim.add_pod(name, group="job", gpus=1)
    collect(sim, *sim.run())
    sim.add_pod("report", group="job", gpus=1)
    assert "report" in sim.run()


@restarts
def test_a_member_that_is_run_again_is_not_counted_twice(sim, restart):
    sim.add_gang("job", 2, gpus=1)
    sim.run()
    collect(sim, "job-0")
    delete(sim, "job-1")
    sim.add_pod("job-0", group="job", gpus=1)
    if restart:
        sim.restart()
    assert not sim.run()


@pytest.mark.parametrize("ending", ["all succeeded", "the PodGroup was replaced"])
def test_the_next_run_is_a_whole_gang_again(sim, ending):
    sim.add_gang("job", 2, gpus=1)
    sim.run()
    collect(sim, "job-0")
    if ending == "all succeeded":
        collect(sim, "job-1")
    else:
        delete(sim, "job-1")
        sim.add_group("job", 2)
    sim.add_pod("again", group="job", gpus=1)
    assert not sim.run()
    sim.restart()
    assert not sim.run()


def test_new_pods_that_are_a_gang_by_themselves_start_together(sim):
    sim.add_gang("job", 2, gpus=1)
    sim.run()
    collect(sim, "job-0")
    delete(sim, "job-1")
    for name in "ab":
        sim.add_pod(name, group="job", gpus=3)
    assert not sim.run()


def test_a_pod_that_exits_well_as_it_is_evicted_is_no_success(sim):
    sim.add_gang("job", 2, gpus=1)
    sim.run()
    sim.terminate("job-0")
    collect(sim, "job-0")
    assert sim.gang("job").phase == "Unknown"


def test_the_record_stays_small_and_survives_a_recount(sim):
    sim.add_gang("job", 2, gpus=1)
    for number in range(5):
        sim.add_pod(f"item-{number}", group="job", gpus=1)
        sim.run()
        collect(sim, f"item-{number}")
    recount(sim.cluster)
    sim.run()
    (stored,) = sim.get(POD_GROUP, "job")["status"]["succeededPods"]
    assert (len(stored["names"]), sim.gang("job").active, sim.gang("job").started) == (2, 2, 4)


@pytest.mark.parametrize(
    ("stated", "starts"),
    [
        ('[{"names": ["gone-0", "gone-1"]}]', True),
        ('[{"names": ["gone-0", "last"]}]', False),
        ('[{"names": ["seen", "gone-0"]}]', True),
        ('[{"names": ["seen"]}]', False),
        ("{broken", False),
    ],
)
def test_what_a_jobs_controller_states_counts_once_and_only_for_pods_that_are_gone(
    sim, stated, starts
):
    sim.add_group("job", 3)
    if "seen" in stated:
        sim.add_pod("seen", group="job", node="n0", gpus=1)
        collect(sim, "seen")
    sim.add_pod("last", group="job", gpus=1)
    assert not sim.run()
    sim.patch(POD_GROUP, "job", metadata={"annotations": {keys.COLLECTED: stated}})
    assert ("last" in sim.run()) == starts
