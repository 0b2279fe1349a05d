"""How much a broken gang may take ahead of other work: what it held when it was last whole.

Without a limit, a user could start a gang of tiny pods, swap one for a pod of 8 GPUs, and have
that served before work of any priority.
"""

from collections.abc import Collection
from typing import NamedTuple

from volcano_py.api.quantity import Resources, add_to, raise_to
from volcano_py.cluster.pods.pod import ACTIVE, DEMANDING, Pod, total_charge


class RepairLimit(NamedTuple):
    amounts: Resources
    """For the pods that are placed and their missing mates together."""
    short_since: float | None = None
    """When the gang ceased to be whole."""


def estimate_limit(pods: Collection[Pod], min_member: int, *, interrupted: bool) -> Resources:
    """For a gang that we never saw whole: its missing members were like its largest placed one.

    If a crash `interrupted` its first binds, all its pods had been given room.
    """
    wanted = [pod for pod in pods if pod.state in DEMANDING]
    if interrupted:
        return total_charge(wanted)
    largest: Resources = {}
    for pod in wanted:
        if pod.state in ACTIVE:
            raise_to(largest, total_charge([pod]))
    amounts: Resources = {}
    add_to(amounts, largest, max(len(wanted), min_member))
    return amounts
