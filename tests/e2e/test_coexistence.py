"""On the same nodes as the real kube-scheduler: each trap without its remedy, and with it."""

import json

import pytest

from tests.e2e.harness import GPU, KUBE_SCHEDULER, consistently, eventually, node
from tests.e2e.harness.chart import RELEASE, render
from tests.job_manifests import job, task
from tests.unit.support.making_room import config
from volcano_py.api import keys
from volcano_py.api.hypernode import exact_manifest

BOTH_ON = "--set=coexistence.fence=true,coexistence.gangBudget=true"
RESERVING = ("reservation", "{reservation.waitSeconds: 0}")
WHOLE_NODE = {"resources": {"limits": {GPU: 8}}}
FOREIGN = {"scheduler": KUBE_SCHEDULER, "gpus": 8}
OTHER_TAINT = {"key": "example.com/old", "effect": "PreferNoSchedule"}

without_and_with = pytest.mark.parametrize(
    "remedy", [pytest.param(False, id="without", marks=pytest.mark.long), True]
)


@pytest.fixture(scope="module")
def rights():
    """What the two values add to the chart, for the account of an operator with all roles."""
    plain, account = render(), f"{RELEASE}-both"
    added = [
        item
        for key, item in render(BOTH_ON).items()
        if key not in plain and "annotations" not in item["metadata"]
    ]
    return json.loads(json.dumps(added).replace(f"{RELEASE}-scheduler", account))


@pytest.fixture
def start(cluster, start_operator, rights, kube_scheduler):
    cluster.create(rights)
    return lambda *plugins: start_operator(config=config(*filter(None, plugins), actions=""))


def taints(cluster):
    nodes = cluster.list("node")
    return {n["metadata"]["name"]: n["spec"]["taints"] for n in nodes if "taints" in n["spec"]}


def fenced(cluster):
    return {name for name, found in taints(cluster).items() if found[-1]["key"] == keys.FENCE}


def why_pending(cluster, name):
    return cluster.condition("pod", name, "PodScheduled")["message"]


def allowed_disruptions(cluster):
    statuses = [budget["status"] for budget in cluster.list("pdb")]
    return [(status["currentHealthy"], status["disruptionsAllowed"]) for status in statuses]


def add_job(cluster, size=2):
    eventually(lambda: cluster.create(job(task("w", size, container=WHOLE_NODE))))
    return {f"train-w-{index}" for index in range(size)}


def uids(cluster):
    return {name: pod["metadata"]["uid"] for name, pod in cluster.pods().items()}


@without_and_with
def test_held_room_looks_free_to_kube_scheduler_unless_it_is_fenced(cluster, start, remedy):
    cluster.add_nodes(1, gpus=8, taints=[OTHER_TAINT])
    cluster.add_nodes(1, gpus=8)
    cluster.add_pod("resident", nodeName="node-0", gpus=8)
    start(RESERVING, remedy and "fence")
    cluster.add_gang("train", 2, gpus=8)
    eventually(lambda: why_pending(cluster, "train-0"))
    eventually(lambda: fenced(cluster), {"node-0", "node-1"} if remedy else set())

    cluster.add_pod("web", **FOREIGN)
    if remedy:
        eventually(lambda: "untolerated taint" in why_pending(cluster, "web"))
    else:
        eventually(lambda: cluster.bound()["web"], "node-1")
    cluster.finish("resident")

    if remedy:
        eventually(cluster.running, {"train-0", "train-1"})
        eventually(lambda: taints(cluster), {"node-0": [OTHER_TAINT]})
    else:
        eventually(cluster.running, {"web"})
        consistently(lambda: cluster.bound("train"), {})


