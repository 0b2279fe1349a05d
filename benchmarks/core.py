"""The core alone, with the default config: no API server and no I/O."""

import gc
import resource
import statistics
import time

import click

from volcano_py.api import keys
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.cluster.cache import Cluster
from volcano_py.scheduling.config import DEFAULT_CONFIG, parse_config
from volcano_py.scheduling.scheduler import Scheduler

GPU = "nvidia.com/gpu"
SHAPES = 100


class Core:
    """A scheduler over `nodes` nodes of 8 GPUs, named node-00000 and so on."""

    def __init__(self, nodes, config=DEFAULT_CONFIG):
        self.scheduler = Scheduler(Cluster(), parse_config(config))
        self.now = 0.0
        for name in ("root", "default"):
            self.put(QUEUE, name)
        allocatable = {"cpu": "96", "memory": "768Gi", "pods": "110", GPU: "8"}
        for index in range(nodes):
            self.put(NODE, node_name(index), status={"allocatable": allocatable})

    def put(self, kind, name, metadata=(), **fields):
        namespace = "bench" if kind.namespaced else ""
        metadata = {"name": name, "namespace": namespace, "uid": name, **dict(metadata)}
        seen = kind.model.model_validate({"metadata": metadata, **fields})
        self.scheduler.cluster.apply(Change(kind, seen.metadata.key, seen))

    def add_pod(self, name, requests, annotations=(), labels=(), **spec):
        containers = [{"name": "main", "resources": {"requests": requests}}]
        metadata = {"annotations": dict(annotations), "labels": dict(labels)}
        spec = {"schedulerName": "volcano-py", "containers": containers, **spec}
        self.put(POD, name, metadata, spec=spec)

    def add_gang(self, name, size, requests, **spec):
        self.put(POD_GROUP, name, spec={"minMember": size, **spec})
        for index in range(size):
            self.add_pod(f"{name}-{index}", requests, {keys.GROUP_NAME: name})

    def session(self):
        """Give the seconds that a session took, and its plans."""
        gc.collect()
        gc.freeze()  # As the operator does with its first list.
        began = time.perf_counter()
        plans = [plan for plan in self.scheduler.session(self.now) if plan]
        return time.perf_counter() - began, plans

    def rate(self, pods):
        """Run a session that must bind this many pods, and give pods per second."""
        seconds, plans = self.session()
        assert sum(len(plan.binds) for plan in plans) == pods
        return pods / seconds


def node_name(index):
    return f"node-{index:05}"


def shape(number):
    number %= SHAPES
    return {
        "cpu": f"{500 + 100 * (number // 4)}m",
        "memory": f"{1 + number % 4}Gi",
        GPU: number % 2,
    }


def backlog(nodes, pods, gang_size):
    core = Core(nodes)
    core.session()
    for number in range(pods // gang_size):
        if gang_size == 1:
            core.add_pod(f"pod-{number:06}", shape(number))
        else:
            core.add_gang(f"gang-{number:06}", gang_size, shape(number))
    return core.rate(pods)


def one_more_pod(nodes):
    """Give the milliseconds of each session after one pod is added to a busy cluster."""
    core = Core(nodes)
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


@click.command()
@click.option("--nodes", default=5000, show_default=True)
@click.option("--pods", default=10_000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
def main(nodes, pods, repeats):
    times = one_more_pod(nodes)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{nodes:,} nodes, {10 * nodes:,} running and {nodes:,} unplaceable pods:")
    print(f"  one more pod: median {statistics.median(times):.2f} ms, worst {max(times):.2f} ms")
    print(f"  peak memory: {peak:.0f} MiB")
    print(f"{nodes:,} nodes, {pods:,} pending pods of {SHAPES} shapes, median of {repeats}:")
    for name, size in (("single pods", 1), ("gangs of 8", 8)):
        rate = statistics.median(backlog(nodes, pods, size) for _ in range(repeats))
        print(f"  {name}: {rate:,.0f} pods/s")


if __name__ == "__main__":
    main()
