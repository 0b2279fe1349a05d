"""`explain`, `snapshot` and `top`, with the rights of an administrator and of a tenant."""

import json
import os
import pty
import select
import subprocess
import sys

import pytest
import yaml

from tests.e2e.harness import eventually
from tests.e2e.harness.chart import render
from tests.job_manifests import job, task
from tests.unit.support.explaining import cli
from volcano_py.sandbox.manifests import GPU

SECRET = "hunter2"
PREEMPTING = """
actions: "enqueue, allocate, preempt"
tiers: [plugins: [{name: priority}, {name: gang}, {name: predicates}]]
"""


def gpu_job(name, replicas, **spec):
    container = {"resources": {"limits": {GPU: 8}}, "command": ["train", SECRET]}
    container["env"] = [{"name": "TOKEN", "value": SECRET}]
    return job(task(replicas=replicas, container=container), name=name, **spec)


def account(cluster, name, rules, *, everywhere):
    """Give the kubeconfig of a ServiceAccount with these rights."""
    kind, rbac = "ClusterRole" if everywhere else "Role", "rbac.authorization.k8s.io"
    subject = {"kind": "ServiceAccount", "name": name, "namespace": cluster.namespace}
    common = {"apiVersion": f"{rbac}/v1", "metadata": {"name": f"{name}-{cluster.namespace}"}}
    role = {"apiGroup": rbac, "kind": kind, "name": common["metadata"]["name"]}
    cluster.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}},
        common | {"kind": kind, "rules": rules},
        common | {"kind": f"{kind}Binding", "roleRef": role, "subjects": [subject]},
    )
    token = cluster.sandbox.service_account_token(cluster.namespace, name)
    return cluster.sandbox.write_kubeconfig(name, token, namespace=cluster.namespace)


