"""Jobs go through their whole lives while the operator is killed again and again."""

import asyncio
import itertools
import json
import random
import time
from collections import Counter
from contextlib import aclosing

import pytest

from tests.e2e.harness import eventually
from tests.job_manifests import job, on, task
from volcano_py.api.base import Metadata
from volcano_py.api.job import JOB
from volcano_py.kube.commands import send_command
from volcano_py.sandbox.manifests import pod

SIZE = 3
# The policy, what befalls each attempt, and then the phase, retryCount and number of pods made.
STORIES = {
    "recovers": (on("PodFailed", "RestartJob"), ["fail", "fail", "finish"], "Completed", 2, 9),
    "gives-up": (on("PodFailed", "RestartJob"), ["fail", "fail", "fail"], "Failed", 3, 9),
    "loses-one": (on("PodEvicted", "RestartPod"), ["evict", "finish"], "Completed", 1, 4),
    "loses-all": (on("PodEvicted", "RestartTask"), ["evict", "finish"], "Completed", 1, 6),
    "is-ordered": (on("*", "CompleteJob"), ["restart", "finish"], "Completed", 1, 6),
}


class Life:
    """Brings about the next mishap of its story whenever its Job is running."""

    def __init__(self, cluster, story, number):
        policy, self._mishaps, *self.ending = STORIES[story]
        self._cluster = cluster
        self._attempt = 0
        self.name = f"{story}-{number}"
        manifest = job(task("w", SIZE), name=self.name, policies=[policy], plugins={"svc": []})
        self._metadata = Metadata(**cluster.create(manifest)["metadata"])

    def go_on(self, status):
        state = status["state"]["phase"], status.get("retryCount")
        if state != ("Running", self._attempt) or self._attempt == len(self._mishaps):
            return
        cluster, pods = self._cluster, [f"{self.name}-w-{n}" for n in range(SIZE)]
        match self._mishaps[self._attempt]:
            case "fail":
                cluster.finish(pods[1], exit_code=1)
            case "evict":
                cluster.delete("pod", pods[1])
            case "restart":
                cluster.api.run(send_command(cluster.api.client, JOB, self._metadata, "RestartJob"))
            case "finish":
                cluster.finish(*pods)
        self._attempt += 1


def count_pods_made(cluster):
    """Count from now until the result is asked for. The API server keeps too little to replay."""
    version = cluster.api.request("GET", cluster.path("pod"))["metadata"]["resourceVersion"]

    async def follow():
        made, params = Counter(), {"watch": "true", "resourceVersion": version}
        stream = cluster.api.client.stream(cluster.path("pod"), params, seconds=600)
        async with aclosing(stream):
            async for lines in stream:
                for event in map(json.loads, lines):
                    metadata = event["object"]["metadata"]
                    if metadata["name"] == "the-end":
                        return made
                    made[metadata["labels"]["volcano.sh/job-name"]] += event["type"] == "ADDED"
        raise AssertionError("the history ended early")

    async def begin():
        return asyncio.create_task(follow())

    def result():
        cluster.create(pod("the-end"))
        return cluster.api.run(asyncio.wait_for(following, None))

    following = cluster.api.run(begin())
    return result


@pytest.mark.parametrize(
    ("seed", "kills"),
    [(0, 4), *(pytest.param(seed, 12, marks=pytest.mark.long) for seed in (1, 2, 3))],
)
def test_killing_the_operator_at_random_changes_no_outcome(cluster, operator, seed, kills):
    chance = random.Random(seed)
    cluster.add_nodes(2)
    pods_made, lives = count_pods_made(cluster), []

    def drive():
        statuses = {j["metadata"]["name"]: j["status"] for j in cluster.list("vcjob")}
        for life in lives:
            life.go_on(statuses[life.name])
        return {name: [s["state"]["phase"], s.get("retryCount")] for name, s in statuses.items()}

    # New Jobs keep coming, so that each kill finds some at every stage.
    stories = itertools.cycle(STORIES)
    for _ in range(kills):
        lives += [Life(cluster, next(stories), len(lives) + n) for n in range(3)]
        deadline = time.monotonic() + chance.uniform(0, 1)
        while time.monotonic() < deadline:
            drive()
        operator.kill()
        drive()
        operator.start()

    eventually(drive, {life.name: life.ending[:2] for life in lives}, seconds=120)
    for kind in ("pg", "service", "networkpolicy", "commands"):
        eventually(lambda kind=kind: cluster.names(kind), set())
    eventually(lambda: set(cluster.phases().values()) <= {"Succeeded", "Failed"})
    assert pods_made() == {life.name: life.ending[2] for life in lives}
