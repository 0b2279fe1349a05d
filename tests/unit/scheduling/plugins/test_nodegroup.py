import json

import pytest

from tests.unit.support.making_room import config
from tests.unit.support.sim import GPU, Sim
from volcano_py.api.node import NODE
from volcano_py.cluster.refusal import Cause

LABEL, LIMITS = "volcano.sh/nodegroup-name", "volcano.sh/nodegroup-resource-limits"


def affinity(required=(), preferred=(), forbidden=(), avoided=()):
    def groups(hard, soft):
        return {
            "requiredDuringSchedulingIgnoredDuringExecution": list(hard),
            "preferredDuringSchedulingIgnoredDuringExecution": list(soft),
        }

    return {
        "nodeGroupAffinity": groups(required, preferred),
        "nodeGroupAntiAffinity": groups(forbidden, avoided),
    }


def grouped(*plugins, arguments="{}", nodes="abc", **options):
    """Each node is in the group of its first letter, but for the one named `plain`."""
    sim = Sim(config(("nodegroup", arguments), *plugins, **options))
    for name in nodes:
        sim.add_node(name, {LABEL: name[0]}, gpus=8)
    sim.add_node("plain", gpus=8)
    return sim


def limited(sim, groups, **gpus):
    limits = json.dumps({group: {GPU: amount} for group, amount in gpus.items()})
    sim.add_queue("q", {LIMITS: limits}, affinity=affinity(groups))


@pytest.mark.parametrize(
    ("rules", "arguments", "order"),
    [
        (affinity("b"), "{}", ["b"]),
        (affinity("c", "b", avoided="a"), "{}", ["c", "b", "a"]),
        (affinity(preferred="cba"), "{enablePreferredOrder: true}", ["c", "b", "a"]),
        (affinity("ab", forbidden="a"), "{}", ["b"]),
        (affinity("b", forbidden="a", avoided="a"), "{}", ["b", "a"]),
        (affinity(forbidden="a"), "{}", []),
        (None, "{}", []),
        (None, "{strict: false}", ["plain"]),
    ],
)
def test_a_queue_fills_its_groups_in_order_and_no_others(rules, arguments, order):
    sim = grouped(arguments=arguments)
    sim.add_queue("q", **{"affinity": rules} if rules else {})
    sim.add_gang("job", 4, minimum=1, queue="q", gpus=8)
    assert list(sim.run().values()) == order
    assert "node group" in str(sim.refusal("job-3"))


@pytest.mark.parametrize(("flag", "bound"), [("true", {"job-0": "b"}), ("false", {})])
def test_a_queue_inherits_only_with_the_hierarchy(flag, bound):
    sim = grouped(arguments=f"{{}}, enableHierarchy: {flag}")
    sim.add_queue("parent", affinity=affinity("b"))
    sim.add_queue("q", parent="parent")
    sim.add_gang("job", 1, queue="q", gpus=8)
    assert sim.run() == bound


def test_an_edit_of_the_queue_or_a_node_takes_effect():
    sim = grouped()
    sim.add_queue("q", affinity=affinity("z"))
    sim.add_gang("job", 2, minimum=1, queue="q", gpus=8)
    assert not sim.run()
    sim.add_queue("q", affinity=affinity("c"))
    assert sim.run() == {"job-0": "c"}
    sim.patch(NODE, "plain", metadata={"labels": {LABEL: "c"}})
    assert sim.run()["job-1"] == "plain"


def test_limits_hold_within_a_gang_and_across_a_restart():
    sim = grouped()
    limited(sim, "ab", a=2, b=4)
    sim.add_gang("large", 7, queue="q", gpus=1)
    sim.add_gang("job", 5, queue="q", gpus=1)
    assert not sim.run().keys() & {"large-0"}
    assert sim.refusal("large-0").cause is Cause.QUOTA
    sim.restart()
    sim.add_gang("more", 3, minimum=1, queue="q", gpus=1)
    assert sorted(sim.run().values()) == list("aabbbb")
    sim.finish("job-0")
    assert len(sim.run()) == 7


def test_limits_that_cannot_be_read_stop_the_queue_and_say_so():
    sim = grouped()
    sim.add_queue("q", {LIMITS: "{a: 2"}, affinity=affinity("a"))
    sim.add_gang("job", 1, queue="q", gpus=1)
    assert not sim.run()
    assert f"{LIMITS} of queue/q should be JSON" in str(sim.refusal("job-0"))
    limited(sim, "a", a=2)
    assert sim.run()


def test_preemption_takes_victims_where_the_queue_may_go_and_frees_its_limit():
    sim = grouped(nodes=["a1", "a2", "b"])
    limited(sim, "a", a=8)
    sim.start("elsewhere", ["b"], queue="q", gpus=8)
    sim.start("inside", ["a1"], queue="q", gpus=8, age=3600)
    sim.submit("urgent", priority=9, queue="q", gpus=8)
    sim.run()
    assert sim.evicted == ["inside-0"]
    assert sim.let_victims_go()["urgent-0"][0] == "a"


def test_room_is_reserved_only_in_the_queues_groups():
    sim = grouped(("reservation", "{reservation.waitSeconds: 10}"))
    for name in ("q", "other"):
        sim.add_queue(name, affinity=affinity("c"))
    sim.start("resident", ["c"], queue="q", gpus=4)
    sim.submit("large", queue="q", gpus=8)
    sim.run()
    sim.run(20)
    assert [seat.node for seat in sim.cluster.holds.by_gang[sim.gang("large")].seats] == ["c"]
    sim.add_queue("q", affinity=affinity("b"))
    assert sim.run()["large-0"] == "b"


@pytest.mark.parametrize(("groups", "moved"), [("ab", ["small-0"]), ("a", [])])
def test_a_pod_is_moved_only_to_a_group_that_its_queue_may_use(groups, moved):
    sim = grouped(("defrag", "{defrag.waitSeconds: 0}"), nodes="ab", actions="shuffle")
    sim.add_queue("q", affinity=affinity(groups))
    sim.add_queue("other", affinity=affinity("ab"))
    sim.start("small", ["a"], queue="q", gpus=4)
    sim.add_pod("fixed", node="b", foreign=True, gpus=4)
    sim.submit("whole", queue="other", gpus=8)
    sim.run(1)
    assert sim.evicted == moved