@pytest.mark.long
def test_after_a_crash_the_needed_fences_stay_up_and_the_others_come_down(cluster, start):
    for pool in "ab":
        cluster.create(node(pool, gpus=8, labels={"pool": pool}))
        cluster.add_pod(f"on-{pool}", nodeName=pool, gpus=8)
        cluster.add_gang(pool, 1, gpus=8, nodeSelector={"pool": pool})
    operator = start(
        ("reservation", "{reservation.waitSeconds: 0, reservation.maxShare: 1}"), "fence"
    )
    eventually(lambda: fenced(cluster), {"a", "b"})
    version = cluster.get("node", "a")["metadata"]["resourceVersion"]

    operator.kill()
    cluster.delete("pod", "b-0", wait=True)
    operator.start()
    eventually(lambda: fenced(cluster), {"a"})
    assert cluster.get("node", "a")["metadata"]["resourceVersion"] == version

    operator.configure(config(RESERVING, actions=""))
    eventually(lambda: taints(cluster), {})


@without_and_with
def test_kube_scheduler_preempts_a_gang_member_unless_a_budget_steers_it(cluster, start, remedy):
    cluster.add_nodes(3, gpus=8)
    for name, value in (("usual", 1), ("urgent", 9)):
        cluster.add_priority_class(name, value)
    cluster.add_pod("single", nodeName="node-2", priorityClassName="usual", **FOREIGN)
    start(remedy and "gang-budget")
    members = add_job(cluster)
    eventually(cluster.running, members | {"single"})
    eventually(lambda: allowed_disruptions(cluster), [(2, 0)] if remedy else [])
    consistently(lambda: allowed_disruptions(cluster), [(2, 0)] if remedy else [])
    before = uids(cluster)

    cluster.add_pod("urgent", priorityClassName="urgent", **FOREIGN)
    eventually(lambda: "urgent" in cluster.running())
    # A victim frees its room once it has stopped, which may be before it is gone.
    (victim,) = eventually(lambda: {name for name, _ in before.items() - uids(cluster).items()})

    if remedy:
        assert victim == "single"
        cluster.finish(*members)
        eventually(lambda: cluster.list("pdb"), [])
    else:
        assert victim in members
        eventually(lambda: why_pending(cluster, victim))
        cluster.finish("single")
        eventually(cluster.running, members | {"urgent"})
        assert {name for name, _ in before.items() - uids(cluster).items()} == {victim}


def test_a_member_that_loses_a_race_for_its_node_is_replaced(cluster, start):
    cluster.allow_rejections = True
    cluster.add_nodes(3, gpus=8)
    start()
    # A real race cannot be timed. Kubelets that come back judge their pods in name order.
    cluster.sandbox.kubelets.kill()
    members = add_job(cluster)
    eventually(lambda: cluster.bound().keys(), members)
    cluster.add_pod("a-winner", nodeName=cluster.bound()["train-w-0"], **FOREIGN)
    before = uids(cluster)
    cluster.sandbox.kubelets.start()

    eventually(cluster.running, members | {"a-winner"})
    assert {name for name, _ in before.items() - uids(cluster).items()} == {"train-w-0"}
    eventually(lambda: cluster.get("vcjob", "train")["status"]["state"]["phase"], "Running")


@without_and_with
def test_the_last_empty_rack_is_broken_unless_foreign_pods_count(cluster, start, remedy):
    for rack in ("a", "b"):
        names = cluster.add_nodes(2, gpus=8, labels={"rack": rack})
        cluster.create(exact_manifest(rack, 1, names))
    weights = f"{{hypernode.binpack.resources: {GPU}}}"
    cluster.add_pod("web", nodeSelector={"rack": "b"}, **FOREIGN)
    eventually(cluster.running, {"web"})
    start(remedy and ("network-topology-aware", weights))
    cluster.add_pod("small", gpus=8)
    eventually(cluster.running, {"web", "small"})

    one_rack = {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}
    cluster.add_gang("train", 2, gpus=8, group_spec=one_rack)
    if remedy:
        eventually(lambda: cluster.bound("train"), {"train-0": "node-0", "train-1": "node-1"})
    else:
        eventually(lambda: "one tier-1 HyperNode" in why_pending(cluster, "train-0"))
