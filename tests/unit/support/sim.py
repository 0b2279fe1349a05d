"""Feeds the core with objects on a virtual clock, and checks the invariants at every step."""

import copy
import itertools
import textwrap
from collections import Counter

from volcano_py.api import keys
from volcano_py.api.base import object_key, rfc3339
from volcano_py.api.kinds import Change
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD, PodObject
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.quantity import parse_resources
from volcano_py.api.queue import QUEUE
from volcano_py.api.requests import effective_requests
from volcano_py.cluster.audit import drifts
from volcano_py.cluster.cache import Cluster
from volcano_py.runtime.status.fields import group_status
from volcano_py.scheduling.config import DEFAULT_CONFIG, parse_config
from volcano_py.scheduling.scheduler import Scheduler

GPU = "nvidia.com/gpu"
NAMESPACE = "team"
OWNER = {"apiVersion": "example.com/v1", "kind": "Trainer", "name": "o", "controller": True}
WITHOUT_ENQUEUE = DEFAULT_CONFIG.replace("enqueue, ", "")

_MAX_SESSIONS = 50


def resources(gpus=None, **others):
    named = {GPU: gpus, **others}
    return {name: str(amount) for name, amount in named.items() if amount is not None}


def merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    old = old or {}
    new = old | {key: merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in new.items() if value is not None}


