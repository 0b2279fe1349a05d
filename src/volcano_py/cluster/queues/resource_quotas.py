"""What each namespace has left of its ResourceQuotas."""

from volcano_py.api.base import split_key
from volcano_py.api.kinds import Change
from volcano_py.api.quantity import Resources, parse_resources
from volcano_py.api.resource_quota import ResourceQuota
from volcano_py.api.selectors import Requirement


class ResourceQuotas:
    def __init__(self) -> None:
        self._left: dict[str, dict[str, Resources]] = {}
        self._priority_scopes: dict[str, dict[str, tuple[Requirement, ...]]] = {}

    def priority_scopes(self, namespace: str) -> set[Requirement]:
        """Each accepts the names of the PriorityClasses that some quota rations there."""
        return set().union(*self._priority_scopes.get(namespace, {}).values())

    def left(self, namespace: str) -> dict[str, Resources]:
        """By the quota's name. A change replaces the whole value, so an old one can be kept."""
        return self._left.get(namespace, {})

    def put(self, change: Change[ResourceQuota]) -> None:
        (namespace, name), seen = split_key(change.key), change.object
        quotas = dict(self._left.pop(namespace, {}))
        quotas.pop(name, None)
        # A scope selects among pods, and a group that waits for admission has none to look at.
        if seen and not seen.spec.scopes and not seen.spec.scope_selector:
            hard, used = parse_resources(seen.spec.hard), parse_resources(seen.status.used)
            quotas[name] = {key: limit - used.get(key, 0) for key, limit in hard.items()}
        if quotas:
            self._left[namespace] = quotas
        scopes = self._priority_scopes.pop(namespace, {})
        scopes.pop(name, None)
        if seen and (tests := seen.spec.priority_scopes()):
            scopes[name] = tests
        if scopes:
            self._priority_scopes[namespace] = scopes
