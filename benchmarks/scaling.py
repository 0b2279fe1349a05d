"""What ten times the nodes, pods, sizes or gang size cost the core, in CPU time and in memory."""

import gc
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from benchmarks.core import GPU, Core, peak_kibibytes
from benchmarks.rig import configs, report
from benchmarks.topology import half_full
from volcano_py.api import keys
from volcano_py.api.podgroup import POD_GROUP

ONE_GPU = {"cpu": "4", "memory": "16Gi", GPU: 1}


def more_nodes(count: int, config: str) -> Core:
    core = Core(count, config)
    core.add_backlog(1000, 1)
    return core


def more_pods(count: int, config: str) -> Core:
    core = Core(2000, config)
    core.add_backlog(count, 1)
    return core


def more_sizes(count: int, config: str) -> Core:
    """No two pods are alike, and every second one fits nowhere."""
    core = Core(2000, config)
    for number in range(count):
        core.add_pod(f"pod-{number}", {"cpu": f"{100 + number}m", GPU: 1 + 8 * (number % 2)})
    return core


def larger_gang(count: int, config: str) -> Core:
    core = Core(2000, config)
    core.add_gang("job", count, ONE_GPU)
    return core


def larger_elastic_gang(count: int, config: str) -> Core:
    """It needs 8 pods, and prefers that all lie close together."""
    core = half_full(2000, config)
    topology = {"mode": "soft", "highestTierAllowed": 1}
    core.put(POD_GROUP, "job", spec={"minMember": 8, "networkTopology": topology})
    for number in range(count):
        core.add_pod(f"job-{number}", ONE_GPU, {keys.GROUP_NAME: "job"})
    return core


CASES: dict[str, tuple[Callable[[int, str], Core], int]] = {
    "nodes": (more_nodes, 1000),
    "pods": (more_pods, 1000),
    "sizes": (more_sizes, 500),
    "pods of a gang": (larger_gang, 400),
    "pods of an elastic gang with soft topology": (larger_elastic_gang, 400),
}


def measure(name: str, count: int, config: str) -> tuple[float, float]:
    """Give the CPU seconds until the scheduler is idle, and the MiB that the whole case added."""
    empty = peak_kibibytes()
    core = CASES[name][0](count, config)
    gc.freeze()
    gc.set_threshold(20_000)  # Both as in the operator.
    began = time.process_time()
    core.scheduler.run_until_idle(core.now, lambda plans: None)
    return time.process_time() - began, (peak_kibibytes() - empty) / 1024


@click.command(help=__doc__)
@click.option("--case", "names", type=click.Choice(list(CASES)), multiple=True, default=[*CASES])
@configs.option
def main(names: tuple[str, ...], scheduler_conf: Path | None) -> None:
    config, rows = configs.text(scheduler_conf), []
    click.echo(report.machine())
    # A process for each run, since a peak of memory cannot be reset.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in names:
            counts = CASES[name][1], 10 * CASES[name][1]
            small, large = (pool.submit(measure, name, n, config).result() for n in counts)
            rows.append(
                [
                    f"{counts[0]:,} and {counts[1]:,} {name}",
                    f"{small[0]:.2f} and {large[0]:.2f} s",
                    f"{large[0] / small[0]:.1f}x",
                    f"{small[1]:.0f} and {large[1]:.0f} MiB",
                    f"{large[1] / small[1]:.1f}x",
                ]
            )
    click.echo(report.table(["", "CPU time", "ratio", "memory", "ratio"], rows))


if __name__ == "__main__":
    main()
