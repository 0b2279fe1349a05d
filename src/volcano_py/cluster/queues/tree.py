"""Links queues to their parents, and finds those that cannot stand where they are.

A fault stays in its own subtree. The scheduler, the controller and admission all read these.
"""

from __future__ import annotations

from collections.abc import Mapping

from volcano_py.api.namespace_queue import parent_identity
from volcano_py.api.quantity import Resources, add_to, format_amount, parse_resources, raise_to
from volcano_py.api.queue import MAX_DEPTH, ROOT_QUEUE
from volcano_py.cluster.queues.queue import Queue, QueueFault

CLOSED = "QueueClosed"

# Admission stops far sooner. Without it, a long chain would cost the square of its length.
_MAX_LINKED = 32


def parent_name(queue: Queue) -> str | None:
    if queue.spec is None or queue.name == ROOT_QUEUE:
        return None
    if queue.namespace:
        return parent_identity(queue.namespace, queue.spec.parent)
    return None if "/" in queue.spec.parent else queue.spec.parent or ROOT_QUEUE


def link(by_name: Mapping[str, Queue], root: Queue) -> None:
    for queue in by_name.values():
        queue.lineage, queue.anchor, queue.children = (queue,), queue, []
        queue.fault, queue.leaf, queue.guarantee, queue.priority = None, queue is not root, {}, 0
    for queue in sorted(by_name.values(), key=lambda queue: (queue.seniority, queue.name)):
        parent = by_name.get(parent_name(queue) or "")
        if parent and (parent.spec or parent is root):
            parent.children.append(queue)
    reached = [root]
    for parent in reached:
        if len(parent.lineage) > _MAX_LINKED:
            parent.children = []
        _adopt(parent)
        reached += parent.children
    known: dict[Queue, QueueFault] = {}
    for queue in by_name.values():
        if queue.spec and queue.lineage[-1] is not root:
            queue.fault = _adrift(queue, by_name, known)


def _adopt(parent: Queue) -> None:
    taken = _Taken(parent)
    for child in parent.children:
        assert child.spec
        # Linked even if it is at fault, so that what it still runs counts against its ancestors.
        child.lineage = (child, *parent.lineage)
        child.priority = child.spec.priority
        if child.namespace:
            child.anchor = parent.anchor
            child.fault = _unauthorized(child, parent) or taken.grant(child)
        if not child.fault:
            child.guarantee = parse_resources(child.spec.guarantee.resource)
        if child.namespace == parent.namespace:
            parent.leaf = False
        else:
            child.priority = min(child.priority, parent.priority)
        if not child.fault and child.state != "Open":
            child.fault = QueueFault(CLOSED, f"is {child.state}")
        elif not child.fault and parent.fault:
            text = parent.fault.text
            inherited = parent.fault.reason == "ParentNotReady"
            text = text if inherited else f"is under {parent.scope}, which {text}"
            child.fault = QueueFault("ParentNotReady", text)
    _cut_guarantees(parent)


def _unauthorized(queue: Queue, parent: Queue) -> QueueFault | None:
    if queue.lineage.index(queue.anchor) > MAX_DEPTH:
        return QueueFault(
            "HierarchyDepthExceeded", f"is more than {MAX_DEPTH} NamespaceQueues deep"
        )
    if queue.anchor.allows(queue.namespace):
        return None
    return QueueFault(
        "ParentNotAuthorized" if parent.namespace else "NamespaceNotAllowed",
        f"is under {queue.anchor.scope}, whose allowedNamespaces does not list {queue.namespace}",
    )


class _Taken:
    """What a parent has handed to its children so far. Its Queues come first."""

    def __init__(self, parent: Queue) -> None:
        self._parent = parent
        self._attached: dict[str, Queue] = {}
        self._sums: dict[str, Resources] = {"deserved": {}, "guarantee": {}}
        for child in parent.children:
            if not child.namespace:
                self._add(child)

    def grant(self, child: Queue) -> QueueFault | None:
        parent = self._parent
        if not parent.namespace:
            first = self._attached.setdefault(child.namespace, child)
            if first is not child:
                text = f"cannot attach to {parent.scope}, since {first.scope} already does"
                return QueueFault("DuplicateClusterAttachment", text)
        if excess := above_ancestors(child) or self._overdrawn(child):
            return QueueFault("ParentConstraintViolation", excess)
        self._add(child)
        return None

    def _overdrawn(self, child: Queue) -> str | None:
        for field, asked in promises(child).items():
            for name, limit in promises(self._parent)[field].items():
                left = limit - self._sums[field].get(name, 0)
                if asked.get(name, 0) > max(left, 0):
                    return (
                        f"asks for {format_amount(name, asked[name])} {name} as {field}, but"
                        f" {self._parent.scope} has {format_amount(name, max(left, 0))} left"
                    )
        return None

    def _add(self, child: Queue) -> None:
        for field, amounts in promises(child).items():
            add_to(self._sums[field], amounts)


def promises(queue: Queue) -> dict[str, Resources]:
    """As the spec states them, by field."""
    guarantee = parse_resources(queue.spec.guarantee.resource) if queue.spec else {}
    return {"deserved": queue.deserved, "guarantee": guarantee}


def above_ancestors(queue: Queue) -> str | None:
    """Say which of its capabilities is above an ancestor's."""
    for ancestor in queue.lineage[1:]:
        for name, limit in ancestor.capability.items():
            if queue.capability.get(name, 0) > limit:
                return (
                    f"has a capability of {format_amount(name, queue.capability[name])} {name},"
                    f" above the {format_amount(name, limit)} of {ancestor.scope}"
                )
    return None


def _cut_guarantees(parent: Queue) -> None:
    """Tenants' guarantees only divide what their parent is promised."""
    tenants = [child for child in parent.children if child.namespace and child.guarantee]
    whole, asked = dict(parent.guarantee), dict[str, int]()
    raise_to(whole, parent.deserved)
    for child in tenants:
        add_to(asked, child.guarantee)
    for child in tenants:
        child.guarantee = {
            name: min(amount, amount * whole[name] // asked[name])
            for name, amount in child.guarantee.items()
            if amount and whole.get(name)
        }


def _adrift(
    queue: Queue, by_name: Mapping[str, Queue], known: dict[Queue, QueueFault]
) -> QueueFault:
    """Say why no chain of parents leads to root."""
    chain = {queue: None}
    while (fault := known.get(queue)) is None:
        assert queue.spec
        name = parent_name(queue)
        parent = by_name.get(name or "")
        if name is None:
            text = f"has the parent reference {queue.spec.parent!r}, which is not allowed"
            known[queue] = QueueFault("InvalidParentReference", text)
        elif parent is None or parent.spec is None:
            known[queue] = QueueFault("ParentNotFound", f"has no ancestor {name}")
        elif len(parent.lineage) > _MAX_LINKED:
            text = f"is more than {_MAX_LINKED} queues deep"
            known[queue] = QueueFault("HierarchyDepthExceeded", text)
        elif parent in chain:
            known[queue] = QueueFault("HierarchyCycle", "is under a cycle of parents")
        else:
            queue, chain[parent] = parent, None
    known.update(dict.fromkeys(chain, fault))
    return fault
