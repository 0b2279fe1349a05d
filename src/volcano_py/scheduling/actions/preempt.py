"""Evicts work of lower priority in its own queue, for a gang that was refused."""

import math
from collections.abc import Hashable

from pydantic import Field

from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Purpose
from volcano_py.cluster.pods.pod import total_charge
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.actions.enqueue import admission_refusal, admit_to_make_room
from volcano_py.scheduling.actions.preempt_and_reclaim import preempt_and_reclaim
from volcano_py.scheduling.actions.reclaim import ReclaimArguments, reclaiming
from volcano_py.scheduling.eviction.notice import Among, GivesNotice
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.promises import promise_starts
from volcano_py.scheduling.eviction.turns import make_room
from volcano_py.scheduling.eviction.victims import VictimFilter
from volcano_py.scheduling.framework.action_names import RECLAIM_ACTIONS
from volcano_py.scheduling.framework.arguments import ignored
from volcano_py.scheduling.framework.hooks import Starving
from volcano_py.scheduling.framework.progress import worth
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
        yield from promise_starts(session, strategy)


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
        """Whether the work that the gang may evict holds enough for the gang to be admitted."""
        session, victims = self._session, self.victim_filter_of(gang)
        # The refusal on show may be stale.
        if not (victims and (refusal := admission_refusal(session, gang))):
            return False
        if (key := (victims.key, refusal.resource)) not in self._held:
            self._held[key] = session.victim_table.held(victims.candidates, refusal.resource)
        own = self._held[key]
        lacking = refusal.needed - refusal.available - own
        return own > 0 and (lacking <= 0 or lacking <= self._reclaimable(gang, refusal, own))

    def why(self, gang: Gang) -> str:
        return f"its priority {gang.spec.priority} is higher in {gang.queue.scope}"

    def may_help(self, planner: Planner, preemptor: Preemptor) -> bool:
        own = self.victim_filter_of(preemptor.gang)
        if own is None or not self._starving(preemptor.gang):
            return False
        if (borrowed := self._borrowed_beyond_share(preemptor)) is not None:
            key = own.key, *preemptor.demand.least_charge()
            own = VictimFilter(key, own.candidates | borrowed, own.levels)
        return planner.may_help(preemptor, own)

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
        """A plan that also reclaims wins if it takes less from the gang's own queue."""
        if (own := self.victim_filter_of(preemptor.gang, among)) is None:
            return None
        alone = yield from self._search(planner, preemptor, own, among)
        if not self._reclaiming or (alone and not alone.victims):
            return alone
        if self._borrowed_beyond_share(preemptor) is None:
            return alone
        own, limit = own.after(planner.earlier), math.inf
        if alone:
            limit = worth(total_charge(alone.victims))
        self._reclaiming.forget()
        both = yield from preempt_and_reclaim(preemptor, own, self._reclaiming, among, limit)
        self._reclaiming.forget()
        return both or alone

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

    def _borrowed_beyond_share(self, preemptor: Preemptor) -> Mask | None:
        """The borrowers' entries, if the preemptor's queue is too full for it to reclaim them."""
        if not self._reclaiming:
            return None
        borrowed = self._reclaiming.borrowed(preemptor.gang, preemptor.demand.least_charge())
        return None if borrowed is None or self._reclaiming.is_entitled(preemptor) else borrowed

    def _reclaimable(self, gang: Gang, refusal: Refusal, preempted: float) -> float:
        """How much of what keeps it out the gang could reclaim, after preempting so much."""
        name, shares = refusal.resource, self._session.policy.shares
        if not (self._reclaiming and shares and refusal.cause is Cause.NODES):
            return 0
        used = gang.queue.usage(admitting=True).get(name, 0) - preempted
        if used + refusal.needed > shares.deserved(gang.queue).get(name, 0):
            return 0
        borrowed = self._reclaiming.borrowed(gang, {name: refusal.needed})
        return 0 if borrowed is None else self._session.victim_table.held(borrowed, name)

    def _starving(self, gang: Gang) -> bool:
        return all(plugin.starving(gang) for plugin in self._session.policy.having(Starving))
