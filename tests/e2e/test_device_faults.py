"""Dangerous claims, tainted devices and Kubernetes 1.36's permissions, on a real API server."""

import itertools

import pytest

from tests.e2e.harness import eventually, node, pod
from tests.e2e.harness.chart import NAMESPACE, RELEASE
from tests.e2e.harness.local_release import LocalRelease, bare_cluster
from tests.unit.cluster.supplies.test_device_limits import (
    BAD_SELECTORS,
    TEN,
    config,
    nested,
    rebound,
)
from volcano_py.sandbox.devices import claim, device_class, gpu_slice, request, using


def why(cluster, name):
    return cluster.condition("pod", name, "PodScheduled")["message"]


def add_claiming_pod(cluster, name, *requests, **devices):
    cluster.create(claim(name, *requests, **devices), pod(name, cpu=1, **using(name)))


def test_dangerous_claims_keep_only_their_own_pods_waiting(cluster, operator):
    cluster.create(node("n"), device_class(), gpu_slice("n", 4))
    selectors = {
        "optional": BAD_SELECTORS["no Python value"],
        "bytes": BAD_SELECTORS["not UTF-8"],
        "lists": (rebound(TEN, "a == a", times=9), "too costly"),
    }
    causes = {name: cause for name, (_, cause) in selectors.items()} | {"deep": "100 deep"}
    for name, (selector, _) in selectors.items():
        add_claiming_pod(cluster, name, request(1, selector))
    add_claiming_pod(cluster, "deep", config=config(nested(300)))
    add_claiming_pod(cluster, "before")
    eventually(lambda: {name for name in causes if causes[name] in why(cluster, name)}, set(causes))
    eventually(cluster.bound, {"before": "n"})

    operator.stop()
    operator.start()
    add_claiming_pod(cluster, "after")
    eventually(cluster.bound, {"before": "n", "after": "n"})
    assert "Traceback" not in operator.log


@pytest.mark.usefixtures("accounts")
def test_both_schedulers_may_bind_claims_as_kubernetes_1_36_demands(cluster):
    binding = {"group": "resource.k8s.io", "resource": "resourceclaims", "subresource": "binding"}
    for component, verb in itertools.product(["scheduler", "agent"], ["patch", "update"]):
        user = f"system:serviceaccount:{NAMESPACE}:{RELEASE}-{component}"
        review = {"spec": {"user": user, "resourceAttributes": binding | {"verb": verb}}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        assert cluster.api.request("POST", path, review)["status"]["allowed"], (component, verb)


@pytest.mark.long
def test_a_device_under_a_taint_rule_goes_only_to_a_claim_that_tolerates_it():
    taint = {"key": "example.com/broken", "effect": "NoSchedule"}
    rules = "/apis/resource.k8s.io/v1alpha3/devicetaintrules"
    spec = {"deviceSelector": {"pool": "n"}, "taint": taint}
    with bare_cluster(feature_gates={"DRADeviceTaints": True}) as cluster:
        cluster.create(node("n"), device_class(), gpu_slice("n", 2))
        cluster.api.request("POST", rules, {"metadata": {"name": "broken"}, "spec": spec})
        release = LocalRelease(cluster)
        release.install()
        release.start_pods()

        add_claiming_pod(cluster, "plain")
        add_claiming_pod(cluster, "tolerant", request() | {"tolerations": [taint]})
        eventually(lambda: taint["key"] in why(cluster, "plain"))
        eventually(cluster.bound, {"tolerant": "n"})
        allocation = cluster.get("resourceclaims", "tolerant")["status"]["allocation"]
        assert allocation["devices"]["results"][0]["tolerations"] == [taint | {"operator": "Equal"}]

        cluster.api.request("DELETE", f"{rules}/broken")
        eventually(cluster.bound, {"plain": "n", "tolerant": "n"})
