# ruff: noqa: F811
"""Jobs that meet a drain, a collected pod, a ResourceQuota or a scheduling gate."""

from tests.e2e.harness import STOP_SECONDS, consistently, eventually
from tests.e2e.harness.shared_operator import operator, shared_operator  # noqa: F401
from tests.e2e.test_job_controller import reaches, status, waits_because
from tests.job_manifests import job, on, task

STRICT = [on("PodEvicted", "RestartJob"), on("PodFailed", "TerminateJob")]


def test_a_peer_that_fails_during_a_drain_restarts_the_job_at_no_cost(cluster, operator):
    cluster.add_nodes()
    saving = task("saving", annotations={STOP_SECONDS: "infinity"})
    cluster.create(job(saving, task("peer"), policies=STRICT, maxRetry=1))
    reaches(cluster, "Running")

    operator.kill()
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
    eviction["metadata"] = {"name": "train-saving-0"}
    cluster.api.request("POST", f"{cluster.path('pod')}/train-saving-0/eviction", eviction)
    cluster.finish("train-peer-0", exit_code=1)
    eventually(lambda: cluster.phases()["train-peer-0"], "Failed")
    operator.start()

    reaches(cluster, "Restarting", retries=1)
    cluster.release("train-saving-0")
    reaches(cluster, "Running", retries=1)
    cluster.delete("vcjob", "train")
    eventually(lambda: "deletionTimestamp" in cluster.get("pod", "train-saving-0")["metadata"])
    cluster.release("train-saving-0")


def test_success_outlives_its_pods_and_the_operator(cluster, operator):
    cluster.add_nodes()
    cluster.create(job(task("w", 4), minAvailable=1, policies=STRICT))
    eventually(lambda: status(cluster)["running"], 4)

    cluster.finish("train-w-0", "train-w-1")
    eventually(cluster.running, {"train-w-2", "train-w-3"})
    cluster.delete("pod", "train-w-0")
    eventually(lambda: status(cluster)["succeeded"], 2)
    operator.kill()
    cluster.delete("pod", "train-w-1")
    operator.start()
    cluster.finish("train-w-2", "train-w-3")

    reaches(cluster, "Completed")
    assert (status(cluster)["succeeded"], set(cluster.pods())) == (4, {"train-w-2", "train-w-3"})


def test_jobs_that_fit_a_quota_only_alone_run_one_after_the_other(cluster, operator):
    cluster.add_nodes(2)  # The queue must admit all three, so that only the quota holds them back.
    quota = {"metadata": {"name": "cap"}, "spec": {"hard": {"pods": 40}}}
    cluster.create({"apiVersion": "v1", "kind": "ResourceQuota", **quota})
    eventually(lambda: cluster.get("resourcequota", "cap")["status"]["used"])
    cluster.create(job(task("w", 41), name="oversized", policies=STRICT))
    waits_because(cluster, "oversized", "FailedCreate", "exceeded quota: cap")
    eventually(lambda: cluster.get("resourcequota", "cap")["status"]["used"], {"pods": "0"})
    consistently(cluster.pods, {})

    cluster.create(job(task("w", 40), name=name, policies=STRICT) for name in "ab")

    eventually(lambda: len(cluster.running()), 40)
    (first,) = {name[0] for name in cluster.running()}
    second = "ab".replace(first, "")
    waits_because(cluster, second, "FailedCreate", "exceeded quota: cap")
    cluster.finish(*cluster.running())
    reaches(cluster, "Completed", first)
    reaches(cluster, "Running", second)


def test_a_job_whose_pods_are_gated_says_so(cluster, operator):
    cluster.add_nodes()
    cluster.create(job(task(pod={"schedulingGates": [{"name": "example.com/data"}]})))
    waits_because(cluster, "train", "SchedulingGated", "example.com/data")

    cluster.patch("pod", "train-worker-0", [{"op": "remove", "path": "/spec/schedulingGates"}])

    reaches(cluster, "Running")
