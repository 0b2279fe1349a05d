"""The plugin `resourcequota`."""

from collections.abc import Hashable, Mapping

from volcano_py.api.quantity import Resources, add_to, parse_resources, raise_to
from volcano_py.cluster.cache import Cluster
from volcano_py.cluster.gangs.gang import Gang
from volcano_py.cluster.refusal import Cause, Refusal
from volcano_py.scheduling.framework.arguments import Arguments
from volcano_py.scheduling.framework.base import Plugin


class NamespaceQuota(Plugin[Arguments]):
    """Keeps out a group whose pods a ResourceQuota would let be created only in part."""

    name = "resourcequota"

    def __init__(self, cluster: Cluster, arguments: Arguments, flags: Mapping[str, bool]) -> None:
        super().__init__(cluster, arguments, flags)
        self._expected: dict[str, set[Gang]] | None = None
        """By namespace, the gangs that may be admitted and have pods still to create."""

    def open_session(self, now: float) -> None:
        gangs = self.cluster.gangs
        known = gangs if self._expected is None else set().union(*self._expected.values())
        self._expected = {}
        for gang in known:
            if gang.admitted and gang in gangs and _uncreated(gang):
                self._expected.setdefault(gang.namespace, set()).add(gang)

    def gang_traits(self, gang: Gang) -> Hashable:
        return None if gang.admitted else tuple(_uncreated(gang).items())

    def admits(self, gang: Gang) -> Refusal | bool:
        needs = _uncreated(gang)
        if not needs:
            return False
        namespace = gang.namespace
        quotas, promised = state = self._state(namespace)
        for name, quota in sorted(quotas.items()):
            for key, room in sorted(quota.items()):
                needed, left = needs.get(_plain(key), 0), room - promised.get(_plain(key), 0)
                if needed > max(left, 0):
                    self.wake_when(gang, namespace, lambda: self._state(namespace) != state)
                    scope = f"resourcequota/{name}"
                    return Refusal(Cause.QUOTA, "not admitted", scope, key, needed, left)
        assert self._expected is not None
        self._expected.setdefault(gang.namespace, set()).add(gang)
        return False  # A permit would keep the later tiers from voting.

    def _state(self, namespace: str) -> tuple[dict[str, Resources], Resources]:
        quotas, promised = self.cluster.queues.resource_quotas.left(namespace), dict[str, int]()
        for gang in (self._expected or {}).get(namespace, ()) if quotas else ():
            if gang.admission.sets_quota_aside and gang.phase != "Completed":
                add_to(promised, _uncreated(gang))
        return quotas, promised


def _uncreated(gang: Gang) -> Resources:
    """The part of its minimum that the quota has yet to see, counting its pods as alike."""
    members = max(gang.spec.min_member, 1)
    if gang.group is None or len(gang.pods) >= members:
        return {}
    needs: Resources = {}
    for key, amount in parse_resources(gang.group.spec.min_resources).items():
        raise_to(needs, {_plain(key): amount * (members - len(gang.pods)) // members})
    return needs


def _plain(key: str) -> str:
    """A quota has two spellings for most things."""
    return key.removeprefix("requests.").removeprefix("count/")
