"""What becomes of the pods on a node that is down, and of the rest of their gang."""

import pytest

from tests.unit.support.explaining import cli, saved
from tests.unit.support.sim import Sim
from volcano_py.api.base import rfc3339
from volcano_py.api.node import NODE, NodeObject
from volcano_py.api.outage import (
    MEMBER_LOST,
    MEMBER_LOST_AT,
    NODE_DOWN,
    NODE_LOST,
    NOT_READY,
    OUT_OF_SERVICE,
    UNREACHABLE,
)
from volcano_py.api.pod import POD, PodObject
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.storage import VolumeClaim
from volcano_py.scheduling.config import DEFAULT_CONFIG
from volcano_py.scheduling.recovery.lost_pods import Outage, Remedy, fate_of

TAINTED_AT = 1000
LOSS = "lost pod job-0 on node n0"
CLAIMS = {
    f"team/{name}": VolumeClaim.model_validate(
        {"metadata": {"name": name}, "spec": {"accessModes": [mode]}}
    )
    for name, mode in [("own", "ReadWriteOnce"), ("shared", "ReadWriteMany")]
}


def taint(key=UNREACHABLE, effect="NoExecute"):
    return {"key": key, "effect": effect, "timeAdded": rfc3339(TAINTED_AT)}


def outage(*taints):
    node = NodeObject.model_validate({"metadata": {"name": "n0"}, "spec": {"taints": taints}})
    return Outage.of(node, first_seen=0)


def fate(spec=(), owners=(), *, after=60, patience=60, taints=()):
    metadata = {"name": "p", "namespace": "team", "ownerReferences": owners}
    pod = PodObject.model_validate({"metadata": metadata, "spec": {"nodeName": "n0", **dict(spec)}})
    return fate_of(pod, outage(taint(), *taints), CLAIMS, patience, TAINTED_AT + after)


def mounting(claim):
    return {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]}


def tolerating(seconds, key=UNREACHABLE):
    return {"tolerations": [{"key": key, "operator": "Exists", "tolerationSeconds": seconds}]}


def test_only_the_no_execute_taints_make_an_outage():
    assert outage(taint(NOT_READY)).since == TAINTED_AT
    assert outage(taint(effect="NoSchedule"), taint("example.com/repair")) is None


def test_a_pod_is_lost_only_after_the_wait_and_never_with_recovery_off():
    assert fate(after=59).remedy is Remedy.WAIT
    assert fate(after=60).remedy is Remedy.FORCE_DELETE
    assert fate(after=10**6, patience=None).remedy is Remedy.WAIT


@pytest.mark.parametrize("spec", [mounting("shared"), tolerating(300), tolerating(None, NOT_READY)])
def test_a_pod_whose_second_copy_does_no_harm_is_force_deleted(spec):
    assert fate(spec).remedy is Remedy.FORCE_DELETE


STATEFUL = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "u"}


@pytest.mark.parametrize(
    ("spec", "owners", "remedy", "why"),
    [
        ({}, [STATEFUL | {"controller": True}], Remedy.DELETE, "StatefulSet db"),
        (mounting("own"), [], Remedy.DELETE, "ReadWriteOnce volume claim own"),
        (mounting("unseen"), [], Remedy.DELETE, "access modes are unknown"),
        (tolerating(301), [], Remedy.WRITE_OFF, "for 301 s"),
        (tolerating(None), [], Remedy.WRITE_OFF, "without limit"),
    ],
)
def test_other_pods_say_why_they_stay_until_the_node_is_out_of_service(spec, owners, remedy, why):
    kept = fate(spec, owners)
    assert kept.remedy is remedy
    assert all(part in kept.message for part in ("pod p on node n0", why, OUT_OF_SERVICE))
    assert fate(spec, owners, taints=[taint(OUT_OF_SERVICE)]).remedy is Remedy.FORCE_DELETE


def lose_a_member(sim, **gang):
    """Do what the scheduler's background task does when the node of job-0 is lost."""
    sim.add_nodes(3, gpus=8)
    sim.add_gang("job", 2, gpus=8, **gang)
    assert sim.run() == {"job-0": "n0", "job-1": "n1"}
    sim.patch(NODE, "n0", spec={"taints": [taint()]})
    loss = {MEMBER_LOST: LOSS, MEMBER_LOST_AT: rfc3339(sim.now)}
    sim.patch(POD_GROUP, "job", metadata={"annotations": loss})
    down = {"type": NODE_DOWN, "status": "True", "reason": NODE_LOST, "message": LOSS}
    sim.patch(POD, "job-0", status={"conditions": [down]})


@pytest.mark.parametrize("owner", [True, None])
def test_survivors_are_released_on_time_across_a_restart(sim, owner):
    lose_a_member(sim, owner=owner)
    sim.run(200)
    sim.restart()
    sim.run(99)
    assert not sim.evicted
    sim.run(1)
    assert sim.evicted == ["job-1"]


def test_a_replacement_saves_the_survivors_and_avoids_the_dead_node(sim):
    lose_a_member(sim)
    sim.delete(POD, "job-0")
    sim.add_pod("job-2", group="job", gpus=8, spec={"tolerations": [{"operator": "Exists"}]})
    assert sim.run()["job-2"] == "n2"
    sim.run(1000)
    assert not sim.evicted


def test_a_gang_that_still_has_its_minimum_goes_on(sim):
    lose_a_member(sim, minimum=1)
    sim.run(1000)
    assert not sim.evicted


def test_with_recovery_off_no_survivor_is_released():
    off = "configurations: [{name: allocate, arguments: {nodeLostEnable: false}}]"
    sim = Sim(DEFAULT_CONFIG + off)
    lose_a_member(sim)
    sim.run(1000)
    assert not sim.evicted


def test_explain_names_the_lost_pod_while_it_stays_and_once_it_is_gone(sim, tmp_path):
    def explained():
        sim.run()
        said = cli("explain", "job", "-n", "team", "--snapshot", saved(sim, tmp_path)).output
        return " ".join(said.split())

    lose_a_member(sim)
    assert all(part in explained() for part in ("is waiting", LOSS, OUT_OF_SERVICE))
    sim.delete(POD, "job-0")
    assert f"{LOSS}, and it has not been replaced" in explained()
