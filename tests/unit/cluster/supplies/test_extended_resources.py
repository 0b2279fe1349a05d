"""Plain `nvidia.com/gpu` limits, met from DRA devices."""

from random import Random

import pytest

from tests.unit.support.devices import CAPACITY, GPUS
from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, Sim, resources
from volcano_py.api.devices import DEVICE_CLASS, RESOURCE_CLAIM
from volcano_py.api.extended_resources import CLASS_PREFIX, limit_requests
from volcano_py.api.pod import POD, PodSpec
from volcano_py.cluster.audit import recount
from volcano_py.explanation.overview import Overview
from volcano_py.runtime.accounting.charges import accelerator_shares
from volcano_py.sandbox.devices import DRIVER, device_class, gpu_slice, request


def sim_with(nodes=1, gpus=4, conf=None):
    sim = Sim(conf or config())
    sim.seconds_per_pod = 1
    sim.add(device_class(extendedResourceName=GPU))
    sim.add_gpu_nodes(nodes, gpus)
    return sim


def claim_of(sim, pod):
    return (
        sim.get(POD, pod)["status"].get("extendedResourceClaimStatus", {}).get("resourceClaimName")
    )


def devices_of(sim, pod):
    return sim.devices(name) if (name := claim_of(sim, pod)) else []


def allocated(sim, queue="default"):
    used = sim.cluster.queues.by_name[queue].allocated
    return used.get(GPU, 0), used.get(GPUS, 0)


def test_a_gang_is_admitted_for_gpus_that_only_slices_show_and_each_pod_gets_a_claim():
    sim = sim_with(nodes=2)
    sim.add_gang("job", 2, gpus=3, group={"minResources": resources(gpus=6)})
    sim.add_pod("late", gpus=2)
    assert sim.run() == {"job-0": "n0", "job-1": "n1"}
    assert devices_of(sim, "job-1") == ["n1/gpu-0", "n1/gpu-1", "n1/gpu-2"]
    assert allocated(sim) == (6, 6)
    sim.restart()
    sim.run()
    assert allocated(sim) == (6, 6)
    sim.remove("job-0", deallocate=False)
    assert "late" not in sim.run()
    sim.deallocate()
    assert sim.run()["late"] == "n0"


def test_a_node_whose_device_plugin_offers_the_resource_needs_no_claim():
    sim = sim_with()
    sim.add(gpu_slice(sim.add_node("plugin", gpus=4), 4))
    sim.add_gang("job", 2, gpus=4)
    counts = {node: len(devices_of(sim, pod)) for pod, node in sim.run().items()}
    assert counts == {"n0": 4, "plugin": 0}
    assert allocated(sim) == (8, 4)


def test_a_pod_that_waits_follows_the_classes_and_the_newest_class_wins():
    sim = Sim(config())
    sim.add_gpu_nodes(1, 2)
    sim.add_pod("p", gpus=1)
    assert not sim.run()
    sim.add(device_class("older", extendedResourceName=GPU))
    sim.now += 1
    sim.add(device_class("younger", "false", extendedResourceName=GPU))
    assert not sim.run()
    sim.delete(DEVICE_CLASS, "younger")
    assert sim.run() == {"p": "n0"}
    (asked,) = sim.get(RESOURCE_CLAIM, claim_of(sim, "p"))["spec"]["devices"]["requests"]
    assert asked["exactly"] == {"deviceClassName": "older", "count": 1}


def test_every_class_has_a_resource_of_its_own_name():
    sim, limit = sim_with(), {CLASS_PREFIX + DRIVER: "2"}
    sim.add_group("job", 1, minResources=limit)
    sim.run()
    assert sim.gang("job").admitted
    sim.add_pod("p", group="job", **limit)
    sim.run()
    assert len(devices_of(sim, "p")) == 2


def test_limits_and_claims_draw_on_the_same_devices_even_in_one_pod():
    sim = sim_with()
    sim.add_claiming_pod("both", request(2), gpus=1)
    sim.add_pod("large", gpus=2)
    assert sim.run() == {"both": "n0"}
    assert len({*sim.devices("both"), *devices_of(sim, "both")}) == 3
    assert f"needs 2 {GPU}, queue/default has 1 left" in str(sim.refusal("large"))
    assert allocated(sim) == (3, 3)
    overview = Overview(sim.cluster)
    assert (overview.resources, overview.nodes[0][1:3]) == ([GPU], (3, 4))
    assert accelerator_shares(sim.cluster)["default"] == 4


