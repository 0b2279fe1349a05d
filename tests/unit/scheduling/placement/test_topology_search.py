"""The search against one that tries everything, and against random runs of events."""

import itertools
from collections import Counter
from functools import cache
from random import Random
from typing import NamedTuple

import pytest

from tests.unit.support.sim import topology_sim
from tests.unit.support.topology import NO_PLUGINS, PACKING, SOFT, hard, partition_policy
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.pod import POD
from volcano_py.scheduling.config import parse_config

TOP = 3


class Case(NamedTuple):
    racks: list
    """For each node, its rack. Racks 0 and 1 share a spine, as do 2 and 3."""
    room: tuple
    """For each node, its CPUs and GPUs."""
    limit: int
    partition_limit: int
    partitions: list
    loose: list
    needed_partitions: int

    def domains(self, tier):
        by_name = {}
        for node, rack in enumerate(self.racks):
            by_name.setdefault(rack >> (tier - 1), set()).add(node)
        return [frozenset(nodes) for nodes in by_name.values()]


def random_case(random):
    racks = sorted(random.randrange(4) for _ in range(random.randint(4, 12)))
    room = tuple((random.choice([4, 6, 8]), random.choice([2, 4, 4, 6, 8])) for _ in racks)
    sizes = [(random.randint(1, 4), random.randint(1, 4)) for _ in range(3)]
    size, count = random.choice([(2, 2), (2, 3), (3, 2), (2, 4), (4, 2), (3, 3)])
    partitions = [random.choices(sizes, k=size) for _ in range(count)]
    loose = random.choices(sizes, k=random.choice([0, 0, 1, 2]))
    needed = random.choice([count, count, count - 1])
    return Case(
        racks, room, random.randint(1, TOP), random.choice([1, 1, 2]), partitions, loose, needed
    )


def lowest_feasible_tier(case):
    @cache
    def fits(pods, room):
        """`pods` pairs each request with the nodes that it may use."""
        if not pods:
            return True
        (cpus, gpus), nodes = pods[0]
        return any(
            fits(pods[1:], (*room[:n], (room[n][0] - cpus, room[n][1] - gpus), *room[n + 1 :]))
            for n in nodes
            if room[n][0] >= cpus and room[n][1] >= gpus
        )

    def holds(outer):
        inner = [nodes & outer for nodes in case.domains(case.partition_limit) if nodes & outer]
        for chosen in itertools.combinations(case.partitions, case.needed_partitions):
            for places in itertools.product(inner, repeat=len(chosen)):
                pods = [
                    (pod, nodes) for part, nodes in zip(chosen, places, strict=True) for pod in part
                ]
                pods.sort(key=lambda entry: (min(entry[1]), -sum(entry[0])))
                if fits((*pods, *((pod, outer) for pod in case.loose)), case.room):
                    return True
        return False

    return next((t for t in range(1, case.limit + 1) if any(map(holds, case.domains(t)))), None)


def tier_of_first_plan(case, config):
    """The simulated cluster checks room, minimums and limits as it carries the plan out."""
    sim = topology_sim(config)
    for number, (cpus, gpus) in enumerate(case.room):
        sim.add_node(f"n{number}", cpu=cpus, gpus=gpus)
    for rack in set(case.racks):
        sim.add_hypernode(
            f"rack{rack}", 1, [f"n{n}" for n, r in enumerate(case.racks) if r == rack]
        )
    sim.add_hypernode("spine0", 2, children=["rack0", "rack1"])
    sim.add_hypernode("spine1", 2, children=["rack2", "rack3"])
    sim.add_hypernode("core", TOP, children=["spine0", "spine1"])
    size = len(case.partitions[0])
    policy = partition_policy(size, hard(case.partition_limit), case.needed_partitions)
    minimums = {"minTaskMember": {"loose": len(case.loose)}, "subGroupPolicy": [policy]}
    minimum = size * case.needed_partitions + len(case.loose)
    sim.add_group("job", minimum, networkTopology=hard(case.limit), **minimums)
    pods = [(part, pod) for part, members in enumerate(case.partitions) for pod in members]
    for index, (part, (cpus, gpus)) in enumerate(pods + [(None, pod) for pod in case.loose]):
        sim.add_member("job", index, part, role="loose" * (part is None), cpu=cpus, gpus=gpus)
    plans = [plan for plan in sim.scheduler.session(sim.now) if plan]
    for plan in plans:
        sim._carry_out(plan)
    return sim.covering([bind.node for bind in plans[0].binds])[0] if plans else None


