"""The core with 2,000 queues, beside the core with one, in the same run.

Each case puts the plugins that it names into the config, and keeps the rest.
"""

import statistics
from pathlib import Path

import click

from benchmarks.core import GPU, Core, node_name, shape
from benchmarks.rig import configs
from volcano_py.api import keys
from volcano_py.api.base import Json
from volcano_py.api.queue import QUEUE

TREE, FLAT = (5, 5, 8, 9), (2000,)


def cases(config: str) -> dict[str, tuple[str, tuple[int, ...]]]:
    capacity = configs.shared_by(config, "capacity", nested=True)
    fair = configs.with_plugin(capacity, {"name": "fairshare"}, tier=0)
    return {
        "proportion, 4 levels": (configs.shared_by(config, "proportion", nested=True), TREE),
        "capacity, 4 levels": (capacity, TREE),
        "proportion, flat": (configs.shared_by(config, "proportion"), FLAT),
        "capacity and fairshare, 4 levels": (fair, TREE),
    }


def with_queues(nodes: int, config: str, fan_out: tuple[int, ...]) -> tuple[Core, list[Json]]:
    """Give a core, and the pod annotations that name each of its leaves."""
    core, parents, gpus = Core(nodes, config), ["root"], 8 * nodes
    for width in fan_out:
        gpus //= width
        children = {f"{parent}-{n}": parent for parent in parents for n in range(width)}
        for number, (name, parent) in enumerate(children.items()):
            spec = {"parent": parent, "weight": 1 + number % 3, "deserved": {GPU: gpus}}
            core.put(QUEUE, name, spec=spec)
        parents = list(children)
    return core, [{keys.QUEUE_NAME: name} for name in (parents if fan_out else ["default"])]


def backlog(nodes: int, pods: int, config: str, fan_out: tuple[int, ...]) -> float:
    core, leaves = with_queues(nodes, config, fan_out)
    core.session()
    for number in range(pods):
        core.add_pod(f"pod-{number:06}", shape(number), leaves[number % len(leaves)])
    return core.rate(pods)


def one_more_pod(nodes: int, config: str, fan_out: tuple[int, ...]) -> list[float]:
    """Every queue is busy, and together they want more GPUs than there are."""
    core, leaves = with_queues(nodes, config, fan_out)
    for number in range(10 * nodes):
        requests, queue = shape(number) | {GPU: 0}, leaves[number % len(leaves)]
        core.add_pod(f"running-{number}", requests, queue, nodeName=node_name(number % nodes))
    for number in range(nodes):
        core.add_pod(
            f"unplaceable-{number}", shape(number) | {GPU: 9}, leaves[number % len(leaves)]
        )
    for _ in range(50):
        core.session()
        if not core.scheduler.unfinished:
            break
    times = []
    for number in range(50):
        core.now += 1
        core.scheduler.cluster.gangs.unreported.clear()  # As the operator does between sessions.
        core.add_pod(f"new-{number}", shape(number), leaves[37 * number % len(leaves)])
        times.append(1000 / core.rate(1))
    return times


@click.command(help=__doc__)
@click.option("--nodes", default=5000, show_default=True)
@click.option("--pods", default=10_000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
@click.option("--only", default="", help="The cases whose name has this in it.")
@configs.option
def main(nodes: int, pods: int, repeats: int, only: str, scheduler_conf: Path | None) -> None:
    print(f"{nodes:,} nodes, {pods:,} pending pods, median of {repeats}:")
    for name, (config, fan_out) in cases(configs.text(scheduler_conf)).items():
        if only not in name:
            continue
        runs = [[backlog(nodes, pods, config, f) for f in ((), fan_out)] for _ in range(repeats)]
        one, many = map(statistics.median, zip(*runs, strict=True))
        times = one_more_pod(nodes, config, fan_out)
        print(
            f"  {name}: {many:,.0f} pods/s, {many / one:.2f} of one queue's {one:,.0f};"
            f" one more pod: median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms"
        )


if __name__ == "__main__":
    main()
