import json

import pytest

from tests.unit.support.sim import GPU, Sim
from volcano_py.errors import UserError

TYPE, WEIGHTS = "volcano.sh/resource-strategy-scoring-type", "volcano.sh/resource-strategy-weight"
PACK, SPREAD = {"type": "MostAllocated"}, {"type": "LeastAllocated"}
PROPORTIONAL = {
    "enable": True,
    "resources": GPU,
    "resourceProportion": {f"{GPU}.cpu": 4, f"{GPU}.memory": 8},
}


def sim_with(**arguments):
    plugin = {"name": "resource-strategy-fit", "arguments": arguments}
    return Sim(json.dumps({"actions": "allocate", "tiers": [{"plugins": [plugin]}]}))


def choice(arguments, annotations={}, **request):  # noqa: B006
    """The node `busy` is half full, and comes between two idle ones by name."""
    sim = sim_with(**arguments)
    for name in ("a-idle", "busy", "z-idle"):
        sim.add_node(name, gpus=8)
    sim.add_pod("resident", node="busy", gpus=4, cpu=32)
    sim.add_pod("new", annotations=annotations, **request)
    return sim.run()["new"]


@pytest.mark.parametrize(
    ("resources", "asked", "node"),
    [
        ({}, {"cpu": 1}, "a-idle"),
        ({GPU: PACK | {"weight": 2}, "cpu": SPREAD}, {"cpu": 1, "gpus": 1}, "busy"),
        ({GPU: PACK | {"weight": 2}, "cpu": SPREAD}, {"cpu": 1}, "a-idle"),
        ({GPU: PACK, "cpu": SPREAD | {"weight": 2}}, {"cpu": 1, "gpus": 1}, "a-idle"),
        ({"nvidia.com/*": PACK, "nvidia.*": SPREAD}, {"gpus": 1}, "busy"),
        ({"nvidia.com/*": PACK, GPU: SPREAD}, {"gpus": 1}, "a-idle"),
    ],
)
def test_each_resource_that_a_pod_asks_for_is_packed_or_spread(resources, asked, node):
    assert choice({"resources": resources}, **asked) == node


@pytest.mark.parametrize(
    ("annotations", "node"),
    [
        ({}, "busy"),
        ({TYPE: "LeastAllocated", WEIGHTS: '{"cpu": 2}'}, "a-idle"),
        ({TYPE: "MostAllocated", WEIGHTS: '{"cpu": 2}'}, "busy"),
        *(({TYPE: "MostAllocated", WEIGHTS: text}, "a-idle") for text in ("", "[1]", '{"cpu": 0}')),
    ],
)
def test_a_pod_overrides_the_config_and_a_wrong_override_scores_nothing(annotations, node):
    assert choice({"resources": {"cpu": PACK}}, annotations, cpu=1) == node


def test_pods_that_differ_only_in_their_override_are_told_apart():
    sim = sim_with()
    sim.add_nodes(2)
    sim.add_pod("resident", node="n0", cpu=32)
    sim.add_pod("a", cpu=1)
    sim.add_pod("b", annotations={TYPE: "MostAllocated", WEIGHTS: '{"cpu": 1}'}, cpu=1)
    assert sim.run() == {"resident": "n0", "a": "n1", "b": "n0"}


def test_cpu_pods_take_the_nodes_with_the_least_scarce_resources_first():
    weights = {GPU: 3, "example.com/fpga": 1}
    sra = {"enable": True, "resources": ", ".join(weights), "weight": 10, "resourceWeight": weights}
    sim = sim_with(sra=sra)
    sim.add_node("a-gpu", gpus=8)
    sim.add_node("b-fpga", **{"example.com/fpga": 1})
    sim.add_node("c-plain")
    sim.add_gang("job", 3, cpu=40)
    assert list(sim.run().values()) == ["c-plain", "b-fpga", "a-gpu"]


@pytest.mark.parametrize(
    ("asked", "fits"),
    [
        ({"cpu": 32}, True),
        ({"cpu": 33}, False),
        ({"memory": "36G"}, True),
        ({"memory": "37G"}, False),
    ],
)
def test_cpu_and_memory_are_kept_for_each_idle_gpu(asked, fits):
    sim = sim_with(proportional=PROPORTIONAL)
    sim.add_node("n", gpus=8, memory="100G")
    sim.add_pod("plain", **asked)
    assert bool(sim.run()) == fits


def test_a_gang_counts_its_own_pods_and_starts_once_fewer_gpus_are_idle():
    sim = sim_with(proportional=PROPORTIONAL)
    sim.add_node("n", gpus=8)
    sim.add_gang("plain", 2, cpu=20)
    assert not sim.run()
    assert f"keeping cpu for idle {GPU}" in str(sim.refusal("plain-0"))

    sim.add_pod("theirs", node="n", foreign=True, gpus=4, cpu=1)
    assert len(sim.run()) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"resources": {"*": PACK}}, "a prefix and one final"),
        ({"resources": {"cpu": {"type": "Most"}}}, "cpu.type: should be 'MostAllocated' or"),
        ({"resources": {"cpu": {"wieght": 1}}}, "did you mean 'weight'"),
        ({"proportional": {"resourceProportion": {GPU: 1}}}, "should end in .cpu or .memory"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(UserError, match=message):
        sim_with(**arguments)
