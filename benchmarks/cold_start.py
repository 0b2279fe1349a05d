"""Start-up time and memory in a large, busy cluster, through a real API server."""

import itertools
import time
from statistics import median

import click

from benchmarks.rig import contenders, report
from benchmarks.rig.contenders import KUBE_SCHEDULER, Contender
from benchmarks.rig.field import chosen_from
from benchmarks.rig.observer import Arrivals, wait_for
from benchmarks.rig.workloads import NAMESPACE, gpu_nodes
from volcano_py.api.base import Json
from volcano_py.api.pod import POD
from volcano_py.errors import UserError
from volcano_py.kube.client import STRATEGIC_PATCH
from volcano_py.sandbox import manifests
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.interrupts import interrupt_on_termination
from volcano_py.sandbox.kubelet.lifecycle import KubeletPod, Lifecycle
from volcano_py.sandbox.kubelet.script import INSTANT

PODS_PER_NODE = 10
POD_SHAPES = 100
LATE_PODS = 21


def fill(api: Api, node_count: int) -> None:
    """Give each node ten running pods, which take all its GPUs."""
    nodes = gpu_nodes(node_count)
    api.create_all(nodes)

    async def run(place: tuple[int, Json]) -> None:
        slot, node = place[0], place[1]["metadata"]["name"]
        size = {"cpu": 4, "memory": "16Gi", "gpus": int(slot < 8)}
        manifest = manifests.pod(f"{node}-{slot}", namespace=NAMESPACE, nodeName=node, **size)
        pod = KubeletPod.model_validate(await api.client.create(POD, manifest))
        status, _ = Lifecycle(pod, time.time(), INSTANT).advance(pod, time.time())
        path = POD.path_of(pod.metadata.key, "status")
        await api.client.request("PATCH", path, {"status": status}, content_type=STRATEGIC_PATCH)

    api.each(run, itertools.product(range(PODS_PER_NODE), nodes))


def measure(sandbox: Sandbox, contender: Contender, unplaceable: int) -> list[str]:
    api, namespace = sandbox.api, contender.name
    sandbox.add_namespace(namespace)
    ours = {"namespace": namespace, "scheduler": contender.scheduler_name}
    created = api.create_all(
        manifests.pod(f"unplaceable-{n:05}", gpus=1, cpu=f"{1000 + n % POD_SHAPES}m", **ours)
        for n in range(unplaceable)
    )
    created.append(api.create(manifests.pod("waiting", cpu=1, **ours)))
    refusal = f"reason=FailedScheduling,metadata.namespace={namespace}"
    with (
        Arrivals(api, "pods", f"spec.nodeName!=,metadata.namespace={namespace}") as binds,
        Arrivals(api, "events", refusal) as refusals,
    ):
        started = time.monotonic()
        process = contender.process(sandbox).start()
        ready = time.monotonic()
        wait_for(refusals.__len__, unplaceable, "Events of refused pods", process)
        wait_for(binds.__len__, 1, "binds", process)
        cpu = contenders.cpu_seconds(process)
        delays = []
        for number in range(LATE_PODS):
            sent = time.monotonic()
            created.append(api.create(manifests.pod(f"late-{number}", cpu=1, **ours)))
            wait_for(binds.__len__, number + 2, "binds", process)
            delays.append(binds.times[-1] - sent)
    peak = contenders.peak_mebibytes(process)
    process.kill()
    paths = [POD.path(namespace, pod["metadata"]["name"]) for pod in created]
    api.each(lambda path: api.client.delete(path, gracePeriodSeconds=0), paths)
    moments = (ready, binds.times[0], refusals.times[unplaceable - 1])
    return [
        contender.name,
        *(f"{moment - started:.1f} s" for moment in moments),
        f"{cpu:.1f} s",
        f"{1000 * median(delays):.0f} ms",
        f"{peak:.0f} MiB",
    ]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--nodes",
    type=click.IntRange(min=2),
    default=5000,
    help="There are ten running pods and one unplaceable pod to a node.",
)
@chosen_from(KUBE_SCHEDULER)
def main(nodes: int, field: list[Contender]) -> None:
    interrupt_on_termination()
    click.echo(
        f"{report.machine()}\n{nodes:,} nodes with {nodes * PODS_PER_NODE:,} running pods, "
        f"{nodes:,} unplaceable pods and one that fits. Times run from the start of the process.\n"
        f'"one more pod" is from its creation to its bind, the median of {LATE_PODS}.\n'
    )
    try:
        with Sandbox() as sandbox:
            fill(sandbox.api, nodes)
            rows = []
            for contender in field:
                click.echo(f"Measuring {contender.name}", err=True)
                rows.append(measure(sandbox, contender, nodes))
    except UserError as error:
        raise click.ClickException(str(error)) from error
    header = ["", "ready", "first bind", "all refusals told", "CPU until then", "one more pod"]
    click.echo(report.table([*header, "peak memory"], rows))


if __name__ == "__main__":
    main()
