"""The agent scheduler beside kube-scheduler: create-to-bound under steady load, and a backlog."""

import asyncio
import math
import re
import time
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles

import click

from benchmarks import throughput
from benchmarks.rig import configs, report, workloads
from benchmarks.rig.contenders import KUBE_SCHEDULER, Contender
from benchmarks.rig.observer import Arrivals, wait_for
from benchmarks.rig.workloads import GANG_SIZE, NAMESPACE, Workload
from volcano_py.api.keys import AGENT_SCHEDULER_NAMES
from volcano_py.api.nodeshard import NODE_SHARD
from volcano_py.api.pod import POD
from volcano_py.controllers.sharding.settings import CONFIG_KEY, DEFAULT_CONFIG
from volcano_py.errors import UserError
from volcano_py.sandbox import manifests
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.interrupts import interrupt_on_termination
from volcano_py.sandbox.operator_process import OperatorProcess
from volcano_py.sandbox.process import Process

AGENT = Contender(
    "volcano-py agent",
    AGENT_SCHEDULER_NAMES[0],
    lambda sandbox: OperatorProcess(sandbox, "--roles=agent"),
)
HARD = "--scheduler-sharding-mode=hard"
WARM_UP_PODS = 50
PODS_PER_KEPT_NODE = 80

LEGEND = """\
Medians of fresh control planes. Latency runs from just before a pod's create request until a watch
shows it bound. For latency the agent runs in hard mode, beside a batch scheduler and the sharding
controller; for the backlog it runs alone."""


def steady(
    api: Api, name: str, scheduler: str, pods: int, rate: int, subject: Process
) -> list[float]:
    """Create pods on a fixed beat, however late the earlier ones are. Gives P50 and P99, in ms."""
    small = {"namespace": NAMESPACE, "cpu": "100m", "memory": "128Mi", "scheduler": scheduler}
    names = [f"{name}-{number:06}" for number in range(WARM_UP_PODS + pods)]
    bodies = [manifests.pod(each, labels={"phase": name}, **small) for each in names]
    sent: list[float] = []

    async def create() -> None:
        began = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            for number, body in enumerate(bodies):
                await asyncio.sleep(began + number / rate - time.monotonic())
                sent.append(time.monotonic())
                tasks.create_task(api.client.create(POD, body))

    with Arrivals(api, "pods", "spec.nodeName!=", f"phase={name}", rf"{name}-\d{{6}}") as binds:
        api.run(create())
        wait_for(binds.by_name.__len__, len(names), "binds", subject)
    delays = [1000 * (binds.by_name[each] - at) for each, at in zip(names, sent, strict=True)]
    percentiles = quantiles(delays[WARM_UP_PODS:], n=100, method="inclusive")
    return [percentiles[49], percentiles[98]]


def kube_scheduler_latency(nodes: int, pods: int, rate: int) -> list[float]:
    with Sandbox() as sandbox:
        api, name = sandbox.api, KUBE_SCHEDULER.scheduler_name
        Workload("empty", workloads.gpu_nodes(nodes), []).create(api, name)
        process = sandbox.kube_scheduler.start()
        steady(api, "ready", name, 2, rate, process)
        return steady(api, "quiet", name, pods, rate, process)


