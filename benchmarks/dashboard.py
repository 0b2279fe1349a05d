"""The dashboard on a large cluster, from a real API server to a real browser."""

import asyncio
import contextlib
import itertools
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from http import HTTPStatus
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp
import click

from benchmarks.rig import contenders, report
from benchmarks.rig.preloading import preload
from tests.e2e.harness.browser import Browser, firefox
from volcano_py.api.base import Json, rfc3339
from volcano_py.api.keys import GROUP_NAME, RUNNING_ESTIMATE
from volcano_py.api.pod import POD
from volcano_py.api.queue import QUEUE
from volcano_py.errors import UserError
from volcano_py.kube.watches import WATCH_TIMEOUT_SECONDS
from volcano_py.sandbox import manifests
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.control_plane import Sandbox, fetch
from volcano_py.sandbox.dashboard_process import DashboardProcess
from volcano_py.sandbox.interrupts import interrupt_on_termination
from volcano_py.sandbox.kubelet.lifecycle import KubeletPod, Lifecycle
from volcano_py.sandbox.kubelet.script import INSTANT
from volcano_py.sandbox.network import racks_and_spines
from volcano_py.sandbox.process import Process

GANG_SIZE, PODS_PER_NODE, TEAMS = 8, 10, 20
EDITS_PER_SECOND = 10
POLL_SECONDS = 0.5  # As in the page's app.js.
PATIENCE_SECONDS = 300
WAITING_JOB = "jobs/team-0/podgroup/job-0"
# What each screen says once it has its data.
SCREENS = {
    "jobs": "Why it waits",
    "queues": "are shared",
    "cluster": "By health",
    "timeline": "Ends and starts",
    WAITING_JOB: "Details",
}
OTHER_VIEWERS = (
    *("overview", "jobs", "queues", "cluster", "timeline"),
    *("overview", "jobs?state=Waiting", "cluster?by=health", f"{WAITING_JOB}/explanation"),
)

_SHOWN = """
const [text, done] = arguments;
const look = () => document.body.textContent.includes(text) ? done() : setTimeout(look, 10);
look();
"""
_REQUESTS = re.compile(
    r'^apiserver_flowcontrol_dispatched_requests_total\{flow_schema="service-accounts".* (\S+)$',
    re.MULTILINE,
)
_REVIEWS = re.compile(
    r'^apiserver_request_total\{.*"(?:subjectaccess|token)reviews".* (\S+)$', re.MULTILINE
)


