"""What every way of naming a gang must answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from volcano_py.api.base import Json
from volcano_py.api.kinds import Kind
from volcano_py.api.pod import PodObject
from volcano_py.cluster.gangs.gang import Gang, GangSpec
from volcano_py.cluster.gangs.priorities import Priorities
from volcano_py.cluster.pods.pod import Pod
from volcano_py.cluster.refusal import Refusal


class GroupSource(ABC):
    """One way in which pods come to be a gang."""

    @staticmethod
    def name_in(pod: PodObject) -> str | None:
        """The name of the group, if the pod names one in this way."""
        return None

    @abstractmethod
    def spec_of(self, gang: Gang) -> GangSpec | None:
        """What the gang asks for, or None if this source does not define it."""


class OtherApi(GroupSource):
    """A group object that is not Volcano's. The gang keeps it as `other_group`.

    Such an object says less than a PodGroup, so the rest is what the gang's pods imply.
    """

    kind: ClassVar[Kind[Any]]

    def __init__(self, implied: Callable[[Gang, Pod], GangSpec], priorities: Priorities) -> None:
        self._implied = implied
        self.priorities = priorities

    def spec_of(self, gang: Gang) -> GangSpec | None:
        if not (gang.other_group and gang.other_group.kind is self.kind):
            return None
        if not (pod := oldest_pod(gang)) or not pod.member or pod.member.automatic:
            return None
        group = gang.other_group.object
        implied = self._implied(gang, pod)._replace(
            created=group.metadata.created, automatic=False, missing=""
        )
        return self.declared(gang, group, implied)

    @abstractmethod
    def declared(self, gang: Gang, group: Any, implied: GangSpec) -> GangSpec:
        """Add what the object says to what the pods imply."""

    @abstractmethod
    def status_patch(
        self, gang: Gang, group: Any, refusal: Refusal | None, now: float
    ) -> Json | None:
        """What to write in the object's status, or None if that is right already."""

    def succeeded(self, group: Any) -> int:
        """How many pods of the present run have succeeded, by the object's status."""
        return 0


def oldest_pod(gang: Gang) -> Pod | None:
    """The pod that speaks for a gang with no PodGroup of the user's."""
    if len(gang.pods) == 1:
        return next(iter(gang.pods.values()))
    return min(gang.pods.values(), key=lambda pod: (pod.created, pod.key), default=None)
