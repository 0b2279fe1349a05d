"""Preemption, reclaim, reservation and moves with real deletions, under the preset gpu-cluster.

Starting the operator is the slow part, so each test tells several stories, on nodes of their own.
"""

from datetime import datetime
from pathlib import Path

from tests.e2e.harness import GPU, STOP_SECONDS, consistently, eventually, node, pod
from volcano_py.api import keys

PRESET = (Path(__file__).parents[2] / "examples/gpu-cluster.conf").read_text()
LINGERS = {"annotations": {STOP_SECONDS: "infinity"}}


def pool(cluster, name, count=1, **each):
    """Add nodes NAME0, NAME1 and so on, and give the pod field that selects them."""
    labels = {"pool": name}
    cluster.create(node(f"{name}{n}", labels=labels, **each) for n in range(count))
    return {"nodeSelector": labels}


def replica_set(name, replicas, **each):
    template = pod(name, labels={"app": name}, restartPolicy="Always", **each)
    del template["metadata"]["name"]
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
    spec["template"] = {key: template[key] for key in ("metadata", "spec")}
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}, "spec": spec}


def victims(cluster):
    return {e["involvedObject"]["name"] for e in cluster.events(reason="Evict") if _of_pod(e)}


def _of_pod(event):
    return event["involvedObject"]["kind"] == "Pod"


def nominated(cluster, name):
    return cluster.get("pod", name)["status"].get("nominatedNodeName")


def ranked(level):
    return {"group_spec": {"priorityClassName": level}, "priorityClassName": level}


