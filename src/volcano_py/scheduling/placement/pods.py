"""The one routine that places a gang's pods, inside a trial."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from volcano_py.api.quantity import Resources, accelerators
from volcano_py.cluster.arrays import Rows
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.framework.policy import Policy
from volcano_py.scheduling.placement.backtracking import Backtracking, StepBudget
from volcano_py.scheduling.placement.demand import Demand, Tally
from volcano_py.scheduling.placement.node_scores import NodeFinder
from volcano_py.scheduling.plan import Steps

_PODS_PER_PAUSE = 64


@dataclass(slots=True)
class Placement:
    """One try at placing pods of one gang. With `borrowing`, its queue may go over its share.

    Like every function named `place...`, its methods give the Refusal, or None for success.
    """

    cluster: Cluster
    policy: Policy
    finder: NodeFinder
    trial: Trial
    gang: Gang
    borrowing: bool
    budget: StepBudget | None = None
    """Set if this try is one of many, whose searches must be bounded as a whole."""

    def place(
        self, demand: Demand, within: Rows | None = None, budget: StepBudget | None = None
    ) -> Steps[Refusal | None]:
        """Meet the whole demand on the given rows, or leave the trial as it was and say why.

        The pods first take their best nodes in order. If that fails and order could matter, a
        search looks for any arrangement at all.
        """
        least = demand.least_charge()
        if refusal := self.over_quota(least) or self._over_model_quota(demand, least):
            return refusal
        if demand.needed > 1 and (refusal := self.too_few_slots(demand, within)):
            return refusal
        mark = self.trial.mark()
        refusal = yield from self.place_in_order(demand, within)
        if refusal:
            self.trial.roll_back(mark)
            if demand.needed > 1 and not self.policy.equivalence.interchangeable(demand.pods):
                budget = budget or self.budget or StepBudget(len(demand.pods))
                if (yield from self.arrange(demand, within, budget)):
                    return None
        return refusal

    def arrange(
        self,
        demand: Demand,
        within: Rows | None,
        budget: StepBudget,
        confined: Mapping[Pod, Rows | None] = {},
    ) -> Steps[bool]:
        """Meet the demand in any way at all, whatever the scores, or leave the trial as it was."""
        if budget.steps <= 0:
            return False
        search = Backtracking(
            self.policy.equivalence, self.finder, self.trial, self.gang, demand, budget, confined
        )
        found = yield from search.find(within, self.over_quota)
        budget.steps += found * demand.needed  # Only detours count against later searches.
        return found

    def place_in_order(self, demand: Demand, within: Rows | None = None) -> Steps[Refusal | None]:
        """Give each pod its best node until the demand is met. What was placed stays placed."""
        tally, refusal = Tally(demand), None
        shape = demand.pods[0].shape
        mixed = any(pod.shape is not shape for pod in demand.pods)
        # A run is the best nodes for several equal pods, found in one pass. It is valid only if all
        # those pods are placed, in order.
        in_runs = not mixed and (not demand.by_role or len(demand.pods) == demand.needed)
        run: list[int] = []
        for number, pod in enumerate(demand.pods, 1):
            if not tally.wants(pod):
                continue
            if in_runs and not run and tally.needed > 1:
                ahead = demand.pods[number - 1 : number - 1 + tally.needed]
                run = self.finder.best_for_run(ahead, within)[::-1]
                in_runs = bool(run)
            if mixed and (over := self.over_quota(pod.shape.charge)):
                refusal = refusal or over
            elif (row := run.pop() if run else self.finder.best(pod, within)) is None:
                refusal = refusal or self._no_node(
                    pod, demand, demand.needed - tally.needed, within
                )
            else:
                self.trial.place(self.gang, pod, row)
                tally.add(pod)
                if not tally.needed:
                    return None
            # A pod's rules about other pods can cost a pass over all of those.
            if number % _PODS_PER_PAUSE == 0 or pod.relations:
                yield None
        return refusal or demand.missing_members()

    def over_quota(self, request: Resources) -> Refusal | None:
        """The queue's capability holds whichever plugins are listed."""
        return self.gang.queue.over_capability(request) or self.policy.over_quota(
            self.gang, request, borrowing=self.borrowing
        )

    def _over_model_quota(self, demand: Demand, least: Resources) -> Refusal | None:
        if not self.cluster.models.masks or not (count := accelerators(least)):
            return None
        rows = np.arange(len(self.cluster.nodes))
        shapes = {pod.shape for pod in demand.pods if accelerators(pod.shape.request)}
        usable = (self.finder.slots(shape, rows, if_empty=True) > 0 for shape in shapes)
        return self.policy.model_quota.refusal(count, usable, self.over_quota)

    def too_few_slots(self, demand: Demand, within: Rows | None) -> Refusal | None:
        """Refuse a large gang without placing most of it first."""
        shapes = Counter(pod.shape for pod in demand.pods)
        room, tightest = 0, None
        for shape, pods in shapes.items():
            feasible = self.finder.feasible(shape)
            rows = np.flatnonzero(feasible) if within is None else within[feasible[within]]
            slots = len(rows) if len(rows) >= pods else int(self.finder.slots(shape, rows).sum())
            room += min(slots, pods)
            if slots < pods:
                tightest = tightest or shape
        if room >= demand.needed:
            return self._too_few_domains(demand, shapes, within)
        pod = next(pod for pod in demand.pods if pod.shape is tightest)
        return self._no_node(pod, demand, room, within)

    def _too_few_domains(
        self, demand: Demand, shapes: Iterable[Shape], within: Rows | None
    ) -> Refusal | None:
        equivalence = self.policy.equivalence
        if (label := equivalence.parting_label(demand.pods)) is None:
            return None
        rows = np.arange(len(self.cluster.nodes)) if within is None else within
        slots = np.sum([self.finder.slots(shape, rows) for shape in shapes], axis=0)
        if (room := equivalence.one_to_a_domain(slots, label, rows)) >= demand.needed:
            return None
        refusal = self._no_node(demand.pods[0], demand, room, within)
        apart = (
            f"their anti-affinity allows one to each {label}" if label else "they share a host port"
        )
        return replace(refusal, detail=refusal.detail.replace(" fit;", f" fit, since {apart};"))

    def _no_node(self, pod: Pod, demand: Demand, fitted: int, within: Rows | None) -> Refusal:
        for supply in pod.needs:
            if over := supply.over_quota(pod):
                return over
        total = len(self.cluster.nodes) if within is None else len(within)
        reasons = self.finder.diagnose(pod, within)
        detail = f"{total - sum(count for _, count in reasons)}/{total} nodes are available"
        if demand.needed > 1:
            detail = f"only {fitted} of the {demand.needed} pods needed fit; {detail}"
        return Refusal(Cause.NODES, detail, nodes=reasons, eviction_helps=True)