def fill(sandbox: Sandbox, nodes: int) -> None:
    api, names = sandbox.api, [f"node-{number}" for number in range(nodes)]
    for team in range(TEAMS):
        sandbox.add_namespace(f"team-{team}")
        api.run(api.client.create(QUEUE, {"metadata": {"name": f"team-{team}"}, "spec": {}}))
    api.create_all(racks_and_spines(names, max(1, nodes // 32), max(1, nodes // 512)))
    started = time.time() - 600
    preload(sandbox, (manifests.node(name, gpus=GANG_SIZE) for name in names), rfc3339(started))
    preload(sandbox, gangs(api, names, started), rfc3339(started))


def gangs(api: Api, nodes: list[str], started: float) -> Iterator[Json]:
    """Gangs of 8 one-GPU pods. The first fifth wait, and each of the others fills a node."""
    model = api.create(manifests.pod("model", namespace="team-0", gpus=1), dryRun="All")
    seen = KubeletPod.model_validate(model)
    running = model["status"] | Lifecycle(seen, started, INSTANT).advance(seen, started)[0]
    waiting = len(nodes) * PODS_PER_NODE // GANG_SIZE - len(nodes)
    for number, node in enumerate([""] * waiting + nodes):
        name, team = f"job-{number}", f"team-{number % TEAMS}"
        group = manifests.pod_group(name, GANG_SIZE, namespace=team, queue=team)
        yield group | {"status": {"phase": "Running" if node else "Inqueue"}}
        annotations = {GROUP_NAME: name, RUNNING_ESTIMATE: f"{1 + number % 24}h"}
        for index in range(GANG_SIZE):
            own = {"namespace": team, "name": f"{name}-{index}", "annotations": annotations}
            yield model | {
                "metadata": model["metadata"] | own,
                "spec": model["spec"] | {"nodeName": node},
                "status": running if node else model["status"],
            }


def administrators(sandbox: Sandbox, count: int) -> list[str]:
    """The tokens of so many ServiceAccounts, which may do everything."""
    sandbox.api.create(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "administrators"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
        }
    )
    return [sandbox.service_account_token(f"team-{team}", "default") for team in range(count)]


async def edit_pods(api: Api) -> None:
    """Keeps the cluster changing, so that no answer of the dashboard stays current."""
    for number in itertools.count():
        edit = {"metadata": {"annotations": {"example.com/step": str(number)}}}
        await api.client.patch(POD.path("team-1", f"job-1-{number % GANG_SIZE}"), edit)
        await asyncio.sleep(1 / EDITS_PER_SECOND)


async def view(address: str, token: str, path: str) -> None:
    """Makes the requests of an open page."""
    headers, shown = {"Authorization": f"Bearer {token}"}, None
    async with aiohttp.ClientSession(address, headers=headers, raise_for_status=True) as session:
        while True:
            async with session.get("/api/status") as response:
                revision = (await response.json())["revision"]
            if revision != shown:
                async with session.get(f"/api/{path}") as response:
                    await response.read()
                shown = revision
            await asyncio.sleep(POLL_SECONDS)


@contextlib.contextmanager
def meanwhile(api: Api, *endless: Coroutine[Any, Any, None]) -> Iterator[None]:
    """Run these in the background. If one fails, so does the benchmark."""

    async def start() -> list[asyncio.Task[None]]:
        return [asyncio.create_task(each) for each in endless]

    async def stop() -> None:
        for task in tasks:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    tasks = api.run(start())
    try:
        yield
    finally:
        api.run(stop())


class MemoryWatcher(threading.Thread):
    """Finds the peak of a process with its children. A page that they share counts once."""

    def __init__(self, process: Process) -> None:
        super().__init__(daemon=True)
        self.peak_mebibytes = 0
        self._process = process

    def run(self) -> None:
        pid = self._process.pid
        while self._process.running:
            with contextlib.suppress(OSError, IndexError):  # A child has just ended.
                children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                total = self._kibibytes(pid, "Rss")
                total += sum(self._kibibytes(int(child), "Private_Dirty") for child in children)
                self.peak_mebibytes = max(self.peak_mebibytes, total >> 10)
            time.sleep(0.25)

    @staticmethod
    def _kibibytes(pid: int, field: str) -> int:
        text = Path(f"/proc/{pid}/smaps_rollup").read_text()
        return int(re.findall(rf"{field}:\s*(\d+) kB", text)[0])


def seconds_until(browser: Browser, text: str, act: Callable[..., object], *given: Any) -> float:
    """From calling `act` until the page holds the text."""
    began = time.monotonic()
    act(*given)
    browser.driver.execute_async_script(_SHOWN, text)
    return time.monotonic() - began


def requests_so_far(api: Api) -> Counter[str]:
    """Only the dashboard acts as a ServiceAccount, and the API server counts those apart."""
    text = api.run(api.client.request("GET", "/metrics")).decode()
    every, reviews = (sum(map(float, each.findall(text))) for each in (_REQUESTS, _REVIEWS))
    return Counter(reviews=int(reviews), others=int(every - reviews))


def watch_changes(
    api: Api, browser: Browser, seconds: int, *viewers: Coroutine[Any, Any, None]
) -> list[str]:
    """Create one job after another, each once the page shows the last."""
    prefix = f"new-{len(viewers)}"
    seconds_until(browser, "No job matches", browser.go, f"jobs?search={prefix}")
    before, deadline, delays = requests_so_far(api), time.monotonic() + seconds, []
    with meanwhile(api, *viewers):
        while time.monotonic() < deadline:
            name = f"{prefix}-{len(delays):03}"
            pod = manifests.pod(name, namespace="team-2", gpus=1)
            delays.append(seconds_until(browser, name, api.create, pod))
            # Or each would be created at the same point between two of the page's polls.
            time.sleep(len(delays) * 0.13 % POLL_SECONDS)
    made = requests_so_far(api) - before
    times = f"{median(delays):.2f} s", f"{max(delays):.2f} s"
    cells = 1 + len(viewers), len(delays), *times, made["others"], made["reviews"]
    return list(map(str, cells))


def measure(sandbox: Sandbox, browser: Browser, nodes: int, seconds: int) -> Iterator[str]:
    api, (own, first, *others) = sandbox.api, administrators(sandbox, 2 + len(OTHER_VIEWERS))
    flags = "--login", "--scheduler-conf=gpu-cluster"
    dashboard = DashboardProcess(sandbox, *flags, kubeconfig=sandbox.write_kubeconfig("own", own))
    began = time.monotonic()
    dashboard.start()
    while fetch(dashboard.port, "/readyz")[0] != HTTPStatus.OK:
        dashboard.check()
        time.sleep(0.2)
    (memory := MemoryWatcher(dashboard)).start()
    yield (
        f"Synced in {time.monotonic() - began:.1f} s, with {contenders.cpu_seconds(dashboard):.1f} "
        f"CPU-s and {contenders.resident_mebibytes(dashboard):.0f} MiB.\n"
    )

    address, driver = dashboard.address, browser.driver
    driver.set_script_timeout(PATIENCE_SECONDS)
    driver.get(f"{address}healthz")
    browser.run("sessionStorage.setItem('secret', arguments[0])", first)

    def opened(name: str, text: str, act: Callable[..., object], *given: Any) -> list[str]:
        cpu = contenders.cpu_seconds(dashboard)
        taken = seconds_until(browser, text, act, *given)
        return [name, f"{taken:.2f} s", f"{contenders.cpu_seconds(dashboard) - cpu:.2f} s"]

    with meanwhile(api, edit_pods(api)):
        rows = [opened("the first, overview", f"on {nodes:,} nodes", driver.get, address)]
        rows += [opened(route, text, browser.go, route) for route, text in SCREENS.items()]
        rows.append(opened("its explanation", "Unblocked by", lambda: None))
        yield report.table(["Screen", "Shown in", "Server's CPU, without children"], rows)

        viewers = (view(address, *each) for each in zip(others, OTHER_VIEWERS, strict=True))
        rows = [
            watch_changes(api, browser, seconds),
            watch_changes(api, browser, seconds, *viewers),
        ]
    header = ["Viewers", "New jobs", "Shown in, median", "At most", "Reads", "Reviews"]
    yield f"\n{report.table(header, rows)}\n"
    yield f"Peak memory, with child processes: {memory.peak_mebibytes} MiB."
    if "no forecast" in dashboard.log or "Traceback" in dashboard.log:
        raise UserError(f"the run does not count; the dashboard logged:\n{dashboard.log}")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--nodes", type=click.IntRange(min=8), default=5000, help="There are ten pods to a node."
)
@click.option(
    "--seconds",
    type=click.IntRange(min=1),
    default=WATCH_TIMEOUT_SECONDS,
    help="With one viewer, and again with ten. By default each watch is renewed once in that time.",
)
def main(nodes: int, seconds: int) -> None:
    interrupt_on_termination()
    click.echo(
        f"{report.machine()}\n{nodes:,} nodes and {nodes * PODS_PER_NODE:,} pods, of which a fifth "
        f"wait. Up to {EDITS_PER_SECOND} pods change each second.\n"
    )
    try:
        with Sandbox() as sandbox:
            fill(sandbox, nodes)
            (folder := sandbox.folder / "firefox").mkdir()
            with firefox(folder) as browser:
                for text in measure(sandbox, browser, nodes, seconds):
                    click.echo(text)
    except UserError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
