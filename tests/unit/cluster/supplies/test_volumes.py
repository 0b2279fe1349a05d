"""Which nodes a pod's claims allow."""

import pytest

from tests import storage_manifests as make
from tests.storage_manifests import NO_PROVISIONER, RWOP, RWX, ZONE, mounting
from tests.unit.support.sim import Sim
from volcano_py.api.pod import POD
from volcano_py.api.storage import SELECTED_NODE, VOLUME, VOLUME_ATTACHMENT, VOLUME_CLAIM

PREEMPTING = """
    actions: enqueue, allocate, preempt
    tiers: [plugins: [{name: priority}, {name: gang}, {name: predicates}]]
"""


@pytest.fixture
def sim():
    sim = Sim()
    for zone in "abc":
        sim.add_node(zone, labels={ZONE: zone}, cpu=4)
    sim.add(make.storage_class("local", NO_PROVISIONER), make.storage_class("made"))
    return sim


@pytest.mark.parametrize(
    "where",
    [
        {"host": "b"},
        {"zone": "b"},
        {"labels": {ZONE: "b__z"}},
        {"labels": {"failure-domain.beta.kubernetes.io/zone": "b"}},
    ],
)
def test_a_pod_goes_where_its_volume_is_whichever_plugins_are_listed(sim, where):
    sim.configure("actions: allocate\ntiers: [plugins: [{name: gang}]]")
    sim.add_bound("data", **where)
    sim.add_pod("first", cpu=3, spec=mounting("data"))
    sim.run()
    sim.add_pod("second", cpu=3, spec=mounting("data"))
    assert sim.run() == {"first": "b"}
    assert "1 short of cpu, 2 out of reach of the volume of team/data" in str(sim.refusal("second"))


def test_a_gang_says_what_its_claim_lacks_and_wakes_at_each_step(sim):
    sim.add_group("job", 2)
    sim.add_pod("plain", group="job", cpu=1)
    sim.add_pod("needy", group="job", cpu=1, spec=mounting("data"))
    for reason, step in [
        ("team/data does not exist", lambda: sim.add(make.claim("data", "fast"))),
        (
            "StorageClass fast does not",
            lambda: sim.add(make.storage_class("fast", mode="Immediate")),
        ),
        ("is not bound yet", lambda: sim.provision("data", host="c")),
    ]:
        assert not sim.run()
        assert reason in str(sim.refusal("plain"))
        step()
    assert sim.run()["needy"] == "c"


def test_other_claims_wake_nobody(sim):
    sim.add_pod("pod", cpu=1, spec=mounting("data"))
    sim.run()
    sim.add_bound("other")
    assert not sim.scheduler.unfinished


