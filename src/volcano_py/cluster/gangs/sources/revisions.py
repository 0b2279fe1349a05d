"""Which gangs run the pods of one workload.

A Deployment has a gang for each ReplicaSet. A StatefulSet that was deleted without its pods and
made again adopts them, but they stay in the gang of the earlier one.
"""

from collections.abc import Iterator

from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.pods.pod import automatic_group_name

_AUTOMATIC = "/podgroup-"
"""In the key of each gang that was formed from a controller's pods."""


class Revisions:
    """Everything here is the key of a gang, but for `workload`, which identifies a Deployment."""

    def __init__(self) -> None:
        self._workloads: dict[str, str] = {}
        self._by_workload: dict[str, dict[str, None]] = {}
        self._adopters: dict[str, str] = {}
        """For a gang whose pods have a new controller, the gang that its further pods join."""
        self._by_adopter: dict[str, dict[str, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._workloads or self._adopters)

    def set_workload(self, key: str, workload: str | None) -> None:
        _refile(self._workloads, self._by_workload, key, workload)

    def note_adoption(self, gang: Gang) -> None:
        adopter = None
        if _AUTOMATIC in gang.key:
            members = (pod.member for pod in gang.pods.values())
            owner = next((m.controller for m in members if m and not m.automatic), None)
            adopter = f"{gang.namespace}/{automatic_group_name(owner.uid)}" if owner else None
        _refile(self._adopters, self._by_adopter, gang.key, adopter)

    def others(self, key: str) -> Iterator[str]:
        """The other gangs of the same workload. Some may not exist at present."""
        own = self._adopters.get(key, key)
        workload = self._workloads.get(own)
        for revision in self._by_workload[workload] if workload else [own]:
            for other in (revision, *self._by_adopter.get(revision, ())):
                if other != key:
                    yield other


def _refile(
    parents: dict[str, str], children: dict[str, dict[str, None]], key: str, parent: str | None
) -> None:
    if old := parents.pop(key, None):
        del children[old][key]
        if not children[old]:
            del children[old]
    if parent:
        parents[key] = parent
        children.setdefault(parent, {})[key] = None
