"""Public: runs the real scheduler on objects in memory, for the tests of a plugin.

cluster = Harness("actions: allocate\\ntiers: [plugins: [name: mine]]", plugins=[Mine])
cluster.add_node("a", gpus=8)
cluster.add_gang("job", 2, gpus=4)
assert cluster.run() == {"job-0": "a", "job-1": "a"}
"""

import copy
import itertools
import textwrap
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from volcano_py.api import keys
from volcano_py.api.base import Json, object_key, rfc3339
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.refusal import Refusal
from volcano_py.scheduling.config import DEFAULT_CONFIG, Config, parse_config
from volcano_py.scheduling.framework.base import Plugin
from volcano_py.scheduling.plan import Plan
from volcano_py.scheduling.scheduler import Scheduler

GPU = "nvidia.com/gpu"
NAMESPACE = "team"
OWNER = {"apiVersion": "example.com/v1", "kind": "Trainer", "name": "o", "controller": True}
_GRACE_SECONDS = 30


def resources(gpus: object = None, **others: object) -> dict[str, str]:
    named = {GPU: gpus, **others}
    return {name: str(amount) for name, amount in named.items() if amount is not None}


def merged(old: Any, patch: Any) -> Any:
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    old = old or {}
    new = old | {key: merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in new.items() if value is not None}


