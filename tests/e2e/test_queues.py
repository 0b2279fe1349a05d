import json
from pathlib import Path

import pytest

from tests.e2e.harness import GPU, ApiError, consistently, eventually, pod, pod_group
from tests.job_manifests import job, task
from volcano_py.api import keys

EXAMPLES = Path(__file__).parents[2] / "examples" / "queues"
CAPACITY = (EXAMPLES / "capacity.conf").read_text()


def status(cluster, name):
    return cluster.get("queue", name)["status"]


def states(cluster, *names):
    return [status(cluster, name)["state"] for name in names]


def gpus(amount):
    return {GPU: amount}


def test_a_tree_shares_the_cluster_and_shows_what_it_uses(cluster, start_operator):
    cluster.add_nodes(2, gpus=8)
    cluster.create((EXAMPLES / "hierarchy.yaml").read_text())
    for name in ("vision", "speech"):
        cluster.add_gang(name, 12, min_member=1, queue=name, gpus=1)
    cluster.add_queue("orphan", parent="gone")
    operator = start_operator(config=CAPACITY)

    eventually(lambda: status(cluster, "research")["allocated"], {GPU: "14", "pods": "14"})
    eventually(lambda: [len(cluster.bound(name)) for name in ("vision", "speech")], [9, 5])
    eventually(lambda: status(cluster, "vision")["running"], 1)
    eventually(lambda: status(cluster, "speech")["running"], 1)
    eventually(lambda: status(cluster, "root")["allocated"][GPU], "14")
    (event,) = eventually(lambda: cluster.events("orphan", namespace="default"))
    assert event["message"] == "queue/orphan has no ancestor gone"

    for name, gangs in (("root", 2), ("research", 2), ("vision", 1), ("speech", 1)):
        eventually(lambda name=name: status(cluster, name).get("waitingGangs"), gangs)
    listing = cluster.cli("queue", "list").stdout.splitlines()
    assert [" ".join(line.split()) for line in listing[:-2]] == [
        f"NAME STATE RUNNING WAITING USED DESERVED LIMIT {GPU}",
        "root Open 2 2 14 - - ████████████████████",
        "├─ default Open 0 0 - - - ····················",
        "├─ research Open 2 2 14 12 - ██████████████████▓▓",
        "│ ├─ speech Open 1 1 5 4 6 ██████▓▓·",
        "│ └─ vision Open 1 1 9 8 - ████████████▓·······",
        "└─ serving Open 0 0 - 4 - ▒▒▒▒▒▒··············",
        "orphan Open 0 0 - - - ···················· has no ancestor gone",
    ]
    described = " ".join(cluster.cli("queue", "describe", "speech").stdout.split())
    assert "Parent: research" in described
    assert f"{GPU} 5 - 4 6" in described
    assert "'nope' not found" in cluster.cli("queue", "describe", "nope", check=False).stderr

    cluster.add_queue("typo", weight=3, minRuntime="10m", capability={f"{GPU}.H100": 16})
    eventually(lambda: cluster.events("typo", "IneffectiveField", "default"))
    eventually(lambda: len(status(cluster, "typo").get("ignored", ())), 2)
    row = cluster.cli("queue", "list", "-r", f"{GPU}.H100").stdout.splitlines()[-4]
    assert row.split()[1:8] == ["typo", "Open", "0", "0", "-", "-", "-"]
    assert row.endswith(f"no effect: weight, capability[{GPU}.H100]")

    def series(name, queue):
        return operator.metric(f"volcano_queue_{name}", queue_name=queue, resource=GPU)

    eventually(lambda: series("allocated_scalar_resources", "speech"), 5000)
    assert series("real_capacity_scalar_resources", "vision") == 14_000
    assert operator.metric("volcano_queue_share", queue_name="speech") == 1.25
    assert operator.metric("volcano_namespace_share", namespace_name=cluster.namespace) == 14 / 16
    cluster.delete("queue", "serving")
    eventually(lambda: operator.metric("volcano_queue_weight", queue_name="serving"), None)

    cluster.finish(*cluster.bound("speech"))
    cluster.api.request("DELETE", cluster.path("pods"), {"gracePeriodSeconds": 0})
    eventually(lambda: status(cluster, "research")["allocated"], {})


