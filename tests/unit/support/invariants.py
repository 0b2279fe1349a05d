"""The invariants of docs/development/architecture.md, judged from the objects and not the cache."""

import json
from collections import Counter, defaultdict
from functools import lru_cache

from volcano_py.api import keys
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD, PodObject
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.quantity import parse_resources
from volcano_py.api.queue import QUEUE
from volcano_py.api.requests import counted_by_kubelet, effective_requests
from volcano_py.testing import NAMESPACE


class Invariants:
    """A part of Sim."""

    def _check_limits(self, plan, spec):
        policies = {policy["name"]: policy for policy in spec.get("subGroupPolicy", ())}
        new = {bind.pod.removeprefix(f"{NAMESPACE}/") for bind in plan.binds}
        crews = defaultdict(dict)
        for name, pod in self.pods().items():
            metadata, labels = pod["metadata"], pod["metadata"]["labels"]
            ours = f"{NAMESPACE}/{metadata['annotations'].get(keys.GROUP_NAME)}" == plan.gang
            gone = "deletionTimestamp" in metadata or pod["status"]["phase"] == "Failed"
            if ours and pod["spec"]["nodeName"] and not gone:
                crews[None][name] = pod
                if labels.get("task") in policies:
                    crews[labels["task"], labels["part"]][name] = pod
        for key, pods in crews.items():
            rules = policies[key[0]] if key else spec
            if new & pods.keys():
                assert len(pods) >= rules.get("subGroupSize", 0), f"{key} starts in part"
                nodes = [
                    p["spec"]["nodeName"]
                    for p in pods.values()
                    if p["status"]["phase"] == "Running"
                    # Kubernetes will soon delete the pods of a deleted node.
                    if (NODE, p["spec"]["nodeName"]) in self.objects
                    if (NODE, p["spec"]["nodeName"]) in self.objects  # Else it ties nobody.
                ]
                limit = rules.get("networkTopology", {}).get("highestTierAllowed", float("inf"))
                assert self.covering(nodes)[0] <= limit, f"{plan.gang} {key} crosses tier {limit}"
        for name, policy in policies.items():
            whole = [
                k for k in crews if k and k[0] == name and len(crews[k]) >= policy["subGroupSize"]
            ]
            assert len(whole) >= policy["minSubGroups"], f"too few subgroups of {name} start"

    def _check_room(self, bind):
        live = [p for p in self.pods().values() if p["spec"]["nodeName"] and not _ended(p)]
        asked = _usage([self.get(POD, bind.pod)])
        here = (p for p in live if p["spec"]["nodeName"] == bind.node)
        on_node = _usage(here, counted_by_kubelet)
        allocatable = parse_resources(self.get(NODE, bind.node)["status"]["allocatable"])
        for name in asked:
            assert on_node[name] <= allocatable.get(name, 0), f"{bind.node} is overfilled: {name}"
        charged = [p for p in live if "deletionTimestamp" not in p["metadata"]]
        for queue in self._queues_of(self.get(POD, bind.pod)):
            limits = parse_resources(self.get(QUEUE, queue)["spec"].get("capability", {}))
            used = _usage(p for p in charged if queue in self._queues_of(p)) if limits else {}
            for name in asked.keys() & limits.keys():
                unlimited = name in ("cpu", "memory") and not limits[name]
                assert unlimited or used[name] <= limits[name], f"{queue} is over its {name}"

    def _check_minimum(self, plan):
        group = self.objects.get((POD_GROUP, plan.gang))
        if group and plan.binds:
            placed = {bind.pod for bind in plan.binds}
            roles = Counter(
                pod["metadata"]["annotations"].get(keys.TASK_SPEC)
                for (kind, key), pod in self.objects.items()
                if kind is POD and _group_key(pod) == plan.gang
                if key in placed or pod["spec"]["nodeName"]
                if pod["status"]["phase"] != "Failed" and "deletionTimestamp" not in pod["metadata"]
            )
            minimum, by_role = (
                group["spec"].get("minMember", 0),
                group["spec"].get("minTaskMember", {}),
            )
            # A bind that is made to fail may leave an earlier plan short.
            assert self.failing_binds or roles.total() >= minimum, f"{plan.gang} starts in part"
            if sum(by_role.values()) <= minimum and not self.failing_binds:
                assert all(roles[role] >= count for role, count in by_role.items())

    def _note_placed(self):
        """By gang, the queue that pays until its last placed pod is gone."""
        self.placed_in = {
            _gang_key(pod): queue for pod in self._placed() if (queue := self._queue_of(pod))
        }

    def _recall_placed(self):
        """After a restart, only the pods' annotations say which queue that is."""
        self.placed_in = {
            _gang_key(pod): queue
            for pod in self._placed()
            if (queue := pod["metadata"]["annotations"].get(keys.PLACED_IN))
        }

    def _placed(self):
        bound = (pod for pod in self.pods().values() if pod["spec"]["nodeName"])
        return [p for p in bound if not _ended(p) and "deletionTimestamp" not in p["metadata"]]

    def _queue_of(self, pod):
        if pod["spec"]["schedulerName"] != "volcano-py":
            return None
        if queue := self.placed_in.get(_gang_key(pod)):
            return queue
        if group := self.objects.get((POD_GROUP, _group_key(pod))):
            return group["spec"].get("queue", "default")
        notes = pod["metadata"]["annotations"]
        return None if keys.GROUP_NAME in notes else notes.get(keys.QUEUE_NAME, "default")

    def _queues_of(self, pod):
        name, lineage = self._queue_of(pod), []
        while (QUEUE, name) in self.objects and name not in lineage:
            lineage.append(name)
            name = self.get(QUEUE, name)["spec"].get("parent") or "root"
        return lineage


def _group_key(pod):
    metadata = pod["metadata"]
    return f"{metadata['namespace']}/{metadata['annotations'].get(keys.GROUP_NAME)}"


def _gang_key(pod):
    metadata = pod["metadata"]
    if keys.GROUP_NAME in metadata["annotations"]:
        return _group_key(pod)
    owner = next(iter(metadata.get("ownerReferences", ())), metadata)
    return f"{metadata['namespace']}/podgroup-{owner['uid']}"


def _ended(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def _usage(pods, count=effective_requests):
    total = Counter()
    for pod in pods:
        text = json.dumps({"spec": pod["spec"], "status": pod["status"]})
        total.update(_requests(text, count), pods=1)
    return total


@lru_cache(maxsize=4096)
def _requests(text, count):
    pod = PodObject.model_validate({"metadata": {"name": "any"}, **json.loads(text)})
    return count(pod.spec, pod.status)
