"""The plugins usage and rescheduling, with a real Prometheus that scrapes made-up node figures."""

import time
from http import HTTPStatus

import pytest
import yaml
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from tests.e2e.harness import eventually
from tests.e2e.test_making_room import replica_set, victims
from volcano_py.kube.client import MERGE_PATCH
from volcano_py.sandbox import tools
from volcano_py.sandbox.control_plane import fetch
from volcano_py.sandbox.process import LOOPBACK, Process, free_port

CONFIG = """
actions: allocate, shuffle
tiers:
- plugins:
  - name: predicates
  - name: usage
  - name: rescheduling
    enabledVictim: MOVES
    arguments:
      interval: 1s
      strategies:
      - name: lowNodeUtilization
        params: {thresholds: {cpu: 20, memory: 20}, targetThresholds: {cpu: 70, memory: 95}}
metrics: {type: prometheus, address: "ADDRESS", interval: 1s}
"""


class NodeExporter:
    def __init__(self):
        self.loads = {}
        """By instance, the fractions of CPU and memory in use."""
        self._began = time.monotonic()

    def collect(self):
        cpu = CounterMetricFamily("node_cpu_seconds", "", labels=["instance", "mode"])
        total, available = (
            GaugeMetricFamily(f"node_memory_Mem{name}_bytes", "", labels=["instance"])
            for name in ("Total", "Available")
        )
        seconds = time.monotonic() - self._began
        for instance, (busy, full) in self.loads.items():
            cpu.add_metric([instance, "user"], busy * seconds)
            cpu.add_metric([instance, "idle"], (1 - busy) * seconds)
            total.add_metric([instance], 1e9)
            available.add_metric([instance], (1 - full) * 1e9)
        return cpu, total, available


@pytest.fixture
def exporter():
    registry, figures = CollectorRegistry(), NodeExporter()
    registry.register(figures)
    server, _ = start_http_server(0, LOOPBACK, registry)
    figures.port = server.server_port
    yield figures
    server.shutdown()
    server.server_close()


@pytest.fixture
def prometheus(exporter, tmp_path):
    targets = [{"targets": [f"{LOOPBACK}:{exporter.port}"]}]
    job = {"job_name": "nodes", "honor_labels": True, "static_configs": targets}
    config, port = tmp_path / "prometheus.yaml", free_port()
    config.write_text(
        yaml.safe_dump({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
    )
    command = [
        tools.install("prometheus=2.34.0") / "prometheus",
        f"--config.file={config}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address={LOOPBACK}:{port}",
    ]
    server = Process(command, tmp_path / "log", lambda: fetch(port, "/-/ready")[0] == HTTPStatus.OK)
    server.address = f"http://{LOOPBACK}:{port}"
    yield server.start(wait=False)
    server.kill()


def test_pods_avoid_and_leave_nodes_whose_measured_load_is_high(
    cluster, exporter, prometheus, start_operator
):
    exporter.loads = {
        "192.0.2.10:9100": (0.9, 0.1),
        "node-1:9100": (0.1, 0.9),
        "node-2": (0.5, 0.5),
        "node-3": (0.1, 0.1),
    }
    cluster.add_nodes(2, cpu=10, labels={"pool": "hot"})
    cluster.add_nodes(2, cpu=10)
    status = {"addresses": [{"type": "InternalIP", "address": "192.0.2.10"}]}
    path = cluster.path("node", "node-0", None, "status")
    cluster.api.request("PATCH", path, {"status": status}, content_type=MERGE_PATCH)
    cluster.patch("node", "node-3", {"spec": {"unschedulable": True}})
    cluster.add_pod("fixed", cpu=6, nodeName="node-0")
    cluster.add_pod("probe", cpu=11, nodeSelector={"pool": "hot"})
    config = CONFIG.replace("ADDRESS", prometheus.address)
    operator = start_operator(config=config.replace("MOVES", "false"))

    def why(name):
        return cluster.condition("pod", name, "PodScheduled")["message"]

    # Only a change asks for a new reason, so the probe is poked until samples have come.
    def sampled():
        cluster.patch("pod", "probe", {"metadata": {"labels": {"poke": str(time.time())}}})
        return "1 over the CPU usage threshold, 1 over the memory usage threshold" in why("probe")

    eventually(sampled)
    cluster.patch("node", "node-3", {"spec": {"unschedulable": False}})
    cluster.add_pod("waits", cpu=1, nodeSelector={"pool": "hot"})
    eventually(lambda: "usage threshold" in why("waits"))
    cluster.add_pod("chooses", cpu=1)
    eventually(lambda: cluster.bound()["chooses"], "node-3")

    # A node whose exporter falls silent is no longer barred.
    exporter.loads = {name: load for name, load in exporter.loads.items() if "node-1" not in name}
    eventually(lambda: cluster.bound()["waits"], "node-1")

    cluster.create(replica_set("mover", 1, cpu=2, nodeName="node-0"))
    (mover,) = eventually(lambda: cluster.running(labels="app=mover"))
    cluster.patch("replicaset", "mover", {"spec": {"template": {"spec": {"nodeName": None}}}})
    operator.configure(config.replace("MOVES", "true"))
    eventually(lambda: list(cluster.bound(labels="app=mover").values()), ["node-3"])
    eventually(lambda: victims(cluster), {mover})

    prometheus.kill()
    eventually(lambda: "cannot read the load of the nodes from Prometheus" in operator.log)
    cluster.add_pod("later", cpu=1)
    eventually(lambda: "later" in cluster.running())
