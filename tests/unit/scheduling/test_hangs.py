"""No gang waits for what will never come, or keeps others out while it cannot start."""

import pytest

from tests.unit.support.sim import resources, topology_sim
from tests.unit.support.topology import hard, partition_policy
from volcano_py.api import keys
from volcano_py.api.builtin import WORKLOADS
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP

BATCH_JOB, REPLICA_SET, STATEFUL_SET, _ = WORKLOADS
GATED = {"schedulingGates": [{"name": "wait"}]}


def add_workload(sim, kind, name, parent=None):
    """Gives the owner reference for its pods, which form a gang of three."""
    metadata = {"uid": name, "annotations": {keys.GROUP_MIN_MEMBER: "3"}}
    if parent:
        metadata["ownerReferences"] = [kind.as_controller(parent, parent) | {"kind": "Parent"}]
    sim.put(kind, name, metadata=metadata)
    return kind.as_controller(name, name)


def add_pods(sim, owner, count, **each):
    return [sim.add_pod(f"{owner['name']}-{n}", owner=owner, gpus=1, **each) for n in range(count)]


@pytest.mark.parametrize("restart", [False, True])
def test_a_rollout_ends_with_one_spare_gpu(sim, restart):
    sim.add_nodes(1, gpus=4)
    old = add_pods(sim, add_workload(sim, REPLICA_SET, "v1", "web"), 3)
    sim.run()
    owner = add_workload(sim, REPLICA_SET, "v2", "web")
    for number, replaced in enumerate(old):
        surge = sim.add_pod(f"v2-{number}", owner=owner, gpus=1)
        if restart:
            sim.restart()
        assert surge in sim.run()
        sim.delete(POD, replaced)
        sim.run(3600)
        assert {gang.phase for gang in sim.cluster.gangs} == {"Running"}
    assert (sim.gang("podgroup-v2").spec.min_member, sim.evicted) == (3, [])


def test_a_revision_is_a_whole_gang_once_the_old_pods_have_stopped(sim):
    sim.add_nodes(1, gpus=3)
    old = add_pods(sim, add_workload(sim, REPLICA_SET, "v1", "web"), 3)
    sim.run()
    add_pods(sim, add_workload(sim, REPLICA_SET, "v2", "web"), 1)
    sim.run()
    for name in old:
        sim.delete(POD, name)
    assert not sim.run()


@pytest.mark.parametrize(
    ("kind", "parent"), [(REPLICA_SET, "other"), (BATCH_JOB, "web")], ids=["Deployment", "CronJob"]
)
def test_the_pods_of_another_workload_do_not_count(sim, kind, parent):
    sim.add_nodes(1, gpus=8)
    add_pods(sim, add_workload(sim, kind, "v1", "web"), 3)
    sim.run()
    add_pods(sim, add_workload(sim, kind, "v2", parent), 1)
    assert "v2-0" not in sim.run()


@pytest.mark.parametrize("restart", [False, True])
def test_adopted_pods_count_toward_the_stateful_set_that_was_made_again(sim, restart):
    sim.add_nodes(1, gpus=3)
    pods = add_pods(sim, add_workload(sim, STATEFUL_SET, "old"), 3, group="podgroup-old")
    sim.run()
    sim.delete(STATEFUL_SET, "old")
    owner = add_workload(sim, STATEFUL_SET, "new")
    for name in pods:
        sim.patch(POD, name, metadata={"ownerReferences": [owner]})
    sim.delete(POD, pods[0])
    add_pods(sim, owner, 1)
    if restart:
        sim.restart()
    assert "new-0" in sim.run()


