"""Keeps an error with the gang whose turn it is, so that the session goes on."""

from collections.abc import Iterator
from contextlib import contextmanager

from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang


@contextmanager
def isolating(cluster: Cluster, gang: Gang) -> Iterator[None]:
    """One gang's turn. An error ends it, and the gang waits with that error as its reason.

    Open the turn's trials inside the block, so that they are undone first.
    """
    try:
        yield
    except Exception as error:
        refusal = cluster.faults.set_aside(gang, error)
        if gang.pending or not gang.admitted:
            # Not `Session.refuse`, which asks about the pods' needs and so could raise again.
            gang.refusal = refusal
            for pod in gang.pending.values():
                pod.refusal = refusal
            cluster.holds.drop(gang)
            cluster.scheduling_queue.park(gang, ())
            cluster.gangs.unreported[gang] = None
