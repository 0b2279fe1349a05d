"""Shares and guarantees count only the room that work can use."""

import pytest

from tests.unit.support.history import PRESET
from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, Sim
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.cluster.trial import Trial
from volcano_py.runtime.metrics.queue_metrics import samples

CORDONED = {"unschedulable": True}
TAINTED = {"taints": [{"key": "team", "value": "own", "effect": "NoSchedule"}]}
DOWN = {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]}
TOLERATES = {"tolerations": [{"key": "team", "operator": "Exists"}]}
IN_ZONE = {"nodeSelector": {"zone": "a"}}
EITHER_PLUGIN = pytest.mark.parametrize("sharing", ["proportion", "capacity"])


def two_nodes(text, spec=(), **amounts):
    sim = Sim(text)
    sim.add_node("n0", {"zone": "a"}, gpus=8)
    sim.add_node("odd", spec=spec, **{"gpus": 8} | amounts)
    return sim


def settled(sim, *queues):
    for _ in range(3):
        sim.run(1)
        sim.replace_terminating()
    return sim.gpus(*queues)


@EITHER_PLUGIN
@pytest.mark.parametrize("spec", [CORDONED, TAINTED, DOWN])
def test_a_guarantee_is_kept_on_nodes_that_take_pods(sharing, spec):
    sim = two_nodes(config(sharing=sharing, actions=""), spec)
    sim.allot("sure", guarantee=4, deserved=4)
    sim.submit_to("default", 8)
    assert sim.gpus("default") == [4]
    sim.submit_to("sure", 4)
    assert sim.gpus("default", "sure") == [4, 4]


def test_a_node_that_is_being_drained_keeps_no_guarantee():
    sim = two_nodes(config(actions=""), CORDONED)
    sim.allot("sure", guarantee=4, deserved=4)
    sim.terminate(*sim.submit_to("default", 8, node="odd"))
    sim.submit_to("default", 8)
    assert sim.gpus("default") == [4]


@EITHER_PLUGIN
@pytest.mark.parametrize("size", [1, 2])
def test_a_queue_fills_its_own_tainted_nodes_and_leaves_the_guarantee_alone(sharing, size):
    sim = two_nodes(config(sharing=sharing, actions=""), TAINTED)
    sim.allot("sure", guarantee=4, deserved=4)
    for number in range(16):
        sim.submit(f"g{number}", size, gpus=1, spec=TOLERATES)
    assert sim.gpus("default") == [12]
    assert list(sim.bound().values()).count("odd") == 8


@pytest.mark.parametrize("why", ["cordon", "taint", "selector", "size", "foreign pod"])
def test_idle_room_that_nobody_can_use_does_not_switch_reclaim_off(why):
    spec = {"cordon": CORDONED, "taint": TAINTED}.get(why, {})
    sim = two_nodes(PRESET, spec, cpu=1 if why == "size" else 64)
    if why == "foreign pod":
        sim.add_pod("hog", node="odd", foreign=True, cpu=63)
    each = {"cpu": 2, "owner": True, "spec": IN_ZONE if why == "selector" else {}}
    sim.add_queue("late")
    sim.hold("default", 8, **each)
    sim.run()
    sim.submit_to("late", 8, **each)
    assert settled(sim, "default", "late") == [4, 4]


def test_a_tainted_control_plane_does_not_switch_reclaim_off():
    sim = Sim(PRESET)
    sim.add_node("n0", cpu=8)
    sim.add_node("control-plane", spec=TAINTED, cpu=8)
    sim.add_queue("late")
    sim.hold("default", 8, gpus=None, cpu=1)
    sim.submit_to("late", 8, gpus=None, cpu=1)
    sim.run()
    assert len(sim.evicted) == 4


@pytest.mark.parametrize(("wanted", "held"), [(1, 1), (20, 8)])
def test_one_queues_own_nodes_do_not_count_for_the_others(wanted, held):
    sim = two_nodes(PRESET, TAINTED)
    for name in ("own", "late"):
        sim.add_queue(name)
    sim.hold("default", 8, owner=True)
    on_own = TOLERATES | {"nodeSelector": {"kubernetes.io/hostname": "odd"}}
    sim.submit_to("own", wanted, owner=True, spec=on_own)
    sim.submit_to("late", 8, owner=True)
    assert settled(sim, "own", "default", "late") == [held, 4, 4]


