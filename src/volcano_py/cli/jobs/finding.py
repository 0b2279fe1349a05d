"""Lists the jobs of every kind, and finds the one that a name stands for."""

import asyncio
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

from volcano_py.api import keys
from volcano_py.api.base import Json, Metadata
from volcano_py.api.builtin import NAMESPACE, WORKLOADS
from volcano_py.api.foreign_jobs import BATCH_JOB, FOREIGN_JOBS, replacing_owner
from volcano_py.api.job import JOB
from volcano_py.api.kinds import Kind
from volcano_py.api.natural import natural
from volcano_py.api.pod import POD, PodObject
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.cli.jobs.any_job import AnyJob
from volcano_py.cli.kubectl import checked_name, find_if_allowed
from volcano_py.cli.reader import Reader, as_changes, cluster_of
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.sources import OTHER_APIS
from volcano_py.errors import UserError, suggest
from volcano_py.kube.client import ApiError, Client

_GANG_KINDS: tuple[Kind[Any], ...] = (POD, POD_GROUP, *(api.kind for api in OTHER_APIS), *WORKLOADS)
_JOB_KINDS: tuple[Kind[Any], ...] = (JOB, *(each.kind for each in FOREIGN_JOBS.values()))
_SHORT_NAMES = {"vj": "vcjob", "pg": "podgroup", "po": "pod", "sts": "statefulset"}


async def list_jobs(reader: Reader, namespaces: Iterable[Json] = ()) -> list[AnyJob]:
    """`namespaces` tell the queue of a lone pod that names none."""
    kinds = list(dict.fromkeys((*_JOB_KINDS, *_GANG_KINDS)))
    # A Volcano Job's status counts its pods, which are most of a large cluster's.
    params: dict[Kind[Any], dict[str, str]] = {POD: {"labelSelector": f"!{keys.JOB_NAME}"}}
    lists = await asyncio.gather(*(reader.items(kind, **params.get(kind, {})) for kind in kinds))
    items = dict(zip(kinds, lists, strict=True))
    by_uid = {raw["metadata"]["uid"]: raw for listed in lists for raw in listed}
    changes = [change for kind in _GANG_KINDS for change in as_changes(kind, items[kind])]
    pods = {c.key: c.object for c in changes if isinstance(c.object, PodObject)}

    own = (raw for kind in _JOB_KINDS for raw in items[kind] if _listed_without_gang(kind, raw))
    jobs = {raw["metadata"]["uid"]: AnyJob.of(raw) for raw in own}
    for gang in cluster_of([*changes, *as_changes(NAMESPACE, namespaces)]).gangs:
        members = [pods[pod.key] for pod in gang.pods.values()]
        owner = _owner(gang, members, by_uid)
        job = jobs.setdefault(owner.metadata.uid, owner)
        job.gangs.append(gang)
        job.pods += members
    return sorted(jobs.values(), key=lambda job: (job.metadata.namespace, natural(job.name)))


async def find_job(client: Client, text: str, namespace: str) -> AnyJob:
    """Read NAME or KIND/NAME. Of several namesakes, a bare NAME means the Volcano Job."""
    kind, _, name = text.rpartition("/")
    kind, name = _SHORT_NAMES.get(kind.lower(), kind.lower()), checked_name(name)
    refusal = None
    if kind in ("", "job", "vcjob"):
        try:
            if raw := await client.find(JOB.path(namespace, name)):
                return AnyJob.of(raw)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            refusal = error
    reader = Reader(client, namespace, everywhere=False)
    jobs = await list_jobs(reader, await own_namespace(client, namespace))
    found = [job for job in jobs if job.name == name and _is_of_kind(job, kind)]
    if not found and kind in ("", "podgroup"):
        found = [job for job in jobs if f"{namespace}/{name}" in (g.key for g in job.gangs)]
    # A Volcano Job that is known only by its PodGroup has been deleted, or may not be read.
    found = [job for job in found if job.raw or not job.is_volcano_job]
    if len(found) > 1:
        spellings = " or ".join(f"{job.kind_name}/{name}" for job in found)
        raise UserError(f"several jobs are named {name}; say {spellings}")
    if found:
        return found[0]
    hint = suggest(name, {job.name for job in jobs} - {name})
    missing = f"Job {text!r} not found in namespace {namespace!r}"
    raise refusal or UserError(f"{missing}; {hint}" if hint.startswith("did you") else missing)


async def find_jobs(client: Client, names: Iterable[str], namespace: str) -> list[AnyJob]:
    """Check every name first, so that a mistake in one leaves all as they were."""
    jobs = [await find_job(client, name, namespace) for name in dict.fromkeys(names)]
    return list({job.metadata.uid: job for job in jobs}.values())


async def find_again(client: Client, job: AnyJob) -> AnyJob | None:
    """The job as it is now. None if it is gone, even if another has its name."""
    if job.is_volcano_job:
        raw = await client.find(JOB.path_of(job.metadata.key))
        jobs = [AnyJob.of(raw)] if raw else []
    else:
        jobs = await list_jobs(Reader(client, job.metadata.namespace, everywhere=False))
    # A PodGroup is known by its pods' controller once it has pods, and by its own name before.
    groups = {group.metadata.uid for group in job.pod_groups}
    for other in jobs:
        same_group = any(group.metadata.uid in groups for group in other.pod_groups)
        if same_group or other.metadata.uid == job.metadata.uid:
            return other
    return None


async def own_namespace(client: Client, name: str) -> list[Json]:
    """The Namespace object, if the user may read it."""
    found = await find_if_allowed(client, NAMESPACE.path_of(name))
    return [found] if found else []


def _listed_without_gang(kind: Kind[Any], raw: Json) -> bool:
    if kind is JOB:
        return True
    if kind is BATCH_JOB:
        ours = raw["spec"]["template"]["spec"].get("schedulerName") in keys.BATCH_SCHEDULER_NAMES
        return ours and not replacing_owner(kind.name, Metadata(**raw["metadata"]))
    # An operator may name the scheduler only in its pods, of which a suspended job has none.
    return FOREIGN_JOBS[kind.group, kind.name].is_suspended(raw)


def _owner(gang: Gang, pods: list[PodObject], by_uid: Mapping[str, Json]) -> AnyJob:
    """What its user made: the controller of its group or pods, else that group or the lone pod."""
    made = gang.definition.object.metadata if gang.definition else pods[0].metadata
    job = AnyJob.of(by_uid[made.uid])
    controllers = {pod.metadata.controller for pod in pods}
    owner = made.controller or (controllers.pop() if len(controllers) == 1 else None)
    passed = set[str]()  # Anyone can write owner references that go round in a circle.
    while owner and owner.uid not in passed:
        passed.add(owner.uid)
        if owner.uid not in by_uid:
            known = {"name": owner.name, "uid": owner.uid, "owner_references": ()}
            return AnyJob(owner.api_version, owner.kind, made.model_copy(update=known))
        job = AnyJob.of(by_uid[owner.uid])
        owner = replacing_owner(job.kind, job.metadata)
    return job


def _is_of_kind(job: AnyJob, kind: str) -> bool:
    name, dot, group = kind.partition(".")
    spellings = ("", job.kind_name, job.kind.lower(), f"{job.kind.lower()}s")
    return name in spellings and (not dot or group == job.group)
