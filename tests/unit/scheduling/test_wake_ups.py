"""In a long backlog, a change wakes each gang that it can help, and few others."""

import json

import pytest

from tests.unit.scheduling.test_budgets import spend
from tests.unit.scheduling.test_session_cost import APART
from tests.unit.support import making_room, queues
from tests.unit.support.history import PRESET
from tests.unit.support.sim import GPU, Sim
from tests.unit.support.work import next_session
from tests.vgpu_cards import card, limits, registration
from volcano_py.api import keys
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.cluster.holds import Hold, Purpose, Seat
from volcano_py.sandbox import devices

MODEL = "nvidia.com/gpu.product"
TAINTED = {"taints": [{"key": "own", "effect": "NoSchedule"}]}
TOLERANT = {"tolerations": [{"key": "own", "operator": "Exists"}]}


@pytest.fixture(autouse=True)
def _every_backlog_is_long(monkeypatch):
    monkeypatch.setattr("volcano_py.cluster.cache._SHORT_BACKLOG", -1)


def _with_plugin(name, **arguments):
    plugins = [{"name": "predicates"}, {"name": name, "arguments": arguments}]
    return Sim(json.dumps({"actions": "allocate", "tiers": [{"plugins": plugins}]}))


# No wake-up is lost


@pytest.mark.parametrize("rule", ["affinity", "proportional"])
def test_a_pod_that_a_placement_lets_in_comes_before_those_behind_it(rule):
    kept = {"enable": True, "resources": GPU, "resourceProportion": {f"{GPU}.cpu": 8}}
    sim = _with_plugin("resource-strategy-fit", proportional=kept | {"enable": rule != "affinity"})
    sim.add_node("n0", gpus=1, cpu=9)
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    beside = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    sim.add_pod("second", cpu=8, spec={"affinity": beside} if rule == "affinity" else {})
    assert not sim.run()
    sim.now -= 1
    sim.add_pod("first", gpus=1, cpu=1, labels={"a": "b"})
    sim.now += 2
    sim.add_pod("third", cpu=7)
    assert sim.run().keys() == {"first", "second"}


def _guarded_by_a_guarantee():
    """The one common node is guaranteed to the queue `b`."""
    sim = Sim(queues.config("capacity"))
    sim.add_node("common", gpus=8)
    sim.add_node("own", {"pool": "own"}, TAINTED, gpus=8)
    sim.allot("a")
    sim.allot("b", guarantee=8, deserved=8)
    return sim


def test_a_guarantee_that_is_met_on_other_nodes_frees_the_common_ones():
    sim = _guarded_by_a_guarantee()
    sim.add_pod("waits", queue="a", gpus=8)
    assert not sim.run()

    sim.add_pod("b", queue="b", gpus=8, spec=TOLERANT | {"nodeSelector": {"pool": "own"}})

    assert sim.run(2) == {"b": "own", "waits": "common"}


def test_a_guarantee_that_is_withdrawn_wakes_a_gang_that_it_kept_off_some_nodes():
    sim = _guarded_by_a_guarantee()
    sim.add_pod("rival", node="own", foreign=True, labels={"job": "u"}, cpu=1)
    sim.add_pod("waits", queue="a", gpus=8, spec=TOLERANT | APART)
    assert "waits" not in sim.run()

    sim.allot("b")

    assert sim.run(2).get("waits") == "common"


def test_a_deleted_node_no_longer_counts_against_the_quota_of_its_model():
    sim = _with_plugin("gang")
    sim.add_nodes(2, labels={MODEL: "H100"}, gpus=8)
    sim.allot("a", capability={"accelerator/H100": "8"})
    sim.add_pod("runs", queue="a", node="n0", gpus=8)
    sim.add_gang("waits", 1, queue="a", gpus=8)
    assert "waits-0" not in sim.run()

    sim.delete(NODE, "n0")

    assert sim.run(2).get("waits-0") == "n1"


def test_a_hold_that_ends_wakes_a_pod_that_had_to_leave_cpus_for_idle_gpus():
    kept = {"enable": True, "resources": GPU, "resourceProportion": {f"{GPU}.cpu": 4}}
    sim = _with_plugin("resource-strategy-fit", proportional=kept)
    sim.add_node("n", gpus=8, cpu=64)
    (seated, _) = sim.add_gang("holder", 2, minimum=3, cpu=20)
    sim.run()
    pod = sim.cluster.pods[f"team/{seated}"]
    seats = (Seat("n", pod.shape, pod.key),)
    sim.cluster.holds.put(Hold(sim.gang("holder"), seats, Purpose.PROVISIONING, None, sim.now + 10))
    sim.add_pod("plain", cpu=20)
    assert not sim.run()

    assert sim.run(11) == {"plain": "n"}


