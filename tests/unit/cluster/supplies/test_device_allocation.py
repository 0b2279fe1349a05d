import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.support.devices import attribute
from tests.unit.support.sim import device_sim
from volcano_py.api.devices import RESOURCE_CLAIM
from volcano_py.api.pod import POD
from volcano_py.cluster.refusal import Cause
from volcano_py.sandbox.devices import (
    DRIVER,
    claim,
    device_class,
    gpu,
    gpu_slice,
    request,
    resource_slice,
    using,
)

ONE_ISLAND = [{"matchAttribute": f"{DRIVER}/island"}]


@pytest.fixture
def sim():
    return device_sim()


def memory(amount, count=1):
    return request(count, capacity={"memory": amount})


def test_a_gang_gets_all_its_devices_or_none_until_some_come_free(sim):
    sim.add_gpu_nodes(2, 4)
    sim.add_claiming_pod("resident")
    sim.run()
    sim.add_claiming_gang("job", 2, request(4))
    assert sim.run().keys() == {"resident"}
    assert not sim.devices("job-0")

    sim.remove("resident", deallocate=False)
    assert not sim.run()
    sim.deallocate()
    assert sim.run() == {"job-0": "n0", "job-1": "n1"}


def test_a_gang_is_rearranged_when_its_first_pod_would_take_the_only_large_node(sim):
    sim.add_gpu_nodes(1, 4)
    sim.add_gpu_nodes(1, 1)
    sim.add_group("job", 2)
    sim.add_claiming_pod("job-0", request(1), group="job")
    sim.add_claiming_pod("job-1", request(4), group="job")
    assert sim.run() == {"job-0": "n1", "job-1": "n0"}


def test_match_attribute_spends_the_smallest_group_that_will_do(sim):
    sim.add_gpu_nodes(1, 8)
    sim.add_claiming_pod("a", request(1, f"{attribute('index')} == 5"))
    sim.run()
    for name, count in (("b", 2), ("c", 4), ("d", 2)):
        sim.add_claiming_pod(name, request(count), constraints=ONE_ISLAND)
    assert sim.run().keys() == {"a", "b", "c"}
    assert sim.devices("b") == ["n0/gpu-4", "n0/gpu-6"]


@settings(max_examples=40)
@given(
    st.lists(st.integers(0, 2), min_size=2, max_size=5),
    st.lists(st.tuples(st.integers(1, 2), st.sets(st.integers(0, 4), min_size=2)), max_size=3),
    st.sampled_from(["matchAttribute", "distinctAttribute"]),
    st.sets(st.integers(0, 2), min_size=1),
)
def test_a_claim_is_met_exactly_when_some_choice_of_devices_meets_it(islands, asks, rule, ruled):
    def valid(choice):
        taken = [index for each in choice for index in each]
        values = [islands[i] for n, each in enumerate(choice) if n in ruled for i in each]
        groups = min(len(values), 1) if rule == "matchAttribute" else len(values)
        return len(set(taken)) == len(taken) and len(set(values)) == groups

    sim = device_sim()
    sim.add_node("n")
    sim.add(resource_slice("n", [gpu(index, island=each) for index, each in enumerate(islands)]))
    requests = [request(n, f"{attribute('index')} in {sorted(allowed)}") for n, allowed in asks]
    constraint = {rule: f"{DRIVER}/island", "requests": [f"r{n}" for n in ruled]}
    sim.add_claiming_pod("pod", *requests, constraints=[constraint] if asks else [])
    options = [itertools.combinations(ok & set(range(len(islands))), n) for n, ok in asks]

    assert bool(sim.run()) == any(map(valid, itertools.product(*options)))
    results = sim.results("pod")
    chosen = [[int(r["device"][4:]) for r in results if r["request"] == f"r{n}"] for n in range(3)]
    assert valid(chosen)


def test_first_available_prefers_the_node_that_has_the_first_choice(sim):
    sim.add_gpu_nodes(1, 2, model="old")
    sim.add_gpu_nodes(1, 1, model="new")
    for name in "ab":
        sim.add_claiming_pod(name, [request(1, f'{attribute("model")} == "new"'), request(2)])
    assert sim.run() == {"a": "n1", "b": "n0"}
    assert [result["request"] for result in sim.results("b")] == ["r0/s1", "r0/s1"]


