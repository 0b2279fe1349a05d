"""How much a pod takes from its node and from a ResourceQuota, by Kubernetes' rules."""

from collections.abc import Callable

from volcano_py.api.pod import Container, ContainerStatus, PodSpec, PodStatus
from volcano_py.api.quantity import CPU, MEMORY, PODS, Resources, add_to, parse_resources, raise_to
from volcano_py.api.vgpu import MEMORY_PERCENTAGE


def effective_requests(spec: PodSpec, status: PodStatus | None = None) -> Resources:
    """Count init containers, sidecars, pod-level resources, overhead and a resize under way.

    Also right for a pod template, where a limit still stands in for a missing request.
    """
    total = _peak(spec, _resized(spec, status) if status and spec.node_name else _requests)
    if spec.resources:
        pod_level = {n: q for n, q in spec.resources.limits.items() if n not in total}
        asked = parse_resources(pod_level | spec.resources.requests)
        held = _held(asked, status, status) if status and spec.node_name else asked
        total |= {name: held.get(name, amount) for name, amount in asked.items()}
    if spec.overhead:
        add_to(total, parse_resources(spec.overhead))
    total.pop(MEMORY_PERCENTAGE, None)
    return {name: amount for name, amount in total.items() if amount > 0}


def counted_by_kubelet(spec: PodSpec, status: PodStatus) -> Resources:
    """The pod's requests, less the extended resources that a claim provides."""
    claim = status.extended_resource_claim_status
    claimed = {mapping.resource_name for mapping in claim.request_mappings} if claim else ()
    return {n: amount for n, amount in effective_requests(spec, status).items() if n not in claimed}


def quota_usage(spec: PodSpec) -> Resources:
    """One pod's usage under every name that a ResourceQuota may use for it."""
    limits = _peak(spec, lambda c: parse_resources(c.resources.limits) if c.resources else {})
    if spec.resources:
        limits |= parse_resources(spec.resources.limits)
    add_to(limits, {n: q for n, q in parse_resources(spec.overhead or {}).items() if n in limits})
    usage = {PODS: 1, "count/pods": 1}
    for name, amount in effective_requests(spec).items():
        usage[name] = usage[f"requests.{name}"] = amount
    for name in (CPU, MEMORY, "ephemeral-storage"):
        if limits.get(name):
            usage[f"limits.{name}"] = limits[name]
    return usage


def node_resources(usage: Resources) -> Resources:
    """Reduce quota usage, as `minResources` holds it, to the resources that nodes offer."""
    plain: Resources = {}
    for key, amount in usage.items():
        if amount > 0 and not key.startswith(("limits.", "count/", "requests.storage")):
            raise_to(plain, {key.removeprefix("requests."): amount})
    plain.pop(MEMORY_PERCENTAGE, None)
    return plain


def _peak(spec: PodSpec, amounts: Callable[[Container], Resources]) -> Resources:
    running: Resources = {}
    starting: Resources = {}
    for container in spec.init_containers:
        if container.is_sidecar:
            add_to(running, amounts(container))
        else:
            # An init container runs beside the sidecars declared before it.
            moment = dict(running)
            add_to(moment, amounts(container))
            raise_to(starting, moment)
    for container in spec.containers:
        add_to(running, amounts(container))
    raise_to(running, starting)
    return running


def _requests(container: Container) -> Resources:
    resources = container.resources
    return parse_resources(resources.limits | resources.requests) if resources else {}


def _resized(spec: PodSpec, status: PodStatus) -> Callable[[Container], Resources]:
    actual = {s.name: s for s in status.container_statuses if s.resources}
    if status.init_container_statuses:
        sidecars = {c.name for c in spec.init_containers if c.is_sidecar}
        actual |= {s.name: s for s in status.init_container_statuses if s.name in sidecars}
    return lambda container: _held(_requests(container), actual.get(container.name), status)


def _held(asked: Resources, seen: ContainerStatus | PodStatus | None, pod: PodStatus) -> Resources:
    """During a resize a container or a pod holds the larger of what it has and what it asks for."""
    if seen is None or seen.resources is None:
        return asked
    resize = pod.condition("PodResizePending")
    held = {} if resize and resize.reason == "Infeasible" else dict(asked)
    raise_to(held, parse_resources(seen.resources.requests))
    raise_to(held, parse_resources(seen.allocated_resources or {}))
    return held
