import pytest

from tests.unit.support.sim import device_sim
from volcano_py.api.devices import RESOURCE_SLICE
from volcano_py.sandbox.devices import request

PLUGINS = "{{actions: allocate, tiers: [{{plugins: [{{name: predicates}}, {{name: {}}}]}}]}}"


@pytest.mark.parametrize(("plugin", "node"), [("fragmentation", "n1"), ("binpack", "n0")])
def test_a_pod_without_gpus_leaves_the_cpu_that_idle_gpus_will_need(plugin, node):
    sim = device_sim(PLUGINS.format(plugin))
    sim.add_nodes(1, cpu=16, gpus=2)
    sim.add_nodes(1, cpu=64, gpus=2)
    sim.add_pod("usual", node="n0", cpu=8, gpus=1)
    sim.add_pod("pod", cpu=4)
    assert sim.run()["pod"] == node


@pytest.mark.parametrize(("plugin", "node"), [("fragmentation", "n1"), ("nodeorder", "n0")])
def test_a_small_pod_leaves_whole_nodes_to_the_large_ones(plugin, node):
    sim = device_sim(PLUGINS.format(plugin))
    sim.add_nodes(3, gpus=8)
    sim.add_pod("small", node="n1", cpu=1, gpus=1)
    sim.add_pod("large", node="n2", cpu=1, gpus=8)
    sim.add_pod("pod", cpu=1, gpus=1)
    assert sim.run()["pod"] == node


def test_a_pod_goes_where_cpu_will_last_long_before_any_node_runs_out():
    sim = device_sim(PLUGINS.format("fragmentation"))
    sim.add_nodes(1, cpu=64, gpus=8)
    sim.add_nodes(1, cpu=128, gpus=8)
    sim.add_nodes(1, cpu=8, gpus=1)
    sim.add_pod("usual", node="n2", cpu=8, gpus=1)
    sim.add_pod("pod", cpu=16)
    assert sim.run()["pod"] == "n1"


def test_the_only_node_for_a_rare_size_outweighs_one_of_many_for_a_commoner_size():
    sim = device_sim(PLUGINS.format("fragmentation, arguments: {fragmentation.starved: 0}"))
    sim.add_nodes(1, cpu=64, memory="1Gi", gpus=8)
    sim.add_nodes(8, cpu=1, memory="64Gi", gpus=8)
    sim.add_pod("rare", node="elsewhere", cpu=64, gpus=8)
    for number in range(2):
        sim.add_pod(f"common-{number}", node="elsewhere", memory="64Gi", gpus=8)
    sim.add_pod("pod", gpus=1)
    assert sim.run()["pod"] == "n1"


def test_the_usual_sizes_are_remembered_while_no_pod_has_a_gpu():
    sim = device_sim(PLUGINS.format("fragmentation"))
    sim.add_nodes(1, cpu=8, gpus=1)
    sim.add_nodes(1, cpu=64, gpus=1)
    sim.add_pod("usual", cpu=8, gpus=1)
    sim.run()
    sim.remove("usual")
    for _ in range(3):
        sim.add_pod("pod", cpu=4)
        assert sim.run() == {"pod": "n1"}
        sim.remove("pod")


def test_nodes_and_devices_may_come_and_go():
    sim = device_sim(PLUGINS.format("fragmentation"))
    sim.add_pod("plain", gpus=1)
    assert not sim.run()
    for number, gpus in enumerate((1, 4, 2)):
        sim.add_claiming_pod(f"pod-{number}", request(gpus))
        (node,) = sim.add_gpu_nodes(1, gpus)
        assert sim.run()[f"pod-{number}"] == node
        sim.remove(f"pod-{number}")
        sim.delete(RESOURCE_SLICE, node)


def test_a_share_goes_where_what_is_left_still_suits_the_usual_share():
    def share(name, amount, **pod):
        sim.add_claiming_pod(name, request(capacity={"memory": amount}), **pod)
        return sim.run()[name]

    sim = device_sim(PLUGINS.format("fragmentation"))
    for node, amount in zip(sim.add_gpu_nodes(2, 1, shared=True), ("40Gi", "20Gi"), strict=True):
        share(f"on-{node}", amount, spec={"nodeSelector": {"kubernetes.io/hostname": node}})
    # The tighter GPU would be left with 20Gi, which is of no use to a share of 40Gi.
    assert share("pod", "20Gi") == "n1"
    assert share("next", "40Gi") == "n0"
