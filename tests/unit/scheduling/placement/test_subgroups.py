import pytest

from tests.unit.support.sim import topology_sim
from tests.unit.support.topology import NO_PLUGINS, PACKING, SOFT, hard, partition_policy
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.cluster.refusal import Cause

RACK_OF_FOUR = partition_policy(4, hard(1))


@pytest.fixture(params=[PACKING, NO_PLUGINS], ids=["with the plugin", "with no plugins"])
def sim(request):
    return topology_sim(request.param)


@pytest.mark.parametrize("minimum", [0, 4, 8])
def test_each_partition_fills_a_rack_under_the_jobs_spine(sim, minimum):
    sim.add_tree(4, 2)
    sim.add_job("job", 8, hard(2), minimum=minimum, partitions=RACK_OF_FOUR)
    assert len(sim.run()) == 8
    assert {sim.domain_of("job", range(4)), sim.domain_of("job", range(4, 8))} == {"s0", "s1"}


def test_partitions_larger_than_any_rack_bind_nothing(sim):
    sim.add_tree(2, 2, 4)
    sim.add_job("job", 8, hard(3), partitions=RACK_OF_FOUR)
    assert not sim.run()
    assert "only 0 of 2 subgroups fit, each with 4 pods in one tier-1" in str(sim.refusal("job-0"))


def test_two_partitions_of_four_bind_nothing_under_a_spine_of_four_nodes(sim):
    sim.add_tree(2, 2, 2)
    sim.add_job("job", 8, hard(2), partitions=RACK_OF_FOUR)
    assert not sim.run()


def test_a_partition_starts_whole_or_not_at_all_even_without_hypernodes(sim):
    sim.add_nodes(7, cpu=4)
    sim.add_job("job", 12, minimum=1, partitions=partition_policy(4))
    assert set(sim.run()) == {f"job-{index}" for index in range(4)}
    sim.add_nodes(1, cpu=4)
    assert set(sim.run()) == {f"job-{index}" for index in range(8)}


def test_min_subgroups_holds_the_job_back_although_min_member_would_fit(sim):
    sim.add_nodes(3, cpu=4)
    sim.add_job("job", 4, minimum=1, partitions=partition_policy(2, minimum=2))
    assert not sim.run()
    sim.add_nodes(1, cpu=4)
    assert len(sim.run()) == 4


def test_a_subgroup_waits_for_its_pods_and_holds_up_no_other(sim):
    sim.add_nodes(8, cpu=4)
    sim.add_job("job", 3, minimum=1, partitions=partition_policy(2))
    sim.add_job("strict", 3, minimum=1, partitions=partition_policy(2, minimum=2))
    assert set(sim.run()) == {"job-0", "job-1"}
    assert str(sim.refusal("job-2")) == "waiting for more pods of subgroup worker/1"
    assert "1 more subgroups of policy worker" in str(sim.refusal("strict-0"))
    assert sim.refusal("strict-0").cause is Cause.MEMBERS


def test_subgroups_start_in_the_numeric_order_of_their_first_key(sim):
    sim.add_nodes(1, cpu=4)
    sim.add_group("job", 1, subGroupPolicy=[partition_policy(1)])
    sim.add_member("job", "a", part=10)
    sim.add_member("job", "b", part=9)
    assert set(sim.run()) == {"job-b"}


def test_a_pod_in_no_subgroup_obeys_the_jobs_limit_and_counts_toward_its_role(sim):
    sim.add_tree(2, 2, 2)
    sim.fill("node0", "node3")
    roles = {"minTaskMember": {"master": 1, "worker": 2}, "networkTopology": hard(2)}
    sim.add_group("job", 3, subGroupPolicy=[partition_policy(2, hard(1))], **roles)
    sim.add_member("job", 0, part=0, role="worker")
    sim.add_member("job", 1, part=0, role="worker")
    sim.add_member("job", 2, role="master")
    sim.run()
    assert (sim.domain_of("job", [0, 1]), sim.domain_of("job", range(3))) == ("s2", "s5")


def test_pods_beyond_a_subgroups_size_stay_with_it(sim):
    sim.add_tree(3, 2)
    sim.add_group("job", 6, subGroupPolicy=[partition_policy(1, hard(1))])
    for index in range(7):
        sim.add_member("job", index, part=index % 2)
    assert set(sim.run()) == {f"job-{index}" for index in range(6)}


def test_a_soft_partition_spills_over_only_when_no_rack_holds_it(sim):
    sim.add_tree(3, 3)
    sim.fill("node0", "node3")
    sim.add_job("job", 6, partitions=partition_policy(3, SOFT))
    sim.run()
    assert (sim.domain_of("job", range(3)), sim.domain_of("job", range(3, 6))) == ("s2", "s3")


def test_the_search_takes_back_a_choice_that_starves_a_later_subgroup(sim):
    sim.add_tree(3, 2)
    sim.patch(NODE, "node0", status={"allocatable": {"example.com/foo": "1"}})
    policies = [partition_policy(3, hard(1)), partition_policy(1, hard(1), name="special")]
    sim.add_group("job", 4, subGroupPolicy=policies)
    for index in range(3):
        sim.add_member("job", index, part=0)
    sim.add_member("job", 3, part=0, task="special", **{"example.com/foo": 1})
    assert sim.run()["job-3"] == "node0"