def test_preemption_evicts_only_for_a_whole_plan_and_holds_the_room(cluster, start_operator):
    for name, value in (("middle", 5), ("top", 9)):
        cluster.add_priority_class(name, value)

    futile = pool(cluster, "futile", 2, gpus=4)
    cluster.add_pod("futile-low", gpus=4, nodeName="futile0")
    cluster.add_pod("futile-top", gpus=4, nodeName="futile1", priorityClassName="top")
    cluster.add_gang("hopeless", 2, gpus=4, **futile, **ranked("middle"))

    repel = pool(cluster, "repel", gpus=8)
    cluster.add_pod("batch", gpus=8, nodeName="repel0", labels={"tier": "batch"}, **LINGERS)
    term = {"topologyKey": "pool", "labelSelector": {"matchLabels": {"tier": "batch"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster.add_gang("shy", 1, gpus=8, affinity=apart, **repel, **ranked("middle"))

    racks = pool(cluster, "rack", 4, gpus=8)
    for rack, pattern in (("left", "^rack[01]$"), ("right", "^rack[23]$")):
        members = [{"type": "Node", "selector": {"regexMatch": {"pattern": pattern}}}]
        typed = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
        cluster.create(
            typed | {"metadata": {"name": rack}, "spec": {"tier": 1, "members": members}}
        )
    for name in ("rack1", "rack2"):
        cluster.add_pod(f"on-{name}", gpus=8, nodeName=name)
    one_rack = ranked("middle")
    one_rack["group_spec"]["networkTopology"] = {"mode": "hard", "highestTierAllowed": 1}
    cluster.add_gang("close", 2, gpus=8, **racks, **one_rack)

    lapse = pool(cluster, "lapse", gpus=8)
    cluster.add_pod("slow", gpus=8, nodeName="lapse0", **LINGERS)
    cluster.add_gang("unlucky", 1, gpus=8, **lapse, **ranked("middle"))

    guarded = pool(cluster, "guarded", gpus=8)
    cluster.add_pod("web", gpus=8, nodeName="guarded0", labels={"app": "web"})
    cluster.kubectl("create", "pdb", "web", "--selector=app=web", "--min-available=1")
    cluster.add_gang("patient", 1, gpus=8, **guarded, **ranked("middle"))
    eventually(lambda: len(cluster.running()), 7)
    eventually(lambda: cluster.get("poddisruptionbudgets", "web")["status"]["currentHealthy"], 1)

    operator = start_operator(config=PRESET)

    eventually(lambda: len(cluster.bound("close")), 2)
    homes = sorted(cluster.bound("close").values())
    loser = {"rack0": "on-rack1", "rack2": "on-rack2"}[homes[0]]
    assert homes in (["rack0", "rack1"], ["rack2", "rack3"])
    eventually(lambda: victims(cluster), {"batch", "slow", loser})
    told = cluster.condition("pod", "batch", "DisruptionTarget")
    assert told["reason"] == "PreemptionByScheduler"
    assert f"PodGroup {cluster.namespace}/shy: its priority 5 is higher" in told["message"]
    assert [event["message"] for event in cluster.events("batch", "Evict")] == [told["message"]]

    eventually(lambda: nominated(cluster, "unlucky-0"), "lapse0")
    cluster.patch("node", "lapse0", {"spec": {"unschedulable": True}})
    eventually(lambda: nominated(cluster, "unlucky-0") is None)

    eventually(lambda: nominated(cluster, "shy-0"), "repel0")
    operator.kill()
    # It could not displace the nominee, but would be served before it.
    never = cluster.add_priority_class("polite", 7, preemptionPolicy="Never")["metadata"]["name"]
    cluster.add_gang("rival", 1, gpus=1, **repel, **ranked(never))
    assert not cluster.bound("shy")
    cluster.release("batch", "slow")
    eventually(lambda: cluster.find("pod", "batch") is None)
    operator.start()
    eventually(lambda: cluster.bound("shy"), {"shy-0": "repel0"})
    assert not cluster.bound("rival")

    assert victims(cluster) == {"batch", "slow", loser}
    cluster.patch("poddisruptionbudgets", "web", {"spec": {"minAvailable": 0}})
    eventually(lambda: cluster.bound("patient"), {"patient-0": "guarded0"})
    assert {"futile-low", "futile-top"} <= cluster.running()


def test_reclaim_takes_back_a_share_once_also_for_a_job_without_pods(cluster, start_operator):
    npu = "huawei.com/Ascend910"
    # Each story contends for another resource, and so has the queues' shares of it to itself.
    cluster.create(node("all", cpu=8, gpus=8, resources={npu: 8}))
    start_operator(config=PRESET.replace("name: proportion", "name: capacity"))
    for name, deserved in {"a": {"cpu": 3}, "b": {"cpu": 5}, "c": {GPU: 4}, "d": {GPU: 4}}.items():
        cluster.add_queue(name, deserved=deserved)
    for name in "ef":
        cluster.add_queue(f"org-{name}", deserved={npu: 4})
        cluster.add_queue(name, deserved={npu: 4}, parent=f"org-{name}")

    def of(queue):
        return {"annotations": {keys.QUEUE_NAME: queue}}

    def running():
        return "".join(sorted(name[0] for name in cluster.running()))

    cluster.create(replica_set("a", 1, cpu=4, **of("a")))
    cluster.add_pod("b-small", cpu=1, **of("b"))
    cluster.create_all(pod(f"c{n}", gpus=1, **of("c")) for n in range(8))
    cluster.create(replica_set("e", 8, resources={npu: 1}, **of("e")))
    eventually(running, "ab" + 8 * "c" + 8 * "e")

    cluster.add_pod("b-large", cpu=4, **of("b"))
    cluster.create_all(pod(f"d{n}", gpus=1, **of("d")) for n in range(6))
    task = {
        "name": "w",
        "replicas": 4,
        "template": {"spec": pod("", resources={npu: 1})["spec"]},
    }
    typed = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
    cluster.create(typed | {"metadata": {"name": "f"}, "spec": {"queue": "f", "tasks": [task]}})

    def outcome():
        return running(), "".join(sorted(name[0] for name in victims(cluster)))

    eventually(outcome, ("bbccccddddeeeeffff", "acccceeee"))
    consistently(outcome, ("bbccccddddeeeeffff", "acccceeee"), seconds=2)


def test_room_is_reserved_as_it_drains_or_made_by_a_move(cluster, start_operator):
    def preset(defrag):
        text = PRESET.replace("name: defrag", f"{{name: defrag, arguments: {defrag}}}")
        return text.replace("- name: pdb", "- name: pdb\n  - name: sla")

    operator = start_operator(config=preset("{defrag.waitSeconds: 0, defrag.dryRun: true}"))

    drain = pool(cluster, "drain", gpus=8)
    for name, estimate in (("first", "10m"), ("last", "1h")):
        cluster.add_pod(name, gpus=4, annotations={keys.RUNNING_ESTIMATE: estimate}, **drain)
    scatter = pool(cluster, "scatter", 2, gpus=8)
    cluster.create(replica_set("mover", 1, gpus=4, **scatter))
    eventually(lambda: len(cluster.running()), 3)
    ((mover, source),) = cluster.bound(labels="app=mover").items()
    (other,) = {"scatter0", "scatter1"} - {source}
    cluster.add_pod("fixed", gpus=4, nodeName=other)
    cluster.add_gang("whole", 1, gpus=8, **scatter)
    cluster.add_gang("large", 1, gpus=8, **drain)
    cluster.annotate("pg", "large", {"sla-waiting-time": "1s"})

    def seconds_until_start():
        expected = cluster.get("pg", "large")["status"]["expectedStartTime"]
        began = cluster.get("pod", "last")["status"]["startTime"]
        return (datetime.fromisoformat(expected) - datetime.fromisoformat(began)).total_seconds()

    eventually(seconds_until_start, 3600)
    cluster.add_pod("endless", gpus=1, **drain)
    cluster.add_pod("quick", gpus=1, activeDeadlineSeconds=600, **drain)
    cluster.finish("first")
    eventually(lambda: "quick" in cluster.running())
    cluster.finish("quick", "last")
    eventually(lambda: cluster.bound("large"), {"large-0": "drain0"})
    assert "endless" not in cluster.bound()
    eventually(lambda: "expectedStartTime" not in cluster.get("pg", "large")["status"])

    proposal = eventually(lambda: cluster.events(mover, "WouldMove"))[0]
    assert proposal["message"].endswith(f"/whole, from {source} to {other}")
    assert mover in cluster.running()
    operator.configure(preset("{defrag.waitSeconds: 0}"))
    eventually(lambda: cluster.bound("whole"), {"whole-0": source})
    eventually(lambda: list(cluster.bound(labels="app=mover").values()), [other])
    eventually(lambda: victims(cluster), {mover})
