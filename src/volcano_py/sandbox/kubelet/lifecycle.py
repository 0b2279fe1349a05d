"""The life of one admitted pod, as a function of its manifest and the time."""

import math
from dataclasses import dataclass

from volcano_py.api.base import Json, Metadata, rfc3339
from volcano_py.api.kinds import Kind
from volcano_py.api.pod import POD, Container, PodObject, PodSpec
from volcano_py.sandbox.kubelet.script import (
    START_SECONDS,
    STOP_SECONDS,
    Pace,
    Script,
    annotated_seconds,
    script_of,
)

_SIGTERM_EXIT_CODE = 143
_MAX_BACKOFF_SECONDS = 300


class _Container(Container):
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()


class _Spec(PodSpec):
    containers: tuple[_Container, ...] = ()
    restart_policy: str = "Always"


class _Metadata(Metadata):
    deletion_grace_period_seconds: int = 0


class KubeletPod(PodObject):
    metadata: _Metadata
    spec: _Spec


KUBELET_POD = Kind(POD.api_version, POD.name, POD.plural, KubeletPod)


@dataclass
class _Run:
    """One container, since its latest start."""

    started: float
    restarts: int = 0
    ended: float | None = None
    exit_code: int = 0
    restart_at: float = math.inf
    previous: Json | None = None

    def advance(self, script: Script, restart_policy: str, now: float) -> float:
        """Give the time of its next change."""
        if now >= self.restart_at:
            self.previous = self._termination()
            self.started, self.ended, self.restart_at = now, None, math.inf
            self.restarts += 1
            return now + script.seconds
        if self.ended is None:
            if now < self.started + script.seconds:
                return self.started + script.seconds
            self.ended, self.exit_code = now, script.exit_code
            if restart_policy == "Always" or (restart_policy == "OnFailure" and self.exit_code):
                self.restart_at = now + min(2**self.restarts, _MAX_BACKOFF_SECONDS)
        return self.restart_at

    def kill(self, now: float) -> None:
        self.restart_at = math.inf
        if self.ended is None:
            self.ended, self.exit_code = now, _SIGTERM_EXIT_CODE

    @property
    def over(self) -> bool:
        return self.ended is not None and self.restart_at == math.inf

    def status(self, container: Container) -> Json:
        state, last = self._termination(), self.previous
        if self.ended is None:
            state = {"running": {"startedAt": rfc3339(self.started)}}
        elif not self.over:
            state, last = {"waiting": {"reason": "CrashLoopBackOff"}}, state
        return _container_status(container, state, self.restarts) | {"lastState": last or {}}

    def _termination(self) -> Json:
        return {
            "terminated": {
                "exitCode": self.exit_code,
                "reason": "Error" if self.exit_code else "Completed",
                "startedAt": rfc3339(self.started),
                "finishedAt": rfc3339(self.ended or self.started),
            }
        }


