import gc
import math
import os
from collections.abc import Sequence
from pathlib import Path

import click
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from volcano_py.api.base import Json
from volcano_py.api.duration import parse_duration
from volcano_py.api.node import NODE
from volcano_py.cli.kubectl import output_option
from volcano_py.cli.parameters import FILE
from volcano_py.cli.printing import print_data, print_table, printable
from volcano_py.errors import UserError
from volcano_py.scheduling.config import Config, parse_config
from volcano_py.simulation import report, sample
from volcano_py.simulation.checkpoints import CheckpointModel
from volcano_py.simulation.downtimes import read_faults, read_maintenance
from volcano_py.simulation.presets import config_text
from volcano_py.simulation.replay import Replay
from volcano_py.simulation.results import Outcome
from volcano_py.simulation.simulated_cluster import (
    MAX_NODES,
    SimulatedCluster,
    read_nodes,
    read_weights,
    uniform_nodes,
)
from volcano_py.simulation.snapshot import Snapshot, load
from volcano_py.simulation.trace import ESTIMATES, TraceJob, read_trace, with_estimates

_LOAD = 0.85
_RECORDED = "snapshot"


@click.command("simulate")
@click.argument("trace_file", metavar="[TRACE]", type=FILE, required=False)
@click.option(
    "--scheduler-conf",
    "config_names",
    multiple=True,
    metavar="PRESET|FILE",
    help="Repeatable. Else default, or the snapshot's own, beside gpu-cluster.",
)
@click.option(
    "--day-first/--month-first",
    default=None,
    help="Settles dates such as 01/02/2025. Else a later date of the trace must.",
)
@click.option("--nodes", type=click.IntRange(1, MAX_NODES), help="Else enough for 85% load.")
@click.option("--gpus-per-node", type=click.IntRange(1, 1024), help="Else 8.")
@click.option("--node-list", type=FILE, help="Take the nodes from a CSV in openb's layout.")
@click.option("--snapshot", type=FILE, help="Start from this cluster, with its queues and pods.")
@click.option("--tenants", type=FILE, help="A CSV of tenant and weight. Else all weigh the same.")
@click.option(
    "--estimates",
    type=click.Choice(list(ESTIMATES)),
    help="Run-time estimates from the durations. Else the trace's own.",
)
@click.option("--faults", type=FILE, help="A CSV of node, start and end, or InfiniteHBD's JSON.")
@click.option("--maintenance", type=FILE, help="A CSV of node, start and end: announced windows.")
@click.option(
    "--checkpoint-interval",
    type=parse_duration,
    default="0",
    metavar="LENGTH",
    help="Jobs save this often, as in 1h. Else never.",
)
@click.option("--checkpoint-on-termination", is_flag=True, help="Jobs save when they are evicted.")
@click.option(
    "--restart-cost",
    type=parse_duration,
    default="2m",
    show_default=True,
    metavar="LENGTH",
    help="The work that it costs to resume from a checkpoint.",
)
@click.option(
    "--large",
    type=click.IntRange(min=1),
    default=16,
    show_default=True,
    metavar="GPUS",
    help="Also show the waits of jobs this large.",
)
@click.option("--report", "report_file", type=FILE, help="Write an HTML report with plots.")
@output_option
def command(
    trace_file: Path | None,
    config_names: tuple[str, ...],
    day_first: bool | None,
    nodes: int | None,
    gpus_per_node: int | None,
    node_list: Path | None,
    snapshot: Path | None,
    tenants: Path | None,
    estimates: str | None,
    faults: Path | None,
    maintenance: Path | None,
    checkpoint_interval: float,
    checkpoint_on_termination: bool,
    restart_cost: float,
    large: int,
    report_file: Path | None,
    output: str | None,
) -> None:
    """Replay a job trace on a virtual clock, and compare scheduler configs.

    TRACE is a CSV with the columns submit_time, duration and gpus (of each pod), and optionally
    pods, tenant, priority, estimate, model, user and name. The scheduler's log, the output of
    Slurm's sacct, and the Philly, Helios and openb traces are read as they are.
    Without one, a small built-in workload runs.
    """
    if sum(map(bool, (nodes or gpus_per_node, node_list, snapshot))) > 1:
        raise click.UsageError("give only one of --nodes, --node-list and --snapshot")
    if report_file:
        inputs = trace_file, node_list, snapshot, tenants, faults, maintenance
        _check_target(report_file, *inputs, *config_names)
    trace = read_trace(trace_file, day_first=day_first) if trace_file else sample.sample_trace()
    jobs = with_estimates(trace.jobs, ESTIMATES[estimates]) if estimates else trace.jobs
    if snapshot:
        state = load(snapshot)
    elif node_list:
        state = read_nodes(node_list)
    else:
        gpus = gpus_per_node or 8
        usual = _enough_nodes(jobs, gpus) if trace_file or gpus_per_node else sample.NODES
        state = uniform_nodes(nodes or usual, gpus)
    node_names = sorted(change.key for change in state.objects if change.kind is NODE)
    site = SimulatedCluster(
        state,
        read_weights(tenants) if tenants else {},
        read_faults(faults, node_names, trace.origin) if faults else (),
        read_maintenance(maintenance, node_names, trace.origin) if maintenance else (),
        CheckpointModel(checkpoint_interval, checkpoint_on_termination, restart_cost),
    )
    names = config_names or (_RECORDED if state.config_text else "default", "gpu-cluster")
    outcomes = _replay(site, jobs, {name: _config(name, state) for name in names})

    name = trace_file.name if trace_file else "the built-in workload"
    data = report.comparison(name, outcomes, large, [*trace.notes, *site.notes(jobs)])
    try:
        _print(data, output)
    finally:  # A pipe that closes early must not cost the report.
        if report_file:
            _save(data, report_file)


