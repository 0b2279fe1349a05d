"""Gangs whose node dies, or that never become ready. Taints are backdated, to save the wait."""

from tests.e2e.harness import GPU, consistently, eventually, node, pod
from tests.job_manifests import job, on, requests, task
from volcano_py.api import keys
from volcano_py.api.outage import MEMBER_LOST, NODE_DOWN, OUT_OF_SERVICE
from volcano_py.scheduling.config import DEFAULT_CONFIG
from volcano_py.scheduling.memory.retries import RETRY_AT, RETRY_REASON

WHOLE_NODE = {"resources": requests(**{GPU: 8})["resources"] | {"limits": {GPU: 8}}}


def config(**arguments):
    return f"{DEFAULT_CONFIG}configurations: [{{name: allocate, arguments: {arguments}}}]"


def pool(cluster, name, count):
    """Add nodes of 8 GPUs, and give the pod field that selects them."""
    cluster.create(node(f"{name}{n}", labels={"pool": name}, gpus=8) for n in range(count))
    return {"nodeSelector": {"pool": name}}


def workload(api_version, kind, name, each, **spec):
    """Two whole-node pods that form a gang."""
    template = pod(name, gpus=8, labels={"app": name}, **each)
    del template["metadata"]["name"]
    spec["template"] = {key: template[key] for key in ("metadata", "spec")}
    if kind != "Job":
        spec |= {"replicas": 2, "selector": {"matchLabels": {"app": name}}}
        spec["template"]["spec"]["restartPolicy"] = "Always"
    metadata = {"name": name, "annotations": {keys.GROUP_MIN_MEMBER: "2"}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def working(cluster, prefix):
    """The node of each running pod that is not being deleted, by the pod's UID."""
    return {
        each["metadata"]["uid"]: each["spec"]["nodeName"]
        for name, each in cluster.pods().items()
        if name.startswith(prefix) and each["status"]["phase"] == "Running"
        if "deletionTimestamp" not in each["metadata"]
    }


def started(cluster, prefix):
    eventually(lambda: len(working(cluster, prefix)), 2)
    return working(cluster, prefix)


def is_whole_without(cluster, prefix, dead):
    nodes = list(working(cluster, prefix).values())
    return len(nodes) == 2 and dead not in nodes


def waits_for(cluster, name):
    return cluster.condition("pod", name, NODE_DOWN)["message"]


def take_out_of_service(cluster, name):
    taint = {"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"}
    cluster.patch("node", name, [{"op": "add", "path": "/spec/taints/-", "value": taint}])


def test_gangs_of_every_owner_are_whole_again_after_a_node_is_lost(cluster, start_operator):
    workers = task(replicas=2, container=WHOLE_NODE, pod=pool(cluster, "train", 3))
    cluster.create(
        job(workers, policies=[on("PodEvicted", "RestartJob")]),
        workload("apps/v1", "ReplicaSet", "serve", pool(cluster, "serve", 3)),
        workload(
            "batch/v1", "Job", "batch", pool(cluster, "batch", 3),
            parallelism=2, completions=2, podReplacementPolicy="Failed",
        ),
    )  # fmt: skip
    cluster.add_gang("blip", 2, gpus=8, **pool(cluster, "blip", 2))
    operator = start_operator(config=config(nodeLostSeconds=240))  # Longer than the test takes.
    before = {name: started(cluster, name) for name in ("train", "serve", "batch", "blip")}
    dead = {name: min(pods.values()) for name, pods in before.items()}

    cluster.kill_node(dead.pop("blip"))
    for name in dead.values():
        cluster.kill_node(name, seconds_ago=240)

    for name, lost in dead.items():
        eventually(lambda name=name, lost=lost: is_whole_without(cluster, name, lost))
    assert not before["train"].keys() & working(cluster, "train").keys()
    assert len(before["serve"].keys() & working(cluster, "serve").keys()) == 1
    eventually(lambda: set(cluster.bound().values()) & set(dead.values()), set())
    eventually(lambda: [g for g in cluster.list("pg") if MEMBER_LOST in str(g["metadata"])], [])
    assert operator.metric("volcano_lost_pods_deleted_total") >= len(dead)
    assert operator.metric("volcano_nodes_down") == len(dead) + 1

    (waiting,) = (name for name, at in cluster.bound().items() if at == "blip0")
    eventually(lambda: "counts as lost at" in waits_for(cluster, waiting))
    cluster.revive_node("blip0")
    eventually(lambda: NODE_DOWN not in str(cluster.get("pod", waiting)["status"]))
    assert working(cluster, "blip") == before["blip"]


def test_a_pod_that_may_not_be_forced_says_so_and_its_survivors_go(cluster, start_operator):
    cluster.create(
        workload(
            "apps/v1", "StatefulSet", "set", pool(cluster, "set", 3),
            podManagementPolicy="Parallel",
        )
    )  # fmt: skip
    patient = pool(cluster, "train", 3) | {"tolerations": [{"operator": "Exists"}]}
    cluster.create(job(task(replicas=2, container=WHOLE_NODE, pod=patient)))
    operator = start_operator(config=config(gangRepairSeconds=1))
    for name in ("set", "train"):
        started(cluster, name)
    stuck = {name: cluster.bound()[name] for name in ("set-0", "train-worker-0")}

    for name in stuck.values():
        cluster.kill_node(name, seconds_ago=60)

    eventually(cluster.bound, stuck)
    for name, dead in stuck.items():
        eventually(lambda name=name: OUT_OF_SERVICE in waits_for(cluster, name))
        assert f"pod {name} on node {dead}" in waits_for(cluster, name)
    said = waits_for(cluster, "set-0")
    eventually(lambda: said in cluster.condition("pod", "set-1", "PodScheduled")["message"])
    said = waits_for(cluster, "train-worker-0")
    eventually(lambda: said in cluster.get("vcjob", "train")["status"]["state"]["message"])
    assert said in " ".join(cluster.cli("explain", "train").stdout.split())
    consistently(cluster.bound, stuck)
    assert operator.metric("volcano_lost_pods_kept") == len(stuck)

    for name in stuck.values():
        take_out_of_service(cluster, name)

    eventually(lambda: is_whole_without(cluster, "set", stuck["set-0"]))
    eventually(lambda: is_whole_without(cluster, "train", stuck["train-worker-0"]))


def test_a_gang_that_never_becomes_ready_is_released_and_tried_again(cluster, start_operator):
    crashing = WHOLE_NODE | {"command": ["false"]}
    each = pool(cluster, "train", 2)
    cluster.create(
        job(
            task("master", container=crashing, pod=each | {"restartPolicy": "OnFailure"}),
            task("worker", container=WHOLE_NODE, pod=each),
            policies=[on("PodEvicted", "RestartJob")],
        )
    )
    operator = start_operator(config=config(gangReadySeconds=3))

    def reason():
        return cluster.list("pg")[0]["metadata"]["annotations"][RETRY_REASON]

    eventually(lambda: cluster.get("vcjob", "train")["status"]["retryCount"], 1)
    eventually(lambda: "backing off" in cluster.get("vcjob", "train")["status"]["state"]["message"])
    eventually(lambda: "pod train-master-0 on node train" in reason())
    assert reason() in " ".join(cluster.cli("explain", "train").stdout.split())
    assert not cluster.bound()
    assert operator.metric("volcano_eviction_transactions_total", action="unready") == 1

    (group,) = cluster.names("pg")
    cluster.annotate("pg", group, {RETRY_AT: None})
    eventually(lambda: len(cluster.bound()), 2)


def test_a_job_ends_although_its_other_pods_were_collected_while_no_scheduler_ran(
    cluster, start_operator
):
    cluster.add_nodes(1, gpus=2)
    start_operator(roles="controllers")
    scheduler = start_operator(roles="batch")
    worker = task(replicas=3, minAvailable=2, container={"resources": {"limits": {GPU: "1"}}})
    cluster.create(job(worker, minAvailable=2))
    first = {"train-worker-0", "train-worker-1"}
    eventually(cluster.running, first)

    scheduler.kill()
    for name in first:
        cluster.finish(name)
    eventually(lambda: cluster.get("vcjob", "train")["status"]["succeeded"], 2)
    for name in first:
        cluster.delete("pod", name, gracePeriodSeconds=0)
    scheduler.start()

    eventually(cluster.running, {"train-worker-2"})
    cluster.finish("train-worker-2")
    eventually(lambda: cluster.get("vcjob", "train")["status"]["state"]["phase"], "Completed")
