"""Placement by network topology, in the core alone: three tiers, and half of the GPUs in use."""

import gc
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from random import Random

import click

from benchmarks.core import GPU, Core, node_name
from benchmarks.rig import configs
from volcano_py.api import keys
from volcano_py.api.base import Json
from volcano_py.api.hypernode import HYPER_NODE, exact_manifest
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.scheduling.plan import Plan

PLUGIN = {
    "name": "network-topology-aware",
    "arguments": {"weight": 10, "hypernode.binpack.resources": GPU},
}
"""For a config that does not list it."""
WIDTHS = (16, 16, 10)
"""Nodes in a rack, racks under a spine, and spines in a block."""
WHOLE_NODE = {"cpu": "48", "memory": "384Gi", GPU: 8}
PARTITIONS, PARTITION_SIZE = 128, 8


def half_full(nodes: int, config: str, widths: tuple[int, ...] = WIDTHS) -> Core:
    core = Core(nodes, config)
    members = [node_name(index) for index in range(nodes)]
    for name in Random(0).sample(members, nodes // 2):
        core.add_pod(f"on-{name}", WHOLE_NODE, nodeName=name, schedulerName="default-scheduler")
    for tier, width in enumerate(widths, 1):
        names = [f"tier{tier}-{number:04}" for number in range(math.ceil(len(members) / width))]
        for number, name in enumerate(names):
            share = members[number * width : (number + 1) * width]
            core.put(HYPER_NODE, name, spec=exact_manifest(name, tier, share)["spec"])
        members = names
    core.session()
    return core


def timed_session(core: Core) -> tuple[float, list[Plan]]:
    """In seconds of CPU, since other load on the machine swamps a difference of a few percent."""
    gc.collect()
    gc.freeze()
    began = time.process_time()
    _, plans = core.session()
    return time.process_time() - began, plans


def partitioned_job(
    nodes: int,
    config: str,
    tier: int | None,
    requests: Callable[[int], Json] = lambda index: WHOLE_NODE,
) -> tuple[float, str]:
    """Give the seconds of the session, and how many pods it bound or why it bound none."""
    core = half_full(nodes, config)
    policy = {"subGroupSize": PARTITION_SIZE, "matchLabelKeys": [keys.PARTITION_ID]}
    policy["networkTopology"] = {"highestTierAllowed": 1}
    spec = {"minMember": PARTITIONS * PARTITION_SIZE, "subGroupPolicy": [policy]}
    limit = {"networkTopology": {"highestTierAllowed": tier}} if tier else {}
    core.put(POD_GROUP, "job", spec=spec | limit)
    for index in range(PARTITIONS * PARTITION_SIZE):
        labels = {keys.PARTITION_ID: str(index // PARTITION_SIZE)}
        core.add_pod(f"job-{index}", requests(index), {keys.GROUP_NAME: "job"}, labels)
    seconds, plans = timed_session(core)
    refusal = core.scheduler.cluster.gangs.by_key["bench/job"].refusal
    return seconds, f"refused: {refusal}" if refusal else f"{len(plans[0].binds):,} pods placed"


def ordinary_pods(
    nodes: int, pods: int, gang_size: int, config: str, widths: tuple[int, ...] = WIDTHS
) -> float:
    core = half_full(nodes, config, widths)
    pods = core.add_backlog(pods, gang_size)
    seconds, plans = timed_session(core)
    assert sum(len(plan.binds) for plan in plans) == pods
    return pods / seconds


def gpus(*by_pod: int) -> Callable[[int], Json]:
    return lambda index: {"cpu": "4", GPU: by_pod[index % len(by_pod)]}


JOBS = {
    "a node a pod, anywhere": {"tier": None},
    "a node a pod, in one block": {"tier": 3},
    "a node a pod, under one spine": {"tier": 2},
    "1 GPU a pod, in one block": {"tier": 3, "requests": gpus(1)},
    "pods of 8 and 4 GPUs, in one block": {"tier": 3, "requests": gpus(8, *[4] * 7)},
    "pods of 8 and 5 GPUs, in one block": {"tier": 3, "requests": gpus(8, 5)},
    "partitions of either size, in one block": {"tier": 3, "requests": gpus(*[8] * 8, *[5] * 8)},
}


@click.command(help=__doc__)
@click.option("--nodes", default=5000, show_default=True)
@click.option("--pods", default=4000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
@configs.option
def main(nodes: int, pods: int, repeats: int, scheduler_conf: Path | None) -> None:
    aware = configs.with_plugin(configs.text(scheduler_conf), PLUGIN)
    unaware = configs.without_plugins(aware, PLUGIN["name"])
    print(f"{nodes:,} nodes, half of them full, median of {repeats}")
    print(f"A job of {PARTITIONS} partitions of {PARTITION_SIZE} pods, each in one rack:")
    for name, job in JOBS.items():
        runs = [partitioned_job(nodes, aware, **job) for _ in range(repeats)]
        print(f"  {name}: {statistics.median(seconds for seconds, _ in runs):.3f} s, {runs[0][1]}")
    print(f"{pods:,} ordinary pods, without and with network-topology-aware:")
    for name, size, widths in (
        ("single pods", 1, WIDTHS),
        ("gangs of 8", 8, WIDTHS),
        ("gangs of 8, flat fabric", 8, (nodes,)),
    ):
        pairs = [
            [ordinary_pods(nodes, pods, size, c, widths) for c in (unaware, aware)]
            for _ in range(repeats)
        ]
        off, on = map(statistics.median, zip(*pairs, strict=True))
        print(f"  {name}: {off:,.0f} and {on:,.0f} pods/s, {on / off:.2f} of the rate")


if __name__ == "__main__":
    main()
