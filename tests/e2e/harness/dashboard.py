"""A cluster with something for every screen of the dashboard, and a client for its API."""

import json
import time
import urllib.error
import urllib.request
from datetime import timedelta

from tests.e2e.harness.waiting import eventually
from volcano_py.accounting.records import month_of
from volcano_py.api import usage_record
from volcano_py.api.base import rfc3339
from volcano_py.api.budget import day_of
from volcano_py.api.keys import GPU_MODEL, MAINTENANCE, RUNNING_ESTIMATE
from volcano_py.sandbox import manifests
from volcano_py.sandbox.network import racks_and_spines

GPU = manifests.GPU
TEAMS = {"vision": 64, "speech": 32, "robotics": 32}
"""The GPUs that each team's queue deserves. Its namespace is team-NAME."""


class DashboardApi:
    def __init__(self, address, secret=None):
        self.url, _, key = address.partition("#key=")
        self._secret = key if secret is None else secret

    def send(self, path, body=None, **headers):
        """Give the status and the text."""
        usual = {"Authorization": f"Bearer {self._secret}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}api/{path}", data, usual | headers)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def __call__(self, path, body=None):
        status, text = self.send(path, body)
        assert status == 200, text
        return json.loads(text)


def job(name, team, pods, gpus=8, estimate=None, **spec):
    template = {"spec": manifests.pod(name, gpus=gpus)["spec"]}
    annotations = {RUNNING_ESTIMATE: estimate} if estimate else {}
    tasks = [{"name": "worker", "replicas": pods, "template": template}]
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"namespace": f"team-{team}", "name": name, "annotations": annotations},
        "spec": {"queue": team, "minAvailable": pods, "tasks": tasks, **spec},
    }


def set_scene(cluster):
    """Of 16 nodes with 8 GPUs, 13 are in use, one is dead, one is cordoned and one is idle."""
    nodes = [
        *cluster.add_nodes(8, gpus=8, labels={GPU_MODEL: "H100"}),
        *cluster.add_nodes(8, gpus=8, labels={GPU_MODEL: "A100"}),
    ]
    cluster.create(racks_and_spines(nodes, 4, 2))
    cluster.add_priority_class("urgent", 1000)
    cluster.patch("node", "node-14", {"spec": {"unschedulable": True}})
    window = f"{rfc3339(time.time() + 18 * 3600)}/{rfc3339(time.time() + 21 * 3600)}"
    cluster.annotate("node", "node-14", {MAINTENANCE: window})
    cluster.kill_node("node-15")
    for team, deserved in TEAMS.items():
        cluster.sandbox.add_namespace(f"team-{team}")
        limit = {"capability": {GPU: deserved}} if team == "robotics" else {}
        cluster.add_queue(team, deserved={GPU: deserved}, **limit)
    for running in (
        job("pretrain", "vision", 4, estimate="9h"),
        job("whisper-large", "speech", 4, estimate="3h"),
        job("tts-sweep", "speech", 4, gpus=4, estimate="5h"),
        job("grasping", "robotics", 3, estimate="14h"),
    ):
        name, namespace = running["metadata"]["name"], running["metadata"]["namespace"]
        cluster.create(running)
        eventually(lambda n=name, ns=namespace: _phase(cluster, n, ns), "Running")
    cluster.create(job("sim-to-real", "robotics", 2, estimate="2h"))
    wide = {"namespace": "team-vision", "queue": "vision", "gpus": 8}
    rack = {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}
    never = {"preemptionPolicy": "Never", "priorityClassName": "patient"}
    cluster.add_priority_class("patient", 0, preemptionPolicy="Never")
    estimate = {RUNNING_ESTIMATE: "6h"}
    cluster.add_gang("finetune", 4, group_spec=rack, annotations=estimate, **wide, **never)
    cluster.create(_ledger())
    for name, namespace in (("finetune", "team-vision"), ("sim-to-real", "team-robotics")):
        eventually(lambda n=name, ns=namespace: _is_refused(cluster, n, ns))


def _phase(cluster, name, namespace):
    return cluster.get("vcjob", name, namespace)["status"]["state"]["phase"]


def _is_refused(cluster, name, namespace):
    groups = cluster.list("pg", namespace=namespace)
    (group,) = [each for each in groups if each["metadata"]["name"].startswith(name)] or [{}]
    return any(each["type"] == "Unschedulable" for each in group["status"]["conditions"])


def _ledger():
    """Made-up hours for each of the last 20 days."""
    for ago in range(1, 21):
        day = day_of(time.time()) - timedelta(days=ago)
        entries = [
            {
                "day": str(day),
                "namespace": f"team-{team}",
                "queue": team,
                "model": "H100" if team == "vision" else "A100",
                "acceleratorHours": deserved * (12 + ago * len(team) % 11),
            }
            for team, deserved in TEAMS.items()
        ]
        labels = {
            usage_record.ROLE_LABEL: usage_record.LEDGER,
            usage_record.MONTH_LABEL: month_of(day),
        }
        yield {
            "apiVersion": usage_record.USAGE_RECORD.api_version,
            "kind": usage_record.USAGE_RECORD.name,
            "metadata": {"name": f"made-up-{day}", "labels": labels},
            "spec": {"version": 1, "entries": entries},
        }
