"""HyperNodes, placement by them and their discovery, against the real API server."""

import json
from pathlib import Path

import pytest
import yaml

from tests.e2e.harness import consistently, eventually
from tests.fabric_server import FabricServer, host_port
from volcano_py.api.hypernode import SOURCE_LABEL, exact_manifest
from volcano_py.kube.client import ApiError

EXAMPLES = Path(__file__).parents[2] / "examples/topology"
JOB = "network-topology-job"


def example(name):
    return (EXAMPLES / name).read_text()


def node_counts(cluster, labels=""):
    return {h["metadata"]["name"]: h["status"]["nodeCount"] for h in cluster.list("hn", labels)}


def racks(cluster):
    """The rack of each bound replica, by its index."""
    bound = cluster.bound().items()
    return {
        int(pod.rpartition("-")[2]): int(node.removeprefix("node-")) // 4 for pod, node in bound
    }


def why_waiting(cluster, index):
    return cluster.condition("pod", f"{JOB}-t0-{index}", "PodScheduled")["message"]


def remove_job(cluster):
    cluster.delete("vcjob", JOB)
    for pod in cluster.pods():
        cluster.api.run(cluster.api.client.delete(cluster.path("pod", pod), gracePeriodSeconds=0))
    eventually(cluster.pods, {})


def test_the_example_jobs_land_in_their_racks_and_return_there(cluster, start_operator):
    cluster.add_nodes(8, cpu=4)
    operator = start_operator(config=example("scheduler.conf"))

    cluster.create(example("one-rack.yaml"))
    eventually(lambda: all("the cluster has none" in why_waiting(cluster, n) for n in range(8)))
    cluster.create(example("hypernodes.yaml"))
    eventually(lambda: racks(cluster), dict.fromkeys(range(4), 0))
    eventually(lambda: node_counts(cluster), {"rack-0": 4, "rack-1": 4, "spine-0": 8})
    eventually(lambda: "one tier-1 HyperNode, and rack-0 is closest" in why_waiting(cluster, 7))
    assert len(cluster.bound()) == 4
    remove_job(cluster)

    cluster.create(example("unconstrained.yaml"))
    eventually(lambda: len(cluster.running()), 2)
    assert len(set(racks(cluster).values())) == 1
    remove_job(cluster)

    cluster.create(example("partitions.yaml"))
    eventually(lambda: len(cluster.running()), 8)
    before = racks(cluster)
    assert list(before.values()) in ([0] * 4 + [1] * 4, [1] * 4 + [0] * 4)

    operator.kill()
    for index in (0, 7):
        cluster.delete("pod", f"{JOB}-t0-{index}", wait=True)
    operator.start()
    eventually(lambda: racks(cluster), before)


def test_hypernodes_are_checked_counted_and_drawn(cluster, start_operator):
    cluster.add_nodes(7, gpus=8)
    start_operator(roles="controllers", webhook=["hn"])
    cluster.create(example("hypernodes.yaml"))
    eventually(lambda: node_counts(cluster), {"rack-0": 4, "rack-1": 3, "spine-0": 7})
    cluster.add_nodes(2, gpus=8)
    eventually(lambda: node_counts(cluster), {"rack-0": 4, "rack-1": 4, "spine-0": 8})

    pattern = {"regexMatch": {"pattern": "node"}}
    for members, cause in (
        ([], "at least 1 item"),
        ([{"type": "Node", "selector": {}}], "exactly one of"),
        ([{"type": "Node", "selector": pattern | {"labelMatch": {}}}], "exactly one of"),
        ([{"type": "HyperNode", "selector": pattern}], "must be selected by exactMatch"),
        ([{"type": "Node", "selector": {"exactMatch": {"name": "A"}}}], "should match"),
        ([{"type": "Node", "selector": {"regexMatch": {"pattern": "("}}}], "not valid RE2"),
    ):
        with pytest.raises(ApiError, match=cause):
            cluster.create(exact_manifest("bad", 1, []) | {"spec": {"tier": 1, "members": members}})
    with pytest.raises(ApiError, match="less than or equal to"):
        cluster.create(exact_manifest("bad", 2**63 - 1, ["rack-0"]))

    cluster.add_pod("busy", gpus=3, nodeName="node-5")
    cluster.patch("node", "node-0", {"spec": {"unschedulable": True}})
    assert cluster.cli("topology").stdout.splitlines() == [
        "HYPERNODE      TIER   NODES   FREE nvidia.com/gpu",
        "(cluster)             9       61/72",
        "└─ spine-0     2      8       53/64",
        "   ├─ rack-0   1      4       24/32",
        "   └─ rack-1   1      4       29/32",
    ]

    cluster.create(exact_manifest("spine-1", 2, ["rack-1"]))
    eventually(lambda: cluster.condition("hn", "rack-1", "Ready")["reason"], "SecondParent")
    assert cluster.condition("hn", "rack-0", "Ready")["status"] == "True"
    cluster.delete("hn", "spine-1")
    for name in ("rack-1", "spine-0"):
        eventually(lambda name=name: cluster.condition("hn", name, "Ready")["status"], "True")
    eventually(lambda: consistently(lambda: cluster.list("hn"), cluster.list("hn")))  # Writes end.


