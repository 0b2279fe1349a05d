"""The metrics, and the chart's rules and dashboard on a real Prometheus."""

import json
import re
from http import HTTPStatus
from urllib.parse import urlencode

import pytest
import yaml

from tests.e2e.harness import GPU, eventually
from tests.e2e.harness.chart import RELEASE, render
from volcano_py.sandbox import tools
from volcano_py.sandbox.control_plane import fetch
from volcano_py.sandbox.process import LOOPBACK, Process, free_port


@pytest.fixture(scope="module")
def chart():
    switches = ("serviceMonitor", "alerts", "dashboard")
    return render(*(f"--set=monitoring.{switch}=true" for switch in switches))


@pytest.fixture
def busy(cluster, operator):
    """Of 24 GPUs, 11 run and 5 are left on a partly used node. A gang waits for 16."""
    cluster.add_nodes(3, gpus=8)
    cluster.add_queue("research", budgets=[{"acceleratorHours": 1000, "period": "month"}])
    cluster.add_gang("whole", 1, gpus=8, queue="research")
    cluster.add_gang("part", 1, gpus=3)
    eventually(lambda: len(cluster.running()), 2)
    cluster.add_gang("large", 2, gpus=8, queue="research")
    # Of this gang, since an earlier sample may show the other two waiting for their queue.
    large = f"{cluster.namespace}/large"
    eventually(lambda: operator.metric("volcano_unschedule_task_count", job_id=large), 2)
    return operator


@pytest.fixture
def prometheus(busy, chart, tmp_path):
    """Gives a function that calls the API of a Prometheus which scrapes the operator."""
    rules, config = tmp_path / "rules.yaml", tmp_path / "prometheus.yaml"
    rules.write_text(yaml.safe_dump(chart["PrometheusRule", RELEASE]["spec"]))
    target = {"job_name": "volcano", "static_configs": [{"targets": [f"{LOOPBACK}:{busy.port}"]}]}
    pace = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config.write_text(
        yaml.safe_dump({"global": pace, "rule_files": [str(rules)], "scrape_configs": [target]})
    )
    port = free_port()
    command = [
        tools.install("prometheus=2.34.0") / "prometheus",
        f"--config.file={config}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address={LOOPBACK}:{port}",
    ]
    server = Process(command, tmp_path / "log", lambda: fetch(port, "/-/ready")[0] == HTTPStatus.OK)

    def ask(path, **params):
        status, text = fetch(port, f"/api/v1/{path}?{urlencode(params)}")
        assert status == HTTPStatus.OK, text
        return json.loads(text)["data"]

    server.start()
    yield ask
    server.kill()


def test_devices_and_waits_are_measured_and_series_go_with_their_objects(cluster, busy):
    names = ("allocatable", "allocated", "fragmented")
    assert [busy.metric(f"volcano_devices_{name}", resource=GPU) for name in names] == [24, 11, 5]
    assert busy.metric("volcano_queue_wait_seconds_count", queue_name="research") == 1
    assert busy.metric("volcano_queue_longest_wait_seconds", queue_name="research") > 0
    assert busy.metric("volcano_queue_longest_wait_seconds", queue_name="default") is None
    assert busy.metric("volcano_task_scheduling_latency_milliseconds_count") == 2
    assert busy.metric("volcano_action_scheduling_latency_milliseconds_count", action="allocate")

    cluster.kubectl("delete", "pods,podgroups,nodes,queues", "--all", "--wait=false")
    eventually(
        lambda: re.findall(r'.*=".*(?:research|large|nvidia).*', busy.get("/metrics")[1]), []
    )


def test_every_dashboard_query_has_data_and_every_rule_is_sound(chart, prometheus):
    dashboard = json.loads(chart["ConfigMap", f"{RELEASE}-dashboard"]["data"]["volcano-py.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]

    def without_data():
        return [
            q for q in queries if not prometheus("query", query=q.replace("$device", GPU))["result"]
        ]

    def rules():
        return prometheus("rules")["groups"][0]["rules"]

    assert queries
    eventually(without_data, [])
    eventually(lambda: {(rule["health"], rule["state"]) for rule in rules()}, {("ok", "inactive")})
    named = set(re.findall(r"volcano_\w+", str([rules(), dashboard])))
    assert named - set(prometheus("label/__name__/values")) == set()


def test_the_service_monitor_selects_both_components(chart):
    spec = chart["ServiceMonitor", RELEASE]["spec"]
    scraped = {
        name
        for (kind, name), item in chart.items()
        if kind == "Service"
        and spec["selector"]["matchLabels"].items() <= item["metadata"]["labels"].items()
        and item["spec"]["ports"][0]["name"] == spec["endpoints"][0]["port"]
    }
    assert scraped == {f"{RELEASE}-scheduler", f"{RELEASE}-controllers"}
