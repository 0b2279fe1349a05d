"""The PodGroups and pods that Kthena and Grove write for disaggregated inference, replayed."""

# ruff: noqa: F811
from tests.e2e.harness import GPU, consistently, eventually, pod, pod_group
from tests.e2e.harness.shared_operator import operator, shared_operator  # noqa: F401
from volcano_py.api.hypernode import exact_manifest

KTHENA = "modelserving.volcano.sh"
CLIQUE = "grove.io/podclique"
GROVE_GATE = [{"name": "grove.io/podgang-pending-creation"}]


def sub_group(name, selected, told_apart_by, size, **fields):
    selection = {"labelSelector": {"matchLabels": selected}, "matchLabelKeys": [told_apart_by]}
    return {"name": name, **selection, "subGroupSize": size, "minSubGroups": 1, **fields}


def reason(cluster, name):
    return cluster.condition("pod", name, "PodScheduled")["reason"]


def test_both_find_sub_group_policy_in_the_crd(cluster):
    (version,) = cluster.get("crd", "podgroups.scheduling.volcano.sh")["spec"]["versions"]
    assert (version["name"], version["served"]) == ("v1beta1", True)
    spec = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert "subGroupPolicy" in spec["properties"]


def kthena_replica(role, number):
    """An entry pod and a worker."""
    role_id = f"{role}-{number}"
    labels = {f"{KTHENA}/name": "llm", f"{KTHENA}/role": role, f"{KTHENA}/role-id": role_id}
    each = {"labels": labels, "annotations": {"volcano.sh/task-spec": role_id}, "gpus": 1}
    return [pod(f"{role_id}-{n}", group="llm-0", scheduler="volcano", **each) for n in range(2)]


def test_kthena_starts_its_roles_together_and_scales_by_whole_replicas(cluster, operator):
    def add_rack(name, gpus):
        nodes = cluster.add_nodes(gpus, gpus=1)
        typed = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
        cluster.create(typed | exact_manifest(name, 1, nodes, "rack", {}))
        return set(nodes)

    def nodes_of(role_id):
        return set(cluster.bound(labels=f"{KTHENA}/role-id={role_id}").values())

    racks = [add_rack("left", 3), add_rack("right", 3)]
    in_one_rack = {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}
    policies = [
        sub_group(
            role, {f"{KTHENA}/name": "llm", f"{KTHENA}/role": role}, f"{KTHENA}/role-id", 2,
            **in_one_rack,
        )
        for role in ("prefill", "decode")
    ]  # fmt: skip
    spec = {"minResources": {GPU: "4"}, "subGroupPolicy": policies}
    cluster.create(pod_group("llm-0", 4, **spec) | {"status": {}})
    # Four pods are there, but none decodes.
    cluster.create(kthena_replica("prefill", 0), kthena_replica("prefill", 1))
    eventually(
        lambda: (
            "policy decode" in cluster.condition("pod", "prefill-0-0", "PodScheduled")["message"]
        )
    )
    assert cluster.bound() == {}

    cluster.create(kthena_replica("decode", 0))
    eventually(lambda: len(cluster.running()), 4)
    consistently(lambda: len(cluster.bound()), 4, seconds=0.5)  # A GPU is free in each rack.

    # Kthena compares the spec with its own, and on each look replaces the group without a queue.
    stored = cluster.get("pg", "llm-0")["spec"]
    assert stored == spec | {"minMember": 4, "queue": "default"}
    del stored["queue"]
    eventually(lambda: cluster.replace(cluster.get("pg", "llm-0") | {"spec": stored}))
    racks.append(add_rack("new", 2))
    eventually(lambda: len(cluster.running()), 6)
    for role_id in ("prefill-0", "prefill-1", "decode-0"):
        assert any(nodes_of(role_id) <= rack for rack in racks)


def test_grove_ungates_its_pods_and_each_clique_gets_its_minimum_first(cluster, operator):
    def clique(name, size):
        each = {"labels": {CLIQUE: name}, "schedulingGates": GROVE_GATE, "gpus": 1}
        return [pod(f"{name}-{n}", group="llm-0", scheduler="volcano", **each) for n in range(size)]

    def ungate(*names):
        for name in names:
            cluster.patch("pod", name, {"spec": {"schedulingGates": None}})

    cluster.add_nodes(3, gpus=1)
    cluster.create(clique("prefill", 4), clique("decode", 1))
    minimums = {"prefill": 2, "decode": 1}
    policies = [sub_group(name, {CLIQUE: name}, CLIQUE, size) for name, size in minimums.items()]
    cluster.create(pod_group("llm-0", 3, subGroupPolicy=policies) | {"status": {}})
    ungate(*(f"prefill-{n}" for n in range(4)))
    eventually(lambda: reason(cluster, "prefill-3"), "Schedulable")
    assert cluster.bound() == {}

    ungate("decode-0")
    eventually(lambda: sorted(n[:-2] for n in cluster.running()), ["decode", "prefill", "prefill"])
    assert cluster.get("pg", "llm-0")["spec"]["subGroupPolicy"] == policies

    cluster.add_nodes(1, gpus=1)  # Beyond its minimum, a clique grows pod by pod.
    eventually(lambda: len(cluster.running()), 4)
