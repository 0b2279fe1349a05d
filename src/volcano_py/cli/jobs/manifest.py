"""The Volcano Job that `job submit` makes of its flags."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from volcano_py.api import keys
from volcano_py.api.base import Json
from volcano_py.api.job import JOB
from volcano_py.api.quantity import is_extended
from volcano_py.errors import UserError

_SSH_PORT, _RAY_DASHBOARD_PORT = 22, 8265
# Ranks cannot go on without each other, so they stop and start again together.
_RESTART_TOGETHER = {"events": ["PodFailed", "PodEvicted"], "action": "RestartJob"}


@dataclass(frozen=True)
class JobFlags:
    name: str
    image: str
    command: Sequence[str]
    replicas: int
    gpus: int
    gpu_resource: str
    gpu_models: Sequence[str]
    cpu: str | None
    memory: str | None
    env: Sequence[tuple[str, str]]
    volumes: Sequence[tuple[str, str]]
    """Each is a claim's name and the path to mount it at."""
    priority: str | None
    time: str | None
    estimate: str | None
    retries: int
    framework: str | None
    topology: str | None
    topology_mode: str | None
    partition_size: int | None


def build_job(flags: JobFlags, namespace: str | None, queue: str | None) -> Json:
    _check(flags)
    metadata = {
        "name": flags.name,
        "namespace": namespace,
        "annotations": flags.time and {keys.MAX_RUN_TIME: flags.time},
    }
    spec = {
        "queue": queue,
        "priorityClassName": flags.priority,
        "runningEstimate": flags.estimate,
        "networkTopology": None if flags.partition_size else _topology(flags),
        "maxRetry": flags.retries + 1,  # The Job fails at this restart.
        "policies": [_RESTART_TOGETHER],
        "volumes": [{"volumeClaimName": claim, "mountPath": at} for claim, at in flags.volumes],
        **(FRAMEWORKS[flags.framework] if flags.framework else _plain)(flags),
    }
    typed = {"apiVersion": JOB.api_version, "kind": JOB.name}
    return {**typed, "metadata": given(metadata), "spec": given(spec)}


def _check(flags: JobFlags) -> None:
    if flags.gpu_models and not flags.gpus:
        raise UserError("--gpu-model needs --gpus")
    if not is_extended(flags.gpu_resource):
        raise UserError("--gpu-resource needs a device plugin's resource, such as amd.com/gpu")
    if flags.topology_mode and not flags.topology:
        raise UserError("--topology-mode needs --topology")
    if flags.framework in ("mpi", "ray") and not flags.command:
        raise UserError(f"--framework {flags.framework} needs a COMMAND after --")
    if flags.partition_size and flags.framework == "ray":
        raise UserError("--partition-size does not go with ray, whose head stands apart")
    if (size := flags.partition_size) and flags.replicas % size:
        raise UserError(f"--replicas {flags.replicas} is no multiple of --partition-size {size}")


def _plain(flags: JobFlags) -> Json:
    return {"plugins": {"env": []}, "tasks": [_workers(flags, flags.replicas, flags.command)]}


def _pytorch(flags: JobFlags) -> Json:
    """Worker 0 is the master, so that all ranks are one task."""
    return _plain(flags) | {"plugins": {"env": [], "pytorch": ["--master=worker"]}}


def _tensorflow(flags: JobFlags) -> Json:
    return _plain(flags) | {"plugins": {"env": [], "tensorflow": []}}


def _mpi(flags: JobFlags) -> Json:
    sshd = ["sh", "-c", "mkdir -p /var/run/sshd && exec /usr/sbin/sshd -D"]
    workers = _workers(flags, flags.replicas, sshd, _SSH_PORT)
    return _launched(flags, "mpi", [workers], "master", flags.command)


def _ray(flags: JobFlags) -> Json:
    """The head is one of the replicas. The plugin writes its command and the workers'."""
    head = _task(flags, "head", 1, _demands(flags) | _ready_on(_RAY_DASHBOARD_PORT))
    address = f"--address=http://{flags.name}-head-svc:{_RAY_DASHBOARD_PORT}"
    submit = ["ray", "job", "submit", address, "--", *flags.command]
    return _launched(
        flags, "ray", [head, _workers(flags, flags.replicas - 1, ())], "driver", submit
    )


FRAMEWORKS: dict[str, Callable[[JobFlags], Json]] = {
    "pytorch": _pytorch,
    "tensorflow": _tensorflow,
    "mpi": _mpi,
    "ray": _ray,
}


def _launched(
    flags: JobFlags, plugin: str, servers: list[Json], name: str, command: Sequence[str]
) -> Json:
    """A launcher starts once the servers are ready, and its end is the Job's."""
    launcher = _task(flags, name, 1, {"command": list(command)}) | {
        "minAvailable": 0,
        "dependsOn": {"name": [task["name"] for task in servers]},
        "policies": [{"event": "TaskCompleted", "action": "CompleteJob"}],
    }
    return {"plugins": {"env": [], plugin: []}, "tasks": [*servers, launcher]}


def _workers(flags: JobFlags, replicas: int, command: Sequence[str], port: int = 0) -> Json:
    container = {"command": list(command)} | _demands(flags) | (_ready_on(port) if port else {})
    task = _task(flags, "worker", replicas, container)
    if size := flags.partition_size:
        partitions = {"totalPartitions": replicas // size, "partitionSize": size}
        task["partitionPolicy"] = given(partitions | {"networkTopology": _topology(flags)})
    return task


def _task(flags: JobFlags, name: str, replicas: int, fields: Json) -> Json:
    env = [{"name": variable, "value": value} for variable, value in flags.env]
    container = given({"name": name, "image": flags.image, "env": env, **fields})
    pod: Json = {"restartPolicy": "Never", "containers": [container]}
    if flags.gpu_models and "resources" in container:
        pod |= _on_models(flags.gpu_models)
    if flags.framework:  # Data loaders and NCCL need more than a container's 64 MiB of it.
        container["volumeMounts"] = [{"name": "shm", "mountPath": "/dev/shm"}]
        pod["volumes"] = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    return {"name": name, "replicas": replicas, "template": {"spec": pod}}


def _demands(flags: JobFlags) -> Json:
    """Kubernetes takes a limit as the request too. CPU has no limit, which would throttle it."""
    limits = given({flags.gpu_resource: flags.gpus, "memory": flags.memory})
    return {"resources": given({"requests": given({"cpu": flags.cpu}), "limits": limits})}


def _on_models(models: Sequence[str]) -> Json:
    if len(models) == 1:
        return {"nodeSelector": {keys.GPU_MODEL: models[0]}}
    any_of = {"key": keys.GPU_MODEL, "operator": "In", "values": list(models)}
    required = {"nodeSelectorTerms": [{"matchExpressions": [any_of]}]}
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    }


def _ready_on(port: int) -> Json:
    return {"readinessProbe": {"tcpSocket": {"port": port}}}


def _topology(flags: JobFlags) -> Json | None:
    if not (tier := flags.topology):
        return None
    limit = {"highestTierAllowed": int(tier)} if tier.isdecimal() else {"highestTierName": tier}
    return {"mode": flags.topology_mode or "hard", **limit}


def given(fields: Json) -> Json:
    """Without the fields that are empty."""
    return {name: value for name, value in fields.items() if value}