def test_all_needs_every_matching_device_of_a_complete_pool(sim):
    sim.add_gpu_nodes(2, 2)
    sim.add_node("updating")
    partial = {"name": "updating", "generation": 1, "resourceSliceCount": 2}
    sim.add(resource_slice("updating", [gpu(0), gpu(1)], pool=partial))
    sim.add_claiming_pod("a")
    sim.add_claiming_pod("b", request(None))
    sim.add_claiming_pod("c", request(None))
    assert sim.run() == {"a": "n0", "b": "n1"}
    assert len(sim.devices("b")) == 2
    assert "1 whose pool of devices is being updated" in str(sim.refusal("c"))


def test_only_the_newest_generation_of_a_pool_counts(sim):
    sim.add_gpu_nodes(1, 4)
    newer = {"name": "n0", "generation": 2, "resourceSliceCount": 1}
    sim.add(resource_slice("newer", [gpu(7)], nodeName="n0", pool=newer))
    sim.add_claiming_pod("a")
    sim.add_claiming_pod("b")
    assert sim.run().keys() == {"a"}
    assert sim.devices("a") == ["n0/gpu-7"]


def test_a_device_on_the_network_is_given_once_and_only_where_it_is_reached(sim):
    sim.add_nodes(1)
    sim.add_nodes(2, labels={"rack": "a"})
    rack = {"key": "rack", "operator": "In", "values": ["a"]}
    reach = {"nodeSelectorTerms": [{"matchExpressions": [rack]}]}
    sim.add(resource_slice("fabric", [gpu(0)], nodeSelector=reach), claim("shared"))
    for name in ("a", "b", "c"):
        sim.add_pod(name, cpu=40, spec=using("shared"))
    sim.add_claiming_pod("d")
    assert sim.run() == {"a": "n1", "b": "n2"}


def test_a_gang_that_shares_a_claim_goes_where_all_of_it_fits(sim):
    for name, cpu in (("a-small", 4), ("large", 8)):
        sim.add_node(name, cpu=cpu)
        sim.add(gpu_slice(name, 1))
    sim.configure("{actions: allocate, tiers: [{plugins: [{name: binpack}]}]}")
    sim.add(claim("shared"))
    sim.add_gang("job", 2, cpu=4, spec=using("shared"))
    assert set(sim.run().values()) == {"large"}
    assert len(sim.get(RESOURCE_CLAIM, "shared")["status"]["reservedFor"]) == 2


def test_config_of_the_class_and_of_the_chosen_requests_goes_to_the_driver(sim):
    def config(value, **scope):
        return {"opaque": {"driver": DRIVER, "parameters": {"v": value}}, **scope}

    sim.add_gpu_nodes(1, 1)
    scoped = [config(2), config(3, requests=["r0/s0"]), config(4, requests=["r0"])]
    sim.add(device_class(config=[config(1)]), claim("c", [request(2), request(1)], config=scoped))
    sim.add_pod("pod", spec=using("c"))
    sim.run()
    assert sim.allocation("c")["devices"]["config"] == [
        config(1, source="FromClass", requests=["r0/s1"]),
        config(2, source="FromClaim"),
        config(4, source="FromClaim", requests=["r0"]),
    ]


def test_shares_fill_one_device_before_the_next_and_follow_its_policy(sim):
    policy = {"default": "20Gi", "validRange": {"min": "10Gi", "step": "10Gi", "max": "60Gi"}}
    capacity = {"capacity": {"memory": {"value": "80Gi", "requestPolicy": policy}}}
    sim.add_node("n")
    sim.add(resource_slice("n", [gpu(index, shared=True) | capacity for index in range(2)]))
    asked = {"a": memory("41Gi"), "b": request(), "c": memory("11Gi"), "d": memory("1Gi")}
    for name, each in {**asked, "too-large": memory("61Gi")}.items():
        sim.add_claiming_pod(name, each)
    assert sim.run().keys() == asked.keys()
    given = [(r["device"], r["consumedCapacity"]["memory"]) for n in asked for r in sim.results(n)]
    assert given == [("gpu-0", "50Gi"), ("gpu-0", "20Gi"), ("gpu-1", "20Gi"), ("gpu-0", "10Gi")]