def said(*arguments):
    result = cli("explain", *arguments, "-o", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["items"][0]


def writes(cluster):
    """The API server's own count of the requests that could write, refused or dry ones too."""
    text = cluster.api.run(cluster.api.client.request("GET", "/metrics")).decode()
    return {
        line
        for line in text.splitlines()
        if line.startswith("apiserver_request_total{")
        if not any(f'verb="{verb}"' in line for verb in ("GET", "LIST", "WATCH"))
        if 'resource="leases"' not in line  # Its own heartbeat.
    }


def test_an_administrator_a_tenant_and_a_snapshot_give_the_same_reason(cluster, operator, tmp_path):
    cluster.add_nodes(2, gpus=8)
    cluster.create(gpu_job("resident", 1, runningEstimate="2h"))
    eventually(cluster.running, {"resident-worker-0"})
    cluster.add_gang("gang", 2, gpus=8)
    cluster.kubectl("apply", "-f", "-", input=yaml.safe_dump(gpu_job("large", 3)))
    eventually(lambda: "24" in cluster.get("vcjob", "large")["status"]["state"]["message"])
    eventually(
        lambda: cluster.condition("pg", "gang", "Unschedulable")["reason"], "NotEnoughResources"
    )
    admin = ("--kubeconfig", cluster.kubeconfig)
    rules = [
        {"apiGroups": ["scheduling.volcano.sh"], "resources": ["podgroups"], "verbs": ["list"]}
    ]
    tenant = ("--kubeconfig", account(cluster, "tenant", rules, everywhere=False))
    file = tmp_path / "snapshot.json"
    cli("snapshot", file, *admin)
    offline = ("--snapshot", file, "-n", cluster.namespace)

    for name in ("large", "gang"):
        whole, own = said(name, *admin), said(name, *tenant)
        assert whole == said(name, *offline)
        assert (whole["verdict"], whole["recordedReason"], whole["waiting"]) == ("Waits", None, 2)
        assert own["reason"].endswith(whole["reason"])
        assert (own["queue"], own["position"]) == ("default", None)
    assert whole["expectedStart"]
    assert whole["remedy"].endswith(f"now used by {cluster.namespace}/resident")
    assert said("resident", *tenant)["verdict"] == "Placed"
    assert SECRET in json.dumps(cluster.list("pg") + cluster.list("pods"))
    assert SECRET not in file.read_text()

    refused = cli("explain", "-f", "-", *tenant, input=yaml.safe_dump(gpu_job("new", 1)))
    assert "a dry run reads the whole cluster" in refused.stderr
    assert "cannot list pods" in cli("snapshot", file, *tenant).stderr
    assert said("gang", *offline) == whole, "a failed snapshot must leave the old file"

    screen = cli("top", *admin).stdout
    assert f"8 of 16 {GPU} in use on 2 nodes; 2 waiting" in screen
    assert whole["reason"] in screen

    cluster.cli("job", "suspend", "large")
    eventually(lambda: "job resume large" in said("large", *admin)["remedy"])


def test_a_dry_run_writes_nothing_and_foretells_what_then_happens(
    cluster, start_operator, tmp_path
):
    operator = start_operator(config=PREEMPTING)
    cluster.add_nodes(2, gpus=8)
    cluster.add_priority_class("urgent", 100)
    cluster.create(gpu_job("low", 1))
    eventually(cluster.running, {"low-worker-0"})
    operator.freeze()
    urgent = gpu_job("urgent", 2, priorityClassName="urgent")
    (file := tmp_path / "job.yaml").write_text(yaml.safe_dump(urgent))
    flags = ("-f", file, "--scheduler-conf", operator.config_file)
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    reader = account(cluster, "reader", rules, everywhere=True)
    answers = []

    def tried_in_silence():
        """The control plane may still be writing by itself, but the dry run would each time."""
        before = writes(cluster)
        answers.append(said(*flags, "--kubeconfig", cluster.kubeconfig))
        return bool(before) and writes(cluster) == before

    eventually(tried_in_silence)
    answer = said(*flags, "--kubeconfig", reader)
    assert answer == answers[-1]
    assert answer["verdict"] == "StartsAfterEvictions"
    assert [victim["pod"] for victim in answer["evictions"]] == [
        f"{cluster.namespace}/low-worker-0"
    ]

    before = writes(cluster)
    cluster.create(urgent)
    eventually(lambda: writes(cluster) != before)  # The count does notice a write.
    operator.thaw()
    eventually(cluster.bound, answer["placements"])


def test_a_batch_job_with_no_pods_says_why(cluster):
    for name, scheduler in (("paused", "volcano"), ("foreign", "default-scheduler")):
        pod = {"schedulerName": scheduler, "restartPolicy": "Never"}
        pod["containers"] = [{"name": "main", "image": "busybox"}]
        spec = {"suspend": True, "template": {"spec": pod}}
        cluster.create(
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
        )
    admin = ("--kubeconfig", cluster.kubeconfig)

    answer = said("paused", *admin)

    assert (answer["verdict"], answer["reason"]) == ("Waits", "it is suspended")
    assert "'default-scheduler', which is not ours" in cli("explain", "foreign", *admin).stderr


def test_the_config_is_that_of_the_installed_chart(cluster, accounts):
    objects = render("--set", "custom.namespace_queue_enable=true").values()
    wanted = {("Deployment", "volcano-scheduler"), ("ConfigMap", "volcano-scheduler-configmap")}
    for item in objects:
        if (item["kind"], item["metadata"]["name"]) in wanted:
            item = item | {"metadata": item["metadata"] | {"namespace": cluster.namespace}}
            cluster.create(
                item | ({"spec": item["spec"] | {"replicas": 0}} if "spec" in item else {})
            )

    result = cli("snapshot", "-", "--kubeconfig", cluster.kubeconfig)

    saved = json.loads(result.stdout)
    assert (result.stderr, saved["featureGates"]) == ("", ["NamespaceQueue"])
    assert "enableHierarchy: true" in saved["config"]


@pytest.mark.long
def test_top_follows_the_cluster_in_a_terminal_until_q(cluster):
    cluster.add_nodes(1, gpus=8)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "volcano_py", "top", "--kubeconfig", cluster.kubeconfig]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "24"}
    top = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    shown = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 65536))
        return text.encode() in shown

    try:
        eventually(lambda: shows(f"0 of 8 {GPU}"))
        cluster.add_pod("a", gpus=3, nodeName="node-0")
        eventually(lambda: shows(f"3 of 8 {GPU}"))
        os.write(ours, b"q")
        eventually(lambda: shows("\x1b[?1049l"))  # Back from the alternate screen.
        assert top.wait(30) == 0
    finally:
        top.kill()
        os.close(ours)
        os.close(theirs)
