"""Evicts work of lower priority in its own queue, for a gang that was refused."""

from collections.abc import Hashable

from pydantic import Field

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.scheduling.actions.enqueue import admission_refusal, admit_to_make_room
from volcano_py.scheduling.actions.reclaim import RECLAIM_ACTIONS, ReclaimArguments, reclaiming
from volcano_py.scheduling.eviction.notice import Among, GivesNotice
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.turns import make_room
from volcano_py.scheduling.eviction.victims import VictimFilter
from volcano_py.scheduling.framework.arguments import ignored
from volcano_py.scheduling.framework.hooks import Starving
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session


class PreemptArguments(ReclaimArguments):
    shield_never: bool = Field(
        False,
        alias="shieldNeverPreempting",
        description="Whether pods with preemptionPolicy Never are neither preempted nor moved.",
    )
    by_topology: bool = ignored(False, "enableTopologyAwarePreemption", "topology always counts")
    workers: int = ignored(16, "topologyAwarePreemptWorkerNum", "there are no workers")
    least_percent: int = ignored(10, "minCandidateNodesPercentage", "no node is left out")
    least_nodes: int = ignored(1, "minCandidateNodesAbsolute", "no node is left out")
    most_nodes: int = ignored(100, "maxCandidateNodesAbsolute", "no node is left out")


def preempt(session: Session, action: str) -> Steps[None]:
    if not session.preemptors:
        return
    victim_table, strategy = session.victim_table, Preempting(session, action)
    victim_table.refresh(session.now)
    # Most often all work has one priority, and there is nothing to plan or to review.
    top = max(gang.spec.priority for gang in session.preemptors)
    unprotected = victim_table["evictable"] | victim_table["evictable_later"]
    outranks = (unprotected & (victim_table["priority"] < top)).any()
    preemptors = (
        [gang for gang in session.preemptors if strategy.victim_filter_of(gang)] if outranks else []
    )
    for gang in sorted((g for g in preemptors if not g.admitted), key=session.policy.gang_sort_key):
        for each in list(session.cluster.scheduling_queue.equivalent_to(gang)):
            if not (strategy.could_free_quota_for(each) and admit_to_make_room(session, each)):
                break
    if preemptors or session.cluster.holds.having(Purpose.NOMINATION):
        yield from make_room(session, action, strategy)
        yield from strategy.promise_starts()


class Preempting(GivesNotice):
    """The EvictionStrategy whose victims have a lower priority, in the preemptor's queue."""

    def __init__(self, session: Session, action: str) -> None:
        listed = (reclaiming(session, name) for name in session.actions if name in RECLAIM_ACTIONS)
        self._reclaiming = next(listed, None)
        super().__init__(session, action)

    def forget(self) -> None:
        self._known: dict[Hashable, VictimFilter | None] = {}
        self._held: dict[Hashable, float] = {}
        if self._reclaiming:
            self._reclaiming.forget()

    def could_free_quota_for(self, gang: Gang) -> bool:
        """Work of lower priority must not keep out the very gang that may preempt it."""
        session, victims = self._session, self.victim_filter_of(gang)
        # The refusal on show may be stale.
        if not (victims and (refusal := admission_refusal(session, gang))):
            return False
        if (key := (victims.key, refusal.resource)) not in self._held:
            self._held[key] = session.victim_table.held(victims.candidates, refusal.resource)
        return self._held[key] > 0 and self._held[key] >= refusal.needed - refusal.available

    def why(self, gang: Gang) -> str:
        return f"its priority {gang.spec.priority} is higher in {gang.queue.scope}"

    def may_help(self, planner: Planner, preemptor: Preemptor) -> bool:
        victim_filter = self.victim_filter_of(preemptor.gang)
        return (
            victim_filter is not None
            and self._starving(preemptor.gang)
            and planner.may_help(preemptor, victim_filter)
        )

    def plan(self, planner: Planner, preemptor: Preemptor) -> Steps[Eviction | None]:
        """A queue takes back what it has lent before it hurts its own work, and gives no notice."""
        own = self.victim_filter_of(preemptor.gang)
        if own is None or not self._starving(preemptor.gang):
            return None
        if self._reclaiming and (
            eviction := (yield from self._reclaiming.plan_without_notice(planner, preemptor))
        ):
            return eviction
        return (yield from super().plan(planner, preemptor))

    def plan_among(
        self, planner: Planner, preemptor: Preemptor, among: Among
    ) -> Steps[Eviction | None]:
        victim_filter = self.victim_filter_of(preemptor.gang, among)
        return (yield from planner.plan(preemptor, victim_filter)) if victim_filter else None

    def victim_filter_of(self, gang: Gang, among: Among = Among.EVENTUAL) -> VictimFilter | None:
        if (key := (self._action, gang.queue, gang.spec.priority, among)) not in self._known:
            victim_table = self._session.victim_table
            lower = self._evictable(among) & (victim_table["priority"] < gang.spec.priority)
            lower &= victim_table["queue"] == victim_table.queues.get(gang.queue, -1)
            if self._session.arguments[self._action].shield_never:
                lower &= ~victim_table["never_preempts"]
            victim_filter = VictimFilter(key, lower, victim_table["priority"])
            self._known[key] = self._within_limits(victim_filter, among)
        return self._known[key]

    def _starving(self, gang: Gang) -> bool:
        return all(plugin.starving(gang) for plugin in self._session.policy.having(Starving))
