import json
from pathlib import Path

import pytest

from tests.unit.support.explaining import cli, saved, snapshot_of
from tests.unit.support.sim import device_sim
from volcano_py.api import keys
from volcano_py.api.devices import RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE
from volcano_py.api.pod import POD
from volcano_py.api.resource_quota import RESOURCE_QUOTA
from volcano_py.errors import UserError
from volcano_py.sandbox import devices
from volcano_py.simulation import snapshot as snapshots

SECRET = "hunter2"


def test_a_loaded_snapshot_makes_the_decisions_that_the_cluster_would(sim, tmp_path):
    sim.add_nodes(3, gpus=8)
    sim.add_gang("first", 2, gpus=5)
    sim.run()
    sim.add_gang("second", 3, gpus=3)
    sim.add_gang("third", 2, gpus=8)

    loaded = snapshots.load(saved(sim, tmp_path))
    plans = [plan for plan in loaded.scheduler().session(loaded.taken) if plan]

    sim.run()
    binds = {bind.pod.removeprefix("team/"): bind.node for plan in plans for bind in plan.binds}
    assert len(binds) == 3
    assert binds == sim.bound("second")


def test_nothing_that_the_scheduler_does_not_read_is_saved(sim):
    container = {"name": "main", "command": [SECRET], "env": [{"name": "A", "value": SECRET}]}
    template = {"volumeClaimTemplate": {"metadata": {"annotations": {"a": SECRET}}}}
    volumes = [{"name": "a", "ephemeral": template}, {"name": "b", "rbd": {"keyring": SECRET}}]
    strangers = (
        "kubectl.kubernetes.io/last-applied-configuration",
        "example.com/token",
        "notvolcano.sh/token",
        "volcano.sh",
    )
    annotations = dict.fromkeys(strangers, SECRET) | {keys.RUNNING_ESTIMATE: "1h"}
    sim.add_pod("a", annotations=annotations, spec={"containers": [container], "volumes": volumes})
    sim.patch(POD, "a", status={"conditions": [{"type": "Ready", "message": SECRET}]})
    scope = {"scopeName": "BestEffort", "operator": "Exists", "note": SECRET}
    sim.put(RESOURCE_QUOTA, "scoped", spec={"scopeSelector": {"matchExpressions": [scope]}})
    config = f"""
        actions: allocate  # {SECRET}
        metrics: {{address: "http://me:{SECRET}@prometheus.invalid/{SECRET}"}}
    """

    text = "".join(snapshot_of(sim, config).lines())

    assert SECRET not in text
    objects = json.loads(text)["objects"]
    assert objects["pods"][0]["metadata"]["annotations"] == {keys.RUNNING_ESTIMATE: "1h"}
    assert objects["pods"][0]["spec"]["volumes"][0]["ephemeral"] is not None
    assert objects["resourcequotas"][0]["spec"]["scopeSelector"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_snapshot_that_windows_saved_reads_the_same(sim, tmp_path, encoding):
    sim.add_nodes(2, gpus=8)
    path = saved(sim, tmp_path)
    original = snapshots.load(path)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert snapshots.load(path) == original


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "is not a snapshot"),
        (lambda text: '{"kind": "Pod"}', "is not a snapshot"),
        (lambda text: text[:-20], "cut short"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "needs a newer volcano-py"),
        (lambda text: text.replace('"nodes"', '"node"'), "did you mean 'nodes'"),
        (lambda text: text.replace('"name":"n1"', '"name":"n0"'), "n0 is given twice"),
        (lambda text: text.replace('"name":"n1"', '"name":1'), r"nodes\[1\]: metadata.name"),
        (lambda text: text.replace("256Gi", "much"), "Node n0: 'much' is not a quantity"),
        (lambda text: '{"a":' + "[" * 100_000, "nested more than 200 deep"),
        (lambda text: '{"a":[' + "[]," * 8_000_000, "more than 8,000,000"),
    ],
)
def test_a_damaged_snapshot_is_refused_with_the_cause(sim, tmp_path, damage, message):
    sim.add_nodes(2)
    path = saved(sim, tmp_path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(UserError, match=message):
        snapshots.load(path).cluster()


def test_a_snapshot_past_the_size_limit_is_refused(sim, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_MIB", 1)
    path = saved(sim, tmp_path)
    path.write_text(path.read_text() + " " * 2**20)
    with pytest.raises(UserError, match="larger than 1 MiB"):
        snapshots.load(path)


def test_a_file_of_version_1_is_read_for_ever():
    """The file was taken from a sandbox. Never edit it or take it again."""
    path = Path(__file__).parents[2] / "data/snapshot-v1.json"

    loaded = snapshots.load(path)
    cluster = loaded.cluster()
    said = json.loads(cli("explain", "train", "--snapshot", path, "-o", "json").stdout)["items"][0]

    assert (len(loaded.objects), len(cluster.nodes), len(cluster.pods)) == (39, 6, 7)
    assert "preempt" in loaded.config.actions
    assert cluster.queues.by_name["research"].allocated["nvidia.com/gpu"] == 20
    assert cluster.queues.by_name["default"].allocated["deviceclass/gpu.example.com"] == 1
    assert "needs 16 nvidia.com/gpu, hypernode/rack-3 has 12 left" in said["reason"]
    assert said["expectedStart"] == "2026-12-25T14:34:50Z"


def test_what_drivers_are_told_is_not_saved():
    config = [{"opaque": {"driver": "a", "parameters": {"token": SECRET}}}]
    sim = device_sim()
    sim.add(devices.device_class(config=config), devices.claim("a", config=config))
    sim.patch(RESOURCE_CLAIM, "a", status={"allocation": {"devices": {"config": config}}})
    template = devices.claim_template("a", config=config)
    sim.objects[RESOURCE_CLAIM_TEMPLATE, "a"] = template

    text = "".join(snapshot_of(sim).lines())

    assert text.count('"opaque"') == 4
    assert SECRET not in text
