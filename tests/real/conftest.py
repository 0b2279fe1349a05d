"""One cluster of real kubelets with the chart installed, for the whole run."""

import contextlib
import fcntl
import os
import shutil
import time

import pytest

from tests.e2e.harness import GPU, eventually
from tests.e2e.harness.chart import NAMESPACE, Release, helm
from tests.e2e.harness.cluster import ClusterView
from tests.real.harness import REPOSITORY, TAG, choose_provider
from volcano_py.errors import UserError
from volcano_py.sandbox import tools
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.interrupts import interrupt_on_termination

_FOLDER = tools.cache_folder() / "real"
_LOGS = _FOLDER / "logs"
_TIMES = pytest.StashKey[dict]()


@pytest.fixture(scope="session")
def times(pytestconfig):
    """Seconds by what took them, for the run's summary."""
    return pytestconfig.stash.setdefault(_TIMES, {})


@pytest.fixture(scope="session")
def provider():
    try:
        return choose_provider(os.environ)
    except UserError as error:
        pytest.exit(str(error), returncode=pytest.ExitCode.USAGE_ERROR)


@pytest.fixture(scope="session")
def installed(provider, times):
    """A cluster with the chart and two workers, whose 8 GPUs each exist only as numbers."""

    @contextlib.contextmanager
    def timed(what):
        start = time.monotonic()
        yield
        times[what] = time.monotonic() - start

    interrupt_on_termination()
    with contextlib.ExitStack() as stack:
        state = stack.enter_context(_state_folder())
        with timed("programs and images"):
            helm()  # Now, since the nodes' network may not lead outside.
            programs = tools.install(*tools.KUBERNETES)
            provider.build(_FOLDER)
        with timed(f"nodes, by {provider.name}"):
            kubeconfig = stack.enter_context(provider.cluster(state, _LOGS))
            api = stack.enter_context(contextlib.closing(Api(kubeconfig)))
            cluster = ClusterView(api, "default", kubeconfig, programs)
            stack.callback(_save_objects, cluster)
            _prepare_nodes(cluster)
        with timed("helm install --wait"):
            Release(cluster).install(
                f"--set-string=image.repository={REPOSITORY},image.tag={TAG}",
                "--set=image.pullPolicy=Never,scheduler.preset=gpu-cluster",
                "--wait",
                "--timeout=300s",
                seconds=330,
            )
        eventually(lambda: {"root", "default"} <= cluster.names("queue"))
        yield cluster


@pytest.fixture
def cluster(installed, request):
    """The same cluster, whose Jobs and pods are deleted after the test."""
    yield installed
    _save_objects(installed, request.node.name)
    installed.kubectl("delete", "vcjob,pod", "--all", "--wait=false")
    eventually(installed.pods, {}, seconds=120)


@contextlib.contextmanager
def _state_folder():
    """Give an empty folder. Runs share the images and the logs, so only one goes at a time."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    state = _FOLDER / "state"
    with (_FOLDER / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pytest.exit(f"another run is using {_FOLDER}", returncode=pytest.ExitCode.USAGE_ERROR)
        for folder in (state, _LOGS):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o700)
        try:
            yield state
        finally:
            shutil.rmtree(state)


def _prepare_nodes(cluster):
    eventually(lambda: len(cluster.names("node")), 3, seconds=180)
    for name in cluster.names("node"):
        eventually(
            lambda n=name: cluster.condition("node", n, "Ready")["status"], "True", seconds=300
        )
        if "worker" in name:
            gpus = {"capacity": {GPU: "8"}, "allocatable": {GPU: "8"}}
            cluster.patch("node", name, {"status": gpus}, subresource="status")


def _save_objects(cluster, name="end"):
    """Keep what explains a failure: the objects, and the logs of the test's and chart's pods."""
    with (_LOGS / f"{name}.txt").open("w") as file:
        for kinds in ("nodes,pods,events", "vcjob,podgroups"):
            file.write(cluster.kubectl("get", kinds, "-A", "-o=wide", check=False).stdout)
        for namespace in (cluster.namespace, NAMESPACE):
            for pod in cluster.pods(namespace=namespace):
                flags = (f"--namespace={namespace}", "--tail=200", "--request-timeout=5s")
                file.write(
                    f"\n== {pod}\n{cluster.kubectl('logs', pod, *flags, check=False).stdout}"
                )


def pytest_terminal_summary(terminalreporter, config):
    if times := config.stash.get(_TIMES, None):
        terminalreporter.section("times")
        for what, seconds in times.items():
            terminalreporter.line(f"{seconds:6.0f} s  {what}")
        terminalreporter.line(f"Logs are in {_LOGS}")
