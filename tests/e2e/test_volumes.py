"""The real volume controller binds what we choose. The tests play the CSI provisioner."""

import pytest

from tests import storage_manifests as make
from tests.e2e.harness import KUBE_SCHEDULER, ApiError, consistently, eventually, pod, pod_group
from volcano_py.api.storage import SELECTED_NODE
from volcano_py.cluster.supplies.volumes.supply import Choice
from volcano_py.runtime.binding.volume_preparer import VolumePreparer


def selected(cluster, name):
    return cluster.get("pvc", name)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def provision(cluster, name):
    host = eventually(lambda: selected(cluster, name))
    metadata = cluster.get("pvc", name)["metadata"]
    reference = {key: metadata[key] for key in ("namespace", "name", "uid")}
    cluster.create(make.volume(name, "made", host=host, claimRef=reference))
    return host


def test_a_gang_binds_once_all_its_volumes_are_ready_even_after_a_restart(cluster, operator):
    cluster.add_nodes(3)
    cluster.create(make.storage_class("made"), make.storage_class("local", make.NO_PROVISIONER))
    cluster.create(make.volume("disk", "local", host="node-2"), make.claim("data", "local"))
    cluster.create(
        pod_group("job", 3),
        pod("reader", group="job", cpu=1, **make.mounting("data")),
        (pod(name, group="job", cpu=1, **make.scratch("made")) for name in "xy"),
    )
    nodes = {"reader": "node-2", "x": provision(cluster, "x-scratch")}
    for name in ("data", "x-scratch"):
        eventually(lambda name=name: cluster.get("pvc", name)["status"]["phase"], "Bound")
    cluster.add_pod("unrelated", cpu=1)
    eventually(lambda: list(cluster.bound()), ["unrelated"])
    operator.stop()
    assert "unsent" not in operator.log
    operator.start()
    consistently(lambda: cluster.bound("job"), {})
    nodes["y"] = provision(cluster, "y-scratch")
    eventually(lambda: cluster.bound("job"), nodes)


def test_a_failed_provision_undoes_the_gang_and_it_goes_elsewhere(cluster, operator):
    full, spare = cluster.add_nodes(2)
    cluster.create(make.storage_class("made"), make.driver_with_capacity())
    cluster.create(make.capacity("made", full, 9), make.claim("x", "made"), make.claim("y", "made"))
    members = (pod(name, group="job", cpu=1, **make.mounting(name)) for name in "xy")
    cluster.create(pod_group("job", 2), members)
    eventually(lambda: [selected(cluster, name) for name in "xy"], [full, full])
    cluster.delete("csistoragecapacities", f"made-{full}")
    cluster.annotate("pvc", "y", {SELECTED_NODE: None})
    eventually(
        lambda: "short of storage" in cluster.condition("pod", "x", "PodScheduled")["message"]
    )
    assert selected(cluster, "x") is None
    cluster.create(make.capacity("made", spare, 9))
    assert [provision(cluster, name) for name in "xy"] == [spare, spare]
    eventually(cluster.bound, {"x": spare, "y": spare})


def test_a_free_volume_is_given_back_only_while_it_is_not_bound(cluster):
    cluster.sandbox.controller_manager.kill()  # So that the test decides when it is bound.
    claim = cluster.create(make.claim("data", "local"))["metadata"]
    preparer = VolumePreparer(cluster.api.client)

    def choice(volume):
        key, version = f"{cluster.namespace}/data", volume["metadata"]["resourceVersion"]
        return Choice(key, claim["uid"], "local", "disk", "node-0", version)

    def holder():
        return cluster.get("pv", "disk")["spec"].get("claimRef", {}).get("uid")

    cluster.create(make.volume("disk", "local"))
    for phase, kept in (("Available", None), ("Bound", claim["uid"])):
        ours = choice(cluster.get("pv", "disk"))
        cluster.api.run(preparer.write(ours))
        cluster.api.run(preparer.write(ours))
        with pytest.raises(ApiError, match="modified"):
            cluster.api.run(preparer.write(ours._replace(claim_uid="rival")))
        assert holder() == claim["uid"]
        cluster.patch("pv", "disk", {"status": {"phase": phase}}, subresource="status")
        cluster.api.run(preparer.undo(ours))
        assert holder() == kept


def test_we_and_kube_scheduler_share_free_volumes_and_accept_each_others_choices(
    cluster, operator, kube_scheduler
):
    hosts = cluster.add_nodes(6)
    cluster.create(make.storage_class("local", make.NO_PROVISIONER))
    cluster.create(make.volume(host, "local", host=host) for host in hosts)
    cluster.create(make.claim(name, "local") for name in "uvwxyz")
    for prefix, theirs in (("first", "uwy"), ("second", "vxz")):
        cluster.create_all(
            pod(f"{prefix}-{name}", cpu=1, **make.mounting(name), **who)
            for name in "uvwxyz"
            for who in [{"scheduler": KUBE_SCHEDULER} if name in theirs else {}]
        )
        eventually(lambda: len(cluster.bound()), len(cluster.pods()))
    volumes = {c["metadata"]["name"]: c["spec"]["volumeName"] for c in cluster.list("pvc")}
    assert sorted(volumes.values()) == hosts
    assert all(node == volumes[name[-1]] for name, node in cluster.bound().items())
