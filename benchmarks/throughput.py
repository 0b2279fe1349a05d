"""How fast each scheduler works off a backlog of pods, through a real API server."""

import time
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

import click

from benchmarks.rig import contenders, report, workloads
from benchmarks.rig.contenders import CEILING, KUBE_SCHEDULER, Contender
from benchmarks.rig.field import chosen_from
from benchmarks.rig.observer import Arrivals, wait_for
from benchmarks.rig.workloads import Workload
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.errors import UserError
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.interrupts import interrupt_on_termination
from volcano_py.sandbox.process import Process

WORKLOADS = ("single", "gangs", "openb")

LEGEND = """\
Medians of the runs that counted. binds/s spans the first bind to the last. Times run from the
start of the process, and "written" is when the last Event and status had arrived too. CPU and
memory are the scheduler's own, start-up included. "stolen" is the share of the cores that a
virtual machine's host took away until the last bind."""


@dataclass(frozen=True)
class Result:
    binds_per_second: float
    first_bind: float
    last_bind: float
    written: float
    cpu_per_pod: float
    peak_mebibytes: float
    stolen: float


def measure(workload: Workload, contender: Contender) -> Result:
    """One run, on a control plane of its own, with no controller manager and no kubelets."""
    pods, groups = len(workload.pods), len(workload.groups)
    with Sandbox() as sandbox:
        api = sandbox.api
        workload.create(api, contender.scheduler_name)
        with (
            Arrivals(api, "pods", "spec.nodeName!=") as binds,
            Arrivals(api, "events", "reason=Scheduled,involvedObject.kind=Pod") as events,
        ):
            started, stolen = time.monotonic(), report.stolen_seconds()
            process = contender.process(sandbox).start(wait=False)
            wait_for(binds.__len__, pods, "binds", process)
            stolen = (report.stolen_seconds() - stolen) / (time.monotonic() - started)
            if contender.writes_events:
                wait_for(events.__len__, pods, "Events of pods", process)
            written = max(binds.times + events.times)
            if contender.writes_groups and groups:
                written = max(written, _wait_for_groups(api, groups, process))
        return Result(
            binds_per_second=(pods - 1) / (binds.times[-1] - binds.times[0]),
            first_bind=binds.times[0] - started,
            last_bind=binds.times[-1] - started,
            written=written - started,
            cpu_per_pod=contenders.cpu_seconds(process) / pods,
            peak_mebibytes=contenders.peak_mebibytes(process),
            stolen=stolen,
        )


def _wait_for_groups(api: Api, groups: int, process: Process) -> float:
    """Give the time of the first look that found them complete. Looking earlier would cost."""
    looked = 0.0

    def complete() -> int:
        nonlocal looked
        looked = time.monotonic()
        events = api.items("events", fieldSelector="reason=Scheduled,involvedObject.kind=PodGroup")
        told = {event["involvedObject"]["uid"] for event in events}
        return sum(
            group["metadata"]["uid"] in told and group.get("status", {}).get("phase") == "Running"
            for group in api.items(POD_GROUP)
        )

    wait_for(complete, groups, "PodGroup statuses with their Events", process, pause=0.2)
    return looked


def summary(runs: dict[str, list[Result]], repeats: int) -> str:
    medians = {
        name: Result(*map(median, zip(*map(astuple, results), strict=True)))
        for name, results in runs.items()
        if results
    }

    def ratio(result: Result, peer: Contender, style: str) -> str:
        other = medians.get(peer.name)
        return style.format(result.binds_per_second / other.binds_per_second) if other else "-"

    header = ["", "runs", "binds/s", "range", "vs kube-scheduler", "of ceiling"]
    header += ["first bind", "last bind", "written", "CPU a pod", "peak memory", "stolen"]
    rows = []
    for name, results in runs.items():
        figures = ["-"] * (len(header) - 2)
        if result := medians.get(name):
            rates = [run.binds_per_second for run in results]
            figures = [
                f"{result.binds_per_second:,.0f}",
                f"{min(rates):,.0f}-{max(rates):,.0f}",
                ratio(result, KUBE_SCHEDULER, "{:.2f}x"),
                ratio(result, CEILING, "{:.0%}"),
                *(f"{s:.1f} s" for s in (result.first_bind, result.last_bind, result.written)),
                f"{1000 * result.cpu_per_pod:.2f} ms",
                f"{result.peak_mebibytes:.0f} MiB",
                f"{result.stolen:.0%}",
            ]
        rows.append([name, f"{len(results)}/{repeats}", *figures])
    return report.table(header, rows)


def compare(workload: Workload, field: list[Contender], repeats: int) -> dict[str, list[Result]]:
    """Take turns, so that a change in the machine's load falls on all alike."""
    runs: dict[str, list[Result]] = {contender.name: [] for contender in field}
    for repeat in range(1, repeats + 1):
        for contender in field:
            try:
                result = measure(workload, contender)
            except UserError as error:
                outcome = f"does not count: {error}"
            else:
                runs[contender.name].append(result)
                outcome = f"{result.binds_per_second:,.0f} binds/s, {result.stolen:.0%} stolen"
            click.echo(f"{workload.name}, {contender.name}, run {repeat}: {outcome}", err=True)
    return runs


def _workloads(names: tuple[str, ...], pods: int, gang_size: int, traces: Path) -> list[Workload]:
    makers = {
        "single": workloads.singles,
        "gangs": lambda pods: workloads.gangs(pods, gang_size),
        "openb": lambda pods: workloads.openb(pods, traces),
    }
    made = []
    for name in names:
        try:
            made.append(makers[name](pods))
        except FileNotFoundError as error:
            click.echo(f"Skipping {name}: there is no {error.filename}; see --traces.", err=True)
    return made


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--pods", type=click.IntRange(min=40), default=5000, help="Five to a node.")
@click.option("--repeats", type=click.IntRange(min=1), default=3)
@click.option("--workload", "names", type=click.Choice(WORKLOADS), multiple=True, default=WORKLOADS)
@click.option("--gang-size", type=click.IntRange(min=1), default=workloads.GANG_SIZE)
@click.option(
    "--traces",
    type=click.Path(file_okay=False, path_type=Path),
    default="traces",
    help=f"Holds {workloads.OPENB_NODES} and {workloads.OPENB_PODS}.",
)
@chosen_from(KUBE_SCHEDULER, CEILING)
def main(
    pods: int,
    repeats: int,
    names: tuple[str, ...],
    gang_size: int,
    traces: Path,
    field: list[Contender],
) -> None:
    if gang_size > pods:
        raise click.UsageError(f"{pods} pods do not make a gang of {gang_size}")
    interrupt_on_termination()
    click.echo(f"{report.machine()}\n{LEGEND}")
    counted = []
    for workload in _workloads(names, pods, gang_size, traces):
        runs = compare(workload, field, repeats)
        click.echo(f"\n{workload}\n\n{summary(runs, repeats)}\n")
        counted += [len(results) == repeats for results in runs.values()]
    if not (counted and all(counted)):
        raise click.ClickException("some runs did not count" if counted else "nothing was run")


if __name__ == "__main__":
    main()