def test_closing_spreads_down_and_only_what_it_closed_reopens(cluster, operator):
    cluster.add_nodes(1, gpus=8)
    cluster.add_queue("org")
    for name in ("busy", "idle", "shut"):
        cluster.add_queue(name, parent="org")
    cluster.add_gang("resident", 1, queue="busy", gpus=1)
    eventually(lambda: cluster.running("resident"))
    everyone = ("org", "busy", "idle", "shut")

    cluster.cli("queue", "close", "shut")
    cluster.cli("queue", "close", "org")
    eventually(lambda: states(cluster, *everyone), ["Closing", "Closing", "Closed", "Closed"])
    cluster.add_gang("late", 1, queue="idle", gpus=1)
    reason = eventually(lambda: cluster.condition("pod", "late-0", "PodScheduled")["message"])
    assert reason.startswith("queue/idle is Clos")
    assert cluster.running() == {"resident-0"}
    for arguments, why in ((("open", "idle"), "its parent org"), (("close", "root"), "cannot be")):
        assert why in cluster.cli("queue", *arguments, check=False).stderr

    cluster.delete("pod", "resident-0", gracePeriodSeconds=0)
    cluster.delete("pg", "resident")
    eventually(lambda: states(cluster, "org", "busy"), ["Closed", "Closed"])
    assert cluster.cli("queue", "open", "org").stdout == "queue org is Open\n"
    eventually(lambda: states(cluster, *everyone), ["Open", "Open", "Open", "Closed"])
    eventually(cluster.running, {"late-0"})
    eventually(lambda: cluster.list("commands", namespace=""), [])
    eventually(lambda: not cluster.get("queue", "idle")["metadata"].get("annotations"))


def test_admission_keeps_the_tree_sound(cluster, start_operator):
    start_operator(webhook=["queue", "pg"])
    eventually(lambda: cluster.find("queue", "default"))
    cluster.add_nodes(1, gpus=8)
    promised = {"deserved": gpus(4), "guarantee": {"resource": gpus(2)}}
    cluster.add_queue("org", capability=gpus(8), **promised)
    cluster.add_queue("team", parent="org", capability=gpus(6), deserved=gpus(3))
    for parent, name in zip(("team", "l3", "l4"), ("l3", "l4", "l5"), strict=True):
        cluster.add_queue(name, parent=parent)
    cluster.add_queue("busy")
    cluster.add_gang("resident", 1, queue="busy", gpus=1)
    eventually(lambda: status(cluster, "busy")["allocated"])

    for spec, why in (
        ({"capability": gpus(-1)}, "spec.capability"),
        ({"allowedNamespaces": ["*", "a"]}, "'\\*' alone"),
        ({"guarantee": {"resource": {"pods": 1}}}, "needs a deserved"),
        ({"deserved": {"pods": 2}, "capability": {"pods": 1}}, "above the capability"),
        ({"parent": "gone"}, "gone does not exist"),
        ({"parent": "new"}, "its own parent"),
        ({"parent": "l5"}, "more than 5 levels"),
        ({"parent": "busy"}, "runs pods"),
        ({"parent": "l3", "capability": gpus(7)}, "above that of the ancestor team"),
        ({"parent": "org", "deserved": gpus(2)}, "more deserved"),
        ({"parent": "org", "deserved": {"cpu": 1}}, "more deserved cpu"),
    ):
        with pytest.raises(ApiError, match=why):
            cluster.add_queue("new", **spec)
    for name, spec, why in (
        ("org", {"capability": gpus(5)}, "below that of the descendant team"),
        ("org", {"deserved": gpus(2)}, "more deserved"),
        ("org", {"parent": "l4"}, "cycle"),
        ("org", {"parent": "default"}, "more than 5 levels"),
        ("root", {"capability": gpus(1)}, "below that of the descendant org"),
        ("root", {"deserved": gpus(1)}, "of root cannot be changed"),
    ):
        with pytest.raises(ApiError, match=why):
            cluster.patch("queue", name, {"spec": spec})
    for name, why in (("root", "cannot be"), ("default", "cannot be"), ("l4", "parent of l5")):
        with pytest.raises(ApiError, match=why):
            cluster.delete("queue", name)
    for queue, why in (("gone", "not exist"), ("org", "only leaves"), ("root", "only leaves")):
        with pytest.raises(ApiError, match=why):
            cluster.create(pod_group("new", 1, queue=queue))
    eventually(lambda: cluster.get("pg", "resident")["status"]["phase"], "Running")
    with pytest.raises(ApiError, match="cannot move"):
        cluster.patch("pg", "resident", {"spec": {"queue": "default"}})

    cluster.add_queue("huge", capability=gpus(1000))
    for name in ("l5", "l4", "busy"):
        cluster.delete("queue", name)
    cluster.finish("resident-0")
    eventually(lambda: cluster.get("pg", "resident")["status"]["phase"], "Completed")
    cluster.delete("pg", "resident")