@pytest.mark.parametrize("cases", [200, pytest.param(1000, marks=pytest.mark.long)])
def test_the_lowest_feasible_tier_is_found_in_99_percent_of_small_cases(monkeypatch, cases):
    monkeypatch.setattr("volcano_py.testing.parse_config", cache(parse_config))
    outcomes = Counter()
    for seed in range(cases):
        case = random_case(Random(seed))
        best = lowest_feasible_tier(case)
        found = tier_of_first_plan(case, PACKING if seed % 2 else NO_PLUGINS)
        assert found is None or (best and found >= best), f"case {seed} is placed impossibly"
        outcomes["infeasible" if best is None else "lowest" if found == best else "missed"] += 1
    print(dict(outcomes))
    assert min(outcomes["infeasible"], outcomes["lowest"]) > cases / 5, (
        "the cases are too one-sided"
    )
    assert outcomes["missed"] <= 0.01 * (outcomes["lowest"] + outcomes["missed"])


def random_event(sim, random):
    node, job, index = f"node{random.randrange(8)}", f"j{random.randrange(3)}", random.randrange(6)
    pod, rack = f"{job}-{index}", random.randrange(4)
    topologies = [None, SOFT, hard(1), hard(2)]
    match random.choice("ppppppggddfoxhhn"):
        case "p":
            sim.add_member(job, index, random.choice([index // 2] * 4 + [None]), cpu=2)
        case "g":
            policy = partition_policy(2, random.choice(topologies), random.randrange(3))
            spec = {"subGroupPolicy": [policy] * random.randrange(2)}
            if topology := random.choice(topologies):
                spec["networkTopology"] = topology
            sim.add_group(job, random.randrange(5), priorityClassName=job, **spec)
        case "d" if pod in sim.pods():
            sim.delete(POD, pod)
        case "f" if pod in sim.bound():
            sim.finish(pod, phase=random.choice(["Succeeded", "Failed"]))
        case "o":
            sim.fill(node, cpu=random.randrange(5))
        case "x" if (HYPER_NODE, f"s{rack}") in sim.objects:
            sim.delete(HYPER_NODE, f"s{rack}")
        case "h":
            sim.add_hypernode(f"s{rack}", 1, [f"node{2 * rack}", f"node{2 * rack + 1}"])
        case "n":
            sim.add_node(node, cpu=random.choice([2, 4]))


def picture(scheduler, now):
    cluster = scheduler.cluster
    cluster.settle(now)
    topology = cluster.topology
    gangs = {
        gang.key: (gang.ready, gang.torn, topology.footprint(gang.subgroups.everyone).by_home)
        for gang in cluster.gangs
    }
    return topology.tree.names, topology.tree.homes.tolist(), gangs


def seeds(quick, long):
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.long) for n in range(quick, long))]


@pytest.mark.parametrize("seed", seeds(3, 24))
def test_preemption_and_repair_cross_no_limit(seed):
    sim, random = topology_sim(PACKING.replace("allocate,", "allocate, preempt,")), Random(seed)
    sim.add_tree(2, 2, 2, cpu=2)
    for number in range(3):
        sim.put(PRIORITY_CLASS, f"j{number}", value=number + 1)
    for number in range(8):
        sim.add_pod(f"low-{number}", node=f"node{number}", cpu=2, owner=True)
    for _ in range(80):
        random_event(sim, random)
        sim.run(random.choice([0, 0, 0, 200]))
        for name, pod in sim.pods().items():
            if "deletionTimestamp" in pod["metadata"] and random.randrange(2):
                sim.delete(POD, name)
    assert sim.evicted


@pytest.mark.parametrize("seed", seeds(4, 24))
def test_no_gang_sleeps_through_a_change_and_the_totals_equal_a_recount(seed):
    sim, random = topology_sim(), Random(seed)
    sim.add_tree(2, 2, 2)
    for _ in range(100):
        random_event(sim, random)
        bound = sim.run(random.choice([0, 0, 0, 200]))
        sim.cluster.scheduling_queue.wake_all()
        assert sim.run() == bound
        topology, free = sim.cluster.topology, sim.cluster.nodes.free.clip(0)
        counted = [free[:, topology.tree.rows(d)].sum(axis=1) for d in range(len(topology.tree))]
        assert topology.free.T.tolist() == [total.tolist() for total in counted]
    assert picture(sim.scheduler, sim.now) == picture(sim.rebuilt(), sim.now)
