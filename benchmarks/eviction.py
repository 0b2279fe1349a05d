"""The eviction planner alone, on a full cluster of 8-GPU nodes that run 1-GPU pods.

Whatever the config lists, `capacity` divides the cluster, and `preempt` and `reclaim` run.
"""

import statistics
from pathlib import Path

import click

from benchmarks.core import GPU, Core, node_name, shape
from benchmarks.rig import configs
from volcano_py.api import keys
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.queue import QUEUE


def full_cluster(nodes: int, config: str, protected: int = 0) -> Core:
    """The queue `borrower` fills it, with so many pods on each node that may not be evicted."""
    core = Core(nodes, config)
    core.put(QUEUE, "borrower")
    core.put(QUEUE, "owner", spec={"deserved": {GPU: 4 * nodes}})
    core.put(PRIORITY_CLASS, "high", value=10)
    for number in range(8 * nodes):
        marks = {keys.QUEUE_NAME: "borrower", keys.PREEMPTABLE: str(number % 8 >= protected)}
        requests = {"cpu": "4", "memory": "16Gi", GPU: "1"}
        core.add_pod(f"small-{number}", requests, marks, nodeName=node_name(number // 8))
    core.session()
    return core


def reclaim(nodes: int, pods: int, config: str) -> float:
    core = full_cluster(nodes, config)
    core.add_gang("large", pods, {"cpu": "4", "memory": "16Gi", GPU: 512 // pods}, queue="owner")
    seconds, plans = core.session()
    assert sum(len(plan.evictions) for plan in plans) == 512
    return seconds


def hopeless(nodes: int, config: str) -> list[float]:
    """Time sessions in which gangs ask for whole nodes, each with a protected pod on it."""
    core, times = full_cluster(nodes, config, protected=1), []
    for _ in range(4):
        for number in range(nodes):
            queue = ("owner", "borrower")[number % 2]
            requests = shape(number) | {GPU: 8}
            core.add_gang(f"gang-{number}", 1, requests, queue=queue, priorityClassName="high")
        core.now += 2
        seconds, plans = core.session()
        assert not plans
        times.append(seconds)
    return times


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", "sizes", type=click.IntRange(min=128), multiple=True, default=[1000, 5000])
@click.option("--repeats", type=click.IntRange(min=1), default=3)
@configs.option
def main(sizes: tuple[int, ...], repeats: int, scheduler_conf: Path | None) -> None:
    config = configs.evicting(configs.shared_by(configs.text(scheduler_conf), "capacity"))
    for nodes in sizes:
        for pods in (64, 512):
            seconds = statistics.median(reclaim(nodes, pods, config) for _ in range(repeats))
            print(f"512 GPUs in {pods} pods reclaim on {nodes:,} nodes: {seconds:.2f} s")
    preemptors = min(sizes)
    first, *later = hopeless(preemptors, config)
    first_quiet, *later_quiet = hopeless(preemptors, configs.not_evicting(config))
    added = statistics.median(later) - statistics.median(later_quiet)
    print(f"{preemptors:,} gangs that no eviction helps add {1000 * added:.0f} ms to a session")
    print(f"  and {1000 * (first - first_quiet):.0f} ms to the first, which indexes the pods")


if __name__ == "__main__":
    main()
