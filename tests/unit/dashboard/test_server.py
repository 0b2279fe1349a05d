"""The dashboard's routes, on snapshots of the simulated cluster."""

import asyncio
import json

import pytest
import yaml
from aiohttp.test_utils import TestClient, TestServer

from tests.e2e.harness.waiting import eventually
from tests.unit.support.explaining import cli, saved, snapshot_of
from tests.unit.support.history import PRESET
from tests.unit.support.sim import GPU, NAMESPACE, Sim
from volcano_py.api.base import rfc3339
from volcano_py.api.keys import RUNNING_ESTIMATE
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.dashboard.access.users import KeyGate
from volcano_py.dashboard.engine import WHAT_IFS_PER_MINUTE
from volcano_py.dashboard.server import Dashboard
from volcano_py.dashboard.source import WatchedCluster
from volcano_py.dashboard.views.cluster import MAX_NODES_DRAWN
from volcano_py.sandbox import manifests

XID_TAINT = "nvidia.com/gpu-xid-error"


@pytest.fixture
def sim():
    """Both nodes are full. `large` waits for room, and `capped` for quota."""
    sim = Sim()
    sim.add_nodes(2, gpus=8)
    sim.add_queue("small", capability={GPU: "4"})
    sim.add_gang("running", 2, gpus=8)
    sim.run()
    sim.add_gang("large", 2, gpus=8)
    sim.add_gang("capped", 1, gpus=8, queue="small")
    sim.run()
    return sim


@pytest.fixture
def serve():
    """Gives a function that sends a request, and gives the status, the JSON and the headers."""
    clients = []
    with asyncio.Runner() as runner:

        def start(sim, config=None):
            gate = KeyGate(None)

            async def connect():
                source = WatchedCluster(snapshot_of(sim, config), "saved")
                app = Dashboard(source, gate).application(["gpu.test"])
                clients.append(TestClient(TestServer(app, host="127.0.0.1")))
                await clients[-1].start_server()

            async def send(path, body, headers):
                headers = {"Authorization": f"Bearer {gate.key}"} | headers
                method = "GET" if body is None else "POST"
                response = await clients[-1].request(method, path, json=body, headers=headers)
                is_json = response.content_type == "application/json"
                return response.status, is_json and await response.json(), response.headers

            runner.run(connect())
            return lambda path, body=None, **headers: runner.run(send(path, body, headers))

        yield start
        for client in clients:
            runner.run(client.close())


def test_every_answer_equals_that_of_explain(sim, serve, tmp_path):
    send, path = serve(sim), saved(sim, tmp_path)
    jobs = send("/api/jobs")[1]["items"]
    assert [job["state"] for job in jobs] == ["Waiting", "Waiting", "Running"]
    for job in jobs:
        said = cli("explain", job["name"], "-n", NAMESPACE, "--snapshot", path, "-o", "json")
        assert [send(f"/api/jobs/{job['id']}/explanation")[1]] == json.loads(said.stdout)["items"]


@pytest.mark.parametrize("large", [False, True])
def test_more_nodes_and_more_quota_start_waiting_gangs_and_change_nothing(
    sim, serve, monkeypatch, large
):
    """In a large cluster, the dry run works on the child's copy of the live cache."""
    for module in ("dashboard.source", "explanation.rehearsal") if large else ():
        monkeypatch.setattr(f"volcano_py.{module}.MAX_PODS_PLAYED", 0)

    def starts(**proposal):
        return {each["name"] for each in send("/api/what-if", proposal)[1]["unblocked"]}

    send, nodes = serve(sim), {"like": "n0", "count": 3}
    before = send("/api/overview")[1]
    quota = {"queue": "small", "field": "capability", "amount": 8}
    assert starts(nodes=nodes, quota=quota) == {"large", "capped"}
    assert starts(nodes=nodes) == {"large"}
    assert send("/api/overview")[1] == before


