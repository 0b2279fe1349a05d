"""Which fields of a Queue have no effect under a config, so that nobody relies on them."""

from collections.abc import Collection, Iterator
from typing import Protocol, runtime_checkable

from volcano_py.api.quantity import MODEL_PREFIX, is_device_class, is_model
from volcano_py.api.queue import IgnoredField, QueueSpec
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.queues.queue import Queue
from volcano_py.errors import suggest
from volcano_py.scheduling.framework.policy import Policy

_SHARES = "the plugin capacity or proportion"
_NEEDS = {
    "deserved": "the plugin capacity, or proportion with proportion.useDeserved",
    "weight": "the plugin proportion",
    "guarantee": _SHARES,
    "priority": f"{_SHARES}, and a queue with no child Queues",
    "reclaimable": f"the action reclaim, and {_SHARES}",
    "affinity": "the plugin nodegroup",
}
_NOT_INHERITED = ("deserved", "weight", "guarantee", "reclaimable")
_STORED_ONLY = {"type": "type", "extendClusters": "extend_clusters"}
_UNSET = QueueSpec()


@runtime_checkable
class ReadsQueues(Protocol):
    def queue_fields(self, queue: Queue) -> Collection[str]:
        """The fields of the queue's spec that the plugin gives an effect."""


def ignored_fields(
    cluster: Cluster, policy: Policy, queue: Queue, *, reclaims: bool
) -> Iterator[IgnoredField]:
    """A key that matches nothing is named as `capability[KEY]`."""
    spec = queue.spec
    if spec is None or queue.lineage[-1] is not cluster.queues.root:
        return
    in_force = {"capability"}.union(*(p.queue_fields(queue) for p in policy.having(ReadsQueues)))
    if not reclaims:
        in_force.discard("reclaimable")
    if queue is cluster.queues.root:
        in_force.add("reclaimable")  # The controllers set it.
    if policy.has_third_party:
        in_force.add("affinity")  # Any of them may read it.
    for field, needs in _NEEDS.items() if isinstance(spec, QueueSpec) else ():
        if field not in in_force and getattr(spec, field) != getattr(_UNSET, field):
            if queue is cluster.queues.root:
                yield IgnoredField(field=field, reason="root is the whole cluster")
            elif not queue.leaf and field in _NOT_INHERITED:
                yield IgnoredField(field=field, reason=f"it needs {needs}, with enableHierarchy")
            else:
                yield IgnoredField(field=field, reason=f"it needs {needs}")
    for field, attribute in _STORED_ONLY.items():
        if getattr(spec, attribute, None):
            yield IgnoredField(field=field, reason="it is only stored")
    for field in ("capability", "deserved", "guarantee"):
        for key in sorted(getattr(queue, field)) if field in in_force or queue.namespace else ():
            if reason := _unmatched(cluster, key):
                yield IgnoredField(field=f"{field}[{key}]", reason=reason)


def _unmatched(cluster: Cluster, key: str) -> str | None:
    nodes, models = cluster.nodes, cluster.models
    if not len(nodes) or key in nodes.total or key in models.masks or is_device_class(key):
        return None
    if is_model(key):
        label = f"{models.label}={key.removeprefix(MODEL_PREFIX)}"
        hint = f"; {suggest(key, present)}" if (present := models.present()) else ""
        return f"no node has the label {label}{hint}"
    if any(key.startswith(f"{name}.") for name in nodes.resources):
        return f"no node offers it; a quota for one model is written {MODEL_PREFIX}MODEL"
    return f"no node offers it; {suggest(key, nodes.resources)}"
