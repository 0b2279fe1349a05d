"""The first minute after `helm install`, on each version of Kubernetes that we can run."""

import re

import pytest

from tests.e2e.harness import GPU, ApiError, consistently, eventually
from tests.e2e.harness.local_release import LocalRelease, bare_cluster
from tests.job_manifests import job, task
from volcano_py.sandbox import devices
from volcano_py.sandbox.kubelet.script import LIFELIKE

# The gates that bear on scheduling, are off in 1.34, and are on by default in 1.36 or 1.37.
LATER_GATES = (
    *("DRADeviceTaints", "DRAExtendedResource", "DRAPartitionableDevices"),
    *("NominatedNodeNameForExpectation", "ClearingNominatedNodeNameAfterBinding"),
    *("DRADeviceBindingConditions", "ContainerRestartRules"),
)


def complaints(pods):
    return [line for pod in pods for line in re.findall(r".*(?:WARNING|ERROR).*", pod.log)]


def phase(cluster, name):
    return cluster.get("vcjob", name)["status"]["state"]["phase"]


def test_it_logs_no_warning_while_its_webhook_cannot_be_reached_yet():
    with bare_cluster() as cluster:
        cluster.add_nodes(1, gpus=8)
        release = LocalRelease(cluster)
        release.install("--set=scheduler.preset=gpu-cluster")

        pods = release.start_pods(webhook_reachable=False)

        eventually(lambda: [q["status"]["state"] for q in cluster.list("queue")], ["Open"] * 2)
        cluster.add_pod("first", gpus=1)
        eventually(cluster.running, {"first"})
        assert complaints(pods) == []
        with pytest.raises(ApiError, match="failed calling webhook"):
            cluster.add_queue("research")


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("version", "gates"),
    [("1.30", ()), ("1.33", ()), ("1.34", LATER_GATES)],
    ids=["1.30", "1.33", "1.34-with-later-gates"],
)
def test_the_chart_runs_gangs_on_other_versions(version, gates):
    options = {"kubernetes": version, "feature_gates": dict.fromkeys(gates, True)}
    with bare_cluster(**options, pace=LIFELIKE) as cluster:
        assert cluster.api.request("GET", "/version")["gitVersion"].startswith(f"v{version}.")
        nodes = cluster.add_nodes(2, gpus=8)
        release = LocalRelease(cluster)
        release.install("--set=scheduler.preset=gpu-cluster")
        pods = release.start_pods()

        def refusal():
            with pytest.raises(ApiError) as refused:
                cluster.create(job(queue="nowhere"), dryRun="All")
            return str(refused.value)

        eventually(lambda: "nowhere does not exist" in refusal())
        run_a_gang_that_preempts_another(cluster)
        if gates:
            cluster.create(devices.device_class(), devices.gpu_slice(nodes[1], 1))
            cluster.create(devices.claim("gpu"))
            cluster.add_pod("claimant", cpu=1, **devices.using("gpu"))
            eventually(lambda: "claimant" in cluster.running())
            assert cluster.bound()["claimant"] == nodes[1]

        release.upgrade("--set=scheduler.preset=gpu-cluster")
        assert not cluster.rejections()
        assert complaints(pods) == []


def run_a_gang_that_preempts_another(cluster):
    """Each needs the whole cluster. The first comes back once the urgent one has completed."""
    workers = task(replicas=2, container={"resources": {"limits": {GPU: 8}}})
    usual, urgent = ({f"{name}-worker-{n}" for n in range(2)} for name in ("usual", "urgent"))
    cluster.add_priority_class("urgent", 1000)
    cluster.create(job(workers, name="usual", plugins={"svc": [], "ssh": [], "env": []}))
    eventually(cluster.running, usual)

    cluster.create(job(workers, name="urgent", priorityClassName="urgent"))
    eventually(cluster.running, urgent)
    consistently(lambda: cluster.bound().keys(), urgent)

    cluster.finish(*urgent)
    eventually(lambda: phase(cluster, "urgent"), "Completed")
    eventually(cluster.running, usual)
