"""Replays faults, a rack's maintenance, and jobs that checkpoint. See docs/results/fleet.md."""

import gc
import math
import random
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import mean

import click
import yaml

from benchmarks.rig.baselines import played
from benchmarks.rig.report import table
from benchmarks.traces import STUDIES, jittered
from volcano_py.scheduling.config import Config, parse_config
from volcano_py.simulation.checkpoints import CheckpointModel
from volcano_py.simulation.clock import GRACE_SECONDS
from volcano_py.simulation.downtimes import Downtime, read_faults
from volcano_py.simulation.node_events import DRAIN, FAULT
from volcano_py.simulation.presets import presets
from volcano_py.simulation.replay import Replay
from volcano_py.simulation.results import Outcome, Run
from volcano_py.simulation.simulated_cluster import SimulatedCluster, uniform_nodes
from volcano_py.simulation.trace import TraceJob, with_estimates

HOUR, DAY = 3600, 86400
WAYS = {"off": ("node-health", "probation", "maintenance", "spares"), "on": ()}
"""The plugins that each way leaves out of the preset."""
RECENT_SECONDS = 30 * DAY
LARGE_NODES = 16
# Each kind of job: its nodes, its share of the GPU time, and its mean hours.
TRAINING = ((4, 0.25, 168), (8, 0.2, 168), (16, 0.25, 168), (32, 0.3, 168))
RESEARCH = ((1, 0.5, 2), (2, 0.2, 4), (4, 0.15, 8), (8, 0.15, 24))

TRACES = click.argument("traces", type=click.Path(exists=True, file_okay=False, path_type=Path))
SEEDS = click.option("--seeds", default=5, show_default=True)

Figures = dict[str, list[dict[str, float]]]
"""By way of scheduling, the figures of each seed."""


def preset(without: Collection[str] = ()) -> Config:
    config = yaml.safe_load(presets()["gpu-cluster"])
    for tier in config["tiers"]:
        tier["plugins"] = [plugin for plugin in tier["plugins"] if plugin["name"] not in without]
    return parse_config(yaml.safe_dump(config))


def job_mix(
    kinds: Sequence[tuple], nodes: int, load: float, days: int, seed: int
) -> list[TraceJob]:
    """Poisson arrivals and exponential durations. Durations are scaled to offer just that load."""
    draw, jobs = random.Random(seed), []
    for size, share, hours in kinds:
        work = nodes * load * share * days * DAY / size
        durations = [draw.expovariate(1) for _ in range(math.ceil(work / hours / HOUR))]
        scale = work / sum(durations)
        jobs += [
            TraceJob(draw.randrange(days * DAY), math.ceil(d * scale), size, 8) for d in durations
        ]
    return sorted(jobs)


def replayed(site: SimulatedCluster, jobs: Sequence[TraceJob], config: Config) -> Outcome:
    gc.freeze()
    gc.set_threshold(50_000)  # A replay makes almost no cycles.
    return played(Replay(site, jobs, config))


def print_means(figures: Figures) -> None:
    names = list(next(iter(figures.values()))[0])
    rows = [
        [way, *(f"{mean(run[name] for run in runs):,.1f}" for name in names)]
        for way, runs in figures.items()
    ]
    click.echo(table(["", *names], rows))
    click.echo(f"\n{time.process_time():.0f} s of CPU")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@TRACES
@click.option("--first-day", default=174, show_default=True, help="Tune on days before 174.")
@click.option("--days", default=174, show_default=True)
@SEEDS
def faults(traces: Path, first_day: int, days: int, seeds: int) -> None:
    """InfiniteHBD's faults under a job mix on 400 nodes at 85% load, with hourly checkpoints."""
    state, start, end = uniform_nodes(400, 8), first_day * DAY, (first_day + days) * DAY
    names = [node.key for node in state.objects]
    recorded = read_faults(traces / "infinitehbd_fault_trace.json", names, 0)
    figures: Figures = defaultdict(list)
    for seed in range(seeds):
        # Packing favours the first names, so each seed puts the faulty nodes elsewhere.
        moved = dict(zip(names, random.Random(seed).sample(names, len(names)), strict=True))
        # The faults before the first job are played too, so that the nodes have a history.
        downtimes = [
            each._replace(node=moved[each.node])
            for each in recorded
            if each.end > start - RECENT_SECONDS and each.start < end
        ]
        site = SimulatedCluster(state, faults=downtimes, checkpoints=CheckpointModel(HOUR))
        mix = job_mix(TRAINING, len(names), 0.85, days, seed)
        jobs = [job._replace(submit=start + job.submit) for job in mix]
        for way, without in WAYS.items():
            outcome = replayed(site, jobs, preset(without))
            summary = outcome.summary(end, 8 * LARGE_NODES)
            large = [run for run in outcome.runs if run.job.pods >= LARGE_NODES]
            hits = sum(run.evictions.count(FAULT) for run in large)
            figures[way].append(
                {
                    "Large gangs interrupted": hits,
                    "By a relapse": interrupted_by(relapses(downtimes), large),
                    "Others interrupted": summary["evictions"].get(FAULT, 0) - hits,
                    "Lost GPU-hours": summary["lostGpuHours"],
                    "Large: mean wait, h": summary["largeWaits"]["mean"] / HOUR,
                    "Utilisation, %": 100 * summary["utilisation"] * end / (end - start),
                }
            )
            click.echo(f"seed {seed}, {way}: {figures[way][-1]}", err=True)
    print_means(figures)


