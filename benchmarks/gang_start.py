"""The time from the creation of a gang's last pod to the gang's last bind."""

import random
import time
from statistics import median

import click

from benchmarks.rig import report, workloads
from benchmarks.rig.contenders import Contender
from benchmarks.rig.field import chosen_from
from benchmarks.rig.observer import Arrivals, wait_for
from benchmarks.rig.workloads import ONE_GPU, Workload
from volcano_py.errors import UserError
from volcano_py.sandbox import manifests
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.interrupts import interrupt_on_termination


def measure(contender: Contender, nodes: int, size: int, gangs: int) -> list[float]:
    """Submit gangs one by one to a running scheduler. The first only shows that it is ready."""
    delays, pauses = [], random.Random(size)
    with Sandbox() as sandbox, Arrivals(sandbox.api, "pods", "spec.nodeName!=") as binds:
        api, each = sandbox.api, ONE_GPU | {"scheduler": contender.scheduler_name}
        Workload("empty", workloads.gpu_nodes(nodes), []).create(api, contender.scheduler_name)
        process = contender.process(sandbox).start(wait=False)
        for number in range(gangs + 1):
            group, *pods, last = manifests.gang(f"gang-{number}", size, **each)
            api.create(group)
            api.create_all(pods)
            # Lets the last gang's writes end, and meets a periodic scheduler at any phase.
            time.sleep(1 + pauses.random())
            sent = time.monotonic()
            api.create(last)
            wait_for(binds.__len__, (number + 1) * size, "binds", process)
            delays.append(binds.times[-1] - sent)
    return delays[1:]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", type=click.IntRange(min=1), default=1000, help="Of 8 GPUs each.")
@click.option("--size", "sizes", type=click.IntRange(min=1), multiple=True, default=[8, 500])
@click.option("--gangs", type=click.IntRange(min=1), default=9, help="Of each size.")
@chosen_from()
def main(nodes: int, sizes: tuple[int, ...], gangs: int, field: list[Contender]) -> None:
    if (gangs + 1) * max(sizes) > 8 * nodes:
        raise click.UsageError(f"{gangs + 1} gangs of {max(sizes)} do not fit on {nodes} nodes")
    interrupt_on_termination()
    click.echo(f"{report.machine()}\n{gangs} gangs of each size, on {nodes:,} nodes.\n")
    rows = []
    for size in sizes:
        for contender in field:
            try:
                delays = measure(contender, nodes, size, gangs)
            except UserError as error:
                raise click.ClickException(f"{contender.name}: {error}") from error
            figures = (f"{1000 * pick(delays):,.0f} ms" for pick in (median, min, max))
            rows.append([contender.name, str(size), *figures])
    click.echo(report.table(["", "pods in a gang", "median", "best", "worst"], rows))


if __name__ == "__main__":
    main()