def lose_nodes(sim, *indexes):
    """The job has partitions of two pods. Gives the rack that each pod was in."""
    racks = [sim.domain_of("job", [index]) for index in indexes]
    for index in indexes:
        sim.delete(NODE, sim.bound()[f"job-{index}"])
        sim.delete(POD, f"job-{index}")
        sim.add_member("job", index, part=index // 2)
    return racks


def two_torn_partitions(minimum):
    sim = topology_sim()
    sim.add_tree(3, 2)
    sim.fill("node2", "node5")
    sim.add_job("job", 4, minimum=2, partitions=partition_policy(2, hard(1), minimum=minimum))
    sim.run()
    racks = lose_nodes(sim, 1, 3)
    assert len(sim.run().keys() & {"job-1", "job-3"}) == 0
    return sim, [(sim.nodes_under(rack) & {"node2", "node5"}).pop() for rack in racks]


@pytest.mark.parametrize("minimum", [0, 1])
@pytest.mark.parametrize("lucky", [0, 1])
def test_a_partition_is_mended_although_another_cannot_be(minimum, lucky):
    sim, spares = two_torn_partitions(minimum)
    sim.delete(POD, f"on-{spares[lucky]}")
    assert f"job-{2 * lucky + 1}" in sim.run()
    sim.run(300)
    assert sim.evicted == [f"job-{2 * (1 - lucky)}"]


@pytest.mark.parametrize("minimum", [0, 1, 2])
def test_all_torn_partitions_are_mended_before_other_work(minimum):
    sim, spares = two_torn_partitions(minimum)
    sim.add_pod("urgent", cpu=4, spec={"priority": 100})
    for node in spares:
        sim.delete(POD, f"on-{node}")
    assert len(sim.run()) == len(sim.bound("job")) == 4


def test_a_torn_spare_partition_does_not_keep_the_master_from_coming_back():
    sim = topology_sim()
    sim.add_tree(2, 3)
    policies = [partition_policy(2, hard(1))]
    sim.add_group("job", 3, minTaskMember={"master": 1}, subGroupPolicy=policies)
    for index in range(4):
        sim.add_member("job", index, part=index // 2)
    sim.run()
    sim.add_member("job", "master", role="master")
    sim.run()
    sim.delete(POD, "job-master")
    lose_nodes(sim, 3)
    sim.add_member("job", "master", role="master")
    assert "job-master" in sim.run()


@pytest.mark.parametrize("strategy", ["traverse", "fifo"])
@pytest.mark.parametrize("gated", [1, 2])
def test_a_gated_gang_says_so_and_keeps_nobody_out(sim, strategy, gated):
    sim.add_nodes(1, gpus=8)
    sim.add_queue("q", dequeueStrategy=strategy)
    needs = {"minResources": resources(gpus=8)}
    sim.add_group("held", 2, queue="q", **needs)
    sim.run()
    for number in range(2):
        sim.add_pod(f"held-{number}", group="held", gpus=4, spec=GATED if number < gated else {})
    sim.add_gang("next", 1, queue="q", gpus=8, group=needs)
    assert sim.run().keys() == {"next-0"}
    status = sim.get(POD_GROUP, "held")["status"]
    assert status["phase"] == "Inqueue"
    assert f"scheduling gates hold back {gated} of 2 pods" in status["conditions"][0]["message"]

    sim.finish("next-0")
    for number in range(2):
        sim.patch(POD, f"held-{number}", spec={"schedulingGates": []})
    assert len(sim.run()) == 3
    assert sim.gang("held").refusal is None


@pytest.mark.parametrize("ending", ["Failed", "Complete"])
@pytest.mark.parametrize("kept", [0, 1], ids=["no pod is left", "a failed pod is kept"])
def test_the_group_of_a_batch_job_ends_with_it(sim, ending, kept):
    sim.add_nodes(1, gpus=3)
    owner = add_workload(sim, BATCH_JOB, "j")
    sim.put(POD_GROUP, "podgroup-j", metadata={"ownerReferences": [owner]}, spec={"minMember": 3})
    pods = add_pods(sim, owner, 3, group="podgroup-j")
    sim.run()
    sim.finish(*pods[:kept], phase="Failed")
    for name in pods[kept:]:
        sim.delete(POD, name)
    sim.run()
    sim.patch(BATCH_JOB, "j", status={"conditions": [{"type": ending, "status": "True"}]})
    for _ in range(2):
        sim.run()
        assert sim.get(POD_GROUP, "podgroup-j")["status"]["phase"] == "Completed"
        assert not sim.cluster.queues.root.committed
        sim.restart()
