import pytest

from tests.unit.device_sim import DeviceSim
from volcano_py.sandbox.devices import request

PLUGINS = "{{actions: allocate, tiers: [{{plugins: [{{name: predicates}}, {{name: {}}}]}}]}}"


@pytest.mark.parametrize(("plugin", "node"), [("fragmentation", "n1"), ("binpack", "n0")])
def test_a_pod_without_gpus_leaves_the_cpu_that_idle_gpus_will_need(plugin, node):
    sim = DeviceSim(PLUGINS.format(plugin))
    sim.add_nodes(1, cpu=16, gpus=2)
    sim.add_nodes(1, cpu=64, gpus=2)
    sim.add_pod("usual", node="n0", cpu=8, gpus=1)
    sim.add_pod("pod", cpu=4)
    assert sim.run()["pod"] == node


@pytest.mark.parametrize(("plugin", "node"), [("fragmentation", "n1"), ("nodeorder", "n0")])
def test_a_small_pod_leaves_whole_nodes_to_the_large_ones(plugin, node):
    sim = DeviceSim(PLUGINS.format(plugin))
    sim.add_nodes(3, gpus=8)
    sim.add_pod("small", node="n1", cpu=1, gpus=1)
    sim.add_pod("large", node="n2", cpu=1, gpus=8)
    sim.add_pod("pod", cpu=1, gpus=1)
    assert sim.run()["pod"] == node


def test_a_share_goes_where_what_is_left_still_suits_the_usual_share():
    def share(name, amount, **pod):
        sim.add_claimant(name, request(capacity={"memory": amount}), **pod)
        return sim.run()[name]

    sim = DeviceSim(PLUGINS.format("fragmentation"))
    for node, amount in zip(sim.add_gpu_nodes(2, 1, shared=True), ("40Gi", "20Gi"), strict=True):
        share(f"on-{node}", amount, spec={"nodeSelector": {"kubernetes.io/hostname": node}})
    # The tighter GPU would be left with 20Gi, which is of no use to a share of 40Gi.
    assert share("pod", "20Gi") == "n1"
    assert share("next", "40Gi") == "n0"