def test_a_pod_waits_for_a_volume_that_is_missing_but_not_for_a_claim_that_is_going(sim):
    for name in ("kept", "going"):
        sim.add_bound(name)
        sim.add_pod(name, cpu=1, spec=mounting(name))
    sim.delete(VOLUME, "kept")
    sim.patch(VOLUME_CLAIM, "going", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"})
    assert not sim.run()
    assert "is bound to kept, which does not exist" in str(sim.refusal("kept"))
    assert "is being deleted" in str(sim.refusal("going"))
    sim.add(make.volume("kept"))
    assert list(sim.run()) == ["kept"]


def test_each_claim_gets_the_smallest_free_volume_that_will_do(sim):
    sim.add(make.volume("lone", "local", 9, host="a"))
    sim.add(*(make.volume(f"b{size}", "local", size, host="b") for size in (1, 2, 3, 9)))
    sim.add(make.volume("block", "local", 2, host="b", volumeMode="Block"))
    sim.add(make.claim("x", "local", 2), make.claim("y", "local", 2))
    sim.add_pod("pod", cpu=1, spec=mounting("x", "y"))
    assert not sim.run()
    assert sim.bind_promised() == {"x": "b2", "y": "b3"}
    assert sim.run() == {"pod": "b"}


def test_a_gang_takes_no_volume_until_there_is_one_for_every_pod(sim):
    sim.add_group("job", 3)
    for name in "xyz":
        sim.add(make.claim(name, "local"))
        sim.add_pod(name, group="job", cpu=1, spec=mounting(name))
    sim.add(make.volume("a1", "local", host="a"), make.volume("a2", "local", host="a"))
    assert not sim.run()
    assert not sim.bind_promised()
    assert "3 with no volume for team/z" in str(sim.refusal("x"))
    sim.add(make.volume("c1", "local", host="c"))
    sim.run()
    assert len(sim.bind_promised()) == 3
    assert sorted(sim.run().values()) == ["a", "a", "c"]


def test_a_gang_is_rearranged_if_a_small_claim_took_the_only_large_volume(sim):
    sim.add(make.volume("large", "local", 9, host="a"), make.volume("small", "local", host="c"))
    sim.add_group("job", 2)
    for name, size in (("p-0", 1), ("p-1", 9)):
        sim.add(make.claim(name, "local", size))
        sim.add_pod(name, group="job", cpu=1, spec=mounting(name))
    sim.run()
    assert sim.bind_promised() == {"p-0": "small", "p-1": "large"}


def test_a_volume_is_made_only_in_an_allowed_zone_with_capacity(sim):
    sim.add(make.storage_class("zonal", zones="bc"), make.driver_with_capacity())
    sim.add(make.capacity("zonal", "a", 9), make.capacity("zonal", "b", 9, maximumVolumeSize="1Gi"))
    sim.add(make.claim("data", "zonal", 5))
    sim.add_pod("pod", cpu=1, spec=mounting("data"))
    sim.run()
    assert "1 with no volume for team/data, 2 short of storage" in str(sim.refusal("pod"))
    sim.add(make.capacity("zonal", "c", 5))
    assert not sim.run()
    sim.provision("data")
    assert sim.run() == {"pod": "c"}


def test_a_node_that_was_selected_before_a_restart_is_kept(sim):
    sim.add(make.claim("data", "made"))
    sim.patch(VOLUME_CLAIM, "data", metadata={"annotations": {SELECTED_NODE: "b"}})
    sim.add_pod("pod", cpu=1, spec=mounting("data"))
    sim.restart()
    assert not sim.run()
    sim.provision("data", labels={})
    assert sim.run() == {"pod": "b"}


def test_a_gang_that_spans_nodes_can_share_a_claim_that_has_no_volume_yet(sim):
    sim.add(make.claim("data", "made", mode=RWX))
    sim.add_gang("job", 3, cpu=4, spec=mounting("data"))
    assert not sim.run()
    sim.provision("data", mode=RWX)
    assert sorted(sim.run().values()) == ["a", "b", "c"]


def test_pods_that_share_a_new_disk_share_its_node(sim):
    sim.add(make.claim("data", "made"))
    sim.add_gang("job", 3, cpu=1, spec=mounting("data"))
    sim.run()
    sim.provision("data", labels={})
    assert list(sim.run().values()) == [sim.selected("data")] * 3


def test_attach_limits_count_each_disk_once_until_it_is_detached(sim):
    sim.add(make.attach_limit("a", 2), make.attach_limit("b", 0), make.attach_limit("c", 0))
    for name in ("shared", "stuck", "new"):
        sim.add_bound(name)
    sim.add(make.attachment("stuck", "a"), make.attachment("shared", "a"))
    sim.add_pod("other", foreign=True, node="a", spec=mounting("shared"))
    sim.add_pod("sharer", cpu=1, spec=mounting("shared"))
    sim.add_pod("new", cpu=1, spec=mounting("new"))
    assert sim.run() == {"other": "a", "sharer": "a"}
    assert "3 at their attach limit for disks.example.com" in str(sim.refusal("new"))
    sim.delete(VOLUME_ATTACHMENT, "stuck-a")
    assert sim.run()["new"] == "a"


def test_a_driver_may_keep_pods_off_the_nodes_that_lack_it(sim):
    sim.add(make.driver_with_capacity() | {"spec": {"preventPodSchedulingIfMissing": True}})
    sim.add_bound("data")
    sim.add_pod("pod", cpu=1, spec=mounting("data"))
    assert not sim.run()
    assert f"3 without the CSI driver {make.DRIVER}" in str(sim.refusal("pod"))
    sim.add(make.attach_limit("c", None))
    assert sim.run() == {"pod": "c"}


@pytest.mark.parametrize(
    ("source", "bound"), [({"csi": None, "awsElasticBlockStore": {}}, {"pod": "b"}), ({}, {})]
)
def test_only_a_built_in_disks_beta_zone_stands_for_the_current_label(sim, source, bound):
    zone = {"key": "failure-domain.beta.kubernetes.io/zone", "operator": "In", "values": ["b"]}
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}}
    sim.add_bound("data", nodeAffinity=affinity, **source)
    sim.add_pod("pod", cpu=1, spec=mounting("data"))
    assert sim.run() == bound


