"""Whether memory and metric series stay flat as work comes and goes, and what idling costs."""

import itertools
import re
import time
from collections import Counter
from pathlib import Path

import click
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.rig import configs, contenders, report
from benchmarks.rig.observer import wait_for
from benchmarks.rig.workloads import gpu_nodes
from volcano_py.api.base import Json
from volcano_py.api.job import JOB
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.errors import UserError
from volcano_py.sandbox import manifests
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.interrupts import interrupt_on_termination
from volcano_py.sandbox.operator_process import OperatorProcess

NODES = 20
PODS_PER_ROUND = 28
SAMPLES = 6
_WRITES = {"POST", "PUT", "PATCH", "DELETE", "APPLY"}


def one_round(api: Api, operator: OperatorProcess, number: int) -> None:
    """Every name and pod shape is new, so whatever is kept by name or shape would pile up."""
    name = f"round-{number}"
    each = {"namespace": "default", "gpus": 1, "cpu": f"{100 + number}m", "command": "sleep 1"}
    each["labels"] = {"round": name}
    in_queue = {"annotations": {"scheduling.volcano.sh/queue-name": name}}
    template = manifests.pod(name, **each)
    task = {"name": "worker", "replicas": 8, "template": {"spec": template["spec"]}}
    task["template"]["metadata"] = {"labels": each["labels"]}
    job = {"apiVersion": JOB.api_version, "kind": JOB.name, "metadata": template["metadata"]}
    work: list[Json] = [
        job | {"spec": {"queue": name, "tasks": [task]}},
        *manifests.gang(f"{name}-gang", 12, queue=name, **each),
        *(manifests.pod(f"{name}-lone-{n}", **each, **in_queue) for n in range(8)),
        *manifests.gang(f"{name}-too-large", 2, queue=name, **each | {"gpus": 9}),
    ]
    api.run(api.client.create(QUEUE, {"metadata": {"name": name}, "spec": {}}))
    api.create_all(work)
    ended = {"labelSelector": f"round={name}", "fieldSelector": "status.phase=Succeeded"}
    wait_for(lambda: len(api.items(POD, **ended)), PODS_PER_ROUND, "ended pods", operator, 0.5)
    api.request("DELETE", JOB.path("default", name))
    for kind in (POD, POD_GROUP):
        api.request("DELETE", kind.path("default"))
    api.request("DELETE", QUEUE.path("", name))


def footprint(operator: OperatorProcess) -> list[str]:
    families = text_string_to_metric_families(operator.get("/metrics")[1])
    series = sum(len(family.samples) for family in families)
    return [f"{contenders.resident_mebibytes(operator):.1f} MiB", str(series)]


def writes(api: Api) -> Counter[str]:
    """By resource, as the API server counts them."""
    counts: Counter[str] = Counter()
    text = api.run(api.client.request("GET", "/metrics")).decode()
    for line in re.findall(r"^apiserver_request_total\{.*", text, re.MULTILINE):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', line))
        if labels["verb"] in _WRITES:
            counts[labels["resource"]] += int(float(line.rpartition(" ")[2]))
    return counts


def idle(sandbox: Sandbox, operator: OperatorProcess, seconds: int) -> str:
    """With running and waiting work, and no other client that could write."""
    each = {"namespace": "default", "gpus": 8}
    sandbox.api.create_all(manifests.gang("running", NODES // 2, **each))
    time.sleep(5)
    sandbox.api.create_all(manifests.gang("waiting", NODES, **each))
    time.sleep(10)
    sandbox.controller_manager.kill()
    sandbox.kubelets.kill()
    before, cpu = writes(sandbox.api), contenders.cpu_seconds(operator)
    time.sleep(seconds)
    share = (contenders.cpu_seconds(operator) - cpu) / seconds
    written = ", ".join(f"{n} to {kind}" for kind, n in (writes(sandbox.api) - before).items())
    return f"Idle for {seconds} s: {share:.2%} of a core. Writes: {written or 'none'}."


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--minutes", type=click.FloatRange(min=0), default=30)
@click.option("--idle-seconds", type=click.IntRange(min=1), default=120)
@configs.option
def main(minutes: float, idle_seconds: int, scheduler_conf: Path | None) -> None:
    interrupt_on_termination()
    click.echo(f"{report.machine()}\nA round is a queue, a Job, two gangs and 8 single pods.\n")
    flags = ["--leader-elect", *configs.flags(scheduler_conf)]
    rows, rounds = [], itertools.count(1)
    try:
        with Sandbox() as sandbox:
            sandbox.api.create_all(gpu_nodes(NODES))
            sandbox.start_cluster()
            operator, began = OperatorProcess(sandbox, *flags).start(), time.monotonic()
            for sample in range(1, SAMPLES + 1):
                one_round(sandbox.api, operator, number := next(rounds))
                while time.monotonic() - began < 60 * minutes * sample / SAMPLES:
                    one_round(sandbox.api, operator, number := next(rounds))
                time.sleep(min(10, 60 * minutes))  # The series of the last round go on a timer.
                elapsed = f"{(time.monotonic() - began) / 60:.0f}"
                rows.append([elapsed, f"{number * PODS_PER_ROUND:,}", *footprint(operator)])
                click.echo(" ".join(rows[-1]), err=True)
            click.echo(report.table(["minute", "pods run", "memory", "metric series"], rows))
            click.echo(f"\n{idle(sandbox, operator, idle_seconds)}")
    except UserError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
