"""Random contests: the planner against exhaustive search, and the invariants of eviction."""

import itertools
from collections import Counter
from random import Random
from typing import NamedTuple

import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim, resources
from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.pod import POD

NODE = (12, 8)  # CPUs and GPUs.


class Resident(NamedTuple):
    name: str
    node: int
    size: tuple[int, int]
    age: int


def random_case(random):
    """Give the number of nodes, the gangs by (name, priority, minimum), and the claim's pods."""
    nodes = random.randint(2, 5)
    free, gangs = [list(NODE) for _ in range(nodes)], {}
    for number in range(random.randint(5, 9)):
        size, pods = (random.randint(1, 5), random.choice([1, 1, 2, 3, 4, 8])), []
        for index in range(random.choice([1, 1, 2, 3])):
            roomy = [n for n in range(nodes) if free[n][0] >= size[0] and free[n][1] >= size[1]]
            if roomy:
                node = random.choice(roomy)
                free[node] = [free[node][0] - size[0], free[node][1] - size[1]]
                pods.append(Resident(f"g{number}-{index}", node, size, random.randint(1, 1000)))
        if pods:
            gangs[f"g{number}", random.choice([0, 0, 1, 2, 9]), random.randint(1, len(pods))] = pods
    sizes = [(random.randint(1, 8), random.choice([2, 4, 4, 6, 8])) for _ in range(2)]
    return nodes, gangs, [random.choice(sizes) for _ in range(random.randint(1, 3))]


def fits(free, claim):
    if not claim:
        return True
    (cpu, gpus), *others = claim
    return any(
        fits([*free[:n], (room[0] - cpu, room[1] - gpus), *free[n + 1 :]], others)
        for n, room in enumerate(free)
        if room[0] >= cpu and room[1] >= gpus
    )


def enough(nodes, gangs, claim, victims):
    staying = [pod for pods in gangs.values() for pod in pods if pod not in victims]
    used = [[sum(p.size[r] for p in staying if p.node == n) for r in (0, 1)] for n in range(nodes)]
    return fits([(NODE[0] - cpu, NODE[1] - gpus) for cpu, gpus in used], claim)


def rank(gangs, victims):
    hit = [priority for (_, priority, _), pods in gangs.items() if victims & set(pods)]
    stopped = sum(victims >= set(pods) for pods in gangs.values())
    return max(hit), min(stopped, 2), sum(pod.size[1] * (pod.age + 1) for pod in victims)


def lawful_sets(gangs):
    options = []
    for (_, priority, minimum), pods in gangs.items():
        counts = [*range(len(pods) - minimum + 1), len(pods)] if priority < 5 else [0]
        options.append([each for count in counts for each in itertools.combinations(pods, count)])
    return [frozenset(itertools.chain(*choice)) for choice in itertools.product(*options)]


def planned(nodes, gangs, claim):
    sim = Sim(config(actions="preempt"))
    sim.add_nodes(nodes, cpu=NODE[0], gpus=NODE[1])
    for (name, priority, minimum), pods in gangs.items():
        cpu, gpus = pods[0].size
        sim.start(
            name,
            [f"n{p.node}" for p in pods],
            minimum=minimum,
            priority=priority,
            cpu=cpu,
            gpus=gpus,
        )
        for index, pod in enumerate(pods):
            sim.patch(POD, f"{name}-{index}", status={"startTime": rfc3339(sim.now - pod.age)})
    sim.submit("claim", 0, minimum=len(claim), priority=5)
    for index, (cpu, gpus) in enumerate(claim):
        sim.add_pod(f"claim-{index}", group="claim", cpu=cpu, gpus=gpus)
    sim.run()
    victims = frozenset(
        pod for (name, *_), pods in gangs.items() for index, pod in enumerate(pods)
        if f"{name}-{index}" in sim.evicted
    )  # fmt: skip
    sim.let_victims_go()
    assert bool(sim.bound("claim")) == bool(victims), "victims must go only for a claim that starts"
    return victims


