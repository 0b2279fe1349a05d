"""New pods that fit, on a cluster whose nodes keep changing and whose backlog is varied."""

import gc
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.rig import configs, contenders, report
from benchmarks.rig.contenders import KUBE_SCHEDULER, Contender
from benchmarks.rig.field import chosen_from
from benchmarks.rig.observer import Arrivals, wait_for
from benchmarks.rig.untidy_cluster import NAMESPACE, UntidyCluster
from volcano_py.api.base import Json, rfc3339
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.cluster.cache import Cluster
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.interrupts import interrupt_on_termination
from volcano_py.scheduling.config import parse_config
from volcano_py.scheduling.scheduler import Scheduler

PODS_A_SECOND = 50
_KINDS: dict[str, Kind[Any]] = {kind.name: kind for kind in (NODE, POD, POD_GROUP, QUEUE)}


class Core:
    """The scheduler with no API server. Its work is measured by `meter`."""

    def __init__(self, world: UntidyCluster, config: str, *, backlog: bool) -> None:
        self.meter: Callable[[], float] = time.process_time
        self.scheduler = Scheduler(Cluster(), parse_config(config))
        self.now, self.longest_step = 1_800_000_000.0, 0.0
        self._unbound: dict[str, Json] = {}
        for manifest in world.objects():
            if backlog or not manifest["metadata"]["name"].startswith("gang-"):
                self.put(manifest)
        for _ in range(4):  # Until the quota that was set aside for waiting gangs has lapsed.
            self.work()
            self.now += 61

    def put(self, manifest: Json, *, present: bool = True) -> None:
        kind, metadata = _KINDS[manifest["kind"]], manifest["metadata"]
        metadata |= {"uid": metadata["name"], "namespace": NAMESPACE if kind.namespaced else ""}
        metadata.setdefault("creationTimestamp", rfc3339(self.now))
        seen = kind.model.model_validate(manifest)
        if kind is POD and not seen.spec.node_name:
            self._unbound[seen.metadata.key] = manifest
        self.scheduler.cluster.apply(Change(kind, seen.metadata.key, seen if present else None))

    def session(self) -> float:
        began = last = self.meter()
        binds = []
        for plan in self.scheduler.session(self.now):
            binds += plan.binds if plan else ()
            self.longest_step = max(self.longest_step, self.meter() - last)
            last = self.meter()
        self.longest_step = max(self.longest_step, self.meter() - last)
        spent = self.meter() - began
        for bind in binds:
            manifest = self._unbound.pop(bind.pod)
            manifest["spec"]["nodeName"] = bind.node
            self.put(manifest)
        self.scheduler.cluster.gangs.unreported.clear()
        return spent

    def work(self) -> float:
        spent = self.session()
        while self.scheduler.unfinished:
            spent += self.session()
        return spent


def changes(world: UntidyCluster, core: Core) -> dict[str, Callable[[], object]]:
    def a_pod_ends() -> None:
        core.put(pod := world.fitting_pod())
        core.work()
        core.put(pod, present=False)

    def a_node_comes_or_goes() -> None:
        node, comes = world.spare_node()
        core.put(node, present=comes)

    def a_new_queue() -> None:
        core.put({"kind": "Queue", "metadata": {"name": f"new-{core.now:.0f}"}})

    return {
        "a pod that fits": lambda: core.put(world.fitting_pod()),
        "a pod ends": a_pod_ends,
        "ten nodes change": lambda: list(map(core.put, world.changed_nodes())),
        "a node comes or goes": a_node_comes_or_goes,
        "a new Queue": a_new_queue,
    }


def measure_core(nodes: int, config: str, *, backlog: bool) -> dict[str, tuple[float, float]]:
    """By change, the mean milliseconds of the sessions that follow it, and their longest step."""
    world = UntidyCluster(nodes)
    core, figures = Core(world, config, backlog=backlog), {}
    gc.freeze()
    gc.set_threshold(20_000)  # Both as in the operator.
    for name, change in changes(world, core).items():
        times, core.longest_step = [], 0
        for _ in range(20):
            core.now += 1
            change()
            times.append(core.work())
        figures[name] = 1000 * float(np.mean(times)), 1000 * core.longest_step
    return figures


