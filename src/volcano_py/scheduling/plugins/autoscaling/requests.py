"""The ProvisioningRequests and PodTemplates that stand for orders, and which of them are stale."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from volcano_py.api import provisioning
from volcano_py.api.base import Json, Object, object_key, split_key
from volcano_py.cluster.cache import Cluster
from volcano_py.scheduling.plugins.autoscaling.orders import Order

_T = TypeVar("_T", bound=Object)
_MEMBER = "scheduling.volcano.sh/provisioning-request"
"""A label by which the pods that the autoscaler simulates find each other."""
_PARTITION = "scheduling.volcano.sh/provisioning-partition"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def template_names(order: Order) -> list[str]:
    return [f"{order.name}-{number}" for number in range(len(order.pod_sets))]


def build_request(order: Order, class_name: str, scheduler_name: str) -> Json:
    pod_sets = [
        {"podTemplateRef": {"name": name}, "count": pod_set.size}
        for name, pod_set in zip(template_names(order), order.pod_sets, strict=True)
    ]
    return {
        "metadata": _metadata(order, order.name, scheduler_name),
        "spec": {"provisioningClassName": class_name, "podSets": pod_sets},
    }


def build_template(order: Order, name: str, pod: Json, scheduler_name: str) -> Json:
    """`name` is one of `template_names`, and `pod` the whole object of that pod set's sample."""
    pod_set = order.pod_sets[template_names(order).index(name)]
    spec = {key: value for key, value in pod["spec"].items() if key != "ephemeralContainers"}
    ours = {_MEMBER: order.name}
    if order.topology_key:
        spec = _kept_together(spec, order.topology_key, ours)
    if pod_set.topology_key:
        ours = ours | {_PARTITION: str(pod_set.partition)}
        spec = _kept_together(spec, pod_set.topology_key, ours)
    labels = pod["metadata"].get("labels", {}) | ours
    return {
        "metadata": _metadata(order, name, scheduler_name),
        "template": {"metadata": {"labels": labels}, "spec": spec},
    }


def _kept_together(spec: Json, topology_key: str, labels: dict[str, str]) -> Json:
    """The autoscaler knows no HyperNodes, and would accept any nodes that hold the pods singly."""
    term = {"topologyKey": topology_key, "labelSelector": {"matchLabels": labels}}
    affinity = spec.get("affinity", {})
    own = affinity.get("podAffinity", {})
    terms = {_REQUIRED: [*own.get(_REQUIRED, ()), term]}
    return spec | {"affinity": affinity | {"podAffinity": own | terms}}


def stale(cluster: Cluster, objects: Iterable[_T], orders: Iterable[Order]) -> Iterator[_T]:
    """The requests or templates that no order needs. Another replica's gangs keep theirs."""
    needed = {
        object_key(order.gang.namespace, name)
        for order in orders
        for name in (order.name, *template_names(order))
    }
    for each in (each for each in objects if each.metadata.key not in needed):
        name = each.metadata.annotations.get(provisioning.REQUESTED_FOR, "")
        gang = cluster.gangs.by_key.get(object_key(each.metadata.namespace, name))
        if gang is None or gang.ours:
            yield each


def _metadata(order: Order, name: str, scheduler_name: str) -> Json:
    """The PodGroup owns the object, so that it goes even if this scheduler never runs again."""
    namespace, gang_name = split_key(order.gang.key)
    metadata: Json = {
        "namespace": namespace,
        "name": name,
        "labels": {provisioning.REQUESTED_BY: scheduler_name},
        "annotations": {provisioning.REQUESTED_FOR: gang_name},
    }
    if group := order.gang.definition:
        owner = group.kind.as_controller(group.object.metadata.name, group.object.metadata.uid)
        metadata["ownerReferences"] = [owner | {"controller": False}]
    return metadata
