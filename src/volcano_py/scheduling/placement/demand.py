"""What must be placed in one go."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from volcano_py.api.quantity import Resources, add_to
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.pods.shape import Shape
from volcano_py.cluster.refusal import Cause, Refusal


class Demand(NamedTuple):
    """Any `needed` of these pods, so long as they include `by_role`."""

    pods: Sequence[Pod]
    """In order of preference."""
    needed: int
    by_role: Mapping[str, int] = {}

    @classmethod
    def minimum_of(cls, gang: Gang, pods: Sequence[Pod]) -> "Demand":
        by_role = gang.short_roles()
        return cls(pods, max(gang.spec.min_member - gang.started, sum(by_role.values())), by_role)

    def missing_members(self) -> Refusal | None:
        if len(self.pods) < self.needed:
            lacking = self.needed - len(self.pods)
            return Refusal(Cause.MEMBERS, f"waiting for {lacking} more of the gang's pods")
        if not self.by_role:
            return None
        have = Counter(pod.role for pod in self.pods)
        for role, count in self.by_role.items():
            if have[role] < count:
                detail = f"waiting for {count - have[role]} more of the gang's {role} pods"
                return Refusal(Cause.ROLE_MEMBERS, detail)
        return None

    def least_request(self) -> Resources:
        """A lower bound on what any choice of pods adds up to; exact if they have one shape."""
        return self._least(lambda shape: shape.request)

    def least_charge(self) -> Resources:
        """The same for its queue, which also pays for claimed devices."""
        return self._least(lambda shape: shape.charge)

    def _least(self, amounts: Callable[[Shape], Resources]) -> Resources:
        if len(self.pods) == 1:
            return amounts(self.pods[0].shape)
        shapes = Counter([pod.shape for pod in self.pods])
        if len(shapes) == 1:
            count = min(len(self.pods), self.needed)
            return {n: q * count for n, q in amounts(self.pods[0].shape).items() if q and count}
        requests = [(amounts(shape), count) for shape, count in shapes.items()]
        least: Resources = {}
        for name in dict.fromkeys(name for request, _ in requests for name in request):
            left = self.needed
            for amount, pods in sorted((request.get(name, 0), n) for request, n in requests):
                add_to(least, {name: amount}, min(pods, left))
                left -= min(pods, left)
        return least


class Tally:
    """How much of a demand is still open."""

    __slots__ = ("by_role", "needed")

    def __init__(self, demand: Demand) -> None:
        self.needed = demand.needed
        self.by_role = dict(demand.by_role)

    def wants(self, pod: Pod) -> bool:
        """Whether the pod would help, given that the last places are kept for short roles."""
        if not self.by_role:
            return self.needed > 0
        return self.by_role.get(pod.role, 0) > 0 or self.needed > self.for_roles

    @property
    def for_roles(self) -> int:
        return sum(count for count in self.by_role.values() if count > 0)

    def add(self, pod: Pod, step: int = 1) -> None:
        self.needed -= step
        if self.by_role and pod.role in self.by_role:
            self.by_role[pod.role] -= step
