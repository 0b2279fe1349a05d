"""Evicts work of lower priority in its own queue, for a gang that was refused."""

from collections.abc import Hashable

from pydantic import Field

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.scheduling.actions.enqueue import admit_to_make_room
from volcano_py.scheduling.actions.reclaim import ReclaimArguments, within_limits
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.turns import make_room
from volcano_py.scheduling.eviction.victims import VictimFilter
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
    if not session.preemptors:
        return
    victim_table, strategy = session.victim_table, _Preempting(session, action)
    victim_table.refresh(session.now)
    # Most often all work has one priority, and there is nothing to plan or to review.
    top = max(gang.spec.priority for gang in session.preemptors)
    outranks = (victim_table["evictable"] & (victim_table["priority"] < top)).any()
    preemptors = (
        [gang for gang in session.preemptors if strategy.victim_filter_of(gang)] if outranks else []
    )
    held: dict[Hashable, float] = {}
    for gang in preemptors:
        # Work of lower priority must not keep out the very gang that may preempt it.
        if (
            not gang.admitted
            and (refusal := gang.refusal)
            and (victim_filter := strategy.victim_filter_of(gang))
        ):
            if (key := (victim_filter.key, refusal.resource)) not in held:
                held[key] = victim_table.held(victim_filter.candidates, refusal.resource)
            if held[key] and held[key] >= refusal.needed - refusal.available:
                for each in list(session.cluster.scheduling_queue.equivalent_to(gang)):
                    admit_to_make_room(session, each)
    if preemptors or session.cluster.holds.having(Purpose.NOMINATION):
        yield from make_room(session, action, strategy)


class _Preempting:
    """A Tactic."""

    def __init__(self, session: Session, action: str) -> None:
        self._session = session
        self._action = action
        self.forget()

    def forget(self) -> None:
        self._known: dict[Hashable, VictimFilter | None] = {}

    def why(self, gang: Gang) -> str:
        return f"its priority {gang.spec.priority} is higher in {gang.queue.scope}"

    def may_help(self, planner: Planner, preemptor: Preemptor) -> bool:
        victim_filter = self.victim_filter_of(preemptor.gang)
        return victim_filter is not None and planner.may_help(preemptor, victim_filter)

    def plan(self, planner: Planner, preemptor: Preemptor) -> Steps[Eviction | None]:
        victim_filter = self.victim_filter_of(preemptor.gang)
        return (yield from planner.plan(preemptor, victim_filter)) if victim_filter else None

    def victim_filter_of(self, gang: Gang) -> VictimFilter | None:
        if (key := (self._action, gang.queue, gang.spec.priority)) not in self._known:
            session, victim_table = self._session, self._session.victim_table
            arguments = session.arguments[self._action]
            lower = victim_table["evictable"] & (victim_table["priority"] < gang.spec.priority)
            lower &= victim_table["queue"] == victim_table.queues.get(gang.queue, -1)
            if arguments.shield_never:
                lower &= ~victim_table["never_preempts"]
            victim_filter = VictimFilter(key, lower, victim_table["priority"])
            self._known[key] = within_limits(session, victim_filter, arguments)
        return self._known[key]