@pytest.mark.parametrize(
    ("shield", "lift"),
    [
        ({"volcano.sh/cooldown-time": "1m"}, {}),
        ({"volcano.sh/preemptable": "false"}, {"volcano.sh/preemptable": "true"}),
    ],
    ids=["cooldown", "opt-out"],
)
def test_a_gang_is_evicted_once_its_launcher_without_gpus_is_no_longer_shielded(shield, lift):
    sim = Sim(making_room.config("cdp"))
    sim.add_node("gpu", gpus=8)
    sim.add_node("cpu")
    sim.add_group("low", 2)
    sim.start_pod(sim.add_pod("worker", group="low", owner=True, gpus=8), "gpu")
    sim.start_pod(
        sim.add_pod("launcher", group="low", owner=True, annotations=shield, cpu=1), "cpu"
    )
    sim.submit("urgent", priority=10, gpus=8)
    sim.run()
    sim.run(10)
    assert not sim.evicted

    if lift:
        sim.patch(POD, "launcher", metadata={"annotations": lift})
    sim.run(60)

    assert sorted(sim.evicted) == ["launcher", "worker"]


def test_a_node_that_is_mended_or_has_its_model_changed_takes_the_gang_that_waits():
    sim = _with_plugin("node-health")
    sim.add_nodes(2, labels={MODEL: "H100"}, gpus=8)
    sim.allot("a", capability={"accelerator/H100": "8"})
    sim.add_pod("runs", queue="a", node="n0", gpus=8)
    sim.add_pod("over-quota", queue="a", gpus=4)
    sim.add_pod("other", gpus=4)
    sim.break_node("n1")
    assert sim.run() == {"runs": "n0"}

    sim.mend_node("n1")
    assert sim.run(2).keys() == {"runs", "other"}

    sim.patch(NODE, "n0", metadata={"labels": {MODEL: "A100"}})
    assert sim.run(2).get("over-quota") == "n1"


def test_a_node_that_leaves_a_shared_maintenance_window_takes_the_gang_that_waits():
    sim = Sim(PRESET)
    sim.plan_maintenance(*sim.add_nodes(2, gpus=8), after=3600)
    sim.add_pod("waits", gpus=8)
    assert not sim.run()

    sim.annotate_node("n1", keys.MAINTENANCE, None)

    assert sim.run(2) == {"waits": "n1"}


def test_a_node_of_another_model_wakes_a_gang_whose_budget_for_one_is_spent():
    sim = Sim(PRESET)
    sim.add_node("a100", {MODEL: "A100"}, gpus=8)
    sim.add_queue("research")
    spend(sim, model="A100")
    sim.add_pod("waits", queue="research", gpus=8)
    assert not sim.run()

    sim.add_node("h100", {MODEL: "H100"}, gpus=8)

    assert sim.run(2) == {"waits": "h100"}


# No wake-up is too wide


def _cost(change, sim):
    sim.run(2)
    sim.now += 2
    change(sim)
    return next_session(sim).calls


def _end_a_pod(sim):
    sim.add_pod("cron", node="n0", foreign=True, cpu="10m", gpus=1)
    sim.run()
    sim.remove_pod("cron")


@pytest.mark.parametrize(
    "change",
    [
        lambda sim: sim.break_node(f"n{len(sim.plugin('node-health').unfit) + 1}"),
        lambda sim: sim.add_nodes(1, labels={MODEL: "H100"}, gpus=8),
        _end_a_pod,
    ],
    ids=["a node fails", "a node of a model with quota comes", "a pod ends"],
)
def test_a_change_costs_little_more_with_equal_gangs_waiting_under_quota_by_model(change):
    sim = Sim(PRESET)
    sim.add_nodes(8, labels={MODEL: "H100"}, gpus=8)
    sim.allot("a", capability={"accelerator/H100": "8"})
    sim.add_pod("first", gpus=16)
    alone = _cost(change, sim)
    for number in range(100):
        sim.add_pod(f"waits-{number}", gpus=16, cpu=1 + number * (change is _end_a_pod))
    assert _cost(change, sim) < 3 * alone


def _plan_another_window(sim):
    planned = len(sim.plugin("maintenance").windows)
    sim.plan_maintenance(f"n{planned}", after=3600 * (1 + planned))


