import contextlib

import pytest

from tests.e2e.harness import GPU, ApiError, consistently, eventually, gang, pod, pod_group
from tests.e2e.test_queues import CAPACITY, EXAMPLES, gpus
from volcano_py.sandbox.api import Api

GATE = "--feature-gates=NamespaceQueue=true"
SCHEDULING = "scheduling.volcano.sh"
QUEUE_NAME = f"{SCHEDULING}/queue-name"


def namespace_queue(name, namespace, **spec):
    metadata = {"name": name, "namespace": namespace}
    typed = {"apiVersion": f"{SCHEDULING}/v1beta1", "kind": "NamespaceQueue"}
    return {**typed, "metadata": metadata, "spec": spec}


def verdict(cluster, name, namespace=None):
    found = [cluster.condition("nq", name, type_, namespace) for type_ in ("Authorized", "Ready")]
    return [f"{condition['status']} {condition['reason']}" for condition in found]


READY = ["True NamespaceAllowed", "True Ready"]


@pytest.fixture
def tenant(cluster):
    """A ServiceAccount that may manage queues and work in the test's namespace, and no more."""
    typed = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "tenant"}}
    resources = ["namespacequeues", "podgroups", "pods", "commands"]
    rule = {"apiGroups": ["", SCHEDULING, "bus.volcano.sh"], "resources": resources, "verbs": ["*"]}
    account = {"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "tenant"}
    cluster.create(
        typed | {"kind": "Role", "rules": [rule]},
        typed | {"kind": "RoleBinding", "subjects": [account], "roleRef": role},
    )
    token = cluster.sandbox.service_account_token(cluster.namespace, "default")
    with contextlib.closing(Api(cluster.sandbox.write_kubeconfig("tenant", token))) as api:
        eventually(lambda: api.items("nq", cluster.namespace), [])
        yield api


def test_the_gate_needs_hierarchical_capacity(start_operator):
    operator = start_operator(GATE, wait=False)
    assert operator.wait() == 1
    assert "capacity with enableHierarchy: true" in operator.log
    assert "Traceback" not in operator.log


def test_the_example_runs_and_its_queue_drains_before_it_goes(cluster, start_operator, tenant):
    start_operator(GATE, config=CAPACITY, webhook=["queue", "nq", "pg", "vcjob"])
    cluster.add_nodes(1, gpus=8)
    mine, other = cluster.namespace, cluster.add_namespace()
    cluster.create((EXAMPLES / "namespace-queue.yaml").read_text().replace("team-a", mine))
    eventually(lambda: len(cluster.running()), 2)
    eventually(lambda: verdict(cluster, "training"), READY)
    eventually(lambda: cluster.get("nq", "training")["status"]["allocated"][GPU], "2")
    assert cluster.get("queue", "default")["spec"]["allowedNamespaces"] == ["*"]
    assert f"└─ {mine}/training" in cluster.cli("queue", "list").stdout

    cluster.add_queue("private", allowedNamespaces=[other])
    cluster.create(namespace_queue("theirs", other, parent="cluster/private"))
    for manifest, why in (
        (namespace_queue("q", mine, parent="cluster/private"), "allowedNamespaces"),
        (namespace_queue("q", mine, parent="cluster/root"), "not cluster/root"),
        (namespace_queue("q", mine, parent="cluster/gone"), "does not exist"),
        (namespace_queue("q", mine, parent=f"{other}/theirs"), "the parent must be"),
        (namespace_queue("q", mine, parent="cluster/gpu-shared"), "attached .* already"),
        (namespace_queue("q", mine, parent="training", capability=gpus(9)), "above that of"),
        (namespace_queue("q", other, parent="theirs"), "forbidden"),
        (pod_group("g", 1, namespace=mine, queue="private"), "allowedNamespaces"),
        (pod_group("g", 1, namespace=mine, queue=f"{other}/theirs"), "is neither"),
        (pod_group("g", 1, namespace=mine, queue="namespace/theirs"), "does not exist"),
    ):
        with pytest.raises(ApiError, match=why):
            tenant.create(manifest)

    training = cluster.path("nq", "training")
    with pytest.raises(ApiError, match="Closed and drained"):
        cluster.patch("nq", "training", {"spec": {"parent": "cluster/default"}})
    with pytest.raises(ApiError, match="is attached"):
        cluster.patch("queue", "gpu-shared", {"spec": {"allowedNamespaces": []}})
    assert "is Closing" in cluster.cli("queue", "close", f"{mine}/training").stdout
    assert verdict(cluster, "training")[1] == "False QueueClosing"
    with pytest.raises(ApiError, match="must be drained"):
        tenant.request("DELETE", training)
    assert len(cluster.running()) == 2
    cluster.finish(*cluster.running())
    eventually(lambda: verdict(cluster, "training")[1], "False QueueClosed")
    cluster.patch("queue", "gpu-shared", {"spec": {"allowedNamespaces": []}})
    tenant.request("DELETE", training)

    cluster.delete("namespace", other)
    cluster.api.request("DELETE", cluster.path("nq", namespace=other))
    assert not cluster.list("nq", namespace=other)


def test_a_tenant_gains_nothing_even_with_no_webhook(cluster, start_operator, tenant):
    mine, other = cluster.namespace, cluster.add_namespace()
    cluster.add_queue("granted", allowedNamespaces=[mine], deserved=gpus(2))
    cluster.add_queue("private", allowedNamespaces=[other], deserved=gpus(6))
    cluster.create(namespace_queue("theirs", other, parent="cluster/private"))
    start_operator(GATE, config=CAPACITY)

    greedy = {"priority": 1000, "deserved": gpus(2), "guarantee": {"resource": gpus(2)}}
    everything = {"deserved": gpus(8), "guarantee": {"resource": gpus(8)}}
    tenant.create(namespace_queue("greedy", mine, parent="cluster/granted", **greedy))
    tenant.create(namespace_queue("hoard", mine, **everything))
    tenant.create(namespace_queue("intruder", mine, parent="cluster/private", **everything))
    eventually(lambda: verdict(cluster, "greedy"), READY)
    eventually(lambda: verdict(cluster, "hoard"), READY)
    eventually(lambda: verdict(cluster, "intruder"), ["False NamespaceNotAllowed"] * 2)
    for path in (cluster.path("queue", "granted"), cluster.path("nq", "intruder", None, "status")):
        with pytest.raises(ApiError, match="forbidden"):
            tenant.request("PATCH", path, {}, content_type="application/merge-patch+json")

    target = {"apiVersion": f"{SCHEDULING}/v1beta1", "kind": "Queue", "name": "private", "uid": ""}
    typed = {"apiVersion": "bus.volcano.sh/v1alpha1", "kind": "Command"}
    metadata = {"name": "close", "namespace": mine}
    tenant.create(typed | {"metadata": metadata, "action": "CloseQueue", "target": target})
    eventually(lambda: cluster.events("close", "CommandRefused"))

    routes = ("private", f"{other}/theirs", "namespace/theirs", "namespace/intruder")
    for number, queue in enumerate(routes):
        tenant.create(
            pod(f"route-{number}", namespace=mine, annotations={QUEUE_NAME: queue}, gpus=1)
        )
    for manifest in gang("mine", 8, namespace=mine, min_member=1, queue="namespace/greedy", gpus=1):
        tenant.create(manifest)
    cluster.add_gang("theirs", 8, namespace=other, min_member=1, queue="namespace/theirs", gpus=1)
    for name, namespace in (("mine-7", mine), ("theirs-7", other)):
        eventually(lambda n=name, s=namespace: cluster.condition("pod", n, "PodScheduled", s))
    cluster.add_nodes(1, gpus=8)

    eventually(lambda: (len(cluster.bound()), len(cluster.bound(namespace=other))), (2, 6))
    for number in range(len(routes)):
        assert (
            cluster.condition("pod", f"route-{number}", "PodScheduled")["reason"]
            == "QueueUnavailable"
        )

    tenant.request("DELETE", cluster.path("pg", "mine"))
    for name in ("greedy", "hoard"):
        tenant.request("DELETE", cluster.path("nq", name))
    tenant.create(pod("late", namespace=mine, annotations={QUEUE_NAME: "namespace/greedy"}, gpus=1))
    eventually(lambda: "deleted" in cluster.condition("pod", "late", "PodScheduled")["message"])
    eventually(lambda: cluster.get("queue", "granted")["status"]["allocated"][GPU], "2")
    consistently(lambda: cluster.get("queue", "granted")["status"]["allocated"][GPU], "2")

    def versions():
        queues = cluster.list("queue") + cluster.list("nq", namespace="")
        return [queue["metadata"]["resourceVersion"] for queue in queues]

    eventually(lambda: consistently(versions, versions(), seconds=1.5))
