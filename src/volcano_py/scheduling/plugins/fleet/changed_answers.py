"""Has the scheduler forget what a plugin said of some nodes, and wakes only whom that concerns."""

from collections.abc import Callable, Collection, Hashable
from typing import Any

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.scheduling.framework.base import Plugin


def answers_changed_for(
    plugin: Plugin[Any], nodes: Collection[str], pod_traits: Callable[[Gang, Pod], Hashable]
) -> None:
    """A gang is tried again if it could use one of the nodes, or if its pods' traits are stale."""

    def is_stale(gang: Gang) -> bool:
        pods = gang.pending.values()
        return any(pod_traits(gang, pod) != plugin.traits_of(pod.shape) for pod in pods)

    plugin.cluster.verdicts_changed(nodes)
    plugin.cluster.gangs.touch_all(is_stale)
