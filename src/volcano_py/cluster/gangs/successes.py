"""Which members of a gang have succeeded, so that they still count once their pods are deleted.

Kubernetes deletes Succeeded pods when their node is scaled away, and no owner makes them again.
A gang that forgot them would wait for members that never come.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from volcano_py.api.podgroup import MAX_SUCCEEDED_PODS, SubGroupPolicy, SucceededPods
from volcano_py.cluster.pods.pod import NONE, Pod, State


class Success(NamedTuple):
    """What a succeeded pod counts toward, besides minMember. The labels give its subgroup."""

    role: str = ""
    labels: Mapping[str, str] = NONE


class Successes:
    """The members that have succeeded in the present run of one gang."""

    __slots__ = ("by_name", "ended_in_success")

    def __init__(self, stored: Iterable[SucceededPods] = ()) -> None:
        self.by_name = {name: Success(s.role, s.labels) for s in stored for name in s.names}
        """By the pod's name, whether or not the pod still exists."""
        self.ended_in_success = False
        """Whether the last member to stop succeeded. If not, its replacement may be on its way."""

    def pod_added(self, pod: Pod) -> None:
        if pod.state is State.SUCCEEDED:
            self.by_name[pod.name] = Success(pod.role, pod.labels)
            self.ended_in_success = True
        else:
            self.by_name.pop(pod.name, None)  # Its owner runs it again.

    def pod_removed(self, pod: Pod) -> None:
        self.ended_in_success &= pod.state is State.SUCCEEDED

    def add_unnamed(self, total: int) -> None:
        """Make the record as long as a count of successes that comes with no names."""
        for number in range(len(self.by_name), min(total, MAX_SUCCEEDED_PODS)):
            self.by_name[f"#{number}"] = Success()

    def trim(self, min_member: int, policies: tuple[SubGroupPolicy, ...]) -> None:
        """Keep no more of a kind than a minimum could ask for, and no label that none reads."""
        most = max([min_member, *(policy.sub_group_size for policy in policies)])
        read = sorted({key for policy in policies for key in _label_keys(policy)})
        everything, self.by_name, kinds = self.by_name, {}, Counter[Hashable]()
        for name, (role, labels) in everything.items():
            success = Success(role, {key: labels[key] for key in read if key in labels})
            kinds[kind := _kind(success)] += 1
            if kinds[kind] <= most:
                self.by_name[name] = success

    def stored(self) -> tuple[SucceededPods, ...]:
        """The record as a PodGroup's status keeps it."""
        names: dict[tuple[str, tuple[tuple[str, str], ...]], list[str]] = {}
        for name in sorted(self.by_name)[:MAX_SUCCEEDED_PODS]:
            names.setdefault(_kind(self.by_name[name]), []).append(name)
        return tuple(
            SucceededPods(role=role, labels=dict(labels), names=tuple(alike))
            for (role, labels), alike in names.items()
        )


def _kind(success: Success) -> tuple[str, tuple[tuple[str, str], ...]]:
    return success.role, tuple(success.labels.items())


def _label_keys(policy: SubGroupPolicy) -> list[str]:
    selector = policy.label_selector.compile() if policy.label_selector else ()
    return [*policy.match_label_keys, *(requirement.key for requirement in selector)]
