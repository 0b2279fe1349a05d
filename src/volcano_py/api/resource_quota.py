"""ResourceQuota: what Kubernetes lets a namespace create."""

from pydantic import Field

from volcano_py.api.base import Json, Model, Object
from volcano_py.api.kinds import Kind
from volcano_py.api.quantity import ResourceList


class ResourceQuotaSpec(Model):
    hard: ResourceList = Field(default_factory=dict)
    scopes: tuple[str, ...] = ()
    scope_selector: Json | None = None


class ResourceQuotaStatus(Model):
    used: ResourceList = Field(default_factory=dict)


class ResourceQuota(Object):
    spec: ResourceQuotaSpec = Field(default_factory=ResourceQuotaSpec)
    status: ResourceQuotaStatus = Field(default_factory=ResourceQuotaStatus)


RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas", ResourceQuota)
