import pytest

from tests.unit.support.sim import GPU, Sim, queue_sim
from volcano_py.api.namespace_queue import NAMESPACE_QUEUE
from volcano_py.api.queue import QUEUE
from volcano_py.controllers.queue.status import conditions

POOL = "cluster/pool"


def pool(sharing="capacity", **spec):
    sim = queue_sim(sharing, nested=True)
    sim.allot("pool", allowedNamespaces=["a", "b"], **spec)
    return sim


def verdict(sim, key):
    sim.run()
    seen = NAMESPACE_QUEUE.model.model_validate(sim.get(NAMESPACE_QUEUE, key))
    found = conditions(seen, sim.queue(key), seen.spec.state, sim.now)
    return ", ".join(f"{condition['status']} {condition['reason']}" for condition in found)


CHAIN = {"a/n1": {"parent": POOL}} | {f"a/n{n}": {"parent": f"n{n - 1}"} for n in range(2, 7)}
ALLOWED = "True NamespaceAllowed, False"


@pytest.mark.parametrize(
    ("queues", "expected"),
    [
        ({"a/q": {"parent": POOL}}, "True NamespaceAllowed, True Ready"),
        ({"a/q": {}}, "False NamespaceNotAllowed, False NamespaceNotAllowed"),
        (
            {"c/top": {"parent": POOL}, "c/q": {"parent": "top"}},
            "False NamespaceNotAllowed, False ParentNotAuthorized",
        ),
        (
            {"a/q": {"parent": "cluster/root"}},
            "Unknown InvalidParentReference, False InvalidParentReference",
        ),
        ({"a/q": {"parent": "pool"}}, "Unknown ParentNotFound, False ParentNotFound"),
        (
            {"a/x": {"parent": "q"}, "a/q": {"parent": "x"}},
            "Unknown HierarchyCycle, False HierarchyCycle",
        ),
        (dict(list(CHAIN.items())[:5]), "True NamespaceAllowed, True Ready"),
        (CHAIN, "Unknown HierarchyDepthExceeded, False HierarchyDepthExceeded"),
        ({"a/q": {"parent": POOL, "state": "Closed"}}, f"{ALLOWED} QueueClosed"),
        (
            {"a/top": {"parent": POOL, "state": "Closed"}, "a/q": {"parent": "top"}},
            f"{ALLOWED} ParentNotReady",
        ),
        (
            {"a/x": {"parent": POOL}, "a/q": {"parent": POOL}},
            f"{ALLOWED} DuplicateClusterAttachment",
        ),
        ({"a/q": {"parent": POOL, "capability": 9}}, f"{ALLOWED} ParentConstraintViolation"),
        (
            {"b/q": {"parent": POOL, "deserved": 3}, "a/q": {"parent": POOL, "deserved": 2}},
            f"{ALLOWED} ParentConstraintViolation",
        ),
        ({"a/q": {"parent": POOL, "deserved": {"cpu": 9}}}, "True NamespaceAllowed, True Ready"),
    ],
)
def test_the_last_queue_takes_work_only_if_it_is_ready(queues, expected):
    sim = pool(capability=8, deserved=4)
    for key, spec in queues.items():
        sim.run(1)
        sim.allot(key, **spec)
    sim.submit_to(key)
    assert verdict(sim, key) == expected
    assert sim.gpus(key) == [expected.endswith("True Ready")]


def test_an_edit_cannot_push_a_younger_neighbour_out():
    sim = pool(deserved=4)
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    for key in ("a/q", "b/q"):
        sim.run(1)
        sim.allot(key, parent=POOL, deserved=2)
        sim.patch(NAMESPACE_QUEUE, key, status=ready)
    sim.patch(NAMESPACE_QUEUE, "a/q", metadata={"generation": 1}, spec={"deserved": {GPU: 4}})
    assert verdict(sim, "a/q").endswith("ParentConstraintViolation")
    assert verdict(sim, "b/q").endswith("True Ready")


def test_a_tenants_values_divide_its_own_share():
    sim = pool(capability=6)
    sim.allot("a/top", parent=POOL)
    sim.allot("a/urgent", parent="top", priority=1, capability=2)
    sim.allot("a/large", parent="top", deserved=3)
    sim.allot("a/small", parent="top", deserved=1)
    queues = ("a/urgent", "a/large", "a/small")
    for key in queues:
        sim.submit_to(key, 8)
    assert sim.gpus(*queues) == [2, 3, 1]


GREEDY = {"priority": 1000, "deserved": 1000, "guarantee": 1000, "reclaimable": False}


@pytest.mark.parametrize("sharing", ["capacity", "proportion"])
def test_a_tenants_values_gain_nothing_against_another_queue(sharing):
    sim = pool(sharing)
    sim.allot("a/q", parent=POOL, **GREEDY)
    sim.submit_to("a/q", 8)
    sim.submit_to("default", 8)
    assert sim.gpus("a/q", "default") == [4, 4]


def test_a_tenant_neither_displaces_nor_outbids_direct_work_in_its_queue():
    sim = pool()
    sim.allot("a/q", parent=POOL, **GREEDY)
    sim.submit_to("a/q", 8)
    sim.submit_to("pool", 8, namespace="b")
    assert sim.gpus("a/q", "pool") == [4, 8]
    assert not sim.may_give_up("pool", "a/q")


def test_a_tenant_cannot_outbid_another_namespace_by_priority():
    sim = pool(deserved=8)
    for key, priority in (("a/q", 1000), ("b/q", 0)):
        sim.allot(key, parent=POOL, deserved=4, priority=priority)
        sim.submit_to(key, 8)
    assert sim.gpus("a/q", "b/q") == [4, 4]


def test_only_the_queues_values_count_in_reclaim_across_queues():
    sim = pool()
    sim.allot("a/q", parent=POOL, **GREEDY)
    sim.allot("owner", deserved=2)
    sim.hold("a/q", 4)
    sim.hold("default", 4)
    assert sim.may_give_up("a/q", "owner")
    assert not sim.may_give_up("default", "a/q")
    sim.patch(QUEUE, "pool", spec={"deserved": {GPU: 5}})
    sim.allot("a/q", parent=POOL)
    assert sim.may_reclaim("a/q", 1)
    assert sim.may_give_up("default", "a/q")
    assert not sim.may_give_up("default", "a/q", request={GPU: 2})
    assert not sim.may_give_up("a/q", "owner")


def test_a_tenant_takes_its_share_back_from_a_neighbour_and_from_direct_work():
    sim = pool(deserved=8)
    sim.allot("a/q", parent=POOL, deserved=4)
    sim.allot("b/q", parent=POOL, deserved=2, reclaimable=False)
    sim.hold("b/q", 4)
    sim.hold("pool", 4, namespace="b")
    assert sim.may_give_up("b/q", "a/q")
    assert sim.may_give_up("pool", "a/q")
    assert not sim.may_give_up("pool", "b/q")


def test_losing_access_evicts_nothing_and_frees_no_quota():
    sim = pool(capability=4)
    for key in ("a/q", "b/q"):
        sim.allot(key, parent=POOL)
    sim.hold("a/q", 3)
    sim.patch(QUEUE, "pool", spec={"allowedNamespaces": ["b"]})
    sim.submit_to("a/q")
    sim.submit_to("b/q", 4)
    assert sim.gpus("a/q", "b/q") == [3, 1]
    assert not sim.evicted


def test_a_reference_says_that_the_gate_is_off():
    sim = Sim()
    sim.add_pod("p", queue="namespace/q", cpu=1)
    sim.run()
    assert str(sim.refusal("p")) == "queue/team/q needs the feature gate NamespaceQueue"
