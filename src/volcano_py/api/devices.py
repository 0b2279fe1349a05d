"""Dynamic resource allocation: what drivers offer, and what pods claim."""

from pydantic import Field

from volcano_py.api.base import Json, Metadata, Model, Object
from volcano_py.api.kinds import Kind
from volcano_py.api.quantity import is_accelerator_driver
from volcano_py.api.selectors import NodeSelector

API_VERSION = "resource.k8s.io/v1"
FINALIZER = "resource.kubernetes.io/delete-protection"
"""Also tells kube-controller-manager to deallocate a claim once its last pod has gone."""
MAX_RESULTS = 32
MAX_CONSUMERS = 256


class Cel(Model):
    expression: str


class DeviceSelector(Model):
    cel: Cel | None = None


class DeviceClassSpec(Model):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[Json, ...] = ()


class DeviceClass(Object):
    spec: DeviceClassSpec = Field(default_factory=DeviceClassSpec)


class Attribute(Model):
    integer: int | None = Field(None, alias="int")
    boolean: bool | None = Field(None, alias="bool")
    string: str | None = None
    version: str | None = None


class ValidRange(Model):
    min: str | int = 0
    max: str | int | None = None
    step: str | int | None = None


class RequestPolicy(Model):
    default: str | int | None = None
    valid_values: tuple[str | int, ...] = ()
    valid_range: ValidRange | None = None


class DeviceCapacity(Model):
    value: str | int
    request_policy: RequestPolicy | None = None


class DeviceTaint(Model):
    effect: str = ""


class DeviceSpec(Model):
    name: str
    attributes: dict[str, Attribute] = Field(default_factory=dict)
    capacity: dict[str, DeviceCapacity] = Field(default_factory=dict)
    allow_multiple_allocations: bool = False
    taints: tuple[DeviceTaint, ...] = ()
    consumes_counters: tuple[Json, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binds_to_node: bool = False
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class Pool(Model):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class ResourceSliceSpec(Model):
    driver: str
    pool: Pool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    devices: tuple[DeviceSpec, ...] | None = None


class ResourceSlice(Object):
    spec: ResourceSliceSpec

    @property
    def accelerators(self) -> int:
        return len(self.spec.devices or ()) if is_accelerator_driver(self.spec.driver) else 0


class CapacityRequests(Model):
    requests: dict[str, str | int] = Field(default_factory=dict)


class ExactRequest(Model):
    name: str = ""
    """Only in a subrequest."""
    device_class_name: str
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    capacity: CapacityRequests = Field(default_factory=CapacityRequests)


class DeviceRequest(Model):
    name: str
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class DeviceConstraint(Model):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Model):
    requests: tuple[DeviceRequest, ...] | None = None
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[Json, ...] = ()


class ResourceClaimSpec(Model):
    devices: DeviceClaim = Field(default_factory=DeviceClaim)


class Result(Model):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    share_id: str | None = Field(None, alias="shareID")
    consumed_capacity: dict[str, str | int] | None = None
    binding_conditions: tuple[str, ...] = ()


class AllocatedDevices(Model):
    results: tuple[Result, ...] = ()
    config: tuple[Json, ...] = ()


class Allocation(Model):
    devices: AllocatedDevices = Field(default_factory=AllocatedDevices)
    node_selector: NodeSelector | None = None


class Consumer(Model):
    api_group: str = ""
    resource: str
    name: str
    uid: str


class ResourceClaimStatus(Model):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ClaimMetadata(Metadata):
    finalizers: tuple[str, ...] = ()


class ResourceClaim(Object):
    metadata: ClaimMetadata
    spec: ResourceClaimSpec = Field(default_factory=ResourceClaimSpec)
    status: ResourceClaimStatus = Field(default_factory=ResourceClaimStatus)


class TemplateSpec(Model):
    spec: ResourceClaimSpec = Field(default_factory=ResourceClaimSpec)


class ResourceClaimTemplate(Object):
    """Only a dry run reads it. In a cluster, kube-controller-manager makes the claims."""

    spec: TemplateSpec = Field(default_factory=TemplateSpec)


DEVICE_CLASS = Kind(
    API_VERSION, "DeviceClass", "deviceclasses", DeviceClass, namespaced=False, optional=True
)
RESOURCE_SLICE = Kind(
    API_VERSION, "ResourceSlice", "resourceslices", ResourceSlice, namespaced=False, optional=True
)
RESOURCE_CLAIM = Kind(API_VERSION, "ResourceClaim", "resourceclaims", ResourceClaim, optional=True)
RESOURCE_CLAIM_TEMPLATE = Kind(
    API_VERSION,
    "ResourceClaimTemplate",
    "resourceclaimtemplates",
    ResourceClaimTemplate,
    optional=True,
)
