"""Compares ways of scheduling on the Philly and Helios traces. See docs/results/trace-results.md.

Each run's result is saved as it ends, so the study can be stopped and taken up again. Empty the
folder of results after a change to the scheduler.
"""

import gc
import json
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import click
import yaml

from benchmarks.rig.baselines import PodByPod, partitioned, played
from benchmarks.rig.report import table
from volcano_py.scheduling.config import parse_config
from volcano_py.simulation.presets import presets
from volcano_py.simulation.replay import Replay
from volcano_py.simulation.results import Outcome
from volcano_py.simulation.simulated_cluster import SimulatedCluster, read_weights, uniform_nodes
from volcano_py.simulation.trace import ESTIMATES, TraceJob, in_order, read_trace, with_estimates

JITTER_SECONDS = 60
HALVES = ("first", "second")
WAYS = (
    "default",
    *(f"gpu-cluster-{mode}" for mode in ESTIMATES),
    "gpu-cluster-learned",
    "partitions",
    "pods-in-order",
    "pods-interleaved",
)


class Study(NamedTuple):
    jobs: Sequence[TraceJob]
    nodes: int
    weights: Mapping[str, int]
    large: int


def philly(folder: Path) -> Study:
    trace, weights = read_trace(folder / "philly_jobs.csv"), read_weights(folder / "philly_vc.csv")
    start, end = (datetime(2017, m, 1, tzinfo=UTC).timestamp() - trace.origin for m in (10, 12))
    jobs = [job for job in trace.jobs if start <= job.submit < end and job.tenant in weights]
    return Study(jobs, 66, weights, 16)


def helios(folder: Path) -> Study:
    jobs = read_trace(folder / "helios_venus_jobs.csv").jobs
    return Study(jobs, 20, {"vcvGl": 20, "vcvlY": 2}, 120)


STUDIES = {"helios": helios, "philly": philly}


def halved(study: Study, half: str | None) -> Study:
    """Settings are chosen on the first half, and judged on the second."""
    middle = len(study.jobs) // 2
    parts = {None: study.jobs, "first": study.jobs[:middle], "second": study.jobs[middle:]}
    return study._replace(jobs=parts[half])


def jittered(jobs: Sequence[TraceJob], seed: int) -> Sequence[TraceJob]:
    shift = random.Random(seed).randint
    moved = [
        job._replace(submit=job.submit + shift(-JITTER_SECONDS, JITTER_SECONDS)) for job in jobs
    ]
    return in_order(moved).jobs


def outcome(study: Study, way: str) -> Outcome:
    site, jobs = SimulatedCluster(uniform_nodes(study.nodes, 8), study.weights), study.jobs
    if way == "partitions":
        return partitioned(jobs, study.nodes, study.weights)
    if way.startswith("pods-"):
        return played(PodByPod(site, jobs, interleaved=way == "pods-interleaved"))
    if way == "gpu-cluster-learned":
        config = yaml.safe_load(presets()["gpu-cluster"])
        config["tiers"][0]["plugins"].append({"name": "learned-run-times"})
        return played(Replay(site, with_estimates(jobs, 0), parse_config(yaml.safe_dump(config))))
    if way != "default":
        way, _, mode = way.rpartition("-")
        jobs = with_estimates(jobs, ESTIMATES[mode])
    return played(Replay(site, jobs, parse_config(presets()[way])))


def measure(study: Study, way: str, seed: int) -> dict:
    study = study._replace(jobs=jittered(study.jobs, seed))
    gc.freeze()
    gc.set_threshold(50_000)  # A replay makes almost no cycles.
    began = time.process_time()
    summary = outcome(study, way).summary(study.jobs[-1].submit, study.large)
    return summary | {"cpuSeconds": time.process_time() - began}


def figures(result: dict) -> dict[str, float]:
    return {
        "Utilisation, %": 100 * result["utilisation"],
        "Mean wait, h": result["waits"]["mean"] / 3600,
        "P99 wait, h": result["waits"]["p99"] / 3600,
        "Largest: mean, h": result["largeWaits"]["mean"] / 3600,
        "Largest: P99, h": result["largeWaits"]["p99"] / 3600,
        "Evictions": sum(result["evictions"].values()),
        "Lost GPU-hours": result["lostGpuHours"],
        "Never ran": result["waits"]["neverRan"],
        "CPU, s": result["cpuSeconds"],
    }


def tables(results: Mapping[str, Mapping[int, dict]]) -> Iterator[str]:
    """Means over the seeds, then the preset against the default config seed by seed."""
    found = {
        way: {seed: figures(result) for seed, result in runs.items()}
        for way, runs in results.items()
        if runs
    }
    rows, names = [], []
    for way, runs in found.items():
        names = list(next(iter(runs.values())))
        means = [mean(run[name] for run in runs.values()) for name in names]
        rows.append([way, str(len(runs)), *(f"{m:,.{1 if m < 1000 else 0}f}" for m in means)])
    yield table(["", "Seeds", *names], rows)

    def spread(values: list[float], form: str) -> str:
        return f"{mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"

    rows, default = [], found.get("default", {})
    for way, runs in found.items():
        pairs = [(run, default[seed]) for seed, run in runs.items() if seed in default]
        if way.startswith("gpu-cluster") and pairs:
            ratios = ([a[n] / b[n] for a, b in pairs] for n in ("Largest: P99, h", "Mean wait, h"))
            points = [a["Utilisation, %"] - b["Utilisation, %"] for a, b in pairs]
            rows.append([way, *(spread(each, ".2f") for each in ratios), spread(points, "+.1f")])
    yield table(["Against default", "Largest: P99, x", "Mean wait, x", "Utilisation, points"], rows)


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("results", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--trace", "names", type=click.Choice(list(STUDIES)), multiple=True, default=[*STUDIES]
)
@click.option("--way", "ways", type=click.Choice(WAYS), multiple=True, default=WAYS)
@click.option("--half", type=click.Choice(HALVES), help="Replay only that half of the jobs.")
@click.option("--seeds", default=5, show_default=True, help="With 0, only print what is saved.")
def main(
    traces: Path,
    results: Path,
    names: Sequence[str],
    ways: Sequence[str],
    half: str | None,
    seeds: int,
) -> None:
    results /= half or ""
    results.mkdir(parents=True, exist_ok=True)
    for name in names:
        study = None
        for seed, way in ((seed, way) for seed in range(seeds) for way in ways):
            if not (file := results / f"{name}.{way}.{seed}.json").exists():
                click.echo(f"running {file.stem}", err=True)
                study = study or halved(STUDIES[name](traces), half)
                file.write_text(json.dumps(measure(study, way, seed)))
        saved = {
            way: {
                int(file.suffixes[-2][1:]): json.loads(file.read_text())
                for file in results.glob(f"{name}.{way}.*.json")
            }
            for way in WAYS
        }
        click.echo("\n\n".join([f"## {name.title()}", *tables(saved), ""]))


if __name__ == "__main__":
    main()
