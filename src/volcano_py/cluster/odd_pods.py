"""Pods that we cannot read in full, or that ask for more than we can evaluate quickly.

On a node, such a pod keeps its room. While it waits, it is refused with the reason.
"""

from collections.abc import Collection, Iterable

from volcano_py.api.pod import POD, PodObject, PodSpec, PodStatus
from volcano_py.api.salvage import SalvagedPod
from volcano_py.cluster.faults import Fault, Faults
from volcano_py.cluster.pod_records import pod_record
from volcano_py.cluster.pods.pod import Pod, State
from volcano_py.cluster.pods.shape import shape_of
from volcano_py.cluster.supplies.base import Supply
from volcano_py.errors import describe

MAX_RESOURCE_NAMES = 64
# Each rule about other pods may take a pass over all placed pods.
MAX_POD_RULES = 64
MAX_POD_EXPRESSIONS = 256
# Each expression about nodes may take a pass over all nodes.
MAX_NODE_EXPRESSIONS = 2048

_ROOM_FIELDS = {
    *("scheduler_name", "node_name", "priority"),
    *("containers", "init_containers", "overhead", "resources"),
}


def checked_record(
    seen: PodObject, scheduler_names: Collection[str], supplies: Iterable[Supply], faults: Faults
) -> Pod | None:
    """As `pod_record`, but a waiting pod that is unreadable or past a limit is unsupported."""
    problem = seen.problem if isinstance(seen, SalvagedPod) else ""
    try:
        pod = pod_record(seen, scheduler_names, supplies)
    except Exception as error:
        faults.unreported.append(Fault("read", (POD, seen.metadata.key, seen.metadata.uid), error))
        pod, problem = pod_record(_room_only(seen), scheduler_names), describe(error)
    if not (pod and pod.member and pod.state in (State.GATED, State.PENDING)):
        return pod
    if reason := f"a field that it cannot read ({problem})" if problem else _past_a_limit(pod):
        # It asks for nothing, so that no queue, admission or metric works through its demands.
        pod.shape, pod.relations, pod.limits = shape_of(PodSpec()), None, ()
        pod.member = pod.member._replace(unsupported=reason, quota_usage=None)
    return pod


def _room_only(seen: PodObject) -> PodObject:
    """Just enough of the pod to count it on its node and in its gang."""
    spec = PodSpec(**{name: getattr(seen.spec, name) for name in _ROOM_FIELDS})
    return PodObject(metadata=seen.metadata, spec=spec, status=PodStatus(phase=seen.status.phase))


def _past_a_limit(pod: Pod) -> str:
    shape, rules = pod.shape, pod.relations.rules if pod.relations else ()
    node_terms = [*(shape.required_nodes or ()), *(term for _, term in shape.preferred_nodes)]
    about_nodes = len(shape.node_selector) + sum(
        max(len(term.labels) + len(term.fields), 1) for term in node_terms
    )
    about_pods = sum(len(r.query.selector) + len(r.query.namespace_selector) for r in rules)
    for count, limit, what in (
        (len(shape.request) - 1, MAX_RESOURCE_NAMES, "resource names"),  # Less its one of `pods`.
        (len(rules), MAX_POD_RULES, "pod affinity terms and spread constraints"),
        (about_pods, MAX_POD_EXPRESSIONS, "expressions in pod affinity and spread selectors"),
        (about_nodes, MAX_NODE_EXPRESSIONS, "expressions in node affinity and nodeSelector"),
    ):
        if count > limit:
            return f"more than {limit:,} {what}; this one has {count:,}"
    return ""
