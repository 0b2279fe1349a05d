"""Catches mistakes that would leave a job waiting, as far as the user may read the cluster."""

from http import HTTPStatus
from typing import Any

from volcano_py.api import keys
from volcano_py.api.base import Metadata
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.kinds import Kind
from volcano_py.api.namespace_queue import NAMESPACE_QUEUE, queue_identity
from volcano_py.api.node import NODE
from volcano_py.api.queue import QUEUE
from volcano_py.cli.printing import warn
from volcano_py.cli.reader import Reader, cluster_of
from volcano_py.errors import UserError, suggest
from volcano_py.kube.client import ApiError, Client


async def check_queue(client: Client, namespace: str, reference: str) -> None:
    reader, key = Reader(client, namespace, everywhere=False), queue_identity(namespace, reference)
    changes = await reader.changes((QUEUE, NAMESPACE_QUEUE))
    known = {change.key for change in changes}
    if (NAMESPACE_QUEUE if "/" in key else QUEUE) not in reader.hidden and key not in known:
        raise UserError(f"there is no queue {key!r}; {suggest(key, known)}")
    queue = cluster_of(changes).queues.find(namespace, reference)
    if key in known and QUEUE not in reader.hidden and (refusal := queue.refusal(namespace)):
        raise UserError(str(refusal))


async def check_priority_class(client: Client, name: str) -> None:
    classes = await _readable(client, PRIORITY_CLASS)
    if classes is not None and name not in (known := [each.name for each in classes]):
        raise UserError(f"there is no PriorityClass {name!r}; {suggest(name, known)}")


async def check_gpu_model(client: Client, model: str) -> None:
    """Only a warning, since an autoscaler may add such a node."""
    if await _readable(client, NODE, labelSelector=f"{keys.GPU_MODEL}={model}") == []:
        nodes = await _readable(client, NODE, labelSelector=keys.GPU_MODEL) or ()
        known = ", ".join(sorted({node.labels[keys.GPU_MODEL] for node in nodes})) or "none"
        warn(f"Warning: no node has the GPU model {model} now; the cluster has: {known}")


async def _readable(client: Client, kind: Kind[Any], **params: str) -> list[Metadata] | None:
    try:
        return [Metadata(**item["metadata"]) for item in await client.items(kind, **params)]
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return None
