"""How long Jobs take from submission until all their pods are bound, against bare requests."""

import asyncio
import itertools
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from statistics import median

import click

from benchmarks.rig import configs, contenders, report, workloads
from benchmarks.rig.ceiling import CONCURRENT_BINDS
from benchmarks.rig.observer import Arrivals, wait_for
from volcano_py.api.base import Json
from volcano_py.api.job import JOB, Job
from volcano_py.api.pod import POD
from volcano_py.controllers.job.group import group_name
from volcano_py.controllers.job.pods import build_pod
from volcano_py.kube.client import Client
from volcano_py.sandbox import manifests
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.interrupts import interrupt_on_termination
from volcano_py.sandbox.operator_process import OperatorProcess


def job_manifests(count: int, size: int) -> list[Json]:
    template = {"spec": manifests.pod("", cpu=4, memory="16Gi", gpus=1)["spec"]}
    return [
        {
            "apiVersion": JOB.api_version,
            "kind": JOB.name,
            "metadata": {"name": f"job-{number:04}", "namespace": workloads.NAMESPACE},
            "spec": {"tasks": [{"name": "worker", "replicas": size, "template": template}]},
        }
        for number in range(count)
    ]


def pods_of(manifest: Json) -> list[Json]:
    """The very pods that the controller would create."""
    metadata = manifest["metadata"] | {"uid": str(uuid.uuid4())}
    job = Job.model_validate(manifest | {"metadata": metadata})
    (task,) = job.spec.tasks
    return [build_pod(job, task, index, group_name(job), ()) for index in range(task.replicas)]


async def create_and_bind(client: Client, pods: list[Json], nodes: list[Json]) -> None:
    async def post(requests: Iterable[tuple[str, Json]]) -> None:
        for path, body in requests:
            await client.request("POST", path, body)

    names = (pod["metadata"]["name"] for pod in pods)
    targets = itertools.cycle(node["metadata"]["name"] for node in nodes)
    creates = ((POD.path(workloads.NAMESPACE), pod) for pod in pods)
    binds = (
        (
            POD.path(workloads.NAMESPACE, name, "binding"),
            {"metadata": {"name": name}, "target": {"name": next(targets)}},
        )
        for name in names
    )
    for requests in (creates, binds):
        await asyncio.gather(*(post(requests) for _ in range(CONCURRENT_BINDS)))


def bare_seconds(jobs: list[Json], nodes: list[Json]) -> float:
    pods = [pod for job in jobs for pod in pods_of(job)]
    with Sandbox() as sandbox:
        api = sandbox.api
        api.create_all(nodes)
        with Arrivals(api, "pods", "spec.nodeName!=") as binds:
            started = time.monotonic()
            api.run(create_and_bind(api.client, pods, nodes))
            wait_for(binds.__len__, len(pods), "binds", sandbox.api_server)
        return binds.times[-1] - started


def operator_seconds(
    jobs: list[Json], nodes: list[Json], pods: int, config: Path | None
) -> tuple[float, float]:
    """Give the time that passed, and the CPU time that the operator used in it."""
    with Sandbox() as sandbox:
        api = sandbox.api
        api.create_all(nodes)
        operator = OperatorProcess(sandbox, *configs.flags(config)).start()
        with Arrivals(api, "pods", "spec.nodeName!=") as binds:
            started, cpu = time.monotonic(), contenders.cpu_seconds(operator)
            api.create_all(jobs)
            wait_for(binds.__len__, pods, "binds", operator)
        return binds.times[-1] - started, contenders.cpu_seconds(operator) - cpu


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--jobs", "count", type=click.IntRange(min=1), default=100)
@click.option("--size", type=click.IntRange(min=1), default=50, help="Pods in each Job.")
@click.option("--repeats", type=click.IntRange(min=1), default=3)
@configs.option
def main(count: int, size: int, repeats: int, scheduler_conf: Path | None) -> None:
    interrupt_on_termination()
    pods = count * size
    jobs, nodes = job_manifests(count, size), workloads.gpu_nodes(pods // 5 + 1)
    click.echo(f"{report.machine()}\n{count} Jobs of {size} pods on {len(nodes):,} nodes\n")
    rows, ratios = [], []
    # Each on a control plane of its own, in turns, so that a change in load falls on both alike.
    for run in range(1, repeats + 1):
        bare = bare_seconds(jobs, nodes)
        ours, cpu = operator_seconds(jobs, nodes, pods, scheduler_conf)
        ratios.append(ours / bare)
        rows.append([str(run), *(f"{s:.1f} s" for s in (bare, ours, cpu)), f"{ratios[-1]:.2f}x"])
    header = ["run", "bare creates and binds", "volcano-py", "its CPU", "ratio"]
    click.echo(f"{report.table(header, rows)}\n\nMedian {median(ratios):.2f}x.")


if __name__ == "__main__":
    main()
