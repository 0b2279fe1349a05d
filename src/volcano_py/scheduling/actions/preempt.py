"""Evicts work of lower priority in its own queue, for a gang that was refused."""

from collections.abc import Hashable

from pydantic import Field

from volcano_py.cluster.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.scheduling.actions.enqueue import admit_to_make_room
from volcano_py.scheduling.actions.reclaim import ReclaimArguments, within_limits
from volcano_py.scheduling.eviction.claim import Claim
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.turns import make_room
from volcano_py.scheduling.eviction.victims import Grounds
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session


class PreemptArguments(ReclaimArguments):
    shield_never: bool = Field(False, alias="shieldNeverPreempting")
    # Read so that Volcano's configs load. Topology always counts, and no node is left out.
    by_topology: bool = Field(False, alias="enableTopologyAwarePreemption")
    workers: int = Field(16, alias="topologyAwarePreemptWorkerNum")
    least_percent: int = Field(10, alias="minCandidateNodesPercentage")
    least_nodes: int = Field(1, alias="minCandidateNodesAbsolute")
    most_nodes: int = Field(100, alias="maxCandidateNodesAbsolute")


def preempt(session: Session, action: str) -> Steps[None]:
    if not session.claimants:
        return
    ledger, tactic = session.ledger, _Preempting(session, action)
    ledger.refresh(session.now)
    # Most often all work has one priority, and there is nothing to plan or to review.
    top = max(gang.spec.priority for gang in session.claimants)
    outranks = (ledger["evictable"] & (ledger["priority"] < top)).any()
    claimants = [gang for gang in session.claimants if tactic.grounds_of(gang)] if outranks else []
    held: dict[Hashable, float] = {}
    for gang in claimants:
        # Work of lower priority must not keep out the very gang that may preempt it.
        if not gang.admitted and (refusal := gang.refusal) and (grounds := tactic.grounds_of(gang)):
            if (key := (grounds.key, refusal.resource)) not in held:
                held[key] = ledger.held(grounds.candidates, refusal.resource)
            if held[key] and held[key] >= refusal.needed - refusal.available:
                for each in list(session.cluster.waiting.cohort_of(gang)):
                    admit_to_make_room(session, each)
    if claimants or session.cluster.holds.having(Purpose.NOMINATION):
        yield from make_room(session, action, tactic)


class _Preempting:
    """A Tactic."""

    def __init__(self, session: Session, action: str) -> None:
        self._session = session
        self._action = action
        self.forget()

    def forget(self) -> None:
        self._known: dict[Hashable, Grounds | None] = {}

    def why(self, gang: Gang) -> str:
        return f"its priority {gang.spec.priority} is higher in {gang.queue.scope}"

    def may_help(self, planner: Planner, claim: Claim) -> bool:
        grounds = self.grounds_of(claim.gang)
        return grounds is not None and planner.may_help(claim, grounds)

    def plan(self, planner: Planner, claim: Claim) -> Steps[Eviction | None]:
        grounds = self.grounds_of(claim.gang)
        return (yield from planner.plan(claim, grounds)) if grounds else None

    def grounds_of(self, gang: Gang) -> Grounds | None:
        if (key := (self._action, gang.queue, gang.spec.priority)) not in self._known:
            session, ledger = self._session, self._session.ledger
            arguments = session.arguments[self._action]
            lower = ledger["evictable"] & (ledger["priority"] < gang.spec.priority)
            lower &= ledger["queue"] == ledger.queues.get(gang.queue, -1)
            if arguments.shield_never:
                lower &= ~ledger["never_preempts"]
            grounds = Grounds(key, lower, ledger["priority"])
            self._known[key] = within_limits(session, grounds, arguments)
        return self._known[key]
