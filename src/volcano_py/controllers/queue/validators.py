"""Admission of Queues and NamespaceQueues."""

import asyncio
from abc import abstractmethod
from collections.abc import Iterator
from http import HTTPStatus
from typing import TypeVar

from volcano_py.api.builtin import NAMESPACE
from volcano_py.api.namespace_queue import FEATURE_GATE, NAMESPACE_QUEUE, NamespaceQueue
from volcano_py.api.nodeshard import NODE_SHARD, NodeShard, scheduler_of
from volcano_py.api.queue import DEFAULT_QUEUE, QUEUE, ROOT_QUEUE, QueueObject
from volcano_py.controllers.base import Validator
from volcano_py.controllers.queue import tree_rules
from volcano_py.controllers.queue.directory import AnyQueue, Directory, parent_key
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.context import Context

_Q = TypeVar("_Q", QueueObject, NamespaceQueue)

_RELATIVES_READ_AGAIN = 32
_HOW_TO_DRAIN = "set its spec.state to Closed, and wait until its status.state is Closed"


class _TreeValidator(Validator[_Q]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._directory = Directory(context)

    async def problems(self, old: _Q | None, new: _Q | None) -> list[str]:
        seen = new or old
        if seen is None or (old and new and old.spec.model_dump() == new.spec.model_dump()):
            return []
        directory, key, parent = self._directory, seen.metadata.key, parent_key(seen)
        await self.context.watches.synced()
        await directory.catch_up(parent)
        if not any(self._judge(old, new)):
            return []
        # The same `kubectl` command may just have changed root, a child or a sibling.
        family = filter(None, map(directory.tree.by_name.get, (key, parent or "")))
        relatives: list[str] = [child.name for queue in family for child in queue.children]
        again = ROOT_QUEUE, *relatives[:_RELATIVES_READ_AGAIN]
        await asyncio.gather(*map(directory.catch_up, again))
        return list(dict.fromkeys(self._judge(old, new)))

    @abstractmethod
    def _judge(self, old: _Q | None, new: _Q | None) -> Iterator[str]: ...


class QueueValidator(_TreeValidator[QueueObject]):
    kind = QUEUE

    async def problems(self, old: QueueObject | None, new: QueueObject | None) -> list[str]:
        problems = await super().problems(old, new)
        limits = new.spec.limits() if new and new.metadata.name == ROOT_QUEUE else {}
        sets_one = not limits.items() <= (old.spec.limits() if old else {}).items()
        if sets_one and len(replicas := await _batch_replicas(self.context.client)) > 1:
            problems.append(
                f"several active batch replicas (the NodeShards {', '.join(replicas)}) cannot keep"
                " to a capability on root; set it on the queues below root, or first run the"
                " scheduler with --leader-elect (scheduler.allActive=false in the chart)"
            )
        return problems

    def _judge(self, old: QueueObject | None, new: QueueObject | None) -> Iterator[str]:
        tree, objects = self._directory.tree, self._directory.objects
        if old:
            yield from self._judge_change(old, new)
        if new is None:
            return
        known = set(tree_rules.queue_problems(tree, old)) if old else set()
        yield from (found for found in tree_rules.queue_problems(tree, new) if found not in known)
        name = parent_key(new) or ROOT_QUEUE
        moves = old is None or parent_key(old) != name
        if moves and name in objects and tree.by_name[name].leaf and objects[name].status.allocated:
            yield f"the queue {name} runs pods, so it cannot become a parent"

    def _judge_change(self, old: QueueObject, new: QueueObject | None) -> Iterator[str]:
        name = old.metadata.name
        queue = self._directory.tree.find("", name)
        if new is None and name in (ROOT_QUEUE, DEFAULT_QUEUE):
            yield f"the queue {name} cannot be deleted"
        elif new is None:
            children = [
                q.name for q in queue.children if not q.namespace or queue.allows(q.namespace)
            ]
            if children:
                yield f"the queue {name} is the parent of {min(children)}; delete that first"
        else:
            for field in ("deserved", "guarantee") if name == ROOT_QUEUE else ():
                if old.spec.model_dump()[field] != new.spec.model_dump()[field]:
                    yield f"the {field} of root cannot be changed"
            for tenant in tree_rules.losing_access(queue, new.spec.allowed_namespaces):
                if not _drained(self._directory.objects[tenant.name]):
                    yield f"the NamespaceQueue {tenant.name} is attached; {_HOW_TO_DRAIN}"


class NamespaceQueueValidator(_TreeValidator[NamespaceQueue]):
    kind = NAMESPACE_QUEUE

    async def problems(self, old: NamespaceQueue | None, new: NamespaceQueue | None) -> list[str]:
        if FEATURE_GATE not in self.context.feature_gates:
            return [] if old else [f"the feature gate {FEATURE_GATE} is off"]
        problems = await super().problems(old, new)
        if problems and old and not new:
            namespace = await self.context.client.find(NAMESPACE.path_of(old.metadata.namespace))
            if namespace is None or "deletionTimestamp" in namespace["metadata"]:
                return []
        return problems

    def _judge(self, old: NamespaceQueue | None, new: NamespaceQueue | None) -> Iterator[str]:
        tree = self._directory.tree
        moves = old and (new is None or parent_key(old) != parent_key(new))
        if old and moves and not _drained(old):
            verb = "moved" if new else "deleted"
            yield f"a NamespaceQueue must be drained before it is {verb}; {_HOW_TO_DRAIN}"
        if new:
            known = set(tree_rules.namespace_queue_problems(tree, old)) if old and not moves else ()
            yield from (p for p in tree_rules.namespace_queue_problems(tree, new) if p not in known)
        elif old and (queue := tree.by_name.get(old.metadata.key)):
            children = [child.name for child in queue.children if child is not queue]
            if children:
                yield f"it is the parent of {children[0]}; delete that first"


async def _batch_replicas(client: Client) -> list[str]:
    """The shards of the schedulers that divide queues. A standby has none."""
    try:
        shards = [NodeShard.model_validate(item) for item in await client.items(NODE_SHARD)]
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return []
    batch = {scheduler_of(shard.metadata.name) for shard in shards if shard.status.queues_in_use}
    return sorted(s.metadata.name for s in shards if scheduler_of(s.metadata.name) in batch)


def _drained(seen: AnyQueue) -> bool:
    """A status from before the last edit proves nothing: the queue may have been open since."""
    assert isinstance(seen, NamespaceQueue)
    current = all(c.observed_generation == seen.metadata.generation for c in seen.status.conditions)
    return seen.spec.state == seen.status.state == "Closed" and current
