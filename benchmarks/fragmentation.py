"""The experiment of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), on the real core.

Pods of Alibaba's 2023 trace arrive one by one until they have asked for 130% of the GPUs. None
leaves, and one that is refused is not tried again. Every GPU is a shared DRA device.
"""

import csv
import gc
import itertools
import random
import statistics
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from benchmarks.core import Core, node_name
from benchmarks.rig import report
from benchmarks.rig.workloads import OPENB_NODES
from volcano_py.api.base import Json
from volcano_py.api.devices import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.quantity import CPU
from volcano_py.cluster.arrays import Counts, Rows, Scores
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.queues.models import DEFAULT_MODEL_LABEL
from volcano_py.cluster.supplies.devices.gpus import IdleParts
from volcano_py.errors import UserError
from volcano_py.sandbox import devices
from volcano_py.scheduling.config import Config, parse_config
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.framework.policy import PluginChoice

PRESET = Path(__file__).parents[1] / "examples/gpu-cluster.conf"
POLICIES = ("bestfit", "fragmentation", "gpu-cluster")
WORKLOADS = ("default", "multigpu50", "gpuspec20")
FILTERS = "{actions: allocate, tiers: [plugins: [name: predicates]]}"
DEMAND = 1.3
FIRST_SEED = 42
WHOLE = 1000

LEGEND = """\
Means over the seeds, and their standard deviation. Percentages are of all GPUs; demand counts
refused pods too."""


class Size(NamedTuple):
    """Of a pod or of a node."""

    cpu_milli: int
    memory_mib: int
    gpus: int
    part: int = WHOLE
    """Of each GPU, in thousandths."""
    models: tuple[str, ...] = ()
    """A node's own, or those that a pod accepts. Empty for all."""

    @property
    def gpu_milli(self) -> int:
        return self.gpus * self.part

    @property
    def resources(self) -> Json:
        return {"cpu": f"{self.cpu_milli}m", "memory": f"{self.memory_mib}Mi"}


class Outcome(NamedTuple):
    allocated: float
    first_refusal: float
    large_placed: int
    large_arrived: int


class BestFit(Plugin[Arguments]):
    """The paper's baseline, with its constants. It is here only to check the method."""

    name = "bestfit"

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._idle = IdleParts(self.cluster.devices.reach)

    def score_room(self, shape: Shape, rows: Rows, before: Counts, after: Counts) -> Scores:
        cpu = after[self.cluster.nodes.resources[CPU]]
        gpu = np.rint(WHOLE * self._idle.after(shape.devices, rows).sum(axis=1))
        return np.trunc(100 * (1 - cpu / 256_000 - gpu / 16_000))


def config_of(policy: str) -> Config:
    if policy == "bestfit":
        tiers = (*parse_config(FILTERS).tiers, (PluginChoice(BestFit, Arguments(), {}),))
        return replace(parse_config("actions: allocate"), tiers=tiers)
    if policy == "fragmentation":
        return parse_config(
            "{actions: allocate, tiers: [plugins: [name: predicates, name: fragmentation]]}"
        )
    path = PRESET if policy == "gpu-cluster" else Path(policy)
    config = parse_config(path.read_bytes(), str(path))
    return replace(config, actions=("enqueue", "allocate"))  # Nothing is evicted or moved.


def models_in(row: dict[str, str]) -> tuple[str, ...]:
    return tuple(filter(None, (row.get("model") or row.get("gpu_spec") or "").split("|")))