def _break_the_spare(sim):
    (names,) = sim.plugin("spares").spares.values()
    sim.break_node(*names)


@pytest.mark.parametrize("change", [_plan_another_window, _break_the_spare])
def test_a_window_or_a_spare_wakes_no_gang_that_it_does_not_concern(change):
    sim = Sim(PRESET)
    sim.add_nodes(8, gpus=8)
    sim.start("train", ["n7"], gpus=8)
    sim.annotate_group("train", {keys.SPARE_NODES: "1"})
    _plan_another_window(sim)
    short = {keys.RUNNING_ESTIMATE: "10m"}
    for number in range(100):
        sim.add_pod(f"waits-{number}", gpus=16, annotations=short)
    sim.run(2)
    waiting = sim.cluster.scheduling_queue
    parked_or_woken = waiting.revision
    change(sim)
    sim.run()
    assert waiting.revision - parked_or_woken < 20


def test_a_pod_that_ends_wakes_one_of_many_equal_pods_that_wait_for_a_share_of_a_card():
    sim = _with_plugin("gang")
    annotations, allocatable = registration([card("a")])
    sim.add_node("n0", annotations=annotations, gpus=1, **allocatable)
    spec = {"containers": [{"resources": {"limits": limits(1, None, 100)}}]}
    for name in ("runs", "first"):
        sim.add_pod(name, spec=spec)
    alone = _cost(_end_a_pod, sim)
    for number in range(50):
        sim.add_pod(f"waits-{number}", spec=spec)
    assert _cost(_end_a_pod, sim) < 3 * alone

    sim.remove_pod(*sim.bound())
    assert len(sim.run()) == 1


def test_wishes_of_task_topology_do_not_have_a_gang_tried_at_every_pod_that_lands():
    sim = _with_plugin("task-topology")
    sim.add_node("n0", gpus=8)
    sim.add_group("g", 2, annotations={"volcano.sh/task-topology-affinity": "worker"})
    for name in ("g-0", "g-1"):
        sim.add_pod(name, group="g", role="worker", gpus=8)
    sim.run()
    parked_at = sim.cluster.scheduling_queue.revision

    sim.add_pod("cron", node="n0", foreign=True, cpu=1)
    sim.run(2)

    assert sim.cluster.scheduling_queue.revision == parked_at


def test_a_new_maintenance_window_pauses_and_a_further_node_in_it_wakes_few(monkeypatch):
    monkeypatch.setattr("volcano_py.scheduling.scheduler._GANGS_PER_PAUSE", 5)
    sim = Sim(PRESET)
    sim.add_nodes(2, gpus=8)
    for number in range(100):
        sim.add_pod(f"waits-{number}", gpus=8, spec={"nodeSelector": {"pool": "none"}})
    sim.run()

    sim.plan_maintenance("n0", after=86400)
    first = next_session(sim)
    sim.run()
    sim.plan_maintenance("n1", after=86400)

    assert first.longest_step < first.calls / 5
    assert next_session(sim).calls < first.calls / 5


def test_a_cordon_costs_no_more_for_the_devices_of_other_nodes():
    def cost(gpus):
        sim = Sim(PRESET)
        sim.add(devices.device_class())
        sim.add(*(devices.gpu_slice(node, gpus) for node in sim.add_nodes(20)))
        return _cost(lambda sim: sim.patch(NODE, "n0", spec={"unschedulable": True}), sim)

    assert cost(16) < 1.2 * cost(1)


@pytest.mark.parametrize("remedy", ["preempt", "reservation"])
def test_room_is_made_for_a_gang_that_was_refused_in_a_session_that_was_cut_short(remedy):
    plugin = "reservation", "{reservation.waitSeconds: 0, reservation.minAccelerators: 8}"
    plugins, actions = ([], "preempt") if remedy == "preempt" else ([plugin], "")
    sim = Sim(making_room.config(*plugins, actions=actions))
    sim.add_nodes(1, gpus=8)
    sim.start("low", ["n0"], gpus=8)
    sim.run()
    sim.submit("urgent", gpus=8, priority=5)
    sim.add_pod("best-effort")

    session = sim.scheduler.session(sim.now)
    plan = next(filter(None, session))
    session.close()  # As the loop does after a plan, when many binds are unsent.
    sim._after_session([plan])
    assert sim.gang("urgent").refusal
    assert sim.scheduler.unfinished
    sim.run()

    assert sim.gang("urgent") in sim.cluster.holds.by_gang
