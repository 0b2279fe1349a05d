"""What a waiting gang needs room for: a quick bound on it, and the proof."""

from collections import Counter, deque
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from volcano_py.cluster.arrays import Mask, Rows, Scores
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.holds import Seat
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.refusal import Refusal
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.placement.backtracking import StepBudget
from volcano_py.scheduling.placement.demand import Demand, Tally
from volcano_py.scheduling.placement.gang import candidate_domains, place_minimum, place_surplus
from volcano_py.scheduling.placement.pods import Placement
from volcano_py.scheduling.placement.topology.goal import Goal
from volcano_py.scheduling.plan import Steps
from volcano_py.scheduling.session import Session


def waiting_since(gang: Gang) -> float:
    """When a gang that runs nothing began to wait. A restart of the scheduler does not change it.

    A gang that ran for a week and was then evicted has waited only since its pods were replaced.
    """
    return max(gang.spec.created, min((pod.created for pod in gang.pending.values()), default=0))


class Preemptor:
    """What room is being sought for: an unready gang's minimum, or one more pod of a ready gang."""

    def __init__(self, session: Session, gang: Gang, pods: list[Pod]) -> None:
        self.session = session
        self.gang = gang
        self.pods = pods
        self.refusal: Refusal | None = None
        """Why the last proof failed."""
        self.surplus = gang.ready
        if self.surplus:
            self.demand = Demand(pods, 1)
        elif gang.spec.subgroups:
            self.demand = Goal.minimum_of(session.policy.equivalence, gang, pods).least
        else:
            self.demand = Demand.minimum_of(gang, pods)
        self._budget = StepBudget(4 * len(pods))
        self._parting_label = session.policy.equivalence.parting_label(self.demand.pods)
        self.shapes: dict[Shape, int] = {}
        for pod in self.demand.pods:
            self.shapes[pod.shape] = self.shapes.get(pod.shape, 0) + 1

    @property
    def name(self) -> str:
        return f"PodGroup {self.gang.key}" if self.gang.group else f"pod {self.pods[0].key}"

    @cached_property
    def since(self) -> float:
        """When it began to wait."""
        return self.pods[0].created if self.gang.started else waiting_since(self.gang)

    @cached_property
    def key(self) -> Hashable:
        """Equal for preemptors that succeed or fail alike."""
        equivalence = self.session.policy.equivalence
        pods = equivalence.pod_keys(self.pods) if self.surplus else ()
        subgroup = (
            self.gang.subgroups.of(self.pods[0]) if pods and self.gang.spec.subgroups else None
        )
        return equivalence.gang_key(self.gang), subgroup, *pods

    @cached_property
    def easiest(self) -> list[tuple[Shape, int]]:
        """The smallest pods that would meet the demand, counted by shape, largest shape first."""
        total = self.session.cluster.nodes.total

        def size(shape: Shape) -> float:
            return sum(
                amount / max(total.get(name, 0), 1) for name, amount in shape.request.items()
            )

        sizes = {shape: size(shape) for shape in self.shapes}
        chosen, tally = Counter[Shape](), Tally(self.demand)
        for pod in sorted(self.demand.pods, key=lambda pod: sizes[pod.shape]):
            if tally.wants(pod):
                tally.add(pod)
                chosen[pod.shape] += 1
        return list(reversed(chosen.items()))

    def slots(self, shape: Shape, room: Scores, rows: Rows | None = None) -> Scores:
        """How many pods of the shape fit in `room`, which has a column for each of `rows`."""
        columns, amounts = self.session.finder.asked(shape)
        eligible = self.session.finder.eligible(shape)
        counts = np.minimum.reduce(room.take(columns, axis=0) / amounts)
        whole: Scores = np.floor(np.maximum(counts, 0) + 1e-9)
        whole *= eligible if rows is None else eligible[rows]
        return whole

    def may_fit(self, room: Scores, within: Rows | None = None) -> bool:
        """False only if it cannot. `room` has a column for every node."""
        room = room if within is None else room[:, within]
        fitting = (min(n, self.slots(s, room, within).sum()) for s, n in self.shapes.items())
        if (enough := sum(fitting) >= self.demand.needed) and self._parting_label is not None:
            rows = np.arange(room.shape[1]) if within is None else within
            each = [self.slots(shape, room, within) for shape in self.shapes]
            slots = np.sum(each, axis=0).astype(np.int64)
            apart = self.session.policy.equivalence.one_to_a_domain(
                slots, self._parting_label, rows
            )
            return apart >= self.demand.needed
        return bool(enough)

    def may_fit_by_gang(
        self, room: Scores, entries: Rows, step: int, within: Rows | None = None
    ) -> Mask:
        """By gang number: `may_fit`, had that gang's entries alone gone (1) or come back (-1)."""
        victim_table, nodes = self.session.victim_table, room.shape[1]
        keys = victim_table["gang"][entries] * nodes + victim_table["row"][entries]
        size = len(victim_table.members)
        pairs, pair_of = np.unique(keys, return_inverse=True)
        gangs, rows = np.divmod(pairs, nodes)
        held = np.array(
            [np.bincount(pair_of, amounts) for amounts in victim_table.requests[entries].T]
        )
        inside, fitting = np.full(nodes, within is None), np.zeros(size)
        if within is not None:
            inside[within] = True
        for shape, count in self.shapes.items():
            now = self.slots(shape, room) * inside
            then = self.slots(shape, room[:, rows] + step * held, rows) * inside[rows]
            fitting += (now.sum() + np.bincount(gangs, then - now[rows], size)).clip(0, count)
        return fitting >= self.demand.needed

    def domains(self, room: Scores) -> list[Rows | None]:
        """The parts of the network in which it may lie and may fit, lowest tier first."""
        slots = [(self.slots(shape, room), count) for shape, count in self.shapes.items()]

        def roomy(rows: Rows | None) -> bool:
            fitting = (min(n, (each if rows is None else each[rows]).sum()) for each, n in slots)
            return bool(sum(fitting) >= self.demand.needed)

        if not roomy(None):
            return []
        with Trial(self.session.cluster) as trial:
            return list(filter(roomy, candidate_domains(self.placement(trial), self.pods)))

    def placement(self, trial: Trial) -> Placement:
        session = self.session
        return Placement(
            session.cluster, session.policy, session.finder, trial, self.gang, True, self._budget
        )

    def prove(self, within: Rows | None) -> Steps[tuple[Seat, ...] | None]:
        """Place the pods on the cache as it stands, and say where it went."""
        with Trial(self.session.cluster) as trial:
            if (yield from self.place(trial, within)):
                return None
            return tuple(Seat(pod.node, pod.shape, pod.key) for pod in trial.placed)

    def place(self, trial: Trial, within: Rows | None) -> Steps[Refusal | None]:
        placement = self.placement(trial)
        if self.surplus:
            (pod,) = self.pods
            shown = pod.refusal
            yield from place_surplus(placement, deque(self.pods), within)
            self.refusal, pod.refusal = pod.refusal, shown
        else:
            self.refusal = yield from place_minimum(placement, self.pods, within)
        return self.refusal
