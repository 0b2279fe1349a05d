"""Places a gang under its own constraints: its minimums first, then surplus pods."""

from collections import deque

from volcano_py.cluster.pod import Pod
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.demand import Demand
from volcano_py.scheduling.placement import Placement
from volcano_py.scheduling.plan import Steps


def place_minimum(placement: Placement, pods: list[Pod]) -> Steps[Refusal | None]:
    """Make an unready gang ready with some of `pods`, or leave the trial as it was and say why."""
    demand = Demand.minimum_of(placement.gang, pods)
    if refusal := _unevaluated(placement) or demand.missing_members():
        return refusal
    return (yield from placement.place(demand))


def place_surplus(placement: Placement, pods: deque[Pod]) -> Steps[bool]:
    """Try to add the first of `pods` to a ready gang.

    The pods tried are taken off `pods`, and if they do not fit, each is given the refusal.
    """
    pod = pods.popleft()
    pod.refusal = _unevaluated(placement) or (yield from placement.place(Demand([pod], 1)))
    return pod.refusal is None


def place_what_fits(placement: Placement, pods: list[Pod]) -> Steps[None]:
    """Place as much of the minimum as fits, to learn which room is worth holding."""
    if pods and not _unevaluated(placement):
        yield from placement.place_in_order(Demand.minimum_of(placement.gang, pods))


def _unevaluated(placement: Placement) -> Refusal | None:
    spec = placement.gang.spec
    if spec.subgroups or (spec.topology and spec.topology.mode == "hard"):
        return Refusal(Cause.UNSUPPORTED, "network topology and subgroups are not supported")
    return None
