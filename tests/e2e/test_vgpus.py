"""vGPU pods against a stand-in for the kubelets and HAMi's device plugin."""

from pathlib import Path
from random import Random

import pytest

from tests.e2e.harness import eventually, node, pod
from tests.vgpu_cards import (
    NUMBER,
    TIME,
    TO_ALLOCATE,
    card,
    check_cards,
    limits,
    registration,
    shares,
)

EXAMPLE = Path(__file__).parents[2] / "examples" / "vgpu"
UNSTARTED = "spec.nodeName!=,status.phase!=Running,status.phase!=Succeeded"


def name_of(manifest):
    return manifest["metadata"]["name"]


class Nodes:
    """Their kubelets admit new pods in any order, as after a restart, and reject some at once."""

    def __init__(self, cluster, count, random):
        self.cluster, self.random = cluster, random
        self.nodes, self.running = {}, {}
        self.started, self.rejected = [], []
        for name in (f"n{number}" for number in range(count)):
            cards = [card(f"GPU-{name}-0", slots=4), card(f"GPU-{name}-1", memory=32000)]
            annotations, resources = registration(cards)
            self.nodes[name] = node(name, resources=resources)
            self.nodes[name]["metadata"]["annotations"] = annotations
        cluster.create_all(self.nodes.values())

    def step(self):
        """Wait for new pods, and admit them."""
        found = eventually(self._unstarted)
        arrived = [each for each in found if each["status"]["phase"] == "Pending"]
        self.random.shuffle(arrived)
        for each in arrived:
            check_cards(self.nodes[each["spec"]["nodeName"]], [*self.running.values(), *arrived])
        for each in arrived:
            if self.random.random() < 0.03:
                self.rejected.append(name_of(each))
                self._report(name_of(each), "Failed")
            else:
                self._allocate(each, found)

    def _unstarted(self):
        """None while no new pod has come. Some pods then end, to make room."""
        path, params = self.cluster.path("pods"), {"fieldSelector": UNSTARTED}
        found = self.cluster.api.request("GET", path, params=params)["items"]
        if any(each["status"]["phase"] == "Pending" for each in found):
            return found
        surplus = max(len(self.running) - len(self.nodes) + 1, 0)
        for name in self.random.sample(sorted(self.running), -(-surplus // 4)):
            del self.running[name]
            self._report(name, "Succeeded")
        return None

    def _allocate(self, admitted, pods):
        """The plugin is told only a count. It takes the oldest pod with so many shares left."""
        count = int(admitted["spec"]["containers"][0]["resources"]["limits"][NUMBER])
        here = admitted["spec"]["nodeName"]
        matching = [
            each
            for each in pods
            if each["metadata"]["annotations"]["volcano.sh/vgpu-node"] == here
            if len(shares(each, TO_ALLOCATE)) == count
        ]
        taken = min(matching, key=lambda each: int(each["metadata"]["annotations"][TIME]))
        assert taken is admitted, f"{name_of(admitted)} got the shares of {name_of(taken)}"
        done = {TO_ALLOCATE: "", "volcano.sh/bind-phase": "success", TIME: str(2**64 - 1)}
        taken["metadata"]["annotations"] |= done
        self.cluster.annotate("pod", name_of(taken), done)
        self._report(name_of(taken), "Running")
        self.running[name_of(taken)] = taken
        self.started.append(name_of(taken))

    def _report(self, name, phase):
        status = {"phase": phase, "startTime": "2026-01-01T00:00:00Z"}
        self.cluster.patch("pod", name, {"status": status}, subresource="status")


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("pods", "nodes", "kills"), [(60, 4, 2), pytest.param(2000, 25, 20, marks=pytest.mark.long)]
)
def test_each_pod_gets_its_own_shares_and_no_card_is_overfull_through_kills(
    cluster, start_operator, pods, nodes, kills
):
    cluster.sandbox.kubelets.kill()
    random = Random(0)
    world = Nodes(cluster, nodes, random)
    sizes = [{"memory": 3000}, {"memory": 7000}, {"percentage": 25}]

    def add_pods(names):
        for name in names:
            cores = random.choice([None, 10, 30, 30])
            asked = limits(random.choice([1, 1, 1, 2]), cores=cores, **random.choice(sizes))
            yield pod(f"pod-{name}", resources=asked)

    def start(total):
        """A rejected pod is replaced, and stays as a trap for the plugin."""
        while len(world.started) < total:
            known = len(world.rejected)
            world.step()
            cluster.create(add_pods(f"after-{name}" for name in world.rejected[known:]))

    cluster.create((EXAMPLE / "notebook.yaml").read_text())
    operator = start_operator(config=(EXAMPLE / "scheduler.conf").read_text())
    wave = pods // kills
    for first in range(0, pods, wave):
        cluster.create_all(add_pods(range(first or 1, first + wave)))
        start(first + wave // 2)
        operator.kill()
        operator.start()
    start(pods)

    assert len(set(world.started)) == pods
    assert "Traceback" not in operator.log