class Harness:
    """Stands in for the API server and the kubelets, on a clock that only `run` moves.

    Pods and gangs are named without their namespace if it is `team`. An error in a plugin is
    raised, where the real scheduler would set the gang aside.
    """

    expects_faults = False

    def __init__(
        self,
        config: str = DEFAULT_CONFIG,
        feature_gates: Collection[str] = (),
        *,
        plugins: Iterable[type[Plugin[Any]]] = (),
    ) -> None:
        self.now = 1_000_000.0
        self.evicted: list[str] = []
        """The pods that were evicted, in order."""
        self.objects: dict[tuple[Kind[Any], str], Json] = {}
        self._feature_gates = feature_gates
        self._plugins = tuple(plugins)
        self._uids = itertools.count()
        self._node_numbers = itertools.count()
        self._config = self._parse(config)
        self.restart()
        self.add_queue("root")
        self.add_queue("default")

    # The scheduler

    def run(self, seconds: float = 0) -> dict[str, str]:
        """Let time pass, schedule until nothing is left to do, and give `bound()`."""
        self.now += seconds
        self.scheduler.run_until_idle(self.now, self._after_session)
        return self.bound()

    def configure(self, config: str) -> None:
        """Reload the config."""
        self._config = self._parse(config)
        self.scheduler.configure(self._config)

    def restart(self) -> None:
        """Start a new scheduler, which knows only what the objects say."""
        self.scheduler = self.rebuilt()
        self.cluster = self.scheduler.cluster

    def rebuilt(self) -> Scheduler:
        cluster = Cluster(feature_gates=self._feature_gates)
        for (kind, key), body in self.objects.items():
            cluster.apply(Change(kind, key, kind.model.model_validate(body)))
        return Scheduler(cluster, self._config)

    def plugin(self, name: str) -> Any:
        """The running instance of a plugin."""
        return self.scheduler.policy.plugins[name]

    # Adding objects. Each replaces an earlier one of the same name.

    def add_node(
        self,
        name: str,
        labels: Mapping[str, str] = {},
        spec: Mapping[str, Any] = {},
        annotations: Mapping[str, str] = {},
        **amounts: Any,
    ) -> str:
        """It has 64 CPUs and 256Gi unless told, as by `gpus=8` or `cpu=4`."""
        allocatable = resources(**{"cpu": 64, "memory": "256Gi", "pods": 110} | amounts)
        labels = {"kubernetes.io/hostname": name, **dict(labels)}
        metadata = {"labels": labels, "annotations": dict(annotations)}
        self.put(
            NODE, name, metadata=metadata, spec=dict(spec), status={"allocatable": allocatable}
        )
        return name

    def add_nodes(self, count: int, **each: Any) -> list[str]:
        return [self.add_node(f"n{next(self._node_numbers)}", **each) for _ in range(count)]

    def add_queue(self, name: str, annotations: Mapping[str, str] = {}, **spec: Any) -> None:
        self.put(QUEUE, name, metadata={"annotations": dict(annotations)}, spec=spec)

    def add_pod(
        self, name: str, *, namespace: str = NAMESPACE, group: str | None = None,
        queue: str | None = None, role: str | None = None, node: str | None = None,
        foreign: bool = False, owner: Json | bool | None = None, labels: Mapping[str, str] = {},
        annotations: Mapping[str, str] = {}, spec: Mapping[str, Any] = {}, **amounts: Any,
    ) -> str:  # fmt: skip
        """With `node`, it runs there already. `owner=True` gives it a controller."""
        named = {keys.GROUP_NAME: group, keys.QUEUE_NAME: queue, keys.TASK_SPEC: role}
        notes = {key: value for key, value in named.items() if value} | dict(annotations)
        metadata: Json = {"labels": dict(labels), "annotations": notes}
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

    def add_group(
        self,
        name: str,
        min_member: int,
        namespace: str = NAMESPACE,
        annotations: Mapping[str, str] = {},
        **spec: Any,
    ) -> None:
        metadata = {"annotations": dict(annotations)}
        self.put(POD_GROUP, name, namespace, metadata, spec={"minMember": min_member, **spec})

    def add_gang(
        self, name: str, size: int, *, minimum: int | None = None, queue: str = "default",
        priority: int | None = None, group: Mapping[str, Any] = {}, **each: Any,
    ) -> list[str]:  # fmt: skip
        """A PodGroup, with further fields of its spec in `group`, and pods NAME-0 and so on."""
        if priority is not None:
            if (PRIORITY_CLASS, f"p{priority}") not in self.objects:
                self.put(PRIORITY_CLASS, f"p{priority}", value=priority)
            group = {"priorityClassName": f"p{priority}", **dict(group)}
        minimum = size if minimum is None else minimum
        self.add_group(name, minimum, each.get("namespace", NAMESPACE), queue=queue, **dict(group))
        return [self.add_pod(f"{name}-{index}", group=name, **each) for index in range(size)]

    # What becomes of pods

    def start_pod(self, name: str, node: str, annotations: Mapping[str, str] = {}) -> None:
        status = {"phase": "Running", "startTime": rfc3339(self.now)}
        metadata = {"annotations": dict(annotations)}
        self.patch(POD, name, metadata=metadata, spec={"nodeName": node}, status=status)

    def finish(self, *names: str, phase: str = "Succeeded") -> None:
        for name in names:
            self.patch(POD, name, status={"phase": phase})

    def terminate(self, *names: str) -> None:
        """Begin their deletion, as an eviction does. They keep their room until `remove_pod`."""
        for name in names:
            deadline = rfc3339(self.now + _GRACE_SECONDS)
            self.patch(POD, name, metadata={"deletionTimestamp": deadline})

    def remove_pod(self, *names: str) -> None:
        for name in names:
            self.delete(POD, name)

    # Looking

    def bound(self, prefix: str = "") -> dict[str, str]:
        """The node of each pod that has one."""
        nodes = {name: pod["spec"]["nodeName"] for name, pod in self.pods().items()}
        return {name: node for name, node in nodes.items() if node and name.startswith(prefix)}

    def refusal(self, pod: str) -> Refusal | None:
        """Why the pod waits, if it does. `str()` of it is the message that its user would see."""
        record = self.cluster.pods[self._key(POD, pod)]
        return None if record.node else record.refusal

    def pods(self) -> dict[str, Json]:
        prefix = f"{NAMESPACE}/"
        return {k.removeprefix(prefix): v for (kind, k), v in self.objects.items() if kind is POD}

    # The API server's part. These take internal kinds, and so are not stable.

    def put(
        self,
        kind: Kind[Any],
        name: str,
        namespace: str = NAMESPACE,
        metadata: Mapping[str, Any] = {},
        **fields: Any,
    ) -> Json:
        identity = {"name": name, "namespace": namespace if kind.namespaced else ""}
        identity |= {"uid": f"uid-{next(self._uids)}", "creationTimestamp": rfc3339(self.now)}
        body = {"metadata": identity | dict(metadata), **fields}
        self._store(kind, object_key(identity["namespace"], name), body)
        return body

    def get(self, kind: Kind[Any], name: str) -> Json:
        return self.objects[kind, self._key(kind, name)]

    def patch(self, kind: Kind[Any], name: str, **patch: Any) -> None:
        self._store(kind, self._key(kind, name), merged(self.get(kind, name), patch))

    def delete(self, kind: Kind[Any], name: str) -> None:
        key = self._key(kind, name)
        del self.objects[kind, key]
        self.cluster.apply(Change(kind, key, None))

    def _parse(self, config: str) -> Config:
        return parse_config(textwrap.dedent(config), plugins=self._plugins)

    def _key(self, kind: Kind[Any], name: str) -> str:
        return name if "/" in name or not kind.namespaced else f"{NAMESPACE}/{name}"

    def _store(self, kind: Kind[Any], key: str, body: Json) -> None:
        self.objects[kind, key] = copy.deepcopy(body)
        self.cluster.apply(Change(kind, key, kind.model.model_validate(body)))

    def _after_session(self, plans: list[Plan]) -> None:
        for plan in plans:
            self._carry_out(plan)
        if self.cluster.faults.unreported and not self.expects_faults:
            raise self.cluster.faults.unreported[0].error

    def _carry_out(self, plan: Plan) -> None:
        for bind in plan.annotated_binds():
            self.start_pod(bind.pod, bind.node, dict(bind.annotations))
        for seat in plan.nominations:
            self.patch(POD, seat.pod, status={"nominatedNodeName": seat.node})
        for eviction in plan.evictions:
            self.evicted.append(eviction.pod.removeprefix(f"{NAMESPACE}/"))
            self.terminate(eviction.pod)
