"""The examples' programs, run for real across two nodes."""

from tests.e2e.harness import consistently, eventually
from tests.job_manifests import job, task
from tests.real.harness.workloads import START_SECONDS, container, example, log, wait_for_phase

SSHD = "mkdir -p /run/sshd && exec /usr/sbin/sshd -D"

# Stands before the real `ray` on the PATH, and holds one worker back until the test lets it go.
LATE_RAY = """#!/bin/sh
while [ "$(hostname)" = ray-worker-1 ] && [ ! -e /tmp/join ]; do sleep 1; done
exec /usr/local/bin/ray "$@"
"""


def test_pytorch_all_reduces_across_two_nodes(cluster):
    cluster.create(example("pytorch", gpus={"master": 4, "worker": 4}))
    wait_for_phase(cluster, "pytorch", "Completed")
    assert len(set(cluster.bound().values())) == 2
    for rank, pod in enumerate(["pytorch-master-0", "pytorch-worker-0", "pytorch-worker-1"]):
        assert f"rank {rank} of 3: sum 6" in log(cluster, pod)


def test_mpi_runs_over_ssh_across_two_nodes(cluster):
    cluster.create(example("mpi", gpus={"worker": 8}))
    workers = "volcano.sh/task-spec=worker"
    eventually(lambda: len(set(cluster.bound(labels=workers).values())), 2)
    wait_for_phase(cluster, "mpi", "Completed")
    assert {"mpi-worker-0", "mpi-worker-1"} <= set(log(cluster, "mpi-master-0").splitlines())


def test_rays_driver_waits_for_a_worker_that_joins_late(cluster):
    script = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "late-ray"}}
    cluster.create(script | {"data": {"ray": LATE_RAY}})
    manifest = example("ray", gpus={"worker": 8})
    worker = manifest["spec"]["tasks"][1]["template"]["spec"]
    worker["volumes"] = [{"name": "late", "configMap": {"name": "late-ray", "defaultMode": 0o755}}]
    worker["containers"][0]["volumeMounts"] = [{"name": "late", "mountPath": "/late"}]
    worker["containers"][0]["env"] = [{"name": "PATH", "value": "/late:/usr/bin:/bin"}]
    cluster.create(manifest)
    eventually(lambda: "2 of 3 nodes" in log(cluster, "ray-driver-0"), seconds=START_SECONDS)

    cluster.kubectl("exec", "ray-worker-1", "--", "touch", "/tmp/join")
    wait_for_phase(cluster, "ray", "Completed")
    assert "all 3 nodes have joined" in log(cluster, "ray-driver-0")


def test_pods_log_in_to_each_other_before_and_after_scaling(cluster):
    def scale(replicas):
        paths = ("/spec/minAvailable", "/spec/tasks/0/replicas", "/spec/tasks/0/minAvailable")
        changes = [{"op": "add", "path": path, "value": replicas} for path in paths]
        cluster.patch("vcjob", "mesh", changes)

    def inside(pod, *command):
        return cluster.kubectl("exec", pod, "--", *command).stdout

    def check_mesh(size):
        pods = [f"mesh-worker-{index}" for index in range(size)]

        def logins():
            # By the short name and the full one. A pod's own name would not go through the config.
            pairs = [(pod, peer) for pod in pods for peer in pods if peer != pod]
            for pod, peer in pairs:
                for host in (peer, f"{peer}.mesh"):
                    assert inside(pod, "ssh", "-oBatchMode=yes", host, "hostname").strip() == peer
            return len(pairs)

        eventually(cluster.running, set(pods), seconds=START_SECONDS)
        # Once the host list has changed, the kubelet has refreshed the pod's volumes.
        for pod in pods:
            hosts = ("cat", "/etc/volcano/worker.host")
            eventually(lambda p=pod, h=hosts: len(inside(p, *h).split()), size, seconds=120)
        eventually(logins, size * (size - 1))
        consistently(logins, size * (size - 1), seconds=10)

    def uids():
        return [cluster.get("pod", f"mesh-worker-{index}")["metadata"]["uid"] for index in (0, 1)]

    sshd = container("sh", "-c", SSHD, gpus=4)
    cluster.create(
        job(task(replicas=2, container=sshd), name="mesh", plugins={"ssh": [], "svc": []})
    )
    check_mesh(2)
    first = uids()

    scale(3)
    check_mesh(3)
    assert len(set(cluster.bound().values())) == 2

    scale(2)
    check_mesh(2)
    assert uids() == first