def test_a_claim_from_a_template_is_awaited_and_must_be_the_pods_own(sim):
    sim.add_gpu_nodes(1, 1)
    sim.add_pod("pod", cpu=1, spec=using(template="t"))
    assert not sim.run()
    sim.patch(
        POD, "pod", status={"resourceClaimStatuses": [{"name": "own", "resourceClaimName": "c"}]}
    )
    sim.add(claim("c"))
    assert not sim.run()
    assert "was not made for this pod" in str(sim.refusal("pod"))
    uid = sim.get(POD, "pod")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "pod", "uid": uid, "controller": True}
    sim.patch(RESOURCE_CLAIM, "c", metadata={"ownerReferences": [owner]})
    assert sim.run()


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        (request(1, "device.driver =="), "selector for request r0 that does not compile"),
        (request(1, f"{attribute('absent')} == 1"), "1 where a device selector fails"),
        (request(1, f"{attribute('index')} == 9"), "1 without the devices that it claims"),
        (request(device_class="typo"), "DeviceClass typo, which does not exist"),
        (request() | {"adminAccess": True}, "does not schedule pods with adminAccess"),
        (request() | {"allocationMode": "Some"}, "the allocationMode Some"),
        (request(1, f"{attribute('index')} == 1"), "whose devices have taints"),
        (request(1, f"{attribute('index')} == 2"), "whose devices have shared counters"),
    ],
)
def test_a_claim_that_cannot_be_judged_keeps_only_its_own_pod_waiting(sim, asked, reason):
    tainted = gpu(1) | {"taints": [{"key": "k", "effect": "NoSchedule"}]}
    sim.add_node("n")
    sim.add(resource_slice("n", [gpu(0), tainted, gpu(2) | {"consumesCounters": [{}]}, gpu(3)]))
    sim.add_claiming_pod("bad", asked)
    sim.add_claiming_pod("good")
    assert sim.run().keys() == {"good"}
    assert reason in str(sim.refusal("bad"))


@pytest.mark.parametrize(
    ("requests", "constraints"),
    [
        ([request(5)], ONE_ISLAND),
        ([request(2)], [{"matchAttribute": f"{DRIVER}/typo"}]),
        ([request(3)], [{"distinctAttribute": f"{DRIVER}/island"}]),
        ([request(5), request(4)], []),
    ],
)
def test_a_claim_that_idle_devices_cannot_meet_is_not_told_they_are_busy(
    sim, requests, constraints
):
    sim.add_gpu_nodes(2, 8)
    sim.add_claiming_pod("pod", *requests, constraints=constraints)
    assert not sim.run()
    assert "2 without the devices that it claims" in str(sim.refusal("pod"))


def test_a_device_stays_taken_while_the_write_for_a_deleted_pod_may_land(sim):
    sim.add_gpu_nodes(1, 1)
    sim.add_claiming_pod("first")
    (plan,) = filter(None, sim.scheduler.session(sim.now))
    sim.delete(POD, "first")
    sim.add_claiming_pod("second")
    assert not sim.run()
    sim.cluster.bind_failed("team/first", plan.binds[0].uid, "undone", sim.now)
    assert sim.run().keys() == {"second"}


def test_a_plan_yields_a_device_that_another_scheduler_wrote_first(sim):
    sim.add_gpu_nodes(1, 1)
    sim.add_claiming_pod("ours")
    (plan,) = filter(None, sim.scheduler.session(sim.now))
    (reservation,) = plan.preparations
    sim.reserve(reservation)
    pod = sim.cluster.pods["team/ours"]
    assert not sim.cluster.devices.delay(pod)
    sim.put(RESOURCE_CLAIM, "theirs", status={"allocation": sim.allocation("ours")})
    assert sim.cluster.devices.delay(pod).hopeless


@pytest.mark.parametrize("node_is_lost", [False, True])
def test_after_a_crash_an_allocation_is_used_or_given_back(sim, node_is_lost):
    sim.add_gpu_nodes(2, 1)
    sim.add_claiming_pod("pod")
    (plan,) = filter(None, sim.scheduler.session(sim.now))
    sim.reserve(*plan.preparations)
    sim.restart()
    if node_is_lost:
        sim.add_pod("foreign", node="n0", cpu=64, foreign=True)
        sim.run()
        assert sim.refusal("pod").cause is Cause.NODES
        sim.sweep()
    assert sim.run()["pod"] == ("n1" if node_is_lost else "n0")
