from collections import Counter

import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import Sim

CONFIG = config(("task-topology", "{task-topology.weight: 10}"), actions="")


def submit(sim, roles, *, minimum=None, cpu=4, **topology):
    annotations = {
        f"volcano.sh/task-topology-{k.replace('_', '-')}": v for k, v in topology.items()
    }
    sim.add_group("job", minimum or sum(roles.values()), annotations=annotations)
    for role, count in roles.items():
        for index in range(count):
            sim.add_pod(f"{role}-{index}", group="job", role=role, cpu=cpu)


def nodes_of(sim, role):
    return Counter(sim.bound(role).values())


@pytest.fixture
def sim():
    sim = Sim(CONFIG)
    sim.add_nodes(4)
    return sim


def test_parameter_servers_keep_apart_and_their_workers_divide_among_them(sim):
    submit(sim, {"worker": 6, "ps": 2}, affinity="ps,worker", anti_affinity="ps")
    sim.run()
    assert len(nodes_of(sim, "ps")) == 2
    assert nodes_of(sim, "worker") == dict.fromkeys(nodes_of(sim, "ps"), 3)


@pytest.mark.parametrize(("affinity", "nodes"), [("worker", 1), (" worker ; ghost,,", 1), ("", 4)])
def test_a_role_that_wants_itself_shares_a_node_where_it_would_spread(affinity, nodes):
    sim = Sim(CONFIG.replace("{name: binpack}, ", ""))
    sim.add_nodes(4)
    submit(sim, {"worker": 4}, affinity=affinity)
    assert len(set(sim.run().values())) == nodes


def test_avoiding_a_role_outweighs_joining_one(sim):
    roles = {"ps": 1, "worker": 2, "chief": 1}
    topology = {"affinity": "ps,worker;ps,chief", "anti_affinity": "worker,chief"}
    submit(sim, roles, task_order="ps,worker,chief", **topology)
    bound = sim.run()
    assert bound["ps-0"] == bound["worker-0"] == bound["worker-1"] != bound["chief-0"]


def test_the_first_pod_takes_a_node_that_has_room_for_its_partners():
    sim = Sim(CONFIG.replace("{name: nodeorder}, ", ""))
    sim.add_nodes(2)
    sim.add_pod("resident", node="n0", cpu=58)
    submit(sim, {"ps": 1, "worker": 3}, affinity="ps,worker")
    sim.run()
    assert nodes_of(sim, "ps") + nodes_of(sim, "worker") == {"n1": 4}


def test_it_is_never_a_filter():
    sim = Sim(CONFIG)
    sim.add_nodes(1)
    submit(sim, {"ps": 3}, anti_affinity="ps")
    assert len(sim.run()) == 3


@pytest.mark.parametrize("order", ["a,b", "b,a"])
def test_the_task_order_decides_who_gets_scarce_room(order):
    sim = Sim(CONFIG)
    sim.add_nodes(1)
    submit(sim, {"a": 1, "b": 1}, minimum=1, cpu=40, task_order=order)
    assert list(sim.run()) == [f"{order[0]}-0"]


def test_after_a_restart_a_new_pod_joins_its_partners_and_not_a_strangers(sim):
    sim.add_pod("stranger", role="ps", node="n1", cpu=30)
    submit(sim, {}, minimum=1, affinity="ps,worker")
    sim.add_pod("ps-0", group="job", role="ps", node="n2", cpu=4)
    sim.restart()
    sim.add_pod("worker-0", group="job", role="worker", cpu=4)
    assert sim.run()["worker-0"] == "n2"

    sim.remove_pod("stranger", "ps-0", "worker-0")
    sim.run()
    assert not sim.plugin("task-topology")._placed