def read_sizes(path: Path, *gpu_columns: str) -> list[Size]:
    columns = ("cpu_milli", "memory_mib", *gpu_columns)
    try:
        with path.open() as lines:
            return [
                Size(*(int(row[name]) for name in columns), models=models_in(row))
                for row in csv.DictReader(lines)
            ]
    except OSError as error:
        raise click.ClickException(f"cannot read {path}: {error.strerror}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise click.ClickException(f"{path} needs numbers in {', '.join(columns)}") from error


def arrivals(trace: list[Size], target: float, chance: random.Random) -> list[Size]:
    """The trace in random order, with random pods dropped or copied to meet the demand."""
    pods = chance.sample(trace, len(trace))
    demand = sum(pod.gpu_milli for pod in pods)
    if demand > target:
        while demand > target:
            demand -= pods.pop().gpu_milli
        return pods
    while demand + (copy := chance.choice(trace)).part <= target:
        pods.append(copy)
        demand += copy.gpu_milli
    return pods


def build(nodes: list[Size], policy: str) -> Core:
    core = Core(0)
    core.scheduler.configure(config_of(policy))
    core.put(DEVICE_CLASS, devices.DRIVER, spec=devices.device_class()["spec"])
    for number, node in enumerate(nodes):
        name = node_name(number)
        labels = {DEFAULT_MODEL_LABEL: node.models[0]} if node.models else {}
        core.put(
            NODE, name, {"labels": labels}, status={"allocatable": node.resources | {"pods": "110"}}
        )
        gpus = devices.gpu_slice(name, node.gpus, memory=str(WHOLE), shared=True)
        core.put(RESOURCE_SLICE, name, spec=gpus["spec"])
    return core


def place(core: Core, name: str, pod: Size) -> bool:
    """Say whether the pod was placed. If not, it is withdrawn."""
    if pod.gpus:
        share = devices.request(pod.gpus, capacity={"memory": str(pod.part)})
        core.put(RESOURCE_CLAIM, name, spec=devices.claim(name, share)["spec"])
    spec = devices.using(name) if pod.gpus else {}
    if pod.models:
        accepted = {"key": DEFAULT_MODEL_LABEL, "operator": "In", "values": list(pod.models)}
        required = {"nodeSelectorTerms": [{"matchExpressions": [accepted]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
        spec = spec | {"affinity": affinity}
    core.add_pod(name, pod.resources, **spec)
    if [plan for plan in core.scheduler.session(core.now) if plan and plan.binds]:
        return True
    for kind in (POD, RESOURCE_CLAIM):
        core.scheduler.cluster.apply(Change(kind, f"bench/{name}", None))
    return False


def run(nodes: list[Size], trace: list[Size], policy: str, seed: int) -> Outcome:
    gc.set_threshold(50_000)  # Nearly all that a run makes lives to its end.
    chance = random.Random(seed)
    capacity = sum(node.gpu_milli for node in nodes)
    pods = arrivals(trace, DEMAND * capacity, chance)
    # Ties go to the first node by name, which this makes a random order.
    core = build(chance.sample(nodes, len(nodes)), policy)
    fits = [place(core, f"pod-{number:06}", pod) for number, pod in enumerate(pods)]
    placed = [pod for pod, fit in zip(pods, fits, strict=True) if fit]
    until_refusal = pods[: [*fits, False].index(False) + 1]
    return Outcome(
        100 * sum(pod.gpu_milli for pod in placed) / capacity,
        100 * sum(pod.gpu_milli for pod in until_refusal) / capacity,
        sum(pod.gpus == 8 for pod in placed),
        sum(pod.gpus == 8 for pod in pods),
    )


def summary(outcomes: Iterable[Outcome]) -> list[str]:
    allocated, refusal, placed, arrived = zip(*outcomes, strict=True)
    mean, spread = statistics.fmean, statistics.pstdev
    return [
        f"{mean(allocated):.2f}% ± {spread(allocated):.2f}",
        f"{mean(refusal):.1f}% ± {spread(refusal):.1f}",
        f"{mean(placed):.1f} of {mean(arrived):.1f}",
    ]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--traces",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    help=f"A folder with {OPENB_NODES} and openb_pod_list_WORKLOAD.csv.",
)
@click.option("--workload", "workloads", multiple=True, default=WORKLOADS)
@click.option(
    "--policy",
    "policies",
    multiple=True,
    default=POLICIES,
    help="One of the defaults, or a scheduler config file.",
)
@click.option("--seeds", type=click.IntRange(min=1), default=10)
@click.option("--first-seed", type=int, default=FIRST_SEED)
@click.option("--jobs", type=click.IntRange(min=1), default=1, help="Runs at a time.")
def main(
    traces: Path,
    workloads: tuple[str, ...],
    policies: tuple[str, ...],
    seeds: int,
    first_seed: int,
    jobs: int,
) -> None:
    for policy in policies:
        try:
            config_of(policy)
        except (OSError, UserError) as error:
            raise click.BadParameter(str(error), param_hint="--policy") from error
    nodes = read_sizes(traces / OPENB_NODES, "gpu")
    pods = {
        name: read_sizes(traces / f"openb_pod_list_{name}.csv", "num_gpu", "gpu_milli")
        for name in workloads
    }
    if not all(any(size.gpu_milli for size in sizes) for sizes in (nodes, *pods.values())):
        raise click.ClickException(f"a file in {traces} lists no GPU")
    rows = []
    with ProcessPoolExecutor(jobs) as pool:
        for workload, policy in itertools.product(workloads, policies):
            one = partial(run, nodes, pods[workload], policy)
            outcomes = pool.map(one, range(first_seed, first_seed + seeds))
            rows.append([workload, policy, *summary(outcomes)])
            click.echo("  ".join(rows[-1]), err=True)
    header = ["workload", "policy", "allocated", "demand at first refusal", "8-GPU pods placed"]
    click.echo(f"{LEGEND}\n\n{report.table(header, rows)}")


if __name__ == "__main__":
    main()
