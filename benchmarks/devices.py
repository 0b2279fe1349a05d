"""How fast each scheduler allocates a device to each pod of a backlog, and binds it."""

from dataclasses import dataclass

import click

from benchmarks import throughput
from benchmarks.rig import report, workloads
from benchmarks.rig.contenders import KUBE_SCHEDULER, Contender
from benchmarks.rig.field import chosen_from
from volcano_py.sandbox import devices, manifests
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.interrupts import interrupt_on_termination

_PODS_PER_NODE = 4
_DEVICES_PER_NODE = 8
_LARGE = f'device.capacity["{devices.DRIVER}"].memory.compareTo(quantity("64Gi")) >= 0'


@dataclass(frozen=True)
class Claiming(workloads.Workload):
    """Each pod has a claim of its own name, which exists before the scheduler starts."""

    def create(self, api: Api, scheduler_name: str) -> None:
        api.create(devices.device_class())
        api.create_all(
            devices.gpu_slice(node["metadata"]["name"], _DEVICES_PER_NODE) for node in self.nodes
        )
        claim = devices.claim("", devices.request(1, _LARGE))
        api.create_all(claim | {"metadata": pod["metadata"]} for pod in self.pods)
        super().create(api, scheduler_name)


def claiming(pods: int) -> Claiming:
    nodes = [manifests.node(f"node-{number:05}") for number in range(pods // _PODS_PER_NODE)]
    each = {"namespace": workloads.NAMESPACE, "cpu": 4, "memory": "16Gi"}
    names = [f"pod-{number:05}" for number in range(pods)]
    return Claiming("claims", nodes, [manifests.pod(n, **each, **devices.using(n)) for n in names])


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--pods", type=click.IntRange(min=40), default=2000, help="Four to a node.")
@click.option("--repeats", type=click.IntRange(min=1), default=3)
@chosen_from(KUBE_SCHEDULER)
def main(pods: int, repeats: int, field: list[Contender]) -> None:
    interrupt_on_termination()
    click.echo(f"{report.machine()}\n{throughput.LEGEND}")
    workload = claiming(pods)
    runs = throughput.compare(workload, field, repeats)
    click.echo(f"\n{workload}\n\n{throughput.summary(runs, repeats)}\n")
    if any(len(results) < repeats for results in runs.values()):
        raise click.ClickException("some runs did not count")


if __name__ == "__main__":
    main()
