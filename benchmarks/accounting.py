"""What accounting loses, stores and costs, on a real API server. See docs/results/accounting.md."""

import asyncio
import json
import random
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta

import click

from benchmarks import throughput
from benchmarks.rig import workloads
from benchmarks.rig.contenders import VOLCANO_PY
from volcano_py.accounting.ledger import Page
from volcano_py.accounting.records import entry_of, month_of
from volcano_py.accounting.usage import Account, Hours, Usage, grand_total
from volcano_py.api.base import Json
from volcano_py.api.budget import day_of, start_of
from volcano_py.api.pod import POD
from volcano_py.api.usage_record import LEDGER, MONTH_LABEL, ROLE_LABEL, STATEMENT, USAGE_RECORD
from volcano_py.kube.client import Client
from volcano_py.kube.usage import fetch_usage
from volcano_py.sandbox import manifests
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.interrupts import interrupt_on_termination
from volcano_py.sandbox.kubelet.script import RUN_SECONDS
from volcano_py.sandbox.operator_process import OperatorProcess

_SETTLE_SECONDS = 30
_MODELS = ("NVIDIA-H100-80GB-HBM3", "")


@click.group(help=__doc__)
def main() -> None:
    interrupt_on_termination()


class Witness:
    """Times each pod from a watch of its own, and deletes it as soon as it has ended."""

    def __init__(self) -> None:
        self.seconds: list[float] = []
        """By when the events arrived, so these include any lag of the watch."""
        self.stated_seconds = 0.0
        """By the times that the API server and the kubelet wrote in the pods."""
        self._bound: dict[str, float] = {}

    async def follow(self, client: Client) -> None:
        version, ended = "0", set[str]()
        async with asyncio.TaskGroup() as deletions:
            while True:
                params = {"watch": "true", "resourceVersion": version, "timeoutSeconds": "600"}
                async for lines in client.stream(POD.path("default"), params, 660):
                    for pod in (json.loads(line)["object"] for line in lines):
                        name, version = pod["metadata"]["name"], pod["metadata"]["resourceVersion"]
                        if pod["spec"].get("nodeName"):
                            self._bound.setdefault(name, time.time())
                        if pod["status"]["phase"] == "Succeeded" and name not in ended:
                            ended.add(name)
                            self.seconds.append(time.time() - self._bound[name])
                            self.stated_seconds += _stated_seconds(pod["status"])
                            deletions.create_task(client.delete(POD.path("default", name)))


