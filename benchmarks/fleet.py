"""Replays faults, a rack's maintenance, and jobs that checkpoint. See docs/results/fleet.md."""

import gc
import math
import random
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import mean

import click
import yaml

from benchmarks.rig.baselines import played
from benchmarks.rig.report import table
from benchmarks.traces import STUDIES, jittered
from volcano_py.scheduling.config import Config, parse_config
from volcano_py.simulation.checkpoints import CheckpointModel
from volcano_py.simulation.downtimes import Downtime, read_faults
from volcano_py.simulation.node_events import DRAIN, FAULT
from volcano_py.simulation.presets import presets
from volcano_py.simulation.replay import Replay
from volcano_py.simulation.results import Outcome
from volcano_py.simulation.simulated_cluster import SimulatedCluster, uniform_nodes
from volcano_py.simulation.trace import TraceJob, with_estimates

HOUR, DAY = 3600, 86400
FLEET = ("node-health", "probation", "maintenance", "spares")
LARGE_NODES = 16
# Each kind of job: its nodes, its share of the GPU time, and its mean hours.
TRAINING = ((1, 0.1, 48), (2, 0.1, 48), (4, 0.1, 48), (8, 0.15, 48), (16, 0.25, 72), (32, 0.3, 72))
RESEARCH = ((1, 0.5, 2), (2, 0.2, 4), (4, 0.15, 8), (8, 0.15, 24))

TRACES = click.argument("traces", type=click.Path(exists=True, file_okay=False, path_type=Path))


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


def print_means(figures: dict[str, list[dict[str, float]]]) -> None:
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
@click.option("--seeds", default=5, show_default=True)
def faults(traces: Path, first_day: int, days: int, seeds: int) -> None:
    """InfiniteHBD's faults under a job mix on 400 nodes at 85% load, with hourly checkpoints."""
    state, shift = uniform_nodes(400, 8), first_day * DAY
    names = [node.key for node in state.objects]
    recorded = read_faults(traces / "infinitehbd_fault_trace.json", names, 0)
    figures: dict[str, list[dict[str, float]]] = {"off": [], "on": []}
    for seed in range(seeds):
        # Packing favours the first names, so each seed puts the faulty nodes elsewhere.
        moved = dict(zip(names, random.Random(seed).sample(names, len(names)), strict=True))
        downtimes = [
            Downtime(moved[node], max(start - shift, 0), end - shift)
            for node, start, end in recorded
            if end > shift and start < shift + days * DAY
        ]
        site = SimulatedCluster(state, faults=downtimes, checkpoints=CheckpointModel(HOUR))
        jobs = job_mix(TRAINING, len(names), 0.85, days, seed)
        for way, runs in figures.items():
            outcome = replayed(site, jobs, preset(FLEET if way == "off" else ()))
            summary = outcome.summary(days * DAY, 8 * LARGE_NODES)
            hits = [(run.job.pods, run.evictions.count(FAULT)) for run in outcome.runs]
            runs.append(
                {
                    "Faults of large gangs": sum(n for size, n in hits if size >= LARGE_NODES),
                    "Faults of others": sum(n for size, n in hits if size < LARGE_NODES),
                    "Utilisation, %": 100 * summary["utilisation"],
                    "Goodput, %": 100 * summary["goodput"],
                    "Lost GPU-hours": summary["lostGpuHours"],
                }
            )
            click.echo(f"seed {seed}, {way}: {runs[-1]}", err=True)
    print_means(figures)


@main.command()
@click.option("--nodes", default=128, show_default=True)
@click.option("--rack", default=16, show_default=True, help="How many nodes are serviced.")
@click.option("--load", default=0.85, show_default=True)
@click.option("--seeds", default=5, show_default=True)
def maintenance(nodes: int, rack: int, load: float, seeds: int) -> None:
    """One rack is serviced for four hours after four days, and all estimates are true."""
    state, start = uniform_nodes(nodes, 8), 4 * DAY
    serviced = {node.key for node in state.objects[:rack]}
    windows = [Downtime(name, start, start + 4 * HOUR) for name in sorted(serviced)]
    figures: dict[str, list[dict[str, float]]] = {"off": [], "on": []}
    for seed in range(seeds):
        jobs = with_estimates(job_mix(RESEARCH, nodes, load, 5, seed), 1)
        for way, runs in figures.items():
            config = preset(FLEET if way == "off" else ())
            outcome = replayed(SimulatedCluster(state, maintenance=windows), jobs, config)
            used = sum(
                max(min(stay.end, start) - max(stay.start, start - DAY), 0) * stay.gpus
                for run in outcome.runs
                for stay in run.stays
                if stay.node in serviced
            )
            runs.append(
                {
                    "Jobs killed": sum(DRAIN in run.evictions for run in outcome.runs),
                    "Rack used the day before, %": 100 * used / (8 * rack * DAY),
                }
            )
    print_means(figures)


@main.command()
@TRACES
@click.option("--trace", "name", type=click.Choice(list(STUDIES)), default="philly")
@click.option("--seeds", default=5, show_default=True)
@click.option("--jobs", "count", type=int, help="Only the first so many. Else all.")
def checkpoints(traces: Path, name: str, seeds: int, count: int | None) -> None:
    """A production trace with no estimates, with and without checkpoints on termination."""
    study, saving = STUDIES[name](traces), CheckpointModel(on_termination=True)
    ways = {
        "default": (parse_config(presets()["default"]), CheckpointModel()),
        "gpu-cluster": (preset(), CheckpointModel()),
        "gpu-cluster, checkpoints": (preset(), saving),
    }
    figures: dict[str, list[dict[str, float]]] = {way: [] for way in ways}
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
