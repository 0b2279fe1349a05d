"""Whatever happens, totals match a recount, no device is given twice and no quota is passed."""

from random import Random

import pytest

from tests.unit.support.devices import CAPACITY, GPU_MEMORY, GPUS
from tests.unit.support.sim import device_sim
from volcano_py.api.devices import RESOURCE_CLAIM
from volcano_py.api.pod import POD
from volcano_py.cluster.audit import recount
from volcano_py.sandbox.devices import claim, gpu_slice, request, using

SEEDS = [*range(4), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(4, 40))]
REQUESTS = [
    request(),
    request(2),
    request(None),
    request(capacity={"memory": "30Gi"}),
    [request(3), request(1)],
]
LIMITS = {GPUS: 5, GPU_MEMORY: 320 * 2**30}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_events_keep_the_books(seed):
    random, sim = Random(seed), device_sim(CAPACITY)
    sim.add_gpu_nodes(2, 3)
    sim.add_gpu_nodes(1, 2, shared=True)
    for queue in "ab":
        sim.add_queue(queue, deserved={GPUS: 3}, capability=LIMITS)
    sim.add(claim("shared", request(2)))

    for step in range(50):
        name, queue, pods = f"p{step}", random.choice("ab"), sorted(sim.pods())
        match random.randrange(10):
            case 0 | 1:
                priority = {"priority": random.randrange(3)}
                sim.add_claiming_pod(name, random.choice(REQUESTS), queue=queue, spec=priority)
            case 2:
                sim.add_claiming_gang(name, 2, random.choice(REQUESTS), queue=queue)
            case 3:
                sim.add_pod(name, cpu=1, queue=queue, spec=using("shared"))
            case 4 if pods:
                sim.remove(random.choice(pods), deallocate=False)
            case 5 if pods:
                sim.patch(POD, random.choice(pods), metadata={"labels": {"step": name}})
            case 6:
                sim.restart()
            case 7:
                sim.add(gpu_slice("n0", 3, step=step))
                recount(sim.cluster)
            case 8:
                sim.failing_binds = set(random.sample(pods, len(pods) // 4))
            case _:
                sim.remove(*(pod for pod in pods if pod in sim.evicted))
        sim.run(7)
        sim.sweep()
        for queue in "ab":
            assert all(sim.allocated(queue).get(key, 0) <= most for key, most in LIMITS.items())

    sim.remove(*sim.pods())
    for kind, key in list(sim.objects):
        if kind is RESOURCE_CLAIM:
            sim.delete(kind, key)
    sim.run(60)
    devices = sim.cluster.devices
    assert not (devices.claims.by_key or devices.reach.usage or devices.reach.held)
    assert not sim.allocated("root")
