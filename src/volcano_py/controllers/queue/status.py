"""What a queue's status should say. `allocated` is the scheduler's to write."""

from volcano_py.api.base import Json, rfc3339
from volcano_py.api.namespace_queue import NamespaceQueue
from volcano_py.api.queue import CLOSED_BY_PARENT, ROOT_QUEUE, QueueObject
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.queues.tree import CLOSED, above_ancestors

_UNDECIDED = (
    "InvalidParentReference",
    "ParentNotFound",
    "HierarchyCycle",
    "HierarchyDepthExceeded",
)


def closed_by_parent(seen: QueueObject) -> bool:
    return seen.metadata.annotations.get(CLOSED_BY_PARENT) == "true"


def under_closed_parent(queue: Queue) -> bool:
    return any(parent.state != "Open" for parent in queue.lineage[1:2])


def queue_state(seen: QueueObject, queue: Queue, *, in_use: bool) -> str:
    """A Command starts a closing. The rest follows from the parent and from what still runs."""
    stays_open = seen.status.state == "Open" or closed_by_parent(seen)
    if queue.name == ROOT_QUEUE or (stays_open and not under_closed_parent(queue)):
        return "Open"
    return "Closing" if in_use else "Closed"


def complaint(queue: Queue, *, has_groups: bool) -> str:
    """Say what an administrator should put right in a Queue, if anything."""
    if queue.fault and queue.fault.reason in _UNDECIDED:
        return f"{queue.scope} {queue.fault.text}"
    if has_groups and not queue.leaf:
        return f"{queue.scope} is a parent queue, so the groups that name it are not scheduled"
    if excess := above_ancestors(queue):
        return f"{queue.scope} {excess}, which holds instead"
    contradiction = next(queue.spec.contradictions(), None) if queue.spec else None
    return f"{queue.scope} contradicts itself: {contradiction}" if contradiction else ""


def conditions(seen: NamespaceQueue, queue: Queue, state: str, now: float) -> list[Json]:
    reason = queue.fault.reason if queue.fault else "Ready"
    message = f"{queue.scope} {queue.problem or 'takes work'}"
    if reason in _UNDECIDED:
        authorized = ("Unknown", reason, message)
    elif queue.anchor.allows(queue.namespace):
        allowed = f"{queue.anchor.scope} allows namespace {queue.namespace}"
        authorized = ("True", "NamespaceAllowed", allowed)
    else:
        authorized = ("False", "NamespaceNotAllowed", message)
    if reason == CLOSED:
        reason, message = f"Queue{state}", f"{queue.scope} is {state}"
    wanted = {"Authorized": authorized, "Ready": (str(not queue.fault), reason, message)}
    since = {(old.type, old.status): old.last_transition_time for old in seen.status.conditions}
    return [
        {
            "type": type_,
            "status": status,
            "observedGeneration": seen.metadata.generation,
            "lastTransitionTime": since.get((type_, status)) or rfc3339(now),
            "reason": reason,
            "message": message,
        }
        for type_, (status, reason, message) in wanted.items()
    ]
