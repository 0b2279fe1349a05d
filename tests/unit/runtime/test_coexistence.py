import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim
from volcano_py.api import keys
from volcano_py.api.disruption_budget import DISRUPTION_BUDGET
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD, PodStatus
from volcano_py.cluster.scope.node_scope import NodeScope


@pytest.fixture
def sim():
    return Sim(config("fence", "gang-budget", "pdb", ("sla", "{sla-waiting-time: 10s}")))


def fence(value="volcano-py", effect="NoSchedule"):
    return {"taints": [{"key": keys.FENCE, "value": value, "effect": effect}]}


def fenced(sim, *standing):
    return sim.scheduler.policy.plugins["fence"].wanted(set(standing))


def cover(sim, name):
    pods, needed = sim.scheduler.policy.plugins["gang-budget"].cover(sim.gang(name))
    return len(pods), needed


def test_our_own_fence_wakes_no_gang_and_rebuilds_no_column(sim):
    sim.add_nodes(1, gpus=8)
    sim.submit("large", gpus=16)
    sim.run()
    revision = sim.cluster.nodes.revision
    for spec in (fence(), {"taints": None}):
        sim.patch(NODE, "n0", spec=spec)
        sim.cluster.settle(sim.now)
        assert sim.cluster.nodes.revision == revision
        assert not sim.scheduler.unfinished


@pytest.mark.parametrize(
    ("spec", "passes"),
    [(fence(), True), (fence("another"), False), (fence(effect="NoExecute"), False)],
)
def test_we_look_past_no_taint_but_our_own_fence(sim, spec, passes):
    sim.add_nodes(1, gpus=8, spec=spec)
    sim.submit("job", gpus=8)
    assert bool(sim.run()) is passes


def test_a_fence_stands_from_the_hold_until_the_binds_have_landed(sim):
    sim.add_nodes(2, gpus=8)
    sim.add_nodes(1)
    sim.start("resident", ["n0"], gpus=8)
    sim.submit("job", 2, gpus=8)
    sim.run()
    assert fenced(sim) == set()
    sim.run(10)
    assert fenced(sim) == {"n0", "n1"}

    sim.delete(POD, "resident-0")
    (plan,) = filter(None, sim.scheduler.session(sim.now))
    assert not sim.cluster.holds
    assert fenced(sim, "n0", "n1", "n2", "gone") == {"n0", "n1"}
    for bind in plan.binds:
        sim.start_pod(bind.pod, bind.node)
    assert fenced(sim, "n0", "n1") == set()


def test_an_instance_tends_only_the_fences_inside_its_selector(sim):
    for name in ("a0", "a1", "b0"):
        sim.add_node(name, labels={"pool": name[0]})
    sim.run()
    node_scope = NodeScope(sim.cluster.nodes, (("pool", "a"),))
    assert [name for name in ("a0", "a1", "b0", "gone") if node_scope.selects(name)] == ["a0", "a1"]


@pytest.mark.parametrize(("labels", "victims"), [({}, 0), ({keys.BUDGET_OF: "volcano-py"}, 2)])
def test_the_budgets_that_we_make_do_not_stop_our_own_preemption(sim, labels, victims):
    sim.start("low", sim.add_nodes(2, gpus=8), gpus=8)
    budget = {"spec": {"selector": {}}, "status": {"currentHealthy": 2}}
    sim.put(DISRUPTION_BUDGET, "all", metadata={"labels": labels}, **budget)
    sim.submit("high", gpus=8, priority=1)
    sim.run(1)
    assert len(sim.evicted) == victims


def test_a_budget_keeps_what_is_left_of_the_minimum(sim):
    sim.add_nodes(1)
    sim.submit("elastic", 4, minimum=2, cpu=1)
    sim.submit("single", cpu=1)
    sim.submit("waiting", 2, gpus=1)
    sim.run()
    assert (cover(sim, "single"), cover(sim, "waiting")[0]) == ((0, 0), 0)
    assert cover(sim, "elastic") == (4, 2)
    sim.finish("elastic-0")
    assert cover(sim, "elastic") == (3, 1)
    sim.finish("elastic-1")
    assert cover(sim, "elastic") == (0, 0)


def test_a_budget_keeps_every_pod_if_roles_decide_which_are_surplus(sim):
    sim.add_nodes(1)
    sim.add_group("job", 2, minTaskMember={"head": 1, "worker": 1})
    for index, role in enumerate(["head", "worker", "worker"]):
        sim.add_pod(f"job-{index}", group="job", role=role, cpu=1)
    sim.run()
    assert cover(sim, "job") == (3, 3)


def test_a_gang_with_a_budget_of_its_own_gets_no_second_one(sim):
    sim.add_nodes(1)
    for name in ("mine", "other"):
        sim.submit(name, 2, cpu=1, labels={"app": name})
    sim.put(DISRUPTION_BUDGET, "mine", spec={"selector": {"matchLabels": {"app": "mine"}}})
    sim.run()
    assert (cover(sim, "mine"), cover(sim, "other")) == ((0, 0), (2, 2))


@pytest.mark.parametrize(
    ("reason", "message", "full"),
    [
        ("OutOfcpu", "", True),
        ("OutOfnvidia.com/gpu", "", True),
        ("UnexpectedAdmissionError", "requested number of devices unavailable for x/gpu", True),
        ("UnexpectedAdmissionError", "no healthy devices present", False),
        ("Evicted", "The node was low on resource: memory", False),
    ],
)
def test_only_a_lack_of_room_counts_as_a_lost_race(reason, message, full):
    assert PodStatus(phase="Failed", reason=reason, message=message).found_node_full is full