@pytest.mark.parametrize("key", [GPU, GPUS])
def test_a_capability_under_either_name_counts_both_forms_once(key):
    sim = sim_with(gpus=8)
    sim.add_queue("default", capability={key: "3"})
    sim.add_pod("limit", gpus=1)
    sim.add_claiming_pod("claim")
    sim.add_claiming_pod("both", gpus=1)
    sim.add_pod("fits", gpus=1)
    sim.add_pod("limit-over", gpus=1)
    sim.add_claiming_pod("claim-over")
    assert sim.run().keys() == {"limit", "claim", "fits"}


@pytest.mark.parametrize("victim", ["limit", "claim"])
def test_devices_are_won_by_eviction_and_held_until_their_claim_lets_go(victim):
    sim = sim_with()
    if victim == "limit":
        sim.add_pod(victim, gpus=3, owner=True)
    else:
        sim.add_claiming_pod(victim, request(3), owner=True)
    sim.run()
    sim.submit("urgent", priority=9, gpus=4)
    sim.run(1)
    sim.add_claiming_pod("late")
    sim.remove(victim, deallocate=False)
    assert not sim.run(1)
    sim.deallocate()
    assert (sim.run(1), sim.evicted) == ({"urgent-0": "n0"}, [victim])


def test_a_queue_reclaims_its_gpus_from_claims():
    sim = sim_with(conf=CAPACITY)
    for name in ("lender", "borrower"):
        sim.add_queue(name, deserved=resources(gpus=2))
    for name in "ab":
        sim.add_claiming_gang(name, 1, request(2), queue="borrower")
    sim.run()
    sim.submit("own", queue="lender", gpus=2)
    sim.run(1)
    (victim,) = sim.evicted
    sim.remove(victim)
    assert "own-0" in sim.run(1)


def test_after_a_failed_bind_and_a_restart_the_pod_uses_the_claim_that_it_has():
    sim = sim_with(nodes=2)
    sim.add_pod("p", gpus=4)
    sim.failing_binds = {"p"}
    assert not sim.run()
    sim.failing_binds = set()
    sim.restart()
    assert sim.run() == {"p": "n0"}
    assert len(sim._claims()) == 1


def test_a_claim_that_is_left_over_goes_if_its_pod_lands_on_a_device_plugin():
    sim = sim_with()
    sim.add_pod("p", gpus=4)
    sim.failing_binds = {"p"}
    sim.run()
    sim.failing_binds = set()
    sim.add_node("plugin", gpus=4)
    sim.add_node("n0", spec={"unschedulable": True})
    sim.run(10)
    sim.sweep()
    assert sim.run(10) == {"p": "plugin"}
    assert not claim_of(sim, "p")
    assert not sim._claims()


def test_init_containers_use_the_devices_of_those_that_follow_but_sidecars_have_their_own():
    def container(name, gpus, **fields):
        return {"name": name, "resources": {"limits": resources(gpus, cpu=1)}, **fields}

    init = [
        container("small", 1),
        container("side", 1, restartPolicy="Always"),
        container("big", 3),
    ]
    spec = PodSpec.model_validate({"initContainers": init, "containers": [container("main", 2)]})
    assert limit_requests(spec) == (
        ("container-1-request-1", GPU, 1, ("side",)),
        ("container-3-request-1", GPU, 2, ("main", "big", "small")),
        ("container-2-request-1", GPU, 1, ("big",)),
    )


@pytest.mark.parametrize("seed", range(3))
def test_no_device_is_given_twice_through_evictions_restarts_and_recounts(seed):
    random, sim = Random(seed), sim_with(nodes=2, conf=config("fragmentation"))
    sim.add_node("plugin", gpus=4)
    pick = random.choice
    for step in range(30):
        if random.random() < 0.3:
            sim.add_claiming_pod(f"c{step}", request(pick([1, 2])), owner=True)
        else:
            sim.submit(f"g{step}", pick([1, 2]), priority=pick([0, 0, 5]), gpus=pick([1, 2, 4]))
        for pod, node in (bound := sim.run(5)).items():
            asked = sim.cluster.pods[f"team/{pod}"].shape.request.get(GPU, 0)
            assert len(devices_of(sim, pod)) == (0 if node == "plugin" else asked)
        if random.random() < 0.4:
            sim.remove(pick(sorted(bound)))
        pick([sim.restart, lambda: recount(sim.cluster), sim.let_victims_go, sim.deallocate])()
    assert sim.evicted
