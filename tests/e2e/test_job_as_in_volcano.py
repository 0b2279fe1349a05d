"""What Volcano's clients and manifests expect of a Job beyond its run."""

# ruff: noqa: F811
import json

import pytest

from tests.e2e.harness import ApiError, eventually
from tests.e2e.harness.shared_operator import operator, shared_operator  # noqa: F401
from tests.job_manifests import job, task


def minimums(cluster):
    """As the Job's spec, its status and its PodGroup have it."""
    stored, group = cluster.get("vcjob", "train"), cluster.list("pg")[0]
    return (
        stored["spec"]["minAvailable"],
        stored["status"]["minAvailable"],
        group["spec"]["minMember"],
    )


def scale(cluster, replicas):
    change = {"op": "replace", "path": "/spec/tasks/1/replicas", "value": replicas}
    cluster.patch("vcjob", "train", [change])


def test_min_available_is_filled_in_and_follows_the_tasks_until_someone_sets_it(cluster, operator):
    cluster.create(job(task("ps", 2, minAvailable=1), task("worker", 3)))
    eventually(lambda: minimums(cluster), (4, 4, 4))
    scale(cluster, 1)
    eventually(lambda: minimums(cluster), (2, 2, 2))
    scale(cluster, 5)
    eventually(lambda: minimums(cluster), (6, 6, 6))

    cluster.patch("vcjob", "train", {"spec": {"minAvailable": 5}})
    eventually(lambda: "derivedMinAvailable" not in cluster.get("vcjob", "train")["spec"])
    cluster.patch("vcjob", "train", {"spec": {"minAvailable": 6}})
    scale(cluster, 9)
    eventually(lambda: cluster.list("pg")[0]["spec"]["minTaskMember"]["worker"], 9)
    eventually(lambda: minimums(cluster), (6, 6, 6))
    with pytest.raises(ApiError, match="must not exceed the total"):
        scale(cluster, 1)


def test_unknown_arguments_warn_and_a_template_may_mount_the_plugins_volumes(
    cluster, operator, start_operator
):
    start_operator(roles="webhook", webhook=["vcjob"])
    cluster.add_nodes(1)
    mounts = [{"name": f"train-{name}", "mountPath": f"/{name}"} for name in ("svc", "ssh")]
    plugins = {"svc": [], "ssh": ["--no-root", "--ssh-port=2222"], "pytorch": ["--prot=1"]}
    manifest = job(task(container={"volumeMounts": mounts}), plugins=plugins)

    printed = cluster.kubectl("create", "-f-", input=json.dumps(manifest)).stderr

    (event,) = eventually(lambda: cluster.events("train", "UnknownArgument"))
    for text in (printed, event["message"]):
        assert "plugin ssh: skipped the unknown argument '--no-root'" in text
        assert "did you mean '--port'?" in text
    eventually(cluster.running, {"train-worker-0"})
    volumes = {v["name"]: v for v in cluster.get("pod", "train-worker-0")["spec"]["volumes"]}
    assert volumes["train-svc"]["configMap"]["name"] == "train-svc"
    assert volumes["train-ssh"]["secret"]["secretName"] == "train-ssh"
    assert cluster.get("vcjob", "train")["spec"]["minAvailable"] == 1
