"""What the API server refuses by itself, with no role running."""

import json

import pytest

from tests.allotment_cases import CASES, GPU, UNDESERVED, UNREACHABLE, spec
from tests.e2e.harness import ApiError, eventually, pod_group

TYPED = {"apiVersion": "scheduling.volcano.sh/v1beta1"}
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
SPEC_RULES = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/x-kubernetes-validations"


def refusal(cluster, kind, name, fields):
    try:
        cluster.create(TYPED | {"kind": kind, "metadata": {"name": name}, "spec": fields})
    except ApiError as error:
        return str(error)
    return None


@pytest.mark.parametrize("kind", ["Queue", "NamespaceQueue"])
def test_guarantee_deserved_and_capability_must_rise_in_that_order(cluster, kind):
    for number, (fields, fault) in enumerate(CASES):
        found = refusal(cluster, kind, f"q{number}", fields)
        assert fault in str(found) if fault else found is None, (fields, found)


def test_a_queue_that_was_stored_with_a_contradiction_is_held_only_to_new_ones(cluster):
    path = f"{DEFINITIONS}/queues.scheduling.volcano.sh"
    (version,) = cluster.api.request("GET", path)["spec"]["versions"]
    rules = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["x-kubernetes-validations"]

    def install(value):
        patch = [{"op": "replace", "path": SPEC_RULES, "value": value}]
        cluster.api.request("PATCH", path, patch, content_type="application/json-patch+json")

    stored = spec({GPU: 2}, {"cpu": 2}, {"cpu": 1})
    install([{"rule": "true"}])
    try:
        eventually(lambda: refusal(cluster, "Queue", "old", stored), None)
    finally:
        install(rules)
        eventually(lambda: UNDESERVED in str(refusal(cluster, "Queue", "old", stored)))

    cluster.patch("queue", "old", {"spec": {"weight": 2} | spec({GPU: 3}, {"cpu": 3})})
    for fields, fault in (
        (spec({"memory": 1}), UNDESERVED),
        (spec(None, {GPU: 3}, {GPU: 1}), UNREACHABLE),
    ):
        with pytest.raises(ApiError, match=fault):
            cluster.patch("queue", "old", {"spec": fields})


@pytest.mark.parametrize("plural", ["queues", "namespacequeues"])
def test_the_rules_are_cheap_enough_for_servers_that_ignore_the_length_of_a_quantity(
    cluster, plural
):
    path = f"{DEFINITIONS}/{plural}.scheduling.volcano.sh"
    definition = cluster.api.request("GET", path)
    unbounded = json.dumps(definition).replace('"maxLength": 64, ', "")
    assert len(unbounded) < len(json.dumps(definition))
    cluster.api.request("PUT", f"{path}?dryRun=All", json.loads(unbounded))


def test_a_running_group_keeps_its_queue(cluster):
    cluster.create(pod_group("g", 1, queue="other"))
    cluster.patch("pg", "g", {"spec": {"queue": ""}, "status": {"phase": "Running"}})
    cluster.patch("pg", "g", {"spec": {"queue": "default", "minMember": 2}})
    for patch in ({}, {"status": {"phase": "Pending"}}):
        with pytest.raises(ApiError, match="cannot move"):
            cluster.patch("pg", "g", {"spec": {"queue": "other"}} | patch)
    cluster.patch("pg", "g", {"status": {"phase": "Completed"}})
    cluster.patch("pg", "g", {"spec": {"queue": "other"}})
