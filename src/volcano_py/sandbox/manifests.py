"""Builders of nodes, pods and gangs."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from volcano_py.api.base import Json
from volcano_py.api.keys import BATCH_SCHEDULER_NAMES, GROUP_NAME
from volcano_py.api.podgroup import POD_GROUP

GPU = "nvidia.com/gpu"
KUBE_SCHEDULER = "default-scheduler"
VOLCANO_PY = BATCH_SCHEDULER_NAMES[0]

Amount: TypeAlias = str | int


def node(
    name: str,
    *,
    cpu: Amount = 64,
    memory: Amount = "512Gi",
    gpus: int = 0,
    pods: int = 110,
    resources: Mapping[str, Amount] | None = None,
    labels: Mapping[str, str] | None = None,
    **spec: Any,
) -> Json:
    """A ready node. Further arguments, such as `taints`, are fields of its spec."""
    capacity = _quantities(
        {"cpu": cpu, "memory": memory, "pods": pods, "ephemeral-storage": "1Ti", GPU: gpus},
        resources,
    )
    standard = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": standard | dict(labels or {})},
        "spec": spec,
        "status": {
            "capacity": capacity,
            "allocatable": dict(capacity),
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
            "nodeInfo": {"kubeletVersion": "simulated"},
        },
    }


def pod(
    name: str,
    *,
    namespace: str = "",
    cpu: Amount = 0,
    memory: Amount = 0,
    gpus: int = 0,
    resources: Mapping[str, Amount] | None = None,
    command: str = "",
    group: str = "",
    scheduler: str = VOLCANO_PY,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **spec: Any,
) -> Json:
    """A pod that runs the shell line `command`, or else for ever.

    Further arguments, such as `nodeName` or `tolerations`, are fields of its spec.
    """
    requests = _quantities({"cpu": cpu, "memory": memory, GPU: gpus}, resources)
    # The API server refuses an extended resource or huge pages without an equal limit.
    limits = {key: amount for key, amount in requests.items() if key not in ("cpu", "memory")}
    container: Json = {
        "name": "main",
        "image": "busybox:1.36.1",
        "resources": {"requests": requests, "limits": limits},
    }
    if command:
        container["command"] = ["sh", "-c", command]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            **_identity(name, namespace),
            "labels": dict(labels or {}),
            "annotations": ({GROUP_NAME: group} if group else {}) | dict(annotations or {}),
        },
        "spec": {
            "schedulerName": scheduler,
            "restartPolicy": "Never",
            "containers": [container],
            **spec,
        },
    }


def pod_group(name: str, min_member: int, *, namespace: str = "", **spec: Any) -> Json:
    """Further arguments, such as `queue`, are fields of its spec."""
    return {
        "apiVersion": POD_GROUP.api_version,
        "kind": POD_GROUP.name,
        "metadata": _identity(name, namespace),
        "spec": {"minMember": min_member, **spec},
    }


def gang(
    name: str,
    size: int,
    *,
    namespace: str = "",
    min_member: int | None = None,
    queue: str = "default",
    group_spec: Json | None = None,
    **each_pod: Any,
) -> list[Json]:
    """A PodGroup, then its pods NAME-0, NAME-1 and so on. Further arguments are those of `pod`."""
    spec = {"queue": queue, **(group_spec or {})}
    return [
        pod_group(name, size if min_member is None else min_member, namespace=namespace, **spec),
        *(pod(f"{name}-{n}", namespace=namespace, group=name, **each_pod) for n in range(size)),
    ]


def _identity(name: str, namespace: str) -> Json:
    return {"name": name, "namespace": namespace} if namespace else {"name": name}


def _quantities(common: Mapping[str, Amount], others: Mapping[str, Amount] | None) -> Json:
    given = {name: amount for name, amount in common.items() if amount} | dict(others or {})
    return {name: str(amount) for name, amount in given.items()}
