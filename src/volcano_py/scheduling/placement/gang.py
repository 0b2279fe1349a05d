"""Places a gang under its own constraints: its minimums first, then surplus pods.

Network topology and subgroups hold here, whichever plugins are listed.
"""

from collections import deque
from functools import reduce

import numpy as np

from volcano_py.cluster.arrays import Mask, Rows
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.topology.tree import ROOT
from volcano_py.scheduling.placement.demand import Demand
from volcano_py.scheduling.placement.pods import Placement
from volcano_py.scheduling.placement.topology.domain_capacity import DomainCapacity
from volcano_py.scheduling.placement.topology.domain_refusal import (
    no_domain,
    no_room,
    unreadable_policy,
)
from volcano_py.scheduling.placement.topology.goal import Goal
from volcano_py.scheduling.placement.topology.subgroup_search import SubgroupSearch
from volcano_py.scheduling.plan import Steps


def place_minimum(
    placement: Placement, pods: list[Pod], within: Rows | None = None
) -> Steps[Refusal | None]:
    """Meet an unready gang's minimums with some of `pods`, or leave the trial as it was.

    If they hold already, mend one torn subgroup. So the gang may still be unready afterwards.
    """
    if _unconstrained(placement):
        demand = Demand.minimum_of(placement.gang, pods)
        return demand.missing_members() or (yield from placement.place(demand, within))
    return (
        yield from _meet(
            placement, Goal.minimum_of(placement.policy.equivalence, placement.gang, pods), within
        )
    )


def place_surplus(
    placement: Placement, pods: deque[Pod], within: Rows | None = None
) -> Steps[Refusal | None]:
    """Add the first of `pods` to a ready gang, with its subgroup if that has not started.

    The pods tried are taken off `pods`, and if they do not fit, each is given the refusal.
    """
    gang, first, equivalence = placement.gang, pods.popleft(), placement.policy.equivalence
    if _unconstrained(placement):
        first.refusal = yield from placement.place(Demand([first], 1), within)
        return first.refusal
    subgroup = gang.subgroups.of(first)
    if not subgroup or not subgroup.short:
        goal = Goal(equivalence, gang, Demand([first], 1))
        first.refusal = yield from _meet(placement, goal, within)
        return first.refusal
    mates = [first, *(pod for pod in pods if pod in subgroup.pending)]
    goal = Goal(equivalence, gang, Demand(mates, subgroup.short), required=[subgroup])
    refusal = yield from _meet(placement, goal, within)
    for pod in mates[1:]:
        pods.remove(pod)
    for pod in mates:
        pod.refusal = refusal
    if refusal is None:
        pods.extendleft(pod for pod in reversed(mates) if pod in subgroup.pending)
    return refusal


def place_what_fits(placement: Placement, pods: list[Pod]) -> Steps[None]:
    """Place as much of the minimum as fits, to learn which room is worth holding."""
    gang, topology = placement.gang, placement.cluster.topology
    if _unconstrained(placement):
        if pods:
            yield from placement.place_in_order(Demand.minimum_of(gang, pods))
        return
    goal, tree = Goal.minimum_of(placement.policy.equivalence, gang, pods), topology.tree
    if (outer := _roomiest(placement, _allowed(placement), pods)) is None:
        return
    for part in goal.parts:
        yield None
        subgroup = part.subgroup
        allowed = tree.allowed(subgroup.topology, topology.footprint(subgroup).anchor, outer)
        wanted = subgroup in gang.subgroups.torn or (
            not gang.at_minimum
            and Goal.minimum_of(placement.policy.equivalence, gang, []).needs
            & part.meets(part.pods)
        )
        if wanted and (domain := _roomiest(placement, allowed, part.pods)) is not None:
            demand = Demand(part.pods, part.short or len(part.pods))
            yield from placement.place_in_order(demand, tree.rows(domain))
    if goal.loose and (demand := Demand.minimum_of(gang, goal.loose)).needed:
        yield from placement.place_in_order(demand, tree.rows(outer))


