import gc
from random import Random
from weakref import WeakSet

import pytest

from tests.unit.support.history import PRESET
from tests.unit.support.sim import Sim
from volcano_py.api.node import NODE
from volcano_py.scheduling.placement import load_scores

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NEAR_WEB = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}}
IN_B = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}


def only(plugin, arguments="{}"):
    entry = f"{{name: {plugin}, arguments: {arguments}}}"
    return f"actions: allocate, backfill\ntiers: [plugins: [{entry}]]"


def zones(sim):
    for name in "ab":
        sim.add_node(name, {"zone": name}, gpus=8)


@pytest.mark.parametrize(
    ("config", "nodes_used"),
    [
        (only("nodeorder"), 2),
        (only("nodeorder", "{leastrequested.weight: 0, mostrequested.weight: 1}"), 1),
        (only("binpack"), 1),
    ],
)
def test_load_scores_spread_or_pack(sim, config, nodes_used):
    sim.configure(config)
    zones(sim)
    sim.add_gang("job", 4, cpu=1, memory="4Gi")
    assert len(set(sim.run().values())) == nodes_used


def test_binpack_follows_the_heavier_resource(sim):
    gpus = "{binpack.resources: nvidia.com/gpu, binpack.resources.nvidia.com/gpu: 10}"
    sim.configure(only("binpack", gpus))
    zones(sim)
    sim.add_pod("cpus", node="a", cpu=48)
    sim.add_pod("gpus", node="b", gpus=2)
    sim.add_pod("new", cpu=1, gpus=1)
    assert sim.run()["new"] == "b"


def test_pods_that_request_nothing_do_not_pile_up(sim):
    zones(sim)
    sim.add_gang("job", 4)
    assert sorted(sim.run().values()) == ["a", "a", "b", "b"]


def pod_wish(kind):
    return {"affinity": {kind: {PREFERRED: [{"weight": 1, "podAffinityTerm": NEAR_WEB}]}}}


SOFT_SPREAD = NEAR_WEB | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
WISHES = {
    "node affinity": (
        "b",
        {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": IN_B}]}}},
    ),
    "pod affinity": ("b", pod_wish("podAffinity")),
    "pod anti-affinity": ("a", pod_wish("podAntiAffinity")),
    "spread": ("a", {"topologySpreadConstraints": [SOFT_SPREAD]}),
}


@pytest.mark.parametrize(("web_node", "spec"), WISHES.values(), ids=WISHES)
def test_a_preference_outweighs_name_order(sim, web_node, spec):
    zones(sim)
    sim.add_pod("web", node=web_node, labels={"app": "web"})
    sim.add_pod("new", cpu=1, spec=spec)
    assert sim.run()["new"] == "b"


def test_a_placed_pods_preference_draws_the_pods_it_names(sim):
    zones(sim)
    sim.add_pod("cache", node="b", spec=pod_wish("podAffinity"))
    sim.add_pod("new", cpu=1, labels={"app": "web"})
    assert sim.run()["new"] == "b"


def test_a_soft_taint_repels_and_a_cached_image_attracts(sim):
    sim.add_node("a", spec={"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]})
    for name in "bc":
        sim.add_node(name)
    sim.add_pod("plain", cpu=1, memory="4Gi")
    assert sim.run()["plain"] == "b"
    sim.patch(NODE, "c", status={"images": [{"names": ["torch:latest"], "sizeBytes": 2**33}]})
    sim.add_pod("heavy", spec={"containers": [{"image": "torch"}]})
    assert sim.run()["heavy"] == "c"


@pytest.mark.parametrize("seed", range(3))
def test_remembered_scores_place_pods_as_fresh_ones_do(seed, monkeypatch):
    def placed():
        sim, draw = Sim(PRESET), Random(seed)
        for number in range(12):
            model = {"nvidia.com/gpu.product": draw.choice(["a", "b"])}
            sim.add_node(f"n{number}", model, gpus=draw.choice([4, 8]), cpu=draw.choice([16, 24]))
        for number in range(60):
            picky = seed and draw.random() < 0.1
            spec = {"spec": {"nodeSelector": {"nvidia.com/gpu.product": "a"}}} if picky else {}
            sim.add_pod(f"p{number}", gpus=draw.choice([0, 1, 2]), cpu=draw.choice([1, 4]), **spec)
            if number % 20 == 19:
                sim.run()
        return sim.bound()

    remembered = placed()
    monkeypatch.setattr(load_scores, "_MAX_LOOK_UPS", 0)
    assert remembered == placed() != {}


@pytest.mark.parametrize("config", [only("binpack"), PRESET], ids=["binpack", "preset"])
def test_the_shapes_of_pods_that_are_gone_are_forgotten(sim, config):
    sim.configure(config)
    zones(sim)
    shapes = WeakSet()
    for number in range(400):
        sim.add_pod("pod", cpu=f"{7001 + number}m")
        shapes.update(pod.shape for pod in sim.cluster.pods.values())
        assert list(sim.run()) == ["pod"]
        sim.remove_pod("pod")
    gc.collect()
    assert 0 < len(shapes) < 150