def test_volumes_that_are_still_being_made_count_against_the_attach_limit(sim):
    sim.add(*(make.attach_limit(node, 1) for node in "abc"))
    for name in "wxyz":
        sim.add(make.claim(name, "made"))
        sim.add_pod(name, cpu=1, spec=mounting(name))
    sim.run()
    assert [sim.selected(name) for name in "wxyz"] == ["a", "b", "c", None]
    sim.add(make.attach_limit("b", 2))
    sim.run()
    assert sim.selected("z") == "b"


def test_only_one_pod_at_a_time_has_a_read_write_once_pod_claim(sim):
    sim.add_bound("data", RWOP)
    sim.add_gang("pair", 2, cpu=1, spec=mounting("data"))
    for name in "xy":
        sim.add_pod(name, cpu=1, spec=mounting("data"))
    assert list(sim.run()) == ["x"]
    sim.terminate("x")
    assert list(sim.run()) == ["x"]
    sim.delete(POD, "x")
    assert list(sim.run()) == ["y"]


def test_preemption_evicts_the_holder_of_the_claim_and_nobody_else(sim):
    sim.configure(PREEMPTING)
    sim.add_bound("data", RWOP)
    sim.add_pod("bystander", node="a", cpu=1)
    sim.add_pod("holder", node="b", cpu=1, spec=mounting("data"))
    sim.add_pod("urgent", cpu=1, spec=mounting("data") | {"priority": 9})
    sim.run()
    assert sim.evicted == ["holder"]
    sim.delete(POD, "holder")
    assert "urgent" in sim.run()


def test_a_hopeless_claimant_does_not_answer_for_one_with_another_volume(sim):
    sim.configure(PREEMPTING)
    for node, priority in (("a", 9), ("b", 0), ("c", 9)):
        sim.add_pod(f"on-{node}", node=node, cpu=4, spec={"priority": priority})
    for node in "abc":
        sim.add_bound(node, host=node)
        sim.add_pod(f"for-{node}", cpu=4, spec=mounting(node) | {"priority": 5})
    sim.run()
    assert sim.evicted == ["on-b"]


def test_an_ephemeral_volume_needs_the_claim_that_was_made_for_its_pod(sim):
    sim.add_pod("pod", cpu=1, spec=make.scratch("made"))
    sim.run()
    assert "team/pod-scratch has not been created yet" in str(sim.refusal("pod"))
    sim.add(make.claim("pod-scratch", "made"))
    sim.run()
    assert "was not created for this pod" in str(sim.refusal("pod"))
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "pod", "controller": True}
    owner["uid"] = sim.get(POD, "pod")["metadata"]["uid"]
    sim.patch(VOLUME_CLAIM, "pod-scratch", metadata={"ownerReferences": [owner]})
    sim.run()
    sim.provision("pod-scratch")
    assert sim.run() == {"pod": sim.selected("pod-scratch")}
