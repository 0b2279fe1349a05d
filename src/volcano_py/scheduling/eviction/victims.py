"""The pods that a plan would evict. A gang loses surplus pods or all its pods."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace

from volcano_py.api.quantity import Resources
from volcano_py.cluster.arrays import Counts, Mask
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import NONE, Pod, total_charge
from volcano_py.cluster.trial import Trial
from volcano_py.scheduling.framework import progress
from volcano_py.scheduling.framework.policy import Policy
from volcano_py.scheduling.memory.victim_table import VictimTable


@dataclass(frozen=True)
class VictimFilter:
    """Whom an action may evict for a preemptor. The arrays follow the victim table."""

    key: Hashable
    """Equal for filters that allow the same."""
    candidates: Mask
    levels: Counts
    """A plan whose highest level is lower beats every other."""
    yields: Callable[[Gang, Resources], bool] = lambda gang, freed: True
    """Whether the gang's queue, as it stands in the trial, must give this much up."""
    whole_gangs: bool = True
    trims: Callable[[Gang], bool] = lambda gang: True
    """Whether the gang may lose surplus pods and run on."""
    affords: Callable[[list[int]], bool] = lambda entries: True
    """Whether one gang may lose the work of all these entries."""
    max_domains: int = 8
    one_gang_first: bool = True
    """Whether a plan that stops no gang beats one that stops one, and that one beats the rest."""
    any_plan: bool = False
    """Whether the first plan found will do, since it is only asked whether there is one."""
    surcharge: float = 0
    """Added to the lost work of every victim."""
    earlier: Mapping[Pod, int] = field(default_factory=lambda: NONE)
    """Victims that have gone already in the trial. They count against disruption budgets."""

    def after(self, victims: Mapping[Pod, int]) -> "VictimFilter":
        """The same filter, for a trial that has evicted these pods, given with their entries."""
        candidates = self.candidates.copy()
        candidates[list(victims.values())] = False
        return replace(self, candidates=candidates, earlier=victims)


class Victims:
    """The victims of one attempt. Each is out of the cache until it is spared or the trial ends."""

    def __init__(
        self, trial: Trial, policy: Policy, victim_table: VictimTable, victim_filter: VictimFilter
    ) -> None:
        self.by_gang: dict[Gang, list[int]] = {}
        """Entries of the victim table."""
        self.pods: dict[Pod, int] = {}
        self._trial = trial
        self._policy = policy
        self._victim_table = victim_table
        self._victim_filter = victim_filter

    @property
    def stopped(self) -> list[Gang]:
        """The gangs that lose all their pods."""
        return [gang for gang in self.by_gang if not gang.active]

    @property
    def may_stop_gangs(self) -> bool:
        return self._victim_filter.whole_gangs

    def is_surplus(self, entry: int, others: Collection[int] = ()) -> bool:
        """Whether its gang can do without it, and without these others of its pods."""
        gang, pod = self._victim_table.member(entry)
        spec, going = gang.spec, 1 + len(others)
        if spec.indivisible:
            return False
        if gang.active <= going or not gang.ready or not self._victim_filter.trims(gang):
            return False
        if gang.started - going < spec.min_member or self._victim_table["coordinates"][entry]:
            return False
        mates = [self._victim_table.member(other)[1] for other in others]
        least = spec.min_by_role.get(pod.role)
        if (
            least
            and gang.started_by_role[pod.role] - sum(m.role == pod.role for m in mates) <= least
        ):
            return False
        subgroup = gang.subgroups.of(pod) if spec.subgroups else None
        return not subgroup or (
            len(subgroup.active) + len(subgroup.succeeded) - going >= subgroup.policy.sub_group_size
        )

    def rest_of(self, gang: Gang) -> list[int] | None:
        """What remains to take for the whole gang to go, or None if it may not."""
        victim_table, entries = self._victim_table, self._victim_table.entries_of(gang)
        if not self._victim_filter.whole_gangs or not self._victim_filter.candidates[entries].all():
            return None
        return [entry for entry in entries if victim_table.member(entry)[1] not in self.pods]

    def take(self, entry: int, *, whole: bool = True) -> bool:
        """Take a pod, and with it the rest of its gang unless it is surplus."""
        gang, pod = self._victim_table.member(entry)
        if pod in self.pods:
            return True
        entries = [entry] if self.is_surplus(entry) else self.rest_of(gang) if whole else None
        if not entries or not self._victim_filter.affords([*self.by_gang.get(gang, ()), *entries]):
            return False
        pods = [self._victim_table.member(each)[1] for each in entries]
        yields = self._victim_filter.yields(gang, total_charge(pods))
        if not (yields or self._yields_sooner(gang, pods)):
            return False
        earlier = self._victim_filter.earlier
        if not self._policy.may_disrupt(pods, [*earlier, *self.pods] if earlier else self.pods):
            return False
        self.retake(entries)
        return True

    def _yields_sooner(self, gang: Gang, pods: list[Pod]) -> bool:
        """Whether its queue would have given these pods up before its largest stopped gang.

        Only the last victim may take a queue below its share, and the order must not decide. If
        one that is 4 GPUs over may lose a gang of 1 and then one of 8, it may lose the 8 first.
        """
        yields, worth = self._victim_filter.yields, self._victim_table["worth"]
        sizes = {g: worth[self.by_gang[g]].sum() for g in self.stopped if g.queue is gang.queue}
        largest = max(sizes, key=lambda other: (sizes[other], other.key), default=None)
        if largest is None or sizes[largest] <= progress.worth(charge := total_charge(pods)):
            return False
        last = [self._victim_table.member(entry)[1] for entry in self.by_gang[largest]]
        for pod in last:
            self._trial.spare(pod)
        allowed = yields(gang, charge)
        for pod in pods:
            self._trial.evict(pod, gang)
        allowed = allowed and yields(largest, total_charge(last))
        for pod in pods:
            self._trial.spare(pod)
        for pod in last:
            self._trial.evict(pod, largest)
        return allowed

    def queue_has_given_all(self, entry: int) -> bool:
        """Whether the pod's queue, as it stands, need not give up even the least part of it."""
        gang, pod = self._victim_table.member(entry)
        return not self._victim_filter.yields(gang, dict.fromkeys(total_charge([pod]), 1))

    def retake(self, entries: Collection[int]) -> None:
        """Undo `spare`."""
        for entry in entries:
            gang, pod = self._victim_table.member(entry)
            self._trial.evict(pod, gang)
            self.pods[pod] = entry
            self.by_gang.setdefault(gang, []).append(entry)

    def spare(self, entries: Collection[int]) -> None:
        for entry in list(entries):
            gang, pod = self._victim_table.member(entry)
            self._trial.spare(pod)
            del self.pods[pod]
            self.by_gang[gang].remove(entry)
            if not self.by_gang[gang]:
                del self.by_gang[gang]