def test_discovery_follows_labels_and_a_fabric_and_survives_bad_replies(cluster, start_operator):
    def sizes(source):
        return sorted(node_counts(cluster, f"{SOURCE_LABEL}={source}").values())

    def complaints():
        return " ".join(event["message"] for event in cluster.events("discovery"))

    def configure(text):
        cluster.patch("configmap", "discovery", {"data": {"volcano-controller.conf": text}})

    for rack in "aab":
        cluster.add_nodes(labels={"example.com/rack": rack, "example.com/spine": "s"})
    ufm_nodes = cluster.add_nodes(2)
    cluster.create(exact_manifest("by-hand", 1, ["elsewhere"]))
    config_map = yaml.safe_load(example("discovery.yaml")) | {"metadata": {"name": "discovery"}}
    cluster.create(config_map)
    start_operator(f"--controller-configmap={cluster.namespace}/discovery", roles="controllers")

    eventually(lambda: sizes("label"), [1, 2, 3])
    names = cluster.names("hn")
    cluster.delete("hn", max(names))
    cluster.patch("node", "node-2", {"metadata": {"labels": {"example.com/rack": "a"}}})
    eventually(lambda: sizes("label"), [3, 3])
    assert "by-hand" in cluster.names("hn") and cluster.names("hn") < names

    configure(config_map["data"]["volcano-controller.conf"].replace("/rack", "/rakc"))
    eventually(lambda: "source label changed nothing" in complaints())

    with FabricServer() as fabric:
        fabric.reply = [host_port(node, f"leaf-{node}") for node in ufm_nodes]
        login = {"stringData": {"username": "admin", "password": "secret"}}
        cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ufm"}, **login})
        source = {"source": "ufm", "enabled": True, "interval": "1s"}
        source |= {
            "config": {"endpoint": fabric.url},
            "credentials": {"secretRef": {"name": "ufm"}},
        }
        configure(json.dumps({"networkTopologyDiscovery": [source]}))
        eventually(lambda: sizes("ufm"), [1, 1, 2])
        assert fabric.requests[0][1] == "Basic YWRtaW46c2VjcmV0"

        configure("networkTopologyDiscovery: [")
        for status, reply, cause in ((500, [], "HTTP 500"), (200, [], "ufm changed nothing: it")):
            fabric.status, fabric.reply = status, reply
            eventually(lambda cause=cause: cause in complaints())
            assert sizes("ufm") == [1, 1, 2]
        eventually(lambda: "broken YAML" in complaints())

        fabric.reply = [host_port(node, f"leaf-{ufm_nodes[0]}") for node in ufm_nodes]
        eventually(lambda: sizes("ufm"), [2, 2])
    assert sizes("label") == [3, 3]
