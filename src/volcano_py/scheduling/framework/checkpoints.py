"""Gangs that save their work when they are told to stop, and so can give way to larger ones."""

from volcano_py.api import keys
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Hold
from volcano_py.cluster.pods.pod import Pod
from volcano_py.scheduling.framework.progress import (
    annotation_of,
    is_recreated,
    opts_out_of_eviction,
    worth,
)

RESTART_SECONDS = 120
"""What an eviction is taken to cost such a pod: the time to save, start again and load."""
SMALLER = 0.99
"""A gang gives way only to a strictly larger one, or two equal ones would evict each other."""


def checkpoints_on_termination(gang: Gang, pod: Pod) -> bool:
    """The promise counts only if we may evict the pod, and its owner would then recreate it."""
    promise = annotation_of(gang, pod, keys.CHECKPOINTS_ON_TERMINATION)
    return promise == "true" and is_recreated(pod) and not opts_out_of_eviction(gang, pod)


def gives_way(gang: Gang) -> bool:
    """Whether all its pods checkpoint on termination, so that it may borrow reserved room."""
    pods = gang.pods.values()
    return bool(pods) and all(checkpoints_on_termination(gang, pod) for pod in pods)


def may_take_back(hold: Hold, borrower: Gang) -> bool:
    """Whether the holder could evict this gang, which gives way, from its room."""
    size = sum(worth(pod.shape.request) for pod in borrower.pods.values())
    held = sum(worth(seat.shape.request) for seat in hold.seats)
    return hold.gang.may_preempt and size < held * SMALLER
