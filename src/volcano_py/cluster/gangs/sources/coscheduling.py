"""Gangs that a PodGroup of kubernetes-sigs/scheduler-plugins defines."""

from volcano_py.api.base import Json
from volcano_py.api.coscheduling import (
    COSCHEDULING_GROUP,
    COSCHEDULING_LABEL,
    CoschedulingGroup,
    CoschedulingStatus,
)
from volcano_py.api.pod import PodObject
from volcano_py.api.quantity import parse_resources
from volcano_py.api.requests import node_resources
from volcano_py.cluster.gangs.gang import Gang, GangSpec
from volcano_py.cluster.gangs.sources.base import OtherApi
from volcano_py.cluster.pods.pod import State
from volcano_py.cluster.refusal import Refusal


class Coscheduling(OtherApi):
    kind = COSCHEDULING_GROUP

    @staticmethod
    def name_in(pod: PodObject) -> str | None:
        return pod.metadata.labels.get(COSCHEDULING_LABEL)

    def declared(self, gang: Gang, group: CoschedulingGroup, implied: GangSpec) -> GangSpec:
        minimum = node_resources(parse_resources(group.spec.min_resources))
        return implied._replace(min_member=group.spec.min_member, min_resources=minimum)

    def succeeded(self, group: CoschedulingGroup) -> int:
        return 0 if group.status.phase == "Finished" else group.status.succeeded

    def status_patch(
        self, gang: Gang, group: CoschedulingGroup, refusal: Refusal | None, now: float
    ) -> Json | None:
        running, failed = gang.counts[State.RUNNING], gang.counts[State.FAILED]
        succeeded, minimum = gang.succeeded, max(gang.spec.min_member, 1)
        if succeeded >= minimum:
            phase = "Finished"
        elif failed and failed + running + succeeded >= minimum > running + succeeded:
            phase = "Failed"
        elif running + succeeded >= minimum:
            phase = "Running"
        else:
            phase = "Scheduling" if len(gang.pods) >= minimum else "Pending"
        status = CoschedulingStatus(
            phase=phase, running=running, succeeded=succeeded, failed=failed
        )
        return None if status == group.status else status.model_dump()
