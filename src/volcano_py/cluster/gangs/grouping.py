"""Works out what a gang asks for: from its PodGroup, or else from its pods and their owner."""

from collections.abc import Mapping
from typing import NamedTuple

from volcano_py.api import keys
from volcano_py.api.base import Object, split_key
from volcano_py.api.builtin import WORKLOADS, PriorityClass, Workload
from volcano_py.api.kinds import Kind
from volcano_py.api.podgroup import NetworkTopology, PodGroup
from volcano_py.api.quantity import Resources, parse_resources
from volcano_py.api.queue import DEFAULT_QUEUE
from volcano_py.api.requests import node_resources
from volcano_py.cluster.gangs.gang import Gang, GangSpec
from volcano_py.cluster.gangs.revisions import Revisions
from volcano_py.cluster.pods.pod import (
    DEMANDING,
    NONE,
    Membership,
    Pod,
    automatic_group_name,
    integer,
)
from volcano_py.cluster.queues.resource_quotas import ResourceQuotas

_WATCHED_OWNERS = {(kind.api_version, kind.name) for kind in WORKLOADS}
_HIGHEST_USER_PRIORITY = 1_000_000_000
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


class Owner(NamedTuple):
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
    def of(cls, kind: Kind[Workload], workload: Workload) -> "Owner":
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


class Grouping:
    def __init__(
        self, gangs: Mapping[str, Gang], namespaces: Mapping[str, Object], quotas: ResourceQuotas
    ) -> None:
        self.owners: dict[str, Owner] = {}
        """By the key of the gang that each would own."""
        self.priority_classes: dict[str, PriorityClass] = {}
        self.revisions = Revisions()
        self._gangs = gangs
        self._namespaces = namespaces
        self._quotas = quotas

    def other_revisions(self, key: str) -> list[Gang]:
        return [self._gangs[other] for other in self.revisions.others(key) if other in self._gangs]

    def spec_of(self, gang: Gang) -> GangSpec:
        spec, owner = self._asked_for(gang), self.owners.get(gang.key)
        return spec._replace(min_resources={}, ended=True) if owner and owner.ended else spec

    def _asked_for(self, gang: Gang) -> GangSpec:
        group = gang.group
        if group and not is_automatic(group):
            return self._declared(gang, group)
        pod = oldest_pod(gang)
        if pod is None or pod.member is None:
            if group:  # No pod is on its way, so there is nothing to set aside.
                return self._declared(gang, group)._replace(min_resources={}, automatic=True)
            return GangSpec(DEFAULT_QUEUE, missing="its pods")
        implied = self._implied(gang, pod, pod.member)
        if pod.member.automatic:
            return implied
        if group:
            return self._declared(gang, group)
        if other := gang.coscheduling_group:
            return implied._replace(
                min_member=other.spec.min_member,
                min_resources=node_resources(parse_resources(other.spec.min_resources)),
                created=other.metadata.created,
                automatic=False,
                missing="",
            )
        # Its pods still have a queue, so that deleting a PodGroup frees no quota.
        missing = f"PodGroup {split_key(gang.key)[1]}"
        return implied._replace(min_resources={}, automatic=False, missing=missing)

    def _declared(self, gang: Gang, group: PodGroup) -> GangSpec:
        spec = group.spec
        by_role = {role: count for role, count in spec.min_task_member.items() if count > 0}
        found = self.priority_class(spec.priority_class_name)
        return GangSpec(
            queue=spec.queue or DEFAULT_QUEUE,
            min_member=spec.min_member,
            min_by_role=by_role if sum(by_role.values()) <= spec.min_member else {},
            min_resources=node_resources(parse_resources(spec.min_resources)),
            priority=self._priority(gang, found.metadata.name, found.value) if found else 0,
            created=group.metadata.created,
            topology=spec.network_topology,
            subgroups=spec.sub_group_policy,
            annotations=group.metadata.annotations,
            may_preempt=not found or found.preemption_policy != "Never",
        )

    def _implied(self, gang: Gang, pod: Pod, member: Membership) -> GangSpec:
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
            priority=self._priority(gang, member.class_name, member.class_priority),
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

    def _priority(self, gang: Gang, class_name: str, value: int) -> int:
        """A class that is restricted counts only if all the pods have it too.

        Kubernetes checks who may use a class when a pod is made, and never looks at a PodGroup.
        """
        restricted = value > _HIGHEST_USER_PRIORITY or (
            class_name
            and any(s.accepts(class_name) for s in self._quotas.priority_scopes(gang.namespace))
        )
        if not restricted:
            return value
        return min(
            [value, *(pod.member.class_priority for pod in gang.pods.values() if pod.member)]
        )

    def priority_class(self, name: str) -> PriorityClass | None:
        """The class of that name, or else the default one."""
        if name in self.priority_classes:
            return self.priority_classes[name]
        defaults = (found for found in self.priority_classes.values() if found.global_default)
        return min(defaults, key=lambda found: found.value, default=None)


def is_automatic(group: PodGroup) -> bool:
    name = group.metadata.name
    return any(name == automatic_group_name(o.uid) for o in group.metadata.owner_references)


def oldest_pod(gang: Gang) -> Pod | None:
    """The pod that speaks for a gang with no PodGroup of the user's."""
    if len(gang.pods) == 1:
        return next(iter(gang.pods.values()))
    return min(gang.pods.values(), key=lambda pod: (pod.created, pod.key), default=None)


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