def test_fair_share_history_outlives_a_restart(cluster, start_operator):
    config = (EXAMPLES / "fair-share.conf").read_text()
    place = f'persistState: "true"\n      fairshare.stateNamespace: {cluster.namespace}'
    config = config.replace(
        'persistState: "false"', f"{place}\n      fairshare.flushIntervalSeconds: 1"
    )
    heavy, light = cluster.namespace, cluster.add_namespace()
    cluster.add_nodes(1, gpus=1)
    cluster.add_queue("gpu-queue")
    state = {"metadata": {"name": "fairshare-usage-state"}, "data": {"state.json": "{broken"}}
    cluster.create({"apiVersion": "v1", "kind": "ConfigMap", **state})
    operator = start_operator(config=config)
    assert eventually(lambda: "is corrupt and starts anew" in operator.log)
    cluster.add_gang("burst", 1, queue="gpu-queue", gpus=1)

    def stored():
        text = cluster.get("configmap", "fairshare-usage-state")["data"]["state.json"]
        assert text != "{broken"
        return json.loads(text)

    assert eventually(lambda: stored()["queues"]["gpu-queue"][heavy]) > 0
    assert stored()["version"] == 1
    operator.stop()
    cluster.delete("pod", "burst-0", gracePeriodSeconds=0, wait=True)
    for name, namespace in (("first", heavy), ("second", light)):
        cluster.add_gang(name, 1, namespace=namespace, queue="gpu-queue", gpus=1)
    operator.start()
    eventually(lambda: cluster.bound(namespace=light))
    assert not cluster.bound()


def test_a_job_beyond_its_resource_quota_creates_no_pods(cluster, start_operator):
    start_operator(config="actions: enqueue, allocate\ntiers: [plugins: [name: resourcequota]]")
    cluster.add_nodes(1, gpus=8)
    quota = {"metadata": {"name": "cap"}, "spec": {"hard": {f"requests.{GPU}": 2}}}
    cluster.create({"apiVersion": "v1", "kind": "ResourceQuota", **quota})
    eventually(lambda: cluster.get("resourcequota", "cap")["status"]["used"])
    cluster.create(job(task(replicas=3, container={"resources": {"limits": gpus(1)}})))
    (group,) = eventually(lambda: cluster.names("pg"))
    message = eventually(lambda: cluster.condition("pg", group, "Unschedulable")["message"])
    assert message == f"not admitted: needs 3 requests.{GPU}, resourcequota/cap has 2 left"
    consistently(cluster.pods, {}, seconds=0.3)
    cluster.patch("resourcequota", "cap", {"spec": {"hard": {f"requests.{GPU}": 3}}})
    eventually(lambda: len(cluster.running()), 3)


def test_the_queue_of_a_running_automatic_group_is_put_back(cluster, start_operator):
    start_operator(webhook=["pg"])
    cluster.add_nodes(1, gpus=8)
    cluster.add_queue("team")
    spec = pod("train", gpus=1)["spec"] | {"restartPolicy": "Never"}
    template = {"metadata": {"annotations": {keys.QUEUE_NAME: "team"}}, "spec": spec}
    typed = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}}
    cluster.create(typed | {"spec": {"template": template}})
    (group,) = eventually(lambda: cluster.names("pg"))
    eventually(lambda: cluster.get("pg", group)["status"]["phase"], "Running")

    (running,) = cluster.running()
    cluster.patch("pod", running, {"metadata": {"annotations": {keys.QUEUE_NAME: "default"}}})
    cluster.patch("pg", group, {"spec": {"queue": "default"}})
    eventually(lambda: cluster.get("pg", group)["spec"]["queue"], "team")
    eventually(lambda: status(cluster, "team")["allocated"][GPU], "1")
