"""Reads the line for a user who may not read other tenants' pods."""

from typing import Any

from volcano_py.api.builtin import PRIORITY_CLASS, WORKLOADS
from volcano_py.api.kinds import Kind
from volcano_py.api.namespace_queue import NAMESPACE_QUEUE, NamespaceQueue
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE, QueueObject
from volcano_py.cli.reader import ASK_FOR_VIEWER, Reader, cluster_of
from volcano_py.explanation.answer import Answer
from volcano_py.explanation.line import Line
from volcano_py.explanation.rehearsal import place_among
from volcano_py.kube.client import Client

_KINDS: tuple[Kind[Any], ...] = (QUEUE, NAMESPACE_QUEUE, PRIORITY_CLASS, POD_GROUP, POD, *WORKLOADS)


async def read_line(reader: Reader) -> Line:
    changes = await reader.changes(_KINDS)
    if reader.hidden.issuperset((QUEUE, POD_GROUP, POD)):
        raise reader.refused[POD_GROUP]
    statuses = {
        change.key: change.object.status
        for change in changes
        if isinstance(change.object, QueueObject | NamespaceQueue)
    }
    return Line(cluster_of(changes), statuses)


def what_is_left_out(reader: Reader, namespace: str) -> str:
    if POD_GROUP in reader.refused:
        return f"Only namespace {namespace} is shown; to see the line, {ASK_FOR_VIEWER}."
    return "Nodes are left out, since you may not read all that runs on them."


async def with_place_in_line(client: Client, answer: Answer, gang_key: str) -> Answer:
    """The answer stays as it is unless the user sees all who wait, and their priorities."""
    reader = Reader(client, answer.namespace)
    line = await read_line(reader)
    if (gang := line.find(gang_key)) is None:
        return answer
    waiting = line.line_of(gang)
    # A NamespaceQueue takes work from its own namespace alone.
    sees_all = POD_GROUP not in (reader.hidden if gang.queue.namespace else reader.refused)
    classes = any(other.group and other.group.spec.priority_class_name for other in waiting)
    known = sees_all and not (classes and PRIORITY_CLASS in reader.hidden)
    place = place_among(waiting, gang) if known else {}
    return answer.model_copy(update={"queue": gang.queue.name, **place})
