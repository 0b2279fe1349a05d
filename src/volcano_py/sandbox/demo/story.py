"""Submits the jobs, plays their workers, and judges what each scheduler does with them."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing

from rich.console import Console

from volcano_py.api.pod import POD, PodObject
from volcano_py.errors import UserError
from volcano_py.sandbox import manifests
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.demo.scene import (
    GPUS_PER_NODE,
    GPUS_PER_WORKER,
    JOBS,
    NODES,
    WORKERS,
    Scene,
)
from volcano_py.sandbox.demo.view import showing
from volcano_py.sandbox.kubelet.script import RUN_SECONDS
from volcano_py.sandbox.operator_process import OperatorProcess

_TRAINING_SECONDS = 3
_DEADLOCK_SECONDS = 4
_PATIENCE_SECONDS = 60


def run_demo(console: Console) -> None:
    """Raises UserError unless it sees the deadlock, and then the jobs in turn."""
    console.print(
        f"Two training jobs arrive together. Each has {WORKERS} workers of {GPUS_PER_WORKER} GPUs, "
        f"and can train only once all of them run. The cluster has {len(NODES) * GPUS_PER_NODE} "
        "GPUs: enough for one job at a time.\n\n"
        "Starting a real Kubernetes control plane with simulated nodes...\n"
    )
    with Sandbox() as sandbox:
        operator = OperatorProcess(sandbox).start(wait=False)
        sandbox.api.create_all(manifests.node(name, gpus=GPUS_PER_NODE) for name in NODES)
        sandbox.kubelets.start(wait=False)
        sandbox.kube_scheduler.start()
        sandbox.kubelets.wait_until_ready()

        with closing(_play(sandbox, console, "kube-scheduler", manifests.KUBE_SCHEDULER)) as scenes:
            expect_deadlock(scenes)
        console.print(
            "[bold red]Deadlock.[/] Each job holds GPUs that the other needs, and neither can "
            "train.\n"
        )

        sandbox.api.request("DELETE", POD.path("kube-scheduler"), {"gracePeriodSeconds": 0})
        operator.wait_until_ready()
        with closing(_play(sandbox, console, "volcano-py", manifests.VOLCANO_PY)) as scenes:
            seconds = expect_turns(scenes)
        console.print(
            f"[bold green]Both jobs finished[/] in {seconds:.0f} s, one after the other: "
            "volcano-py starts all of a job's workers or none.\n\n"
            "For a cluster of your own to try, run: volcano-py sandbox"
        )


def expect_deadlock(scenes: Iterator[tuple[Scene, float]]) -> None:
    since = math.inf
    for scene, seconds in scenes:
        since = min(since, seconds) if scene.deadlocked else math.inf
        if seconds - since >= _DEADLOCK_SECONDS:
            return
        if scene.finished:
            break
    raise UserError("the demo failed: the jobs did not deadlock under kube-scheduler")


def expect_turns(scenes: Iterator[tuple[Scene, float]]) -> float:
    """Give the time that both jobs took."""
    for scene, seconds in scenes:
        if scene.shared:
            raise UserError("the demo failed: volcano-py gave GPUs to both jobs at once")
        if scene.finished:
            return seconds
    raise UserError("the demo failed: the jobs did not finish under volcano-py")


def _play(
    sandbox: Sandbox, console: Console, name: str, scheduler: str
) -> Generator[tuple[Scene, float]]:
    """Run the jobs in the namespace `name`. Both schedulers get exactly this treatment."""
    api = sandbox.api
    sandbox.add_namespace(name)
    gangs = [
        manifests.gang(job, WORKERS, namespace=name, gpus=GPUS_PER_WORKER, scheduler=scheduler)
        for job in JOBS
    ]
    # In turns, as when two controllers create their pods at the same time.
    for manifest in (manifest for pair in zip(*gangs, strict=True) for manifest in pair):
        api.create(manifest)
    submitted = time.monotonic()
    waiting = set(JOBS)
    with showing(console, f"Under {name}") as show:
        while (seconds := time.monotonic() - submitted) < _PATIENCE_SECONDS:
            scene = Scene.of([PodObject.model_validate(pod) for pod in api.items(POD, name)])
            show(scene, seconds)
            yield scene, seconds
            for job in scene.jobs:
                if job.running == WORKERS and job.name in waiting:
                    waiting.remove(job.name)
                    _train(api, name, job.name)
            time.sleep(0.1)


def _train(api: Api, namespace: str, job: str) -> None:
    """The workers have all met, so now they have an end."""
    patch = {"metadata": {"annotations": {RUN_SECONDS: str(_TRAINING_SECONDS)}}}
    paths = [POD.path(namespace, f"{job}-{number}") for number in range(WORKERS)]
    api.each(lambda path: api.client.patch(path, patch), paths)