def _print(data: Json, output: str | None) -> None:
    if output:
        print_data(data, output)
        return
    click.echo(f"{report.headline(data)}\n")
    header, *rows = report.table(data)
    print_table([printable(cell) for cell in header], rows)
    for remark in report.remarks(data):
        click.echo(printable(remark))


def _save(data: Json, file: Path) -> None:
    try:
        file.write_text(report.html(data), "utf-8", "replace")
    except OSError as error:
        raise UserError(f"{file}: cannot write it: {error.strerror}") from error


def _check_target(target: Path, *inputs: Path | str | None) -> None:
    """Before the replay, which may take minutes."""
    if str(target) == "-":
        raise UserError("--report needs a file; -o json prints the same figures")
    if not os.path.isdir(target.parent):  # noqa: PTH112 - Path.is_dir can raise.
        raise UserError(f"{target}: cannot write it: there is no folder {target.parent}")
    if any(Path(each).resolve() == target.resolve() for each in inputs if each):
        raise UserError(f"{target}: is also an input; give the report another name")


def _enough_nodes(jobs: Sequence[TraceJob], gpus: int) -> int:
    seconds = max(jobs[-1].submit, *(job.duration for job in jobs))
    busy = sum(job.size * job.duration for job in jobs) / seconds / gpus
    widest = max(job.pods / (gpus // max(job.gpus, 1) or 1) for job in jobs)
    return min(math.ceil(max(busy / _LOAD, widest)), MAX_NODES)


def _config(name: str, state: Snapshot) -> Config:
    if name != _RECORDED:
        return parse_config(config_text(name), name)
    if state.config_text is None:
        raise UserError(f"--scheduler-conf {name} needs a --snapshot that has recorded a config")
    return state.config


def _replay(
    site: SimulatedCluster, jobs: Sequence[TraceJob], configs: dict[str, Config]
) -> dict[str, Outcome]:
    console, outcomes = Console(stderr=True, emoji=False), {}
    gc.freeze()  # The trace stays, and need not be scanned again and again.
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bars = {name: progress.add_task(escape(printable(name)), start=False) for name in configs}
        for name, config in configs.items():
            replay = Replay(site, jobs, config)
            progress.start_task(bars[name])
            for step, finished in enumerate(replay.play()):
                if step % 100 == 0:
                    progress.update(bars[name], completed=finished, total=len(jobs))
            progress.update(bars[name], completed=len(jobs))
            outcomes[name] = replay.outcome()
    return outcomes
