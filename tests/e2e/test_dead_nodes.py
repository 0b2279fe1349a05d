"""The sandbox's nodes die and come back as real ones do."""

from tests.e2e.harness import consistently, eventually
from volcano_py.sandbox.kubelet.health import DEAD, UNREACHABLE


def ready(cluster, name):
    return cluster.condition("pod", name, "Ready")["status"]


def test_a_dead_node_freezes_its_pods_until_it_comes_back(cluster):
    own_taint = {"key": "example.com/team", "effect": "NoSchedule"}
    (node,) = cluster.add_nodes(taints=[own_taint])
    for name in ("stays", "deleted", "ends"):
        cluster.add_pod(name, nodeName=node)
    eventually(cluster.running, {"stays", "deleted", "ends"})

    cluster.annotate("node", node, {DEAD: "true"})

    eventually(lambda: cluster.node_health(node), ("Unknown", {"NoSchedule", "NoExecute"}))
    taints = cluster.get("node", node)["spec"]["taints"]
    assert all(taint["timeAdded"] for taint in taints if taint["key"] == UNREACHABLE)
    eventually(lambda: ready(cluster, "stays"), "False")
    cluster.delete("pod", "deleted")
    cluster.finish("ends")
    cluster.add_pod("late", nodeName=node)
    frozen = {"stays": "Running", "deleted": "Running", "ends": "Running", "late": "Pending"}
    consistently(cluster.phases, frozen)

    cluster.revive_node(node)

    eventually(cluster.phases, {"stays": "Running", "ends": "Succeeded", "late": "Running"})
    eventually(lambda: ready(cluster, "stays"), "True")
    assert cluster.get("node", node)["spec"]["taints"] == [own_taint]


def test_kubernetes_evicts_from_a_dead_node_only_once_it_is_tainted(cluster):
    (node,) = cluster.add_nodes()
    impatient = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute"}
    cluster.add_pod("web", nodeName=node, tolerations=[impatient | {"tolerationSeconds": 0}])
    eventually(cluster.running, {"web"})

    def terminating():
        return "deletionTimestamp" in cluster.get("pod", "web")["metadata"]

    cluster.kill_node(node, tainted=False)
    consistently(terminating, False)

    cluster.kill_node(node, seconds_ago=100)
    eventually(terminating)
    assert cluster.condition("pod", "web", "DisruptionTarget")["reason"] == "DeletionByTaintManager"
