"""Says, with numbers, why no domain of the network takes a gang."""

from dataclasses import replace

import numpy as np

from volcano_py.api.hypernode import selector_problem
from volcano_py.api.podgroup import NetworkTopology
from volcano_py.cluster.arrays import Counts, Mask, Rows
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.subgroups import PlacedPods
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.topology.topology import Topology
from volcano_py.cluster.topology.tree import ROOT, Tree
from volcano_py.scheduling.placement.pods import Placement
from volcano_py.scheduling.placement.topology.domain_capacity import DomainCapacity
from volcano_py.scheduling.placement.topology.goal import Goal


def unreadable_policy(gang: Gang) -> Refusal | None:
    """A selector that cannot be evaluated would cover no pod, and so lift its policy's limits."""
    for position, policy in enumerate(gang.spec.subgroups):
        if problem := selector_problem(policy.label_selector):
            detail = f"subGroupPolicy[{position}].labelSelector: {problem}"
            return Refusal(Cause.UNSUPPORTED, detail)
    return None


def no_domain(
    topology: Topology, constraint: NetworkTopology | None, placed_pods: PlacedPods
) -> Refusal | None:
    """Say why a constraint allows no domain at all, whatever room there is."""
    tree, anchor = topology.tree, topology.footprint(placed_pods).anchor
    if constraint is None or tree.allowed(constraint, anchor, ROOT).any():
        return None
    if tree.limit(constraint) is None:
        known = ", ".join(sorted(tree.tier_names)) or "none"
        detail = f"no HyperNode has the tier name {constraint.highest_tier_name!r} (known: {known})"
    elif anchor is None:
        detail = f"must fit in {_scope(tree, constraint)}, and the cluster has none"
    else:
        detail = f"must fit in {_scope(tree, constraint)}, but none holds the pods already placed"
    return _with_faults(tree, Refusal(Cause.UNSUPPORTED, detail))


def no_room(
    placement: Placement, goal: Goal, allowed: Mask, within: Rows | None, tried: Refusal | None
) -> Refusal:
    """Describe the allowed domain that comes closest. `tried` is what a trial ran into."""
    tree = placement.cluster.topology.tree
    capacity = DomainCapacity(placement, within)
    fitting = capacity.fitting(goal.loose) + capacity.fitting_together(capacity.fitting_parts(goal))
    closest = _closest(placement, goal, tree.widest(allowed), fitting)
    rows = tree.rows(closest) if within is None else np.intersect1d(tree.rows(closest), within)
    refusal = (
        _short_in_total(placement, goal, closest)
        or placement.too_few_slots(goal.least, rows)
        or _short_of_subgroups(tree, goal, capacity, closest)
        or tried
        or _no_arrangement(
            tree, goal, min(fitting[closest], capacity.fitting(goal.least.pods)[closest])
        )
    )
    if (constraint := placement.gang.spec.topology) and closest != ROOT:
        detail = f"must fit in {_scope(tree, constraint)}, and {tree.names[closest]} is closest"
        refusal = replace(refusal, detail=": ".join(filter(None, (detail, refusal.detail))))
    ever = DomainCapacity(placement, within, if_empty=True).meets(goal) & allowed
    return _with_faults(tree, replace(refusal, eviction_helps=bool(ever.any())))


def _closest(placement: Placement, goal: Goal, among: Mask, fitting: Counts) -> int:
    asked = placement.cluster.topology.column(goal.least.least_request())
    room = _usable_room(placement, goal)
    covered = np.where(room < asked, room / np.maximum(asked, 1), 1).min(axis=0)
    # Among full domains, one that no pod may use is not close at all.
    ever = DomainCapacity(placement, None, if_empty=True).fitting(goal.least.pods)
    return int(np.lexsort((-covered, -fitting, ever == 0, ~among))[0])


def _usable_room(placement: Placement, goal: Goal) -> Counts:
    """Resource by domain: what is free on the nodes that some of the pods may use."""
    shapes = {pod.shape for pod in goal.least.pods}
    usable = np.logical_or.reduce([placement.finder.eligible(shape) for shape in shapes])
    cluster = placement.cluster
    return cluster.topology.tree.totals(cluster.nodes.free.clip(0) * usable)


def _short_in_total(placement: Placement, goal: Goal, domain: int) -> Refusal | None:
    cluster, request = placement.cluster, goal.least.least_request()
    room = _usable_room(placement, goal)[:, domain]
    offered = dict(zip(cluster.nodes.resources, room.tolist(), strict=True))
    name = min(request, key=lambda name: offered.get(name, 0) / request[name])
    if domain == ROOT or offered.get(name, 0) >= request[name]:
        return None
    scope = f"hypernode/{cluster.topology.tree.names[domain]}"
    return Refusal(Cause.NODES, "", scope, name, request[name], offered.get(name, 0))


def _short_of_subgroups(
    tree: Tree, goal: Goal, capacity: DomainCapacity, domain: int
) -> Refusal | None:
    if capacity.meets(goal)[domain]:
        return None
    for part, fitting in capacity.fitting_parts(goal):
        subgroup, twins = part.subgroup, sum(other.kind == part.kind for other in goal.parts)
        if fitting[domain] < twins:
            place = f" in {_scope(tree, subgroup.topology)}" if subgroup.topology else ""
            pods = f"{max(part.short, 1)} pods{place}"
            if twins == 1:
                beside = " beside its other pods" if subgroup.active else ""
                return Refusal(Cause.NODES, f"subgroup {subgroup} finds no room for {pods}{beside}")
            detail = f"only {fitting[domain]} of {twins} subgroups fit, each with {pods}"
            return Refusal(Cause.NODES, detail)
    return None


def _no_arrangement(tree: Tree, goal: Goal, fitting: int) -> Refusal:
    needed = goal.least.needed
    if fitting < needed:
        limits = (part.subgroup.topology for part in goal.parts)
        scopes = " or ".join(sorted({_scope(tree, limit) for limit in limits if limit}))
        where = f", with each subgroup in {scopes}" if scopes else ""
        return Refusal(Cause.NODES, f"at most {fitting} of the {needed} pods needed fit{where}")
    return Refusal(Cause.NODES, f"no way was found to fit the {needed} pods needed together")


def _scope(tree: Tree, constraint: NetworkTopology) -> str:
    limit = constraint.highest_tier_allowed
    if constraint.highest_tier_name:
        limit = tree.limit(constraint)
    return "one HyperNode" if limit is None else f"one tier-{limit} HyperNode"


def _with_faults(tree: Tree, refusal: Refusal) -> Refusal:
    if not tree.faults:
        return refusal
    first, others = min(tree.faults), len(tree.faults) - 1
    note = f"HyperNode {first} and {others} more are" if others else f"HyperNode {first} is"
    return replace(refusal, detail=f"{note} not ready; {refusal.detail}")