def relapses(downtimes: Sequence[Downtime]) -> list[Downtime]:
    """The faults of nodes that had come back recently."""
    return [
        fault
        for earlier, fault in pairwise(sorted(downtimes))
        if earlier.node == fault.node and fault.start - earlier.end < RECENT_SECONDS
    ]


def interrupted_by(downtimes: Sequence[Downtime], runs: Sequence[Run]) -> int:
    ends = {(each.node, each.start + GRACE_SECONDS) for each in downtimes}
    return sum(len({s.end for s in run.stays if (s.node, s.end) in ends}) for run in runs)


@main.command()
@click.option("--nodes", default=128, show_default=True)
@click.option("--rack", default=16, show_default=True, help="How many nodes are serviced.")
@click.option("--load", default=0.85, show_default=True)
@SEEDS
def maintenance(nodes: int, rack: int, load: float, seeds: int) -> None:
    """One rack is serviced for four hours after four days, and all estimates are true."""
    state, start = uniform_nodes(nodes, 8), 4 * DAY
    serviced = {node.key for node in state.objects[:rack]}
    windows = [Downtime(name, start, start + 4 * HOUR) for name in sorted(serviced)]
    figures: Figures = defaultdict(list)
    for seed in range(seeds):
        jobs = with_estimates(job_mix(RESEARCH, nodes, load, 5, seed), 1)
        for way, without in WAYS.items():
            outcome = replayed(SimulatedCluster(state, maintenance=windows), jobs, preset(without))
            used = sum(
                max(min(stay.end, start) - max(stay.start, start - DAY), 0) * stay.gpus
                for run in outcome.runs
                for stay in run.stays
                if stay.node in serviced
            )
            figures[way].append(
                {
                    "Jobs killed": sum(DRAIN in run.evictions for run in outcome.runs),
                    "Rack used the day before, %": 100 * used / (8 * rack * DAY),
                }
            )
    print_means(figures)


@main.command()
@TRACES
@click.option("--trace", "name", type=click.Choice(list(STUDIES)), default="philly")
@SEEDS
@click.option("--jobs", "count", type=int, help="Only the first so many. Else all.")
def checkpoints(traces: Path, name: str, seeds: int, count: int | None) -> None:
    """A production trace with no estimates, with and without checkpoints on termination."""
    study, saving = STUDIES[name](traces), CheckpointModel(on_termination=True)
    ways = {
        "default": (parse_config(presets()["default"]), CheckpointModel()),
        "gpu-cluster": (preset(), CheckpointModel()),
        "gpu-cluster, checkpoints": (preset(), saving),
    }
    figures: Figures = defaultdict(list)
    for seed in range(seeds):
        jobs = with_estimates(jittered(study.jobs[:count], seed), 0)
        for way, (config, model) in ways.items():
            site = SimulatedCluster(uniform_nodes(study.nodes, 8), study.weights, checkpoints=model)
            summary = replayed(site, jobs, config).summary(jobs[-1].submit, study.large)
            figures[way].append(
                {
                    "Utilisation, %": 100 * summary["utilisation"],
                    "Goodput, %": 100 * summary["goodput"],
                    "Mean wait, h": summary["waits"]["mean"] / HOUR,
                    "Largest: P99, h": summary["largeWaits"]["p99"] / HOUR,
                    "Evictions": sum(summary["evictions"].values()),
                    "Lost GPU-hours": summary["lostGpuHours"],
                }
            )
    print_means(figures)


if __name__ == "__main__":
    main()
