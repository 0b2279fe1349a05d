"""Suspends, resumes and deletes jobs, and opens and closes queues, as the user who asks."""

from typing import Any, Literal, NamedTuple

from volcano_py.api.base import Metadata, Model, Object, object_key
from volcano_py.api.builtin import DEPLOYMENT, WORKLOADS
from volcano_py.api.command import COMMAND
from volcano_py.api.foreign_jobs import BATCH_JOB, FOREIGN_JOBS, replacing_owner
from volcano_py.api.job import JOB
from volcano_py.api.job_status import FINISHED
from volcano_py.api.kinds import Kind
from volcano_py.api.namespace_queue import NamespaceQueue
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QueueObject
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.controllers.queue.commands import CLOSE, OPEN, request_action
from volcano_py.controllers.queue.directory import AnyQueue, kind_of
from volcano_py.dashboard.access.users import Right, User
from volcano_py.dashboard.picture import Work
from volcano_py.dashboard.source import WatchedCluster
from volcano_py.dashboard.views.context import Forbidden, NotFound
from volcano_py.errors import UserError
from volcano_py.kube.job_controls import delete_job, set_suspended

_FOREIGN = [each.kind for each in FOREIGN_JOBS.values()]
_DELETABLE: list[Kind[Any]] = [JOB, POD, POD_GROUP, DEPLOYMENT, *WORKLOADS, *_FOREIGN]
_KINDS = {(kind.api_version, kind.name): kind for kind in _DELETABLE}
# The dashboard watches no other kind, so it would lose sight of one that it had suspended.
_SUSPENDABLE = (JOB, BATCH_JOB)


class ControlRequest(Model, extra="forbid"):
    action: Literal["suspend", "resume", "delete", "open", "close"]
    uid: str
    """Of the object that the user was shown, so that a newer namesake is left alone."""


class JobTarget(NamedTuple):
    """The object that a job's buttons act on."""

    kind: Kind[Any]
    metadata: Metadata


def target_of(source: WatchedCluster, work: Work) -> JobTarget | None:
    """The job's own object, or the Deployment or JobSet that would undo a change to that."""
    if (kind := _KINDS.get((work.api_version, work.kind))) is None:
        return None
    seen = source.objects.get((kind, object_key(work.namespace, work.name)))
    if not (seen and kind in WORKLOADS and (owner := replacing_owner(kind.name, seen.metadata))):
        return JobTarget(kind, Metadata(namespace=work.namespace, name=work.name, uid=work.uid))
    if (kind := _KINDS.get((owner.api_version, owner.kind))) is None:
        return None
    return JobTarget(kind, Metadata(namespace=work.namespace, name=owner.name, uid=owner.uid))


async def job_actions(user: User, source: WatchedCluster, work: Work) -> list[str]:
    return await _allowed(user, _job_rights(source, work))


async def control_job(
    user: User, source: WatchedCluster, work: Work, order: ControlRequest
) -> None:
    if (found := target_of(source, work)) is None:
        raise UserError(f"the dashboard cannot change a {work.kind}; try `volcano-py job`")
    kind, target = found
    await _check(user, order, target.uid, _job_rights(source, work))
    gang = source.cluster.gangs.by_key.get(work.gang_key)
    # The pods of a PodGroup that was made by hand have no owner to be collected with.
    pods = list(gang.pods.values()) if gang and kind is POD_GROUP else []
    async with user.client() as client:
        if order.action == "delete":
            await delete_job(client, kind, target)
            for pod in pods:
                named = Metadata(namespace=pod.namespace, name=pod.name, uid=pod.uid)
                await delete_job(client, POD, named)
        else:
            await set_suspended(client, kind, target, suspended=order.action == "suspend")


def find_queue(source: WatchedCluster, name: str) -> AnyQueue | None:
    seen: Object | None = source.objects.get((kind_of(name), name))
    return seen if isinstance(seen, QueueObject | NamespaceQueue) else None


async def queue_actions(user: User, queue: AnyQueue | None) -> list[str]:
    return await _allowed(user, _queue_rights(queue)) if queue else []


async def control_queue(user: User, queue: AnyQueue | None, order: ControlRequest) -> None:
    if queue is None:
        raise NotFound("that queue does not exist")
    await _check(user, order, queue.metadata.uid, _queue_rights(queue))
    async with user.client() as client:
        await request_action(client, queue, OPEN if order.action == "open" else CLOSE)


def _job_rights(source: WatchedCluster, work: Work) -> dict[str, list[Right]]:
    """The actions that make sense for it now, each with the rights that it takes."""
    if (found := target_of(source, work)) is None:
        return {}
    kind, target = found
    delete = [Right("delete", kind, work.namespace, target.name)]
    if kind is POD_GROUP:
        gang = source.cluster.gangs.by_key.get(work.gang_key)
        by_hand = gang is not None and _is_made_by_hand(gang)
        return {"delete": [*delete, Right("delete", POD, work.namespace)]} if by_hand else {}
    actions = {}
    if _KINDS[work.api_version, work.kind] in _SUSPENDABLE and work.state not in FINISHED:
        rights = [Right("patch", kind, work.namespace, target.name)]
        rights += [Right("create", COMMAND, work.namespace)] if kind is JOB else []
        actions["resume" if work.state in ("Suspended", "Aborted") else "suspend"] = rights
    return actions | {"delete": delete}


def _is_made_by_hand(gang: Gang) -> bool:
    """Whether no controller would replace its PodGroup or its pods."""
    controlled = any(pod.member and pod.member.controller for pod in gang.pods.values())
    return gang.group is not None and not (gang.group.metadata.controller or controlled)


def _queue_rights(queue: AnyQueue) -> dict[str, list[Right]]:
    rights = [
        Right("patch", kind_of(queue.metadata.key), queue.metadata.namespace, queue.metadata.name)
    ]
    rights += [Right("create", COMMAND, "default")] if isinstance(queue, QueueObject) else []
    return {"open" if queue.status.state in ("Closing", "Closed") else "close": rights}


async def _allowed(user: User, actions: dict[str, list[Right]]) -> list[str]:
    return [name for name, rights in actions.items() if all([await user.may(r) for r in rights])]


async def _check(
    user: User, order: ControlRequest, uid: str, actions: dict[str, list[Right]]
) -> None:
    if order.uid != uid:
        raise UserError("it has been replaced by another of the same name; look again")
    if order.action not in actions:
        raise UserError(f"it is in no state to {order.action}")
    if order.action not in await _allowed(user, actions):
        raise Forbidden(f"you may not {order.action} it")
