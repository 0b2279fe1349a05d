"""The controllers' part in a dry run: they turn manifests into PodGroups and pods."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from volcano_py.api.base import Json, Model, Object, object_key
from volcano_py.api.builtin import WORKLOADS
from volcano_py.api.job import JOB, Job
from volcano_py.api.job_template import pod_spec
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.storage import VOLUME_CLAIM
from volcano_py.controllers.job.admission import own_problems
from volcano_py.controllers.job.group import build_group, group_name
from volcano_py.controllers.job.plugins import load_plugins
from volcano_py.controllers.job.pods import build_pod, claim_name
from volcano_py.document import Document
from volcano_py.errors import UserError
from volcano_py.explanation.admission import DryRunAdmission, taken
from volcano_py.explanation.answer import Answer
from volcano_py.explanation.manifests import Manifest
from volcano_py.explanation.rehearsal import Rehearsal
from volcano_py.explanation.subject import Neighbourhood, Subject
from volcano_py.simulation.snapshot import kinds

MAX_PODS = 10_000
_MAX_POD_TEXT = 64 << 20
_KINDS = {(kind.api_version, kind.name): kind for kind in (*kinds().values(), JOB)}
_KINDS["apps/v1", "Deployment"] = _KINDS["apps/v1", "ReplicaSet"]
del _KINDS["apps/v1", "DaemonSet"]  # Its pods choose no nodes.
_WORK = (JOB, POD_GROUP, POD, *WORKLOADS)


class _WorkloadSpec(Model):
    replicas: int | None = None
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    template: Json


class _Workload(Model):
    spec: _WorkloadSpec


class _Asked(NamedTuple):
    shown_kind: str
    kind: Kind[Any]
    namespace: str
    name: str


class Submission:
    def __init__(self, rehearsal: Rehearsal, namespace: str) -> None:
        self.notes: dict[str, None] = {}
        """What the answers leave out."""
        self._rehearsal = rehearsal
        self._admission = DryRunAdmission(rehearsal, namespace)
        self._pods = self._pod_text = 0
        self._held_back: dict[str, list[Change[Any]]] = {}
        """A Job's pods, by the key of the PodGroup that must be admitted first."""
        self._asked: list[_Asked] = []
        self._expected: dict[str, Job] = {}
        """The Jobs that exist already and await admission, by the keys of their PodGroups."""
        self._pods_made_for: dict[str, list[Object]] = {}
        self._owners = {
            (owner.api_version, owner.kind, object_key(seen.metadata.namespace, owner.name))
            for seen in rehearsal.objects.values()
            if seen and (owner := seen.metadata.controller)
        }

    def expect_pods(self, job: Job, group_key: str) -> None:
        """Make the pods of a Job that exists already, should this dry run get it admitted."""
        self._expected[group_key] = job

    def answer(self, subject: Subject) -> Answer:
        """After `answers`, for a gang that exists already."""
        if pods := self._pods_made_for.get(subject.gang_key):
            near = Neighbourhood(subject.namespace, pods, self._rehearsal.cluster.scheduler_names)
            subject = near.find(subject.kind, subject.name) or subject
        return self._rehearsal.answer(subject)

    def answers(self, manifests: Sequence[Manifest], *, needs_work: bool = True) -> list[Answer]:
        rehearsal = self._rehearsal
        # Classes, queues and claims come first, wherever they stand in the file.
        for manifest in sorted(manifests, key=lambda each: _KINDS.get(each.typed) in _WORK):
            try:
                self._take(manifest)
            except ValueError as error:  # Such as an amount that is no quantity.
                raise manifest.error(str(error), "spec") from error
        if needs_work and not self._asked:
            raise UserError("the manifests hold no Job, PodGroup, pod or workload to schedule")
        if self._admission.volumes_left_out:
            self.notes["Volumes whose claims are yet to be created were left out."] = None
        rehearsal.run()
        while admitted := self._newly_admitted():
            rehearsal.put(change for key in admitted for change in self._held_back.pop(key))
            rehearsal.run()
        return list(self._one_per_gang())

    def _newly_admitted(self) -> list[str]:
        gangs = self._rehearsal.cluster.gangs.by_key
        for key in [key for key in self._expected if gangs[key].admitted]:
            job = self._expected.pop(key)
            try:
                pods = self._pods_of_job(Manifest({}, Document("", JOB.name), ()), job)
            except (UserError, ValueError):
                self.notes["An admitted Job's pods could not be made, and were left out."] = None
                continue
            self._held_back[key] = pods
            self._pods_made_for[key] = [change.object for change in pods if change.object]
        return [key for key in self._held_back if gangs[key].admitted]

    def _one_per_gang(self) -> Iterator[Answer]:
        rehearsal, answered = self._rehearsal, set()
        made = [seen for key, seen in self._admission.made.items() if key in rehearsal.objects]
        places = {
            namespace: Neighbourhood(namespace, made, rehearsal.cluster.scheduler_names)
            for namespace in {asked.namespace for asked in self._asked}
        }
        for shown, kind, namespace, name in sorted(self._asked, key=lambda one: one.kind is POD):
            subject = places[namespace].find(kind.name, name)
            if subject is None:
                raise UserError(f"{shown} {name} would have no pods")
            if subject.gang_key not in answered:
                yield rehearsal.answer(subject).model_copy(update={"kind": shown})
            if kind is not POD:
                answered.add(subject.gang_key)

    def _take(self, manifest: Manifest) -> None:
        rehearsal, admission = self._rehearsal, self._admission
        version, shown = manifest.typed
        if (kind := _KINDS.get(manifest.typed)) is None:
            self.notes[f"The kind {shown} of {version} was passed over."] = None
            return
        body = admission.named(manifest, namespaced=kind.namespaced)
        namespace, name = body["metadata"]["namespace"], body["metadata"]["name"]
        key = object_key(namespace, name)
        old = rehearsal.objects.get((kind, key))
        if kind in _WORK:
            body.pop("status", None)
            self._asked.append(_Asked(shown, kind, namespace, name))
        if kind is JOB:
            self._take_job(manifest, manifest.read(Job, body))
        elif kind is POD:
            rehearsal.put(admission.create_pod(manifest, body))
        elif kind is POD_GROUP:
            rehearsal.put([admission.create(manifest, kind, body)])
        elif kind in WORKLOADS:
            self._check_owns_nothing(manifest, key)
            rehearsal.put([admission.create(manifest, kind, body)])
            rehearsal.put(self._pods_of(manifest, kind, body))
        elif kind is not VOLUME_CLAIM:
            rehearsal.put([Change(kind, key, manifest.read(kind.model, _applied(old, body)))])
        elif old is None:
            admission.new_volume_claims.add(key)

    def _check_owns_nothing(self, manifest: Manifest, key: str) -> None:
        """A snapshot holds no Volcano Jobs or Deployments, but it holds what they own."""
        if (*manifest.typed, key) in self._owners:
            raise taken(manifest, manifest.body["kind"], key)
        self._owners.add((*manifest.typed, key))

    def _take_job(self, manifest: Manifest, job: Job) -> None:
        admission, metadata = self._admission, job.metadata
        if problems := own_problems(job):
            raise manifest.error("; ".join(problems), "spec")
        if job.spec.minimum > job.spec.replicas:
            raise manifest.error("must not exceed the total of replicas", "spec", "minAvailable")
        if not job.spec.replicas:
            raise UserError(f"Job {metadata.name} would have no pods")
        self._check_owns_nothing(manifest, metadata.key)
        admission.new_volume_claims |= {
            object_key(metadata.namespace, claim_name(job, volume))
            for volume in job.spec.volumes
            if volume.volume_claim is not None
        }
        classes = self._rehearsal.cluster.gangs.priorities.classes
        body = build_group(job, lambda name: classes[name].value if name in classes else 0)
        group = admission.create(manifest, POD_GROUP, admission.stamped(body))
        self._rehearsal.put([group])
        self._held_back[group.key] = self._pods_of_job(manifest, job)

    def _pods_of_job(self, manifest: Manifest, job: Job) -> list[Change[Any]]:
        admission, plugins = self._admission, load_plugins(job)
        pods: list[Change[Any]] = []
        for task in job.spec.tasks:
            if task.depends_on and task.depends_on.name:
                self.notes[f"Task {task.name} starts later, by dependsOn, and was left out."] = None
                continue
            self._count(manifest, task.replicas, task.template)
            for index in range(task.replicas):
                pod = build_pod(job, task, index, group_name(job), plugins)
                pods += admission.create_pod(manifest, admission.stamped(pod))
        return pods

    def _pods_of(self, manifest: Manifest, kind: Kind[Any], body: Json) -> Iterator[Change[Any]]:
        spec, metadata = manifest.read(_Workload, body).spec, body["metadata"]
        pods = spec.parallelism if spec.replicas is None else spec.replicas
        pods = pods if spec.completions is None else min(pods, spec.completions)
        self._count(manifest, pods, spec.template)
        if spec.suspend:
            self.notes[f"Job {metadata['name']} is suspended, and was tried as if resumed."] = None
        pod_spec(spec.template)
        shared = spec.template.get("metadata", {}) | {
            "namespace": metadata["namespace"],
            "ownerReferences": [kind.as_controller(metadata["name"], metadata["uid"])],
        }
        for index in range(pods):
            pod = spec.template | {"metadata": shared | {"name": f"{metadata['name']}-{index}"}}
            yield from self._admission.create_pod(manifest, self._admission.stamped(pod))

    def _count(self, manifest: Manifest, pods: int, template: Json) -> None:
        self._pods += max(pods, 0)
        self._pod_text += max(pods, 0) * len(repr(template))
        if self._pods > MAX_PODS or self._pod_text > _MAX_POD_TEXT:
            limit = f"{MAX_PODS:,} pods, or {_MAX_POD_TEXT >> 20} MiB of them"
            raise manifest.error(f"a dry run makes at most {limit}", "spec")


def _applied(old: Object | None, body: Json) -> Json:
    """An object that exists keeps its identity and its status."""
    if old is None:
        return body
    before = old.wire()
    identity = {"uid": old.metadata.uid, "creationTimestamp": old.metadata.creation_timestamp}
    status = {"status": before["status"]} if "status" in before else {}
    return status | body | {"metadata": body["metadata"] | identity}
