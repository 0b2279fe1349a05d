import pytest

from tests.unit.support.sim import GPU, resources
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cluster.refusal import Cause
from volcano_py.scheduling.config import DEFAULT_CONFIG


def deserved(sim, resource):
    shares = sim.scheduler.policy.plugins["proportion"].deserved
    return [shares(sim.cluster.queues.by_name[name])[resource] for name in "abc"]


def contend(sim, resource, requests, *specs):
    for name, request, spec in zip("abc", requests, specs, strict=True):
        sim.add_queue(name, **spec)
        sim.add_gang(name, request, minimum=1, queue=name, **{resource: 1})
    sim.run()
    return [len(sim.bound(name)) for name in "abc"]


def test_weights_divide_the_cluster(sim):
    sim.add_nodes(1, gpus=8)
    assert contend(sim, GPU, [4, 3, 2], {"weight": 2}, {}, {}) == [4, 2, 2]
    assert deserved(sim, GPU) == [4, 2, 2]


def test_an_idle_share_is_lent_and_fractions_strand_no_device(sim):
    sim.add_nodes(1, gpus=8)
    assert contend(sim, GPU, [1, 5, 5], {"weight": 2}, {}, {}) == [1, 4, 3]
    assert deserved(sim, GPU) == [1, 3.5, 3.5]


def test_lending_can_be_turned_off(sim):
    strict = "proportion\n    arguments: {proportion.lendIdle: false}"
    sim.configure(DEFAULT_CONFIG.replace("proportion", strict))
    sim.add_nodes(1, gpus=8)
    assert contend(sim, GPU, [1, 5, 5], {"weight": 2}, {}, {}) == [1, 3, 3]


def test_a_capability_caps_and_a_guarantee_is_withheld(sim):
    sim.add_nodes(1, cpu=100)
    capped, guaranteed = {"capability": {"cpu": 20}}, {"guarantee": {"resource": {"cpu": 30}}}
    assert contend(sim, "cpu", [100, 10, 100], capped, guaranteed, {}) == [20, 10, 50]
    assert deserved(sim, "cpu") == [20_000, 30_000, 50_000]


def test_a_guarantee_above_the_weighted_slice_oversubscribes_nothing(sim):
    sim.add_nodes(1, cpu=100)
    guaranteed = {"guarantee": {"resource": {"cpu": 60}}}
    assert contend(sim, "cpu", [100, 100, 100], guaranteed, {}, {}) == [60, 20, 20]
    assert deserved(sim, "cpu") == [60_000, 20_000, 20_000]


def test_other_schedulers_pods_are_not_shared_out(sim):
    sim.add_nodes(1, gpus=8)
    sim.add_pod("foreign", node="n0", gpus=2, foreign=True)
    assert contend(sim, GPU, [8, 8, 8], {}, {}, {}) == [2, 2, 2]


def test_two_gangs_larger_than_their_shares_do_not_leave_the_cluster_idle(sim):
    sim.add_nodes(1, gpus=8)
    for name in "ab":
        sim.add_queue(name)
        sim.add_gang(name, 6, queue=name, gpus=1)
    assert len(sim.run()) == 6


@pytest.mark.parametrize(("gpus", "phase"), [(3, "Inqueue"), (4, "Pending")])
def test_admission_counts_allocated_and_inqueue_but_not_elastic(sim, gpus, phase):
    sim.add_nodes(1, gpus=64)
    sim.add_queue("q", capability=resources(gpus=10))
    sim.add_gang("elastic", 6, minimum=4, queue="q", gpus=1, group={"minResources": {GPU: 4}})
    sim.add_group("admitted", 3, queue="q", minResources={GPU: 3})
    sim.run()
    sim.add_group("new", 1, queue="q", minResources={GPU: gpus})
    sim.run()
    assert sim.gang("new").phase == phase


def test_a_job_that_can_never_fit_gives_up_its_quota_at_once(sim):
    sim.add_nodes(2, gpus=1)
    sim.add_gang("a-large", 1, gpus=2, group={"minResources": {GPU: 2}})
    sim.add_gang("b-small", 1, gpus=1, group={"minResources": {GPU: 1}})
    assert sim.run().keys() == {"b-small-0"}
    assert str(sim.refusal("a-large-0")) == f"0/2 nodes are available: 2 short of {GPU}"


def test_a_group_whose_pods_never_come_gives_up_its_quota_after_a_minute(sim):
    sim.add_nodes(2, gpus=1)
    sim.add_group("absent", 2, minResources={GPU: 2})
    sim.run()
    sim.add_pod("late", gpus=1)
    assert not sim.run(59)
    assert "late" in sim.run(1)


def test_a_started_driver_keeps_the_quota_of_its_executors(sim):
    sim.add_nodes(1, cpu=8)
    for name in "ab":
        sim.add_gang(name, 1, cpu=1, group={"minResources": {"requests.cpu": 6, "limits.cpu": 99}})
    sim.run()
    assert sim.run(3600).keys() == {"a-0"}
    sim.finish("a-0")
    assert "b-0" in sim.run()


def test_pods_over_the_capability_name_the_queue_and_not_the_nodes(sim):
    sim.add_nodes(1, cpu=64)
    sim.add_queue("q", capability={"cpu": 8})
    sim.add_gang("job", 5, minimum=1, queue="q", cpu=4)
    assert sim.run().keys() == {"job-0", "job-1"}
    for pod in ("job-2", "job-3", "job-4"):
        assert sim.refusal(pod).cause is Cause.QUOTA
        assert str(sim.refusal(pod)).endswith("needs 4 cpu, queue/q has 0 left")
    sim.finish("job-0")
    assert "job-2" in sim.run()


def test_a_capability_holds_with_no_plugin_and_for_descendants(sim):
    sim.configure("actions: allocate")
    sim.add_nodes(1, gpus=8)
    sim.add_queue("org", capability=resources(gpus=3))
    for name in "ab":
        sim.add_queue(name, parent="org")
        sim.add_gang(name, 2, minimum=1, queue=name, gpus=1)
    assert len(sim.run()) == 3


def test_work_waits_for_its_queue(sim):
    sim.add_nodes(1)
    sim.add_gang("job", 1, queue="later", cpu=1)
    assert not sim.run()
    assert str(sim.refusal("job-0")) == "queue/later does not exist"
    sim.add_queue("later")
    assert sim.run()


def test_deleting_a_group_does_not_make_its_pods_free(sim):
    sim.add_nodes(1, gpus=8)
    sim.add_gang("job", 2, gpus=1)
    sim.run()
    sim.delete(POD_GROUP, "job")
    sim.run()
    assert sim.cluster.queues.root.allocated[GPU] == 2
