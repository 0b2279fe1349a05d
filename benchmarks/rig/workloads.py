"""Nodes, and a backlog of pods that all fit on them."""

import csv
import itertools
from dataclasses import dataclass, field
from pathlib import Path

from volcano_py.api.base import Json
from volcano_py.api.queue import QUEUE
from volcano_py.sandbox import manifests
from volcano_py.sandbox.api import Api

NAMESPACE = "default"
GANG_SIZE = 8
OPENB_NODES = "openb_node_list_gpu_node.csv"
OPENB_PODS = "openb_pod_list_default.csv"
# The next pod needs a whole node of the largest size, and kube-scheduler leaves none empty.
OPENB_PREFIX = 1639

ONE_GPU = {"namespace": NAMESPACE, "cpu": 4, "memory": "16Gi", "gpus": 1}


@dataclass(frozen=True)
class Workload:
    name: str
    nodes: list[Json]
    pods: list[Json]
    groups: list[Json] = field(default_factory=list)

    def __str__(self) -> str:
        gangs = f" in {len(self.groups):,} gangs" if self.groups else ""
        return f"{self.name}: {len(self.pods):,} pods{gangs} on {len(self.nodes):,} nodes"

    def create(self, api: Api, scheduler_name: str) -> None:
        api.run(api.client.create(QUEUE, {"metadata": {"name": "default"}, "spec": {}}))
        api.create_all(self.nodes + self.groups)
        api.create_all(
            pod | {"spec": pod["spec"] | {"schedulerName": scheduler_name}} for pod in self.pods
        )


def gpu_nodes(count: int) -> list[Json]:
    return [manifests.node(f"node-{number:05}", gpus=8) for number in range(count)]


def singles(pods: int) -> Workload:
    backlog = [manifests.pod(f"pod-{number:05}", **ONE_GPU) for number in range(pods)]
    return Workload("single", gpu_nodes(pods // 5), backlog)


def gangs(pods: int, size: int = GANG_SIZE) -> Workload:
    made = [manifests.gang(f"gang-{n:05}", size, **ONE_GPU) for n in range(pods // size)]
    members = [pod for _, *gang in made for pod in gang]
    return Workload("gangs", gpu_nodes(pods // 5), members, [group for group, *_ in made])


def openb(pods: int, traces: Path) -> Workload:
    """Alibaba's 2023 GPU trace (Weng et al., ATC'23). A fraction of a GPU takes a whole one."""

    def size(row: dict[str, str], gpus: str) -> Json:
        cpu, memory = f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi"
        return {"cpu": cpu, "memory": memory, "gpus": int(row[gpus])}

    with (traces / OPENB_NODES).open() as lines:
        nodes = [manifests.node(row["sn"], **size(row, "gpu")) for row in csv.DictReader(lines)]
    with (traces / OPENB_PODS).open() as lines:
        backlog = [
            manifests.pod(row["name"], namespace=NAMESPACE, **size(row, "num_gpu"))
            for row in itertools.islice(csv.DictReader(lines), min(pods, OPENB_PREFIX))
        ]
    return Workload("openb", nodes, backlog)