def test_work_that_fits_nowhere_has_no_share():
    sim = two_nodes(PRESET, CORDONED)
    for name in ("lost", "late"):
        sim.add_queue(name)
    sim.hold("default", 8, owner=True)
    sim.submit_to("lost", 8, spec={"nodeSelector": {"zone": "none"}})
    sim.submit("pair", 4, queue="late", gpus=1)
    assert settled(sim, "default", "late") == [4, 4]


@pytest.mark.parametrize("pods", [0, 3], ids=["not admitted", "pending pods"])
def test_a_gang_has_no_share_while_it_is_larger_than_the_cluster(pods):
    sim = Sim(PRESET)
    sim.add_node("n0", gpus=8)
    sim.allot("large", deserved=12)
    sim.add_queue("late")
    sim.hold("default", 8, owner=True)
    group = {} if pods else {"minResources": {GPU: 12}}
    sim.submit("huge", pods, minimum=3, queue="large", gpus=4, group=group)
    sim.submit_to("late", 8, owner=True)
    assert settled(sim, "default", "late") == [4, 4]
    sim.add_node("n1", gpus=8)
    sim.run()
    assert sim.shares.deserved(sim.queue("large"))[GPU] == 12


def test_a_job_with_no_pods_yet_is_admitted_to_take_its_share():
    sim = two_nodes(PRESET, CORDONED)
    sim.add_queue("late")
    sim.hold("default", 8)
    sim.submit_to("default", 8, node="odd")
    sim.submit("job", 0, minimum=1, queue="late", group={"minResources": {GPU: 8}})
    sim.run()
    assert sim.gang("job").admitted


def test_a_strict_share_does_not_hide_a_lack_of_nodes_from_autoscalers():
    sim = Sim(PRESET.replace("useDeserved: true", "lendIdle: false"))
    sim.add_nodes(1, gpus=8)
    sim.add_pod("elsewhere", gpus=1, spec=IN_ZONE)
    sim.run()
    assert sim.refusal("elsewhere").cause.name == "NODES"
    assert not sim.get(POD, "elsewhere")["spec"]["nodeName"]


@pytest.mark.parametrize(("in_use", "reach"), [(False, 8000), (True, 16000)])
def test_the_metric_of_what_a_queue_can_reach_leaves_out_unusable_nodes(in_use, reach):
    sim = two_nodes(PRESET, TAINTED)
    sim.submit_to("default", int(in_use), node="odd", spec=TOLERATES)
    sim.run()
    values = {(name, labels): value for name, labels, value in filter(None, samples(sim.scheduler))}
    assert values["queue_real_capacity_scalar_resources", ("default", GPU)] == reach


@pytest.mark.parametrize("spec", [{}, {"deserved": 4}])
def test_idle_nodes_that_only_a_borrower_could_use_do_not_shield_its_loan(spec):
    sim = two_nodes(PRESET)
    sim.allot("choosy", **spec)
    sim.hold("default", 8, owner=True)
    sim.submit_to("choosy", 4, spec=IN_ZONE)
    assert settled(sim, "choosy", "default") == [4, 8]


def test_a_node_that_is_due_for_maintenance_does_not_shield_a_loan():
    sim = two_nodes(PRESET)
    sim.plan_maintenance("odd", after=1000, lasting=10**7)
    sim.allot("sure", deserved=4)
    sim.hold("default", 8, owner=True)
    sim.submit_to("default", 8)
    sim.submit_to("sure", 4)
    assert settled(sim, "sure", "default") == [4, 4]


def test_a_pod_on_a_deleted_node_takes_nobodys_room_even_after_a_trial_has_evicted_it():
    sim = two_nodes(config(sharing="capacity"))
    sim.allot("sure", guarantee=4, deserved=4)
    sim.start("stranded", ["odd"], gpus=8)
    sim.delete(NODE, "odd")
    sim.submit_to("default", 2)
    assert sim.gpus("default") == [10]
    with Trial(sim.cluster) as trial:
        trial.evict(sim.cluster.pods["team/stranded-0"])
    sim.submit_to("default", 3)
    assert sim.gpus("default") == [12]
