"""A gang that fits in some arrangement is not refused for the order of its pods."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.support.sim import Sim, resources
from volcano_py.scheduling.config import DEFAULT_CONFIG

HOST, ZONE = "kubernetes.io/hostname", "zone"


def affinity(app, key, kind="podAffinity"):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def test_a_small_pod_does_not_take_the_only_node_for_a_large_one(sim):
    sim.add_node("a-large", gpus=8)
    sim.add_node("b-small", gpus=1)
    sim.add_group("job", 2)
    sim.add_pod("job-0", group="job", gpus=1)
    sim.add_pod("job-1", group="job", gpus=8)
    assert sim.run() == {"job-0": "b-small", "job-1": "a-large"}


def test_a_launcher_does_not_spoil_a_node_for_many_workers(sim):
    sim.add_nodes(200, cpu=8, gpus=8)
    sim.add_node("z-cpu", cpu=1)
    sim.add_group("job", 201)
    sim.add_pod("launcher-0", group="job", cpu=1)
    for index in range(200):
        sim.add_pod(f"worker-{index}", group="job", cpu=8, gpus=8)
    assert sim.run()["launcher-0"] == "z-cpu"


def test_a_pod_that_follows_another_may_come_first(sim):
    sim.add_nodes(2)
    sim.add_group("job", 2)
    sim.add_pod("job-0", group="job", cpu=1, spec=affinity("leader", HOST))
    sim.add_pod("job-1", group="job", cpu=1, labels={"app": "leader"})
    assert len(set(sim.run().values())) == 1


def test_pods_that_want_one_zone_find_the_zone_that_holds_them_all(sim):
    for zone in "abc":
        sim.add_nodes(7, gpus=8, labels={ZONE: zone})
    roomy = sim.add_nodes(8, gpus=8, labels={ZONE: "d"})
    sim.add_gang("job", 8, gpus=8, labels={"app": "job"}, spec=affinity("job", ZONE))
    assert set(sim.run().values()) == set(roomy)


def test_the_minimum_is_made_of_the_pods_that_the_quota_allows(sim):
    sim.add_nodes(1, gpus=8)
    sim.add_queue("small", capability=resources(gpus=4))
    sim.add_group("job", 2, queue="small")
    for index, gpus in enumerate([4, 2, 2]):
        sim.add_pod(f"job-{index}", group="job", gpus=gpus)
    assert sim.run().keys() == {"job-1", "job-2"}


def fits_somehow(nodes, pods, minimum):
    for choice in itertools.product([None, *range(len(nodes))], repeat=len(pods)):
        placed = [(pod, node) for pod, node in zip(pods, choice, strict=True) if node is not None]
        if len(placed) == minimum and all(
            sum(pod[resource] for pod, at in placed if at == index) <= node[resource]
            for index, node in enumerate(nodes)
            for resource in (0, 1)
        ):
            return True
    return False


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(4, 9), st.integers(4, 9)), min_size=2, max_size=3),
    st.lists(st.tuples(st.integers(1, 5), st.integers(0, 5)), min_size=3, max_size=6),
    st.integers(0, 1),
)
def test_a_gang_starts_exactly_when_exhaustive_search_finds_room(nodes, pods, spare):
    sim = Sim()
    for cpu, gpus in nodes:
        sim.add_nodes(1, cpu=cpu, gpus=gpus)
    sim.add_group("job", len(pods) - spare)
    for index, (cpu, gpus) in enumerate(pods):
        sim.add_pod(f"job-{index}", group="job", cpu=cpu, gpus=gpus)
    assert bool(sim.run()) == fits_somehow(nodes, pods, len(pods) - spare)


@settings(max_examples=30)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=20), st.integers(2, 40), st.booleans())
def test_a_gang_goes_where_its_pods_would_have_gone_one_by_one(cpus, size, packs):
    config = DEFAULT_CONFIG if packs else DEFAULT_CONFIG.replace("  - name: binpack\n", "")
    placements = []
    for minimum in (1, min(size, sum(cpus))):
        sim = Sim(config)
        for cpu in cpus:
            sim.add_nodes(1, cpu=cpu)
        sim.add_gang("job", size, minimum=minimum, cpu=1, memory="4Gi")
        placements.append(sim.run())
    assert placements[0] == placements[1]