@pytest.mark.parametrize("minimum", [2, 4])
@pytest.mark.parametrize("restart", [False, True])
def test_a_partition_that_lost_a_pod_is_mended_in_its_rack_before_others_are_served(
    sim, minimum, restart
):
    sim.add_tree(2, 2)
    sim.add_job("job", 4, minimum=minimum, partitions=partition_policy(2, hard(1)))
    before = sim.run()
    sim.add_pod("urgent", cpu=4, spec={"priority": 100})
    sim.delete(POD, "job-3")
    sim.add_member("job", 3, part=1)
    if restart:
        sim.restart()
    assert sim.run() == before


def test_a_spare_partition_that_cannot_be_mended_strands_only_its_own_pods(sim):
    sim.add_tree(2, 3)
    sim.add_job("job", 4, minimum=2, partitions=partition_policy(2, hard(1)))
    sim.delete(NODE, sim.run()["job-3"])
    sim.delete(POD, "job-3")
    sim.add_member("job", 3, part=1)
    assert "job-3" not in sim.run()
    assert "subgroup worker/1 finds no room for 1 pods" in str(sim.refusal("job-3"))
    gang = sim.gang("job")
    assert (gang.broken, gang.phase) == (True, "Running")
    assert [pod.name for pod in gang.stranded()] == ["job-2"]


def test_more_subgroups_than_python_can_nest_calls_start_in_one_plan():
    sim = topology_sim()
    sim.add_nodes(1, pods=1100)
    sim.add_job("job", 1100, partitions=partition_policy(1), cpu="1m")
    (plan,) = filter(None, sim.scheduler.session(sim.now))
    assert len(plan.binds) == 1100


@pytest.mark.parametrize("cpus", [(4, 3, 4, 3, 4, 3), (4, 4, 3, 3, 3, 3)])
def test_pods_of_several_sizes_that_compete_for_nodes_are_refused_without_a_trial(sim, cpus):
    sim.add_tree(3, 2)
    sim.add_group("job", 6, subGroupPolicy=[partition_policy(2, hard(1))])
    for index, cpu in enumerate(cpus):
        sim.add_member("job", index, part=index // 2, cpu=cpu)
    assert not sim.run()
    assert not sim.cluster.nodes.journal


@pytest.mark.parametrize("job_limit", [{}, {"networkTopology": hard(2)}])
def test_a_restart_keeps_a_partition_in_a_rack_that_is_its_spines_only_member(sim, job_limit):
    nodes = sim.add_nodes(4, cpu=4)
    sim.add_hypernode("idle", 1, nodes[:2])
    sim.add_hypernode("rack", 1, nodes[2:])
    sim.add_hypernode("a-spine", 2, children=["rack"])
    sim.add_group("job", 2, subGroupPolicy=[partition_policy(2, hard(1))], **job_limit)
    for index in (0, 1):
        sim.add_member("job", index, part=0, node=nodes[2 + index])
    sim.restart()
    before = sim.run()
    sim.delete(POD, "job-1")
    sim.add_member("job", 1, part=0)
    assert sim.run() == before


def test_a_policy_whose_selector_cannot_be_read_does_not_lift_its_limit(sim):
    sim.add_tree(2, 2)
    misspelt = {"matchExpressions": [{"key": "task", "operator": "in", "values": ["worker"]}]}
    sim.add_job("job", 4, partitions=RACK_OF_FOUR | {"labelSelector": misspelt})
    assert not sim.run()
    assert "subGroupPolicy[0].labelSelector: operator 'in'" in str(sim.refusal("job-0"))


def repelling(label):
    term = {"topologyKey": label, "labelSelector": {"matchLabels": {"task": "worker"}}}
    rules = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    return {"cpu": 1, "spec": {"affinity": {"podAntiAffinity": rules}}}


@pytest.mark.parametrize(("size", "fits"), [(3, True), (4, False)])
def test_pods_that_want_a_node_each_are_counted_and_not_tried(size, fits):
    sim = topology_sim()
    sim.add_tree(3, 4)
    each = repelling("kubernetes.io/hostname")
    sim.add_job("job", 3 * size, partitions=partition_policy(size, hard(1)), **each)
    assert bool(sim.run()) == bool(sim.cluster.nodes.journal) == fits


@pytest.mark.parametrize(
    ("config", "label"), [(NO_PLUGINS, "kubernetes.io/hostname"), (PACKING, "on-no-node")]
)
def test_anti_affinity_that_parts_no_pods_rules_out_no_rack(config, label):
    sim = topology_sim(config)
    sim.add_tree(3, 2)
    sim.add_job("job", 4, partitions=RACK_OF_FOUR, **repelling(label))
    assert len(sim.run()) == 4


def test_a_refusal_that_takes_a_search_does_not_try_every_subgroup_in_every_rack(monkeypatch):
    monkeypatch.setattr("volcano_py.scheduling.placement.backtracking._BASE_STEPS", 10)
    sim, racks, subgroups = topology_sim(), 20, 20
    sim.add_tree(1, racks)
    sim.add_group("job", 2, subGroupPolicy=[partition_policy(2, hard(1))])
    for index in range(2 * subgroups):
        clashing = [{"name": "main", "ports": [{"hostPort": 1000 + index // 2}]}]
        sim.add_member("job", index, part=index // 2, spec={"containers": clashing})
    pauses = list(sim.scheduler.session(sim.now))
    assert not any(pauses)
    assert racks < len(pauses) < racks * subgroups / 3
    assert "they share a host port" in str(sim.refusal("job-0"))
