"""What preemption costs when nothing checkpoints. See docs/results/priorities.md.

One tenant submits a synthetic week of jobs, a quarter of them at a high priority.
"""

import math
import random
from pathlib import Path
from statistics import fmean

import click

from benchmarks.rig.baselines import played
from benchmarks.rig.report import table
from volcano_py.scheduling.config import parse_config
from volcano_py.simulation.presets import config_text
from volcano_py.simulation.replay import Replay
from volcano_py.simulation.results import waits
from volcano_py.simulation.simulated_cluster import SimulatedCluster, uniform_nodes
from volcano_py.simulation.trace import TraceJob

HOUR, WEEK = 3600, 7 * 86400
NODES, LOAD, URGENT_PART = 32, 0.95, 0.25
SIZES = {1: 30, 2: 15, 4: 15, 8: 22, 16: 9, 32: 6, 64: 3}
"""How often a job asks for so many GPUs."""
MEDIAN_HOURS, SPREAD, LONGEST_HOURS = 2, 1.2, 48


def week(seed: int) -> list[TraceJob]:
    """Jobs arrive at random times, until they have asked for LOAD of the week's GPU time."""
    chance, jobs, asked = random.Random(seed), [], 0
    while asked < LOAD * NODES * 8 * WEEK:
        (size,) = chance.choices(list(SIZES), list(SIZES.values()))
        hours = min(chance.lognormvariate(math.log(MEDIAN_HOURS), SPREAD), LONGEST_HOURS)
        priority = 100 if chance.random() < URGENT_PART else 0
        pods, seconds = math.ceil(size / 8), math.ceil(hours * HOUR)
        jobs.append(
            TraceJob(chance.randrange(WEEK), seconds, pods, size // pods, priority=priority)
        )
        asked += size * seconds
    return sorted(jobs)


def figures(config: str, seed: int) -> dict[str, float]:
    site = SimulatedCluster(uniform_nodes(NODES, 8))
    outcome = played(Replay(site, week(seed), parse_config(config_text(config))))
    summary = outcome.summary(WEEK, max(SIZES))
    urgent = waits([run for run in outcome.runs if run.job.priority])
    others = waits([run for run in outcome.runs if not run.job.priority])
    return {
        "Utilisation, %": 100 * summary["utilisation"],
        "Urgent: mean wait, h": urgent["mean"] / HOUR,
        "Urgent: P99, h": urgent["p99"] / HOUR,
        "Others: mean wait, h": others["mean"] / HOUR,
        "Lost GPU-hours": summary["lostGpuHours"],
    }


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("configs", metavar="[PRESET|FILE]...", nargs=-1)
@click.option("--seeds", type=click.IntRange(min=1), default=3)
def main(configs: tuple[str, ...], seeds: int) -> None:
    rows = []
    for config in configs or ("default", "gpu-cluster"):
        runs = [figures(config, seed) for seed in range(seeds)]
        rows.append([Path(config).name, *(f"{fmean(r[n] for r in runs):,.2f}" for n in runs[0])])
        click.echo("  ".join(rows[-1]), err=True)
    click.echo(table(["Config", *runs[0]], rows))


if __name__ == "__main__":
    main()
