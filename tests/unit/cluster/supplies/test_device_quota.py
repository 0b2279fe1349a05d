import pytest

from tests.unit.support.devices import CAPACITY, GPU_MEMORY, GPUS
from tests.unit.support.sim import device_sim
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.devices import RESOURCE_SLICE
from volcano_py.api.namespace_queue import FEATURE_GATE, NAMESPACE_QUEUE
from volcano_py.cluster.refusal import Cause
from volcano_py.sandbox.devices import claim, device_class, gpu, request, resource_slice, using

GI = 2**30


@pytest.fixture
def sim():
    return device_sim(CAPACITY, [FEATURE_GATE])


def memory(amount, count=1):
    return request(count, capacity={"memory": amount})


def test_a_shared_claim_is_charged_once_until_its_last_pod_leaves(sim):
    sim.add_gpu_nodes(1, 8, shared=True)
    sim.add_queue("q", capability={GPUS: 4, GPU_MEMORY: "64Gi"})
    sim.add(claim("shared", memory("16Gi", 2)))
    for name in "ab":
        sim.add_pod(name, queue="q", cpu=1, spec=using("shared"))
    sim.run()
    assert sim.allocated("q") == {GPUS: 2, GPU_MEMORY: 32 * GI}

    sim.add_claiming_pod("large", memory("24Gi", 2), queue="q")
    sim.add_claiming_pod("small", memory("16Gi", 2), queue="q")
    assert sim.run().keys() == {"a", "b", "small"}
    assert sim.refusal("large").resource == GPU_MEMORY

    sim.remove("small", "a")
    assert sim.run().keys() == {"b"}
    assert "dra-resource-exceeded" in str(sim.refusal("large"))
    sim.remove("b")
    assert sim.run().keys() == {"large"}
    sim.restart()
    sim.run()
    assert sim.allocated("q") == {GPUS: 2, GPU_MEMORY: 48 * GI}


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("capability", "asked"),
    [
        ({GPUS: 0}, request()),
        ({GPUS: 3}, request(None)),
        ({GPUS: 1, "deviceclass/other": 1}, [request(2), request(2, device_class="other")]),
        ({GPU_MEMORY: "79Gi"}, request()),
        ({GPUS: 4}, memory("1Gi")),
    ],
    ids=["zero", "all", "first available", "no capacity named", "unlisted dimension"],
)
def test_no_form_of_request_escapes_an_ancestors_capability(sim, capability, asked, shared):
    sim.add_gpu_nodes(1, 4, shared=shared)
    sim.add(device_class("other"))
    sim.add_queue("parent", capability=capability)
    sim.add_queue("child", parent="parent")
    sim.add_claiming_pod("pod", asked, queue="child")
    assert not sim.run()
    assert sim.refusal("pod").cause is Cause.QUOTA


def test_a_device_that_is_not_shared_costs_all_its_capacity(sim):
    sim.add_gpu_nodes(1, 4)
    sim.add_queue("q", capability={GPU_MEMORY: "100Gi"})
    for name in "ab":
        sim.add_claiming_pod(name, memory("1Gi"), queue="q")
    assert sim.run().keys() == {"a"}
    sim.remove("a")
    assert sim.run().keys() == {"b"}


@pytest.mark.parametrize("shared", [False, True])
def test_a_large_device_does_not_hide_a_small_one_that_the_queue_can_afford(sim, shared):
    sim.add_node("n")
    sim.add(resource_slice("n", [gpu(0, shared=shared), gpu(1, memory="40Gi", shared=shared)]))
    sim.add_queue("q", capability={GPU_MEMORY: "40Gi"})
    sim.add_claiming_pod("pod", queue="q")
    sim.run()
    assert sim.devices("pod") == ["n/gpu-1"]


def test_a_device_in_use_keeps_its_price_while_its_driver_restarts(sim):
    sim.add_gpu_nodes(2, 1)
    sim.add_queue("q", capability={GPU_MEMORY: "80Gi"})
    for name in "ab":
        sim.add_claiming_pod(name, queue="q")
    assert sim.run() == {"a": "n0"}
    sim.delete(RESOURCE_SLICE, "n0")
    assert sim.run() == {"a": "n0"}
    sim.add_gpu_nodes(1, 1)
    assert sim.run() == {"a": "n0"}
    assert sim.allocated("q") == {GPUS: 1, GPU_MEMORY: 80 * GI}


@pytest.mark.parametrize("allowed", [0, 1])
def test_an_alternative_that_names_an_unlisted_dimension_is_skipped(sim, allowed):
    sim.add_gpu_nodes(1, 2, shared=True)
    sim.add(device_class("premium"))
    sim.add_queue("q", capability={"deviceclass/premium": allowed})
    first = request(device_class="premium", capacity={"memory": "1Gi"})
    sim.add_claiming_pod("pod", [first, request()], queue="q")
    sim.run()
    assert [result["request"] for result in sim.results("pod")] == ["r0/s1"]


def test_a_request_falls_back_to_what_the_queue_can_afford(sim):
    sim.add_gpu_nodes(1, 4)
    sim.add_gpu_nodes(1, 2)
    sim.add_queue("q", capability={GPUS: 3})
    sim.add_claiming_pod("a", request(None), queue="q")
    sim.add_claiming_pod("b", [request(2), request(1)], queue="q")
    assert sim.run() == {"a": "n1", "b": "n0"}
    assert sim.allocated("q") == {GPUS: 3} | {GPU_MEMORY: 240 * GI}