class Lifecycle:
    """Reads the annotations anew at each step, so changing one can end a running pod."""

    def __init__(self, pod: KubeletPod, now: float, pace: Pace) -> None:
        self._pace = pace
        self._admitted = pod.status.start_time.timestamp() if pod.status.start_time else now
        self._runs: list[_Run] = []
        if pod.status.phase == "Running":  # The kubelets were restarted.
            restarts = {s.name: s.restart_count for s in pod.status.container_statuses}
            self._runs = [
                _Run(self._admitted, restarts.get(c.name, 0)) for c in pod.spec.containers
            ]
        self._skipped_scheduler = not pod.status.condition("PodScheduled")
        self._deleted: float | None = None
        self._killed = False
        self._reason: Json = {}
        self._transitions: dict[str, tuple[bool, float]] = {}

    def advance(self, pod: KubeletPod, now: float) -> tuple[Json, float]:
        """Give the pod's status, and the time at which it next changes by itself."""
        waiting = {"reason": "ContainerCreating"}
        changes = [self._enforce_limits(pod, now)]
        try:
            changes.append(self._run_containers(pod, now))
        except ValueError as error:
            waiting = {"reason": "CreateContainerConfigError", "message": str(error)}
        return self._status(pod, waiting, now), min(changes)

    def _enforce_limits(self, pod: KubeletPod, now: float) -> float:
        deadline = self._admitted + (pod.spec.active_deadline_seconds or math.inf)
        if now >= deadline:
            self._reason = {
                "reason": "DeadlineExceeded",
                "message": "The pod ran for longer than its activeDeadlineSeconds",
            }
        if pod.metadata.deletion_timestamp:
            self._deleted = self._deleted or now
            usual = min(self._pace.stop_seconds, pod.metadata.deletion_grace_period_seconds)
            try:
                stopping = annotated_seconds(pod.metadata.annotations, STOP_SECONDS, usual)
            except ValueError:
                stopping = 0  # Already reported, and no reason to keep the pod.
            deadline = min(deadline, self._deleted + stopping)
        if now < deadline:
            return deadline
        self._killed = True
        for run in self._runs:
            run.kill(now)
        return math.inf

    def _run_containers(self, pod: KubeletPod, now: float) -> float:
        if self._killed:
            return math.inf
        annotations = pod.metadata.annotations
        annotated_seconds(annotations, STOP_SECONDS)  # To report a mistake before it matters.
        scripts = [script_of(c.command + c.args, annotations) for c in pod.spec.containers]
        if not self._runs:
            starting = annotated_seconds(annotations, START_SECONDS, self._pace.start_seconds)
            start = self._admitted + starting
            if now < start:
                return start
            self._runs = [_Run(now) for _ in scripts]
            # Even the shortest container is seen to run.
            return now + min(script.seconds for script in scripts)
        policy = "Never" if self._deleted else pod.spec.restart_policy
        return min(
            run.advance(script, policy, now)
            for run, script in zip(self._runs, scripts, strict=True)
        )

    def _phase(self) -> str:
        if not self._runs:
            return "Failed" if self._killed else "Pending"
        if not all(run.over for run in self._runs):
            return "Running"
        return "Failed" if self._reason or any(r.exit_code for r in self._runs) else "Succeeded"

    def _status(self, pod: KubeletPod, waiting: Json, now: float) -> Json:
        phase = self._phase()
        status: Json = {"phase": phase, "startTime": rfc3339(self._admitted), **self._reason}
        containers = pod.spec.containers
        if self._runs:
            main = [run.status(c) for run, c in zip(self._runs, containers, strict=True)]
            status["initContainerStatuses"] = [
                self._init_status(container, phase) for container in pod.spec.init_containers
            ]
        else:
            main = [_container_status(c, {"waiting": waiting}, 0) for c in containers]
        ready = all(container["ready"] for container in main)
        status["containerStatuses"] = main
        status["conditions"] = [
            self._condition("PodReadyToStartContainers", phase == "Running", now),
            self._condition("Initialized", bool(self._runs or not pod.spec.init_containers), now),
            self._condition("ContainersReady", ready, now),
            self._condition("Ready", ready, now),
        ]
        if self._skipped_scheduler:
            status["conditions"].append(self._condition("PodScheduled", True, now))
        return status

    def _init_status(self, container: Container, phase: str) -> Json:
        """Init containers succeed at once, and sidecars last as long as the pod."""
        if container.is_sidecar and phase == "Running":
            return _Run(self._admitted).status(container)
        return _Run(self._admitted, ended=self._admitted).status(container) | {"ready": True}

    def _condition(self, type_: str, holds: bool, now: float) -> Json:
        held, since = self._transitions.get(type_, (holds, now))
        since = since if held == holds else now
        self._transitions[type_] = holds, since
        return {"type": type_, "status": str(holds), "lastTransitionTime": rfc3339(since)}


def _container_status(container: Container, state: Json, restarts: int) -> Json:
    return {
        "name": container.name,
        "image": container.image,
        "imageID": "",
        "state": state,
        "ready": "running" in state,
        "started": "running" in state,
        "restartCount": restarts,
    }
