"""`volcano-py job`, run by a researcher who has one namespace."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.e2e.harness import Operator, eventually
from tests.e2e.harness.chart import render
from tests.e2e.harness.kubelet_logs import serving_logs
from tests.e2e.harness.researcher import Researcher, table
from tests.e2e.harness.shared_operator import operator, shared_operator  # noqa: F401
from tests.job_manifests import job
from volcano_py.api import keys
from volcano_py.sandbox import manifests

pytestmark = pytest.mark.usefixtures("operator")
IMAGE = ("--image", "busybox:1.36.1")


@pytest.fixture(scope="module")
def chart():
    return render()


@pytest.fixture
def me(cluster, chart):
    return Researcher(cluster, chart)


def phase(me, name):
    return table(me.says("job", "list")).get(name, {}).get("PHASE")


def group_of(cluster, name):
    return cluster.find("pg", f"{name}-{cluster.get('vcjob', name)['metadata']['uid']}")


def template(**options):
    return {"metadata": {"labels": {"app": "x"}}, "spec": manifests.pod("", **options)["spec"]}


def batch_job(name, **options):
    metadata = {"name": name, "annotations": {keys.GROUP_MIN_MEMBER: "2"}}
    spec = {"parallelism": 2, "completions": 2, "backoffLimit": 0, "template": template(**options)}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def in_background(me, *arguments):
    command = [sys.executable, "-m", "volcano_py", *arguments, "--kubeconfig", me.kubeconfig]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_a_submitted_job_runs_on_its_model_and_wait_gives_its_result(cluster, me):
    cluster.add_nodes(gpus=8, labels={keys.GPU_MODEL: "L4"})
    wanted = cluster.add_nodes(2, gpus=8, labels={keys.GPU_MODEL: "H100"})
    flags = ("--replicas", "2", "--gpus", "8", "--gpu-model", "H100", "--time", "2h")

    me.says("job", "submit", "train", *IMAGE, *flags, "--framework", "pytorch", "--", "train", "-n")
    eventually(cluster.running, {"train-worker-0", "train-worker-1"})

    assert sorted(cluster.bound().values()) == wanted
    (container,) = cluster.get("pod", "train-worker-1")["spec"]["containers"]
    env = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert (env["RANK"], env["WORLD_SIZE"], container["command"]) == ("1", "2", ["train", "-n"])
    assert env["MASTER_ADDR"] == "train-worker-0.train"
    assert group_of(cluster, "train")["metadata"]["annotations"][keys.MAX_RUN_TIME] == "2h"
    assert "already exists" in me.is_refused("job", "submit", "train", *IMAGE)
    assert me.run("job", "wait", "train", "--timeout", "100ms").exit_code == 124
    cluster.finish("train-worker-0", exit_code=3)
    failed = me.run("job", "wait", "train")
    assert failed.exit_code == 1 and failed.stdout.startswith("job train is Failed")
    assert cluster.find("pod", "train-worker-0"), "the log of the failure must stay"

    me.says("job", "submit", "quick", *IMAGE, "--", "true")
    assert me.says("job", "wait", "quick") == "job quick is Completed\n"


@pytest.mark.parametrize(("framework", "launcher"), [("mpi", "master"), ("ray", "driver")])
def test_the_end_of_a_launcher_is_the_end_of_its_job(cluster, me, framework, launcher):
    cluster.add_nodes(2, gpus=8)
    flags = ("--replicas", "2", "--gpus", "8", "--framework", framework, "--dry-run")
    cluster.create(yaml.safe_load(me.says("job", "submit", "run", *IMAGE, *flags, "--", "work")))
    eventually(lambda: len(cluster.running()), 3)
    cluster.finish(f"run-{launcher}-0")
    me.says("job", "wait", "run")


def test_wait_gives_the_result_of_a_job_that_is_deleted_as_it_ends(cluster, me):
    cluster.add_nodes()
    cluster.create(job(ttlSecondsAfterFinished=0))
    eventually(cluster.running, {"train-worker-0"})
    me.says("job", "suspend", "train")
    with in_background(me, "job", "wait", "train") as waiting:
        assert "is suspended; waiting" in waiting.stderr.readline()
        assert phase(me, "train") == "Suspended"
        assert me.says("explain", "train").startswith(f"Job {me.namespace}/train is suspended.")
        eventually(cluster.pods, {})
        me.says("job", "resume", "train")
        eventually(cluster.running, {"train-worker-0"})
        cluster.finish("train-worker-0")
        assert (waiting.wait(60), waiting.stdout.read()) == (0, "job train is Completed\n")


def test_logs_are_read_and_followed_through_the_api_server(cluster, me):
    with serving_logs(cluster.sandbox.certificate) as kubelet:
        cluster.create(kubelet.node("logging"))
        me.says("job", "submit", "train", *IMAGE, "--replicas", "2")
        eventually(lambda: len(cluster.running()), 2)
        kubelet.written = {"train-worker-1": "one\nhalf of twö".encode()}

        partly = me.run("job", "logs", "train")
        assert partly.stdout == "[train-worker-1] one\n[train-worker-1] half of twö\n"
        assert partly.exit_code == 1 and "Cannot read the log of train-worker-0" in partly.stderr
        assert "did you mean 'worker'" in me.is_refused("job", "logs", "train", "-c", "worke")

        kubelet.written = {f"train-worker-{n}": b"old\nlast\n" for n in range(3)}
        with in_background(me, "job", "logs", "train", "-f", "--tail", "1") as following:

            def lines(count):
                return sorted(following.stdout.readline().strip() for _ in range(count))

            assert lines(2) == ["[train-worker-0] last", "[train-worker-1] last"]
            kubelet.coming["train-worker-1"].put(b"news\n")
            assert lines(1) == ["[train-worker-1] news"]
            me.says("job", "resize", "train", "--replicas", "3")
            assert lines(2) == ["[train-worker-2] last", "[train-worker-2] old"]
            for pod in kubelet.written:
                cluster.finish(pod)
                kubelet.coming[pod].put(None)
            assert (following.wait(60), following.stdout.read()) == (0, "")


def test_every_kind_of_gang_is_listed_and_controlled(cluster, me):
    cluster.add_nodes()
    served = {"replicas": 2, "selector": {"matchLabels": {"app": "x"}}}
    served["template"] = template(restartPolicy="Always")
    cluster.create(
        job(),
        batch_job("sweep"),
        batch_job("theirs", scheduler="default-scheduler"),
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "web"},
            "spec": served,
        },
    )
    cluster.add_gang("by-hand", 2)
    cluster.add_pod("sweep")
    eventually(lambda: len(cluster.running()), 8)

    def listed():
        header, *rows = map(str.split, me.says("job", "list").splitlines())
        columns = [header.index(name) for name in ("NAME", "KIND", "QUEUE", "PHASE", "RUNNING")]
        return sorted(" ".join(row[column] for column in columns) for row in rows)

    expected = [
        "by-hand podgroup default Running 2",
        "sweep job.batch default Running 2",
        "sweep pod default Running 1",
        "train vcjob default Running 1",
        "web deployment default Running 2",
    ]
    eventually(listed, expected)
    assert len(json.loads(me.says("job", "list", "-o", "json"))["items"]) == 1
    assert len(json.loads(me.says("job", "list", "-o", "json", "--all-kinds"))["items"]) == 5
    assert "say job.batch/sweep or pod/sweep" in me.is_refused("job", "delete", "sweep")
    assert "has no such state" in me.is_refused("job", "suspend", "train", "web")
    assert "2 of 2 pods" in me.says("job", "describe", "by-hand")
    cluster.finish("sweep", exit_code=1)
    assert me.run("job", "wait", "pod/sweep").stdout == "pod sweep is Failed\n"
    me.says("job", "delete", "pod/sweep", "web", "pg/by-hand", "train")
    eventually(lambda: len(cluster.running()), 2)

    me.says("job", "suspend", "sweep")
    eventually(cluster.running, set())
    assert phase(me, "sweep") == "Suspended"
    assert " is suspended." in me.says("explain", "sweep")
    me.says("job", "resume", "sweep")
    eventually(lambda: len(cluster.running()), 2)
    cluster.finish(*cluster.running())
    me.says("job", "wait", "sweep")
    me.says("job", "delete", "sweep")
    eventually(lambda: all(name.startswith("theirs") for name in cluster.pods()))


def test_another_operators_job_is_suspended_by_its_own_field(cluster, chart):
    version = {"name": "v1", "served": True, "storage": True}
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    names = {"kind": "PyTorchJob", "plural": "pytorchjobs"}
    spec = {"group": "kubeflow.org", "scope": "Namespaced", "names": names}
    spec["versions"] = [version | {"schema": {"openAPIV3Schema": schema}}]
    typed = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    cluster.sandbox.install_crds(
        [typed | {"metadata": {"name": "pytorchjobs.kubeflow.org"}, "spec": spec}]
    )
    typed = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
    made = cluster.create(typed | {"metadata": {"name": "bert"}, "spec": {}})
    group = manifests.pod_group("bert", 2)
    owner = {"name": "bert", "uid": made["metadata"]["uid"], "controller": True}
    group["metadata"]["ownerReferences"] = [typed | owner]
    cluster.create(group)
    admin = Researcher(cluster, chart)
    assert table(admin.says("job", "list"))["bert"]["KIND"] == "pytorchjob"
    admin.kubeconfig = cluster.kubeconfig

    admin.says("job", "suspend", "bert")
    cluster.delete("pg", "bert")  # As its operator would.

    assert cluster.get("pytorchjob", "bert")["spec"] == {"runPolicy": {"suspend": True}}
    assert phase(admin, "bert") == "Suspended"
    ended = {"conditions": [{"type": "Succeeded", "status": "True"}]}
    cluster.patch("pytorchjob", "bert", {"status": ended})
    assert admin.says("job", "wait", "bert") == "pytorchjob bert is Completed\n"
    admin.says("job", "delete", "bert")
    assert cluster.names("pytorchjob") == set()


@pytest.fixture
def webhook(cluster, accounts):
    process = Operator(cluster, accounts.token("webhook", True), roles="webhook", webhook=["vcjob"])
    process.start().register_webhook()
    yield
    process.kill()
    process.unregister_webhook()


def test_waiting_jobs_are_edited_and_partitions_resized(cluster, me, webhook):
    cluster.add_nodes(2, gpus=8)
    cluster.add_queue("full", capability={manifests.GPU: 0})
    cluster.add_priority_class("urgent", 100)
    flags = ("--gpus", "1", "--replicas", "4", "--partition-size", "2")
    eventually(lambda: me.run("job", "submit", "train", *IMAGE, *flags, "-q", "full").exit_code, 0)
    sweep = batch_job("sweep", gpus=1)
    sweep["spec"]["template"]["metadata"]["annotations"] = {keys.QUEUE_NAME: "full"}
    cluster.create(sweep)
    cluster.add_gang("by-hand", 2, gpus=1, queue="full")
    eventually(lambda: len(cluster.names("pg")) == 3 and len(cluster.pods()) == 4)

    me.says("job", "edit", "train", "--priority", "urgent", "--estimate", "90m")
    eventually(lambda: group_of(cluster, "train")["spec"].get("priorityClassName"), "urgent")
    assert group_of(cluster, "train")["metadata"]["annotations"][keys.RUNNING_ESTIMATE] == "90m"
    assert "queue/nope" in me.is_refused("job", "edit", "train", "--queue", "nope")
    assert "never changes" in me.is_refused("job", "edit", "sweep", "--priority", "urgent")
    assert cluster.running() == set()
    for name in ("train", "sweep", "by-hand"):
        me.says("job", "edit", name, "--queue", "default", "--estimate", "1h")
    eventually(lambda: len(cluster.running()), 8)
    eventually(lambda: {g["spec"]["queue"] for g in cluster.list("pg")}, {"default"})
    eventually(lambda: phase(me, "train"), "Running")
    assert "suspend it first" in me.is_refused("job", "edit", "train", "--queue", "full")

    def uids():
        pods = cluster.list("pods", f"{keys.JOB_NAME}=train")
        return {p["metadata"]["uid"] for p in pods if p["status"]["phase"] == "Running"}

    first = uids()
    assert "5 is no multiple" in me.is_refused("job", "resize", "train", "--replicas", "5")
    me.says("job", "resize", "train", "--partitions", "3")
    eventually(lambda: len(uids()), 6)
    assert first < uids()
    assert cluster.get("pod", "train-worker-5")["metadata"]["labels"][keys.PARTITION_ID] == "2"
    me.says("job", "resize", "train", "--replicas", "2")
    eventually(lambda: len(uids()), 2)
    assert uids() < first and phase(me, "train") == "Running"
