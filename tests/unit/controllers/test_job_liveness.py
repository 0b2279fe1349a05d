"""After any history of faults, each Job runs, has ended, or gives a reason that is true.

The Job controller's state machine and the scheduler's core work on the same objects.
"""

import random

import pytest

from tests.job_manifests import job, on, partitions, requests, task
from tests.unit.support.job_world import vacant_slots
from tests.unit.support.sim import GPU, NAMESPACE, Sim
from volcano_py.api.base import rfc3339
from volcano_py.api.command import Command
from volcano_py.api.job import Job
from volcano_py.api.job_status import FINISHED
from volcano_py.api.keys import GROUP_NAME
from volcano_py.api.node import NODE
from volcano_py.api.outage import UNREACHABLE
from volcano_py.api.pod import POD, PodObject
from volcano_py.api.podgroup import POD_GROUP, PodGroup
from volcano_py.controllers.job import work
from volcano_py.controllers.job.group import build_group, group_name
from volcano_py.controllers.job.lifecycle import advance
from volcano_py.controllers.job.observed import Observed, member_of
from volcano_py.controllers.job.pods import build_pod

NODES, GPUS_EACH = 12, 4  # Room for every Job, also once some nodes have died.
RESTARTS = ["RestartJob", "RestartTask", "RestartPartition", "RestartPod"]


class CollectingSim(Sim):
    """Counts a gang's members from its pods only until a succeeded one is deleted."""

    checks_limits = False  # That check knows only the labels of `add_job`.

    def __init__(self):
        self._with_collected = set()
        super().__init__()

    def delete(self, kind, name):
        body = self.get(kind, name)
        if kind is POD and body["status"]["phase"] == "Succeeded":
            group = body["metadata"]["annotations"][GROUP_NAME]
            self._with_collected.add(f"{NAMESPACE}/{group}")
        super().delete(kind, name)

    def _check_minimum(self, plan):
        if plan.gang not in self._with_collected:
            super()._check_minimum(plan)


class Controlled:
    """One Job and its controller, which remembers nothing but the Job's status."""

    def __init__(self, sim, manifest):
        manifest["metadata"] |= {"namespace": NAMESPACE, "uid": "u"}
        self.sim, self.job, self.command = sim, Job.model_validate(manifest), None
        self.name = self.job.metadata.name

    def pods(self):
        return {n: pod for n, pod in self.sim.pods().items() if n.startswith(f"{self.name}-")}

    def reconcile(self):
        """Give whether anything changed."""
        sim, before, group = self.sim, self.job.status, group_name(self.job)
        stored = sim.objects.get((POD_GROUP, f"{NAMESPACE}/{group}"))
        members = [member_of(PodObject(**pod), self.name, "u") for pod in self.pods().values()]
        pods = {member.slot: member for member in members}
        seen = Observed(pods, group=stored and PodGroup(**stored), command=self.command)
        status, self.command = advance(self.job, seen, sim.now).status, None
        self.job = self.job.model_copy(update={"status": status})
        doomed, vacant = work.doomed_pods(self.job, seen), vacant_slots(self.job, seen)
        for pod in doomed:
            sim.terminate(pod.name)
        for slot in vacant:
            pod = build_pod(
                self.job, self.job.spec.tasks_by_name[slot.task], slot.number, group, []
            )
            pod["spec"]["nodeName"] = ""
            sim.put(POD, pod["metadata"]["name"], **pod, status={"phase": "Pending"})
        regroup = work.holds_resources(self.job) != bool(stored)
        if regroup and stored:
            sim.delete(POD_GROUP, group)
        elif regroup:
            sim.put(POD_GROUP, group, **build_group(self.job, len))
        return bool(doomed or vacant or regroup) or status.model_dump() != before.model_dump()


