"""How much work a pod would lose, when it should end, and whether it would come back."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from volcano_py.api import keys
from volcano_py.api.base import read_time
from volcano_py.api.duration import CENTURY_SECONDS, parse_duration
from volcano_py.api.quantity import CPU, Resources, accelerators
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod

_SERVERS = ("ReplicaSet", "StatefulSet", "DaemonSet")
_TIED_TO_A_NODE = ("DaemonSet", "Node")
_TRUE = ("1", "t", "T", "true", "True", "TRUE")


def worth(request: Resources) -> float:
    """What a second of its work counts for. A core is a thousandth of an accelerator."""
    return accelerators(request) + request.get(CPU, 0) / 1e6 + 1e-6


def at_risk_since(gang: Gang, pod: Pod, started: float) -> float:
    """When the pod last saved its work: at its last checkpoint, or else at its start."""
    checkpoint = annotation_of(gang, pod, keys.LAST_CHECKPOINT)
    return max(started, read_time(checkpoint) or started) if checkpoint else started


def run_time(gang: Gang, pod: Pod) -> float:
    """The shortest of its estimate, its deadline and its time limit; infinite if it has none."""
    estimate = stated_estimate(gang, pod)
    return min(estimate if estimate < math.inf else gang.learned_run_time, _hard_end(gang, pod))


def stated_run_time(gang: Gang, pod: Pod) -> float:
    """As `run_time`, without what was learned: the pod can be held only to this."""
    return min(stated_estimate(gang, pod), _hard_end(gang, pod))


def is_learned(gang: Gang, pod: Pod) -> bool:
    return gang.learned_run_time < math.inf and run_time(gang, pod) < stated_run_time(gang, pod)


def stated_estimate(gang: Gang, pod: Pod) -> float:
    return seconds(annotation_of(gang, pod, keys.RUNNING_ESTIMATE))


def user_of(gang: Gang, pod: Pod | None) -> str:
    """Who submitted it, if the gang or the pod says."""
    return gang.spec.annotations.get(keys.USER) or (pod and pod.annotations.get(keys.USER)) or ""


def time_limit(gang: Gang, pod: Pod | None) -> float:
    """An annotation can only shorten what the queue allows."""
    limit = gang.queue.max_run_time
    for annotations in (gang.spec.annotations, pod.annotations if pod else {}):
        if keys.MAX_RUN_TIME in annotations:
            limit = min(limit, seconds(annotations[keys.MAX_RUN_TIME]))
    return limit


def longest_run_time(gang: Gang, pods: Iterable[Pod]) -> float:
    """For lending reserved room, so it leaves out the estimates that no eviction could enforce."""
    return max((_enforceable_run_time(gang, pod) for pod in pods), default=0)


def min_runtime_ends(gang: Gang, pods: Sequence[Pod], now: float) -> list[float]:
    """For each of a gang's placed pods, when its queue's minRuntime stops protecting it.

    Replicas count singly. Other pods count from the first of them, so that a gang cannot renew its
    protection by replacing one.
    """
    if not (least := gang.queue.min_runtime):
        return [-math.inf] * len(pods)
    ends = [(pod.started or now) + least for pod in pods]
    return ends if independent(gang) else [min(ends)] * len(pods)


def opts_out_of_eviction(gang: Gang, pod: Pod) -> bool:
    """A `preemptable` that is unreadable counts as false."""
    marks = (pod.member.annotations if pod.member else {}, pod.labels, gang.spec.annotations)
    return next((m[keys.PREEMPTABLE] for m in marks if keys.PREEMPTABLE in m), "true") not in _TRUE


def serves_for_ever(pod: Pod) -> bool:
    controller = pod.member.controller if pod.member else None
    return controller is not None and controller.kind in _SERVERS


def independent(gang: Gang) -> bool:
    """Whether its pods are mere replicas, so that moving one disturbs no other."""
    spec = gang.spec
    return spec.min_member <= 1 and not spec.subgroups and (spec.automatic or len(gang.pods) == 1)


def tied_to_a_node(pod: Pod) -> bool:
    controller = pod.member.controller if pod.member else None
    return controller is not None and controller.kind in _TIED_TO_A_NODE


def is_recreated(pod: Pod) -> bool:
    """Whether a controller would make a replacement that may go to another node."""
    return bool(pod.member and pod.member.controller) and not tied_to_a_node(pod)


def may_move(gang: Gang, pod: Pod) -> bool:
    """Whether an owner would recreate it, and its gang would survive that."""
    if not is_recreated(pod) or (pod.member and pod.member.unsupported):
        return False
    promises = (keys.RESTARTABLE, keys.CHECKPOINTS_ON_TERMINATION)
    return independent(gang) or any(annotation_of(gang, pod, key) == "true" for key in promises)


@lru_cache(maxsize=1024)
def seconds(duration: str | None) -> float:
    """Read an annotation. One that is missing, unreadable, zero or absurd says nothing."""
    try:
        length = parse_duration(duration or "")
    except ValueError:
        return math.inf
    return length if 0 < length <= CENTURY_SECONDS else math.inf


def _enforceable_run_time(gang: Gang, pod: Pod) -> float:
    stated = run_time(gang, pod)
    if stated < math.inf and pod.member and opts_out_of_eviction(gang, pod):
        return _hard_end(gang, pod)
    return stated


def _hard_end(gang: Gang, pod: Pod) -> float:
    return min(pod.member.deadline if pod.member else math.inf, time_limit(gang, pod))


def annotation_of(gang: Gang, pod: Pod, key: str) -> str | None:
    """The pod's own value, or else its gang's."""
    return (pod.member and pod.member.annotations.get(key)) or gang.spec.annotations.get(key)