@pytest.mark.parametrize(
    ("proposal", "status", "cause"),
    [
        ({}, 400, "paste a manifest"),
        ({"manifests": "#" * (1 << 20)}, 413, "larger than 1 MiB"),
        ({"manifests": "kind:\xa0Job\nspec: {}"}, 400, "no-break space in line 1"),
        ({"manifests": "a: &a [*a]"}, 400, "nested more than"),
        ({"manifests": yaml.safe_dump(manifests.pod("running-0"))}, 400, "exists already"),
        ({"nodes": {"like": "n0", "count": 1001}}, 400, "nodes.count"),
        ({"nodes": {"like": "n9", "count": 1}}, 400, "no node 'n9'"),
        ({"quota": {"queue": "none", "field": "deserved", "amount": 1}}, 400, "no queue 'none'"),
    ],
)
def test_a_what_if_that_cannot_be_tried_names_the_cause(sim, serve, proposal, status, cause):
    answer = serve(sim)("/api/what-if", proposal | {"namespace": NAMESPACE})
    assert answer[0] == status
    assert cause in answer[1]["error"]


def test_what_ifs_are_limited_in_rate(sim, serve):
    send = serve(sim)
    statuses = [send("/api/what-if", {})[0] for _ in range(WHAT_IFS_PER_MINUTE + 1)]
    assert statuses == [400] * WHAT_IFS_PER_MINUTE + [429]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "gpu.test", "Origin": "https://gpu.test"}, 200),
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer guessed"}, 401),
        ({"Host": "other.test"}, 421),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_only_the_page_itself_with_its_key_may_post(sim, serve, headers, status):
    answer = serve(sim)("/api/what-if", {"nodes": {"like": "n0", "count": 1}}, **headers)
    assert answer[0] == status
    assert "default-src 'none'" in answer[2]["Content-Security-Policy"]


def test_queues_are_in_natural_order_and_share_no_idle_gpus_of_a_cordoned_node(serve):
    sim = Sim()
    sim.add_nodes(2, gpus=8)
    sim.patch(NODE, "n1", spec={"unschedulable": True})
    for name in ("team-10", "team-2"):
        sim.add_queue(name)
    shown = serve(sim)("/api/queues")[1]
    assert [row["name"] for row in shown["items"]][-2:] == ["team-2", "team-10"]
    assert shown["total"] == 8


def test_a_snapshot_cannot_be_changed(sim, serve):
    sim.add_pod("lone")
    send, path = serve(sim), f"/api/jobs/{NAMESPACE}/pod/lone"
    assert send(path)[1]["actions"] == []
    assert send(path, {"action": "delete", "uid": send(path)[1]["uid"]})[0] == 403


def test_a_large_cluster_is_drawn_in_blocks_that_open(serve):
    sim = Sim()
    sim.add_nodes(MAX_NODES_DRAWN + 1, gpus=8)
    send = serve(sim)
    blocks = send("/api/cluster")[1]["area"]["areas"]
    assert [block["name"] for block in blocks[:2]] == ["n0 to n63", "n64 to n127"]
    assert not any(block["nodes"] for block in blocks)
    assert sum(block["parts"]["idle"] for block in blocks) == 8 * (MAX_NODES_DRAWN + 1)
    assert len(send("/api/cluster?area=n64 to n127")[1]["area"]["nodes"]) == 64


@pytest.mark.parametrize("screen", ["overview", "jobs", "queues", "cluster", "timeline", "usage"])
def test_an_empty_cluster_has_every_screen(serve, screen):
    assert serve(Sim())(f"/api/{screen}")[0] == 200


def test_with_ones_own_rights_it_listens_only_on_loopback():
    assert "only on loopback" in cli("dashboard", "--listen-address=:0", "--snapshot=no").output


def test_reserved_room_and_faulty_nodes_come_from_the_schedulers_plugins(serve):
    sim = Sim(PRESET)
    sim.add_nodes(2, gpus=8)
    sim.add_node("hot", spec={"taints": [{"key": XID_TAINT, "effect": "NoSchedule"}]}, gpus=8)
    sim.add_pod("resident", node="n0", gpus=8, annotations={RUNNING_ESTIMATE: "5h"})
    sim.patch(POD, "resident", status={"startTime": rfc3339(sim.now)})
    sim.add_gang("large", 2, gpus=8)
    sim.run()
    sim.run(7200)
    send = serve(sim, PRESET)
    eventually(lambda: send("/api/status")[1]["forecast"])
    assert send("/api/overview")[1]["total"] == {"used": 8, "reserved": 8, "unhealthy": 8}
    lanes = send("/api/timeline")[1]["lanes"]
    (running,), (reserved,) = lanes["running"]["spans"], lanes["reserved"]["spans"]
    assert reserved["start"] == pytest.approx(running["end"], abs=2)