class History:
    def __init__(self, seed):
        self.chance, self.sim, self.dead = random.Random(seed), CollectingSim(), set()
        self.sim.add_nodes(NODES, gpus=GPUS_EACH)
        self.jobs = [Controlled(self.sim, self._manifest(name)) for name in ("x", "y")]

    def _manifest(self, name):
        pick, gpu = self.chance.choice, requests(**{GPU: 1})
        split = {"partitionPolicy": partitions(2, 2, minPartitions=1)}
        first = task("a", 4, container=gpu, **pick([{}, {"minAvailable": 2}, split]))
        delay = pick([{}, {}, {"dependsOn": {"name": ["a"]}}])
        second = task("b", 2, container=gpu, minAvailable=pick([0, 1, 2]), **delay)
        policies = [
            on(event, pick([*RESTARTS, "TerminateJob"]), **pick([{}, {}, {"timeout": "1m"}]))
            for event in ("PodFailed", "PodEvicted")
            if pick([True, False])
        ]
        return job(first, second, name=name, policies=policies, minAvailable=pick([0, 1, 2, 4]))

    def settle(self, seconds=1):
        """Kubelets that live finish deletions. Those that are dead never do."""
        self.sim.now += seconds
        for _ in range(50):
            changed = [each.reconcile() for each in self.jobs]
            before = dict(self.sim.objects)
            self.sim.run()
            for name, pod in self.sim.pods().items():
                if "deletionTimestamp" in pod["metadata"] and not self._on_dead_node(pod):
                    self.sim.delete(POD, name)
            if not any(changed) and before == self.sim.objects:
                return
        raise AssertionError("the Jobs do not settle")

    def _on_dead_node(self, pod):
        return pod["spec"]["nodeName"] in self.dead

    def befall(self):
        sim, pick = self.sim, self.chance.choice
        live = {n: p for n, p in sim.pods().items() if not self._on_dead_node(p)}
        running = [name for name, pod in live.items() if pod["status"]["phase"] == "Running"]
        done = [name for name, pod in live.items() if pod["status"]["phase"] == "Succeeded"]
        match pick(["succeed"] * 3 + ["fail", "preempt", "collect", "die", "restart", "pause"]):
            case "succeed" if running:
                sim.finish(pick(running))
            case "fail" if running:
                sim.finish(pick(running), phase="Failed")
            case "preempt" if running:
                self._disrupt(pick(running))
            case "collect" if done:
                sim.delete(POD, pick(done))
            case "die" if running and len(self.dead) < 2:
                self._kill(live[pick(running)]["spec"]["nodeName"])
            case "restart":
                sim.restart()
            case "pause":
                paused = pick(self.jobs)
                for action in ("AbortJob", "ResumeJob"):
                    paused.command = Command(metadata={"uid": action}, action=action)
                    self.settle()

    def _disrupt(self, name):
        condition = {"type": "DisruptionTarget", "status": "True"}
        condition["lastTransitionTime"] = rfc3339(self.sim.now)
        self.sim.patch(POD, name, status={"conditions": [condition]})
        self.sim.terminate(name)

    def _kill(self, node):
        self.dead.add(node)
        self.sim.patch(NODE, node, spec={"taints": [{"key": UNREACHABLE, "effect": "NoExecute"}]})
        for name in [name for name, at in self.sim.bound().items() if at == node]:
            self._disrupt(name)

    def free_dead_nodes(self):
        for name, pod in self.sim.pods().items():
            if self._on_dead_node(pod):
                self.sim.delete(POD, name)

    def check(self, controlled):
        state, pods = controlled.job.status.state, controlled.pods()
        named = [pod for name, pod in pods.items() if f"pod {name} " in state.message]
        standing = [pod for pod in pods.values() if "deletionTimestamp" not in pod["metadata"]]
        phases = {pod["status"]["phase"] for pod in standing}
        if state.phase in FINISHED:
            assert phases <= {"Succeeded", "Failed"}
        elif "out-of-service" in state.message:
            on_dead = (pod["spec"]["nodeName"] for pod in named if self._on_dead_node(pod))
            assert any(f"on node {node}," in state.message for node in on_dead), state
        elif state.reason == "PodsFailed":
            assert [pod["status"]["phase"] for pod in named] == ["Failed"], state
        elif "dependsOn delays" in state.message:
            assert controlled.job.spec.tasks[1].depends_on, state
            assert "Running" not in phases
        else:
            # There is room for all, so no other reason could be true.
            assert (state.phase, state.message) == ("Running", ""), state
            assert "Running" in phases


@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 250), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_once_faults_stop_every_job_runs_has_ended_or_truly_says_why_not(seeds):
    for seed in seeds:
        print("seed", seed)
        history = History(seed)
        for _ in range(12):
            history.settle(history.chance.choice([1, 1, 90]))
            history.befall()
        for mend in (lambda: None, history.free_dead_nodes):
            mend()
            for _ in range(4):
                history.settle(400)
            for controlled in history.jobs:
                history.check(controlled)
