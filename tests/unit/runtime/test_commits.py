"""A gang commits as one plan: prepare, wait, then bind all or undo."""

import pytest

from tests import storage_manifests as make
from tests.storage_manifests import mounting
from tests.unit.support.sim import Sim
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.storage import SELECTED_NODE, VOLUME_CLAIM
from volcano_py.kube.client import ApiError
from volcano_py.runtime.binding.commits import PATIENCE_SECONDS


@pytest.fixture
def sim():
    """The gang's minimum is x and y, which wait for volumes. It has room for two more pods."""
    sim = Sim()
    sim.add_nodes(2, cpu=2)
    sim.add(make.storage_class("made"))
    sim.add_group("job", 2)
    for name in "xy":
        sim.add(make.claim(name, "made"))
        sim.add_pod(name, group="job", cpu=1, spec=mounting(name))
    return sim


def test_no_pod_binds_before_every_volume_of_the_minimum_is_ready(sim):
    sim.add_pod("z-surplus", group="job", cpu=1)
    sim.add_pod("unrelated", cpu=1)
    assert list(sim.run()) == ["unrelated"]
    assert not len(sim.lane)
    sim.provision("x")
    assert list(sim.run()) == ["unrelated"]
    sim.provision("y")
    assert len(sim.run()) == 4


def test_a_surplus_pod_that_waits_holds_back_no_other(sim):
    sim.add(make.claim("slow", "made"))
    sim.add_pod("z-1", group="job", cpu=1, spec=mounting("slow"))
    sim.add_pod("z-2", group="job", cpu=1)
    sim.run()
    sim.provision("x")
    sim.provision("y")
    assert set(sim.run()) == {"x", "y", "z-2"}


def test_a_wait_keeps_its_room_until_it_times_out_and_is_undone(sim):
    sim.add_pod("z-surplus", group="job", cpu=1)
    sim.run()
    sim.provision("x")
    sim.add_gang("next", 2, cpu=2)
    assert not sim.run(PATIENCE_SECONDS - 5)
    assert set(sim.run(5)) == {"next-0", "next-1"}
    assert sim.selected("y") is None
    assert "team/y is not bound after 600 s" in str(sim.refusal("x"))


MISHAPS = {
    "could not be provisioned": lambda sim: sim.patch(
        VOLUME_CLAIM, "y", metadata={"annotations": {SELECTED_NODE: None}}
    ),
    "is out of reach": lambda sim: sim.provision("y", host="elsewhere"),
    "is gone": lambda sim: sim.delete(NODE, sim.selected("y")),
    "no longer waits": lambda sim: sim.delete(POD, "y"),
}


@pytest.mark.parametrize("reason", MISHAPS)
def test_a_plan_that_can_no_longer_work_is_undone_at_once(sim, reason):
    sim.run()
    MISHAPS[reason](sim)
    sim.now += 1
    sim.commits.review(sim.cluster)
    sim.send_writes()
    assert reason in str(sim.refusal("x"))
    assert sim.selected("x") is None
    assert not sim.bound()
    assert not sim.gang("job").active


def test_a_refused_write_undoes_the_others_and_the_gang_is_tried_again(sim):
    sim.refused_writes["y"] = [ApiError(403, "forbidden")]
    sim.run()
    assert "forbidden" in str(sim.refusal("x"))
    assert sim.selected("x") is None
    sim.run(1)
    assert sim.selected("x") and sim.selected("y")


def test_writes_that_never_go_through_are_undone_in_time(sim):
    sim.refused_writes["y"] = [ApiError(503, "unavailable")]
    sim.run()
    assert sim.selected("x") and sim.gang("job").active == 2
    sim.run(PATIENCE_SECONDS)
    assert sim.selected("x") is None
    assert not sim.gang("job").active


def test_a_pod_that_is_relabelled_while_it_waits_keeps_its_place(sim):
    sim.run()
    sim.patch(POD, "x", metadata={"labels": {"new": "label"}})
    sim.run()
    sim.provision("x")
    sim.provision("y")
    assert sim.run() == {name: sim.selected(name) for name in "xy"}


@pytest.mark.parametrize("begun", [False, True])
def test_only_a_plan_of_which_nothing_was_sent_is_withdrawn(sim, begun):
    (plan,) = filter(None, sim.scheduler.session(sim.now))
    sim.commits.submit(plan)
    if begun:
        sim.send_writes()
    assert sim.commits.withdraw(plan) is not begun
    sim.send_writes()
    assert bool(sim.selected("x")) is begun
