"""ResourceQuota: what Kubernetes lets a namespace create."""

from pydantic import Field

from volcano_py.api.base import Model, Object
from volcano_py.api.kinds import Kind
from volcano_py.api.quantity import ResourceList
from volcano_py.api.selectors import Requirement

_PRIORITY_CLASS = "PriorityClass"


class ScopeExpression(Model):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class ScopeSelector(Model):
    match_expressions: tuple[ScopeExpression, ...] | None = None


class ResourceQuotaSpec(Model):
    hard: ResourceList = Field(default_factory=dict)
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector | None = None

    def priority_scopes(self) -> tuple[Requirement, ...]:
        """The tests by which it picks pods by the name of their PriorityClass."""
        if _PRIORITY_CLASS in self.scopes:
            return (Requirement(_PRIORITY_CLASS, "Exists"),)
        expressions = self.scope_selector.match_expressions if self.scope_selector else None
        return tuple(
            Requirement(_PRIORITY_CLASS, each.operator, frozenset(each.values))
            for each in expressions or ()
            if each.scope_name == _PRIORITY_CLASS
        )


class ResourceQuotaStatus(Model):
    used: ResourceList = Field(default_factory=dict)


class ResourceQuota(Object):
    spec: ResourceQuotaSpec = Field(default_factory=ResourceQuotaSpec)
    status: ResourceQuotaStatus = Field(default_factory=ResourceQuotaStatus)


RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas", ResourceQuota)
