"""Meets a goal inside one domain, giving each subgroup a domain of its own within it.

Subgroups take their best domains one after another. At a dead end the search first tries to
pack the pods already placed more tightly, then takes back its latest choice. Both spend budget.
Without budget it only goes forward, and gives up once its failures pass a fixed overdraft.
"""

from collections.abc import Generator, Hashable
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from volcano_py.cluster.arrays import Mask, Rows
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.placement.backtracking import StepBudget
from volcano_py.scheduling.placement.demand import Demand, Tally
from volcano_py.scheduling.placement.pods import Placement
from volcano_py.scheduling.placement.topology.domain_capacity import DomainCapacity
from volcano_py.scheduling.placement.topology.goal import Goal, Needs, Part
from volcano_py.scheduling.plan import Steps

_T = TypeVar("_T")
_MAX_REPACKED_PODS = 64
_NODES_PER_STEP = 32


class _Position(NamedTuple):
    next_part: int
    needs: Needs
    barred: frozenset[Hashable]
    """Choices that failed for one part, and so would fail for the parts that are equal to it."""


_Moves: TypeAlias = Generator[_Position | None, None, None]
"""Makes each move from a position in turn and yields where it leads, or None to pause."""

_MET = _Position(0, Needs(), frozenset())


class SubgroupSearch:
    def __init__(self, placement: Placement, goal: Goal, within: Rows | None) -> None:
        self.refusal: Refusal | None = None
        """The first refusal that was met. One for quota wins, since borrowing may get round it."""
        self._placement = placement
        self._trial = placement.trial
        self._topology = placement.cluster.topology
        self._tree = self._topology.tree
        self._goal = goal
        self._within = within
        alike = placement.policy.equivalence.interchangeable
        self._mixed = bool(goal.parts) and not alike(goal.least.pods)
        self._mark, self._placed_before = self._trial.mark(), len(self._trial.placed)
        self._confined: dict[Pod, Rows | None] = {}
        self._budgets: dict[int, StepBudget] = {}
        self._largest = max([len(goal.loose), *(len(part.pods) for part in goal.parts)])
        # Enough to fail once in every domain, so that the last one is not out of reach.
        self._overdraft = StepBudget(self._largest).steps + len(self._tree) * self._largest

    def rows(self, domain: int) -> Rows | None:
        rows = self._tree.rows(domain)
        if len(rows) == len(self._tree.homes):
            return self._within
        if self._within is None:
            return rows
        return np.intersect1d(rows, self._within, assume_unique=True)

    def find(self, domain: int) -> Steps[bool]:
        """Leave the goal met in the trial, or leave the trial as it was."""
        # A hopeless search in one tier must not starve the next.
        budget = self._budgets.setdefault(self._tree.tiers[domain], StepBudget(self._largest))
        self._domain, self._budget = domain, budget
        # A stack and not recursion, since a gang can have thousands of subgroups.
        stack = [self._moves(_Position(0, self._goal.needs, frozenset()))]
        while stack and budget.steps > -self._overdraft:
            try:
                position = next(stack[-1])
            except StopIteration:
                stack.pop()
                if budget.steps <= 0:
                    break
                continue
            if position and not position.needs:
                return True
            if position:
                stack.append(self._moves(position))
            yield None
        self._trial.roll_back(self._mark)
        return False

    def _moves(self, position: _Position) -> _Moves:
        goal, (start, needs, barred) = self._goal, position
        if goal.within_reach(needs, len(goal.parts)):
            for seated in self._seatings(goal.loose_demand(needs), self._domain):
                yield _MET if seated else None
        for index in range(start, len(goal.parts)):
            part = goal.parts[index]
            if not goal.within_reach(needs, index):
                return
            for demand in () if part.kind in barred else goal.demands(needs, index):
                if not (domains := self._domains(part, demand)):
                    self._budget.steps -= 1
                    yield None
                for domain in domains:
                    if (choice := (part.kind, demand.needed, domain)) not in barred:
                        for seated in self._seatings(demand, domain):
                            left = needs - part.meets(seated) if seated else None
                            yield None if left is None else _Position(index + 1, left, barred)
                        barred |= {choice}
            barred |= {part.kind}

    def _domains(self, part: Part, demand: Demand) -> list[int]:
        anchor = self._topology.footprint(part.subgroup).anchor
        allowed = self._tree.allowed(part.subgroup.topology, anchor, self._domain)
        capacity = DomainCapacity(self._placement, self.rows(self._domain))
        promising = capacity.holds(demand)
        if self._may_repack():
            promising |= self._worth_repacking(capacity, demand)
        return capacity.ranked(allowed & promising, part.pods, allowed)

    def _may_repack(self) -> bool:
        placed = len(self._trial.placed) - self._placed_before
        return self._mixed and 0 < placed <= _MAX_REPACKED_PODS and self._budget.steps > 0

    def _worth_repacking(self, capacity: DomainCapacity, demand: Demand) -> Mask:
        """The domains that hold some of our own pods, and in total have room for the demand."""
        ours = np.bincount(self._seats()[1], minlength=len(self._tree.homes))
        return capacity.enough_in_total(demand) & (self._tree.totals(ours) > 0)

    def _seatings(self, demand: Demand, domain: int) -> Generator[list[Pod] | None, None, None]:
        """Place the demand and yield its pods, or None to pause. Once resumed, take it back."""
        trial, rows = self._trial, self.rows(domain)
        mark, count = trial.mark(), len(trial.placed)
        self._confined |= dict.fromkeys(demand.pods, rows)
        refusal = yield from _pauses(self._placement.place(demand, rows, self._budget))
        if refusal is None:
            yield trial.placed[count:]
            trial.roll_back(mark)
            self._budget.steps -= int(self._tree.sizes[self._domain]) // _NODES_PER_STEP
        else:
            if not self.refusal or refusal.cause is not Cause.NODES:
                self.refusal = refusal
            if self._may_repack():
                yield from self._repackings(demand)
        self._budget.steps -= demand.needed
        yield None

    def _repackings(self, demand: Demand) -> Generator[list[Pod] | None, None, None]:
        """As `_seatings`, but the pods placed so far may move within their domains."""
        trial, placement = self._trial, self._placement
        earlier, rows = self._seats()
        new = _smallest(demand)
        together = Demand([*earlier, *new], len(earlier) + len(new))
        trial.roll_back(self._mark)
        search = placement.arrange(together, self.rows(self._domain), self._budget, self._confined)
        if (yield from _pauses(search)):
            yield new
            trial.roll_back(self._mark)
        self._budget.steps -= len(earlier)
        for pod, row in zip(earlier, rows.tolist(), strict=True):
            trial.place(placement.gang, pod, row)

    def _seats(self) -> tuple[list[Pod], Rows]:
        pods, nodes = self._trial.placed[self._placed_before :], self._placement.cluster.nodes
        return pods, np.array([nodes.by_name[pod.node].row for pod in pods], np.intp)


def _smallest(demand: Demand) -> list[Pod]:
    """The pods that meet the demand with the least."""
    chosen, tally = [], Tally(demand)
    for pod in sorted(demand.pods, key=lambda pod: sum(pod.shape.request.values())):
        if tally.wants(pod):
            tally.add(pod)
            chosen.append(pod)
    return chosen


def _pauses(steps: Steps[_T]) -> Generator[None, None, _T]:
    """Placing yields no plans, only pauses."""
    return cast(Generator[None, None, _T], steps)
