"""Jobs that lose pods. The last test kills a node, which stays dead."""

import re
from datetime import datetime

from tests.e2e.harness import eventually
from tests.e2e.harness.chart import NAMESPACE
from tests.job_manifests import job, on, task
from tests.real.harness.workloads import START_SECONDS, container, log, status, wait_for_phase

SAVE_SECONDS = 10

# On SIGTERM, pod 0 fails at once, as a trainer does that loses its peer. Pod 1 saves first.
SAVER = f"""
import os, signal, sys, time

def stop(*_):
    if os.environ["VC_TASK_INDEX"] == "0":
        sys.exit(1)
    time.sleep({SAVE_SECONDS})
    print("saved at", time.time(), flush=True)
    sys.exit(0)

signal.signal(signal.SIGTERM, stop)
print("training", flush=True)
signal.pause()
"""

TRAINER = """
import itertools, time
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
for step in itertools.count():
    total = torch.ones(1)
    dist.all_reduce(total)
    print(f"step {step} with {total.item():.0f} ranks at {time.time()}", flush=True)
    time.sleep(1)
"""


def test_a_preempted_job_saves_within_its_grace_period_and_runs_again(cluster):
    cluster.add_priority_class("urgent", 1000)
    saver = container("python", "-c", SAVER, gpus=8)
    cluster.create(
        job(
            task(replicas=2, container=saver, pod={"terminationGracePeriodSeconds": 60}),
            name="low",
            plugins={"env": []},
            policies=[on("PodEvicted", "RestartJob"), on("PodFailed", "TerminateJob")],
            maxRetry=1,
        )
    )
    for pod in ("low-worker-0", "low-worker-1"):
        eventually(lambda pod=pod: "training" in log(cluster, pod), seconds=START_SECONDS)

    clock = container("date", "+%s.%N", gpus=8)
    cluster.create(job(task(replicas=2, container=clock), name="high", priorityClassName="urgent"))
    eventually(lambda: cluster.get("pod", "low-worker-1")["metadata"]["deletionTimestamp"])
    saved = re.search(r"saved at (\S+)", log(cluster, "low-worker-1", "--follow"))
    assert saved, "the pod was killed before it had saved"

    wait_for_phase(cluster, "high", "Completed")
    for pod in ("high-worker-0", "high-worker-1"):
        assert float(log(cluster, pod)) > float(saved[1]), "it got GPUs that were still in use"
    wait_for_phase(cluster, "low", "Running")
    assert status(cluster, "low")["retryCount"] == 1
    eventually(cluster.running, {"low-worker-0", "low-worker-1"})
    cluster.delete("vcjob", "low")


def test_a_job_trains_again_within_90_seconds_of_its_dead_nodes_taint(cluster, provider, times):
    def first_step(pod):
        return re.findall(r"step 0 with 2 ranks at (\S+)", log(cluster, pod))[0]

    def taint(node):
        taints = cluster.get("node", node)["spec"]["taints"]
        return {taint["effect"]: taint for taint in taints}["NoExecute"]

    # While half of each worker is taken, the Job has to span both. Later one can hold all of it.
    workers = [name for name in cluster.names("node") if "worker" in name]
    for node in workers:
        cluster.add_pod(
            node, gpus=4, command="sleep 3600", nodeName=node, terminationGracePeriodSeconds=1
        )
    eventually(cluster.running, set(workers), seconds=START_SECONDS)
    trainer = {
        "container": container("python", "-c", TRAINER, gpus=4),
        # The survivor hangs in its all-reduce, so the restart waits out all of this.
        "pod": {"terminationGracePeriodSeconds": 2},
    }
    cluster.create(
        job(
            task("master", **trainer),
            task("worker", **trainer),
            plugins={"pytorch": []},
            policies=[on("PodEvicted", "RestartJob"), on("PodFailed", "RestartJob")],
        )
    )
    pods = ("train-master-0", "train-worker-0")
    for pod in pods:
        eventually(lambda pod=pod: first_step(pod), seconds=START_SECONDS)
    for node in workers:
        cluster.delete("pod", node, wait=True)
    assert set(cluster.bound().values()) == set(workers)

    # The worst node to lose is the one that also runs the leading Job controller.
    leader = cluster.get("lease", "volcano-py-controllers", NAMESPACE)["spec"]["holderIdentity"]
    (dead,) = [node for pod, node in cluster.bound(namespace=NAMESPACE).items() if pod in leader]
    provider.kill(dead)
    added = eventually(lambda: taint(dead), seconds=180)["timeAdded"]
    tainted = datetime.fromisoformat(added).timestamp()

    (alive,) = set(workers) - {dead}
    eventually(cluster.bound, dict.fromkeys(pods, alive), seconds=START_SECONDS)
    resumed = max(float(eventually(lambda pod=pod: first_step(pod), seconds=180)) for pod in pods)
    times["from the dead node's taint to the next training step"] = resumed - tainted
    assert 0 < resumed - tainted <= 90
    assert status(cluster, "train")["retryCount"] == 1
