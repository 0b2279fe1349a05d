"""Searches for any way to fit a gang whose pods did not fit one after another.

Pods go hardest first, each to its tightest node. The search then allows one detour from that
rule, then two, and so on: a few early wrong turns are the usual cause of failure, and plain
backtracking would spend its whole budget on the last pods. Nodes that are alike count as one.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from volcano_py.api.quantity import Resources
from volcano_py.cluster.arrays import RULED_OUT, Mask, Rows
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Refusal
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.framework.equivalence import Equivalence
from volcano_py.scheduling.placement.demand import Demand, Tally
from volcano_py.scheduling.placement.node_scores import NodeFinder
from volcano_py.scheduling.plan import Steps

_BASE_STEPS = 2000
_STEPS_PER_POD = 4
_STEPS_PER_PAUSE = 32
_SKIP = -1


class StepBudget:
    """The steps that the searches for one gang may still take between them."""

    def __init__(self, pods: int) -> None:
        self.steps = _BASE_STEPS + _STEPS_PER_POD * pods


class Backtracking:
    """One search for one demand. `find` runs it."""

    def __init__(
        self,
        equivalence: Equivalence,
        finder: NodeFinder,
        trial: Trial,
        gang: Gang,
        demand: Demand,
        budget: StepBudget,
        confined: Mapping[Pod, Rows | None] = {},
    ) -> None:
        """`confined` keeps some pods to rows of their own."""
        self._equivalence = equivalence
        self._cluster = equivalence.cluster
        self._finder = finder
        self._trial = trial
        self._gang = gang
        self._demand = demand
        self._tally = Tally(demand)
        self._budget = budget
        self._confined = confined
        self._kinds = self._sort_into_kinds(demand.pods)
        self._taken: list[tuple[Pod, int, int, int]] = []
        self._successors: dict[tuple[int, int], int] = {}
        self._dead_ends: dict[tuple[int, bytes], int] = {}

    def find(
        self, within: Rows | None, over_quota: Callable[[Resources], Refusal | None]
    ) -> Steps[bool]:
        """Leave an arrangement in the trial, or leave the trial as it was."""
        self._over_quota = over_quota
        self._group_rows(within)
        if not self._enough_in_total():
            return False
        self._pods = self._hardest_first()
        for detours in range(len(self._pods) + 1):
            self._cut_short = False
            self._dead_ends.clear()
            if (yield from self._probe(0, detours)):
                return True
            if not self._cut_short or self._budget.steps <= 0:
                break
        return False

    def _sort_into_kinds(self, pods: Sequence[Pod]) -> dict[Pod, int]:
        """Number the pods so that equal numbers can stand in for each other."""
        rules = dict.fromkeys(pod.relations for pod in pods if pod.relations)
        self._topology_keys = {rule.topology_key for r in rules for rule in r.rules}
        kinds: dict[Hashable, int] = {}
        return {
            pod: kinds.setdefault((key, id(self._confined.get(pod))), len(kinds))
            for pod, key in zip(pods, self._equivalence.pod_keys(pods), strict=True)
        }

    def _group_rows(self, within: Rows | None) -> None:
        """Find the rows that any pod fits, and give those that are alike the same number."""
        nodes, finder = self._cluster.nodes, self._finder
        self._samples = {kind: pod for pod, kind in reversed(self._kinds.items())}
        samples = self._samples.values()
        self._open = {kind: self._open_to(pod) for kind, pod in self._samples.items()}
        fits = np.array(
            [finder.feasible(p.shape) & self._open[k] for k, p in self._samples.items()]
        )
        rows = np.arange(len(nodes)) if within is None else within
        self._rows = rows = rows[fits[:, rows].any(axis=0)]
        self._rivals = fits.sum(axis=0)
        self._slots = {
            kind: int(finder.slots(pod.shape, rows[self._open[kind][rows]]).sum())
            for kind, pod in self._samples.items()
        }
        rules = self._equivalence.pod_rules
        if any(pod.needs or any(rule.applies_to(pod) for rule in rules) for pod in samples):
            self._likeness = np.arange(len(nodes))  # No two nodes count as alike.
            return
        traits = [*nodes.free, *fits, *(finder.scores(pod) > RULED_OUT for pod in samples)]
        for key in self._topology_keys:
            domains = nodes.domains(key)
            alone = np.bincount(domains.codes)[domains.codes] == 1
            traits.append(np.where(alone & domains.present, -1, domains.codes))
        self._likeness = np.zeros(len(nodes), np.intp)
        self._likeness[rows] = np.unique(np.array(traits)[:, rows], axis=1, return_inverse=True)[1]

    def _open_to(self, pod: Pod) -> Mask:
        rows = self._confined.get(pod)
        allowed = np.full(len(self._cluster.nodes), rows is None)
        if rows is not None:
            allowed[rows] = True
        return allowed & self._finder.supplied(pod) if pod.needs else allowed

    def _enough_in_total(self) -> bool:
        nodes = self._cluster.nodes
        free = nodes.free[:, self._rows].clip(0).sum(axis=1, dtype=np.float64)
        return all(
            name in nodes.resources and free[nodes.resources[name]] * (1 + 1e-9) >= amount
            for name, amount in self._demand.least_request().items()
        )

    def _hardest_first(self) -> list[Pod]:
        """Order the easiest set that would meet the demand, and put the spare pods after it."""
        kinds, slots, depth = self._kinds, self._slots, self._affinity_depths()
        needed, tally = set(), Tally(self._demand)
        for pod in sorted(kinds, key=lambda pod: -slots[kinds[pod]]):
            if tally.wants(pod):
                tally.add(pod)
                needed.add(pod)
        # Affinity is sorted on first, since a needed pod may require a spare one beside it.
        return sorted(
            kinds,
            key=lambda pod: (depth[kinds[pod]], pod not in needed, slots[kinds[pod]], kinds[pod]),
        )

    def _affinity_depths(self) -> Counter[int]:
        """Put each kind behind the kinds that its required affinity waits for."""
        picks, awaited = self._cluster.affinity_index.picks, {}
        for kind, pod in self._samples.items():
            wanted = (
                tuple(t.query for t in pod.relations.required_affinity) if pod.relations else ()
            )
            if wanted:
                others = {k for k, other in self._samples.items() if picks(wanted, other)}
                # Kubernetes lets a pod that matches its own affinity start alone, but only while no
                # other pod matches. So such a kind goes first.
                awaited[kind] = set() if kind in others else others
        depth = Counter({kind: -1 for kind, others in awaited.items() if not others})
        for _ in awaited:
            for kind, others in awaited.items():
                if others:
                    depth[kind] = 1 + min(depth[other] for other in others)
        return depth

    def _probe(self, start: int, detours: int) -> Steps[bool]:
        depth, index = len(self._taken), start
        while self._tally.needed and self._budget.steps > 0 and index < len(self._pods):
            self._budget.steps -= 1
            if self._budget.steps % _STEPS_PER_PAUSE == 0:
                yield None
            touched = self._likeness[[row for _, row, _, _ in self._taken]]
            state = (index, np.sort(touched).tobytes())
            if self._dead_ends.get(state, -1) >= detours:
                break
            self._dead_ends[state] = detours
            options = self._options(index)
            if not options:
                break
            self._cut_short |= len(options) > 1 and not detours
            for option in options[1:] if detours else ():
                before = len(self._taken)
                if (yield from self._probe(self._take(index, option), detours - 1)):
                    return True
                self._give_back(before)
                if self._budget.steps <= 0:
                    break
            index = self._take(index, options[0])
        if self._tally.needed:
            self._give_back(depth)
        return not self._tally.needed

    def _options(self, index: int) -> list[int]:
        """One row of each likeness that the pod fits, tightest first, then perhaps skipping it."""
        pod, nodes = self._pods[index], self._cluster.nodes
        options: list[int] = []
        if self._tally.wants(pod) and not self._over_quota(pod.shape.charge):
            rows = self._rows[self._open[self._kinds[pod]][self._rows]]
            rows = rows[self._finder.scores(pod)[rows] > RULED_OUT]
            rows = rows[np.unique(self._likeness[rows], return_index=True)[1]]
            slots = self._finder.slots(pod.shape, rows)
            # Nodes that few other kinds of pod can use are the cheapest to spend.
            order = np.lexsort((rows, *nodes.free[:, rows], slots, self._rivals[rows]))
            options = rows[order].tolist()
        rest = self._pods[self._next_kind(index) :]
        roles = Counter(other.role for other in rest) if self._tally.by_role else Counter[str]()
        if len(rest) >= self._tally.needed and all(
            roles[role] >= count for role, count in self._tally.by_role.items()
        ):
            options.append(_SKIP)
        return options

    def _take(self, index: int, option: int) -> int:
        """Act on an option, and give the index of the pod that comes next."""
        if option == _SKIP:
            return self._next_kind(index)  # Skip the equal pods too.
        pod, likeness = self._pods[index], int(self._likeness[option])
        self._taken.append((pod, option, likeness, self._trial.mark()))
        self._trial.place(self._gang, pod, option)
        self._tally.add(pod)
        fresh = len(self._likeness) + len(self._successors)
        self._likeness[option] = self._successors.setdefault((likeness, self._kinds[pod]), fresh)
        return index + 1

    def _give_back(self, depth: int) -> None:
        while len(self._taken) > depth:
            pod, row, likeness, mark = self._taken.pop()
            self._likeness[row] = likeness
            self._trial.roll_back(mark)
            self._tally.add(pod, -1)

    def _next_kind(self, index: int) -> int:
        kind = self._kinds[self._pods[index]]
        while index < len(self._pods) and self._kinds[self._pods[index]] == kind:
            index += 1
        return index