class Sim:
    """Pods and gangs are named without their namespace if it is NAMESPACE."""

    def __init__(self, config=DEFAULT_CONFIG, feature_gates=()):
        self.now = 1_000_000.0
        self.objects = {}
        self.evicted = []
        self.failing_binds = set()
        self.expects_faults = False
        self._feature_gates = feature_gates
        self._uids = itertools.count()
        self._node_numbers = itertools.count()
        self._config = parse_config(textwrap.dedent(config))
        self.restart()
        self.add_queue("root")
        self.add_queue("default")

    # The scheduler

    def restart(self):
        self.placed_in = {}  # By gang, the queue that pays until its last placed pod is gone.
        self.scheduler = self.rebuilt()
        self.cluster = self.scheduler.cluster

    def rebuilt(self):
        cluster = Cluster(feature_gates=self._feature_gates)
        for (kind, key), body in self.objects.items():
            cluster.apply(Change(kind, key, kind.model.model_validate(body)))
        return Scheduler(cluster, self._config)

    def configure(self, config):
        self._config = parse_config(textwrap.dedent(config))
        self.scheduler.configure(self._config)

    def run(self, seconds=0):
        """Let time pass, run sessions until nothing is left to do, and give `bound()`."""
        self.now += seconds
        for _ in range(_MAX_SESSIONS):
            self._note_placed()
            plans = [plan for plan in self.scheduler.session(self.now) if plan]
            for plan in plans:
                self._carry_out(plan)
            self.cluster.settle(self.now)
            self._note_placed()
            assert not list(drifts(self.cluster))
            self._check_faults()
            self._publish_status()
            if not plans and not self.scheduler.unfinished:
                return self.bound()
        raise AssertionError("the cluster does not settle")

    # Objects

    def put(self, kind, name, namespace=NAMESPACE, metadata=(), **fields):
        identity = {"name": name, "namespace": namespace if kind.namespaced else ""}
        identity |= {"uid": f"uid-{next(self._uids)}", "creationTimestamp": rfc3339(self.now)}
        body = {"metadata": identity | dict(metadata), **fields}
        self._store(kind, object_key(identity["namespace"], name), body)
        return body

    def get(self, kind, name):
        return self.objects[kind, self._key(kind, name)]

    def patch(self, kind, name, **patch):
        self._store(kind, self._key(kind, name), merged(self.get(kind, name), patch))

    def delete(self, kind, name):
        key = self._key(kind, name)
        del self.objects[kind, key]
        self.cluster.apply(Change(kind, key, None))

    def add_node(self, name, labels=(), spec=(), **amounts):
        allocatable = resources(**{"cpu": 64, "memory": "256Gi", "pods": 110} | amounts)
        labels = {"kubernetes.io/hostname": name, **dict(labels)}
        status = {"allocatable": allocatable}
        self.put(NODE, name, metadata={"labels": labels}, spec=dict(spec), status=status)
        return name

    def add_nodes(self, count, **each):
        return [self.add_node(f"n{next(self._node_numbers)}", **each) for _ in range(count)]

    def add_queue(self, name, **spec):
        self.put(QUEUE, name, spec=spec)

    def add_pod(
        self, name, *, namespace=NAMESPACE, group=None, queue=None, role=None, node=None,
        foreign=False, owner=None, labels=(), annotations=(), spec=(), **amounts,
    ):  # fmt: skip
        """`owner` is an owner reference, or True for a controller of a kind we do not watch."""
        notes = {keys.GROUP_NAME: group, keys.QUEUE_NAME: queue, keys.TASK_SPEC: role}
        notes = {key: value for key, value in notes.items() if value} | dict(annotations)
        metadata = {"labels": dict(labels), "annotations": notes}
        if owner:
            metadata["ownerReferences"] = [OWNER | {"uid": name} if owner is True else owner]
        usual = {
            "schedulerName": "default-scheduler" if foreign else "volcano-py",
            "nodeName": node or "",
            "containers": [{"name": "main", "resources": {"requests": resources(**amounts)}}],
        }
        status = {"phase": "Running" if node else "Pending"}
        self.put(POD, name, namespace, metadata, spec=usual | dict(spec), status=status)
        return name

    def add_group(self, name, min_member, namespace=NAMESPACE, annotations=(), **spec):
        metadata = {"annotations": dict(annotations)}
        self.put(POD_GROUP, name, namespace, metadata, spec={"minMember": min_member, **spec})

    def add_gang(self, name, size, *, minimum=None, queue="default", group=(), **each):
        """`group` holds further fields of the PodGroup's spec."""
        minimum = size if minimum is None else minimum
        self.add_group(name, minimum, each.get("namespace", NAMESPACE), queue=queue, **dict(group))
        return [self.add_pod(f"{name}-{index}", group=name, **each) for index in range(size)]

    def start_pod(self, name, node):
        status = {"phase": "Running", "startTime": rfc3339(self.now)}
        self.patch(POD, name, spec={"nodeName": node}, status=status)

    def finish(self, *names, phase="Succeeded"):
        for name in names:
            self.patch(POD, name, status={"phase": phase})

    def terminate(self, *names):
        for name in names:
            self.patch(POD, name, metadata={"deletionTimestamp": rfc3339(self.now + 30)})

    # Looking

    def pods(self):
        prefix = f"{NAMESPACE}/"
        return {k.removeprefix(prefix): v for (kind, k), v in self.objects.items() if kind is POD}

    def bound(self, prefix=""):
        nodes = {name: pod["spec"]["nodeName"] for name, pod in self.pods().items()}
        return {name: node for name, node in nodes.items() if node and name.startswith(prefix)}

    def gang(self, name):
        return self.cluster.gangs.by_key[self._key(POD_GROUP, name)]

    def refusal(self, pod):
        return self.cluster.pods[self._key(POD, pod)].refusal

    # The API server's part

    def _key(self, kind, name):
        return name if "/" in name or not kind.namespaced else f"{NAMESPACE}/{name}"

    def _store(self, kind, key, body):
        self.objects[kind, key] = copy.deepcopy(body)
        self.cluster.apply(Change(kind, key, kind.model.model_validate(body)))

    def _publish_status(self):
        gangs, self.cluster.gangs.unreported = self.cluster.gangs.unreported, {}
        for gang in gangs:
            if gang.group:
                hold = self.cluster.holds.by_gang.get(gang)
                status = group_status(gang, gang.refusal, gang.group.status, self.now, hold)
                if status != gang.group.status:
                    self.patch(POD_GROUP, gang.key, status=status.model_dump(by_alias=True))

    def _carry_out(self, plan):
        self._check_minimum(plan)
        for bind in plan.binds:
            if bind.pod.removeprefix(f"{NAMESPACE}/") in self.failing_binds:
                self.cluster.bind_failed(bind.pod, bind.uid, "denied", self.now)
                continue
            assert not self.get(POD, bind.pod)["spec"]["nodeName"], f"{bind.pod} is bound twice"
            self.start_pod(bind.pod, bind.node)
            self._check_room(bind)
        for seat in plan.nominations:
            self.patch(POD, seat.pod, status={"nominatedNodeName": seat.node})
        for eviction in plan.evictions:
            assert self.get(POD, eviction.pod)["spec"]["schedulerName"] == "volcano-py"
            self.evicted.append(eviction.pod.removeprefix(f"{NAMESPACE}/"))
            self.terminate(eviction.pod)

    # The invariants, from the objects and not from the cache

    def _check_faults(self):
        """The scheduler survives an error about one gang, but a test must not overlook it."""
        if self.cluster.faults.unreported and not self.expects_faults:
            raise self.cluster.faults.unreported[0].error

    def _check_room(self, bind):
        live = [p for p in self.pods().values() if p["spec"]["nodeName"] and not _ended(p)]
        asked = _usage([self.get(POD, bind.pod)])
        on_node = _usage(p for p in live if p["spec"]["nodeName"] == bind.node)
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
        self.placed_in = {
            _gang_key(pod): queue
            for pod in self.pods().values()
            if pod["spec"]["nodeName"] and not _ended(pod)
            if "deletionTimestamp" not in pod["metadata"] and (queue := self._queue_of(pod))
        }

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


def _usage(pods):
    total = Counter()
    for pod in map(PodObject.model_validate, pods):
        total.update(effective_requests(pod.spec, pod.status), pods=1)
    return total
