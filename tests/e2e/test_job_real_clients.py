"""TorchX and torch themselves, each in an environment of its own in the user's cache."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.e2e.harness import eventually
from volcano_py.sandbox import tools
from volcano_py.sandbox.process import LOOPBACK, free_port

# TorchX pins an old urllib3, which ours could not live with.
TORCHX = ("torchx[kubernetes]==0.7.0", "kubernetes==33.1.0", "setuptools==80.9.0")
TORCH = ("pytorch-cpu=2.7.1", "python=3.12")
EXAMPLE = Path(__file__).parents[2] / "examples" / "jobs" / "pytorch.yaml"

pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def torchx_program():
    home = tools.cache_folder() / "clients" / f"torchx-{sys.implementation.cache_tag}"
    receipt = home / "installed"
    if not (receipt.exists() and receipt.read_text() == repr(TORCHX)):
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "-q", "--no-compile", *TORCHX], check=True)
        receipt.write_text(repr(TORCHX))
    return home / "bin" / "torchx"


def test_torchx_submits_polls_lists_and_cancels(torchx_program, cluster, start_operator):
    def torchx(*arguments):
        done = cluster.run(torchx_program, *arguments)
        return done.stdout, done.stderr

    def submit():
        options = ("--workspace=", "-cfg", f"queue=research,namespace={cluster.namespace}")
        component = ("dist.ddp", "-j", "2x1", "--max_retries", "2", "-m", "train")
        return torchx("run", "-s", "kubernetes", *options, *component)[0].split()[-1]

    def state(handle):
        return "".join(torchx("status", handle))

    cluster.add_nodes(2)
    cluster.add_queue("research")
    first = submit()
    # No operator has seen the Job yet.
    assert "PENDING" in torchx("list", "-s", "kubernetes")[0]

    start_operator(webhook=["vcjob"])
    eventually(lambda: "State: RUNNING" in state(first))
    name = first.rpartition(":")[2]
    assert (
        cluster.get("cm", f"{name}-svc")["data"]["VC_TRAIN_0_HOSTS"] == f"{name}-train-0-0.{name}"
    )
    cluster.finish(f"{name}-train-1-0", exit_code=1)
    eventually(lambda: cluster.get("vcjob", name)["status"]["retryCount"], 1)
    eventually(lambda: cluster.get("vcjob", name)["status"]["state"]["phase"], "Running")
    cluster.finish(*cluster.running())
    eventually(lambda: "State: SUCCEEDED" in state(first))

    second = submit()
    eventually(lambda: "State: RUNNING" in state(second))
    listed = dict(line.split() for line in torchx("list", "-s", "kubernetes")[0].splitlines()[2:])
    assert listed.items() >= {first: "SUCCEEDED", second: "RUNNING"}.items()
    torchx("cancel", second)
    eventually(lambda: list(cluster.phases().values()), ["Succeeded"] * 2)
    assert cluster.names("vcjob") == {name}


def test_torch_completes_an_all_reduce_with_the_environment_of_the_pods(cluster, operator):
    programs = tools.install(*TORCH)
    cluster.add_nodes()
    manifest = yaml.safe_load(EXAMPLE.read_text())
    manifest["spec"]["plugins"]["pytorch"] = [f"--port={free_port()}"]
    cluster.create(manifest)
    eventually(lambda: len(cluster.running()), 3)
    pods, hosts = cluster.pods(), cluster.get("cm", "pytorch-svc")["data"]
    master = "{hostname}.{subdomain}".format(**pods["pytorch-master-0"]["spec"])

    def start(pod):
        (container,) = pod["spec"]["containers"]
        given = {
            v["name"]: v.get("value") or hosts[v["valueFrom"]["configMapKeyRef"]["key"]]
            for v in container["env"]
        }
        mapped = {name: LOOPBACK if value == master else value for name, value in given.items()}
        environment = mapped | {"GLOO_SOCKET_IFNAME": "lo", "PATH": f"{programs}:{os.defpath}"}
        return subprocess.Popen(
            container["command"], env=environment, stdout=subprocess.PIPE, text=True
        )

    processes = {name: start(pod) for name, pod in pods.items()}
    try:
        said = {name: process.communicate(timeout=300)[0] for name, process in processes.items()}
    finally:
        for process in processes.values():
            process.kill()

    assert {name: text.splitlines()[-1] for name, text in said.items()} == {
        "pytorch-master-0": "rank 0 of 3: sum 6",
        "pytorch-worker-0": "rank 1 of 3: sum 6",
        "pytorch-worker-1": "rank 2 of 3: sum 6",
    }
