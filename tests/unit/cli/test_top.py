import asyncio

import pytest

from tests.unit.support.devices import GPUS
from tests.unit.support.explaining import snapshot_of
from tests.unit.support.sim import GPU, device_sim
from volcano_py.api import keys
from volcano_py.api.builtin import NAMESPACE
from volcano_py.api.quantity import headline_resources
from volcano_py.cli.live import empty_cache, read_scheduler_names, read_settings
from volcano_py.cli.screen import draw
from volcano_py.explanation.overview import Overview
from volcano_py.sandbox.devices import request
from volcano_py.scheduling.config import DEFAULT_CONFIG
from volcano_py.simulation.presets import presets


def screen(sim, width=200, height=None):
    cluster = sim.rebuilt().cluster
    cluster.settle(sim.now)
    return [line.plain for line in draw(Overview(cluster), sim.now, width, height)]


def test_queues_waiting_gangs_and_nodes_are_shown(sim):
    sim.add_nodes(2, gpus=8)
    sim.add_queue("research", capability={GPU: 12})
    sim.add_pod("other", node="n1", foreign=True, gpus=1)
    sim.add_gang("first", 1, gpus=8, queue="research")
    sim.run(1)
    sim.add_gang("second", 2, gpus=3, queue="research")
    sim.run(200)

    assert screen(sim) == [
        f"9 of 16 {GPU} in use on 2 nodes; 1 waiting",
        "",
        "QUEUE      STATE   RUNNING   WAITING   USED   LIMIT",
        "research   Open    1         1         8      12",
        "default    Open    0         0         0      -",
        "",
        "WAITING       QUEUE      PODS   WANTS   AGE     REASON",
        "team/second   research   0/2    6       3m20s   2/2 tasks in gang unschedulable: "
        f"over the queue's capability: needs 6 {GPU}, queue/research has 4 left",
        "",
        "NODES",
        "n0 ████████ 8/8   n1 █······· 1/8",
    ]


def test_a_large_cluster_is_cut_to_the_terminal_and_says_so(sim):
    sim.add_nodes(60, gpus=8)
    sim.add_pod("full", node="n0", gpus=8)
    for number in range(30):
        sim.add_gang(f"job-{number}", 1, gpus=9, queue="\x1b[2J[red]")
    sim.run()

    lines = screen(sim, 60, 20)

    assert len(lines) == 20
    assert all(len(line) <= 60 and line.isprintable() for line in lines)
    text = "\n".join(lines)
    assert "WAITING (6 of 30)" in text
    assert "NODES (15 of 60)" in text
    assert "[red]" in text
    assert "n0 " not in text
    assert len(screen(sim, 5, 2)) == 2


def test_claimed_gpus_count_by_the_part_in_use():
    sim = device_sim()
    sim.add_gpu_nodes(1, 2, shared=True)
    sim.add_claiming_pod("half", request(capacity={"memory": "40Gi"}))
    sim.run()
    assert screen(sim)[0] == f"0.5 of 2 {GPUS} in use on 1 nodes; 0 waiting"


def test_accelerators_of_any_make_come_before_other_resources():
    assert headline_resources(["cpu", "a.io/rdma", "huawei.com/Ascend910"]) == [
        "huawei.com/Ascend910"
    ]
    assert headline_resources(["cpu", "a.io/rdma"]) == ["a.io/rdma"]
    assert headline_resources(["memory"]) == ["cpu"]


def test_a_resource_that_only_resembles_an_accelerator_is_not_counted_as_one():
    real = ["google.com/tpu", "gpu.intel.com/i915", "huawei.com/npu"]
    others = ["a.io/uinput", "a.io/video-output", "gpu.intel.com/millicores"]
    assert headline_resources(real + others) == real


class ChartReleases:
    """A client that finds so many releases of the chart, each with queueFromNamespace on."""

    def __init__(self, count, *flags):
        self.count, self.flags = count, flags

    async def items(self, kind, **selectors):
        spec = {"template": {"spec": {"containers": [{"args": ["--roles=batch", *self.flags]}]}}}
        return [{"metadata": {"namespace": "system", "name": "volcano"}, "spec": spec}] * self.count

    async def get(self, path):
        setting = "configurations: [{name: enqueue, arguments: {queueFromNamespace: true}}]"
        return {"data": {"volcano-scheduler.conf": DEFAULT_CONFIG + setting}}


def test_the_schedulers_further_names_are_those_of_the_release_whatever_the_config():
    client = ChartReleases(1, "--scheduler-name=volcano", "--scheduler-name=gpu-pool")
    assert asyncio.run(empty_cache(client)).scheduler_names == {"volcano", "gpu-pool"}
    assert asyncio.run(read_scheduler_names(client)) == ("volcano", "gpu-pool")
    assert asyncio.run(read_settings(client, "default")).scheduler_names == ("volcano", "gpu-pool")


def test_without_a_release_the_config_is_the_one_that_the_sandbox_exports(monkeypatch):
    monkeypatch.setenv("VOLCANO_PY_SCHEDULER_CONF", "gpu-cluster")
    assert asyncio.run(read_settings(ChartReleases(0))).config_text == presets()["gpu-cluster"]


@pytest.mark.parametrize(("releases", "queue"), [(1, "ours"), (0, "default")])
def test_work_is_shown_in_the_queue_that_the_installed_config_gives_it(
    sim, monkeypatch, releases, queue
):
    monkeypatch.delenv("VOLCANO_PY_SCHEDULER_CONF", raising=False)
    sim.put(NAMESPACE, "team", metadata={"annotations": {keys.QUEUE_NAME: "ours"}})
    sim.add_queue("ours")
    sim.add_gang("unnamed", 1, gpus=1)
    cluster = asyncio.run(empty_cache(ChartReleases(releases)))
    for change in snapshot_of(sim).objects:
        cluster.apply(change)
    cluster.settle(sim.now)
    assert [gang.queue.name for gang in Overview(cluster).waiting] == [queue]
