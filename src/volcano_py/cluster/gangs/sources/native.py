"""Gangs that Kubernetes' own PodGroup defines."""

from volcano_py.api.base import Json, rfc3339
from volcano_py.api.native_group import (
    INITIALLY_SCHEDULED,
    NATIVE_GROUP,
    NativeCondition,
    NativeGroup,
    NativeGroupSpec,
)
from volcano_py.api.pod import PodObject
from volcano_py.api.podgroup import NetworkTopology
from volcano_py.cluster.gangs.gang import Gang, GangSpec
from volcano_py.cluster.gangs.sources.base import OtherApi
from volcano_py.cluster.refusal import Cause, Refusal

_MAX_TIER_NAME_LENGTH = 253


class Native(OtherApi):
    kind = NATIVE_GROUP

    @staticmethod
    def name_in(pod: PodObject) -> str | None:
        return pod.spec.scheduling_group.pod_group_name if pod.spec.scheduling_group else None

    def declared(self, gang: Gang, group: NativeGroup, implied: GangSpec) -> GangSpec:
        spec, policy = group.spec, group.spec.scheduling_policy.gang
        count = max(policy.min_count, 1) if policy else 1
        return implied._replace(
            min_member=count,
            min_resources={name: each * count for name, each in implied.min_resources.items()},
            priority=self._priority(gang, spec, implied.priority),
            may_preempt=spec.preemption_policy != "Never",
            topology=_topology(spec) or implied.topology,
            annotations={**implied.annotations, **group.metadata.annotations},
            indivisible=spec.disruption_mode.all is not None,
            unsupported=_unsupported(spec),
        )

    def _priority(self, gang: Gang, spec: NativeGroupSpec, of_pods: int) -> int:
        """The API server copies a class's value into the group, as it does into a pod."""
        if spec.priority is None:
            return of_pods
        return self.priorities.allowed(gang, spec.priority_class_name, spec.priority)

    def status_patch(
        self, gang: Gang, group: NativeGroup, refusal: Refusal | None, now: float
    ) -> Json | None:
        """The condition is about the first start, so once it is True it stays so."""
        conditions = {condition.type: condition for condition in group.status.conditions}
        old = conditions.get(INITIALLY_SCHEDULED, NativeCondition(type=INITIALLY_SCHEDULED))
        if gang.phase in ("Running", "Completed"):
            status, reason, message = "True", "Scheduled", "the group's minimum is bound"
        elif refusal:
            reason = "SchedulerError" if refusal.cause is Cause.ERROR else "Unschedulable"
            status, message = "False", str(refusal)
        else:
            return None
        if old.status == "True" or (old.status, old.message) == (status, message):
            return None
        conditions[INITIALLY_SCHEDULED] = NativeCondition(
            type=INITIALLY_SCHEDULED,
            status=status,
            reason=reason,
            message=message,
            last_transition_time=old.last_transition_time if old.status == status else rfc3339(now),
            observed_generation=group.metadata.generation,
        )
        return {"conditions": [condition.wire() for condition in conditions.values()]}


def _topology(spec: NativeGroupSpec) -> NetworkTopology | None:
    """Discovery by label names each tier after its label, so a key stands for that tier."""
    if not (constraints := spec.scheduling_constraints.topology):
        return None
    return NetworkTopology(highest_tier_name=constraints[0].key[:_MAX_TIER_NAME_LENGTH])


def _unsupported(spec: NativeGroupSpec) -> str:
    if spec.parent_composite_pod_group_name:
        return f"a parent CompositePodGroup, here {spec.parent_composite_pod_group_name}"
    return "several topology constraints" if len(spec.scheduling_constraints.topology) > 1 else ""
