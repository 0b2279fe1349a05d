"""Which nodes a sharded scheduler would need for the gangs that its shard has no room for.

The ordinary placement answers, in a trial over all the nodes that the shard could get. So
accelerators, selectors, topology and quota all count, and no node is drawn in vain.
"""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.arrays import OWN_SHARD_POINTS, Mask, Scores
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import NONE
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.refusal import Cause
from volcano_py.cluster.scope.node_scope import named
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.actions import ACTIONS
from volcano_py.scheduling.eviction.planner import Planner
from volcano_py.scheduling.eviction.turns import preemptors_of
from volcano_py.scheduling.memory.preemptors import may_evict
from volcano_py.scheduling.placement.demand import Demand
from volcano_py.scheduling.placement.gang import candidate_domains, place_minimum, place_surplus
from volcano_py.scheduling.placement.node_scores import NodeFinder
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.scheduler import Scheduler
from volcano_py.scheduling.session import Session

_MAX_PODS = 2000
_MAX_MISFITS = 64
_MAX_PREEMPTORS = 4


class ShardDemand(NamedTuple):
    """What a scheduler asks the sharding controller for."""

    nodes: frozenset[str] = frozenset()
    """The nodes that the waiting pods would use, including those that the shard has already."""
    waiting: Mapping[str, int] = NONE
    since: float | None = None


@dataclass(frozen=True)
class _Preference:
    scores: Scores

    def score_nodes(self, shape: Shape, eligible: Mask) -> Scores:
        return self.scores


def shard_demand(
    scheduler: Scheduler, now: float, closed: Callable[[float], set[str]]
) -> Steps[ShardDemand]:
    """`closed` gives the nodes that work which has waited since some time could not get."""
    session, cluster = scheduler.open(now), scheduler.cluster
    gangs = [
        gang
        for gang in (*cluster.scheduling_queue.unschedulable, *cluster.scheduling_queue.active)
        if gang.admitted and gang.pending and gang.refusal and gang.refusal.cause is Cause.NODES
    ]
    if not gangs:
        return ShardDemand()
    waiting: Resources = {}
    for shape, count in Counter(p.shape for gang in gangs for p in gang.pending.values()).items():
        add_to(waiting, shape.charge, count)
    oldest = min(gang.spec.created for gang in gangs)
    gangs.sort(key=session.policy.gang_sort_key)
    reasons = [(pod, pod.refusal) for gang in gangs for pod in gang.pending.values()]
    try:
        barred = closed(oldest)
        nodes, served = yield from _nodes_beyond(session, gangs, barred)
        # Older demand wins nodes from other shards. A gang that fits nowhere only gets older, so
        # the age is that of the gangs which the nodes would serve.
        since = min((gang.spec.created for gang in served), default=oldest)
        if closed(since) != barred:
            nodes, _ = yield from _nodes_beyond(session, gangs, closed(since))
    finally:
        for pod, refusal in reasons:
            pod.refusal = refusal
    return ShardDemand(frozenset(nodes), waiting, since)


def _nodes_beyond(
    session: Session, gangs: list[Gang], closed: set[str]
) -> Steps[tuple[set[str], list[Gang]]]:
    """Fill the shard first, and then one open node after another, the emptiest first."""
    cluster, nodes = session.cluster, session.cluster.nodes
    own = cluster.node_scope.shard or frozenset()
    scope = replace(
        cluster.node_scope, shard=frozenset(nodes.by_name.keys() - closed) | own, soft=False
    )
    policy = session.policy.filters_only(scope)
    fullness = ((nodes.allocatable - nodes.free) * nodes.per_unit).max(axis=0)
    policy.node_scores = [_Preference(OWN_SHARD_POINTS * named(nodes, own) - fullness)]
    with session.victim_table.reaching(scope):
        if any(ACTIONS[name].strategy for name in session.actions):
            session.victim_table.refresh(session.now)  # Before any trial places pods.
        return (yield from _nodes_for(replace(session, finder=NodeFinder(cluster, policy)), gangs))


def _nodes_for(session: Session, gangs: list[Gang]) -> Steps[tuple[set[str], list[Gang]]]:
    """Also gives the gangs that those nodes would serve."""
    misfits: dict[Hashable, Gang] = {}
    served = []
    with Trial(session.cluster) as trial:
        for gang in gangs:
            if (kind := session.policy.equivalence.gang_key(gang)) not in misfits:
                if (yield from _place(session, trial, gang)):
                    served.append(gang)
                else:
                    misfits[kind] = gang
            if len(trial.placed) >= _MAX_PODS or len(misfits) >= _MAX_MISFITS:
                break
            yield None
        wanted = {pod.node for pod in trial.placed}
        for gang in islice(misfits.values(), _MAX_PREEMPTORS):
            with session.cluster.faults.catching(gang):
                if nodes := (yield from _by_eviction(session, gang)) or _by_size(session, gang):
                    return wanted | nodes, [*served, gang]
    return wanted, served


def _place(session: Session, trial: Trial, gang: Gang) -> Steps[bool]:
    before = len(trial.placed)
    with session.cluster.faults.catching(gang):
        placement = session.placement(trial, gang, borrowing=True)
        if gang.ready or not (yield from place_minimum(placement, session.placeable(gang))):
            surplus = deque(session.placeable(gang))
            while surplus and len(trial.placed) < _MAX_PODS:
                if (yield from place_surplus(placement, surplus)):
                    break
                yield None
    return len(trial.placed) > before


def _by_eviction(session: Session, gang: Gang) -> Steps[set[str]]:
    """A scheduler evicts only inside its shard, so it must first get its victims' nodes."""
    preemptor = next(preemptors_of(session, gang), None)
    if preemptor is None or not may_evict(gang):
        return set()
    planner = Planner(session)
    for name in session.actions:
        strategy = build(session) if (build := ACTIONS[name].strategy) else None
        if strategy and (eviction := (yield from strategy.plan(planner, preemptor))):
            return {seat.node for seat in eviction.seats}
    return set()


def _by_size(session: Session, gang: Gang) -> set[str]:
    """Nodes enough to hold the gang's minimum once they have emptied."""
    nodes, finder, pods = session.cluster.nodes, session.finder, session.placeable(gang)
    demand = Demand.minimum_of(gang, pods)
    if gang.ready or demand.missing_members():
        return set()
    own = named(nodes, session.cluster.node_scope.shard or frozenset())
    with Trial(session.cluster) as trial:
        found = candidate_domains(session.placement(trial, gang, borrowing=True), pods)
    domains = [np.arange(len(nodes)) if rows is None else rows for rows in found]
    if not domains:
        return set()
    rows = max(domains, key=lambda rows: own[rows].mean())
    taken = np.zeros(len(nodes), bool)
    for shape, count in Counter(pod.shape for pod in pods[: demand.needed]).most_common():
        line = rows[np.lexsort((-finder.slots(shape, rows), ~own[rows], taken[rows]))]
        slots = finder.slots(shape, line, if_empty=True)
        if slots.sum() < count:
            return set()
        taken[line[(slots > 0) & (slots.cumsum() - slots < count)]] = True
    return {nodes.rows[row].name for row in np.flatnonzero(taken)}
