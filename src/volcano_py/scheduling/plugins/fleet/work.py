"""What the plugins of this package ask about a pod, and how strongly they steer it."""

from collections import Counter
from collections.abc import Iterable

from volcano_py.api.quantity import accelerators
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.scheduling.framework import progress
from volcano_py.scheduling.framework.checkpoints import checkpoints_on_termination

AVOID_POINTS = 20_000.0
"""Outweighs packing, so a node that loses this many is used only if no other fits."""


def uses_accelerators(shape: Shape) -> bool:
    return bool(accelerators(shape.request) or shape.devices)


def commonest_shape(pods: Iterable[Pod]) -> tuple[Shape, int]:
    """That of a gang's workers, and how many they are."""
    return Counter(pod.shape for pod in pods).most_common(1)[0]


def tolerates_by_name(shape: Shape, key: str) -> bool:
    """A toleration of every taint does not count, since training jobs often have one."""
    return any(toleration.key == key for toleration in shape.tolerations)


def is_cheap_to_evict(gang: Gang, pod: Pod) -> bool:
    """Whether it would lose no work: it saves when it is told to, or is one replica of a server."""
    if checkpoints_on_termination(gang, pod):
        return True
    replica = progress.serves_for_ever(pod) and progress.independent(gang)
    return replica and progress.is_recreated(pod) and not progress.opts_out_of_eviction(gang, pod)