@pytest.mark.parametrize("cases", [50, pytest.param(1000, marks=pytest.mark.long)])
def test_plans_come_close_to_exhaustive_search(cases):
    random, tally = Random(7), Counter()
    while tally["cases"] < cases:
        nodes, gangs, claim = case = random_case(random)
        if enough(*case, ()):
            continue
        tally["cases"] += 1
        lawful, victims = lawful_sets(gangs), planned(nodes, gangs, claim)
        assert victims in lawful
        assert not any(enough(*case, fewer) for fewer in lawful if fewer < victims)
        ranked = sorted((rank(gangs, each), sorted(each)) for each in lawful if each)
        best = next((each for each, pods in ranked if enough(*case, set(pods))), None)
        tally["possible"] += bool(best)
        if victims and rank(gangs, victims)[0] == best[0]:
            tally["found at the best priority"] += 1
            tally["stops where trimming would do"] += best[1] == 0 < rank(gangs, victims)[1]
            if rank(gangs, victims)[1] == best[1]:
                tally["equally ranked"] += 1
                tally["lost"] += rank(gangs, victims)[2]
                tally["least lost"] += best[2]
    print(dict(tally))
    assert tally["possible"] > cases / 3
    assert not tally["stops where trimming would do"]
    assert tally["found at the best priority"] >= 0.99 * tally["possible"]
    assert tally["equally ranked"] >= 0.99 * tally["possible"]
    assert tally["lost"] <= 1.05 * tally["least lost"]


# In 35 preemption and reclaim chase each other. In 69 a review moves a reservation, and in 120 one
# overlaps a nomination.
QUICK_SEEDS = {*range(12), 35, 69, 120}


@pytest.mark.parametrize(
    "seed",
    [pytest.param(n, marks=[] if n in QUICK_SEEDS else pytest.mark.long) for n in range(400)],
)
def test_with_owners_that_recreate_victims_gangs_stay_whole_and_the_cluster_settles(seed):
    random = Random(seed)
    plugins = [("reservation", "{reservation.waitSeconds: 3}")] * (seed % 3 == 0)
    sim = Sim(config(*plugins, sharing=random.choice(["proportion", "capacity"])))
    sim.add_nodes(3, cpu=16, gpus=8)
    for queue in "abc":
        deserved = resources(gpus=random.randint(2, 10), cpu=random.randint(4, 20))
        sim.add_queue(queue, weight=random.randint(1, 3), deserved=deserved)
    minimums, protected = {}, set()
    for number in range(12):
        size, name = random.randint(1, 4), f"g{number:02}"
        minimums[name] = random.randint(1, size)
        shield = {keys.PREEMPTABLE: "false"} if random.random() < 0.1 else {}
        pods = sim.submit(
            name, size, minimum=minimums[name], priority=random.randrange(3), annotations=shield,
            queue=random.choice("abc"), cpu=random.randint(1, 6), gpus=random.choice([0, 1, 2, 4]),
        )  # fmt: skip
        protected |= set(pods if shield else ())
        sim.run(1)
        for each, minimum in minimums.items():
            staying = [
                p for p in sim.bound(each) if "deletionTimestamp" not in sim.get(POD, p)["metadata"]
            ]
            assert not 0 < len(staying) < minimum, f"{each} was broken"
        sim.let_victims_go(recreate=True)
    # The review of a reservation, ten minutes on, may move it once and so open other room.
    for pause in (0, 600) if plugins else (0,):
        sim.run(pause)
        for _ in range(60):
            before = len(sim.evicted), sim.bound()
            sim.run(2)
            if (len(sim.evicted), sim.let_victims_go(recreate=True)) == before:
                break
    settled = (len(sim.evicted), sim.bound())
    for _ in range(3):
        sim.run(600)
        assert (len(sim.evicted), sim.let_victims_go(recreate=True)) == settled
    assert protected.isdisjoint(sim.evicted)
