"""What must be placed in one go for a gang that may have subgroups."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.gangs.subgroups import Subgroup
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.framework.equivalence import Equivalence
from volcano_py.scheduling.placement.demand import Demand

Needs: TypeAlias = Counter[tuple[str, Hashable]]
"""Counts of pods, of pods in a role, of whole subgroups of a policy, and of named subgroups."""

PODS = ("pods", None)


class Part(NamedTuple):
    """The pods at hand of one subgroup."""

    subgroup: Subgroup
    pods: list[Pod]
    short: int
    kind: int
    """Parts of one kind can stand in for each other."""

    def meets(self, pods: Sequence[Pod]) -> Needs:
        """What it counts for to place these of its pods."""
        whole = {("policy", self.subgroup.position): 1, ("subgroup", self.subgroup): 1}
        return _counted(pods) + Counter(whole if self.short else {})


class Goal:
    """A Demand with the gang's pods sorted into `parts`, one for each subgroup.

    With 2 subgroups of 4 pods required, any 8 pods would meet the demand, but only two whole
    subgroups meet the goal.
    """

    def __init__(
        self,
        equivalence: Equivalence,
        gang: Gang,
        demand: Demand,
        by_policy: Mapping[int, int] = {},
        required: Iterable[Subgroup] = (),
    ) -> None:
        """Beyond the demand, `required` must be made whole, and so many more of each policy."""
        self._equivalence = equivalence
        self._policies = gang.spec.subgroups
        self.by_policy = by_policy
        self.required = dict.fromkeys(required)
        members: dict[Subgroup | None, list[Pod]] = defaultdict(list)
        for pod in demand.pods:
            members[gang.subgroups.of(pod)].append(pod)
        self.loose = members.pop(None, [])
        """The pods that are in no subgroup."""
        self.parts = self._parts({group: pods for group, pods in members.items() if group})
        needs: Needs = Counter({PODS: demand.needed})
        needs.update({("role", role): count for role, count in demand.by_role.items()})
        needs.update({("policy", position): count for position, count in by_policy.items()})
        needs.update({("subgroup", subgroup): 1 for subgroup in self.required})
        self.needs = +needs
        self._supplies = [_counted(self.loose)]
        for part in reversed(self.parts):
            self._supplies.append((self._supplies[-1] + part.meets(part.pods)) & self.needs)
        self._supplies.reverse()
        usable = [*self.loose, *(pod for part in self.parts for pod in part.pods)]
        self.least = Demand(usable, max(demand.needed, self._owed_to_parts()), demand.by_role)
        """A demand that every way of meeting the goal also meets."""

    @classmethod
    def minimum_of(cls, equivalence: Equivalence, gang: Gang, pods: Sequence[Pod]) -> "Goal":
        """The gang's minimums or, if they hold, the mending of any one torn subgroup.

        Asking for more at once would let a part that finds no room hold up one that does.
        """
        subgroups = gang.subgroups
        if not (gang.torn and gang.at_minimum):
            return cls(equivalence, gang, Demand.minimum_of(gang, pods), subgroups.lacking())
        torn = subgroups.torn
        mates = [pod for pod in pods if subgroups.of(pod) in torn]
        demand = Demand(mates, min(subgroup.short for subgroup in torn))
        return cls(equivalence, gang, demand, required=torn if len(torn) == 1 else ())

    def missing_members(self) -> Refusal | None:
        for what, which in self.needs - self._supplies[0]:
            if what == "subgroup":
                return Refusal(Cause.MEMBERS, f"waiting for more pods of subgroup {which}")
        for position, count in self.by_policy.items():
            if (lacking := count - self._supplies[0]["policy", position]) > 0:
                name = self._policies[position].name or position
                detail = f"waiting for the pods of {lacking} more subgroups of policy {name}"
                return Refusal(Cause.MEMBERS, detail)
        return self.least.missing_members()

    def within_reach(self, needs: Needs, index: int) -> bool:
        """Whether the loose pods and the parts from this one on could meet the needs."""
        return needs <= self._supplies[index]

    def loose_demand(self, needs: Needs) -> Demand:
        by_role = _roles(needs)
        return Demand(self.loose, max(needs[PODS], sum(by_role.values())), by_role)

    def demands(self, needs: Needs, index: int) -> Iterator[Demand]:
        """The ways in which a part can help and leave the rest within reach, fullest first."""
        part = self.parts[index]
        if helps := needs & part.meets(part.pods):
            owed = needs - self._supplies[index + 1]
            by_role = _roles(owed)
            fewest = max(part.short, 1, owed[PODS], sum(by_role.values()))
            most = min(len(part.pods), max(fewest, helps[PODS], sum(_roles(helps).values())))
            for count in range(most, fewest - 1, -1):
                yield Demand(part.pods, count, by_role)

    def _parts(self, members: Mapping[Subgroup, list[Pod]]) -> list[Part]:
        kinds: dict[Hashable, int] = {}
        parts = []
        for subgroup in sorted(members, key=self._urgency):
            pods = members[subgroup]
            if len(pods) >= subgroup.short:
                alike = frozenset(Counter(self._equivalence.pod_keys(pods)).items())
                traits = subgroup if subgroup.active else (subgroup.position, subgroup.short, alike)
                kind = kinds.setdefault(traits, len(kinds))
                parts.append(Part(subgroup, pods, subgroup.short, kind))
        return parts

    def _urgency(self, subgroup: Subgroup) -> tuple[object, ...]:
        """Those that are needed go first, then the torn, then the large: the small fill gaps."""
        first = subgroup.values[0]
        return (
            subgroup not in self.required,
            subgroup.position not in self.by_policy,
            not (subgroup.active and subgroup.short),
            -subgroup.policy.sub_group_size,
            subgroup.position,
            int(first) if first.isdecimal() else float("inf"),
            subgroup.values,
        )

    def _owed_to_parts(self) -> int:
        owed, lacking = 0, Counter(self.by_policy)
        for part in sorted(self.parts, key=lambda p: (p.subgroup not in self.required, p.short)):
            if part.subgroup in self.required or (
                part.short and lacking[part.subgroup.position] > 0
            ):
                owed += part.short
                lacking[part.subgroup.position] -= 1
        return owed


def _counted(pods: Sequence[Pod]) -> Needs:
    counts: Needs = Counter(("role", pod.role) for pod in pods)
    counts[PODS] = len(pods)
    return counts


def _roles(needs: Needs) -> dict[str, int]:
    return {str(which): count for (what, which), count in needs.items() if what == "role"}
