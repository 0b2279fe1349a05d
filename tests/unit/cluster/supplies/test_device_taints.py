"""Devices that are out of service, or that we cannot see, are not given out."""

import pytest

from tests.unit.support.devices import attribute
from tests.unit.support.sim import device_sim
from volcano_py.api.devices import DEVICE_CLASS, DEVICE_TAINT_RULES
from volcano_py.cluster.refusal import Cause
from volcano_py.sandbox.devices import DRIVER, device_class, gpu, request, resource_slice, using
from volcano_py.simulation.snapshot import kinds

RULE = DEVICE_TAINT_RULES[0]
BROKEN = {"key": "example.com/broken", "value": "xid", "effect": "NoExecute"}
ALL = {"n0/gpu-0", "n0/gpu-1", "n1/gpu-0", "n1/gpu-1"}


@pytest.fixture
def sim():
    sim = device_sim()
    sim.add_gpu_nodes(2, 2)
    return sim


def taint(sim, selector, kind=RULE, **fields):
    sim.put(kind, "rule", spec={"deviceSelector": selector, "taint": BROKEN | fields})


def given_out(sim):
    """The devices that four pods get, of which each asks for one."""
    for name in "abcd":
        sim.add_claiming_pod(name)
    return {device for name in sim.run() for device in sim.devices(name)}


def cel(expression):
    return {"selectors": [{"cel": {"expression": expression}}]}


@pytest.mark.parametrize(
    ("selector", "tainted"),
    [
        (None, set()),
        ({}, ALL),
        ({"driver": DRIVER}, ALL),
        ({"driver": "other.io", "pool": "n0"}, set()),
        ({"pool": "n0"}, {"n0/gpu-0", "n0/gpu-1"}),
        ({"device": "gpu-1"}, {"n0/gpu-1", "n1/gpu-1"}),
        ({"driver": DRIVER, "pool": "n1", "device": "gpu-0"}, {"n1/gpu-0"}),
        ({"deviceClassName": "second", "pool": "n0"}, {"n0/gpu-1"}),
        ({"deviceClassName": "absent"}, set()),
        (cel(f"{attribute('index')} == 0"), {"n0/gpu-0", "n1/gpu-0"}),
        (cel(f"{attribute('absent')} == 0"), set()),
        (cel("unknownToUs(device)") | {"pool": "n1"}, {"n1/gpu-0", "n1/gpu-1"}),
    ],
)
def test_a_rule_takes_the_devices_that_it_selects_out_of_service(sim, selector, tainted):
    sim.add(device_class("second", f"{attribute('index')} == 1"))
    taint(sim, selector)
    assert given_out(sim) == ALL - tainted


@pytest.mark.parametrize(("effect", "left"), [("NoSchedule", set()), ("None", ALL)])
def test_the_effect_none_is_only_information(sim, effect, left):
    taint(sim, {}, effect=effect)
    assert given_out(sim) == left


@pytest.mark.parametrize("kind", DEVICE_TAINT_RULES, ids=str)
def test_a_pod_names_the_taint_and_starts_when_the_rule_goes(sim, kind):
    assert kind in kinds().values(), "a snapshot would leave it out"
    taint(sim, {}, kind)
    sim.add_claiming_pod("pod")
    assert not sim.run()
    assert "taints that it does not tolerate (example.com/broken)" in str(sim.refusal("pod"))
    sim.delete(kind, "rule")
    assert sim.run().keys() == {"pod"}


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"operator": "Exists"}, True),
        (BROKEN | {"tolerationSeconds": 60}, True),
        ({"key": BROKEN["key"], "operator": "Exists"}, True),
        (BROKEN | {"value": "ecc"}, False),
        (BROKEN | {"effect": "NoSchedule"}, False),
        ({"key": "other", "operator": "Exists"}, False),
    ],
)
def test_a_request_may_tolerate_a_taint_and_its_allocation_then_says_so(sim, toleration, tolerated):
    taint(sim, {})
    sim.add_claiming_pod("pod", request() | {"tolerations": [toleration]})
    assert bool(sim.run()) == tolerated
    assert [result["tolerations"] for result in sim.results("pod")] == [[toleration]] * tolerated


def test_nothing_is_taken_from_a_pool_until_all_its_slices_are_there(sim):
    pool = {"name": "n0", "generation": 2, "resourceSliceCount": 2}
    sim.add(resource_slice("n0", [gpu(0)], pool=pool))
    assert given_out(sim) == {"n1/gpu-0", "n1/gpu-1"}
    sim.add(resource_slice("rest", [gpu(1)], pool=pool, nodeName="n0"))
    assert len(sim.run()) == 4


@pytest.mark.parametrize("spec", [using("gpu"), using(template="gpu")])
def test_a_pod_is_unsupported_where_the_cluster_shows_no_device_class(sim, spec):
    sim.delete(DEVICE_CLASS, DRIVER)
    sim.add_pod("pod", cpu=1, spec=spec)
    assert not sim.run()
    assert sim.refusal("pod").cause is Cause.UNSUPPORTED
    assert "no DeviceClass in resource.k8s.io/v1" in str(sim.refusal("pod"))
    sim.add(device_class())
    assert not sim.run()
    assert sim.refusal("pod").cause is Cause.MEMBERS
