"""Evicts for gangs that were refused: `preempt` inside a queue, `reclaim` across queues."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cache

import numpy as np
from pydantic import Field

from volcano_py.cluster.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.queues import Queue
from volcano_py.scheduling.actions.allocate import BackfillArguments
from volcano_py.scheduling.actions.enqueue import admit_to_make_room
from volcano_py.scheduling.actions.shuffle import ShuffleArguments
from volcano_py.scheduling.eviction.claim import Claim
from volcano_py.scheduling.eviction.turns import OnGrounds, make_room
from volcano_py.scheduling.eviction.victims import Grounds
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session
from volcano_py.scheduling.sharing import Sharing


class ReclaimArguments(BackfillArguments, ShuffleArguments):
    max_domains: int = Field(8, ge=1, alias="maxDomains")
    whole_gangs: bool = Field(True, alias="allowWholeBundle")
    trim_surplus: bool = Field(True, alias="trimSurplus")


class PreemptArguments(ReclaimArguments):
    shield_never: bool = Field(False, alias="shieldNeverPreempting")
    # Read so that Volcano's configs load. Topology always counts, and no node is left out.
    by_topology: bool = Field(False, alias="enableTopologyAwarePreemption")
    workers: int = Field(16, alias="topologyAwarePreemptWorkerNum")
    least_percent: int = Field(10, alias="minCandidateNodesPercentage")
    least_nodes: int = Field(1, alias="minCandidateNodesAbsolute")
    most_nodes: int = Field(100, alias="maxCandidateNodesAbsolute")


def preempt(session: Session, action: str) -> Steps[None]:
    arguments, ledger = session.arguments[action], session.ledger
    holds = session.cluster.holds
    known: dict[Hashable, Grounds | None] = {}

    def grounds_of(gang: Gang) -> Grounds | None:
        key = (action, gang.queue, gang.spec.priority)
        if key not in known:
            lower = ledger["evictable"] & (ledger["priority"] < gang.spec.priority)
            lower &= ledger["queue"] == ledger.queues.get(gang.queue, -1)
            if arguments.shield_never:
                lower &= ~ledger["never_preempts"]
            known[key] = _limited(session, Grounds(key, lower, ledger["priority"]), arguments)
        return known[key]

    def why(gang: Gang) -> str:
        return f"its priority {gang.spec.priority} is higher in {gang.queue.scope}"

    if session.claimants:
        ledger.refresh(session.now)
        held: dict[Hashable, float] = {}
        for gang in session.claimants:
            # Work of lower priority must not keep out the very gang that may preempt it.
            if not gang.admitted and (refusal := gang.refusal) and (grounds := grounds_of(gang)):
                if (key := (grounds.key, refusal.resource)) not in held:
                    held[key] = ledger.held(grounds.candidates, refusal.resource)
                if held[key] and held[key] >= refusal.needed - refusal.available:
                    for each in list(session.cluster.waiting.cohort_of(gang)):
                        admit_to_make_room(session, each)
        # Most often all work has one priority, and there is nothing to plan or to review.
        if any(map(grounds_of, session.claimants)) or holds.having(Purpose.NOMINATION):
            tactic = OnGrounds(lambda claim: grounds_of(claim.gang), why, known.clear)
            yield from make_room(session, action, tactic)


def reclaim(session: Session, action: str) -> Steps[None]:
    arguments, ledger = session.arguments[action], session.ledger
    sharing = next(iter(session.policy.having(Sharing, "enableReclaimable")), None)
    if sharing is None or not session.claimants:
        return

    @cache
    def lenders(queue: Queue, names: frozenset[str]) -> Grounds | None:
        token = dict.fromkeys(names, 1)
        yielding, precedence = np.zeros((2, len(ledger.queues) + 1), np.int64)
        for other, number in ledger.queues.items():
            yielding[number] = other is not queue and sharing.may_give_up(other, token, queue)
            precedence[number] = other.anchor.priority
        candidates = ledger["evictable"] & (yielding[ledger["queue"]] > 0)
        # A queue of higher priority is reclaimed last, whatever its gangs' priorities.
        levels = (precedence[ledger["queue"]] << 32) + ledger["priority"] + 2**31
        return _limited(session, Grounds((action, queue, names), candidates, levels), arguments)

    def grounds_of(claim: Claim) -> Grounds | None:
        queue, request = claim.gang.queue, claim.demand.least_charge()
        grounds = lenders(queue, frozenset(request))
        if grounds is None or not sharing.may_reclaim(claim.gang, request):
            return None
        return replace(
            grounds,
            yields=lambda victim, freed: sharing.may_give_up(victim.queue, freed, queue, request),
        )

    def why(gang: Gang) -> str:
        return f"{gang.queue.scope} takes back what it is entitled to"

    yield from make_room(session, action, OnGrounds(grounds_of, why, lenders.cache_clear))


def _limited(session: Session, grounds: Grounds, arguments: ReclaimArguments) -> Grounds | None:
    if not grounds.candidates.any():
        return None
    cheap = session.ledger.losing_at_most(arguments.max_lost_hours, session.now)
    return replace(
        grounds,
        candidates=grounds.candidates & cheap,
        whole_gangs=arguments.whole_gangs,
        trims=lambda gang: arguments.trim_surplus,
        max_domains=arguments.max_domains,
    )
