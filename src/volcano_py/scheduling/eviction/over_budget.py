"""Takes back the accelerators on which work was started after its queue's budget was spent."""

from functools import cache

import numpy as np

from volcano_py.cluster.arrays import Mask
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.spent_budget import SpentBudget
from volcano_py.scheduling.eviction.notice import Among, GivesNotice
from volcano_py.scheduling.eviction.planner import Eviction, Planner
from volcano_py.scheduling.eviction.preemptor import Preemptor
from volcano_py.scheduling.eviction.victims import VictimFilter
from volcano_py.scheduling.framework.spent_budgets import charged_for_accelerators, nodes_under
from volcano_py.scheduling.plan import Steps


class OverBudget(GivesNotice):
    """The EvictionStrategy that `reclaim` tries first.

    Work that was started beyond a budget may use only what is idle. So any queue that has its
    budgets left may take its room, whatever the shares of the two queues.
    """

    def forget(self) -> None:
        self._victim_filter = cache(self._new_victim_filter)

    def why(self, gang: Gang) -> str:
        return "this pod was started on idle accelerators, after its queue's budget was spent"

    def may_help(self, planner: Planner, preemptor: Preemptor) -> bool:
        victim_filter = None if preemptor.gang.queue.spent else self._victim_filter(Among.EVENTUAL)
        return victim_filter is not None and planner.may_help(preemptor, victim_filter)

    def plan_among(
        self, planner: Planner, preemptor: Preemptor, among: Among
    ) -> Steps[Eviction | None]:
        if preemptor.gang.queue.spent or not (victim_filter := self._victim_filter(among)):
            return None
        return (yield from self._search(planner, preemptor, victim_filter, among))

    def _new_victim_filter(self, among: Among) -> VictimFilter | None:
        victim_table = self._session.victim_table
        late = np.zeros(len(victim_table.members), bool)
        for queue, number in victim_table.queues.items():
            for budget in (budget for budget in queue.spent if not budget.waits):
                late |= self._started_beyond(budget, victim_table["queue"] == number)
        candidates = self._evictable(among) & late
        victim_filter = VictimFilter(("budget", among), candidates, victim_table["priority"])
        return self._within_limits(victim_filter, among)

    def _started_beyond(self, budget: SpentBudget, of_queue: Mask) -> Mask:
        """Replicas count singly. Any other gang is spared if one of its pods started in time."""
        victim_table = self._session.victim_table
        gangs, placed = victim_table["gang"], of_queue & (victim_table["row"] >= 0)
        early = placed & (victim_table["started"] < budget.since)
        using = placed & nodes_under(self._session.cluster, budget)[victim_table["row"]]
        for entry in np.flatnonzero(using).tolist():
            using[entry] = charged_for_accelerators([victim_table.member(entry)[1]])
        whole = placed & np.isin(gangs, gangs[using]) & ~np.isin(gangs, gangs[early])
        return np.where(victim_table["independent"], using & ~early, whole)
