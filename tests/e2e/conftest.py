"""One real control plane for the whole run, left clean by each test."""

import os

import pytest

from tests.e2e.harness import Cluster, Operator
from tests.e2e.harness.accounts import HOW_TO_GRANT, Accounts
from tests.e2e.harness.cleanup import Cleanup
from tests.e2e.harness.proxy import FaultProxy
from volcano_py.sandbox.control_plane import Sandbox

_SHOWN_LOG_LINES = 80
_OPERATORS = pytest.StashKey[list]()

# Without cached bytecode, each Python process would compile the product anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The control plane's Go programs collect garbage less often, which trades memory for CPU time.
os.environ.setdefault("GOGC", "300")


@pytest.fixture(scope="session")
def sandbox():
    """Has `api_server`, `controller_manager` and `kubelets`, which a test may stop or restart."""
    with Sandbox() as started:
        started.start_cluster()
        yield started


@pytest.fixture(scope="session")
def stored_kinds(sandbox):
    return sandbox.api.discover()


@pytest.fixture(scope="session")
def accounts(sandbox):
    """The chart's ServiceAccounts, with their permissions."""
    return Accounts(sandbox)


@pytest.fixture
def cluster(sandbox, stored_kinds):
    """An empty cluster. The test fails if a kubelet rejects a pod, unless it allows that."""
    cleanup = Cleanup(sandbox.api, stored_kinds)
    cluster = Cluster(sandbox)
    yield cluster
    sandbox.api_server.start()
    cleanup.run()
    sandbox.start_cluster()
    assert "Traceback" not in sandbox.kubelets.log, sandbox.kubelets.log
    assert cluster.allow_rejections or not cluster.rejections(), "a node was overfilled"


@pytest.fixture
def start_operator(cluster, accounts, request):
    """Start `volcano-py run` with the given flags, and wait until it is ready.

    `config` is the scheduler config's text, `roles` the value of --roles, `webhook` the kinds
    to send to its webhook, `proxy` the fault proxy to go through, and `token` another identity.
    By default it has the chart's permissions for its roles, and the test fails if it lacks one.
    """
    operators = request.node.stash.setdefault(_OPERATORS, [])
    under_chart = []

    def start(*flags, wait=True, token=None, **options):
        if elected := any(flag.startswith("--leader-elect") for flag in flags):
            accounts.allow_leases(cluster.namespace)
        own_token = accounts.token(options.get("roles"), bool(options.get("webhook")))
        operator = Operator(cluster, token or own_token, *flags, **options)
        operators.append(operator)
        if not token:
            under_chart.append(operator)
        operator.start(wait=wait)
        if wait and not elected and "controllers" in options.get("roles", "controllers"):
            operator.wait_for_standard_queues()
        if options.get("webhook"):
            operator.register_webhook()
        return operator

    yield start
    for operator in operators:
        operator.kill()
    cluster.sandbox.api_server.start()
    for operator in operators:
        operator.unregister_webhook()
    refusals = [refusal for operator in under_chart for refusal in operator.refusals()]
    assert not refusals, HOW_TO_GRANT


@pytest.fixture
def operator(start_operator):
    """A ready operator with the default roles and config."""
    return start_operator()


@pytest.fixture
def kube_scheduler(cluster):
    """The real kube-scheduler, for pods with `scheduler=KUBE_SCHEDULER`."""
    yield cluster.sandbox.kube_scheduler.start()
    cluster.sandbox.kube_scheduler.kill()


@pytest.fixture
def proxy(sandbox):
    """A fault proxy, for `start_operator(proxy=proxy)`."""
    started = FaultProxy(sandbox)
    yield started
    started.refuse()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for operator in item.stash.get(_OPERATORS, ()):
            if operator.log_file.exists():
                lines = operator.log.splitlines()[-_SHOWN_LOG_LINES:]
                report.sections.append((f"Log of {operator.name}", "\n".join(lines)))
    return report
