"""The demo's cluster at one moment, and what can be concluded from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from volcano_py.api.keys import GROUP_NAME
from volcano_py.api.pod import PodObject

NODES = ("node-0", "node-1", "node-2", "node-3")
GPUS_PER_NODE = 8
JOBS = ("alpha", "beta")
WORKERS = 8
GPUS_PER_WORKER = 4


@dataclass(frozen=True)
class DemoJob:
    name: str
    nodes: tuple[str, ...]
    """The node of each worker that holds GPUs."""
    running: int
    refused: int
    succeeded: int

    @classmethod
    def of(cls, name: str, pods: Sequence[PodObject]) -> "DemoJob":
        workers = [pod for pod in pods if pod.metadata.annotations[GROUP_NAME] == name]
        phases = [pod.status.phase for pod in workers]
        active = [pod for pod in workers if pod.status.phase in ("Pending", "Running")]
        verdicts = [pod.status.condition("PodScheduled") for pod in workers]
        return cls(
            name,
            nodes=tuple(pod.spec.node_name for pod in active if pod.spec.node_name),
            running=phases.count("Running"),
            refused=sum(1 for verdict in verdicts if verdict and verdict.status == "False"),
            succeeded=phases.count("Succeeded"),
        )

    @property
    def stuck(self) -> bool:
        """Some workers run, and the scheduler has refused all the others."""
        return 0 < self.running < WORKERS and self.running + self.refused == WORKERS

    @property
    def summary(self) -> str:
        if self.succeeded == WORKERS:
            return "finished"
        if self.running == WORKERS or self.succeeded:
            return f"training on all {WORKERS} workers"
        if self.stuck:
            idle = self.running * GPUS_PER_WORKER
            return f"{self.running} of {WORKERS} workers started, idling on {idle} GPUs"
        return "starting" if self.nodes else "waiting, holding no GPUs"


@dataclass(frozen=True)
class Scene:
    jobs: tuple[DemoJob, ...]

    @classmethod
    def of(cls, pods: Sequence[PodObject]) -> "Scene":
        return cls(tuple(DemoJob.of(name, pods) for name in JOBS))

    @property
    def deadlocked(self) -> bool:
        return all(job.stuck for job in self.jobs)

    @property
    def shared(self) -> bool:
        """Both jobs hold GPUs, although each needs them all."""
        return all(job.nodes for job in self.jobs)

    @property
    def finished(self) -> bool:
        return all(job.succeeded == WORKERS for job in self.jobs)
