"""Which pods may be moved, and at what price."""

import numpy as np

from volcano_py.cluster.arrays import Mask, Rows, Scores
from volcano_py.cluster.nodes.nodes import Nodes
from volcano_py.scheduling.eviction.victims import VictimFilter
from volcano_py.scheduling.framework.action_names import PREEMPT_ACTIONS
from volcano_py.scheduling.framework.progress import independent
from volcano_py.scheduling.session import Session

MOVE_COST = 3600
"""An accelerator-hour on top of a pod's lost work, so that few moves beat many."""


def movable(session: Session, most: int, open_nodes: Mask | None = None) -> Mask:
    """The entries of the victim table that a plan of at most so many pods might move."""
    victim_table, waiting = session.victim_table, session.cluster.scheduling_queue
    allowed: Mask = victim_table["evictable"] & victim_table["movable"]
    if (hours := session.arguments["shuffle"].max_lost_hours) is not None:
        # Only replicas are moved one by one, so an elastic gang too would lose all its work.
        lost, gangs = victim_table.work_at_risk(session.now), victim_table["gang"]
        lost = np.where(victim_table["independent"], lost, np.bincount(gangs, lost)[gangs])
        allowed &= lost <= hours * 3600
    allowed &= victim_table["independent"] | (victim_table["size"] <= most)
    if any(session.arguments[action].shield_never for action in PREEMPT_ACTIONS):
        allowed &= ~victim_table["never_preempts"]
    # Pods that wait already would take the room of the replacements.
    for gang in (*waiting.firsts(), *waiting.active):
        if gang.pending and gang.active:
            allowed[victim_table.entries_of(gang)] = False
    singles = np.flatnonzero(allowed & victim_table["independent"])
    allowed[singles] = _fit_elsewhere(session, singles, open_nodes)
    return allowed


def movable_victims(session: Session, candidates: Mask, key: object = None) -> VictimFilter:
    return VictimFilter(
        ("shuffle", key),
        candidates,
        session.victim_table["priority"],
        trims=independent,
        one_gang_first=False,
        surcharge=MOVE_COST,
    )


def accelerators_in_use(nodes: Nodes) -> Scores:
    columns = nodes.accelerator_columns
    used: Scores = (nodes.allocatable[columns] - nodes.free[columns]).sum(axis=0, dtype=np.float64)
    return used


def not_idle(nodes: Nodes) -> Mask:
    """All nodes but those that have accelerators and use none."""
    plain = ~nodes.allocatable[nodes.accelerator_columns].any(axis=0)
    busy: Mask = plain | (accelerators_in_use(nodes) > 0)
    return busy


def _fit_elsewhere(session: Session, entries: Rows, open_nodes: Mask | None) -> Mask:
    """By amounts alone. It spares the planner most of the plans that would strand a pod."""
    free, rows = session.cluster.nodes.free, session.victim_table["row"][entries]
    fits, requests = np.zeros(len(entries), bool), session.victim_table.requests[entries]
    kinds = np.ascontiguousarray(requests).view(f"V{requests.itemsize * len(free)}").ravel()
    _, firsts, kind_of = np.unique(kinds, return_index=True, return_inverse=True)
    for kind, request in enumerate(requests[firsts]):
        roomy = (free[request > 0] >= request[request > 0, None]).all(axis=0)
        homes = np.flatnonzero(roomy if open_nodes is None else roomy & open_nodes)
        if len(homes):
            fits |= (kind_of == kind) & ((rows != homes[0]) | (len(homes) > 1))
    return fits
