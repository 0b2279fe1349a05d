"""Gangs that nobody declared: a lone pod, or the pods of one controller."""

from collections.abc import Mapping
from typing import NamedTuple

from volcano_py.api import keys
from volcano_py.api.base import Object, split_key
from volcano_py.api.builtin import WORKLOADS, Workload
from volcano_py.api.kinds import Change, Kind
from volcano_py.api.podgroup import NetworkTopology
from volcano_py.api.quantity import Resources
from volcano_py.api.queue import DEFAULT_QUEUE
from volcano_py.cluster.gangs.gang import Gang, GangSpec
from volcano_py.cluster.gangs.priorities import Priorities
from volcano_py.cluster.gangs.sources.base import GroupSource, oldest_pod
from volcano_py.cluster.gangs.sources.revisions import Revisions
from volcano_py.cluster.pods.pod import (
    DEMANDING,
    NONE,
    Membership,
    Pod,
    automatic_group_name,
    integer,
)

_WATCHED_OWNERS = {(kind.api_version, kind.name) for kind in WORKLOADS}
_INHERITED = tuple(
    f"volcano.sh/{name}"
    for name in (
        "preemptable",
        "cooldown-time",
        "revocable-zone",
        "jdb-min-available",
        "jdb-max-unavailable",
    )
)


class OwningWorkload(NamedTuple):
    """What a built-in workload says about its automatic group."""

    gang_key: str
    min_member: int
    scaled_to_zero: bool
    annotations: Mapping[str, str]
    succeeded: int = 0
    """How many of its pods have, up to the minimum."""
    ended: bool = False
    revision_of: str | None = None
    """Identifies the Deployment, or the like, of a ReplicaSet whose pods are a gang."""

    @classmethod
    def of(cls, kind: Kind[Workload], workload: Workload) -> "OwningWorkload":
        metadata = workload.metadata
        inherited = {k: v for k, v in metadata.annotations.items() if k.startswith("volcano.sh/")}
        if deadline := workload.spec.active_deadline_seconds:
            inherited.setdefault(keys.RUNNING_ESTIMATE, f"{deadline}s")
        minimum = max(1, integer(metadata.annotations.get(keys.GROUP_MIN_MEMBER), 1))
        parent = metadata.controller if minimum > 1 and kind.name == "ReplicaSet" else None
        return cls(
            f"{metadata.namespace}/{automatic_group_name(metadata.uid)}",
            minimum,
            workload.spec.replicas == 0,
            inherited or NONE,
            min(workload.status.succeeded, minimum) if minimum > 1 else 0,
            workload.status.ended,
            f"{metadata.namespace}/{parent.uid}" if parent else None,
        )


class Automatic(GroupSource):
    """The last source to be asked, so it also speaks for pods whose group does not exist."""

    def __init__(
        self, gangs: Mapping[str, Gang], namespaces: Mapping[str, Object], priorities: Priorities
    ) -> None:
        self.owners: dict[str, OwningWorkload] = {}
        """By the key of the gang that each would own."""
        self.revisions = Revisions()
        self._owned_gangs: dict[tuple[Kind[Workload], str], str] = {}
        self._gangs = gangs
        self._namespaces = namespaces
        self._priorities = priorities

    def put_workload(self, change: Change[Workload]) -> list[Gang]:
        """Give the gangs whose spec may have changed."""
        identity = change.kind, change.key
        old = self.owners.pop(self._owned_gangs.pop(identity, ""), None)
        new = OwningWorkload.of(change.kind, change.object) if change.object else None
        if new:
            self.owners[new.gang_key] = new
            self._owned_gangs[identity] = new.gang_key
        affected: list[Gang] = []
        for owner in filter(None, (old, new)) if old != new else ():
            key = owner.gang_key
            affected += self.other_revisions(key)
            self.revisions.set_workload(key, owner.revision_of if owner is new else None)
            affected += self.other_revisions(key)
            if key in self._gangs:
                affected.append(self._gangs[key])
        return affected

    def other_revisions(self, key: str) -> list[Gang]:
        return [self._gangs[other] for other in self.revisions.others(key) if other in self._gangs]

    def spec_of(self, gang: Gang) -> GangSpec:
        pod = oldest_pod(gang)
        if pod is None or pod.member is None:
            return GangSpec(DEFAULT_QUEUE, missing="its pods")
        implied = self.implied(gang, pod)
        if pod.member.automatic:
            return implied
        # Its pods still have a queue, so that deleting a PodGroup frees no quota.
        missing = f"PodGroup {split_key(gang.key)[1]}"
        return implied._replace(min_resources={}, automatic=False, missing=missing)

    def implied(self, gang: Gang, pod: Pod) -> GangSpec:
        """What the gang asks for, going by its oldest pod and that pod's controller."""
        member = pod.member
        assert member
        controller, owner = member.controller, self.owners.get(gang.key)
        missing = ""
        if (
            controller
            and not owner
            and (controller.api_version, controller.kind) in _WATCHED_OWNERS
        ):
            missing = f"{controller.kind} {controller.name}"
        count, request = owner.min_member if owner else 1, _least_request(gang, pod)
        if count > 1 and self.revisions:
            # A rollout replaces a few pods at a time, so a new revision never has them all.
            count = max(1, count - sum(other.active for other in self.other_revisions(gang.key)))
        annotations = owner.annotations if owner else NONE
        if member.annotations:
            own = {key: member.annotations[key] for key in _INHERITED if key in member.annotations}
            annotations = {**annotations, **own}
        return GangSpec(
            queue=self._queue(gang, pod, member),
            min_member=count,
            min_resources=request if count == 1 else {n: q * count for n, q in request.items()},
            priority=self._priorities.allowed(gang, member.class_name, member.class_priority),
            created=pod.created,
            topology=_topology(member.annotations),
            annotations=annotations,
            automatic=True,
            missing=missing,
        )

    def _queue(self, gang: Gang, pod: Pod, member: Membership) -> str:
        named = member.annotations.get(keys.QUEUE_NAME) or member.annotations.get(keys.JOB_QUEUE)
        if gang.group and (gang.active or not named):
            # It records where the pods were placed, and a namespace's default is for new groups.
            return gang.group.spec.queue
        if not named and (namespace := self._namespaces.get(pod.namespace)):
            named = namespace.metadata.annotations.get(keys.QUEUE_NAME)
        return named or DEFAULT_QUEUE


def _least_request(gang: Gang, oldest: Pod) -> Resources:
    """What each of its pods asks for at least, so that one too large keeps no other out."""
    if len(gang.pods) == 1:
        return oldest.shape.request
    shapes = {pod.shape for pod in gang.pods.values() if pod.state in DEMANDING} or {oldest.shape}
    names = set.intersection(*(set(shape.request) for shape in shapes))
    return {name: min(shape.request[name] for shape in shapes) for name in sorted(names)}


def _topology(annotations: Mapping[str, str]) -> NetworkTopology | None:
    mode, tier = annotations.get(keys.TOPOLOGY_MODE), annotations.get(keys.TOPOLOGY_HIGHEST_TIER)
    if mode is None and tier is None:
        return None
    limit = integer(tier, -1)
    return NetworkTopology(
        mode="soft" if (mode or "").lower() == "soft" else "hard",
        highest_tier_allowed=limit if limit >= 0 else None,
        # A limit that is no number is read as a name, so a typing error never lifts it.
        highest_tier_name=(tier or "")[:253] if limit < 0 else "",
    )