def agent_latency(
    nodes: int, pods: int, rate: int, waiting: int, batch_config: Path | None
) -> list[float]:
    """First in a quiet cluster, then with training on every GPU it can get, and more waiting."""
    kept = math.ceil((2 * pods + 3 * WARM_UP_PODS) / PODS_PER_KEPT_NODE)
    config = {CONFIG_KEY: DEFAULT_CONFIG.replace("minNodes: 1", f"minNodes: {kept}")}
    with Sandbox() as sandbox:
        api, name = sandbox.api, AGENT.scheduler_name
        Workload("empty", workloads.gpu_nodes(nodes), []).create(api, name)
        metadata = {"namespace": NAMESPACE, "name": "sharding"}
        api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": config})
        agent, batch, _ = (
            OperatorProcess(sandbox, *flags).start(wait=False)
            for flags in (
                ("--roles=agent", HARD),
                ("--roles=batch", HARD, *configs.flags(batch_config)),
                ("--roles=sharding", f"--sharding-configmap={NAMESPACE}/sharding"),
            )
        )
        wait_for(lambda: _shards_at_work(api), 2, "shards", agent, pause=0.5)
        steady(api, "ready", name, 2, rate, agent)
        quiet = steady(api, "quiet", name, pods, rate, agent)
        _fill(api, batch, (nodes - kept) // GANG_SIZE, math.ceil(waiting / GANG_SIZE))
        return quiet + steady(api, "beside", name, pods, rate, agent)


def _shards_at_work(api: Api) -> int:
    statuses = [shard.get("status", {}) for shard in api.items(NODE_SHARD)]
    return sum(bool(s.get("nodesInUse")) and not s["nodesToAdd"] for s in statuses)


def _fill(api: Api, batch: OperatorProcess, running: int, waiting: int) -> None:
    """Submit gangs of whole nodes, and wait until the batch scheduler has said all it has to."""
    for kind, gangs, watched, fields in (
        ("running", running, "pods", "spec.nodeName!=,spec.schedulerName=volcano-py"),
        ("waiting", waiting, "events", "reason=FailedScheduling"),
    ):
        with Arrivals(api, watched, fields) as arrivals:
            made = (
                manifests.gang(f"{kind}-{number}", GANG_SIZE, namespace=NAMESPACE, gpus=8)
                for number in range(gangs)
            )
            api.create_all(manifest for gang in made for manifest in gang)
            wait_for(arrivals.__len__, gangs * GANG_SIZE, f"signs of {kind} pods", batch)

    def idle_lanes() -> int:
        return len(re.findall(r"volcano_write_backlog\S+ 0\.0", batch.get("/metrics")[1]))

    wait_for(idle_lanes, 3, "ends of write lanes", batch, pause=0.5)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", type=click.IntRange(min=20), default=1000)
@click.option("--pods", type=click.IntRange(min=2), default=1000, help="In each steady phase.")
@click.option("--rate", type=click.IntRange(min=1), default=100, help="Pods a second.")
@click.option("--repeats", type=click.IntRange(min=1), default=3)
@configs.option
def main(nodes: int, pods: int, rate: int, repeats: int, scheduler_conf: Path | None) -> None:
    if pods > 20 * nodes:
        raise click.UsageError("--pods may be at most 20 times --nodes")
    interrupt_on_termination()
    click.echo(f"{report.machine()}\n{LEGEND}")
    backlog, runs = workloads.singles(5 * nodes), defaultdict(list)
    for repeat in range(1, repeats + 1):
        for contender in AGENT, KUBE_SCHEDULER:
            try:
                if contender is AGENT:
                    latencies = agent_latency(nodes, pods, rate, 5 * nodes, scheduler_conf)
                else:
                    latencies = kube_scheduler_latency(nodes, pods, rate)
                figures = [throughput.measure(backlog, contender).binds_per_second, *latencies]
            except UserError as error:
                raise click.ClickException(f"{contender.name}: {error}") from error
            runs[contender].append(figures)
            click.echo(f"{contender.name}, run {repeat}: {list(map(round, figures))}", err=True)
    ours, theirs = (list(map(median, zip(*runs[c], strict=True))) for c in (AGENT, KUBE_SCHEDULER))
    beside = f"with {5 * nodes:,} batch pods waiting"
    rows = [
        [f"P50 at {rate} pods/s", *_compared(ours[1], theirs[1], "ms")],
        [f"P99 at {rate} pods/s", *_compared(ours[2], theirs[2], "ms")],
        [f"P50 {beside}", f"{ours[3]:,.1f} ms", "-", f"{ours[3] / ours[1]:.2f}x its quiet P50"],
        [f"P99 {beside}", f"{ours[4]:,.1f} ms", "-", f"{ours[4] / ours[2]:.2f}x its quiet P99"],
        [f"From a backlog of {5 * nodes:,}", *_compared(ours[0], theirs[0], "binds/s")],
    ]
    click.echo(
        "\n" + report.table([f"{nodes:,} nodes", AGENT.name, KUBE_SCHEDULER.name, "ratio"], rows)
    )


def _compared(ours: float, theirs: float, unit: str) -> list[str]:
    return [f"{ours:,.1f} {unit}", f"{theirs:,.1f} {unit}", f"{ours / theirs:.2f}x"]


if __name__ == "__main__":
    main()
