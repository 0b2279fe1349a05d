"""The API objects that stand for a trace's jobs: a PodGroup and its pods, in a tenant's queue."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from volcano_py.api import keys
from volcano_py.api.base import Metadata, OwnerReference
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.pod import Container, PodObject, PodSpec, PodStatus, PodToleration, Requirements
from volcano_py.api.podgroup import PodGroup, PodGroupSpec, PodGroupStatus
from volcano_py.api.quantity import CPU, MEMORY, format_resources
from volcano_py.api.queue import DEFAULT_QUEUE, QUEUE, ROOT_QUEUE
from volcano_py.simulation.gpu_models import affinity_for, models_of
from volcano_py.simulation.simulated_cluster import SimulatedCluster
from volcano_py.simulation.trace import TraceJob

_OWNERS = (
    OwnerReference(api_version="simulation/v1", kind="Job", name="job", uid="job", controller=True),
)
_MAX_NAME_LENGTH = 100
_PENDING, _NEW = PodStatus(), PodGroupStatus()


class Submissions:
    """A tenant uses the site's Queue of its name, or else gets one. It also has a namespace."""

    def __init__(self, site: SimulatedCluster, jobs: Sequence[TraceJob], accelerator: str) -> None:
        self._site = site
        self._accelerator = accelerator
        self._priorities = sorted({job.priority for job in jobs})
        self._present = {change.key for change in site.state.objects if change.kind is QUEUE}
        known = self._present | {DEFAULT_QUEUE}
        # A tenant's name may be any text, which a Queue's may not.
        self._queues = {
            tenant: tenant if tenant in known and tenant != ROOT_QUEUE else f"trace-{number:04}"
            for number, tenant in enumerate(sorted({job.tenant for job in jobs}))
        }
        self._models = models_of(site.state.objects)
        self._pod_spec = lru_cache(maxsize=4096)(self._new_pod_spec)
        self._group_spec = lru_cache(maxsize=4096)(self._new_group_spec)

    def prerequisites(self) -> Iterator[Change[Any]]:
        if ROOT_QUEUE not in self._present:
            yield _named(QUEUE, ROOT_QUEUE, spec={})
        for tenant, queue in self._queues.items():
            if queue not in self._present:
                yield _named(QUEUE, queue, spec={"weight": self._site.weights.get(tenant, 1)})
        for priority in self._priorities:
            yield _named(PRIORITY_CLASS, _class_name(priority), value=priority)

    def group(self, number: int, job: TraceJob) -> PodGroup:
        own_name = "-".join(re.findall("[a-z0-9]+", job.name.lower()[:_MAX_NAME_LENGTH]))
        name = f"trace-job-{number:07}-{own_name}".rstrip("-")
        annotations = {keys.RUNNING_ESTIMATE: f"{job.estimate}s"} if job.estimate else {}
        if self._site.checkpoints.on_termination:
            annotations[keys.CHECKPOINTS_ON_TERMINATION] = "true"
        if job.user:
            annotations[keys.USER] = job.user
        metadata = Metadata(
            name=name,
            namespace=self._queues[job.tenant],
            uid=name,
            creation_timestamp=datetime.fromtimestamp(self._site.state.taken + job.submit, UTC),
            annotations=annotations,
        )
        return PodGroup(metadata=metadata, spec=self._group_spec(_timeless(job)), status=_NEW)

    def pods(self, group: PodGroup, job: TraceJob, now: float) -> list[PodObject]:
        spec, created = self._pod_spec(_timeless(job), ""), datetime.fromtimestamp(now, UTC)
        name, namespace = group.metadata.name, group.metadata.namespace
        return [
            PodObject(
                metadata=Metadata(
                    name=f"{name}-{index}",
                    namespace=namespace,
                    uid=f"{name}-{index}-{now}",
                    creation_timestamp=created,
                    annotations={keys.GROUP_NAME: name},
                    owner_references=_OWNERS,
                ),
                spec=spec,
                status=_PENDING,
            )
            for index in range(job.pods)
        ]

    def started(self, pod: PodObject, job: TraceJob, node: str, now: float) -> PodObject:
        spec = self._pod_spec(_timeless(job), node)
        return PodObject(metadata=pod.metadata, spec=spec, status=running_since(now))

    def _request(self, job: TraceJob) -> dict[str, int]:
        """Each pod's."""
        # So little that on any real node only the GPUs run short.
        millicores, mebibytes = max(job.gpus, 1) * 1000, max(job.gpus, 1) * 4096
        amounts = {
            CPU: millicores if job.millicores is None else job.millicores,
            MEMORY: (mebibytes if job.mebibytes is None else job.mebibytes) << 20,
            self._accelerator: job.gpus,
        }
        return {name: amount for name, amount in amounts.items() if amount}

    def _new_pod_spec(self, job: TraceJob, node: str) -> PodSpec:
        resources = Requirements(requests=dict(format_resources(self._request(job))))
        return PodSpec(
            scheduler_name=self._site.state.scheduler_names[0],
            tolerations=(PodToleration(key=self._accelerator, operator="Exists"),),
            node_name=node,
            affinity=affinity_for(job.models, self._models),
            priority=job.priority,
            containers=(Container(resources=resources),),
        )

    def _new_group_spec(self, job: TraceJob) -> PodGroupSpec:
        total = {name: amount * job.pods for name, amount in self._request(job).items()}
        return PodGroupSpec(
            min_member=job.pods,
            min_resources=dict(format_resources(total)),
            queue=self._queues[job.tenant],
            priority_class_name=_class_name(job.priority),
        )


@lru_cache(maxsize=1)
def running_since(now: float) -> PodStatus:
    return PodStatus(phase="Running", start_time=datetime.fromtimestamp(now, UTC))


def _timeless(job: TraceJob) -> TraceJob:
    return job._replace(submit=0, duration=0, estimate=0, user="", name="")


def _class_name(priority: int) -> str:
    return f"trace-priority-{priority}"


def _named(kind: Kind[Any], name: str, **fields: object) -> Change[Any]:
    return Change(kind, name, kind.model.model_validate({"metadata": {"name": name}, **fields}))
