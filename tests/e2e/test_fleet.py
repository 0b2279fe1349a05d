"""Failing nodes, maintenance and autoscaling on the API server, with the chart's rights."""

import json
import time
from pathlib import Path

import pytest
import yaml

from tests.e2e.harness import ApiError, eventually, node
from tests.e2e.harness.accounts import HOW_TO_GRANT
from tests.e2e.harness.chart import NAMESPACE, RELEASE, render
from tests.e2e.harness.cleanup import Cleanup
from tests.e2e.harness.cluster import Cluster
from tests.e2e.harness.operator import Operator
from tests.job_manifests import job, task
from volcano_py.api import keys, provisioning
from volcano_py.api.provisioning import PROVISIONING_REQUEST
from volcano_py.kube.client import MERGE_PATCH
from volcano_py.sandbox.api import Api
from volcano_py.sandbox.kubelet.script import STOP_SECONDS
from volcano_py.simulation.presets import presets

CONFIG = presets()["gpu-cluster"] + "  - name: autoscaling\n"
EXAMPLES = Path(__file__).parents[2] / "examples/fleet"
WHOLE_NODE = {"resources": {"limits": {"nvidia.com/gpu": 8}}}
# All that the tests need of Cluster Autoscaler's definition: the names, and a status.
REQUESTS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: provisioningrequests.autoscaling.x-k8s.io}
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names: {kind: ProvisioningRequest, plural: provisioningrequests}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


@pytest.fixture(scope="module")
def operator(sandbox, stored_kinds, accounts):
    """It has the roles that the chart adds for this config, and the policies that limit them."""
    cleanup, home = Cleanup(sandbox.api, stored_kinds), Cluster(sandbox)
    chart = render(f"--set-literal=scheduler.config={CONFIG}")
    names = f"{RELEASE}-fence", f"{RELEASE}-autoscaling"
    added = [each for (_, name), each in chart.items() if name in names]
    for binding in (each for each in added if "subjects" in each):
        binding["subjects"].append(binding["subjects"][0] | {"name": f"{RELEASE}-both"})
    added.append(yaml.safe_load(REQUESTS))
    home.create(added)
    started = Operator(home, accounts.token(), config=CONFIG).start()
    eventually(lambda: home.names("queue"), {"root", "default"})
    yield started
    started.kill()
    for each in added:
        home.delete(sandbox.api.kind_of(each), each["metadata"]["name"])
    cleanup.run()
    assert not started.refusals(), HOW_TO_GRANT


def add_rack(cluster, name, nodes):
    members = [{"type": "Node", "selector": {"exactMatch": {"name": each}}} for each in nodes]
    typed = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
    cluster.create(typed | {"metadata": {"name": name}, "spec": {"tier": 1, "members": members}})


def set_fault(cluster, name, status):
    conditions = {"conditions": [{"type": "GpuMemWatch", "status": status, "reason": "Ecc"}]}
    cluster.patch("node", name, {"status": conditions}, subresource="status", strategic=True)


def node_annotation(cluster, name, key):
    return cluster.get("node", name)["metadata"].get("annotations", {}).get(key)


def terminating(cluster, labels):
    pods = cluster.pods(labels=labels).items()
    return [name for name, pod in pods if "deletionTimestamp" in pod["metadata"]]


@pytest.mark.parametrize("size", [4, pytest.param(64, marks=pytest.mark.long)])
def test_three_failed_nodes_are_replaced_from_spares_in_the_same_rack(operator, cluster, size):
    rack = cluster.add_nodes(size + 3, gpus=8)
    add_rack(cluster, "rack", rack)
    cluster.add_nodes(1, gpus=8)
    topology = {"mode": "hard", "highestTierAllowed": 1}
    spares = {"annotations": {keys.SPARE_NODES: "3"}}
    cluster.create(
        job(task(replicas=size, container=WHOLE_NODE), metadata=spares, networkTopology=topology)
    )
    eventually(lambda: len(cluster.running()), size)
    failing = sorted(cluster.bound().values())[:3]
    saving = {"annotations": {keys.CHECKPOINTS_ON_TERMINATION: "true"}}
    guest = task(container=WHOLE_NODE, annotations={STOP_SECONDS: "infinity"})
    for number in range(4):
        cluster.create(job(guest, name=f"guest{number}", metadata=saving))
    eventually(lambda: len(cluster.running()), size + 4)

    began = time.monotonic()
    for name in failing:
        set_fault(cluster, name, "True")
    guests, members = f"{keys.JOB_NAME}!=train", f"{keys.JOB_NAME}=train"
    eventually(lambda: len(terminating(cluster, guests)), 3)
    borrowers, freed = terminating(cluster, guests), time.monotonic()
    cluster.release(*borrowers)
    eventually(lambda: set(cluster.bound(labels=members).values()), set(rack) - set(failing))
    print(f"borrowers evicted {freed - began:.2f} s after the first fault")
    print(f"replacements bound {time.monotonic() - freed:.2f} s after the borrowers stopped")

    told = eventually(lambda: cluster.events("train", "NodeUnfit"))
    assert "has the condition GpuMemWatch (Ecc)" in told[0]["message"]
    eventually(lambda: node_annotation(cluster, failing[0], keys.REPAIRED_AT), "pending")
    set_fault(cluster, failing[0], "False")
    eventually(lambda: node_annotation(cluster, failing[0], keys.REPAIRED_AT).endswith("Z"))


