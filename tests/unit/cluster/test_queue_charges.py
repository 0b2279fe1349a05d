"""Placed pods stay on the account of the queue that let them in, whatever is edited."""

import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, OWNER, Sim, queue_sim
from volcano_py.api import keys
from volcano_py.api.namespace_queue import NAMESPACE_QUEUE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.runtime.metrics.queue_metrics import samples

POOL = "cluster/pool"


@pytest.fixture
def sim():
    """The Queue `pool` is full, with the gang `g` and the pod `lone` in the tenant's `q`."""
    sim = queue_sim(nested=True)
    sim.allot("pool", capability=3, allowedNamespaces=["team"])
    sim.allot("spare", allowedNamespaces=["team"])
    sim.allot("team/top", parent=POOL)
    sim.allot("team/q", parent="top")
    sim.add_gang("g", 2, queue="namespace/q", gpus=1)
    sim.add_pod("lone", queue="namespace/q", gpus=1)
    assert sim.gpus("pool") == [3]
    return sim


def annotate(sim, pod, key, value):
    sim.patch(POD, pod, metadata={"annotations": {key: value}})


def replace_group(sim):
    sim.delete(POD_GROUP, "g")
    sim.run()
    sim.add_group("g", 2, queue="spare")


def replace_queue(sim):
    sim.delete(NAMESPACE_QUEUE, "top")
    sim.run()
    sim.allot("team/top", parent="cluster/spare")


EDITS = {
    "pod names another queue": lambda sim: annotate(sim, "lone", keys.QUEUE_NAME, "spare"),
    "pod names no queue": lambda sim: annotate(sim, "lone", keys.QUEUE_NAME, None),
    "pod names another group": lambda sim: annotate(sim, "g-0", keys.GROUP_NAME, "other"),
    "pod names no group": lambda sim: annotate(sim, "g-0", keys.GROUP_NAME, None),
    "group names another queue": lambda sim: sim.patch(POD_GROUP, "g", spec={"queue": "gone"}),
    "group deleted": lambda sim: sim.delete(POD_GROUP, "g"),
    "group replaced": replace_group,
    "queue deleted": lambda sim: sim.delete(NAMESPACE_QUEUE, "q"),
    "parent deleted": lambda sim: sim.delete(NAMESPACE_QUEUE, "top"),
    "parent replaced": replace_queue,
    "cycle": lambda sim: sim.patch(NAMESPACE_QUEUE, "top", spec={"parent": "q"}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_frees_no_quota_until_the_pods_end(sim, edit):
    EDITS[edit](sim)
    sim.submit_to("pool", 3)
    assert sim.gpus("pool", "spare", "default") == [3, 0, 0]
    assert len(sim.bound()) == 3
    sim.finish("g-0", "g-1", "lone")
    assert len(sim.run()) == 6


def test_a_group_moves_once_its_pods_have_ended(sim):
    sim.patch(POD_GROUP, "g", spec={"queue": "spare"})
    sim.add_pod("g-2", group="g", gpus=1)
    assert sim.gpus("pool", "spare") == [3, 0]
    sim.finish("g-0", "g-1")
    assert sim.gpus("pool", "spare") == [1, 1]


def test_a_namespace_queue_moves_once_its_pods_have_ended(sim):
    replace_queue(sim)
    (waiting,) = sim.submit_to("team/q")
    sim.finish("g-0", "g-1")
    assert sim.gpus("pool", "spare") == [1, 0]
    assert "moved or deleted while pods ran in it" in str(sim.refusal(waiting))
    sim.finish("lone")
    assert sim.gpus("pool", "spare") == [0, 1]


def test_a_namespace_queue_that_is_put_back_takes_work_at_once(sim):
    sim.delete(NAMESPACE_QUEUE, "q")
    sim.finish("lone")
    sim.run()
    sim.allot("team/q", parent="top")
    sim.submit_to("team/q")
    assert sim.gpus("team/q") == [3]


def test_a_deleted_namespace_queue_is_forgotten_with_its_last_pod(sim):
    for name in ("q", "top"):
        sim.delete(NAMESPACE_QUEUE, name)
    sim.delete(POD_GROUP, "g")
    sim.run()
    for name in ("g-0", "g-1", "lone"):
        sim.delete(POD, name)
    sim.run()
    assert not [queue for queue in sim.cluster.queues if queue.namespace]


def test_a_running_pod_that_is_seen_before_its_group_is_charged_to_the_groups_queue(sim):
    sim.add_pod("early", group="late", node="n0", gpus=1)
    sim.run()
    sim.add_group("late", 1, queue="spare")
    assert sim.gpus("spare", "default") == [1, 0]


def test_an_automatic_group_keeps_the_charge_through_a_restart(sim):
    owner = OWNER | {"uid": "o"}
    sim.add_pod("owned", queue="spare", owner=owner, gpus=1)
    sim.put(POD_GROUP, "podgroup-o", metadata={"ownerReferences": [owner]}, spec={"queue": "spare"})
    sim.run()
    annotate(sim, "owned", keys.QUEUE_NAME, "default")
    sim.restart()
    sim.run()
    assert sim.queue("spare").allocated[GPU] == 1


HOARD = {"minResources": {GPU: 1000}}


def admit_itself(sim):
    spec = HOARD | {"queue": "spare"}
    sim.put(POD_GROUP, "hoard", spec=spec, status={"phase": "Inqueue"})


def raise_once_admitted(sim):
    sim.add_group("hoard", 1, queue="spare", minResources={GPU: 1})
    sim.run()
    sim.patch(POD_GROUP, "hoard", spec=HOARD)


def raise_once_running(sim):
    sim.patch(POD_GROUP, "g", spec=HOARD)


def move_once_admitted(sim):
    sim.add_group("hoard", 1, queue="spare", minResources={GPU: 2})
    sim.run()
    sim.patch(POD_GROUP, "hoard", spec={"queue": "private"})


@pytest.mark.parametrize(
    "edit", [admit_itself, raise_once_admitted, raise_once_running, move_once_admitted]
)
def test_a_group_keeps_from_others_only_what_it_was_admitted_for(sim, edit):
    sim.allot("private", capability=2, allowedNamespaces=["other"])
    edit(sim)
    sim.run()
    sim.submit_to("private", 2, namespace="other")
    assert sim.gpus("private") == [2]


def test_room_that_is_only_held_is_neither_shown_as_used_nor_billed():
    sim = Sim(config("fairshare"))
    sim.add_nodes(1, gpus=8)
    sim.start("low", ["n0"], gpus=8)
    sim.submit("high", priority=1, gpus=4, namespace="urgent")
    sim.run()
    sim.run(10)
    root, history = sim.cluster.queues.root, sim.scheduler.policy.plugins["fairshare"].history
    assert root.allocated[GPU] == 4
    assert sim.cluster.holds.without_seats([root]) == {root: {}}
    shown = [
        value
        for name, _, value in filter(None, samples(sim.scheduler))
        if "queue_allocated" in name
    ]
    assert set(shown) == {0}
    assert not history.used