def measure_live(nodes: int, seconds: int, contender: Contender) -> list[str]:
    world = UntidyCluster(nodes, contender.scheduler_name)
    with Sandbox() as sandbox:
        api, created = sandbox.api, {}
        api.create_all(world.objects())
        with Arrivals(api, "pods", "spec.nodeName!=", "app=fits", r"fits-\d{6}") as binds:
            process = contender.process(sandbox).start(wait=False)
            _wait_until_quiet(process)
            cpu, began = contenders.cpu_seconds(process), time.monotonic()
            for number in range(seconds * PODS_A_SECOND):
                time.sleep(max(began + number / PODS_A_SECOND - time.monotonic(), 0))
                pod = world.fitting_pod()
                created[pod["metadata"]["name"]] = time.monotonic()
                api.create_all([pod])
                _stir(world, api, number % PODS_A_SECOND)
            wait_for(binds.__len__, len(created), "binds", process)
            busy = (contenders.cpu_seconds(process) - cpu) / (time.monotonic() - began)
    waits = [1000 * (binds.by_name[name] - since) for name, since in created.items()]
    return [
        contender.name,
        *(f"{np.percentile(waits, p):,.0f} ms" for p in (50, 99)),
        f"{busy:.0%}",
    ]


def _stir(world: UntidyCluster, api: Any, tick: int) -> None:
    """Spread each second's changes of nodes over it."""
    if tick % 5 == 0:
        node = world.changed_nodes()[0]
        patch = {"metadata": {"labels": node["metadata"]["labels"]}, "status": node["status"]}
        api.run(api.client.patch(NODE.path_of(node["metadata"]["name"], "status"), patch))
    elif tick == 1:
        node, comes = world.spare_node()
        name = NODE.path_of(node["metadata"]["name"])
        api.run(api.client.create(NODE, node) if comes else api.client.delete(name))


def _wait_until_quiet(process: Any, patience: float = 180) -> None:
    """Until it has been through the backlog once, and has said why each pod waits."""
    spent, deadline = partial(contenders.cpu_seconds, process), time.monotonic() + patience
    before = -1.0
    while (now := spent()) - before > 0.3 and time.monotonic() < deadline:
        before = now
        time.sleep(3)


@click.group(help=__doc__, context_settings={"show_default": True})
def main() -> None:
    click.echo(report.machine())


@main.command()
@click.option("--nodes", type=click.IntRange(min=10), default=5000)
@configs.option
def core(nodes: int, scheduler_conf: Path | None) -> None:
    """What each kind of change costs the core, with the backlog and without."""
    config = configs.text(scheduler_conf)
    full, empty = (measure_core(nodes, config, backlog=backlog) for backlog in (True, False))
    rows = [
        [
            name,
            f"{ms:.1f} ms",
            f"{empty[name][0]:.1f} ms",
            f"{ms / empty[name][0]:.1f}x",
            f"{step:.0f} ms",
        ]
        for name, (ms, step) in full.items()
    ]
    click.echo(report.table(["", "with the backlog", "without", "ratio", "longest step"], rows))


@main.command()
@click.option("--nodes", type=click.IntRange(min=10), default=250)
@click.option("--seconds", type=click.IntRange(min=1), default=20)
@chosen_from(KUBE_SCHEDULER)
def live(nodes: int, seconds: int, field: list[Contender]) -> None:
    """From creation to binding, through the API server."""
    interrupt_on_termination()
    rows = [measure_live(nodes, seconds, contender) for contender in field]
    click.echo(report.table(["", "median", "P99", "of a core"], rows))


if __name__ == "__main__":
    main()
