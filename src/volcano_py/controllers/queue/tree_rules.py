"""The rules that relate a queue's spec to the tree around it. Pure.

A rule's message names no amount, so that an edit is held only to the faults that it adds and a
tree that is wrong already can be put right in steps.
"""

from collections.abc import Iterator

from volcano_py.api.namespace_queue import NamespaceQueue
from volcano_py.api.quantity import Resources, add_to, parse_resources
from volcano_py.api.queue import EVERY_NAMESPACE, MAX_DEPTH, ROOT_QUEUE, QueueObject
from volcano_py.cluster.queues.queue import Queue
from volcano_py.cluster.queues.queues import Queues
from volcano_py.cluster.queues.tree import promises
from volcano_py.controllers.queue.directory import AnyQueue, parent_key


def queue_problems(tree: Queues, seen: QueueObject) -> Iterator[str]:
    draft = _draft(tree, seen)
    yield from seen.spec.contradictions()
    for descendant in _subtree(draft)[1:]:
        for name, limit in draft.capability.items():
            if descendant.capability.get(name, 0) > limit:
                yield f"the capability of {name} is below that of the descendant {descendant.name}"
    if draft.name == ROOT_QUEUE:
        return
    yield from _overdrawn(draft, _subtree(draft, levels=1)[1:])
    name = parent_key(seen) or ROOT_QUEUE
    parent = tree.by_name.get(name)
    if name == draft.name:
        yield "a queue cannot be its own parent"
    elif parent is None or parent.namespace or not (parent.spec or parent is tree.root):
        yield f"the parent queue {name} does not exist"
    else:
        yield from _misplaced(draft, parent)
        if parent is not tree.root:
            siblings = [q for q in _subtree(parent, levels=1)[1:] if q.name != draft.name]
            yield from _overdrawn(parent, [draft, *siblings])


def namespace_queue_problems(tree: Queues, seen: NamespaceQueue) -> Iterator[str]:
    """A missing NamespaceQueue parent and overdrawn totals are left to the Ready condition."""
    draft, name = _draft(tree, seen), parent_key(seen)
    parent = tree.by_name.get(name or "")
    yield from seen.spec.contradictions()
    if name is None:
        yield "the parent must be a NamespaceQueue's name, or cluster/<name> and not cluster/root"
    elif name == draft.name:
        yield "a queue cannot be its own parent"
    elif parent and parent.spec:
        yield from _misplaced(draft, parent)
        if not parent.namespace and not parent.allows(draft.namespace):
            yield f"the queue {name} does not list {draft.namespace} in allowedNamespaces"
        for other in () if parent.namespace else parent.children:
            if other.namespace == draft.namespace and other.name != draft.name:
                yield f"{other.name} is attached to the queue {name} already; make it the parent"
    elif "/" not in name:
        yield f"the parent queue {name} does not exist"


def losing_access(queue: Queue, allowed: tuple[str, ...]) -> list[Queue]:
    """The attached NamespaceQueues whose namespace would no longer be allowed."""
    tenants = [q for q in queue.children if q.namespace and queue.allows(q.namespace)]
    return [] if EVERY_NAMESPACE in allowed else [q for q in tenants if q.namespace not in allowed]


def _draft(tree: Queues, seen: AnyQueue) -> Queue:
    known = tree.by_name.get(seen.metadata.key)
    return Queue(
        seen.metadata.key,
        seen.spec,
        capability=seen.spec.limits(),
        deserved=parse_resources(seen.spec.deserved),
        children=known.children if known else [],
    )


def _subtree(queue: Queue, levels: int = MAX_DEPTH) -> list[Queue]:
    """Itself, then descendants of its own kind, so that no tenant blocks an administrator."""
    found = layer = [queue]
    for _ in range(levels):
        layer = [c for q in layer for c in q.children if c.namespace == queue.namespace]
        found = found + layer
    return found


def _misplaced(draft: Queue, parent: Queue) -> Iterator[str]:
    if any(ancestor.name == draft.name for ancestor in parent.lineage):
        yield f"the parent {parent.name} is a descendant, which would make a cycle"
        return
    above = sum(q.namespace == draft.namespace and q.name != ROOT_QUEUE for q in parent.lineage)
    spare = MAX_DEPTH - above - 1
    if spare < 0 or len(_subtree(draft, spare + 1)) > len(_subtree(draft, spare)):
        yield f"the tree would be more than {MAX_DEPTH} levels deep"
    for ancestor in parent.lineage:
        for name, limit in ancestor.capability.items():
            if draft.capability.get(name, 0) > limit:
                yield f"the capability of {name} is above that of the ancestor {ancestor.name}"


def _overdrawn(parent: Queue, children: list[Queue]) -> Iterator[str]:
    for field, limits in promises(parent).items():
        total: Resources = {}
        for child in children:
            add_to(total, promises(child)[field])
        for name, amount in total.items():
            if amount > limits.get(name, 0):
                yield f"the children of {parent.name} would have more {field} {name} than it has"