def candidate_domains(placement: Placement, pods: list[Pod]) -> list[Rows | None]:
    """The row sets, inside one of which the gang must or would like to lie. None is all rows.

    The lowest tier comes first, and within a tier the domain that has room for most of the pods
    now. A domain is left out only if it could not hold the gang's minimum even when empty.
    """
    if _unconstrained(placement):
        return [None]
    tree = placement.cluster.topology.tree
    goal = Goal.minimum_of(placement.policy.equivalence, placement.gang, pods)
    allowed, capacity = _allowed(placement), DomainCapacity(placement, None)
    able = np.flatnonzero(allowed & DomainCapacity(placement, None, if_empty=True).meets(goal))
    fitting, preference = capacity.fitting(pods), capacity.preference(pods, allowed)
    ranked = able[np.lexsort((-preference[able], -fitting[able], tree.tiers[able]))].tolist()
    distinct = {_identity(rows): rows for rows in map(tree.rows, ranked) if len(rows)}
    return [None if len(rows) == len(tree.homes) else rows for rows in distinct.values()]


def _unconstrained(placement: Placement) -> bool:
    """Whether any nodes at all will do, as they do for most gangs and on a flat fabric."""
    spec, tree = placement.gang.spec, placement.cluster.topology.tree
    if spec.subgroups or not spec.topology:
        return not spec.subgroups
    if not tree.flat or (limit := tree.limit(spec.topology)) is None:
        return False
    return bool(tree.tiers[tree.homes[0] if len(tree.homes) else ROOT] <= limit)


def _allowed(placement: Placement) -> Mask:
    gang, topology = placement.gang, placement.cluster.topology
    anchor = topology.footprint(gang.subgroups.everyone).anchor
    holds = placement.cluster.holds
    if anchor is None and (hold := holds.of(gang, Purpose.NOMINATION)):
        # Pods that were evicted for in different domains could not all use their room.
        homes = topology.tree.homes[holds.rows(hold)].tolist()
        anchor = reduce(topology.tree.common_ancestor, homes) if homes else None
    return topology.tree.allowed(gang.spec.topology, anchor, ROOT)


def _meet(placement: Placement, goal: Goal, within: Rows | None) -> Steps[Refusal | None]:
    """Search the domains that could hold the goal, lowest tier first."""
    refusal = unreadable_policy(placement.gang) or goal.missing_members()
    if refusal := refusal or _obstacle(placement, goal):
        return refusal
    allowed = _allowed(placement)
    capacity, search = DomainCapacity(placement, within), SubgroupSearch(placement, goal, within)
    everyone = placement.gang.pending.values()
    searched = set()
    for domain in capacity.ranked(allowed & capacity.meets(goal), everyone, allowed):
        if (identity := _identity(search.rows(domain))) not in searched:
            searched.add(identity)
            if (yield from search.find(domain)):
                return None
    if search.refusal and search.refusal.cause is not Cause.NODES:
        return search.refusal
    return no_room(placement, goal, allowed, within, search.refusal)


def _obstacle(placement: Placement, goal: Goal) -> Refusal | None:
    gang, topology = placement.gang, placement.cluster.topology
    if refusal := no_domain(topology, gang.spec.topology, gang.subgroups.everyone):
        return refusal
    if gang.gathering_until is not None and not topology.tree.flat:
        return Refusal(Cause.MEMBERS, "waiting a moment for more of the gang's pods")
    samples = {part.kind: part.subgroup for part in goal.parts}
    barred = {k: no_domain(topology, group.topology, group) for k, group in samples.items()}
    if any(barred.values()):
        others = [pod for part in goal.parts if not barred[part.kind] for pod in part.pods]
        rest = goal.least._replace(pods=[*goal.loose, *others])
        if Goal(
            placement.policy.equivalence, gang, rest, goal.by_policy, goal.required
        ).missing_members():
            return next(filter(None, barred.values()))
    return placement.over_quota(goal.least.least_charge())


def _roomiest(placement: Placement, allowed: Mask, pods: list[Pod]) -> int | None:
    widest = np.flatnonzero(placement.cluster.topology.tree.widest(allowed))
    if not len(widest):
        return None
    return int(widest[DomainCapacity(placement, None).fitting(pods)[widest].argmax()])


def _identity(rows: Rows | None) -> bytes | None:
    """A HyperNode with one member has the same nodes as that member."""
    return None if rows is None else rows.tobytes()