@pytest.mark.long
def test_the_example_with_spares_keeps_two_nodes_from_other_work(operator, cluster):
    add_rack(cluster, "rack", cluster.add_nodes(10, gpus=8))
    cluster.create((EXAMPLES / "spares.yaml").read_text())
    eventually(lambda: len(cluster.running()), 8)
    cluster.add_pod("other", gpus=1)
    eventually(
        lambda: "2 kept as spares" in cluster.condition("pod", "other", "PodScheduled")["message"]
    )


@pytest.mark.long
def test_the_pytorch_example_makes_a_gang_that_promises_to_checkpoint(operator, cluster):
    cluster.create((EXAMPLES / "pytorch-resume.yaml").read_text())
    eventually(lambda: len(cluster.pods()), 2)
    (group,) = cluster.list("podgroups.scheduling.volcano.sh")
    assert group["metadata"]["annotations"][keys.CHECKPOINTS_ON_TERMINATION] == "true"


@pytest.mark.long
def test_the_sweep_example_counts_no_reclaimed_trial_as_failed(operator, cluster):
    cluster.add_nodes(1, cpu=10)
    cluster.create((EXAMPLES / "sweep.yaml").read_text().replace("sleep 60", "sleep 3600"))
    eventually(lambda: len(cluster.running()), 10)
    cluster.add_queue("owners", deserved={"cpu": 9})
    cluster.add_gang("owner", 9, cpu=1, queue="owners")
    eventually(lambda: len(cluster.running("owner")), 9)

    def excused():
        key = "batch.kubernetes.io/job-index-ignored-failure-count"
        return sum(key in pod["metadata"]["annotations"] for pod in cluster.pods().values())

    eventually(excused, 9)
    assert "failed" not in cluster.get("jobs.batch", "sweep")["status"]


def test_a_window_from_the_command_line_keeps_work_away_until_it_is_removed(operator, cluster):
    serviced, odd = cluster.add_nodes(1, gpus=8, labels={"row": "a"}) + cluster.add_nodes(1)
    add_rack(cluster, "rack", [serviced])
    cluster.cli("maintenance", "add", "--hypernode=rack", "--start=+1h", "--duration=4h")
    cluster.annotate("node", odd, {keys.MAINTENANCE: "Friday"})
    (warning, *_) = eventually(
        lambda: cluster.events(odd, "UnreadableMaintenanceWindow", "default")
    )
    assert "'Friday' is not START/END" in warning["message"]

    cluster.add_pod("train", gpus=8)
    eventually(
        lambda: "due for maint" in cluster.condition("pod", "train", "PodScheduled")["message"]
    )
    listed = json.loads(cluster.cli("maintenance", "list", "-ojson").stdout)
    assert [(row["node"], row["state"][:8]) for row in listed] == [
        (serviced, "Upcoming"),
        (odd, "Unreadab"),
    ]
    cluster.cli("maintenance", "remove", "--selector=row=a")
    eventually(cluster.bound, {"train": serviced})


def test_a_job_is_provisioned_from_zero_nodes(operator, cluster):
    def requests():
        return cluster.list(PROVISIONING_REQUEST)

    def annotated(key):
        return [pod["metadata"]["annotations"].get(key) for pod in cluster.pods().values()]

    cluster.create(job(task(replicas=2, container=WHOLE_NODE)))
    (request,) = eventually(requests)
    name, (pod_set,) = request["metadata"]["name"], request["spec"]["podSets"]
    template = cluster.get("podtemplate", pod_set["podTemplateRef"]["name"])["template"]
    assert pod_set["count"] == 2
    assert template["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "8"}
    eventually(lambda: annotated(provisioning.CONSUMES), [name] * 2)
    reason = "AwaitingNodes"
    eventually(lambda: cluster.condition("pod", "train-worker-0", "PodScheduled")["reason"], reason)

    provisioned = {"status": {"conditions": [{"type": "Provisioned", "status": "True"}]}}
    cluster.patch(PROVISIONING_REQUEST, name, provisioned, subresource="status")
    cluster.create(node("new-0", gpus=8))
    cluster.add_pod("small", gpus=1)
    eventually(lambda: cluster.condition("pod", "small", "PodScheduled")["status"], "False")
    cluster.delete("pod", "small")
    cluster.create(node("new-1", gpus=8))

    eventually(lambda: annotated("karpenter.sh/do-not-disrupt"), ["true"] * 2)
    eventually(lambda: requests() + cluster.list("podtemplates"), [])


def test_the_scheduler_may_write_no_annotation_on_a_node_but_its_own(operator, cluster):
    (name,) = cluster.add_nodes()
    token = cluster.sandbox.service_account_token(NAMESPACE, f"{RELEASE}-scheduler")
    scheduler = Api(cluster.sandbox.write_kubeconfig("scheduler.kubeconfig", token))

    def annotate(key):
        body = {"metadata": {"annotations": {key: "2020-01-01T00:00:00Z"}}}
        scheduler.request("PATCH", cluster.path("node", name), body, content_type=MERGE_PATCH)

    annotate(keys.REPAIRED_AT)
    with pytest.raises(ApiError, match="volcano-py may change nothing on a node but"):
        annotate(keys.MAINTENANCE)
    scheduler.close()