def _stated_seconds(status: Json) -> float:
    (bound,) = (each for each in status["conditions"] if each["type"] == "PodScheduled")
    ended = status["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
    length = datetime.fromisoformat(ended) - datetime.fromisoformat(bound["lastTransitionTime"])
    return length.total_seconds()


@main.command(help="Kill the leader again and again, and compare the ledger with a witness.")
@click.option("--jobs", default=10_000, show_default=True)
@click.option("--kills", default=50, show_default=True)
def failover(jobs: int, kills: int) -> None:
    chance, witness, began = random.Random(0), Witness(), day_of(time.time())
    flags = ("--leader-elect", "--leader-elect-lease-duration=10s")
    with Sandbox() as sandbox:
        sandbox.start_cluster()
        api = sandbox.api
        api.create_all(manifests.node(f"n{n}", gpus=8) for n in range(jobs // kills // 8 + 1))
        leader = OperatorProcess(sandbox, *flags).start()

        async def watch() -> asyncio.Task[None]:
            return asyncio.create_task(witness.follow(api.client))

        following = api.run(watch())
        for batch in range(kills):
            standby = OperatorProcess(sandbox, *flags).start()
            numbers = range(batch * jobs // kills, (batch + 1) * jobs // kills)
            lengths = {f"job-{n}": {RUN_SECONDS: f"{chance.uniform(5, 30):.2f}"} for n in numbers}
            pods = (manifests.pod(name, gpus=1, annotations=run) for name, run in lengths.items())
            api.create_all(_in_default_namespace(pod) for pod in pods)
            time.sleep(chance.uniform(5, 20))
            leader.kill()
            leader = standby
        while len(witness.seconds) < jobs and not following.done():
            leader.check()
            time.sleep(1)
        time.sleep(_SETTLE_SECONDS)
        reading = api.run(fetch_usage(api.client, began, day_of(time.time())))
        following.get_loop().call_soon_threadsafe(following.cancel)
    billed = grand_total(reading.usage).accelerator
    click.echo(f"{len(witness.seconds):,} jobs, {kills} kills: billed {billed:.4f} hours")
    by_clock = {"the pods' times": witness.stated_seconds, "its own clock": sum(witness.seconds)}
    for clock, seconds in by_clock.items():
        hours = seconds / 3600
        click.echo(f"the witness saw {hours:.4f} by {clock}: {billed / hours - 1:+.2%}")


def _in_default_namespace(manifest: Json) -> Json:
    return manifest | {"metadata": manifest["metadata"] | {"namespace": "default"}}


def _records(namespaces: int, days: int) -> Iterator[Json]:
    """Every namespace uses GPUs and CPU-only pods on every day, in one of 50 queues."""
    chance, statements = random.Random(0), dict[tuple[str, str], list[Json]]()
    accounts = [
        Account(f"namespace-{n:03}", f"queue-{n % 50:02}", model, (f"department-{n % 5}",))
        for n in range(namespaces)
        for model in _MODELS
    ]

    def record(name: str, role: str, month: str, spec: Json) -> Json:
        typed = {"apiVersion": USAGE_RECORD.api_version, "kind": USAGE_RECORD.name}
        labels = {ROLE_LABEL: role, MONTH_LABEL: month}
        metadata = {"namespace": "default", "name": name, "labels": labels}
        return typed | {"metadata": metadata, "spec": spec}

    for day in (date(2026, 1, 1) + timedelta(number) for number in range(days)):
        hours = {
            each: Hours(*(chance.uniform(0, 500) * bool(each.model) for _ in range(3)), cpu=1 / 3)
            for each in accounts
        }
        page = Page("", "default", day, start_of(day + timedelta(1)), hours)
        yield record(f"ledger-{day}", LEDGER, month_of(day), page.spec())
        for account, used in hours.items():
            entries = statements.setdefault((account.namespace, month_of(day)), [])
            entries.append(entry_of(Usage(day, account, used)))
    for (namespace, month), entries in statements.items():
        yield record(f"{namespace}-{month}", STATEMENT, month, {"version": 1, "entries": entries})


@main.command(help="Store so many days of usage, and time `usage` for the first month.")
@click.option("--namespaces", default=500, show_default=True)
@click.option("--days", default=365, show_default=True)
def year(namespaces: int, days: int) -> None:
    with Sandbox() as sandbox:
        stored = (sandbox.api.create(each) for each in _records(namespaces, days))
        sizes = [len(json.dumps(each, separators=(",", ":"))) for each in stored]
        click.echo(
            f"{len(sizes):,} records, {sum(sizes) / 1e6:.1f} MB, the largest {max(sizes):,} B"
        )
        command = [sys.executable, "-m", "volcano_py", "usage", "-A", "--until=2026-01"]
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        subprocess.run(
            [*command, f"--kubeconfig={sandbox.kubeconfig}"], check=True, stdout=subprocess.PIPE
        )
        after, seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - began
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    click.echo(f"usage -A for one month: {seconds:.1f} s, and {cpu:.1f} s of its own CPU")


@main.command(help="Work off a backlog of single pods, with accounting and without.")
@click.option("--pods", default=10_000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
def binds(pods: int, repeats: int) -> None:
    workload, runs = workloads.singles(pods), dict[str, list[throughput.Result]]()
    for flag in ("--accounting", "--no-accounting") * repeats:
        contender = replace(VOLCANO_PY, process=lambda box, flag=flag: OperatorProcess(box, flag))
        runs.setdefault(flag, []).append(throughput.measure(workload, contender))
    click.echo(throughput.summary(runs, repeats))


if __name__ == "__main__":
    main()
