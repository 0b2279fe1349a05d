"""The core alone: no API server and no I/O."""

import gc
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import click

from benchmarks.rig import configs, report
from volcano_py.api import keys
from volcano_py.api.base import Json
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.cluster.cache import Cluster
from volcano_py.scheduling.config import DEFAULT_CONFIG, parse_config
from volcano_py.scheduling.plan import Plan
from volcano_py.scheduling.scheduler import Scheduler

GPU = "nvidia.com/gpu"
SHAPES = 100
SIZES = (500, 5000, 20_000)

LEGEND = f"""\
Rates are medians, for a backlog of two pods to a node, in {SHAPES} interleaved shapes. The other
columns are for a busy cluster, with ten running pods and one unplaceable pod to a node."""


class Core:
    """A scheduler over `nodes` nodes of 8 GPUs, named node-00000 and so on."""

    def __init__(self, nodes: int, config: str = DEFAULT_CONFIG) -> None:
        self.scheduler = Scheduler(Cluster(), parse_config(config))
        self.now = 0.0
        for name in ("root", "default"):
            self.put(QUEUE, name)
        allocatable = {"cpu": "96", "memory": "768Gi", "pods": "110", GPU: "8"}
        for index in range(nodes):
            self.put(NODE, node_name(index), status={"allocatable": allocatable})

    def put(
        self, kind: Kind[Any], name: str, metadata: Json | None = None, **fields: object
    ) -> None:
        namespace = "bench" if kind.namespaced else ""
        metadata = {"name": name, "namespace": namespace, "uid": name, **(metadata or {})}
        seen = kind.model.model_validate({"metadata": metadata, **fields})
        self.scheduler.cluster.apply(Change(kind, seen.metadata.key, seen))

    def add_pod(
        self,
        name: str,
        requests: Json,
        annotations: Json | None = None,
        labels: Json | None = None,
        **spec: object,
    ) -> None:
        containers = [{"name": "main", "resources": {"requests": requests}}]
        metadata = {"annotations": annotations or {}, "labels": labels or {}}
        spec = {"schedulerName": "volcano-py", "containers": containers, **spec}
        self.put(POD, name, metadata, spec=spec)

    def add_gang(self, name: str, size: int, requests: Json, **spec: object) -> None:
        self.put(POD_GROUP, name, spec={"minMember": size, **spec})
        for index in range(size):
            self.add_pod(f"{name}-{index}", requests, {keys.GROUP_NAME: name})

    def add_backlog(self, pods: int, gang_size: int) -> int:
        """Give the number of pods, which is rounded down to whole gangs."""
        for number in range(gangs := pods // gang_size):
            if gang_size == 1:
                self.add_pod(f"pod-{number:06}", shape(number))
            else:
                self.add_gang(f"gang-{number:06}", gang_size, shape(number))
        return gangs * gang_size

    def session(self) -> tuple[float, list[Plan]]:
        """Give the seconds that a session took, and its plans."""
        gc.collect()
        gc.freeze()  # As the operator does with its first list.
        began = time.perf_counter()
        plans = [plan for plan in self.scheduler.session(self.now) if plan]
        return time.perf_counter() - began, plans

    def rate(self, pods: int) -> float:
        """Run a session that must bind this many pods, and give pods per second."""
        seconds, plans = self.session()
        assert sum(len(plan.binds) for plan in plans) == pods
        return pods / seconds


def node_name(index: int) -> str:
    return f"node-{index:05}"


def shape(number: int) -> Json:
    number %= SHAPES
    return {
        "cpu": f"{500 + 100 * (number // 4)}m",
        "memory": f"{1 + number % 4}Gi",
        GPU: number % 2,
    }


def backlog(nodes: int, pods: int, gang_size: int, config: str) -> float:
    core = Core(nodes, config)
    core.session()
    return core.rate(core.add_backlog(pods, gang_size))


def one_more_pod(nodes: int, config: str) -> list[float]:
    """Give the milliseconds of each session after one pod is added to a busy cluster."""
    core = Core(nodes, config)
    for number in range(10 * nodes):
        requests = shape(number) | {GPU: 0}
        core.add_pod(f"running-{number}", requests, nodeName=node_name(number % nodes))
    for number in range(nodes):
        core.add_pod(f"unplaceable-{number}", shape(number) | {GPU: 9})
    core.session()
    core.session()
    times = []
    for number in range(50):
        core.add_pod(f"new-{number}", shape(number))
        times.append(1000 / core.rate(1))
    return times


def peak_kibibytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(nodes: int, repeats: int, config: str) -> list[str]:
    empty = peak_kibibytes()
    times = one_more_pod(nodes, config)
    peak = peak_kibibytes()
    rates = [
        statistics.median(backlog(nodes, 2 * nodes, size, config) for _ in range(repeats))
        for size in (1, 8)
    ]
    return [
        f"{nodes:,}",
        *(f"{rate:,.0f}" for rate in rates),
        f"{statistics.median(times):.2f} ms",
        f"{max(times):.2f} ms",
        f"{peak / 1024:.0f} MiB",
        f"{(peak - empty) / (11 * nodes):.1f} KiB",
    ]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", "sizes", type=click.IntRange(min=4), multiple=True, default=SIZES)
@click.option("--repeats", type=click.IntRange(min=1), default=3)
@configs.option
def main(sizes: tuple[int, ...], repeats: int, scheduler_conf: Path | None) -> None:
    config = configs.text(scheduler_conf)
    click.echo(f"{report.machine()}\n{LEGEND}\n")
    # A process for each size, since a peak of memory cannot be reset.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = [pool.submit(measure, nodes, repeats, config).result() for nodes in sizes]
    header = ["nodes", "single pods/s", "pods/s in gangs of 8", "one more pod", "worst of 50"]
    click.echo(report.table([*header, "peak memory", "for each pod"], rows))


if __name__ == "__main__":
    main()
