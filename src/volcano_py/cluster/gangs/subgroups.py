"""The smaller gangs inside a gang."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakValueDictionary

from volcano_py.api.podgroup import NetworkTopology, SubGroupPolicy
from volcano_py.api.selectors import matches
from volcano_py.cluster.pods.pod import ACTIVE, Pod, State

_T = TypeVar("_T")


@dataclass(eq=False)
class PlacedPods:
    """The placed pods of a gang or a subgroup, which tie the rest to a part of the network."""

    active: dict[Pod, None] = field(default_factory=dict)
    """In order of arrival."""
    departures: int = 0
    """While this stands still, what was worked out from `active` only needs adding to."""

    def count(self, pod: Pod, step: int) -> None:
        if pod.state in ACTIVE:
            _enter(self.active, pod, step)
            self.departures += step < 0


@dataclass(eq=False, kw_only=True)
class Subgroup(PlacedPods):
    """The pods of one policy that have the same `values` for its matchLabelKeys."""

    policy: SubGroupPolicy
    position: int
    """The policy's, in the PodGroup."""
    values: tuple[str, ...]
    pending: dict[Pod, None] = field(default_factory=dict)
    succeeded: dict[Pod, None] = field(default_factory=dict)
    collected: int = 0
    """How many more succeeded, and were then deleted."""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.policy.name, *self.values)))

    @property
    def topology(self) -> NetworkTopology | None:
        return self.policy.network_topology

    @property
    def confined(self) -> bool:
        """Whether it has a hard topology limit of its own."""
        return self.topology is not None and self.topology.mode != "soft"

    @property
    def short(self) -> int:
        """How many more pods must start together."""
        started = len(self.active) + len(self.succeeded) + self.collected
        return max(0, self.policy.sub_group_size - started)

    def count(self, pod: Pod, step: int) -> None:
        super().count(pod, step)
        if pod.state is State.PENDING:
            _enter(self.pending, pod, step)
        elif pod.state is State.SUCCEEDED:
            _enter(self.succeeded, pod, step)


class Subgroups:
    """Sorts a gang's pods by its policies. A pod that no policy covers is in no subgroup."""

    def __init__(self, policies: tuple[SubGroupPolicy, ...], pods: Iterable[Pod]) -> None:
        self.policies = policies
        self.everyone = PlacedPods()
        self.torn: dict[Subgroup, None] = {}
        """Those that run below their size and have the pending pods to regain it."""
        self.incomplete: dict[Subgroup, None] = {}
        """Those that run below their size, torn or not."""
        self._collected = Counter[Subgroup]()
        self._whole = [0] * len(policies)
        self._selectors = [p.label_selector.compile() if p.label_selector else () for p in policies]
        self._by_key = WeakValueDictionary[tuple[int, tuple[str, ...]], Subgroup]()
        self._by_pod: dict[Pod, Subgroup | None] = {}
        for pod in pods:
            self.count(pod, 1)

    def of(self, pod: Pod) -> Subgroup | None:
        if pod not in self._by_pod:
            self._by_pod[pod] = self._match(pod.labels)
        return self._by_pod[pod]

    def lacking(self) -> dict[int, int]:
        """By the position of each policy that is below minSubGroups, how far below."""
        gaps = (p.min_sub_groups - n for p, n in zip(self.policies, self._whole, strict=True))
        return {position: gap for position, gap in enumerate(gaps) if gap > 0}

    def count(self, pod: Pod, step: int) -> None:
        self.everyone.count(pod, step)
        if subgroup := self.of(pod):
            was_short = subgroup.short
            subgroup.count(pod, step)
            self._refile(subgroup, was_short)

    def set_collected(self, labels: Iterable[Mapping[str, str]]) -> None:
        """Count the pods that succeeded and were deleted, given the labels of each."""
        before, self._collected = self._collected, Counter(filter(None, map(self._match, labels)))
        for subgroup in before | self._collected:
            was_short, subgroup.collected = subgroup.short, self._collected[subgroup]
            self._refile(subgroup, was_short)

    def forget(self, pod: Pod) -> None:
        """Call once a pod has left the gang. A subgroup goes with its last pod."""
        self._by_pod.pop(pod, None)

    def _refile(self, subgroup: Subgroup, was_short: int) -> None:
        short = subgroup.short
        self._whole[subgroup.position] += bool(was_short) - bool(short)
        incomplete = bool(subgroup.active and short)
        _enter(self.incomplete, subgroup, 1 if incomplete else -1)
        _enter(self.torn, subgroup, 1 if incomplete and short <= len(subgroup.pending) else -1)

    def _match(self, labels: Mapping[str, str]) -> Subgroup | None:
        for position, policy in enumerate(self.policies):
            keys = policy.match_label_keys
            if keys and labels.keys() >= set(keys) and matches(self._selectors[position], labels):
                values = tuple(labels[key] for key in keys)
                new = Subgroup(policy=policy, position=position, values=values)
                return self._by_key.setdefault((position, values), new)
        return None


def _enter(members: dict[_T, None], member: _T, step: int) -> None:
    if step > 0:
        members[member] = None
    else:
        members.pop(member, None)
