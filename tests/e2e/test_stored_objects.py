"""Objects that volcano-py 0.1.0 and Volcano stored open whole, and their work goes on.

`objects-v0.1.0.json` is what that release left in a sandbox when it was stopped. Never edit it.
"""

import json
from pathlib import Path

import yaml

from tests.e2e.harness import eventually

DATA = Path(__file__).parents[1] / "data"
WITH_TENANTS = """
actions: enqueue, allocate, backfill
tiers:
  - plugins: [{name: gang}, {name: predicates}, {name: capacity, enableHierarchy: true}]
"""


def restore(cluster, objects):
    """Create them as a restore from a backup does, and give each with what the server kept."""
    cluster.add_nodes(2, gpus=8)
    renamed, pairs = {"stored-namespace": cluster.namespace}, []
    for original in objects:
        text = json.dumps(original)
        for old, new in renamed.items():
            text = text.replace(old, new)
        given = json.loads(text)
        uid = given["metadata"].pop("uid", None)
        kept = cluster.create(given, fieldValidation="Strict")
        kind, name = cluster.api.kind_of(given), given["metadata"]["name"]
        if uid:
            renamed[uid] = kept["metadata"]["uid"]
        if kind.name == "Pod":
            eventually(lambda name=name: cluster.phases()[name], given.pop("status")["phase"])
        elif "status" in given and kind.name != "PodGroup":
            kept = cluster.patch(kind, name, {"status": given["status"]}, subresource="status")
        pairs.append((given, kept))
    return pairs


def lost(given, kept, path=""):
    """The places where a value is missing or has changed. Added fields are no loss."""
    if isinstance(given, dict) and isinstance(kept, dict):
        return [p for key in given for p in lost(given[key], kept.get(key), f"{path}.{key}")]
    if isinstance(given, list) and isinstance(kept, list) and len(given) == len(kept):
        return [p for pair in zip(given, kept, strict=True) for p in lost(*pair, f"{path}[]")]
    return [] if given == kept else [path]


def assert_opened_whole(cluster, operator, pairs):
    """All was stored and read, and since then nothing but a status has lost a value."""
    for given, kept in pairs:
        assert lost(given, kept, given["kind"]) == []
        if given["kind"] != "Command":
            now = cluster.get(cluster.api.kind_of(given), given["metadata"]["name"])
            assert now["metadata"]["uid"] == kept["metadata"]["uid"]
            assert lost(given | {"status": None}, now | {"status": None}, given["kind"]) == []
    assert not operator.metric("volcano_unreadable_objects_total")
    assert not operator.metric("volcano_object_faults_total")


def job_status(cluster, name):
    return cluster.get("vcjob", name)["status"]


def test_what_the_first_release_stored(cluster, start_operator):
    pairs = restore(cluster, json.loads((DATA / "objects-v0.1.0.json").read_text()))
    before = {name: job_status(cluster, name) for name in ("train", "done")}
    assert (before["train"]["retryCount"], before["train"]["ledger"]["pods"]) == (1, {"w": "0-2"})
    assert before["train"]["ledger"]["timers"]

    operator = start_operator("--feature-gates=NamespaceQueue=true", config=WITH_TENANTS)

    # The Command that was left resumes one Job. No pod that had ended runs again.
    eventually(cluster.running, {"pair-0", "pair-1", "train-w-0", "paused-worker-0"})
    eventually(lambda: cluster.get("vcjob", "train")["spec"]["minAvailable"], 3)
    for name, status in before.items():
        assert lost(status, job_status(cluster, name)) == []
    assert_opened_whole(cluster, operator, pairs)


def test_what_volcano_stored(cluster, start_operator):
    pairs = restore(cluster, yaml.safe_load_all((DATA / "objects-volcano.yaml").read_text()))
    slots = cluster.get("cronvj", "once")["status"]

    operator = start_operator()

    eventually(lambda: job_status(cluster, "flow-train")["ledger"]["pods"], {"w": "0"})
    assert job_status(cluster, "flow-train")["retryCount"] == 1
    assert_opened_whole(cluster, operator, pairs)

    cluster.finish("flow-train-w-0")
    eventually(lambda: cluster.get("jf", "flow")["status"]["state"]["phase"], "Succeed")
    assert cluster.names("vcjob") == {"flow-train", "flow-last"}
    last = cluster.get("vcjob", "flow-last")["spec"]
    assert (last["queue"], last["maxRetry"], last["runningEstimate"]) == ("research", 5, "1h0m0s")
    eventually(lambda: cluster.events("flow", "ProbeIgnored"))
    assert cluster.get("cronvj", "once")["status"] == slots
