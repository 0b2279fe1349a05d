"""One view of a job, whatever its kind."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from volcano_py.api import keys
from volcano_py.api.base import Json, Metadata, Object
from volcano_py.api.foreign_jobs import BATCH_JOB, FOREIGN_JOBS, ForeignJobKind, result_of
from volcano_py.api.job import JOB, Job
from volcano_py.api.kinds import Kind
from volcano_py.api.namespace_queue import queue_identity
from volcano_py.api.pod import POD, PodObject
from volcano_py.api.podgroup import PodGroup
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.errors import UserError, first_problem
from volcano_py.kube.client import Client

POD_PHASES = ("Pending", "Running", "Succeeded", "Failed")
SUSPENDED = "Suspended"
_BY_COMMAND = {"Aborting": "Suspending", "Aborted": SUSPENDED}


@dataclass
class AnyJob:
    api_version: str
    kind: str
    metadata: Metadata
    raw: Json | None = None
    """Its own object. None if it is known only as the owner of a group or of pods."""
    gangs: list[Gang] = field(default_factory=list)
    """Most jobs have one. They are not looked up for a Volcano Job, whose status says enough."""
    pods: list[PodObject] = field(default_factory=list)
    """Those of its gangs."""

    @classmethod
    def of(cls, raw: Json) -> "AnyJob":
        return cls(raw["apiVersion"], raw["kind"], Metadata(**raw["metadata"]), raw)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def kind_name(self) -> str:
        """As kubectl takes it. Both kinds of Job need more than their name."""
        special = {(JOB.group, JOB.name): "vcjob", (BATCH_JOB.group, BATCH_JOB.name): "job.batch"}
        return special.get((self.group, self.kind), self.kind.lower())

    @property
    def title(self) -> str:
        return f"{'job' if self.kind == JOB.name else self.kind.lower()} {self.name}"

    @property
    def is_volcano_job(self) -> bool:
        return (self.api_version, self.kind) == (JOB.api_version, JOB.name)

    @cached_property
    def volcano_job(self) -> Job | None:
        try:
            return Job.model_validate(self.raw) if self.raw and self.is_volcano_job else None
        except ValidationError as error:
            raise UserError(f"job {self.name} is unreadable: {first_problem(error)}") from error

    @property
    def foreign_kind(self) -> ForeignJobKind | None:
        return FOREIGN_JOBS.get((self.group, self.kind))

    @property
    def pod_groups(self) -> list[PodGroup]:
        return [gang.group for gang in self.gangs if gang.group]

    @property
    def phase(self) -> str:
        """A Volcano Job's phase, or the nearest to it. Aborted means by one of its own policies."""
        if job := self.volcano_job:
            state = job.status.state
            return _BY_COMMAND[state.phase] if state.suspended else state.phase
        counts = self.counts
        if self.raw and (foreign := self.foreign_kind):
            # Its controller may replace failed pods, so only it can say that the job has ended.
            if result := result_of(self.raw):
                return result
            if foreign.is_suspended(self.raw):
                return SUSPENDED
        elif counts.total() and not (counts["Pending"] or counts["Running"]):
            return "Failed" if counts["Failed"] else "Completed"
        elif not counts.total() and {g.status.phase for g in self.pod_groups} == {"Completed"}:
            return "Completed"
        return "Running" if counts["Running"] else "Pending"

    @property
    def counts(self) -> Counter[str]:
        """Its pods by phase, from a status if the pods themselves have not been seen."""
        if self.pods:
            return Counter(pod.status.phase for pod in self.pods)
        counts = Counter[str]()
        for owner in [self.volcano_job] if self.volcano_job else self.pod_groups:
            counts.update({phase: getattr(owner.status, phase.lower(), 0) for phase in POD_PHASES})
        return counts

    @property
    def queue(self) -> str | None:
        if job := self.volcano_job:
            return queue_identity(self.metadata.namespace, job.spec.queue_name)
        return self.gangs[0].queue.name if self.gangs else None

    @property
    def minimum(self) -> int:
        if job := self.volcano_job:
            return job.spec.minimum
        return sum(gang.spec.min_member for gang in self.gangs)

    @property
    def replicas(self) -> int:
        job = self.volcano_job
        return job.spec.replicas if job else max(self.counts.total(), self.minimum)

    async def api_kind(self, client: Client) -> Kind[Any]:
        """An owner reference lacks the plural that a path needs, so the API server is asked."""
        if self.is_volcano_job:
            return JOB
        listing = await client.get(f"/{'apis' if self.group else 'api'}/{self.api_version}")
        for entry in listing["resources"]:
            if entry["kind"] == self.kind and "/" not in entry["name"]:
                return Kind(self.api_version, self.kind, entry["name"], Object, entry["namespaced"])
        raise UserError(f"the cluster no longer has the kind {self.kind} of {self.api_version}")

    async def fetch_pods(self, client: Client) -> list[PodObject]:
        if not self.is_volcano_job:
            return self.pods
        named = f"{keys.JOB_NAME}={self.name}"
        items = await client.items(POD, self.metadata.namespace, labelSelector=named)
        pods = map(PodObject.model_validate, items)
        return [p for p in pods if (by := p.metadata.controller) and by.uid == self.metadata.uid]
