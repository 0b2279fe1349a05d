"""The priority of a gang, from the PriorityClass that it names."""

from volcano_py.api.builtin import PriorityClass
from volcano_py.api.kinds import Change
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.queues.resource_quotas import ResourceQuotas

_HIGHEST_USER_PRIORITY = 1_000_000_000


class Priorities:
    """The PriorityClasses, and the rules on which of them a gang may use."""

    def __init__(self, quotas: ResourceQuotas) -> None:
        self.classes: dict[str, PriorityClass] = {}
        self._quotas = quotas

    def put(self, change: Change[PriorityClass]) -> None:
        self.classes.pop(change.key, None)
        if change.object:
            self.classes[change.key] = change.object

    def find(self, name: str) -> PriorityClass | None:
        """The class of that name, or else the default one."""
        if name in self.classes:
            return self.classes[name]
        defaults = (found for found in self.classes.values() if found.global_default)
        return min(defaults, key=lambda found: found.value, default=None)

    def of(self, gang: Gang, name: str) -> PriorityClass | None:
        """As `find`, but a gang keeps a class that was deleted.

        A class's value is changed by deleting it and creating it again. In that gap, its gangs
        must not become victims of lower priorities.
        """
        found, last = self.find(name), gang.priority_class
        if name and name not in self.classes:
            kept = last if last and last.metadata.name == name else _from_pods(gang, name)
            found = kept or found
        elif not found and last and last.global_default and last.metadata.name not in self.classes:
            found = last
        gang.priority_class = found
        return found

    def allowed(self, gang: Gang, class_name: str, value: int) -> int:
        """A class that is restricted counts only if all the gang's pods have it too.

        Kubernetes checks who may use a class when a pod is made, and never looks at a PodGroup.
        """
        restricted = value > _HIGHEST_USER_PRIORITY or (
            class_name
            and any(s.accepts(class_name) for s in self._quotas.priority_scopes(gang.namespace))
        )
        if not restricted:
            return value
        return min([value, *(p.member.class_priority for p in gang.pods.values() if p.member)])


def _from_pods(gang: Gang, name: str) -> PriorityClass | None:
    """Kubernetes copies a class's value into each pod, where a new scheduler can still read it."""
    for pod in gang.pods.values():
        if pod.member and pod.member.class_name == name:
            policy = "PreemptLowerPriority" if pod.member.may_preempt else "Never"
            fields = {"value": pod.member.class_priority, "preemptionPolicy": policy}
            return PriorityClass.model_validate({"metadata": {"name": name}, **fields})
    return None
