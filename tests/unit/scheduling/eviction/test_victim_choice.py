"""The victims are those that an administrator would choose."""

import pytest

from tests.unit.support.history import PRESET
from tests.unit.support.making_room import config
from tests.unit.support.sim import OWNER, Sim
from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.pod import POD


@pytest.fixture
def sim():
    return Sim(config())


def owned_by(sim, name):
    uid = sim.get(POD, name)["metadata"]["uid"]
    return {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}


@pytest.mark.parametrize("driver", [{}, {"owner": True}], ids=["one gang", "two gangs"])
@pytest.mark.parametrize("executors", [1, 3])
def test_a_spark_driver_outlasts_its_executors(sim, driver, executors):
    sim.add_nodes(1, cpu=1 + 2 * executors)
    sim.add_pod("driver", node="n0", cpu=1, **driver)
    for index in range(executors):
        sim.add_pod(f"executor-{index}", node="n0", cpu=2, owner=owned_by(sim, "driver"))
    sim.submit("urgent", cpu=1, priority=9)
    sim.run()
    assert [name.partition("-")[0] for name in sim.evicted] == ["executor"]


@pytest.mark.parametrize(
    "mark",
    [
        {"role": "master"},
        {"role": "evaluator"},
        {"labels": {"ray.io/node-type": "head"}},
        {"annotations": {keys.TASK_PRIORITY: "5"}},
    ],
)
def test_roles_and_priorities_say_who_is_trimmed_last(sim, mark):
    sim.add_nodes(1, cpu=5)
    sim.add_group("job", 1)
    sim.add_pod("special", group="job", node="n0", cpu=1, **mark)
    for index in range(2):
        sim.add_pod(f"worker-{index}", group="job", node="n0", cpu=2)
    sim.submit("urgent", cpu=1, priority=9)
    sim.run()
    assert [name.partition("-")[0] for name in sim.evicted] == ["worker"]


def test_a_coordinator_goes_only_with_its_gang(sim):
    sim.add_nodes(2, cpu=2)
    sim.add_group("job", 1)
    sim.add_pod("master", group="job", node="n0", cpu=2, role="master")
    sim.add_pod("worker", group="job", node="n1", cpu=2, role="worker")
    sim.submit("urgent", cpu=2, priority=9, spec={"nodeSelector": {"kubernetes.io/hostname": "n0"}})
    sim.run()
    assert sorted(sim.evicted) == ["master", "worker"]


def test_two_gangs_are_trimmed_rather_than_one_stopped(sim):
    sim.add_nodes(4, gpus=8)
    sim.start("a", ["n0", "n1"], minimum=1, gpus=8)
    sim.start("b", ["n2", "n3"], minimum=1, gpus=8, age=1000)
    sim.submit("urgent", 2, gpus=8, priority=9)
    sim.run()
    assert sorted(name[0] for name in sim.evicted) == ["a", "b"]


@pytest.mark.parametrize(("flag", "victims"), [("", 1), (", enableJobStarving: false", 3)])
def test_a_declared_gang_preempts_only_up_to_its_minimum(flag, victims):
    sim = Sim(config().replace("name: gang", f"name: gang{flag}"))
    for node in sim.add_nodes(3, gpus=8):
        sim.start(f"low-{node}", [node], gpus=8)
    sim.submit("urgent", 3, minimum=1, gpus=8, priority=9)
    sim.run()
    sim.let_victims_go()
    assert len(sim.evicted) == victims


def test_replicas_preempt_one_by_one(sim):
    for node in sim.add_nodes(3, gpus=8):
        sim.start(f"low-{node}", [node], gpus=8)
    for index in range(3):
        sim.add_pod(f"replica-{index}", gpus=8, owner=OWNER | {"uid": "u"}, spec={"priority": 9})
    sim.run()
    sim.let_victims_go()
    assert len(sim.let_victims_go()) == len(sim.bound("replica")) == 3


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("urgent", [{"priority": 9}, {"queue": "other"}])
@pytest.mark.parametrize(("grace", "victims"), [(30, 3), (86400, 4)])
def test_the_room_of_a_terminating_pod_is_promised_once(grace, victims, urgent, foreign):
    sim = Sim(PRESET)
    sim.allot("other", deserved=72)
    sim.allot("default", deserved=0)
    for node in sim.add_nodes(9, gpus=8)[1:]:
        sim.start(f"low-{node}", [node], gpus=8)
    sim.add_pod("slow", node="n0", gpus=8, foreign=foreign)
    sim.patch(POD, "slow", metadata={"deletionTimestamp": rfc3339(sim.now + grace)})
    for index in range(4):
        sim.submit(f"urgent{index}", gpus=8, **urgent)
    sim.run()
    assert len(sim.evicted) == victims


def test_nobody_is_evicted_who_would_be_as_slow_to_go(sim):
    sim.add_nodes(2, gpus=8)
    sim.start("low", ["n0"], gpus=8, spec={"terminationGracePeriodSeconds": 3600})
    sim.add_pod("slow", node="n1", gpus=8)
    sim.patch(POD, "slow", metadata={"deletionTimestamp": rfc3339(sim.now + 3000)})
    sim.submit("urgent", gpus=8, priority=9)
    sim.run()
    assert not sim.evicted


def test_a_long_grace_period_is_part_of_a_victims_price(sim):
    sim.add_nodes(2, gpus=8)
    sim.start("slow", ["n0"], gpus=8, age=10, spec={"terminationGracePeriodSeconds": 3600})
    sim.start("quick", ["n1"], gpus=8, age=600)
    sim.submit("urgent", gpus=8, priority=9)
    sim.run()
    assert sim.evicted == ["quick-0"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_deleted_priority_class_demotes_nobody(sim, restart):
    sim.add_nodes(1, gpus=8)
    spec = {"priorityClassName": "p1000", "priority": 1000} if restart else {}
    sim.start("vital", ["n0"], gpus=8, priority=1000, spec=spec)
    sim.submit("lesser", gpus=8, priority=100)
    sim.run()
    sim.delete(PRIORITY_CLASS, "p1000")
    if restart:
        sim.restart()
    sim.run(10)
    assert not sim.evicted
    sim.put(PRIORITY_CLASS, "p1000", value=50)
    sim.run(10)
    assert sim.evicted == ["vital-0"]
