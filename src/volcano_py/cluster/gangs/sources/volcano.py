"""Gangs that a Volcano PodGroup defines."""

from volcano_py.api import keys
from volcano_py.api.pod import PodObject
from volcano_py.api.podgroup import PodGroup
from volcano_py.api.quantity import parse_resources
from volcano_py.api.queue import DEFAULT_QUEUE
from volcano_py.api.requests import node_resources
from volcano_py.cluster.gangs.gang import Gang, GangSpec
from volcano_py.cluster.gangs.priorities import Priorities
from volcano_py.cluster.gangs.sources.base import GroupSource, oldest_pod
from volcano_py.cluster.pods.pod import automatic_group_name


class Volcano(GroupSource):
    def __init__(self, priorities: Priorities) -> None:
        self._priorities = priorities

    @staticmethod
    def name_in(pod: PodObject) -> str | None:
        return pod.metadata.annotations.get(keys.GROUP_NAME)

    def spec_of(self, gang: Gang) -> GangSpec | None:
        if (group := gang.group) is None:
            return None
        if not is_automatic(group):
            return self._declared(gang, group)
        pod = oldest_pod(gang)
        if pod is None or pod.member is None:
            # No pod is on its way, so there is nothing to set aside.
            return self._declared(gang, group)._replace(min_resources={}, automatic=True)
        # A PodGroup that we made for a controller's pods only records what those imply.
        return None if pod.member.automatic else self._declared(gang, group)

    def _declared(self, gang: Gang, group: PodGroup) -> GangSpec:
        spec, priorities = group.spec, self._priorities
        by_role = {role: count for role, count in spec.min_task_member.items() if count > 0}
        found = priorities.of(gang, spec.priority_class_name)
        return GangSpec(
            queue=spec.queue or DEFAULT_QUEUE,
            min_member=spec.min_member,
            min_by_role=by_role if sum(by_role.values()) <= spec.min_member else {},
            min_resources=node_resources(parse_resources(spec.min_resources)),
            priority=priorities.allowed(gang, found.metadata.name, found.value) if found else 0,
            created=group.metadata.created,
            topology=spec.network_topology,
            subgroups=spec.sub_group_policy,
            annotations=group.metadata.annotations,
            may_preempt=not found or found.preemption_policy != "Never",
        )


def is_automatic(group: PodGroup) -> bool:
    name = group.metadata.name
    return any(name == automatic_group_name(o.uid) for o in group.metadata.owner_references)
