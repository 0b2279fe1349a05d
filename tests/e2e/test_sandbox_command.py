"""`volcano-py sandbox` and `volcano-py demo`, each with a control plane of its own."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.e2e.harness import ApiError, consistently, eventually
from tests.e2e.harness.cluster import ClusterView
from tests.e2e.harness.dashboard import DashboardApi
from tests.job_manifests import job, task
from volcano_py.cli.main import main
from volcano_py.sandbox import tools
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.process import Process

VOLCANO_PY = (sys.executable, "-m", "volcano_py")


@pytest.fixture
def start_sandbox(tmp_path):
    tools.install(*tools.KUBERNETES)
    process = Process([], tmp_path / "sandbox.log", ready=lambda: "Ctrl-C" in process.log)

    def start(*flags, wait=True):
        process.command = [*VOLCANO_PY, "sandbox", *flags]
        return process.start(wait=wait)

    yield start
    process.stop()


def processes():
    """Give the parent of each live process."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent, *_ = stat.read_text().rpartition(")")[2].split()
            if state != "Z":
                parents[int(stat.parent.name)] = int(parent)
    return parents


def children(process):
    return {pid for pid, parent in processes().items() if parent == process.pid}


def test_the_printed_instructions_work_and_ctrl_c_leaves_nothing(start_sandbox, tmp_path):
    sandbox = start_sandbox("--nodes=2", "--cpu=500m", "--resource=example.com/tpu=4")
    instructions = "\n".join(line for line in sandbox.log.splitlines() if line.startswith("  "))
    checks = """
        kubectl wait --for=condition=Ready pod/hello --timeout=60s
        kubectl get node node-1 -o 'jsonpath={.status.allocatable}'
    """

    output = subprocess.check_output(
        ["sh", "-ec", instructions + checks],
        env=os.environ | {"KUBECACHEDIR": str(tmp_path)},
        text=True,
    )

    assert '"cpu":"500m"' in output and '"example.com/tpu":"4"' in output
    dashboard = DashboardApi(re.search(r"Dashboard: +(\S+)", sandbox.log)[1])
    eventually(lambda: [job["name"] for job in dashboard("jobs")["items"]], ["hello"])
    started = children(sandbox)
    assert len(started) == 7
    sandbox.send(signal.SIGINT)
    assert sandbox.wait() == 0
    assert not started & processes().keys()
    assert not Path(re.search(r"KUBECONFIG=(\S+)", sandbox.log)[1]).parent.exists()


@pytest.mark.long
def test_it_takes_a_preset_gates_labels_and_models_and_runs_the_webhook(start_sandbox):
    sandbox = start_sandbox(
        *("--scheduler-conf=gpu-cluster", "--node-label=zone=a,b,c,d", "--devices=1"),
        *("--gpu-model=H100", "--gpu-model=L4=24Gi", "--stop-seconds=600"),
        "--feature-gates=NamespaceQueue=true,DRADeviceTaints=true",
        f"--kubernetes={tools.install(*tools.KUBERNETES)}",
    )
    kubeconfig = Path(re.search(r"KUBECONFIG=(\S+)", sandbox.log)[1])
    with contextlib.closing(Api(kubeconfig)) as api:
        cluster = ClusterView(api, "default", kubeconfig, None)
        with pytest.raises(ApiError, match=r"denied the request.*nowhere does not exist"):
            cluster.create(job(queue="nowhere"))
        assert cluster.list("devicetaintrules") == []
        assert cluster.get("queue", "default")["spec"]["allowedNamespaces"] == ["*"]
        (device,) = cluster.get("resourceslice", "node-2")["spec"]["devices"]
        assert device["attributes"]["model"] == {"string": "L4"}
        assert device["capacity"]["memory"]["value"] == "24Gi"

        privileged = {"securityContext": {"privileged": True}}
        where = {"nodeSelector": {"nvidia.com/gpu.product": "L4", "zone": "c"}}
        cluster.create(job(task(container=privileged, pod=where)))
        eventually(cluster.running, {"train-worker-0"})
        assert cluster.bound() == {"train-worker-0": "node-2"}
        cluster.delete("vcjob", "train")
        eventually(lambda: cluster.get("pod", "train-worker-0")["metadata"]["deletionTimestamp"])
        consistently(cluster.running, {"train-worker-0"})
    log = Path(re.search(r"Scheduler log: (\S+)", sandbox.log)[1]).read_text()
    assert not re.findall(r".*(?:WARNING|ERROR).*", log)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_no_process_survives_a_kill_during_start_up(start_sandbox, number):
    sandbox = start_sandbox(wait=False)
    eventually(lambda: len(children(sandbox)) >= 2)
    started = children(sandbox)

    sandbox.send(number)

    eventually(lambda: started & processes().keys(), set())
    assert "Traceback" not in sandbox.log


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--nodes=-1", "--nodes"),
        ("--cpu=lots", "'lots' is not a quantity"),
        ("--memory=-1Gi", "negative"),
        ("--resource=nvidia.com/gpu", "NAME=QUANTITY"),
        ("--resource=gpu=8", "such as nvidia.com/gpu=8"),
        ("--resource=cpu=8", "--cpu"),
        ("--resource=nvidia.com/gpu=0.5", "whole"),
        ("--scheduler-conf=missing.yaml", "does not exist"),
        ("--scheduler-conf=gpu-clustre", "did you mean 'gpu-cluster'"),
        ("--feature-gates=NamespaceQueue", "NAME=true"),
        ("--node-label=pool", "KEY=VALUE"),
        ("--node-label=pool=a b", "'a b' is not"),
        ("--gpu-model=H100=big", "'big' is not a quantity"),
        ("--start-seconds=-1", "is not a time"),
        ("--stop-seconds=nan", "is not a time"),
    ],
)
def test_a_bad_flag_is_refused_before_anything_starts(flag, complaint):
    result = CliRunner().invoke(main, ["sandbox", flag])

    assert result.exit_code == 2
    assert complaint in result.output


def test_the_demo_shows_the_deadlock_and_then_the_jobs_in_turn(tmp_path):
    demo = subprocess.run([*VOLCANO_PY, "demo"], cwd=tmp_path, capture_output=True, text=True)

    assert demo.returncode == 0, demo.stdout + demo.stderr
    before, after = demo.stdout.split("Deadlock.")
    assert re.search(r"alpha: \d of 8 workers started.*beta: \d of 8 workers started", before)
    assert "A" * 8 in after and "B" * 8 in after
    assert "alpha: finished; beta: finished" in after
