"""The sandbox's choice of Kubernetes, its first nodes, and the pace of its pods."""

import pytest

from volcano_py.errors import UserError
from volcano_py.sandbox import manifests, tools
from volcano_py.sandbox.kubelet.lifecycle import KubeletPod, Lifecycle
from volcano_py.sandbox.kubelet.script import START_SECONDS, STOP_SECONDS, Pace
from volcano_py.sandbox.kubernetes import find_kubernetes
from volcano_py.sandbox.network import racks_and_spines
from volcano_py.sandbox.node_set import GpuModel, NodeSet


@pytest.fixture
def installs(monkeypatch, tmp_path):
    asked = []
    monkeypatch.setattr(tools, "install", lambda *packages: asked.extend(packages) or tmp_path)
    return asked


def programs(folder, says="Kubernetes v1.36.2", without=""):
    folder.mkdir()
    for name in {"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"}:
        if name != without:
            (folder / name).write_text(f"#!/bin/sh\necho {says}\n")
            (folder / name).chmod(0o700)
    return folder


@pytest.mark.parametrize(
    ("choice", "release", "version"),
    [("1.30", "1.30.3", (1, 30)), ("v1.33.2", "1.33.2", (1, 33)), ("1.35.0", "1.35.0", (1, 35))],
)
def test_a_version_names_a_release(installs, choice, release, version):
    assert find_kubernetes(choice).version == version
    assert f"kubernetes-server={release}" in installs


def test_a_folder_tells_its_version_and_may_lack_etcd(installs, tmp_path):
    folder = programs(tmp_path / "bin")
    assert find_kubernetes(str(folder)) == (folder, tmp_path / "etcd", (1, 36))
    (folder / "etcd").touch()
    assert find_kubernetes(folder).etcd == folder / "etcd"
    assert installs == [tools.ETCD]


@pytest.mark.parametrize(
    ("choice", "complaint"),
    [
        ("1.29", "too old"),
        ("1.99", "give one of 1.30"),
        ("latest", "is not a folder"),
        ({"without": "kubectl"}, "lacks these programs: kubectl"),
        ({"says": "Kubernetes v1.28.0"}, "too old"),
        ({"says": "hello"}, "gives no Kubernetes version"),
        ({"says": "; exit 1"}, "cannot run"),
    ],
)
def test_a_bad_choice_is_refused_before_any_download(installs, tmp_path, choice, complaint):
    with pytest.raises(UserError, match=complaint):
        find_kubernetes(choice if isinstance(choice, str) else programs(tmp_path / "b", **choice))
    assert installs == []


@pytest.mark.parametrize("count", [3, 4, 5, 7, 12])
def test_a_label_divides_the_nodes_as_racks_do(count):
    nodes = NodeSet(count, {}, {"rack": ["rack-0", "rack-1", "rack-2"]})
    racks = {
        member["selector"]["exactMatch"]["name"]: rack["metadata"]["name"]
        for rack in racks_and_spines(nodes.names, 3, 0)
        for member in rack["spec"]["members"]
    }
    described = [node["metadata"] for node in nodes.manifests()]
    assert {node["name"]: node["labels"]["rack"] for node in described} == racks


def test_a_model_that_would_get_no_node_is_refused():
    with pytest.raises(UserError, match="need at least as many nodes"):
        NodeSet(1, {}, {}, [GpuModel("H100"), GpuModel("L4")])


@pytest.mark.parametrize(
    ("annotations", "grace", "starts", "stops"),
    [({}, 30, 1, 2), ({}, 1, 1, 1), ({START_SECONDS: "3", STOP_SECONDS: "60"}, 30, 3, 60)],
)
def test_a_pod_takes_time_to_start_and_to_stop(annotations, grace, starts, stops):
    body = manifests.pod("web", annotations=annotations)
    pod = KubeletPod.model_validate(body)
    life = Lifecycle(pod, 100, Pace(1, 2))

    def phase(now):
        return life.advance(pod, now)[0]["phase"]

    assert (phase(100 + starts - 0.1), phase(100 + starts)) == ("Pending", "Running")
    deletion = {"deletionTimestamp": "2025-01-01T00:00:00Z", "deletionGracePeriodSeconds": grace}
    pod = KubeletPod.model_validate(body | {"metadata": body["metadata"] | deletion})
    assert [phase(200 + s) for s in (0, stops - 0.1, stops)] == ["Running", "Running", "Failed"]