def test_a_claim_that_another_queue_allocated_is_charged_to_this_one_too(sim):
    sim.add_gpu_nodes(1, 2)
    sim.add_queue("q", capability={GPUS: 1})
    sim.add_claiming_pod("owner", request(2))
    sim.run()
    sim.add_pod("guest", queue="q", cpu=1, spec=using("owner"))
    assert sim.run().keys() == {"owner"}
    assert sim.refusal("guest").cause is Cause.QUOTA


def test_a_namespace_queue_is_held_to_its_own_capability(sim):
    sim.add_gpu_nodes(1, 4)
    sim.add_queue("q", allowedNamespaces=["*"])
    sim.put(NAMESPACE_QUEUE, "mine", spec={"parent": "cluster/q", "capability": {GPUS: 1}})
    for name in "ab":
        sim.add_claiming_pod(name, queue="namespace/mine")
    assert sim.run().keys() == {"a"}
    assert sim.allocated("q")[GPUS] == 1


def test_guaranteed_devices_are_not_lent(sim):
    sim.add_gpu_nodes(1, 4)
    sim.add_queue("owner", deserved={GPUS: 3}, guarantee={"resource": {GPUS: 3}})
    sim.add_claiming_pod("a", request(None))
    sim.add_claiming_pod("b")
    sim.add_claiming_pod("c")
    sim.run()
    assert sim.run(90).keys() == {"b"}


@pytest.mark.parametrize("borrowed_as", ["gpu.example.com", "other"])
def test_a_queue_gets_its_deserved_devices_back_from_a_borrower(sim, borrowed_as):
    def borrow(*names):
        for name in names:
            sim.add_claiming_pod(name, request(2, device_class=borrowed_as), queue="borrower")

    sim.add_gpu_nodes(2, 4)
    sim.add(device_class("other"))
    sim.add_queue("owner", deserved={GPUS: 4})
    sim.add_queue("borrower", deserved={f"deviceclass/{borrowed_as}": 4}, priority=1)
    borrow("a", "b", "c", "d")
    sim.add_pod("bystander", cpu=1, queue="borrower")
    sim.run()

    sim.add_claiming_pod("job", request(4), queue="owner")
    sim.run(5)
    first, second = sim.evicted
    borrow("replacement")
    sim.remove(first)
    assert "replacement" not in sim.run(5)
    sim.remove(second, deallocate=False)
    sim.run(40)
    sim.deallocate()

    assert sim.run(5).keys() == {*"abcd", "bystander", "job"} - {first, second}
    sim.add_claiming_pod("beyond-deserved", queue="owner")
    sim.run(5)
    assert sim.evicted == [first, second]


def test_an_urgent_gang_preempts_for_devices_within_its_queue(sim):
    sim.add_gpu_nodes(2, 2)
    sim.put(PRIORITY_CLASS, "urgent", value=100)
    sim.add_claiming_gang("old", 2, request(2))
    sim.run()
    sim.add_claiming_gang("new", 2, request(2), group={"priorityClassName": "urgent"})
    sim.run(5)
    sim.remove(*sim.evicted)
    assert sim.run(5).keys() == {"new-0", "new-1"}


def test_the_victim_is_the_one_that_loses_the_least_work_on_claimed_devices(sim):
    sim.add_gpu_nodes(1, 5)
    sim.put(PRIORITY_CLASS, "urgent", value=100)
    sim.add_claiming_pod("many-gpus", request(4), cpu=1)
    sim.add_claiming_pod("many-cores", request(1), cpu=32)
    sim.run()
    sim.add_claiming_gang("new", 1, request(1), group={"priorityClassName": "urgent"})
    sim.run(60)
    assert sim.evicted == ["many-cores"]


def test_reclaim_leaves_a_queue_the_devices_that_it_is_guaranteed(sim):
    sim.add_gpu_nodes(1, 4)
    sim.add_queue("borrower", deserved={GPUS: 2}, guarantee={"resource": {GPUS: 2}})
    sim.add_claiming_pod("large", request(4), queue="borrower")
    sim.run()
    sim.add_queue("owner", deserved={GPUS: 2})
    sim.add_claiming_pod("job", request(2), queue="owner")
    sim.run(60)
    assert not sim.evicted


def test_nobody_is_evicted_for_devices_that_are_about_to_be_given_back(sim):
    sim.add_gpu_nodes(1, 2)
    sim.put(PRIORITY_CLASS, "urgent", value=100)
    sim.add_claiming_pod("ending")
    sim.add_claiming_pod("staying")
    sim.run()
    sim.remove("ending", deallocate=False)
    sim.add_claiming_gang("new", 1, group={"priorityClassName": "urgent"})
    sim.run(5)
    sim.deallocate()
    assert sim.run(5).keys() == {"staying", "new-0"}
    assert not sim.evicted


def test_a_reservation_for_claimed_accelerators_keeps_smaller_claims_out(sim):
    arguments = "{reservation.minAccelerators: 2}"
    plugins = f"[{{name: reservation, arguments: {arguments}}}]"
    sim.configure(f"{{actions: allocate, tiers: [{{plugins: {plugins}}}]}}")
    sim.add_gpu_nodes(1, 2)
    sim.add_claiming_pod("resident")
    sim.add_claiming_pod("large", request(2))
    sim.run()
    sim.now += 3600
    sim.run()
    sim.add_claiming_pod("small")
    assert sim.run().keys() == {"resident"}
    sim.remove("resident")
    assert sim.run().keys() == {"large"}
